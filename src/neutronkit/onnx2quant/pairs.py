"""Writing QuantizeLinear and DequantizeLinear into a float ONNX model."""

from collections import Counter
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
import onnx

from neutronkit.converter.node import Node
from neutronkit.converter.onnx_file import OnnxModel
from neutronkit.converter.ordering import reads
from neutronkit.converter.qdq.encodings import covering
from neutronkit.graph import Array, Quant
from neutronkit.onnx2quant.placement import LAYERS, Placement
from neutronkit.tflite.quant_rules import INT8

_ARITHMETIC = ("Add", "Sub", "Mul", "Sum", "Mean", "PRelu")
_PICKING = ("Concat", "Gather", "Max", "Min", "Where")
_BIAS_STEPS = 2**30  # half of the accumulator's range
_FINEST_FILTER = 2**-16  # of the coarsest one's scale: a dead filter would get a scale of 0


def with_pairs(model: OnnxModel, placement: Placement, *, per_channel: bool) -> OnnxModel:
    """The result of an integer node keeps its name, now as the output of its DequantizeLinear."""
    writer = _Writer(model, placement, per_channel)
    for node in model.nodes:
        writer.add(node)
    read = {*model.outputs, *(name for node in writer.nodes for name in reads(node))}
    constants = {name: data for name, data in writer.constants.items() if name in read}
    return replace(model, nodes=writer.nodes, constants=constants)


class _Writer:
    def __init__(self, model: OnnxModel, placement: Placement, per_channel: bool) -> None:
        self._placement, self._per_channel = placement, per_channel
        self.nodes: list[onnx.NodeProto] = []
        self.constants = dict(model.constants)
        self._rounded: dict[str, str] = {}
        """For each value that has a pair, the name that comes out of it."""
        self._stored: dict[tuple[str, Quant], str] = {}
        written = (name for node in model.nodes for name in (node.name, *node.output))
        self._names = Counter([*written, *model.constants, *(x.name for x in model.inputs)])

    def add(self, original: onnx.NodeProto) -> None:
        node, key = deepcopy(original), original.output[0]
        if (limit := self._placement.limits.get(key)) is not None:
            node.input[:] = [self._clipped(name, limit) for name in node.input]
        if key not in self._placement.integer_nodes:
            self.nodes.append(node)
            return
        if node.op_type in LAYERS:
            self._store_weights(node)
        else:
            node.input[:] = [self._operand(node, name) for name in node.input]
        node.input[:] = [self._activation(name) for name in node.input]
        self.nodes.append(node)
        for at, name in enumerate(original.output):
            if quant := self._placement.scales.get(name):
                node.output[at] = self._fresh(f"{name}_float")
                self._rounded[name] = self._pair(node.output[at], name, quant, name)

    def _clipped(self, name: str, limit: float) -> str:
        data = self.constants.get(name)
        if data is None or data.dtype != np.float32 or np.abs(data).max(initial=0) <= limit:
            return name
        return self._constant(f"{name}_bounded", np.clip(data, -limit, limit))

    def _activation(self, name: str) -> str:
        if name not in self._rounded and (quant := self._placement.scales.get(name)):
            self._rounded[name] = self._pair(name, name, quant, self._fresh(f"{name}_dequantized"))
        return self._rounded.get(name, name)

    def _operand(self, node: onnx.NodeProto, name: str) -> str:
        """Store a constant operand as integers, where the node's kernel allows that."""
        data = self.constants.get(name)
        if data is None or data.dtype != np.float32 or data.size <= 1:
            return name
        if name in self._placement.float_constants or not np.isfinite(data).all():
            return name
        if node.op_type in _ARITHMETIC:
            return self._integers(name, covering(float(data.min()), float(data.max()), INT8))
        result = self._placement.scales.get(node.output[0])
        return self._integers(name, result) if result and node.op_type in _PICKING else name

    def _store_weights(self, node: onnx.NodeProto) -> None:
        bias = self.constants.get(node.input[2]) if len(node.input) > 2 else None
        quants = [self._placement.scales.get(name) for name in node.input[:2]]
        for at, name in enumerate(node.input[:2]):
            if (weights := self.constants.get(name)) is None:
                continue
            axis = _channel_axis(node, at, weights.ndim) if self._per_channel else None
            least: Array | float = 0.0
            if at and bias is not None and quants[0]:
                least = np.abs(bias.reshape(-1)) / (quants[0].scale * _BIAS_STEPS)
            quants[at] = quant = _weight_quant(weights, axis, least)
            node.input[at] = self._integers(name, quant)
        data, filters = quants
        if bias is not None and bias.ndim == 1 and data and filters:
            scales = np.multiply(filters.scales, data.scales)
            if scales.size in (1, bias.size) and (np.abs(bias) <= 1.5 * _BIAS_STEPS * scales).all():
                node.input[2] = self._integers(node.input[2], Quant.of(scales), np.int32)

    def _integers(self, name: str, quant: Quant, dtype: type = np.int8) -> str:
        """The output of a DequantizeLinear on the stored constant."""
        if (name, quant) not in self._stored:
            steps = quant.quantize(self.constants[name], np.dtype(dtype))
            inputs = [self._constant(f"{name}_quantized", steps)]
            inputs += self._parameters(name, quant, dtype)
            result = self._stored[name, quant] = self._fresh(f"{name}_dequantized")
            axis = {"axis": quant.axis} if quant.per_channel else {}
            self._node("DequantizeLinear", inputs, result, name, **axis)
        return self._stored[name, quant]

    def _pair(self, source: str, stem: str, quant: Quant, result: str) -> str:
        parameters = self._parameters(stem, quant, np.int8)
        stored = self._fresh(f"{stem}_quantized")
        self._node("QuantizeLinear", [source, *parameters], stored, stem)
        self._node("DequantizeLinear", [stored, *parameters], result, stem)
        return result

    def _parameters(self, stem: str, quant: Quant, dtype: type) -> list[str]:
        return [
            self._constant(f"{stem}_scale", np.array(quant.scales, np.float32).squeeze()),
            self._constant(f"{stem}_zero_point", np.array(quant.zero_points, dtype).squeeze()),
        ]

    def _node(
        self, kind: str, inputs: list[str], output: str, stem: str, **attributes: Any
    ) -> None:
        name = self._fresh(f"{stem}_{kind}")
        self.nodes.append(onnx.helper.make_node(kind, inputs, [output], name, **attributes))

    def _constant(self, wanted: str, data: Array) -> str:
        name = self._fresh(wanted)
        self.constants[name] = np.asarray(data)
        return name

    def _fresh(self, wanted: str) -> str:
        self._names[wanted] += 1
        count = self._names[wanted]
        return wanted if count == 1 else self._fresh(f"{wanted}_{count}")


def _channel_axis(proto: onnx.NodeProto, at: int, rank: int) -> int | None:
    """The axis of a constant operand that runs over the output channels, if one does."""
    node, kind = Node(proto, {}), proto.op_type.removeprefix("Fused")
    if kind == "MatMul":
        return at if rank == 2 else None
    if at == 0 or (kind == "ConvTranspose" and node.attr("group", 1) > 1):
        return None
    return {"Conv": 0, "ConvTranspose": 1, "Gemm": 1 - node.attr("transB", 0)}[kind]


def _weight_quant(weights: Array, axis: int | None, least: Array | float) -> Quant:
    others = tuple(at for at in range(weights.ndim) if at != axis)
    scales = np.atleast_1d(np.abs(weights).max(others) / 127)
    if np.size(least) != scales.size:
        least = np.max(least)
    floor = max(float(scales.max()) * _FINEST_FILTER, 1e-12)
    return Quant.of(np.maximum(np.maximum(scales, least), floor), 0, axis or 0)
