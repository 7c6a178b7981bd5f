"""The search's judge, its rule of acceptance and its latency budget.

A move may gain one decibel, and a few dozen samples measure that far less exactly. So the measure
is steadied by `Score.typical`, by `softened` and by `_jittered`, and a series of moves stays only
if its gain is beyond what the choice of samples can explain.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np

from neutronkit.datasets import Dataset
from neutronkit.evaluation.judge import Judge, Score
from neutronkit.evaluation.workload import affordable, effort
from neutronkit.graph import Graph, Links, Model, Op, Tensor
from neutronkit.progress import track
from neutronkit.quantizer.calibrate.ranges import Range
from neutronkit.quantizer.calibrate.saturation import hard_bounds
from neutronkit.quantizer.emit.graph import emit
from neutronkit.quantizer.options import FLOAT
from neutronkit.quantizer.plan import Plan
from neutronkit.quantizer.precision import Override
from neutronkit.quantizer.results import Step
from neutronkit.quantizer.search.goals import Goals
from neutronkit.targets.forecast import Forecast

Move = TypeVar("Move", bound=str)

_HELD_OUT = 4  # one sample in this many
_FEWEST_JUDGING = 8
_QUICK_RUNS = 12  # a model that takes longer than a pass for so many is large
_ADDED_SHARE, _ADDED_MS = 0.25, 0.5
_USABLE_DB = 12.0
_HOPELESS_DB = 3.0
_TEMPERATURE = 3.0
_JITTER, _MOST_REPEATS = 0.04, 6
_LOADING_EFFORT = 1.5e7  # to quantize, write and load one operator
_CONFIDENCE = 0.8  # of the interval: one time in ten, a move without effect looks like a gain
# Resampling a handful of samples understates their spread, so the gain must also be large.
_LEAST_GAIN_DB = 3.0  # with two samples
_VALUES_A_SAMPLE, _MOST_WORTH = 100_000, 4


@dataclass(frozen=True, eq=False)
class Trial:
    plan: Plan
    score: Score
    cost: Forecast
    doubt_db: float = 0.0
    """How much of its score may be chance."""

    @property
    def merit(self) -> float:
        """In decibels: half the noise is worth twice the latency, or twice the NPU graphs.

        No speed makes up for a model that is mostly noise, so there a decibel counts threefold.
        """
        decibels = self.score.typical - self.doubt_db
        return decibels - 2 * max(_USABLE_DB - decibels, 0) - _price_db(self.cost)


def _price_db(cost: Forecast) -> float:
    return 10 * math.log10(max(cost.total_ms, 1e-6) * max(cost.graphs, 1))


class Search:
    """Holds the best plan so far. Moves are fitted to some samples, and judged on the others."""

    def __init__(self, model: Model, plan: Plan, samples: Dataset, goals: Goals) -> None:
        self.model, self.plan, self.goals = model, plan, goals
        self.budget_ms = math.inf if goals.max_latency is None else goals.max_latency
        self.is_large = affordable(model.main) < _QUICK_RUNS
        """A trial or an evaluation then takes many seconds, so only likely moves get one."""
        count = max(min(2, len(samples) // 2), len(samples) // _HELD_OUT, 1)
        self.fitting, self.held_out = samples.split(
            min(count, affordable(2 * effort(model.main), _FEWEST_JUDGING))
        )
        # A detector reads few of its scores, and those must stay as they are.
        reads_all = goals.metric is None or goals.metric.bounds.needs_clean_outputs
        self._softens = reads_all and bool(_softmax_heads(model.main))
        # A sample with very many values, all of which count, is as steady as several.
        counts_all = goals.metric is None or goals.metric.outputs_read == ()
        values = sum(t.size for t in model.main.outputs) * (counts_all and len(self.held_out) > 1)
        self._worth = len(self.held_out) * min(max(values // _VALUES_A_SAMPLE, 1), _MOST_WORTH)
        self._costs: dict[object, Forecast] = {}
        self._best: Trial | None = None

    @cached_property
    def judge(self) -> Judge:
        return Judge(self.judged_form(self.model.main), self.held_out, self.goals.metric)

    @property
    def best(self) -> Trial:
        if self._best is None or self._best.plan is not self.plan:
            self._best = self.trial(self.plan)
        return self._best

    def start_budget(self) -> None:
        """Without a budget from the user, count from the latency of the plan as it is now."""
        if self.goals.max_latency is None:
            ms = self.cost(self.plan).total_ms
            self.budget_ms = ms + max(_ADDED_SHARE * ms, _ADDED_MS)

    def cost(self, plan: Plan) -> Forecast:
        """Plans that differ only in their weights and ranges share one forecast."""
        ops = (
            (op.kind, *(t.shape for t in op.outputs), plan.precision(op)) for op in plan.graph.ops
        )
        key = (*ops, plan.float_ports)
        if key not in self._costs:
            self._costs[key] = self.goals.cost(emit(plan))
        return self._costs[key]

    def judged_form(self, graph: Graph) -> Model:
        return self.model.with_main(softened(graph) if self._softens else graph)

    def trial(self, plan: Plan, rival: Trial | None = None) -> Trial:
        """One that is sure to lose to its rival is not measured to the end."""
        heads = _softmax_heads(plan.graph) if self._softens else {}
        in_float = {op.output: Override(FLOAT, "softened") for op in heads.values()}
        soft = replace(plan, graph=self.judged_form(plan.graph).main)
        soft = soft.with_overrides(in_float, set(heads))
        each = effort(plan.graph) * len(self.held_out) + _LOADING_EFFORT * len(plan.graph.ops)
        repeats = min(affordable(5 * each), _MOST_REPEATS)
        cost = self.cost(plan)
        if rival and repeats == 1 and rival.cost.total_ms <= self.budget_ms:
            margin_db = _HOPELESS_DB + max(_price_db(rival.cost) - _price_db(cost), 0)
            return Trial(plan, self.judge.score(emit(soft), rival.score, margin_db), cost)
        plans = [soft, *(_jittered(soft, seed) for seed in range(1, repeats))]
        return Trial(plan, Score.mean([self.judge.score(emit(each)) for each in plans]), cost)

    def plain_sqnr(self, plan: Plan) -> float:
        """Of the worst output, with the model as it is."""
        judge = Judge(self.model, self.held_out) if self._softens else self.judge
        return judge.score(emit(plan)).worst

    def prefers(self, new: Trial, old: Trial) -> bool:
        """The rule of acceptance: first the latency budget, and then merit."""
        new_excess, old_excess = (max(t.cost.total_ms - self.budget_ms, 0) for t in (new, old))
        return new.merit > old.merit if new_excess == old_excess else new_excess < old_excess

    def accept(self, trial: Trial) -> bool:
        """Make it the best plan if it is preferred, and not by the chance of these samples."""
        best = self.best
        gain = trial.score.gain_over(best.score, _CONFIDENCE)
        doubt = max(gain.db - gain.low, _LEAST_GAIN_DB / max(self._worth - 1, 0.3))
        if accepted := self.prefers(replace(trial, doubt_db=doubt), best):
            self.take(trial, trial.plan)
        return accepted

    def take(self, trial: Trial, plan: Plan) -> None:
        """Make `plan` the best. If it is a finished form of the trial's, it is not judged again."""
        self.plan, self._best = plan, trial if plan is trial.plan else replace(trial, plan=plan)


class Choice(Generic[Move]):
    """A set of moves, improved by adding or removing one at a time."""

    def __init__(
        self,
        search: Search,
        apply: Callable[[frozenset[Move]], Plan | None],
        chosen: Iterable[Move] = (),
    ) -> None:
        """`apply` gives None for a set that cannot be used, and one plan for equal sets."""
        self._search, self._apply, self.chosen = search, apply, frozenset(chosen)
        self._tried, self.gains = {self.chosen}, dict[Move, float]()
        plan = apply(self.chosen)
        self.trial: Trial | None = None
        if plan is not None:
            self.trial = search.best if plan is search.plan else search.trial(plan)

    def toggle(self, moves: Iterable[Move], label: str) -> None:
        """A move is tried again only if the others have changed since."""
        for move in track(list(moves), label):
            other = self.chosen ^ {move}
            plan = None if other in self._tried else self._apply(other)
            self._tried.add(other)
            if plan is None or (self.trial and plan is self.trial.plan):
                continue
            trial = self._search.trial(plan, self.trial)
            if self.trial:
                gain = trial.score.typical - self.trial.score.typical
                self.gains[move] = gain if move in other else -gain
            if self.trial is None or self._search.prefers(trial, self.trial):
                self.chosen, self.trial = other, trial

    def steps(self, *, accepted: bool) -> tuple[Step, ...]:
        gains = self.gains.items()
        return tuple(Step(str(m), gain, accepted and m in self.chosen) for m, gain in gains)


def _jittered(plan: Plan, seed: int) -> Plan:
    """With slightly wider ranges: as good a plan, whose values happen to round differently."""
    rng, bounds = (
        np.random.default_rng(seed),
        hard_bounds(plan.graph, plan.observed, plan.precisions),
    )
    ranges = {
        tensor: Range(*np.multiply(span, 1 + _JITTER * rng.random())).within(bounds[tensor])
        for tensor, span in plan.observed.items()
        if tensor not in plan.graph.inputs
    }
    return replace(plan, observed=plan.observed | ranges)


def softened(graph: Graph) -> Graph:
    """The graph with a less confident last SOFTMAX, which shows the error in every sample.

    A confident classifier shows it only in the few near a decision, so the estimate is noisy.
    """
    heads = set(_softmax_heads(graph).values())
    ops = [
        replace(op, options={"beta": op.options["beta"] / _TEMPERATURE}) if op in heads else op
        for op in graph.ops
    ]
    return replace(graph, ops=ops)


def _softmax_heads(graph: Graph) -> dict[Tensor, Op]:
    """The outputs that are probabilities, each with its SOFTMAX."""
    links, heads = Links(graph), {}
    for output in graph.outputs:
        source = links.before_reshapes(output)
        if (softmax := links.made_by(source, "SOFTMAX")) and source.dtype == FLOAT:
            heads[output] = softmax
    return heads
