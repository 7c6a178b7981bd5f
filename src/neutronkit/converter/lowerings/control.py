"""Branches, loops and sequences, which are resolved during conversion."""

import sys

import numpy as np

from neutronkit.converter.arrays import Value, concat, flip, pick, stack
from neutronkit.converter.lowerings.shapes import split_into
from neutronkit.converter.node import Node, Unsupported, normal_axis, require
from neutronkit.converter.registry import Site, lowers
from neutronkit.limits import MAX_OPERATORS

_MAX_STEPS = MAX_OPERATORS // 10


def require_steps(count: int) -> None:
    if count > _MAX_STEPS:
        raise Unsupported(
            f"it would unroll to more than the limit of {_MAX_STEPS:,} steps",
            "Convert a shorter sequence, with the state as an input and an output.",
        )


@lowers("If", remark="constant condition", folds=False)
def branch(node: Site, condition: Value) -> tuple[Value, ...]:
    if not condition.is_constant:
        raise Unsupported(
            "its condition is computed at run time",
            "Export the model with the condition fixed, or select between the results with Where.",
            condition.tensor,
        )
    chosen = "then_branch" if condition.data.item() else "else_branch"
    return tuple(node.run_body(node.required(chosen), []))


@lowers("Loop", remark="unrolled; constant trip count and condition", folds=False)
def loop(node: Site, limit: Value | None, go_on: Value | None, *state: Value) -> tuple[Value, ...]:
    body, carried, scanned = node.required("body"), list(state), []
    condition = go_on or Value.constant(node.b, True)
    trips = range(limit.ints("trip count")[0] if limit else sys.maxsize)
    for index in trips:
        if go_on and not condition.known("condition").item():
            break
        require_steps(index + 1 if go_on else len(trips))
        counter = Value.constant(node.b, np.int64(index))
        condition, *results = node.run_body(body, [counter, condition, *carried])
        carried = results[: len(state)]
        scanned.append(results[len(state) :])
    return (*carried, *(stack(steps, 0) for steps in zip(*scanned, strict=True)))


@lowers("Scan", remark="unrolled; from opset 9", folds=False)
def scan(node: Site, *inputs: Value) -> tuple[Value, ...]:
    require(node.opset >= 9, "it is converted from opset 9 on")
    count = len(inputs) - node.required("num_scan_inputs")
    carried, sequences, scanned = list(inputs[:count]), [], []
    for at, x in enumerate(inputs[count:]):
        axis, backwards = _scan_order(node, "input", at)
        sequences.append((flip(x, axis) if backwards else x).move_axis(axis, 0))
    require_steps(sequences[0].shape[0])
    for index in range(sequences[0].shape[0]):
        step = [pick(x, 0, index) for x in sequences]
        results = node.run_body(node.required("body"), [*carried, *step])
        carried = results[:count]
        scanned.append(results[count:])
    for at, steps in enumerate(zip(*scanned, strict=True)):
        axis, backwards = _scan_order(node, "output", at)
        carried.append(stack(steps[::-1] if backwards else steps, axis))
    return tuple(carried)


def _scan_order(node: Node, side: str, at: int) -> tuple[int, int]:
    axes, directions = (node.listed(f"scan_{side}_{name}") for name in ("axes", "directions"))
    return axes[at] if axes else 0, directions[at] if directions else 0


@lowers("SequenceConstruct", "SequenceEmpty", folds=False)
def sequence(node: Node, *items: Value) -> list[Value]:
    return list(items)


@lowers("SplitToSequence", folds=False)
def split_to_sequence(node: Node, x: Value, sizes: Value | None = None) -> list[Value]:
    axis = node.axis(x.rank, 0)
    if sizes and sizes.rank:
        return split_into(x, axis, sizes.ints("split"))
    (each,) = sizes.ints("split") if sizes else [1]
    whole, rest = divmod(x.shape[axis], each)
    parts = split_into(x, axis, [each] * whole + [rest] * (rest > 0))
    return parts if sizes or node.attr("keepdims", 1) else [item.squeeze(axis) for item in parts]


@lowers("SequenceAt", remark="constant position", folds=False)
def sequence_at(node: Node, items: list[Value], position: Value) -> Value:
    return items[position.ints("position")[0]]


@lowers("SequenceInsert", remark="constant position", folds=False)
def sequence_insert(
    node: Node, items: list[Value], item: Value, position: Value | None = None
) -> list[Value]:
    at = position.ints("position")[0] if position else len(items)
    return [*items[:at], item, *items[at:]]


@lowers("SequenceErase", remark="constant position", folds=False)
def sequence_erase(node: Node, items: list[Value], position: Value | None = None) -> list[Value]:
    at = normal_axis(position.ints("position")[0] if position else -1, len(items))
    return [*items[:at], *items[at + 1 :]]


@lowers("SequenceLength", folds=False)
def sequence_length(node: Site, items: list[Value]) -> Value:
    return Value.constant(node.b, np.int64(len(items)))


@lowers("ConcatFromSequence", folds=False)
def concat_from_sequence(node: Node, items: list[Value]) -> Value:
    return (stack if node.attr("new_axis", 0) else concat)(items, node.required("axis"))
