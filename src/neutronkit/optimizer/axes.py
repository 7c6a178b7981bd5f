"""Operators that work the same in any axis order, and how to restate them in another."""

from collections.abc import Sequence

import numpy as np

from neutronkit.graph import Editor, Op, Tensor, kinds
from neutronkit.graph.ops import Role, operands
from neutronkit.graph.ops.operands import data_inputs
from neutronkit.optimizer.matching import ELEMENTWISE, axes_of, rebuild_all
from neutronkit.optimizer.slices import select, selection

_PER_AXIS_CONSTANT = ("PAD", "PADV2", "MIRROR_PAD", "TILE")
_SLICES = ("SLICE", "STRIDED_SLICE")
_ONE_AXIS = ("SPLIT", "SPLIT_V", "ARG_MAX", "ARG_MIN")
_ORDER_FREE_REDUCTIONS = ("REDUCE_ALL", "REDUCE_ANY", "REDUCE_MAX", "REDUCE_MIN")
LAST_AXES = {"SOFTMAX": 1, "LOG_SOFTMAX": 1, "L2_NORMALIZATION": 1, "BATCH_MATMUL": 2}
"""How many trailing axes these operators work on. They cannot be told to use others."""


def rank_of(op: Op) -> int:
    return max(tensor.rank for tensor in data_inputs(op))


def working_axes(op: Op, exact: bool) -> set[int] | None:
    """The axes along which `op` does anything but repeat. None if we cannot restate it."""
    if op.kind in ELEMENTWISE:
        return set()
    if op.kind in LAST_AXES:
        return set(range(rank_of(op))[-LAST_AXES[op.kind] :])
    if op.kind == "CONCATENATION":
        return {op.options["axis"] % rank_of(op)}
    if op.kind in _ONE_AXIS:
        return set(axes_of(operands.operand(op, Role.AXES), rank_of(op)))
    if op.kind in kinds.REDUCTIONS:
        # Which kernel sums, and so how it rounds, depends on the axes.
        allowed = not exact or op.kind in _ORDER_FREE_REDUCTIONS
        return set(axes_of(op.inputs[1], rank_of(op))) if allowed else None
    if op.kind in _PER_AXIS_CONSTANT:
        return {axis for axis, n in enumerate(op.inputs[0].shape) if n != op.output.shape[axis]}
    if op.kind in _SLICES and (picks := selection(op)):
        return {axis for axis, n in enumerate(op.inputs[0].shape) if n != len(picks[axis])}
    return None


def restate(editor: Editor, op: Op, data: Sequence[Tensor], axes: Sequence[int]) -> list[Tensor]:
    """`op` on other data, whose axis `i` plays the part that axis `axes[i]` had."""
    working = working_axes(op, exact=False) or set()
    moved = [index for index, axis in enumerate(axes) if axis in working]
    if op.kind in ELEMENTWISE or op.kind in LAST_AXES:
        return rebuild_all(editor, op, data)
    if op.kind == "CONCATENATION":
        return rebuild_all(editor, op, data, axis=moved[0])
    (x,) = data
    if op.kind in _SLICES:
        old = selection(op) or []
        picks = [old[axes[i]] if i in moved else range(n) for i, n in enumerate(x.shape)]
        return [select(editor, x, picks)]
    inputs = list(op.inputs)
    inputs[operands.position(op, Role.DATA)] = x
    if op.kind in _ONE_AXIS:
        inputs[operands.position(op, Role.AXES)] = editor.ints(moved[0])
    elif op.kind in kinds.REDUCTIONS:
        inputs[1] = editor.ints(moved)
    else:
        inputs[1] = editor.ints(np.take(inputs[1].value, axes, axis=0))
    return rebuild_all(editor, op, inputs)
