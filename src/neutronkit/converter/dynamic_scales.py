"""Taking dynamic quantization out of a model, whose scales are computed anew at every run.

The NPU needs fixed scales. So activations become float again, for a quantizer to calibrate, and
the weights keep their stored numbers and scales behind a DequantizeLinear.
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import onnx

from neutronkit.converter.onnx_file import OnnxModel
from neutronkit.converter.ordering import needed_nodes, reads
from neutronkit.graph import Array

_FUSED = ("DynamicQuantizeMatMul", "DynamicQuantizeLSTM")
_PER_CHANNEL_OPSET = 13


def has_dynamic_scales(model: OnnxModel) -> bool:
    return any(node.op_type in ("DynamicQuantizeLinear", *_FUSED) for node in model.nodes)


def needs_float_activations(model: OnnxModel) -> bool:
    """Whether it has an operator that is converted only in that form."""
    return any(node.op_type == "DynamicQuantizeLSTM" for node in model.nodes)


def without_dynamic_scales(model: OnnxModel) -> OnnxModel:
    """What is not one of ONNX Runtime's patterns stays as it is."""
    rewriter = _Rewriter(model)
    for node in model.nodes:
        rewriter.add(node)
    given = {*rewriter.constants, *(info.name for info in model.inputs)}
    nodes = needed_nodes(rewriter.nodes, given, model.outputs)
    read = {*model.outputs, *(name for node in nodes for name in reads(node))}
    constants = {name: data for name, data in rewriter.constants.items() if name in read}
    return replace(model, nodes=nodes, constants=constants)


class _Rewriter:
    def __init__(self, model: OnnxModel) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants = dict(model.constants)
        self._has_axes = model.opsets.get("", 0) >= _PER_CHANNEL_OPSET
        self._writers = {name: node for node in model.nodes for name in node.output}
        self._counts: dict[str, int] = defaultdict(int)

    def add(self, node: onnx.NodeProto) -> None:
        rewrite = {
            "Mul": self._scaled_integer_product,
            "DequantizeLinear": self._dequantized,
            "DynamicQuantizeMatMul": self._dynamic_product,
            "MatMulIntegerToFloat": self._product_to_float,
            "QAttention": self._attention,
            "DynamicQuantizeLSTM": self._lstm,
        }.get(node.op_type)
        inputs = [*node.input, *[""] * 12]  # optional inputs may be left off the end
        self.nodes.append((rewrite and rewrite(node, inputs)) or node)

    def _scaled_integer_product(
        self, node: onnx.NodeProto, inputs: list[str]
    ) -> onnx.NodeProto | None:
        """Cast(ConvInteger or MatMulInteger) * (one scale * the other)."""
        for sums, factor in (inputs[:2], inputs[1::-1]):
            cast, scales = self._written_by(sums, "Cast"), self._written_by(factor, "Mul")
            product = cast and self._written_by(cast.input[0], "ConvInteger", "MatMulInteger")
            if not (product and scales):
                continue
            x, weights, _, zero = [*product.input, "", ""][:4]
            others = [name for name in scales.input if not self._is_scale_of(name, x)]
            kind = product.op_type.removesuffix("Integer")
            if len(others) == 1:
                axis = 0 if kind == "Conv" else -1
                operands = [self._unrounded(x), self._real(weights, others[0], zero, axis)]
                return _node(kind, operands, node, product) if all(operands) else None
        return None

    def _dequantized(self, node: onnx.NodeProto, inputs: list[str]) -> onnx.NodeProto | None:
        if not self._is_scale_of(inputs[1], inputs[0]):
            return None
        return onnx.helper.make_node(
            "Identity", [self._unrounded(inputs[0])], node.output, node.name
        )

    def _dynamic_product(self, node: onnx.NodeProto, inputs: list[str]) -> onnx.NodeProto | None:
        x, weights, scale, zero, bias = inputs[:5]
        return self._dense(node, x, self._real(weights, scale, zero, -1), bias)

    def _product_to_float(self, node: onnx.NodeProto, inputs: list[str]) -> onnx.NodeProto | None:
        x, weights, x_scale, scale, _, zero, bias = inputs[:7]
        if not self._is_scale_of(x_scale, x):
            return None
        return self._dense(node, self._unrounded(x), self._real(weights, scale, zero, -1), bias)

    def _dense(
        self, node: onnx.NodeProto, x: str, weights: str, bias: str
    ) -> onnx.NodeProto | None:
        if not weights:
            return None
        if not bias:
            return _node("MatMul", [x, weights], node, node)
        product = self._fresh(node.output[0])
        self.nodes.append(onnx.helper.make_node("MatMul", [x, weights], [product], node.name))
        return onnx.helper.make_node("Add", [product, bias], node.output)

    def _attention(self, node: onnx.NodeProto, inputs: list[str]) -> onnx.NodeProto | None:
        x, weights, bias, x_scale, scale, mask, _, zero, past = inputs[:9]
        real = self._real(weights, scale, zero, -1)
        if not (real and self._is_scale_of(x_scale, x)):
            return None
        attention = _node("Attention", [self._unrounded(x), real, bias, mask, past], node, node)
        attention.domain = node.domain
        return attention

    def _lstm(self, node: onnx.NodeProto, inputs: list[str]) -> onnx.NodeProto | None:
        parts = [(inputs[1], *inputs[8:10]), (inputs[2], *inputs[10:12])]
        if not all(name in self.constants for part in parts for name in part):
            return None
        matrices = []
        for part in parts:  # [direction, depth, gate], with a scale for each direction or gate
            stored, scale, zero = (np.asarray(self.constants[name], np.float32) for name in part)
            real = (stored - zero.reshape(len(stored), 1, -1)) * scale.reshape(len(stored), 1, -1)
            matrices.append(self._constant(part[0], real.transpose(0, 2, 1)))
        return _node("LSTM", [inputs[0], *matrices, *inputs[3:8]], node, node)

    def _written_by(self, name: str, *kinds: str) -> onnx.NodeProto | None:
        node = self._writers.get(name)
        return node if node and node.op_type in kinds else None

    def _unrounded(self, stored: str) -> str:
        """What a DynamicQuantizeLinear made these integers from, or "" if none did."""
        node = self._written_by(stored, "DynamicQuantizeLinear")
        return node.input[0] if node else ""

    def _is_scale_of(self, scale: str, stored: str) -> bool:
        node = self._written_by(stored, "DynamicQuantizeLinear")
        return node is not None and node.output[:2] == [stored, scale]

    def _real(self, stored: str, scale: str, zero: str, axis: int) -> str:
        """A value with the real numbers of a second operand, or "" if there is none."""
        if self._is_scale_of(scale, stored):
            return self._unrounded(stored)
        if not all(name in self.constants for name in (stored, scale, zero) if name):
            return ""
        data, scales = self.constants[stored], self.constants[scale].astype(np.float32).reshape(-1)
        zeros = self.constants[zero].reshape(-1) if zero else np.zeros(1, data.dtype)
        scales, zeros = np.broadcast_arrays(scales, zeros)
        if scales.size not in (1, data.shape[axis]):
            return ""
        if scales.size > 1 and not self._has_axes:
            real = (np.moveaxis(data, axis, -1).astype(np.float32) - zeros) * scales
            return self._constant(stored, np.moveaxis(real, -1, axis))
        parameters = [self._constant(scale, part.squeeze()) for part in (scales, zeros)]
        result, attributes = self._fresh(stored), {"axis": axis} if scales.size > 1 else {}
        self.nodes.append(
            onnx.helper.make_node("DequantizeLinear", [stored, *parameters], [result], stored)
        )
        self.nodes[-1].attribute.extend(onnx.helper.make_attribute(*a) for a in attributes.items())
        return result

    def _constant(self, stem: str, data: Array) -> str:
        name = self._fresh(stem)
        self.constants[name] = np.array(data, order="C")
        return name

    def _fresh(self, stem: str) -> str:
        self._counts[stem] += 1
        return f"{stem}/real_{self._counts[stem]}"


def _node(
    kind: str, inputs: list[str], writing: onnx.NodeProto, like: onnx.NodeProto
) -> onnx.NodeProto:
    """A node with the outputs of one node, and the name and attributes of another."""
    return onnx.NodeProto(
        op_type=kind, input=inputs, output=writing.output, name=like.name, attribute=like.attribute
    )
