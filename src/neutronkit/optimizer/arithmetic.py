"""One spelling for float arithmetic, so that later rules need to know only that one."""

import numpy as np

from neutronkit.graph import Editor, Op, Replacement, Skip, Tensor, rewrites
from neutronkit.optimizer.matching import (
    is_float32,
    like,
    plain_producer,
    rebuild,
    scalar,
    sole_producer,
)

_NEUTRAL = {"ADD": 0.0, "MUL": 1.0, "MAXIMUM": -np.inf, "MINIMUM": np.inf, "POW": 1.0}


def _with_constant(op: Op) -> bool:
    """Whether `op` combines a float value with a constant that leaves its shape as it is."""
    x, constant = op.inputs
    return is_float32(x) and constant.is_constant and x.shape == op.output.shape


def _apply(editor: Editor, kind: str, inputs: list[Tensor], op: Op) -> Tensor:
    return editor.op(kind, inputs, fused_activation_function=op.activation)


@rewrites("ADD", "MUL", "MAXIMUM", "MINIMUM")
def put_constant_last(editor: Editor, op: Op) -> Replacement:
    a, b = op.inputs
    if not is_float32(a) or not a.is_constant or b.is_constant:
        return Skip("the operands are in order already")
    return rebuild(editor, op, [b, a])


@rewrites("ADD", "SUB", "MUL", "DIV", "MAXIMUM", "MINIMUM", "POW")
def shrink_repeated_constant(editor: Editor, op: Op) -> Replacement:
    """Store a constant once along each axis on which it only repeats."""
    x, constant = op.inputs
    if not _with_constant(op) or constant.size == 1:
        return Skip("no constant to shrink")
    data = constant.value
    for axis in range(data.ndim):
        first = data.take([0], axis)
        if (data == first).all():
            data = first
    if data.size == constant.size:
        return Skip("the constant does not repeat")
    return rebuild(editor, op, [x, like(editor, constant, data)])


@rewrites(*_NEUTRAL)
def drop_neutral_operand(editor: Editor, op: Op) -> Replacement:
    if not _with_constant(op) or scalar(op.inputs[1]) != _NEUTRAL[op.kind]:
        return Skip("it changes its input")
    return op.inputs[0] if op.activation == "NONE" else editor.op(op.activation, op.inputs[:1])


@rewrites("SUB")
def subtract_by_adding(editor: Editor, op: Op) -> Replacement:
    x, constant = op.inputs
    if not is_float32(x) or not constant.is_constant:
        return Skip("not a float minus a constant")
    return _apply(editor, "ADD", [x, like(editor, constant, -constant.value)], op)


@rewrites("DIV")
def divide_by_multiplying(editor: Editor, op: Op) -> Replacement:
    """The NPU multiplies, and has a table for 1 / sqrt(x), but it does not divide."""
    x, divisor = op.inputs
    if not is_float32(x):
        return Skip("not float")
    if root := sole_producer(editor, divisor, "SQRT"):
        factor = editor.op("RSQRT", root.inputs)
        is_reciprocal = scalar(x) == 1 and factor.shape == op.output.shape
        return (
            factor
            if is_reciprocal and op.activation == "NONE"
            else _apply(editor, "MUL", [x, factor], op)
        )
    if divisor.data is None:
        return Skip("the divisor is not constant")
    magnitude = np.abs(divisor.data)
    if not ((magnitude > 1e-30) & (magnitude < 1e30)).all():
        return Skip("the reciprocal is out of range")
    return _apply(editor, "MUL", [x, like(editor, divisor, 1 / divisor.data)], op)


@rewrites("POW", "SQUARE")
def spell_out_power(editor: Editor, op: Op) -> Replacement:
    """POW and SQUARE have no INT8 kernel."""
    x = op.inputs[0]
    if not is_float32(x) or x.shape != op.output.shape:
        return Skip("not float, or broadcast")
    exponent = 2 if op.kind == "SQUARE" else scalar(op.inputs[1])
    if exponent in (0.5, -0.5):
        return editor.op("SQRT" if exponent > 0 else "RSQRT", [x])
    if exponent not in (2, 3, 4):
        return Skip("no simple exponent")
    square = editor.op("MUL", [x, x])
    return square if exponent == 2 else editor.op("MUL", [square, x if exponent == 3 else square])


@rewrites("ADD_N")
def add_in_pairs(editor: Editor, op: Op) -> Replacement:
    if not is_float32(op.output):
        return Skip("not float")
    total = op.inputs[0]
    for term in op.inputs[1:]:
        total = editor.op("ADD", [total, term])
    return total


@rewrites("ADD", "MUL")
def merge_constants(editor: Editor, op: Op) -> Replacement:
    """(x + a) + b is x + (a + b), (x * a) * b is x * (a * b), and (x * a + b) * c has one MUL."""
    inner = plain_producer(editor, op.inputs[0], "ADD", op.kind)
    if inner is None or not _with_constant(op) or not _with_constant(inner):
        return Skip("not two steps with constants")
    (x, a), b = inner.inputs, op.inputs[1]
    with np.errstate(all="ignore"):
        merged = a.value + b.value if op.kind == "ADD" else a.value * b.value
    if merged.size > max(a.size, b.size) or not np.isfinite(merged).all():
        return Skip("the merged constant would be larger, or overflow")
    if inner.kind == op.kind:
        return rebuild(editor, op, [x, like(editor, b, merged)])
    scale = plain_producer(editor, x, "MUL")
    if scale is None or not _with_constant(scale):
        return Skip("nothing to merge the factor with")
    scaled = editor.op("MUL", [x, b])
    return _apply(editor, "ADD", [scaled, like(editor, a, merged)], op)


RULES = [
    put_constant_last,
    shrink_repeated_constant,
    drop_neutral_operand,
    subtract_by_adding,
    divide_by_multiplying,
    spell_out_power,
    add_in_pairs,
    merge_constants,
]
