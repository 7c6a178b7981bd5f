"""Grouping the operators that the NPU accepts into the fewest graphs, with no cycle.

Give each operator a phase: NPU phases are odd, CPU phases even, and no operator comes before one
that it depends on. All operators of one odd phase form a graph, connected or not. Taking the
earliest phase for each is optimal: an operator of the k-th graph ends a path that enters the NPU
k times, and no two of those visits can share a graph without a cycle through the CPU.
"""

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass

from neutronkit.graph import kinds
from neutronkit.graph.ir import Op, Tensor


@dataclass(frozen=True)
class Phase:
    """Operators that run together on one side, in an order that is valid for them."""

    on_npu: bool
    ops: list[Op]


def partition(ops: Sequence[Op], on_npu: Container[Op]) -> list[Phase]:
    """Split `ops`, which are in execution order, into alternating CPU and NPU phases."""
    phase_of: dict[Op, int] = {}
    members: dict[int, list[Op]] = defaultdict(list)
    for op, earlier in _dependencies(ops):
        phase = max((phase_of[other] for other in earlier), default=0)
        if phase % 2 != (op in on_npu):
            phase += 1
        phase_of[op] = phase
        members[phase].append(op)
    return [Phase(phase % 2 == 1, members[phase]) for phase in sorted(members)]


def count_graphs(ops: Sequence[Op], on_npu: Container[Op]) -> int:
    return sum(phase.on_npu for phase in partition(ops, on_npu))


def _dependencies(ops: Sequence[Op]) -> Iterator[tuple[Op, list[Op]]]:
    """Each operator with those that must run before it."""
    last_writer: dict[Tensor, Op] = {}
    last_stateful: list[Op] = []
    for op in ops:
        earlier = [last_writer[tensor] for tensor in op.inputs if tensor in last_writer]
        if op.kind in kinds.HIDDEN_STATE or not op.outputs:
            earlier += last_stateful
            last_stateful = [op]
        yield op, earlier
        # Any user of a variable tensor may update it in place.
        for tensor in (*op.outputs, *(tensor for tensor in op.inputs if tensor.is_variable)):
            last_writer[tensor] = op
