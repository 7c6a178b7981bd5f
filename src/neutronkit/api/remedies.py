"""For a poor result: the layer that causes it, and flags that were tried on this very model."""

import math
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from neutronkit.datasets import Dataset
from neutronkit.evaluation.results import EvaluateResult, LayerLoss
from neutronkit.evaluation.verdict import FEWEST_SAMPLES
from neutronkit.evaluation.workload import effort
from neutronkit.graph import Graph, Links, Model
from neutronkit.progress import task
from neutronkit.quantizer.emit.graph import emit
from neutronkit.quantizer.float_model import FloatModel
from neutronkit.quantizer.pipeline import Goals, Quantized, quantize_model
from neutronkit.quantizer.search.float_sets import FloatSet, float_sets, sharing
from neutronkit.wording import counted

Evaluate = Callable[[Model, Dataset, bool], EvaluateResult]
"""Judges a quantized model on samples. The flag says whether to rank its layers."""

_EFFORT = 1.5e11  # for one trial: about two seconds of one core
_EFFORT_PER_SAMPLE = 2e7  # what Python adds
_MOST_TRIALS, _FEWEST_TRIALS = 8, 2
_CHECKED_SAMPLES, _CHECKED_FRAMES = 24, 512
_ENOUGH_DB = 26.0
_WORTHWHILE_DB = 1.5
_DB_A_NAME = 0.3  # what a further float layer must gain
_POOR = ("degraded", "broken")


@dataclass(frozen=True)
class Run:
    """How a model was quantized, so that it can be done again with other flags."""

    command: str
    source: FloatModel
    calibration: Dataset | None
    goals: Goals
    quantized: Quantized


@dataclass(frozen=True)
class _Trial:
    advice: str
    result: EvaluateResult


def self_check(run: Run, samples: Dataset, evaluate: Evaluate) -> tuple[str, ...]:
    """As `remedy_warnings`, for a model that nobody has judged. It takes only a few samples."""
    few = _part(samples, _CHECKED_FRAMES if samples.states else _CHECKED_SAMPLES)
    judged = evaluate(run.quantized.model, few, False)
    return remedy_warnings(run, judged, few, evaluate, noun="calibration sample")


def remedy_warnings(
    run: Run, judged: EvaluateResult, samples: Dataset, evaluate: Evaluate, noun: str = "sample"
) -> tuple[str, ...]:
    """Nothing, and at no cost, unless the verdict on `samples` is degraded or broken."""
    if judged.verdict not in _POOR:
        return ()
    cost = 2 * effort(run.quantized.plan.graph) + _EFFORT_PER_SAMPLE
    part = _part(samples, max(int(_EFFORT / cost), FEWEST_SAMPLES))
    trials = int(_MOST_TRIALS * min(_EFFORT / (cost * len(part)), 1))
    is_small = effort(run.source.graph) * len(run.calibration or ()) < _EFFORT / 4
    is_small &= run.goals.bound is None  # a search for the bound is never repeated
    with task("Trying remedies"):
        before = judged
        if len(part) < len(samples) or not judged.layers:
            before = evaluate(run.quantized.model, part, not judged.layers)
        layers = judged.layers or before.layers
        search = _Search(run, part, evaluate, before)
        best = search.refined() if is_small and not run.goals.refine else None
        best = best or search.with_floats(layers, max(trials, _FEWEST_TRIALS), repeats=is_small)
    return (f"{_blame(judged, layers, run.source.graph)} {search.describe(best, noun)}",)


def _part(samples: Dataset, count: int) -> Dataset:
    """A stream's errors build up, so its frames are taken in one piece."""
    return (
        samples.subset(range(min(count, len(samples))))
        if samples.states
        else samples.at_most(count)
    )


def _blame(judged: EvaluateResult, layers: Sequence[LayerLoss], graph: Graph) -> str:
    problem = f"the quantized model is {judged.verdict}: {judged.verdict_reasons[0]}"
    for output in graph.outputs:
        if output.name in _collapsed(judged) and (ops := sharing(output, Links(graph))):
            return f"{problem} {ops[-1].type_name} {ops[-1].output.name!r} gives them one scale."
    if not layers or not layers[0].share:
        return problem
    kind = "input" if layers[0].position < 0 else layers[0].type
    cause = f"{kind} {layers[0].name!r}, with {layers[0].share:.0%} of the noise"
    return f"{problem} The largest cause is {cause}."


def _collapsed(result: EvaluateResult) -> list[str]:
    """The outputs that the verdict faults for their small channels."""
    reasons = [reason for reason in result.verdict_reasons if "collapse into" in reason]
    return [x.name for x in result.outputs if any(repr(x.name) in reason for reason in reasons)]


class _Search:
    def __init__(
        self, run: Run, samples: Dataset, evaluate: Evaluate, before: EvaluateResult
    ) -> None:
        self._run, self._samples, self._evaluate, self._before = run, samples, evaluate, before
        self._states = {state.output for state in samples.states}

    def refined(self) -> _Trial | None:
        """It is the best remedy if it suffices, as it takes nothing off the NPU."""
        run = self._run
        if run.calibration is None or len(run.calibration) < 2:
            return None
        advice = "leaving --no-refine out" if run.command == "build" else "--refine"
        trial = _Trial(advice, self._again(FloatSet(), replace(run.goals, refine=True)))
        return trial if self._suffices(trial.result) else None

    def with_floats(
        self, layers: Sequence[LayerLoss], count: int, *, repeats: bool
    ) -> _Trial | None:
        """The set that gains most for its size. One that mends the verdict comes first.

        With `repeats`, the choice is then quantized afresh, as the user's own run will be.
        """
        tried: dict[FloatSet, EvaluateResult] = {}
        source, plan = self._run.source, self._run.quantized.plan
        for floats in float_sets(source.graph, plan, layers, _collapsed(self._before), count):
            model = source.model.with_main(emit(floats.applied_to(plan)))
            tried[floats] = self._evaluate(model, self._samples, False)
            if self._suffices(tried[floats]):
                break

        def worth(floats: FloatSet) -> tuple[bool, float]:
            result = tried[floats]
            return result.verdict not in _POOR, self._merit(result) - _DB_A_NAME * len(floats.names)

        if (best := max(tried, key=worth, default=None)) is None:
            return None
        return _Trial(_flags(best), self._again(best, self._run.goals) if repeats else tried[best])

    def _again(self, floats: FloatSet, goals: Goals) -> EvaluateResult:
        run = self._run
        options = floats.added_to(run.quantized.plan.options)
        again = quantize_model(run.source, run.calibration, options, goals, run.quantized.profiles)
        return self._evaluate(again.model, self._samples, False)

    def _suffices(self, result: EvaluateResult) -> bool:
        if result.verdict in _POOR or self._merit(result) < self._merit(self._before):
            return False
        return result.task is not None or not self._decibels(result) < _ENOUGH_DB

    def _decibels(self, result: EvaluateResult) -> float:
        found = (x.sqnr_db for at, x in enumerate(result.outputs) if at not in self._states)
        return min((db for db in found if not math.isnan(db)), default=math.nan)

    def _merit(self, result: EvaluateResult) -> float:
        """On a scale like decibels: 6 more means half the loss."""
        if result.task and not math.isnan(result.task.drop):
            return -20 * math.log10(max(result.task.drop, 0) + abs(result.task.float) / 200 + 1e-9)
        missed = [1 - x.agreement for x in result.outputs if x.agreement is not None]
        figures = [self._decibels(result), *(-20 * math.log10(share + 0.01) for share in missed)]
        return min((figure for figure in figures if not math.isnan(figure)), default=0.0)

    def describe(self, trial: _Trial | None, noun: str) -> str:
        if trial is None:
            return "No layer could be tried in float."
        tried = f"Tried on {counted(trial.result.samples, noun)}: {trial.advice}"
        change = f"{self._figure(trial.result)}, from {self._figure(self._before)}"
        if trial.result.verdict not in _POOR:
            return f"{tried} gives {change}."
        if self._merit(trial.result) < self._merit(self._before) + _WORTHWHILE_DB:
            return f"{tried} gives only {change}, so the loss is spread over many layers."
        return f"{tried} gives {change}, which is still {trial.result.verdict}."

    def _figure(self, result: EvaluateResult) -> str:
        figures = []
        if result.task and not math.isnan(result.task.drop):
            figures.append(f"{result.task.metric} {result.task.format(result.task.int8)}")
        if not math.isnan(decibels := self._decibels(result)):
            figures.append(f"{decibels:.1f} dB")
        if shares := [x.agreement for x in result.outputs if x.agreement is not None]:
            figures.append(f"{min(shares):.1%} agreement")
        if names := _collapsed(self._before):
            count = sum(len(x.collapsed) for x in result.outputs if x.name in names)
            figures.append(counted(count, "collapsed channel"))
        return " and ".join(figures)


def _flags(floats: FloatSet) -> str:
    words = ["--keep-float", *map(shlex.quote, floats.names)] if floats.names else []
    words += ["--input-type FLOAT32"] * floats.inputs + ["--output-type FLOAT32"] * floats.outputs
    return f"`{' '.join(words)}`"
