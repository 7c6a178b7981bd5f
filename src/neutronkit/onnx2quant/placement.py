"""Which nodes of an ONNX model compute on integers, and at which scales.

The model is converted and planned as the TFLite quantizer would plan it, so masks, indices and
fragile normalizations get the same care. The decisions are then read back by ONNX's names.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import onnx

from neutronkit.converter.build import build_graph
from neutronkit.converter.onnx_file import OnnxModel
from neutronkit.converter.options import ConvertOptions
from neutronkit.datasets import Dataset
from neutronkit.files import Loaded
from neutronkit.graph import Graph, Model, Quant, Tensor
from neutronkit.graph.states import named_ports, pair_states
from neutronkit.optimizer import recognize_formulas
from neutronkit.quantizer.calibrate.calibration import calibration_from
from neutronkit.quantizer.calibrate.profiler import profile_model
from neutronkit.quantizer.emit.scales import Scales
from neutronkit.quantizer.float_model import float_model
from neutronkit.quantizer.options import Options
from neutronkit.quantizer.patterns.states import tie_states
from neutronkit.quantizer.plan import Plan
from neutronkit.quantizer.planning import make_plan
from neutronkit.tflite.quant_rules import INT8

LAYERS = ("Conv", "ConvTranspose", "Gemm", "MatMul", "FusedConv", "FusedGemm")
_OTHERS = (
    "Add Sub Mul Div Sum Mean Max Min Pow Neg Abs Exp Log Sqrt Reciprocal Erf Where"
    " Sigmoid Softmax Tanh LogSoftmax"
    " Relu Clip LeakyRelu PRelu Elu Gelu HardSigmoid HardSwish Softplus Mish BatchNormalization"
    " MaxPool AveragePool GlobalMaxPool GlobalAveragePool Resize ArgMax ArgMin"
    " ReduceMean ReduceSum ReduceMax ReduceMin Concat Split Slice Gather Pad Tile Expand"
    " Reshape Transpose Flatten Squeeze Unsqueeze DepthToSpace SpaceToDepth Identity"
)
_QUANTIZED_TYPES = frozenset({*LAYERS, *_OTHERS.split()})
_ARITHMETIC = ("Add", "Sub", "Mul", "Div")


@dataclass(frozen=True)
class Placement:
    integer_nodes: set[str]
    """By the name of their first output, as in `limits`."""
    scales: dict[str, Quant]
    """For the values that may get a pair. One inside a single TFLite operator gets none."""
    float_constants: set[str]
    """Those that the converter folds into a neighbour, which it can do only with floats."""
    limits: dict[str, float]
    """For nodes that apply a mask, the magnitude that their constants are cut down to."""
    warnings: tuple[str, ...]


def place(model: OnnxModel, dataset: Dataset) -> Placement:
    built = build_graph(model, ConvertOptions())
    recognize_formulas(built.graph)
    source = float_model(Model([built.graph]), Loaded("the model", b""))
    twins = dict(zip(built.graph.tensors(), source.indices, strict=True))
    computed = {name: x.tensor for name, x in built.values.items() if not x.is_constant}
    tensors = {name: twins[tensor] for name, tensor in computed.items() if tensor in twins}
    merged = computed.keys() - tensors.keys()

    types = [tensor.dtype for tensor in source.graph.inputs]  # every float type is float32 here
    dataset = dataset.mapped(lambda x: replace(x, arrays=tuple(map(np.asarray, x.arrays, types))))
    profiled = profile_model(source, dataset)
    calibration = calibration_from(source, [profiled.profile])
    plan = make_plan(source.graph, calibration.histograms, Options(), respell=False)
    plan = tie_states(plan, pair_states(*named_ports(source.model), None).states)
    readers = _readers(model)
    integer_nodes = _integer_nodes(model, plan, tensors, readers)
    inner = (merged | _fused_values(model, integer_nodes, readers)).difference(model.outputs)
    scales = Scales(plan)
    cut = _cut_constants(source.graph, plan.graph)
    return Placement(
        integer_nodes,
        {
            name: scales.of(tensor, INT8)
            for name, tensor in tensors.items()
            if tensor in calibration.histograms and name not in inner
        },
        _folded_constants(model, merged, inner),
        {name: cut[tensor] for name, tensor in tensors.items() if tensor in cut},
        () if dataset.is_random else (*profiled.warnings, *calibration.warnings),
    )


_Readers = Mapping[str, list[onnx.NodeProto]]


def _readers(model: OnnxModel) -> _Readers:
    readers = defaultdict(list)
    for node in model.nodes:
        for name in node.input:
            readers[name].append(node)
    return readers


def _integer_nodes(
    model: OnnxModel, plan: Plan, tensors: Mapping[str, Tensor], readers: _Readers
) -> set[str]:
    found: set[str] = set()
    for node in reversed(model.nodes):
        if node.op_type not in _QUANTIZED_TYPES:
            continue
        tensor = tensors.get(node.output[0])
        # A node that becomes no operator of its own, such as a Reshape, follows its readers.
        vanishes = tensor is None or any(tensors.get(name) is tensor for name in node.input)
        following = readers[node.output[0]]
        has_integer_readers = following and all(reader.output[0] in found for reader in following)
        if (vanishes and has_integer_readers) or (tensor and plan.precisions.get(tensor) == INT8):
            found.add(node.output[0])
    return found


def _fused_values(model: OnnxModel, integer_nodes: set[str], readers: _Readers) -> set[str]:
    """The values between a node and the bias or the clamp that TFLite applies in the same step."""
    fused = set()
    for node in model.nodes:
        result = node.output[0]
        if len(readers[result]) != 1 or not integer_nodes >= {result, readers[result][0].output[0]}:
            continue
        (reader,) = readers[result]
        operands = {*node.input[1:], *reader.input} - {result}
        is_bias = (node.op_type, reader.op_type) == ("MatMul", "Add")
        if reader.op_type in ("Relu", "Clip") or (is_bias and operands <= model.constants.keys()):
            fused.add(result)
    return fused


def _folded_constants(model: OnnxModel, merged: set[str], inner: set[str]) -> set[str]:
    # The converter finds the exact parameters of a single number by itself.
    folded = {name for name, data in model.constants.items() if data.size == 1}
    for node in model.nodes:
        merges = node.output[0] in merged or not inner.isdisjoint(node.input)
        if node.op_type in _ARITHMETIC and merges:
            folded.update(model.constants.keys() & node.input)
    return folded


def _cut_constants(original: Graph, planned: Graph) -> dict[Tensor, float]:
    """By the outputs of operators whose constants the plan made smaller, their new magnitude."""

    def magnitudes(graph: Graph) -> dict[Tensor, float]:
        return {
            op.output: max(float(np.abs(constant).max(initial=0)) for constant in constants)
            for op in graph.ops
            if op.kind in ("ADD", "SUB", "MUL", "DIV", "SELECT_V2", "MAXIMUM", "MINIMUM")
            if (constants := [x.value for x in op.inputs if x.is_constant and x.is_float])
        }

    before = magnitudes(original)
    return {t: most for t, most in magnitudes(planned).items() if most < before.get(t, 0)}
