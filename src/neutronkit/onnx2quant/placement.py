"""Where the QuantizeLinear/DequantizeLinear pairs go, and which scales TFLite dictates."""

from collections import defaultdict
from typing import Any

import numpy as np
import onnx

from neutronkit.converter.build import build_graph
from neutronkit.converter.node import Node
from neutronkit.converter.onnx_file import read_onnx
from neutronkit.converter.options import ConvertOptions
from neutronkit.converter.ordering import reads
from neutronkit.files import Loaded
from neutronkit.optimizer import recognize_formulas
from neutronkit.tflite.quant_rules import INT8, QUANT_RULES

_LAYERS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
_FIXED_SCALE = {
    "Sigmoid": "LOGISTIC",
    "Softmax": "SOFTMAX",
    "Tanh": "TANH",
    "LogSoftmax": "LOG_SOFTMAX",
}
_OTHERS = (
    "Add Sub Mul Div Sum Mean Max Min Pow Neg Abs Exp Log Sqrt Reciprocal Erf Where"
    " Relu Clip LeakyRelu PRelu Elu Gelu HardSigmoid HardSwish Softplus Mish BatchNormalization"
    " MaxPool AveragePool GlobalMaxPool GlobalAveragePool Resize ArgMax ArgMin"
    " ReduceMean ReduceSum ReduceMax ReduceMin Concat Split Slice Gather Pad Tile Expand"
    " Reshape Transpose Flatten Squeeze Unsqueeze DepthToSpace SpaceToDepth Identity"
)
QUANTIZED_TYPES = (*_LAYERS, *_FIXED_SCALE, *_OTHERS.split())
# Quantizing their output is enough: the converter gives its parameters to their inputs.
_PASSING_SCALE_BACK = ("Relu", "Clip", "Concat")


def overrides(proto: onnx.ModelProto) -> dict[str, list[dict[str, Any]]]:
    """ONNX Runtime's TensorQuantOverrides for what TFLite's kernels demand."""
    constants = {tensor.name for tensor in proto.graph.initializer}
    demands: dict[str, list[dict[str, Any]]] = {}
    for node in proto.graph.node:
        if node.op_type in _FIXED_SCALE:
            quant = QUANT_RULES[_FIXED_SCALE[node.op_type]].fixed[INT8]
            scale, zero_point = np.array(quant.scale, np.float32), np.array(quant.zero_point, INT8)
            demands[node.output[0]] = [{"scale": scale, "zero_point": zero_point}]
        elif node.op_type in _LAYERS[:2] and node.input[1] not in constants:
            demands.setdefault(node.input[1], [{"symmetric": True}])
        elif node.op_type == "ConvTranspose" and Node(node, {}).attr("group", 1) > 1:
            # No axis of these weights runs over the output channels, so they get one scale.
            demands[node.input[1]] = [{"symmetric": True}]
    return demands


def inner_values(proto: onnx.ModelProto) -> set[str]:
    """The values that lie inside one TFLite operator, where a pair would split that operator."""
    built = build_graph(read_onnx(Loaded("the model", proto.SerializeToString())), ConvertOptions())
    before = set(built.graph.tensors())
    recognize_formulas(built.graph)
    gone = before.difference(built.graph.tensors())
    merged = {name for name, x in built.values.items() if x.tensor in gone and not x.is_constant}
    inner = set(merged)

    constants = {tensor.name for tensor in proto.graph.initializer}
    readers = _readers(proto.graph)
    for node in proto.graph.node:
        result = node.output[0]
        if len(readers[result]) != 1:
            continue
        (reader,) = readers[result]
        operands = [name for name in reader.input if name != result]
        is_bias = node.op_type == "MatMul" and reader.op_type == "Add"
        if reader.op_type in _PASSING_SCALE_BACK or (
            is_bias and constants.issuperset([node.input[1], *operands])
        ):
            inner.add(result)
    # The converter merges the constants of arithmetic on such values, so it needs them as floats.
    for node in (node for node in proto.graph.node if node.op_type in ("Add", "Sub", "Mul", "Div")):
        if node.output[0] in merged or not inner.isdisjoint(set(node.input) - constants):
            inner |= constants.intersection(node.input)
    for node in (node for node in proto.graph.node if node.op_type == "BatchNormalization"):
        inner |= constants.intersection(node.input)
    # The converter finds the exact parameters of a single number by itself.
    numbers = {t.name for t in proto.graph.initializer if np.prod(t.dims) == 1}
    weights = {name for node in proto.graph.node if node.op_type in _LAYERS for name in node.input}
    return (inner | (numbers - weights)) - {output.name for output in proto.graph.output}


def remove_pairs(graph: onnx.GraphProto, original: onnx.GraphProto, names: set[str]) -> None:
    """Undo the quantization of these values and constants of the original graph."""
    floats = {tensor.name: tensor for tensor in original.initializer if tensor.name in names}
    origin = {n.output[0]: n.input[0] for n in graph.node if n.op_type == "QuantizeLinear"}
    origin |= {f"{name}_quantized": name for name in floats}
    plain = {
        node.output[0]: origin[node.input[0]]
        for node in graph.node
        if node.op_type == "DequantizeLinear" and origin.get(node.input[0]) in names
    }
    for node in graph.node:
        node.input[:] = [plain.get(name, name) for name in node.input]
        if node.output[0] in plain:
            node.output[0] += "/unread"  # a bias's has the name of the constant that comes back
    present = {tensor.name for tensor in graph.initializer}
    graph.initializer.extend(tensor for name, tensor in floats.items() if name not in present)
    _drop_unread(graph)


def _readers(graph: onnx.GraphProto) -> dict[str, list[onnx.NodeProto]]:
    readers = defaultdict(list)
    for node in graph.node:
        for name in node.input:
            readers[name].append(node)
    return readers


def _drop_unread(graph: onnx.GraphProto) -> None:
    read = {output.name for output in graph.output}
    for index in reversed(range(len(graph.node))):
        if read.isdisjoint(graph.node[index].output):
            del graph.node[index]
        else:
            read.update(reads(graph.node[index]))
    for entries in (graph.initializer, graph.value_info):
        for index in reversed(range(len(entries))):
            if entries[index].name not in read:
                del entries[index]
