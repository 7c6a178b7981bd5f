"""The order in which to widen operators: most noise removed for each millisecond added."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace

from neutronkit.graph import Graph, Links, Op, Tensor
from neutronkit.quantizer.calibrate.saturation import shares_scale
from neutronkit.quantizer.emit.graph import emit
from neutronkit.quantizer.options import FLOAT
from neutronkit.quantizer.plan import Plan
from neutronkit.quantizer.precision import Override

Cost = Callable[[Graph], float]
"""A quantized graph's estimated latency in milliseconds, hand-overs to the CPU included."""

Move = tuple[Op, ...]
"""Operators that become float together."""

_MOST_PRICED = 192  # the layers with less noise than these simply follow in order of their noise
_LEAST_PRICE = 0.002  # of the whole latency: even a move that is forecast to be free must help


class Pricer:
    """Prices a move on its operators and their neighbours alone, so a whole model takes little."""

    def __init__(self, plan: Plan, cost: Cost) -> None:
        self._plan, self._cost, self._links = plan, cost, Links(plan.graph)
        self._positions = {op: at for at, op in enumerate(plan.graph.ops)}

    def around(self, tensor: Tensor) -> Move:
        """The operators that must all be float before this tensor is no longer rounded."""
        ops = {producer: None} if (producer := self._links.producer(tensor)) else {}
        pending = [tensor]
        while pending:
            for user in self._links.users(pending.pop()):
                if user not in ops:
                    ops[user] = None
                    pending += user.outputs if shares_scale(user) else []
        return tuple(op for op in ops if self._plan.precision(op) != FLOAT)

    def with_neighbours(self, ops: Collection[Op]) -> set[Op]:
        before = (self._links.producer(tensor) for op in ops for tensor in op.inputs)
        after = (user for op in ops for tensor in op.outputs for user in self._links.users(tensor))
        return {*ops, *filter(None, before), *after}

    def price(self, move: Collection[Op], widened: Collection[Op]) -> float:
        """The milliseconds that it adds. Beside float operators it needs no new hand-over."""
        ops = sorted(self.with_neighbours(move), key=self._positions.__getitem__)
        floats = [op for op in ops if op in widened and op not in move]
        return self._cost(self._part(ops, [*floats, *move])) - self._cost(self._part(ops, floats))

    def _part(self, ops: list[Op], floats: Iterable[Op]) -> Graph:
        """These operators as a quantized graph of their own."""
        written = {tensor: None for op in ops for tensor in op.outputs}
        read = {t: None for op in ops for t in op.inputs if not t.is_constant and not t.is_variable}
        inputs = [tensor for tensor in read if tensor not in written]
        outputs = [t for t in written if t not in read or self._links.is_output(t)]
        part = replace(self._plan, graph=Graph(inputs, outputs, ops), tied=())
        overrides = {op.output: Override(FLOAT, "priced") for op in floats}
        return emit(part.with_overrides(overrides, set()))


def moves_in_order(
    plan: Plan, shares: dict[Tensor, float], pricer: Pricer, whole_ms: float
) -> list[Move]:
    """Moves that together widen every quantized operator. `shares` has each tensor's noise."""
    ranked = sorted(shares, key=shares.__getitem__, reverse=True)
    waiting = {tensor: pricer.around(tensor) for tensor in ranked[:_MOST_PRICED] if shares[tensor]}
    widened, prices, moves = set[Op](), dict[Tensor, float](), list[Move]()

    def take(ops: Iterable[Op]) -> None:
        if move := tuple(op for op in ops if op not in widened):
            moves.append(move)
            widened.update(move)

    while waiting := {t: ops for t, ops in waiting.items() if not widened.issuperset(ops)}:
        for tensor in waiting.keys() - prices.keys():
            move = [op for op in waiting[tensor] if op not in widened]
            prices[tensor] = max(pricer.price(move, widened), _LEAST_PRICE * whole_ms, 1e-9)
        take(waiting[max(waiting, key=lambda tensor: shares[tensor] / prices[tensor])])
        near = pricer.with_neighbours(moves[-1])
        prices = {t: prices[t] for t, ops in waiting.items() if near.isdisjoint(ops)}
    for tensor in ranked:
        take(pricer.around(tensor))
    for op in plan.graph.ops:
        take([op] if plan.precision(op) != FLOAT else [])
    return moves
