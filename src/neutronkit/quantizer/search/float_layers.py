"""The moves that make layers float, in the order of most noise removed for each millisecond."""

from collections.abc import Collection, Container, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from neutronkit.evaluation.ranking import rank_layers
from neutronkit.evaluation.results import LayerLoss
from neutronkit.graph import Graph, Links, Op, Tensor
from neutronkit.quantizer.calibrate.saturation import shares_scale
from neutronkit.quantizer.calibrate.visible import visible_ranges
from neutronkit.quantizer.emit.graph import emit
from neutronkit.quantizer.float_model import computed
from neutronkit.quantizer.options import FLOAT
from neutronkit.quantizer.plan import Plan
from neutronkit.quantizer.precision import Override
from neutronkit.quantizer.search.trials import Search, Trial
from neutronkit.targets.forecast import Forecast

Floats = frozenset[Op | Tensor]
"""Operators, and model inputs and outputs, that are float."""

_MOST_PRICED = 64  # the layers with less noise than these simply follow in order of their noise
_LEAST_SHARE = 0.1  # of the worst layer's: one with less noise must wait, however cheap it is
_LEAST_PRICE = 0.002  # of the whole latency
_IN_FLOAT = Override(FLOAT, "INT8 loses too much here")


def with_floats(plan: Plan, floats: Iterable[Op | Tensor]) -> Plan:
    ops = {each.output: _IN_FLOAT for each in floats if isinstance(each, Op)}
    return plan.with_overrides(ops, {each for each in floats if isinstance(each, Tensor)})


class _Price(NamedTuple):
    ms: float
    splits: bool
    """Whether it cuts an NPU graph in two."""


class FloatLayers:
    """Prices a move on its operators and their neighbours alone, so a whole model takes little."""

    def __init__(self, search: Search, start: Trial) -> None:
        self._search, self._plan, self._links = search, start.plan, Links(start.plan.graph)
        self._losses = start.score.by_sample
        graph, options = self._plan.graph, self._plan.options
        self._positions = {op: at for at, op in enumerate(graph.ops)}
        free_inputs = graph.inputs * (options.input_type is None)
        self._ports = set(computed([*free_inputs, *graph.outputs * (options.output_type is None)]))
        self._ports -= self._plan.float_ports
        self.needs_ms: float | None = None
        """The latency with the first move that the budget did not allow."""

    def in_order(self, ranked: Sequence[LayerLoss] = (), *, may_split: bool) -> Iterator[Floats]:
        """Ever larger sets, up to the whole model, or as far as the latency budget reaches.

        Args:
            ranked: The layers' shares of the noise. Without it, they are measured.
            may_split: Whether a move may add an NPU graph. If not, it waits until a neighbour is
                float, and the moves at the model's ends go ahead.
        """
        search, floats = self._search, Floats()
        shares = self._shares_by_name(ranked) or self._shares()
        whole_ms = ms = search.cost(self._plan).total_ms
        waiting = {
            tensor: self._around(tensor) | self._unranked_parts(tensor, shares if ranked else None)
            for tensor in list(shares)[:_MOST_PRICED]
        }
        prices: dict[Tensor, _Price] = {}
        while waiting := {t: move for t, move in waiting.items() if shares[t] and move - floats}:
            least = _LEAST_SHARE * max(shares[tensor] for tensor in waiting)
            due = [tensor for tensor in waiting if shares[tensor] >= least]
            prices |= {t: self._price(waiting[t], floats) for t in due if t not in prices}
            least_ms = max(_LEAST_PRICE * whole_ms, 1e-9)
            worth = {t: shares[t] / max(prices[t].ms, least_ms) for t in due}
            due.sort(key=worth.__getitem__, reverse=True)
            best = next((t for t in due if may_split or not prices[t].splits), None)
            if best is None:
                self.needs_ms = self.needs_ms or max(ms + prices[due[0]].ms, search.budget_ms)
                break
            move = waiting.pop(best)
            if ms + prices[best].ms > search.budget_ms:
                self.needs_ms = self.needs_ms or ms + prices[best].ms
                continue
            floats, ms, near = floats | move, ms + prices[best].ms, self._with_neighbours(move)
            prices = {t: prices[t] for t in waiting if t in prices and near.isdisjoint(waiting[t])}
            yield floats
        if self.needs_ms is None:
            for tensor in dict.fromkeys([*shares, *computed(self._plan.graph.tensors())]):
                if move := self._around(tensor) - floats:
                    yield (floats := floats | move)

    def are_last(self, move: Floats, floats: Floats = frozenset()) -> bool:
        """Whether only the move's own operators and `floats` read what it gives."""
        written = (t for each in move for t in (each.outputs if isinstance(each, Op) else [each]))
        return (move | floats).issuperset(user for t in written for user in self._links.users(t))

    def _shares_by_name(self, ranked: Sequence[LayerLoss]) -> dict[Tensor, float]:
        named = {tensor.name: tensor for tensor in computed(self._plan.graph.tensors())}
        return {named[loss.name]: loss.share or 0.0 for loss in ranked if loss.name in named}

    def _shares(self) -> dict[Tensor, float]:
        """Against the plan's own float graph, which has every tensor that a rewrite added."""
        search, plan = self._search, replace(self._plan, gains={})  # its graph has them already
        pair = search.model.with_main(plan.graph), search.model.with_main(emit(plan))
        losses, metric = self._losses, search.goals.metric
        ranking = rank_layers(*pair, search.held_out, losses, visible_ranges, metric)
        return {tensor: loss.share or 0.0 for tensor, loss in ranking.items()}

    def _around(self, tensor: Tensor) -> Floats:
        """What must all be float before this tensor is no longer rounded."""
        ops, copies = set(filter(None, [self._links.producer(tensor)])), [tensor]
        for copy in copies:
            for user in self._links.users(copy):
                if user not in ops and user.outputs:
                    ops.add(user)
                    copies += user.outputs * shares_scale(user)
        # An output would round the float operators' results again.
        ports = self._ports.intersection([*copies, *(t for op in ops for t in op.outputs)])
        return frozenset([*ports, *(op for op in ops if self._plan.precision(op) != FLOAT)])

    def _unranked_parts(self, tensor: Tensor, ranked: Container[Tensor] | None) -> Floats:
        """What a rewrite made of the layer that writes this tensor, whose share has their noise."""
        last = self._links.producer(tensor)
        if last is None or ranked is None:
            return Floats()
        ops = [last]
        for op in ops:
            before = {self._links.producer(t) for t in op.inputs if t not in ranked}
            ops += [each for each in before if each and each.name == last.name and each not in ops]
        return Floats(op for op in ops if self._plan.precision(op) != FLOAT)

    def _with_neighbours(self, move: Floats) -> set[Op]:
        ops = [each for each in move if isinstance(each, Op)]
        before = (self._links.producer(tensor) for op in ops for tensor in op.inputs)
        after = (user for op in ops for tensor in op.outputs for user in self._links.users(tensor))
        return {*ops, *filter(None, before), *after}

    def _price(self, move: Floats, floats: Floats) -> _Price:
        """What it adds. Beside float operators it needs no new hand-over."""
        ops = sorted(self._with_neighbours(move), key=self._positions.__getitem__)
        if not ops:
            return _Price(0.0, splits=False)
        before, after = self._part_cost(ops, floats), self._part_cost(ops, floats | move)
        # The branches that meet in a last operator are joined further back, outside these.
        splits = after.graphs > before.graphs and not self.are_last(move, floats)
        return _Price(after.total_ms - before.total_ms, splits)

    def _part_cost(self, ops: Collection[Op], floats: Floats) -> Forecast:
        """Of these operators as a quantized graph of their own."""
        written = {tensor: None for op in ops for tensor in op.outputs}
        read = {t: None for op in ops for t in op.inputs if not t.is_constant and not t.is_variable}
        inputs = [tensor for tensor in read if tensor not in written]
        outputs = [t for t in written if t not in read or self._links.is_output(t)]
        part = replace(self._plan, graph=Graph(inputs, outputs, list(ops)), tied=())
        return self._search.goals.cost(emit(with_floats(part, floats)))
