"""Bringing a float ONNX model into a form in which every node has an INT8 kernel."""

import tempfile
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike

from neutronkit.converter.node import Node, opsets_of
from neutronkit.converter.onnx_file import OnnxModel
from neutronkit.converter.reference import ONNX_RUNTIME, to_proto
from neutronkit.errors import NeutronKitError
from neutronkit.graph import Array
from neutronkit.isolation import Crash, contained, native_call
from neutronkit.onnx2quant.single_precision import in_single_precision
from neutronkit.wording import one_line

_PER_CHANNEL_OPSET = 13
_AXES_AS_INPUT_OPSET = 18
# These would move or merge the nodes that we place pairs around, or use ONNX Runtime's own domain.
_UNWANTED_FUSIONS = ["GeluFusionL1", "TransposeOptimizer"]


def prepare(model: OnnxModel, *, divide_by_multiplying: bool) -> onnx.ModelProto:
    """Fold constants and batch norms, and decompose the nodes that become several operators."""
    import_module("onnxruntime")  # once, and not in each forked process
    with tempfile.TemporaryDirectory(prefix="neutronkit-") as folder:
        path = Path(folder, "simplified.onnx")
        try:
            contained(lambda: _simplify(_whole_proto(in_single_precision(model)), path))
        except Crash as crash:
            raise NeutronKitError(f"{crash}. Try Flow A.") from None
        proto = onnx.load(path)
    decomposer = _Decomposer(proto, divide_by_multiplying)
    nodes = [new for node in proto.graph.node for new in decomposer.decompose(node)]
    del proto.graph.node[:]
    proto.graph.node.extend(nodes)
    for index, node in enumerate(proto.graph.node):
        node.name = node.name or f"{node.op_type}_{index}"
    return proto


def _whole_proto(model: OnnxModel) -> onnx.ModelProto:
    proto, weights = to_proto(model)
    del proto.graph.input[len(model.inputs) :]
    proto.graph.initializer.extend(onnx.numpy_helper.from_array(v, k) for k, v in weights.items())
    proto = onnx.shape_inference.infer_shapes(proto)  # gives the outputs their static shapes
    opset = model.opsets.get("", _PER_CHANNEL_OPSET)
    if opset >= _PER_CHANNEL_OPSET:
        return proto
    try:
        return onnx.version_converter.convert_version(proto, _PER_CHANNEL_OPSET)
    except (
        RuntimeError,
        onnx.version_converter.ConvertError,
        onnx.shape_inference.InferenceError,
    ) as error:
        raise NeutronKitError(
            f"its opset, {opset}, is too old for quantization, and ONNX cannot upgrade it: "
            f"{error}. Export it with opset {_PER_CHANNEL_OPSET} or later, or use Flow A."
        ) from error


def _simplify(proto: onnx.ModelProto, path: Path) -> None:
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    settings.optimized_model_filepath = str(path)
    settings.log_severity_level = 4  # its errors come as exceptions too
    try:
        with native_call(ONNX_RUNTIME, "simplifying the model"):
            onnxruntime.InferenceSession(
                proto.SerializeToString(),
                settings,
                ["CPUExecutionProvider"],
                disabled_optimizers=_UNWANTED_FUSIONS,
            )
    except Exception as error:  # its exceptions share no other base
        raise NeutronKitError(
            f"ONNX Runtime cannot load it: {one_line(error)}. Try Flow A."
        ) from error
    result = onnx.load(path)
    used = {"", *(node.domain for node in result.graph.node), *opsets_of(proto)}
    opsets = [entry for entry in result.opset_import if entry.domain in used]
    del result.opset_import[:]
    result.opset_import.extend(opsets)
    onnx.save(onnx.shape_inference.infer_shapes(result), path)


class _Decomposer:
    """Replaces one node with several, so that the values between them can get pairs."""

    def __init__(self, proto: onnx.ModelProto, divide_by_multiplying: bool) -> None:
        self.graph, self.opsets = proto.graph, opsets_of(proto)
        self.divide_by_multiplying = divide_by_multiplying
        self.constants = {tensor.name: tensor for tensor in self.graph.initializer}
        self.roots = {node.output[0] for node in self.graph.node if node.op_type == "Sqrt"}
        infos = (*self.graph.input, *self.graph.value_info, *self.graph.output)
        self.types = {info.name: info.type.tensor_type for info in infos}
        self.made: list[onnx.NodeProto] = []
        self.stem = ""

    def decompose(self, proto: onnx.NodeProto) -> Iterator[onnx.NodeProto]:
        node, self.made, self.stem = Node(proto, self.opsets), [], proto.output[0]
        declared = self.types.get(proto.input[0]) if proto.input else None
        if declared and declared.elem_type == onnx.TensorProto.FLOAT and not node.wants(1):
            rank = len(declared.shape.dim)
            if node.kind == "LayerNormalization" and rank:
                self._layer_norm(node, rank, *proto.input)
            elif node.kind == "Div":
                self._divide(*proto.input)
            elif node.kind == "Gemm":
                self._gemm(node, *proto.input)
        if self.made:
            self.made[-1].name, self.made[-1].output[0] = proto.name, proto.output[0]
        yield from self.made or [onnx.NodeProto.FromString(proto.SerializeToString())]

    def _layer_norm(self, node: Node, rank: int, x: str, gamma: str, beta: str = "") -> None:
        axes = list(range(node.axis(rank, -1), rank))
        deviation = self._node("Sub", x, self._mean(x, axes))
        variance = self._mean(self._node("Mul", deviation, deviation), axes)
        guarded = self._node("Add", variance, self._constant(node.attr("epsilon", 1e-5)))
        factor = self._node("Reciprocal", self._node("Sqrt", guarded))
        scaled = self._node("Mul", self._node("Mul", deviation, factor), gamma)
        if beta:
            self._node("Add", scaled, beta)

    def _divide(self, x: str, divisor: str) -> None:
        if divisor in self.roots:
            self._node("Mul", x, self._node("Reciprocal", divisor))
        elif (
            self.divide_by_multiplying and divisor in self.constants and self._value(divisor).all()
        ):
            self._node("Mul", x, self._constant(1 / self._value(divisor)))

    def _gemm(self, node: Node, a: str, b: str, c: str = "") -> None:
        """An integer Gemm has no factors, so they go into its constants or become nodes."""
        alpha, beta = node.attr("alpha", 1.0), node.attr("beta", 1.0)
        is_bias = not c or c in self.constants
        if alpha == beta == 1 and is_bias:
            return
        flags = {name: node.attr(name, 0) for name in ("transA", "transB")}
        inputs = [a, self._times(b, alpha), *([self._times(c, beta)] if c and is_bias else [])]
        product = self._node("Gemm", *inputs, **flags)
        if not is_bias:
            self._node("Add", product, self._times(c, beta))

    def _times(self, x: str, factor: float) -> str:
        if factor == 1:
            return x
        if x in self.constants:
            return self._constant(self._value(x) * factor)
        return self._node("Mul", x, self._constant(factor))

    def _mean(self, x: str, axes: list[int]) -> str:
        if self.opsets[""] < _AXES_AS_INPUT_OPSET:
            return self._node("ReduceMean", x, axes=axes)
        return self._node("ReduceMean", x, self._constant(axes, np.int64))

    def _node(self, kind: str, *inputs: str, **attributes: Any) -> str:
        name = f"{self.stem}/{kind}_{len(self.made)}"
        self.made.append(onnx.helper.make_node(kind, inputs, [name], name, **attributes))
        return name

    def _constant(self, value: ArrayLike, dtype: type = np.float32) -> str:
        name = f"{self.stem}/constant_{len(self.graph.initializer)}"
        self.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def _value(self, name: str) -> Array:
        return onnx.numpy_helper.to_array(self.constants[name])
