"""Giving a state's input and output one type and one scale, so that a program copies its bytes."""

from collections.abc import Sequence
from dataclasses import replace

from neutronkit.graph import Links, Op, Tensor
from neutronkit.graph.states import State
from neutronkit.quantizer.calibrate.ranges import ZERO
from neutronkit.quantizer.calibrate.saturation import selects
from neutronkit.quantizer.float_model import computed
from neutronkit.quantizer.options import FLOAT
from neutronkit.quantizer.plan import Plan
from neutronkit.quantizer.precision import Override

_WIDEST_RATIO = 8.0  # a part this much narrower than the state loses 3 of its 8 bits
_UNEVEN = "it packs a state whose parts differ too much in size for one scale"


def tie_states(plan: Plan, states: Sequence[State]) -> Plan:
    """A state that packs parts of very different sizes, as an LSTM's h and c, stays float.

    Only the operators that pack and unpack it run on the CPU.
    """
    graph, links = plan.graph, Links(plan.graph)
    pairs = [(graph.inputs[state.input], graph.outputs[state.output]) for state in states]
    plan = replace(
        plan, tied=tuple(pair for pair in pairs if pair[0].dtype == pair[1].dtype == FLOAT)
    )
    for source, result in plan.tied:
        least = plan.ranges[result].width / _WIDEST_RATIO
        packing = _moves_around(result, least, plan, links, forwards=False)
        parts = [plan.ranges.get(x, ZERO).width for op in packing for x in computed(op.inputs)]
        if any(0 < width < least for width in parts):
            moves = [*packing, *_moves_around(source, least, plan, links, forwards=True)]
            overrides = {op.output: Override(FLOAT, _UNEVEN) for op in moves}
            plan = plan.with_overrides(overrides, {source, result})
    return plan


def _moves_around(
    port: Tensor, least: float, plan: Plan, links: Links, *, forwards: bool
) -> list[Op]:
    """The operators that only move a state's data, for as long as it holds a narrow part too."""
    tensors, moves = [port], dict[Op, None]()
    for tensor in tensors:
        for op in filter(None, links.users(tensor) if forwards else [links.producer(tensor)]):
            if selects(op) and op not in moves:
                moves[op] = None
                further = computed(op.outputs if forwards else op.inputs)
                tensors += (x for x in further if plan.ranges.get(x, ZERO).width >= least)
    return list(moves)
