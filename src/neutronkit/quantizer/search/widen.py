"""Mixed precision: widening the layers that meet the user's bound at the least cost in latency."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice, product

from neutronkit.datasets import Dataset
from neutronkit.evaluation.judge import Judge, Score
from neutronkit.evaluation.metric import Metric
from neutronkit.evaluation.ranking import rank_layers
from neutronkit.evaluation.workload import effort
from neutronkit.graph import Model, Op, Tensor
from neutronkit.progress import listening, task
from neutronkit.quantizer.algorithms.fit import correct_biases_again
from neutronkit.quantizer.algorithms.statistics import Statistics
from neutronkit.quantizer.calibrate.visible import visible_ranges
from neutronkit.quantizer.emit.graph import emit
from neutronkit.quantizer.float_model import computed
from neutronkit.quantizer.options import FLOAT
from neutronkit.quantizer.plan import Plan
from neutronkit.quantizer.precision import Override, obstacle
from neutronkit.quantizer.results import Candidate
from neutronkit.quantizer.search.moves import Cost, Move, Pricer, moves_in_order
from neutronkit.tflite.quant_rules import INT16, DType
from neutronkit.wording import counted

_EFFORT = 2e12  # for taking moves back: about half a minute of one core
_EFFORT_PER_BYTE = 500  # of weights, to quantize, write and load them for one trial
_EFFORT_PER_OP = 1e8  # likewise, and to forecast it
_TRIALS = (6, 200)
_MARGIN_DB = 0.5  # other kernels, and other samples, round differently
# A task's metric moves in jumps, so among many trials one meets the bound by luck. A move is
# therefore taken back only if the error, which moves smoothly, hardly grows.
_HARMLESS_DB = 0.5


@dataclass(frozen=True)
class Bound:
    min_sqnr: float | None = None
    max_drop: float | None = None

    def holds(self, score: Score, margin_db: float = 0.0) -> bool:
        if self.min_sqnr is not None and not score.reaches(self.min_sqnr + margin_db):
            return False
        return self.max_drop is None or (
            score.card is not None and score.card.drop <= self.max_drop + 1e-9
        )

    def __str__(self) -> str:
        flags = {"--max-drop": self.max_drop, "--min-sqnr": self.min_sqnr}
        return " and ".join(
            f"{flag} {value:g}" for flag, value in flags.items() if value is not None
        )


@dataclass(frozen=True)
class _Choice:
    """What is widened: operators with their new precision, and model inputs and outputs."""

    ops: dict[Op, DType]
    ports: frozenset[Tensor] = frozenset()

    def without(self, op: Op) -> "_Choice":
        return replace(self, ops={other: t for other, t in self.ops.items() if other is not op})


class Search:
    """The bound must hold for every judge. The first has the held-out samples."""

    def __init__(
        self,
        plan: Plan,
        judges: Sequence[Judge],
        bound: Bound,
        cost: Cost,
        statistics: Statistics | None,
    ) -> None:
        """`statistics` are those to which the plan's layers were fitted, if they were."""
        self._plan, self._judges, self._bound, self._cost = plan, judges, bound, cost
        self._statistics, self._last = statistics, (_key(_Choice({})), plan)
        self._pricer, self._margin_db = Pricer(plan, cost), 0.0
        self._tried: dict[object, tuple[Candidate, Score]] = {}

    def holds_already(self, judges: int) -> bool:
        """Whether so many of the judges find that nothing needs widening."""
        return all(map(self._bound.holds, islice(self._scores(_Choice({})), judges)))

    def widened(
        self, model: Model, samples: Dataset, metric: Metric | None, use_int16: bool
    ) -> tuple[Plan, tuple[Candidate, ...]] | None:
        """The cheapest plan found, and all that were tried. None if not even float would do.

        `samples` are the last judge's.
        """
        plan, graph = self._plan, emit(self._plan)
        losses = self._judges[-1].score(graph, with_card=False).by_sample
        # Against the plan's own float graph, which has every tensor that a rewrite added.
        pair = model.with_main(plan.graph), model.with_main(graph)
        ranking = rank_layers(*pair, samples, losses, visible_ranges, metric)
        shares = {tensor: loss.share or 0.0 for tensor, loss in ranking.items()}
        weights = sum(tensor.nbytes for tensor in plan.graph.tensors() if tensor.is_constant)
        building = _EFFORT_PER_BYTE * weights + _EFFORT_PER_OP * len(plan.graph.ops)
        affordable = int(_EFFORT / (len(samples) * effort(plan.graph) + building))
        trials = min(max(affordable, _TRIALS[0]), _TRIALS[1])
        margins = (0.0,) if self._bound.min_sqnr is None else (_MARGIN_DB, 0.0)
        with task("Widening layers"):
            moves = moves_in_order(plan, shares, self._pricer, self._ms(_Choice({})))
            # The types of inputs and outputs change only if nothing else will do.
            for ports, self._margin_db in product(dict.fromkeys(_port_choices(plan)), margins):
                if choice := self._shortest_prefix(moves, ports):
                    choice = self._cheapened(choice, trials)
                    choice = self._halved(choice, trials // 8) if use_int16 else choice
                    return self._refitted(choice), self.candidates(choice)
        return None

    def candidates(self, chosen: _Choice | None = None) -> tuple[Candidate, ...]:
        key = _key(chosen or _Choice({}))
        return tuple(replace(found, chosen=at == key) for at, (found, _) in self._tried.items())

    def _applied(self, choice: _Choice) -> Plan:
        overrides = {op.output: Override(t, str(self._bound)) for op, t in choice.ops.items()}
        return self._plan.with_overrides(overrides, set(choice.ports))

    def _refitted(self, choice: _Choice) -> Plan:
        if self._last[0] != _key(choice):
            plan = self._applied(choice)
            if self._statistics and choice.ops:
                with listening(None):
                    plan = correct_biases_again(plan, self._statistics)
            self._last = _key(choice), plan
        return self._last[1]

    def _score(self, choice: _Choice) -> Score:
        """On the held-out samples. It goes on record, for the report."""
        if _key(choice) not in self._tried:
            graph = emit(self._refitted(choice))
            score = self._judges[0].score(graph, with_card=self._bound.max_drop is not None)
            label = f"{counted(len(choice.ops), 'operator')} widened"
            drop = score.card.drop if score.card else None
            sqnr = None if math.isnan(score.worst) else score.worst
            found = Candidate(label, len(choice.ops), self._cost(graph), drop, sqnr, chosen=False)
            self._tried[_key(choice)] = found, score
        return self._tried[_key(choice)][1]

    def _scores(self, choice: _Choice) -> Iterator[Score]:
        yield self._score(choice)
        for judge in self._judges[1:]:
            graph = emit(self._refitted(choice))
            yield judge.score(graph, with_card=self._bound.max_drop is not None)

    def _meets(self, choice: _Choice) -> bool:
        return all(self._bound.holds(score, self._margin_db) for score in self._scores(choice))

    def _shortest_prefix(self, moves: list[Move], ports: frozenset[Tensor]) -> _Choice | None:
        def first(count: int) -> _Choice:
            return _Choice(dict.fromkeys(chain.from_iterable(moves[:count]), FLOAT), ports)

        # A few moves are usually enough, and trials with few float layers are the quickest.
        low, high = 0, min(1, len(moves))
        while not self._meets(first(high)):
            if high == len(moves):
                return None
            low, high = high + 1, min(3 * high, len(moves))
        return first(bisect_left(range(high), True, low, key=lambda n: self._meets(first(n))))

    def _cheapened(self, choice: _Choice, trials: int) -> _Choice:
        """Take back what the bound can do without, the slowest first."""
        floor = self._score(choice).typical - _HARMLESS_DB

        def suffices(cheaper: _Choice) -> bool:
            by_luck = self._bound.max_drop is not None and self._score(cheaper).typical < floor
            return not by_luck and self._meets(cheaper)

        for port in self._plan.graph.tensors():
            if port in choice.ports and suffices(
                less := replace(choice, ports=choice.ports - {port})
            ):
                choice = less
        prices = {op: self._pricer.price([op], choice.ops) for op in choice.ops}
        for op in sorted(prices, key=prices.__getitem__, reverse=True)[:trials]:
            # Between two float operators, an INT8 one may cost more in hand-overs than it saves.
            less, slowest = choice.without(op), max(self._ms(choice), self._ms(_Choice({})))
            if self._cost(emit(self._applied(less))) <= slowest and suffices(less):
                choice = less
        return choice

    def _ms(self, tried: _Choice) -> float:
        return self._tried[_key(tried)][0].ms

    def _halved(self, choice: _Choice, trials: int) -> _Choice:
        """Settle for 16 bits where they suffice."""
        # UINT8 weights have no place beside INT16 activations.
        signed = self._plan.options.scheme.variable_type.kind == "i"
        able = [op for op in choice.ops if signed and not obstacle(op, INT16, self._plan.ranges)]
        if able and self._meets(
            together := replace(choice, ops=choice.ops | dict.fromkeys(able, INT16))
        ):
            return together
        for op in able[:trials]:  # the 16-bit kernels are slow
            if self._meets(halved := replace(choice, ops=choice.ops | {op: INT16})):
                choice = halved
        return choice


def _key(choice: _Choice) -> object:
    return frozenset(choice.ops.items()), choice.ports


def _port_choices(plan: Plan) -> list[frozenset[Tensor]]:
    outputs = computed(plan.graph.outputs) if plan.options.output_type is None else []
    inputs = computed(plan.graph.inputs) if plan.options.input_type is None else []
    return [frozenset(), frozenset(outputs), frozenset([*outputs, *inputs])]
