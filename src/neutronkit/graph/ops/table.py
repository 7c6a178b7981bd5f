"""Every TFLite builtin operator, declared once. docs/internals/extending.md explains a row."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from neutronkit.graph.ir import Quant
from neutronkit.graph.ops import shape_rules as shapes
from neutronkit.graph.ops.definition import (
    DType,
    Operator,
    Quantization,
    Role,
    Trait,
    Versions,
    declare,
)

DATA, AXES, INDICES, PARAMETER = Role.DATA, Role.AXES, Role.INDICES, Role.PARAMETER
WEIGHTS, BIAS, OUTPUT_SHAPE, STATE = Role.WEIGHTS, Role.BIAS, Role.OUTPUT_SHAPE, Role.STATE
NPU, TABLE, SIZED = Trait.NPU, Trait.TABLE, Trait.SIZED_BY_PARAMETERS

INT8: DType = np.dtype(np.int8)
UINT8: DType = np.dtype(np.uint8)
INT16: DType = np.dtype(np.int16)

# Kernels whose output has a scale of its own, by the types that they take.
_ANY = Quantization((INT8, UINT8, INT16))
_EIGHT_BIT = Quantization((INT8, UINT8))
_SIGNED = Quantization((INT8, INT16))
_INT8_ONLY = Quantization((INT8,))
# Kernels whose inputs and outputs share one scale.
_SHARED = replace(_ANY, shares_scale=True)
_SHARED_EIGHT_BIT = replace(_EIGHT_BIT, shares_scale=True)
# Output parameters that a kernel insists on.
_Q15 = Quant.of(1 / 32768)
_ZERO_TO_ONE = {INT8: Quant.of(1 / 256, -128), UINT8: Quant.of(1 / 256, 0), INT16: _Q15}
_MINUS_ONE_TO_ONE = {INT8: Quant.of(1 / 128, 0), UINT8: Quant.of(1 / 128, 128), INT16: _Q15}
_LOG_PROBABILITY = {INT8: Quant.of(16 / 256, 127), UINT8: Quant.of(16 / 256, 255)}

_FUSED = {"fused_activation_function": "NONE"}
_WINDOW = {"padding": "VALID", "stride_h": 1, "stride_w": 1, **_FUSED}
_CONV = {**_WINDOW, "dilation_h_factor": 1, "dilation_w_factor": 1}


def _row(kinds: str, family: Operator, traits: Trait = Trait.NONE, **fields: Any) -> None:
    """Declare operators by how they differ from their family. Traits add to the family's."""
    declare(kinds, replace(family, traits=family.traits | traits, **fields))


# Layers with weights

_LAYER = Operator((DATA, WEIGHTS, BIAS), quantization=replace(_ANY, channel_axis=0), traits=NPU)
_row(
    "CONV_2D",
    _LAYER,
    Trait.CONVOLUTION,
    shape=shapes.convolution,
    options=_CONV,
    versions=Versions(3, 4),
)
_row(
    "DEPTHWISE_CONV_2D",
    _LAYER,
    Trait.CONVOLUTION,
    shape=shapes.convolution,
    options={**_CONV, "depth_multiplier": 1},
    quantization=replace(_ANY, channel_axis=3),
    versions=Versions(3, 5),
)
_row(
    "TRANSPOSE_CONV",
    _LAYER,
    Trait.CONVOLUTION,
    operands=(OUTPUT_SHAPE, WEIGHTS, DATA, BIAS),
    shape=shapes.transpose_conv,
    options=_WINDOW,
    versions=Versions(2, 3),
)
_row(
    "FULLY_CONNECTED",
    _LAYER,
    shape=shapes.fully_connected,
    options={"keep_num_dims": False, "weights_format": "DEFAULT", **_FUSED},
    versions=Versions(4, 7, options={"keep_num_dims": 5}),
)
declare(
    "CONV_3D",
    Operator((DATA, WEIGHTS, BIAS), options={**_CONV, "stride_d": 1, "dilation_d_factor": 1}),
)
declare(
    "BATCH_MATMUL",
    Operator(
        (DATA, DATA),
        shapes.batch_matmul,
        _SIGNED,
        NPU,
        Versions(2, 3),
        options={"adj_x": False, "adj_y": False},
    ),
)

# An LSTM has 17 weights and biases, two states, and four sets of layer norm coefficients.
_LSTM = Operator(
    (DATA, *[PARAMETER] * 17, STATE, STATE, *[PARAMETER] * 4),
    quantization=_INT8_ONLY,
    traits=Trait.RECURRENT,
)
_row("UNIDIRECTIONAL_SEQUENCE_LSTM", _LSTM, NPU, shape=shapes.lstm)
_row("LSTM", _LSTM)
_row("SVDF", _LSTM, operands=(DATA, *[PARAMETER] * 3, STATE))

# Functions of one element

_UNARY = Operator(shape=shapes.same, traits=Trait.UNARY)
_FUNCTION = replace(_UNARY, traits=Trait.UNARY | TABLE)
_row("CEIL COS FLOOR ROUND SIGN SIN SQUARE", _FUNCTION)
_row("NEG SQRT", _FUNCTION, NPU)
_row("ABS RSQRT", _FUNCTION, NPU, quantization=_SIGNED, versions=Versions(2, 3))
_row("EXP LOG", _FUNCTION, NPU, quantization=_SIGNED, versions=Versions(2, 2))
_row("ELU", _FUNCTION, NPU, quantization=_INT8_ONLY)
_row(
    "GELU",
    _FUNCTION,
    NPU,
    quantization=_EIGHT_BIT,
    options={"approximate": False},
    versions=Versions(2),
)
_row("HARD_SWISH", _FUNCTION, NPU, quantization=_EIGHT_BIT)
_row("LEAKY_RELU", _FUNCTION, NPU, quantization=_ANY, versions=Versions(1, 2))
_row(
    "LOGISTIC",
    _FUNCTION,
    NPU,
    quantization=replace(_ANY, fixed=_ZERO_TO_ONE),
    versions=Versions(2, 3),
)
_row(
    "TANH",
    _FUNCTION,
    NPU,
    quantization=replace(_ANY, fixed=_MINUS_ONE_TO_ONE),
    versions=Versions(2, 3),
)
_row("RELU", _FUNCTION, NPU, clamp=(0.0, math.inf), quantization=_ANY, versions=Versions(2, 3))
_row("RELU6", _FUNCTION, NPU, clamp=(0.0, 6.0), quantization=_ANY, versions=Versions(2, 3))
_row("RELU_0_TO_1", _FUNCTION, NPU, clamp=(0.0, 1.0), quantization=_EIGHT_BIT)
_row("RELU_N1_TO_1", _FUNCTION, NPU, clamp=(-1.0, 1.0), quantization=_EIGHT_BIT)
_row("LOGICAL_NOT", _UNARY, NPU | Trait.UNSCALED)

# Functions of two elements

_BINARY = Operator((DATA, DATA), shapes.broadcast, traits=Trait.BINARY)
_ARITHMETIC = replace(_BINARY, quantization=_ANY, traits=Trait.BINARY | NPU | TABLE)
_ADD_OPTIONS = {"pot_scale_int16": False, **_FUSED}
_row("ADD", _ARITHMETIC, options=_ADD_OPTIONS, versions=Versions(2, 3))
_row("SUB", _ARITHMETIC, options=_ADD_OPTIONS, versions=Versions(2, 5, above_rank_4=3))
_row("MUL", _ARITHMETIC, options=_FUSED, versions=Versions(2, 4))
_row(
    "DIV",
    _ARITHMETIC,
    options=_FUSED,
    quantization=Quantization((UINT8,)),
    versions=Versions(above_rank_4=2),
)
_row("MAXIMUM MINIMUM", _ARITHMETIC, quantization=_SHARED, versions=Versions(2, 4, above_rank_4=3))
_row("PRELU", _ARITHMETIC, quantization=_EIGHT_BIT)
_row("SQUARED_DIFFERENCE", _ARITHMETIC, quantization=_INT8_ONLY, versions=Versions(2))
_row("POW", _BINARY, TABLE)
_row("ATAN2 BITWISE_XOR FLOOR_DIV FLOOR_MOD RIGHT_SHIFT", _BINARY)
_row("LOGICAL_AND LOGICAL_OR", _BINARY, NPU | Trait.UNSCALED)
_row(
    "EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL NOT_EQUAL",
    _BINARY,
    NPU | Trait.COMPARISON,
    quantization=_EIGHT_BIT,
    versions=Versions(2),
)
declare("ADD_N", Operator(shape=shapes.broadcast, variadic=True))

_SELECT = Operator((Role.CONDITION, DATA, DATA), quantization=_SHARED, traits=NPU | Trait.UNSCALED)
_row("SELECT", _SELECT, shape=shapes.same, versions=Versions(2))
_row("SELECT_V2", _SELECT, shape=shapes.broadcast)

# Conversions, and others that keep the shape

_SAME_SHAPE = Operator(shape=shapes.same)
_row("QUANTIZE", _SAME_SHAPE, NPU)
_row("DEQUANTIZE", _SAME_SHAPE, versions=Versions(2, 3))
_row("CAST", _SAME_SHAPE, NPU | Trait.UNSCALED)
_row(
    "SOFTMAX",
    _SAME_SHAPE,
    NPU,
    options={"beta": 1.0},
    quantization=replace(_ANY, fixed=_ZERO_TO_ONE),
    versions=Versions(2, 3),
)
_row(
    "LOG_SOFTMAX",
    _SAME_SHAPE,
    NPU,
    quantization=replace(_EIGHT_BIT, fixed=_LOG_PROBABILITY),
    versions=Versions(2),
)
_row(
    "L2_NORMALIZATION",
    _SAME_SHAPE,
    NPU,
    options=_FUSED,
    quantization=replace(_EIGHT_BIT, fixed=_MINUS_ONE_TO_ONE),
    versions=Versions(2),
)
_row("FAKE_QUANT LOCAL_RESPONSE_NORMALIZATION ZEROS_LIKE", _SAME_SHAPE)
_row("CUMSUM", _SAME_SHAPE, operands=(DATA, AXES))

# Pools, resizes, reductions and searches

_POOL = Operator(shape=shapes.pool, traits=Trait.POOL, options=_WINDOW)
_row("AVERAGE_POOL_2D", _POOL, NPU | Trait.BLENDS, quantization=_SHARED, versions=Versions(2, 3))
_row("MAX_POOL_2D", _POOL, NPU, quantization=_SHARED, versions=Versions(2, 3))
_row("L2_POOL_2D", _POOL)

_RESIZE = Operator(
    (DATA, PARAMETER),
    shapes.resize,
    _SHARED,
    Trait.RESIZE | SIZED | NPU,
    options={"align_corners": False, "half_pixel_centers": False},
)
_row(
    "RESIZE_BILINEAR",
    _RESIZE,
    Trait.BLENDS,
    versions=Versions(2, 4, options={"half_pixel_centers": 3}),
)
_row(
    "RESIZE_NEAREST_NEIGHBOR",
    _RESIZE,
    Trait.MOVES_DATA,
    versions=Versions(2, 4, options={"half_pixel_centers": 3, "align_corners": 3}),
)

_REDUCTION = Operator(
    (DATA, AXES), shapes.reduce, traits=Trait.REDUCTION, options={"keep_dims": False}
)
_row("MEAN", _REDUCTION, NPU, quantization=_ANY, versions=Versions(2, 3))
_row("SUM", _REDUCTION, NPU, quantization=_EIGHT_BIT, versions=Versions(2, 2))
_row("REDUCE_MAX REDUCE_MIN", _REDUCTION, NPU, quantization=_SHARED, versions=Versions(2, 3))
_row("REDUCE_PROD", _REDUCTION, quantization=_SIGNED, versions=Versions(2, 2))
_row("REDUCE_ALL REDUCE_ANY", _REDUCTION)

declare(
    "ARG_MAX ARG_MIN",
    Operator(
        (DATA, AXES),
        shapes.arg_extreme,
        _EIGHT_BIT,
        NPU | Trait.FINDS_INDEX,
        Versions(2),
        options={"output_type": "INT32"},
    ),
)
declare("TOPK_V2", Operator((DATA, PARAMETER), shapes.top_k, _SHARED, SIZED))

# Data movement

_COPY = Operator((DATA, PARAMETER), quantization=_SHARED, traits=Trait.MOVES_DATA)
_MOVE = replace(_COPY, traits=Trait.MOVES_DATA | NPU)
_TWO_PARAMETERS = (DATA, PARAMETER, PARAMETER)
_row("RESHAPE", _MOVE, Trait.RESHAPE | SIZED, operands=(DATA, OUTPUT_SHAPE), shape=shapes.reshape)
_row("SQUEEZE", _MOVE, Trait.RESHAPE, operands=(DATA,), shape=shapes.squeeze)
_row("EXPAND_DIMS", _MOVE, Trait.RESHAPE, operands=(DATA, AXES), shape=shapes.expand_dims)
_row("TRANSPOSE", _MOVE, SIZED, shape=shapes.transpose, versions=Versions(2, 5, above_rank_4=4))
_row("REVERSE_V2", _MOVE, operands=(DATA, AXES), shape=shapes.reverse, versions=Versions(3))
_row("TILE", _MOVE, SIZED, shape=shapes.tile, quantization=_SHARED_EIGHT_BIT, versions=Versions(3))
_row(
    "BROADCAST_TO",
    _MOVE,
    SIZED,
    operands=(DATA, OUTPUT_SHAPE),
    shape=shapes.broadcast_to,
    versions=Versions(3, 3),
)
_row(
    "SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND",
    _MOVE,
    operands=_TWO_PARAMETERS,
    shape=shapes.between_space_and_batch,
)

_BLOCKS = replace(_MOVE, operands=(DATA,), quantization=_SHARED_EIGHT_BIT, versions=Versions(2))
_row("DEPTH_TO_SPACE", _BLOCKS, shape=shapes.depth_to_space)
_row("SPACE_TO_DEPTH", _BLOCKS, shape=shapes.space_to_depth)

_PAD = replace(_MOVE, shape=shapes.pad, versions=Versions(2, 3, above_rank_4=4))
_row("PAD", _PAD, SIZED)
_row("PADV2", _PAD, SIZED, operands=_TWO_PARAMETERS)
_row("MIRROR_PAD", _PAD, SIZED, versions=Versions(2, 3))

_JOIN = replace(_MOVE, operands=(DATA,), variadic=True, versions=Versions(2, 3))
_row("CONCATENATION", _JOIN, shape=shapes.concatenation, options={"axis": 0, **_FUSED})
_row("PACK", _JOIN, shape=shapes.pack)

_MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")
_row("UNPACK", _MOVE, operands=(DATA,), shape=shapes.unpack, versions=Versions(2, 4))
_row("SPLIT", _MOVE, operands=(AXES, DATA), shape=shapes.split, versions=Versions(2, 4))
_row(
    "SPLIT_V",
    _MOVE,
    SIZED,
    operands=(DATA, PARAMETER, AXES),
    shape=shapes.split_v,
    versions=Versions(2, 2),
)
_row(
    "SLICE",
    _MOVE,
    SIZED,
    operands=_TWO_PARAMETERS,
    shape=shapes.plain_slice,
    versions=Versions(2, 4, above_rank_4=5),
)
_row(
    "STRIDED_SLICE",
    _MOVE,
    SIZED,
    operands=(*_TWO_PARAMETERS, PARAMETER),
    shape=shapes.strided_slice,
    options={**dict.fromkeys(_MASKS, 0), "offset": False},
    versions=Versions(
        2, 2, above_rank_4=4, options={"ellipsis_mask": 6, "new_axis_mask": 6, "offset": 8}
    ),
)
_row(
    "GATHER",
    _MOVE,
    operands=(DATA, INDICES),
    shape=shapes.gather,
    options={"axis": 0, "batch_dims": 0},
    versions=Versions(2, 4, options={"batch_dims": 5}),
)
_row("GATHER_ND", _COPY, operands=(DATA, INDICES), shape=shapes.gather_nd)
_row("EMBEDDING_LOOKUP", _COPY, operands=(INDICES, DATA), quantization=_SHARED_EIGHT_BIT)
_row(
    "DYNAMIC_UPDATE_SLICE",
    _COPY,
    operands=(DATA, DATA, INDICES),
    shape=shapes.same,
    quantization=replace(_INT8_ONLY, shares_scale=True),
)
_row(
    "FILL",
    _COPY,
    SIZED,
    operands=(OUTPUT_SHAPE, DATA),
    shape=shapes.fill,
    quantization=replace(_SIGNED, shares_scale=True),
)
_row(
    "REVERSE_SEQUENCE",
    _COPY,
    shape=shapes.same,
    quantization=Quantization((UINT8, INT16), shares_scale=True),
)

# Shapes, and outputs that are sized at run time

declare("SHAPE", Operator(shape=shapes.shape_of, quantization=_ANY, options={"out_type": "INT32"}))
declare("RANK", Operator(quantization=_ANY))
declare("RANGE", Operator((PARAMETER,) * 3, traits=SIZED))
declare("UNIQUE WHERE", Operator(traits=Trait.SIZED_BY_VALUES))
declare("SEGMENT_SUM", Operator((DATA, INDICES), traits=Trait.SIZED_BY_VALUES))

# Control flow and state

declare("CUSTOM", Operator(traits=Trait.OPAQUE))
declare("IF READ_VARIABLE WHILE", Operator(traits=Trait.HIDDEN_STATE | Trait.OPAQUE))
declare(
    "ASSIGN_VARIABLE CALL CALL_ONCE HASHTABLE HASHTABLE_FIND HASHTABLE_IMPORT HASHTABLE_SIZE"
    " STABLEHLO_COMPOSITE STABLEHLO_WHILE",
    Operator(traits=Trait.HIDDEN_STATE),
)

# These have no rules: they pass through every stage unchanged, and run on the CPU.

declare(
    "BIDIRECTIONAL_SEQUENCE_LSTM BIDIRECTIONAL_SEQUENCE_RNN BITCAST BROADCAST_ARGS BUCKETIZE"
    " COMPLEX_ABS CONCAT_EMBEDDINGS CONV_3D_TRANSPOSE DELEGATE DENSIFY DILATE"
    " EMBEDDING_LOOKUP_SPARSE HASHTABLE_LOOKUP IMAG LSH_PROJECTION MATRIX_DIAG MATRIX_SET_DIAG"
    " MULTINOMIAL NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 ONE_HOT"
    " PLACEHOLDER_FOR_GREATER_OP_CODES RANDOM_STANDARD_NORMAL RANDOM_UNIFORM REAL REDUCE_WINDOW"
    " RFFT2D RNN SCATTER_ND SKIP_GRAM SPARSE_TO_DENSE STABLEHLO_ABS STABLEHLO_ADD STABLEHLO_AND"
    " STABLEHLO_BROADCAST_IN_DIM STABLEHLO_CASE STABLEHLO_CBRT STABLEHLO_CLAMP STABLEHLO_COMPARE"
    " STABLEHLO_CONCATENATE STABLEHLO_CONVERT STABLEHLO_CONVOLUTION STABLEHLO_COSINE"
    " STABLEHLO_CUSTOM_CALL STABLEHLO_DIVIDE STABLEHLO_DOT_GENERAL STABLEHLO_DYNAMIC_SLICE"
    " STABLEHLO_DYNAMIC_UPDATE_SLICE STABLEHLO_EXPONENTIAL STABLEHLO_FLOOR STABLEHLO_GATHER"
    " STABLEHLO_IOTA STABLEHLO_LOG STABLEHLO_LOGISTIC STABLEHLO_MAXIMUM STABLEHLO_MINIMUM"
    " STABLEHLO_MULTIPLY STABLEHLO_NEGATE STABLEHLO_OR STABLEHLO_PAD STABLEHLO_POWER"
    " STABLEHLO_REDUCE STABLEHLO_REDUCE_WINDOW STABLEHLO_REMAINDER STABLEHLO_RESHAPE"
    " STABLEHLO_RNG_BIT_GENERATOR STABLEHLO_RSQRT STABLEHLO_SCATTER STABLEHLO_SELECT"
    " STABLEHLO_SHIFT_LEFT STABLEHLO_SLICE STABLEHLO_SORT STABLEHLO_SUBTRACT STABLEHLO_TANH"
    " STABLEHLO_TRANSPOSE UNIDIRECTIONAL_SEQUENCE_RNN UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN"
    " UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_SUM VAR_HANDLE",
    Operator(),
)
