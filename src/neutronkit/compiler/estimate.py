"""The memory that a model needs outside its programs."""

import itertools
from collections.abc import Mapping

from neutronkit.graph import Graph, Op, Tensor

_ARENA_ALIGNMENT = 16


def arena_bytes(graph: Graph, scratch: Mapping[Op, int]) -> int:
    """The most memory that the tensors, and the running operator's scratch, need at once."""
    end = max(0, len(graph.ops) - 1)
    first: dict[Tensor, int] = dict.fromkeys(graph.inputs, 0)
    last = dict(first)
    for step, op in enumerate(graph.ops):
        for tensor in (*op.inputs, *op.outputs):
            first.setdefault(tensor, 0 if tensor.is_variable else step)
            last[tensor] = end if tensor.is_variable else step
    last |= dict.fromkeys(graph.outputs, end)
    change = [0] * (end + 2)
    for tensor, step in first.items():
        size = 0 if tensor.is_constant else -(-tensor.nbytes // _ARENA_ALIGNMENT) * _ARENA_ALIGNMENT
        change[step] += size
        change[last[tensor] + 1] -= size
    for step, op in enumerate(graph.ops):
        change[step] += scratch.get(op, 0)
        change[step + 1] -= scratch.get(op, 0)
    return max(itertools.accumulate(change))
