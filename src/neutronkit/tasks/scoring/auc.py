"""The area under the ROC curve, for a model that gives one score."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from neutronkit.datasets import Sample
from neutronkit.evaluation.metric import POINTS, Bounds, Metric, Outputs, Summary
from neutronkit.evaluation.results import Finding
from neutronkit.evaluation.scorecard import Scorecard
from neutronkit.graph import Array

_FEWEST_OF_EACH = 8
_FALSE_ALARMS = 0.01  # the share of normal samples that a threshold lets through, without labels


class Scored(NamedTuple):
    score: float
    truth: float
    """The label, 0 or 1, or else the float model's score."""
    is_label: bool


class AUC(Metric):
    """Without both labels, the half of the samples that float scores higher are the positives."""

    name = "AUC"
    unit = POINTS
    # A sample beyond the calibrated range gets a wild score, and few samples may hold none.
    bounds = Bounds(drop=1, chance=50, against_float=(99, 92, 75), all_or_nothing=True)

    def __init__(self, score: Callable[[Outputs, Sample], float], *, has_labels: bool) -> None:
        self._score, self._has_labels = score, has_labels

    def answer(self, outputs: Outputs, sample: Sample) -> float:
        return float(np.nan_to_num(self._score(outputs, sample)))

    def truth(self, sample: Sample) -> tuple[float, bool] | None:
        if sample.label is None or not self._has_labels:
            return None
        return float(sample.label != 0), True

    def as_truth(self, answer: float) -> tuple[float, bool]:
        return answer, False

    def record(self, answer: float, truth: tuple[float, bool]) -> Scored:
        return Scored(answer, *truth)

    def summary(self, records: Sequence[Scored]) -> Summary:
        scores, positive = _columns(records)
        ranks = np.unique(scores, return_inverse=True)[1]

        def area(counts: Array) -> float:
            hits, misses = (np.bincount(ranks, counts * side) for side in (positive, ~positive))
            pairs = hits.sum() * misses.sum()
            # A tie counts half.
            return 100 * float(hits @ (misses.cumsum() - misses / 2) / pairs) if pairs else math.nan

        return area

    def findings(self, card: Scorecard) -> Iterator[Finding]:
        positive = _columns(card.records[0])[1]
        if 0 < (rarer := int(min(positive.sum(), (~positive).sum()))) < _FEWEST_OF_EACH:
            figures = {"samples": rarer, "fewest": _FEWEST_OF_EACH}
            yield Finding("too_few_of_a_class", "unknown", figures)


def best_threshold(records: Sequence[Scored]) -> float:
    """With labels, where the two classes' recalls have the largest sum."""
    scores, positive = _columns(records)
    if not records[0].is_label or positive.all() or not positive.any():
        return float(np.quantile(scores, 1 - _FALSE_ALARMS))
    levels, ranks = np.unique(scores, return_inverse=True)
    missed, passed = (
        np.bincount(ranks, side).cumsum() / side.sum() for side in (positive, ~positive)
    )
    best = int((passed - missed).argmax())
    return float(levels[best : best + 2].mean())


def _columns(records: Sequence[Scored]) -> tuple[Array, Array]:
    scores, truths, _ = np.array(records, np.float64).T
    if records[0].is_label:
        return scores, truths > 0
    middle = np.median(truths)
    return scores, truths > middle if (truths > middle).any() else truths >= middle
