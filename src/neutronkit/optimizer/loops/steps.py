"""Finding the steps of an unrolled recurrent layer: runs of operators that repeat."""

from collections.abc import Hashable, Iterator

from neutronkit.graph import ABSENT, Graph, Op, Tensor, kinds
from neutronkit.graph.ops import operands

SLICES = ("SLICE", "STRIDED_SLICE")
_FEWEST_STEPS = 6  # a loop has operators of its own, and its first step stays outside

Steps = list[list[Op]]
"""For each step, its operators. Those at one position differ only in their scales and bounds."""


def find_steps(graph: Graph) -> Iterator[Steps]:
    """A layer that comes again, and reads what it gave before, marks a period."""
    ops, forms = graph.ops, [_form(op) for op in graph.ops]
    last_seen: dict[Hashable, int] = {}
    done = 0
    for at, op in enumerate(ops):
        if op.kind not in kinds.WEIGHTED:
            continue
        start, last_seen[forms[at]] = last_seen.get(forms[at], -1), at
        if start < done:
            continue
        if not _feeds(ops[start : at + 1]):
            continue  # as with one network for several pictures, which is work for the NPU
        period, stop = at - start, at
        while start > done and forms[start - 1] == forms[start - 1 + period]:
            start -= 1
        while stop < len(ops) and forms[stop] == forms[stop - period]:
            stop += 1
        count = (stop - start) // period
        if count >= _FEWEST_STEPS:
            done = start + count * period
            yield [ops[first : first + period] for first in range(start, done, period)]


def _feeds(ops: list[Op]) -> bool:
    """Whether the first operator's result reaches the last."""
    reached = set(ops[0].outputs)
    for op in ops[1:]:
        if not reached.isdisjoint(op.inputs):
            reached.update(op.outputs)
    return ops[-1].output in reached


def _form(op: Op) -> Hashable:
    if kinds.has_side_effects(op):
        return op
    inputs = op.inputs[:1] if op.kind in SLICES else op.inputs
    bias = operands.bias(op) if op.kind in kinds.WEIGHTED else ABSENT
    return (
        op.kind,
        repr(sorted(op.options.items())),
        tuple((tensor.shape, tensor.dtype) for tensor in (*op.inputs, *op.outputs)),
        tuple(contents(x) for x in inputs if x.is_constant and x is not bias),
    )


def contents(constant: Tensor) -> Hashable:
    return constant.quant, hash(constant.value.tobytes())
