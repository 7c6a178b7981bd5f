"""Other spellings of operators that TFLite Micro lacks, or takes in one form only."""

import numpy as np

from neutronkit.graph import (
    Editor,
    Op,
    Quant,
    Replacement,
    Skip,
    kinds,
    rewrites,
    strided_slices,
)
from neutronkit.graph.ops import Trait, definition, operands
from neutronkit.graph.ops.definition import DType
from neutronkit.optimizer.matching import rebuild, rebuild_all, same_encoding, scalar
from neutronkit.targets.micro.kernels import MOST_CONCATENATED, takes_type

_MOST_AXES = 4


@rewrites("CONCATENATION")
def concatenate_in_tiers(editor: Editor, op: Op) -> Replacement:
    if len(op.inputs) <= MOST_CONCATENATED or op.activation != "NONE":
        return Skip("it has few inputs")
    starts = range(0, len(op.inputs), MOST_CONCATENATED)
    groups = (op.inputs[at : at + MOST_CONCATENATED] for at in starts)
    return rebuild(editor, op, [editor.concatenation(g, op.options["axis"]) for g in groups])


@rewrites("TILE")
def tile_by_broadcasting(editor: Editor, op: Op) -> Replacement:
    x, counts = op.inputs[0], op.inputs[1].ints()
    for axis, count in enumerate(counts):
        if count > 1:
            outer = int(np.prod(x.shape[:axis]))
            rows = editor.reshape(x, (outer, 1, x.size // outer))
            repeated = editor.op("BROADCAST_TO", [rows, editor.ints((outer, count, rows.shape[2]))])
            x = editor.reshape(repeated, (*op.output.shape[: axis + 1], *x.shape[axis + 1 :]))
    return x


@rewrites("SELECT")
def select_by_broadcasting(editor: Editor, op: Op) -> Replacement:
    """A SELECT's condition may have one value for each row."""
    condition, rank = op.inputs[0], op.output.rank
    rows = editor.reshape(condition, (*condition.shape, *(1,) * (rank - condition.rank)))
    return editor.op("SELECT_V2", [rows, *op.inputs[1:]])


@rewrites("STRIDED_SLICE")
def slice_every_axis(editor: Editor, op: Op) -> Replacement:
    x = op.inputs[0]
    if x.rank > _MOST_AXES or not op.output.size or not takes_type(op.kind, x.dtype):
        return Skip("its axes or its type are in the way")
    picks = strided_slices(op)
    ends = [pick[-1] + (1 if pick.step > 0 else -1) for pick in picks]
    bounds = [pick[0] for pick in picks], np.maximum(ends, 0), [pick.step for pick in picks]
    to_the_front = sum(1 << axis for axis, end in enumerate(ends) if end < 0)
    picked = editor.op("STRIDED_SLICE", [x, *map(editor.ints, bounds)], end_mask=to_the_front)
    return editor.reshape(picked, op.output.shape)


@rewrites("TRANSPOSE")
def count_axes_from_the_front(editor: Editor, op: Op) -> Replacement:
    x, axes = op.inputs
    if not axes.is_constant or min(axes.ints(), default=0) >= 0:
        return Skip("no axis is negative")
    return rebuild(editor, op, [x, editor.ints(axes.value % x.rank)])


@rewrites("SPACE_TO_BATCH_ND")
def pad_before_batching(editor: Editor, op: Op) -> Replacement:
    x, blocks, amounts = op.inputs
    if not amounts.is_constant or not amounts.value.any():
        return Skip("it has no constant padding")
    padded = editor.op("PAD", [x, editor.ints([(0, 0), *amounts.value.reshape(-1, 2), (0, 0)])])
    inputs = [padded, blocks, editor.ints(np.zeros_like(amounts.value))]
    return editor.op(op.kind, inputs, shape=op.output.shape)


@rewrites("QUANTIZE")
def quantize_by_way_of_int8(editor: Editor, op: Op) -> Replacement:
    x, quant = op.inputs[0], op.output.quant
    if op.output.dtype != np.uint8 or not x.is_float or quant is None or quant.per_channel:
        return Skip("it does not make uint8 of floats")
    shifted = Quant.of(quant.scale, quant.zero_point - 128)
    return rebuild(editor, op, [editor.op("QUANTIZE", [x], dtype=np.int8, quant=shifted)])


@rewrites("RELU_0_TO_1", "RELU_N1_TO_1")
def clamp_floats(editor: Editor, op: Op) -> Replacement:
    if op.output.dtype != np.float32:
        return Skip("it is not float")
    low, high = map(editor.constant, kinds.CLAMPS[op.kind])
    return editor.op("MINIMUM", [editor.op("MAXIMUM", [op.inputs[0], low]), high])


@rewrites("SIGN")
def sign_by_comparing(editor: Editor, op: Op) -> Replacement:
    x = op.inputs[0]
    if x.dtype not in (np.float32, np.int32):
        return Skip("it is not float32 or int32")
    tests = (editor.op(kind, [x, editor.constant(0, x.dtype)]) for kind in ("GREATER", "LESS"))
    return editor.op("SUB", [editor.op("CAST", [test], dtype=x.dtype) for test in tests])


@rewrites("POW")
def square_by_multiplying(editor: Editor, op: Op) -> Replacement:
    x, exponent = op.inputs
    if scalar(exponent) != 2 or x.shape != op.output.shape:
        return Skip("it is no square")
    return editor.op("MUL", [x, x])


@rewrites("FLOOR_DIV", "FLOOR_MOD")
def floor_by_truncating(editor: Editor, op: Op) -> Replacement:
    """DIV rounds integers towards zero, which is one too high where the remainder is negative."""
    x, divisor = op.inputs
    if x.dtype != np.int32 or not divisor.is_constant or (divisor.value <= 0).any():
        return Skip("it does not divide int32 by positive constants")
    quotient = editor.op("DIV", [x, divisor])
    remainder = editor.op("SUB", [x, editor.op("MUL", [quotient, divisor])])
    excess = editor.op("CAST", [editor.op("LESS", [remainder, editor.ints(0)])], dtype=np.int32)
    if op.kind == "FLOOR_DIV":
        return editor.op("SUB", [quotient, excess])
    return editor.op("ADD", [remainder, editor.op("MUL", [excess, divisor])])


@rewrites("SELECT_V2")
def select_by_multiplying(editor: Editor, op: Op) -> Replacement:
    condition, chosen, other = op.inputs
    if chosen.dtype != np.int32:
        return Skip("it does not select int32")
    ones = editor.op("CAST", [condition], dtype=np.int32)
    zeros = editor.op("SUB", [editor.ints(1), ones])
    return editor.op("ADD", [editor.op("MUL", [ones, chosen]), editor.op("MUL", [zeros, other])])


@rewrites("REDUCE_ANY")
def any_as_maximum(editor: Editor, op: Op) -> Replacement:
    numbers = editor.op("CAST", [op.inputs[0]], dtype=np.float32)
    largest = editor.op("REDUCE_MAX", [numbers, op.inputs[1]], **op.options)
    return editor.op("GREATER", [largest, editor.constant(0.0)])


@rewrites("CAST")
def truth_by_comparing(editor: Editor, op: Op) -> Replacement:
    x = op.inputs[0]
    if op.output.dtype != np.bool_:
        return Skip("it gives numbers")
    x = x if x.dtype == np.float32 else editor.op("CAST", [x], dtype=np.float32)
    return editor.op("NOT_EQUAL", [x, editor.constant(0, x.dtype)])


@rewrites()
def move_in_another_type(editor: Editor, op: Op) -> Replacement:
    """A kernel that only moves or picks values can do so on the same values in another type."""
    picks = op.kind in ("MAX_POOL_2D", "REDUCE_MAX", "REDUCE_MIN")
    x, data = operands.data(op), operands.data_inputs(op)
    if not (picks or definition(op.kind).traits & Trait.MOVES_DATA) or takes_type(op.kind, x.dtype):
        return Skip("it computes, or its type is not in the way")
    alike = all(same_encoding(x, tensor) for tensor in (*data, *op.outputs))
    if not alike or not definition(op.kind).shape or op.kind == "PADV2":
        return Skip("it changes values")
    dtype: DType
    if x.dtype == np.uint8 and x.quant and not x.quant.per_channel:
        there = back = "QUANTIZE"
        dtype, quant = np.dtype(np.int8), Quant.of(x.quant.scale, x.quant.zero_point - 128)
    elif x.dtype == np.int16 and x.quant and not x.quant.per_channel:
        there, back, dtype, quant = "DEQUANTIZE", "QUANTIZE", np.dtype(np.float32), None
    elif x.dtype == np.bool_:
        there, back, dtype, quant = "CAST", "CAST", np.dtype(np.float32), None
    else:
        return Skip("no other type holds its values")
    if not takes_type("REDUCE_MAX" if op.kind == "REDUCE_MIN" else op.kind, dtype):
        return Skip("its kernel takes no such type either")
    inputs = [
        editor.op(there, [t], dtype=dtype, quant=quant) if t in data else t for t in op.inputs
    ]
    results = rebuild_all(editor, op, inputs)
    for result in results:
        result.dtype, result.quant = dtype, quant
    return [editor.op(back, [result], dtype=x.dtype, quant=x.quant) for result in results]


RULES = [
    concatenate_in_tiers,
    tile_by_broadcasting,
    select_by_broadcasting,
    slice_every_axis,
    count_axes_from_the_front,
    pad_before_batching,
    quantize_by_way_of_int8,
    clamp_floats,
    sign_by_comparing,
    square_by_multiplying,
    floor_by_truncating,
    select_by_multiplying,
    any_as_maximum,
    truth_by_comparing,
    move_in_another_type,
]
