"""Shortening chains of RESHAPE and TRANSPOSE, and moving them out of other rules' way."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from neutronkit.graph import (
    Editor,
    Links,
    Op,
    Replacement,
    Shape,
    Skip,
    Tensor,
    inverse,
    kinds,
    rewrites,
)
from neutronkit.optimizer.matching import (
    ELEMENTWISE,
    MAX_NPU_RANK,
    MOVES,
    like,
    order_of,
    rebuild,
    reshaped,
    same_encoding,
    sole_producer,
    variable_inputs,
)
from neutronkit.optimizer.shuffle import Shuffle

_LONGEST_CHAIN = 8


@dataclass(frozen=True)
class Chain:
    """A sequence of RESHAPE and TRANSPOSE operators ("moves") from `start` to some tensor."""

    start: Tensor
    shuffle: Shuffle
    private: tuple[Op, ...]
    """Those of its operators that nothing else needs."""


def shuffle_of(move: Op) -> Shuffle:
    if move.kind == "TRANSPOSE":
        return Shuffle.of(move.inputs[0].shape, order_of(move))
    return Shuffle.of([move.output.size], [0])


def chains_to(links: Links, end: Tensor) -> Iterator[Chain]:
    """Yield longer and longer chains that end in this tensor."""
    chain, shared = Chain(end, Shuffle.of([end.size], [0]), ()), False
    for _ in range(_LONGEST_CHAIN):
        move = links.made_by(chain.start, *MOVES)
        if move is None or (shuffle := shuffle_of(move).then(chain.shuffle)) is None:
            return
        shared = shared or (chain.start is not end and not links.only_user(chain.start))
        chain = Chain(move.inputs[0], shuffle, chain.private + (() if shared else (move,)))
        yield chain


@dataclass(frozen=True)
class _Plan:
    """RESHAPE to `shape`, TRANSPOSE by `order`, and RESHAPE again, each only where needed."""

    shape: Shape
    order: list[int]

    def cost(self, start: Shape, end: Shape) -> tuple[int, int, int]:
        transposes = self.order != sorted(self.order)
        result = tuple(self.shape[axis] for axis in self.order)
        count = transposes + (start != self.shape) + (result != end)
        return transposes and len(self.shape) > MAX_NPU_RANK, transposes, count


def _best_plan(start: Shape, shuffle: Shuffle, end: Shape) -> _Plan:
    if not shuffle.moves_data:
        return _Plan(start, list(range(len(start))))
    plans = []
    if order := shuffle.order_for(start):
        plans.append(_Plan(start, order))
    if back := shuffle.inverse().order_for(end):
        plans.append(_Plan(tuple(end[axis] for axis in back), list(inverse(back))))
    plans.append(_Plan(shuffle.sizes, list(shuffle.order)))
    if (order := _direct_order(start, shuffle, end)) is not None:
        plans.insert(0, _Plan(start, order))
    return min(plans, key=lambda plan: (*plan.cost(start, end), len(plan.shape) > 5))


def _direct_order(start: Shape, shuffle: Shuffle, end: Shape) -> list[int] | None:
    """A TRANSPOSE that also puts the axes of size 1 where `end` has them."""
    order = shuffle.order_for(start)
    if order is None or sorted(start) != sorted(end):
        return None
    ones = iter([axis for axis in order if start[axis] == 1])
    others = iter([axis for axis in order if start[axis] != 1])
    direct = [next(ones if size == 1 else others) for size in end]
    return direct if tuple(start[axis] for axis in direct) == end else None


def move(editor: Editor, x: Tensor, shuffle: Shuffle, shape: Shape) -> Tensor:
    """Apply a shuffle with the fewest operators."""
    plan = _best_plan(x.shape, shuffle, shape)
    return editor.reshape(editor.transpose(editor.reshape(x, plan.shape), plan.order), shape)


@rewrites("SQUEEZE", "EXPAND_DIMS")
def spell_as_reshape(editor: Editor, op: Op) -> Replacement:
    return editor.reshape(op.inputs[0], op.output.shape)


@rewrites(*MOVES)
def shorten_moves(editor: Editor, op: Op) -> Replacement:
    """Replace a chain with a cheaper one: a lower rank, fewer transposes or fewer operators."""
    end = op.output.shape
    for chain in reversed(list(chains_to(editor, op.output))):
        transposes = [step for step in chain.private if step.kind == "TRANSPOSE"]
        high_rank = any(step.output.rank > MAX_NPU_RANK for step in transposes)
        now = (high_rank, len(transposes), len(chain.private))
        cost = _best_plan(chain.start.shape, chain.shuffle, end).cost(chain.start.shape, end)
        skips_shared = (
            chain.start is not chain.private[-1].inputs[0] and not chain.shuffle.moves_data
        )
        if cost < now or (cost == now and skips_shared):
            editor.source = (transposes[0] if transposes else op).name
            return move(editor, chain.start, chain.shuffle, end)
    return Skip("no cheaper chain of moves exists")


@rewrites("RESHAPE")
def merge_reshapes(editor: Editor, op: Op) -> Replacement:
    inner = editor.made_by(op.inputs[0], "RESHAPE")
    if inner is None and op.inputs[0].shape != op.output.shape:
        return Skip("no RESHAPE before it to merge with")
    return editor.reshape((inner or op).inputs[0], op.output.shape)


@rewrites(*(ELEMENTWISE - {"DEQUANTIZE", "CAST", "SELECT_V2", "PRELU"}), "SOFTMAX")
def sink_move(editor: Editor, op: Op) -> Replacement:
    """Compute first and move afterwards. The operator may then fuse, and the move may cancel."""
    operands = variable_inputs(op)
    moves = [m for x in operands if (m := sole_producer(editor, x, *MOVES))]
    if (
        not moves
        or len(moves) != len(operands)
        or any(x.shape != op.output.shape for x in operands)
    ):
        return Skip("not every operand was moved")
    first, start = moves[0], moves[0].inputs[0]
    if any(m.inputs[0].shape != start.shape or shuffle_of(m) != shuffle_of(first) for m in moves):
        return Skip("the operands were moved differently")
    if start.rank > MAX_NPU_RANK or (editor.producer(start) is None and op.kind != "QUANTIZE"):
        return Skip("the move starts at a model input, or above rank 4")
    if op.kind == "SOFTMAX" and not _keeps_channels(first):
        return Skip("it needs the move to bring its axis last")
    unmoved = {m.output: m.inputs[0] for m in moves}
    for constant in (tensor for tensor in op.inputs if tensor.is_constant):
        if constant.size == 1:
            unmoved[constant] = reshaped(editor, constant, ())
        elif _keeps_channels(first) and constant.size == constant.shape[-1]:
            unmoved[constant] = reshaped(editor, constant, [constant.size])
        else:
            return Skip("a constant varies along a moved axis")
    result = rebuild(editor, op, [unmoved[tensor] for tensor in op.inputs])
    editor.source = first.name
    return move(editor, result, shuffle_of(first), op.output.shape)


def _keeps_channels(step: Op) -> bool:
    if step.kind == "TRANSPOSE":
        return order_of(step)[-1] == step.output.rank - 1
    return step.inputs[0].shape[-1:] == step.output.shape[-1:]


@rewrites("CONV_2D", "FULLY_CONNECTED")
def fold_shuffle_into_weights(editor: Editor, op: Op) -> Replacement:
    """A channel shuffle, or a flatten in another axis order, only reorders the weights."""
    x, weights = op.inputs[:2]
    depth = weights.shape[-1]
    if weights.data is None or x.shape[-1:] != (depth,) or not editor.only_user(x):
        return Skip("needs constant weights that span all channels")
    if op.options.get("weights_format", "DEFAULT") != "DEFAULT":
        return Skip("the weights are packed")
    for chain in chains_to(editor, x):
        sizes, order = chain.shuffle.sizes, chain.shuffle.order
        if not chain.shuffle.moves_data or chain.start is not chain.private[-1].inputs[0]:
            continue
        if order[0] == 0 and depth % (x.size // sizes[0]) == 0:
            sizes = (-1, *sizes[1:])
        elif x.size != depth:
            continue
        origin = np.arange(depth).reshape(sizes).transpose(order).reshape(-1)
        reordered = like(editor, weights, weights.data.take(np.argsort(origin), axis=-1))
        return rebuild(
            editor, op, [editor.reshape(chain.start, x.shape), reordered, *op.inputs[2:]]
        )
    return Skip("no shuffle within the channels")


@rewrites(*kinds.REDUCTIONS)
def reduce_before_transposing(editor: Editor, op: Op) -> Replacement:
    """Reduce first, if the result is so small that the TRANSPOSE becomes a RESHAPE."""
    transpose = editor.made_by(op.inputs[0], "TRANSPOSE")
    if transpose is None:
        return Skip("does not follow a TRANSPOSE")
    x, order = transpose.inputs[0], order_of(transpose)
    axes = sorted({order[axis] for axis in op.inputs[1].ints()})
    kept = [axis for axis in order if axis not in axes and x.shape[axis] != 1]
    if kept != sorted(kept):
        return Skip("the result would still need transposing")
    return editor.reshape(rebuild(editor, op, [x, editor.ints(axes)]), op.output.shape)


@rewrites("CAST", "PAD", "PADV2", "MIRROR_PAD", "TILE", "BROADCAST_TO", "RESIZE_NEAREST_NEIGHBOR")
def drop_copy(editor: Editor, op: Op) -> Replacement:
    x = op.inputs[0]
    if x.size != op.output.size or not same_encoding(x, op.output):
        return Skip("it changes the size or the encoding")
    if op.kind == "RESIZE_NEAREST_NEIGHBOR" and x.shape != op.output.shape:
        return Skip("it changes the shape")
    return editor.reshape(x, op.output.shape)


@rewrites(*(ELEMENTWISE - {"PRELU"}))
def broadcast_late(editor: Editor, op: Op) -> Replacement:
    """An elementwise operator broadcasts by itself, and has less to do on the smaller tensor."""
    spreads = [editor.made_by(tensor, "BROADCAST_TO") for tensor in op.inputs]
    if not any(spreads) or op.output.rank > MAX_NPU_RANK:
        return Skip("no input is broadcast")
    inputs = [s.inputs[0] if s else tensor for s, tensor in zip(spreads, op.inputs, strict=True)]
    result = rebuild(editor, op, inputs)
    return editor.op("BROADCAST_TO", [result, editor.ints(op.output.shape)])


RULES = [broadcast_late, spell_as_reshape, drop_copy, merge_reshapes, shorten_moves]
