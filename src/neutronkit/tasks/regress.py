"""Regression: numbers in the user's own units."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from neutronkit.datasets import Sample
from neutronkit.errors import NeutronKitError
from neutronkit.evaluation import bootstrap
from neutronkit.evaluation.channels import holds_scores
from neutronkit.evaluation.metric import Bounds, Metric, Outputs, Sensitivity, Summary
from neutronkit.evaluation.results import Finding, Grade
from neutronkit.evaluation.scorecard import Scorecard
from neutronkit.graph import Array, Graph, Links
from neutronkit.tasks.portable.regress import Regressor
from neutronkit.tasks.registry import Case, Kind
from neutronkit.tasks.task import Task

_BOUND = 0.02  # of a target's deviation: how far its RMSE may rise
_RUINED = 15  # bounds, which is about a third of the deviation
_SCORE_DEVIATION = 0.1  # the least that is assumed, as a saturated score moves by under one step
_SAMPLES_FOR_DEVIATION = 100


def recognise(graph: Graph, blank: Task, is_wanted: bool) -> Task | None:
    """No graph shows that its outputs are a regression's. Only the user or the targets do."""
    if not is_wanted:
        return None
    links = Links(graph)
    scores = tuple(at for at, output in enumerate(graph.outputs) if holds_scores(output, links))
    return replace(blank, name="regress", decoder=Regressor(scores))


class Regression(Metric):
    """A record holds the sample's errors, and then its targets."""

    task = "regress"
    higher_is_better = False

    def __init__(self, floors: Array) -> None:
        self._floors = floors
        """The least deviation of each number."""

    def answer(self, outputs: Outputs, sample: Sample) -> Array:
        return np.concatenate([np.ravel(output) for output in outputs]).astype(np.float64)

    def record(self, answer: Array, truth: Array) -> Array:
        return np.stack([np.nan_to_num(answer - truth, nan=1e30, posinf=1e30, neginf=1e30), truth])


class RMSE(Regression):
    name = "RMSE"

    def __init__(self, floors: Array, deviations: Array, names: Sequence[str]) -> None:
        super().__init__(floors)
        deviations = np.maximum(deviations, floors)
        self._names = names
        of_the_mean = math.sqrt(np.square(deviations).mean())
        self.bounds = Bounds(drop=_BOUND * of_the_mean, chance=of_the_mean)
        self.sensitivity = _ByDeviation(deviations)

    def truth(self, sample: Sample) -> Array | None:
        return sample.numbers

    def summary(self, records: Sequence[Array]) -> Summary:
        squares = np.square(np.array(records)[:, 0]).mean(1)
        return lambda counts: math.sqrt(counts @ squares / counts.sum())

    def other_figures(self, records: Sequence[Array]) -> dict[str, float]:
        errors = np.array(records)[:, 0]
        if not 1 < errors.shape[1] <= 4:
            return {"MAE": float(np.abs(errors).mean())}
        each = np.sqrt(np.square(errors).mean(0)).tolist()
        return {f"RMSE of {name}": error for name, error in zip(self._names, each, strict=True)}

    def findings(self, card: Scorecard) -> Iterator[Finding]:
        """The target with the largest units decides the overall figure, so each is checked."""
        tables: Array = np.array(card.records)
        squares, deviations = np.square(tables[:, :, 0]), tables[0, :, 1].std(0)
        limits = np.where(deviations > 0, _BOUND * np.maximum(deviations, self._floors), np.inf)
        before, after = np.sqrt(squares.mean(1))
        if deviations.any() and (before >= 0.95 * deviations)[deviations > 0].all():
            yield Finding("float_no_better_than_mean", "unknown")
        at = int(((after - before) / limits).argmax())
        if (excess := float((after - before)[at] / limits[at])) > 1 and len(limits) > 1:
            low, _ = bootstrap.interval(
                lambda n: np.diff(np.sqrt(squares[:, :, at] @ n / n.sum())).item(), len(tables[0])
            )
            grade: Grade = "broken" if excess > _RUINED else "degraded"
            grade = grade if low > limits[at] or (low > 0 and excess > 2) else "unknown"
            figures = {"before": before[at], "after": after[at], "limit": limits[at]}
            yield Finding("target_lost", grade, figures, self._names[at], excess)


class WorstError(Regression):
    """Without targets: the worst number's error, in percent of its own deviation in float."""

    name = "error in % of deviation"
    bounds = Bounds(against_float=(5, 20, 70))

    def truth(self, sample: Sample) -> None:
        return None

    def summary(self, records: Sequence[Array]) -> Summary:
        errors, values = np.array(records).transpose(1, 0, 2)
        varies = np.ptp(values, axis=0) > 1e-6 * np.abs(values).max(0)
        squares = np.square(errors[:, varies] / np.maximum(values.std(0), self._floors)[varies])
        if not varies.any():
            return lambda counts: math.nan
        return lambda counts: 100 * math.sqrt((counts @ squares).max() / counts.sum())


class _ByDeviation(Sensitivity):
    def __init__(self, deviations: Array) -> None:
        self._weights = np.where(deviations > 0, deviations, deviations.max() or 1) ** -2.0

    def distortion(self, expected: Array, found: Array) -> tuple[float, float]:
        return float(len(expected)), float(self._weights @ np.square(found - expected))

    def importance(self, outputs: Outputs, sample: Sample) -> list[Array]:
        parts = np.split(self._weights, np.cumsum([output.size for output in outputs])[:-1])
        return [part.reshape(x.shape) for part, x in zip(parts, outputs, strict=True)]


def metric(case: Case) -> Metric:
    if "numbers" not in case.samples.label_kinds:
        return WorstError(_floors(case))
    if found := metric_from_labels(case):
        return found
    raise NeutronKitError(
        f"the model gives {_size(case):,} numbers, and a sample's target has "
        f"{_targets(case).shape[1]:,}. Give one for each, in the order of the outputs."
    )


def metric_from_labels(case: Case) -> Metric | None:
    size, names = _size(case), case.task.names
    if "numbers" not in case.samples.label_kinds or (targets := _targets(case)).shape[1] != size:
        return None
    numbered = [f"target {at}" for at in range(size)]
    return RMSE(_floors(case), targets.std(0), names if len(names) == size else numbered)


def _floors(case: Case) -> Array:
    scores = case.task.decoder.scores if isinstance(case.task.decoder, Regressor) else ()
    floors = [_SCORE_DEVIATION * (at in scores) for at in range(len(case.outputs))]
    return np.repeat(floors, [output.size for output in case.outputs])


def _size(case: Case) -> int:
    return sum(output.size for output in case.outputs)


def _targets(case: Case) -> Array:
    some = case.samples.at_most(_SAMPLES_FOR_DEVIATION)
    return np.array([sample.numbers for sample in some if sample.numbers is not None], ndmin=2)


KIND = Kind(recognise, metric, metric_from_labels, target="numbers")
