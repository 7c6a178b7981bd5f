"""Giving a state's input and output one type and one scale, so that a program copies its bytes.

Two kinds of state stay float. One accumulates updates that are small beside it, as an LSTM's cell
may: it would be rounded at every frame. The other packs parts of very different sizes. Only the
arithmetic and the moves that carry such a state run on the CPU, and no layer does.
"""

from collections.abc import Sequence
from dataclasses import replace

from neutronkit.graph import Graph, Links, Op, Tensor, kinds
from neutronkit.graph.states import State
from neutronkit.quantizer.calibrate.ranges import ZERO
from neutronkit.quantizer.calibrate.saturation import selects
from neutronkit.quantizer.float_model import computed
from neutronkit.quantizer.options import FLOAT
from neutronkit.quantizer.plan import Plan
from neutronkit.quantizer.precision import Override

_WIDEST_RATIO = 8.0  # values this much narrower than the state lose 3 of their 8 bits
_ACCUMULATES = "it carries a state whose updates are too small for the state's scale"
_UNEVEN = "it packs a state whose parts differ too much in size for one scale"


def tie_states(plan: Plan, states: Sequence[State]) -> Plan:
    graph, links = plan.graph, Links(plan.graph)
    pairs = [(graph.inputs[state.input], graph.outputs[state.output]) for state in states]
    tied = tuple(pair for pair in pairs if pair[0].dtype == pair[1].dtype == FLOAT)
    plan = replace(plan, tied=tied)
    if plan.options.scheme.variable_type.itemsize > 1:
        return plan
    for source, result in tied:
        reasons = dict.fromkeys(_uneven_moves(plan, links, source, result), _UNEVEN)
        reasons |= dict.fromkeys(_accumulation(plan, links, source, result), _ACCUMULATES)
        overrides = {op.output: Override(FLOAT, reason) for op, reason in reasons.items()}
        plan = plan.with_overrides(overrides, {source, result}) if overrides else plan
    return plan


def _width(plan: Plan, tensor: Tensor) -> float:
    return plan.observed.get(tensor, ZERO).width


def _accumulation(plan: Plan, links: Links, source: Tensor, result: Tensor) -> list[Op]:
    """The operators through which the old state reaches a sum that adds little to it, and on."""
    carried = _carriers(plan.graph, source, result)
    sums = [
        op
        for op in carried
        if op.kind in ("ADD", "SUB") and len(parts := computed(op.inputs)) == 2
        if 0 < _WIDEST_RATIO * min(_width(plan, x) for x in parts) < _width(plan, op.output)
    ]
    path = [op for total in sums for op in _carriers(plan.graph, source, total.output)]
    path += [op for total in sums for op in _carriers(plan.graph, total.output, result)]
    # An activation such as the LSTM's tanh(c) needs the fine steps near 0.
    readers = (user for op in path for user in links.users(op.output))
    return [*path, *(op for op in readers if op.kind in kinds.UNARY)]


def _carriers(graph: Graph, start: Tensor, end: Tensor) -> list[Op]:
    """The moves and the elementwise arithmetic on the paths from one tensor to another."""
    reached, ops = {start}, list[Op]()
    for op in graph.ops:
        if (selects(op) or op.kind in ("ADD", "SUB", "MUL")) and not reached.isdisjoint(op.inputs):
            reached.update(op.outputs)
            ops.append(op)
    needed, path = {end}, list[Op]()
    for op in reversed(ops):
        if not needed.isdisjoint(op.outputs):
            needed.update(op.inputs)
            path.append(op)
    return path


def _uneven_moves(plan: Plan, links: Links, source: Tensor, result: Tensor) -> list[Op]:
    least = _width(plan, result) / _WIDEST_RATIO

    def moves(port: Tensor, *, forwards: bool) -> list[Op]:
        """Those that handle the state for as long as it holds a wide part."""
        tensors, found = [port], dict[Op, None]()
        for tensor in tensors:
            for op in filter(None, links.users(tensor) if forwards else [links.producer(tensor)]):
                if selects(op) and op not in found:
                    found[op] = None
                    further = computed(op.outputs if forwards else op.inputs)
                    tensors += (x for x in further if _width(plan, x) >= least)
        return list(found)

    packing = moves(result, forwards=False)
    is_uneven = any(0 < _width(plan, x) < least for op in packing for x in computed(op.inputs))
    return [*packing, *moves(source, forwards=True)] if is_uneven else []
