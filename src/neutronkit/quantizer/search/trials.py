"""Judging refinements on held-out samples.

A step may gain one decibel, and a few dozen samples measure that far less exactly. So the measure
is steadied by `Score.typical`, by `softened` and by `_jittered`, and a step stays only if its gain
is beyond what the choice of samples can explain.
"""

from dataclasses import replace

import numpy as np

from neutronkit.datasets import Dataset
from neutronkit.evaluation.judge import Judge, Score
from neutronkit.evaluation.metric import Metric
from neutronkit.evaluation.workload import effort
from neutronkit.graph import Graph, Links, Model, Op, Tensor
from neutronkit.quantizer.calibrate.ranges import Range
from neutronkit.quantizer.calibrate.saturation import hard_bounds
from neutronkit.quantizer.emit.graph import emit
from neutronkit.quantizer.options import FLOAT
from neutronkit.quantizer.plan import Plan
from neutronkit.quantizer.precision import Override
from neutronkit.quantizer.results import Step

_TEMPERATURE = 3.0
_JITTER = 0.04
_MOST_REPEATS = 6
_EFFORT = 2e10  # for one measurement
_EFFORT_PER_OP = 1.5e7  # to quantize, write and load it
_CONFIDENCE = 0.8  # of the interval: one time in ten, a step without effect looks like a gain
# Resampling a handful of samples understates their spread, so the gain must also be large.
_LEAST_GAIN_DB = 3.0  # with two samples


class Trials:
    """Keeps the best plan so far."""

    def __init__(self, model: Model, plain: Plan, held_out: Dataset, metric: Metric | None) -> None:
        reads_all = metric is None or metric.needs_clean_outputs  # a detector reads few scores
        self._softens = bool(_softmax_heads(model.main)) and reads_all
        self._model, self._held_out, self._metric = model, held_out, metric
        self._judge = Judge(model.with_main(self.judged_form(model.main)), held_out, metric)
        affordable = int(
            _EFFORT / (effort(plain.graph) * len(held_out) + _EFFORT_PER_OP * len(plain.graph.ops))
        )
        self._repeats = min(max(affordable, 1), _MOST_REPEATS)
        self._least_gain = _LEAST_GAIN_DB / max(len(held_out) - 1, 0.3)
        self.best, self._best_score = plain, self._measure(plain)
        self._last_score = self._bar = self._best_score
        self._pending: list[str] = []
        self.steps: dict[str, Step] = {}

    def propose(self, name: str, plan: Plan, *, is_rival: bool = False) -> bool:
        """Whether later steps should build on this one, as it seems to gain.

        A gain too small to be sure of is kept only once later ones make their sum clear. A rival
        is another way to take the last step: it must gain on that, and meet the same bar.
        """
        score = self._measure(plan)
        self.steps.pop(name, None)
        self.steps[name] = Step(name, score.typical - self._last_score.typical, False)
        if not self.steps[name].gain_db > 0:
            return False
        self._last_score = score
        self._pending.append(name)
        if not is_rival:
            self._bar = self._best_score
        if self._clears_bar(score):
            for each in self._pending:
                self.steps[each] = replace(self.steps[each], kept=True)
            self.best, self._best_score, self._pending = plan, score, []
        return True

    def _clears_bar(self, score: Score) -> bool:
        gain = score.gain_over(self._bar, _CONFIDENCE)
        return min(gain.low, gain.db - self._least_gain) > 0

    def exact_judge(self) -> Judge:
        """A judge of the held-out samples that compares the model as it is."""
        return Judge(self._model, self._held_out, self._metric) if self._softens else self._judge

    def judged_form(self, graph: Graph) -> Graph:
        """A detector's scores, and those that a user's metric reads, must stay as they are."""
        return softened(graph) if self._softens else graph

    def _measure(self, plan: Plan) -> Score:
        heads = _softmax_heads(plan.graph) if self._softens else {}
        in_float = {op.output: Override(FLOAT, "softened") for op in heads.values()}
        soft = replace(plan, graph=self.judged_form(plan.graph)).with_overrides(
            in_float, set(heads)
        )
        plans = [soft, *(_jittered(soft, seed) for seed in range(1, self._repeats))]
        return Score.mean([self._judge.score(emit(each), with_card=False) for each in plans])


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

    A confident classifier shows it only in the few near a decision, and those are a lottery.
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
