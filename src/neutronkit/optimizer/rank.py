"""Restating operators in at most four axes, which is all that the NPU addresses."""

import math
from itertools import combinations

from neutronkit.graph import Editor, Op, Replacement, Rule, Shape, Skip, rewrites
from neutronkit.graph.ops.operands import data_inputs
from neutronkit.optimizer.axes import rank_of, restate, working_axes
from neutronkit.optimizer.matching import MAX_NPU_RANK, padded_shape, rebuild, reshaped
from neutronkit.optimizer.moves import move, shuffle_of
from neutronkit.optimizer.shuffle import Shuffle


def rules(exact: bool) -> list[Rule]:
    @rewrites()
    def lower_rank(editor: Editor, op: Op) -> Replacement:
        if all(tensor.rank <= MAX_NPU_RANK for tensor in op.inputs):
            return Skip("its rank is at most 4 already")
        if _converts_a_port(editor, op):
            return Skip("it stays on the CPU")
        working = working_axes(op, exact)
        if working is None:
            return Skip("its axes are fixed")
        shapes = [padded_shape(tensor, rank_of(op)) for tensor in data_inputs(op)]
        groups = _group_axes(shapes, working)
        if len(groups) > MAX_NPU_RANK:
            return Skip("too few of its axes can be joined")
        data = [
            reshaped(editor, tensor, [math.prod(shape[axis] for axis in g) for g in groups])
            for tensor, shape in zip(data_inputs(op), shapes, strict=True)
        ]
        results = restate(editor, op, data, [group[0] for group in groups])
        return [
            editor.reshape(new, old.shape) for new, old in zip(results, op.outputs, strict=True)
        ]

    return [lower_rank, flatten_rows, split_transpose]


def _converts_a_port(editor: Editor, op: Op) -> bool:
    if op.kind == "QUANTIZE":
        return op.inputs[0].is_float and editor.producer(op.inputs[0]) is None
    return op.kind == "DEQUANTIZE" and editor.is_output(op.output)


def _group_axes(shapes: list[Shape], working: set[int]) -> list[list[int]]:
    """Drop axes of size 1, then join neighbours that broadcast alike, until few enough remain."""

    def spread(group: list[int]) -> list[bool] | None:
        return None if group[0] in working else [shape[group[0]] == 1 for shape in shapes]

    groups = [[axis] for axis in range(len(shapes[0]))]
    for group in list(groups):
        if len(groups) > MAX_NPU_RANK and all(spread(group) or [False]):
            groups.remove(group)
    index = 0
    while len(groups) > MAX_NPU_RANK and index + 1 < len(groups):
        if spread(groups[index]) and spread(groups[index]) == spread(groups[index + 1]):
            groups[index] += groups.pop(index + 1)
        else:
            index += 1
    return groups


@rewrites("FULLY_CONNECTED")
def flatten_rows(editor: Editor, op: Op) -> Replacement:
    if op.inputs[0].rank <= MAX_NPU_RANK:
        return Skip("its rank is at most 4 already")
    depth = op.inputs[1].shape[1]
    rows = editor.reshape(op.inputs[0], (op.inputs[0].size // depth, depth))
    product = rebuild(editor, op, [rows, *op.inputs[1:]], keep_num_dims=False)
    return editor.reshape(product, op.output.shape)


@rewrites("TRANSPOSE")
def split_transpose(editor: Editor, op: Op) -> Replacement:
    """Any order can be reached in steps that swap two neighbouring runs of axes."""
    x, rest = op.inputs[0], shuffle_of(op)
    if x.rank <= MAX_NPU_RANK:
        return Skip("its rank is at most 4 already")
    while rest.rank > MAX_NPU_RANK:
        step, rest = min(_first_steps(rest), key=lambda steps: (steps[1].rank, steps[0].rank))
        x = move(editor, x, step, step.result)
    return move(editor, x, rest, op.output.shape)


def _first_steps(shuffle: Shuffle) -> list[tuple[Shuffle, Shuffle]]:
    """Each swap of two neighbouring runs, with what then remains to be done."""
    axes, steps = list(range(shuffle.rank)), []
    for a, b, c in combinations(range(shuffle.rank + 1), 3):
        order = axes[:a] + axes[b:c] + axes[a:b] + axes[c:]
        sizes = [shuffle.sizes[axis] for axis in order]
        rest = Shuffle.of(sizes, [order.index(axis) for axis in shuffle.order])
        steps.append((Shuffle.of(shuffle.sizes, order), rest))
    return steps
