"""The kernels of TFLite Micro, and their limits.

The facts come from its source, and the tests hold them against PyPI's tflite-micro. Some kernels
do not check a limit, and give wrong results beyond it. Those that NXP's build lacks are omitted.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from neutronkit.graph import ABSENT, Graph, Op, Tensor, kinds
from neutronkit.graph.ops import Role, Trait, definition, operands, require_known
from neutronkit.graph.ops.definition import DType
from neutronkit.targets.micro import nxp_build
from neutronkit.targets.rules.run_time_shapes import run_time_shaped

MOST_CONCATENATED = 10

_ANY = "*"
_KINDS_BY_TYPES = {
    "float32": "CEIL COS EXP FLOOR FLOOR_DIV FLOOR_MOD L2_POOL_2D LOG NEG ROUND SIN SQRT SQUARE",
    "float32 int8": "ADD_N ARG_MAX ARG_MIN BATCH_TO_SPACE_ND CUMSUM DEPTH_TO_SPACE ELU"
    " EMBEDDING_LOOKUP GATHER GATHER_ND HARD_SWISH L2_NORMALIZATION LOG_SOFTMAX MIRROR_PAD"
    " REDUCE_MAX RESIZE_BILINEAR RSQRT SPACE_TO_BATCH_ND SPACE_TO_DEPTH SVDF",
    "float32 int8 int16": "ABS AVERAGE_POOL_2D BATCH_MATMUL CONV_2D DEPTHWISE_CONV_2D EXPAND_DIMS"
    " FULLY_CONNECTED LEAKY_RELU LOGISTIC MAX_POOL_2D MEAN PRELU RELU RELU6"
    " RESIZE_NEAREST_NEIGHBOR SELECT_V2 SOFTMAX SUM TANH TRANSPOSE TRANSPOSE_CONV"
    " UNIDIRECTIONAL_SEQUENCE_LSTM",
    "float32 int8 int32": "DIV FILL",
    "float32 int8 int16 int32": "ADD MUL PAD PADV2 SPLIT SPLIT_V SQUARED_DIFFERENCE SUB UNPACK",
    "float32 int8 int16 int32 bool": "CAST SLICE STRIDED_SLICE",
    "float32 int8 int16 int32 int64": "MAXIMUM MINIMUM PACK",
    "float32 int8 int16 int32 int64 bool": "CONCATENATION",
    "float32 int8 int32 int64": "GREATER GREATER_EQUAL LESS LESS_EQUAL ZEROS_LIKE",
    "float32 int8 int32 int64 bool": "EQUAL NOT_EQUAL",
    "float32 int8 int16 uint8": "QUANTIZE",
    "int8 int16 uint8": "DEQUANTIZE",
    "bool": "LOGICAL_AND LOGICAL_NOT LOGICAL_OR",
    _ANY: "ASSIGN_VARIABLE BROADCAST_ARGS BROADCAST_TO CALL_ONCE IF READ_VARIABLE RESHAPE"
    " SHAPE SQUEEZE VAR_HANDLE WHILE",
}
_TYPES = {kind: row.split() for row, names in _KINDS_BY_TYPES.items() for kind in names.split()}
"""The types of data that each kernel takes."""
require_known(_TYPES, "TFLite Micro's kernels")

_MOST_AXES = {
    **dict.fromkeys((*kinds.COMPARISONS, "LOGICAL_AND", "LOGICAL_OR", "L2_NORMALIZATION"), 4),
    **dict.fromkeys(("FLOOR_DIV", "FLOOR_MOD", "PRELU", "SQUARED_DIFFERENCE", "STRIDED_SLICE"), 4),
    **dict.fromkeys(("BATCH_MATMUL", "BROADCAST_TO", "DIV", "MAXIMUM", "MINIMUM", "SLICE"), 5),
    **dict.fromkeys(("MIRROR_PAD", "PAD", "PADV2", "SELECT_V2", "TRANSPOSE"), 5),
    **dict.fromkeys(("MEAN", "REDUCE_MAX", "SUB", "SUM"), 5),
}
_MOST_AXES_AT_ALL = 6
# Where the resolver's method is not the type's name in title case.
_METHODS = {
    "BATCH_MATMUL": "BatchMatMul",
    "CUMSUM": "CumSum",
    "PADV2": "PadV2",
    "UNIDIRECTIONAL_SEQUENCE_LSTM": "UnidirectionalSequenceLSTM",
}
_CUSTOM_METHODS = {
    "CIRCULAR_BUFFER": "CircularBuffer",
    "TFLite_Detection_PostProcess": "DetectionPostprocess",
    **{
        f"Signal{name}": name
        for name in (
            *("Delay", "Energy", "FftAutoScale", "FilterBank", "FilterBankLog", "Framer", "Irfft"),
            *("FilterBankSpectralSubtraction", "FilterBankSquareRoot", "OverlapAdd", "PCAN"),
            *("Rfft", "Stacker", "Window"),
        )
    },
}
# An LSTM's input gate, and its peepholes, projection and layer norms.
_LSTM_INPUT_GATE, _LSTM_EXTRAS = 1, (9, 10, 11, 16, 17, 20, 21, 22, 23)


@dataclass(frozen=True)
class Lack:
    """An operator that TFLite Micro cannot run, or runs wrongly."""

    op: Op
    reason: str

    def __str__(self) -> str:
        return f"{self.op.type_name} {self.op.name!r}: {self.reason}"


def resolver_method(op: Op) -> str | None:
    """The method of MicroMutableOpResolver that registers its kernel, if there is one."""
    if op.kind == "CUSTOM":
        name = _CUSTOM_METHODS.get(op.custom_code)
        return name and f"Add{name}"
    name = _METHODS.get(op.kind, op.kind.title().replace("_", ""))
    return f"Add{name}" if op.kind in _TYPES else None


def takes_type(kind: str, dtype: DType) -> bool:
    return not {_ANY, str(dtype)}.isdisjoint(_TYPES.get(kind, ()))


def lacks(graph: Graph) -> list[Lack]:
    """NPU graphs are not among them: their kernel comes with the NPU's driver."""
    unknown, found = run_time_shaped(graph), []
    for op in graph.ops:
        if op.custom_code.startswith("Neutron"):
            continue
        reason = lack_of(op)
        opaque = definition(op.kind).traits & Trait.OPAQUE or definition(op.kind).shape is None
        is_first = unknown.isdisjoint(op.inputs) or not unknown.isdisjoint(graph.inputs)
        if not (reason or opaque) and is_first and not unknown.isdisjoint(op.outputs):
            reason = "its output's shape is only known when the model runs"
        found += [Lack(op, reason)] if reason else []
    return found


def lack_of(op: Op) -> str | None:
    """Why TFLite Micro cannot run this operator, or None if it can."""
    if resolver_method(op) is None:
        return "it has no such operator"
    if op.kind == "CUSTOM" or not (op.inputs and op.outputs):
        return None
    x = operands.data(op)
    if not takes_type(op.kind, x.dtype):
        return f"its kernel does not take {x.dtype}"
    most = _MOST_AXES.get(op.kind, _MOST_AXES_AT_ALL)
    if max(tensor.rank for tensor in (*op.inputs, *op.outputs)) > most:
        return f"its kernel takes at most {most} axes"
    faults = (f"NXP's build of its kernel {fault}" for fault in nxp_build.faults(op, x))
    return next(chain(_unmet_demands(op, x, op.output), faults), None)


def _unmet_demands(op: Op, x: Tensor, y: Tensor) -> Iterator[str]:
    indices = (operands.operand(op, role) for role in (Role.INDICES, Role.AXES))
    if any(tensor.dtype == np.int64 for tensor in (*indices, y)) and x.dtype != np.int64:
        yield "its kernel has no int64 indices or results"
    if x.quant and x.quant.per_channel:
        yield "its kernel takes one scale for its data"
    weights = operands.weights(op)
    if weights is not ABSENT and weights.is_float != x.is_float:
        yield "its kernel does not mix float data with quantized weights"
    rescales = x.is_quantized and x.quant != y.quant
    match op.kind:
        case "BATCH_MATMUL" if op.input(1).dtype != x.dtype:
            yield "its kernel takes two inputs of one type"
        case "CAST" if y.dtype not in (np.float32, np.int8, np.int16, np.int32, np.uint32):
            yield f"its kernel does not give {y.dtype}"
        case "CONCATENATION" if len(op.inputs) > MOST_CONCATENATED:
            yield f"its kernel takes at most {MOST_CONCATENATED} inputs"
        case "CONCATENATION" | "L2_NORMALIZATION" if op.activation != "NONE":
            yield "its kernel has no fused activation"
        case "FULLY_CONNECTED" if weights.quant and any(weights.quant.zero_points):
            yield "its kernel takes weights with a zero point of 0"
        case "QUANTIZE" if np.uint8 in (x.dtype, y.dtype) and np.int8 not in (x.dtype, y.dtype):
            yield "its kernel converts uint8 only to and from int8"
        case "RELU6" | "REDUCE_MAX" if rescales:
            yield "its kernel does not change the scale"
        case "SPACE_TO_BATCH_ND" if _may_be(op.input(2), np.greater):
            yield "its kernel pads with whatever was in the arena"
        case "TRANSPOSE" if _may_be(op.input(1), np.less):
            yield "its kernel takes constant axes that count from the front"
        case "STRIDED_SLICE" if not _is_plain_slice(op):
            yield "its kernel takes constant bounds for every axis, and adds no axis"
        case "UNIDIRECTIONAL_SEQUENCE_LSTM" if not _is_plain_lstm(op):
            yield "its kernel has no coupled gates, peepholes, projection or layer norm"


def _may_be(tensor: Tensor, than_zero: np.ufunc) -> bool:
    return not tensor.is_constant or bool(than_zero(tensor.value, 0).any())


def _is_plain_slice(op: Op) -> bool:
    special = any(op.options.get(name) for name in ("ellipsis_mask", "new_axis_mask", "offset"))
    whole = all(bound.is_constant and bound.size == op.inputs[0].rank for bound in op.inputs[1:])
    return whole and not special


def _is_plain_lstm(op: Op) -> bool:
    extras = (op.input(at) is not ABSENT for at in _LSTM_EXTRAS)
    return op.input(_LSTM_INPUT_GATE) is not ABSENT and not any(extras)
