"""Judging refinements on held-out samples.

A step may gain one decibel, and a few dozen samples measure that far less exactly. So the measure
is steadied in three ways: by `Score.typical`, by `softened` and by `_jittered`.
"""

from dataclasses import replace

import numpy as np

from neutronkit.datasets import Dataset
from neutronkit.evaluation.judge import Judge, Score
from neutronkit.evaluation.metric import Metric
from neutronkit.evaluation.workload import effort
from neutronkit.graph import Graph, Links, Model, Op, Tensor, kinds
from neutronkit.quantizer.algorithms.reach import hard_bounds
from neutronkit.quantizer.calibrate.ranges import Range
from neutronkit.quantizer.emit.graph import emit
from neutronkit.quantizer.options import FLOAT
from neutronkit.quantizer.plan import Plan
from neutronkit.quantizer.precision import Override
from neutronkit.quantizer.results import Step

_TEMPERATURE = 3.0
_JITTER = 0.04
_MOST_REPEATS = 10
_EFFORT = 4e10  # for one measurement


class Trials:
    """Keeps the best plan so far."""

    def __init__(self, model: Model, plain: Plan, held_out: Dataset, metric: Metric | None) -> None:
        self._judge = Judge(model.with_main(softened(model.main)), held_out, metric)
        affordable = int(_EFFORT / (effort(plain.graph) * len(held_out)))
        self._repeats = min(max(affordable, 1), _MOST_REPEATS)
        self.best, self._score = plain, self._measure(plain)
        self.steps: list[Step] = []

    def attempt(self, name: str, plan: Plan, allowed_loss_db: float = 0.0) -> bool:
        """Whether the plan replaces the best. One with other merits may be allowed a loss."""
        if plan is self.best:
            return False
        gain = self._measure(plan) - self._score
        kept = gain > -allowed_loss_db
        if kept:
            self.best, self._score = plan, self._score + gain
        self.steps.append(Step(name, gain, kept))
        return kept

    def _measure(self, plan: Plan) -> float:
        heads = _softmax_heads(plan.graph)
        in_float = {op.output: Override(FLOAT, "softened") for op in heads.values()}
        soft = replace(plan, graph=softened(plan.graph)).with_overrides(in_float, set(heads))
        plans = [soft, *(_jittered(soft, seed) for seed in range(1, self._repeats))]
        scores = [self._judge.score(emit(each)) for each in plans]
        return Score.mean(scores).typical


def _jittered(plan: Plan, seed: int) -> Plan:
    """With slightly wider ranges: as good a plan, whose values happen to round differently."""
    rng, bounds = np.random.default_rng(seed), hard_bounds(plan)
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
        source = output
        while reshape := links.made_by(source, *kinds.RESHAPES):
            source = reshape.inputs[0]
        if (softmax := links.made_by(source, "SOFTMAX")) and source.dtype == FLOAT:
            heads[output] = softmax
    return heads
