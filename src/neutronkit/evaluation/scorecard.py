"""Two models' records under one metric, summed up as the drop from the first to the second."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from neutronkit.datasets import Sample
from neutronkit.evaluation import bootstrap
from neutronkit.evaluation.metric import Metric
from neutronkit.evaluation.results import TaskResult

_LEAST_POINTS = 2.0
_LEAST_SKILL = 0.2  # of the way from chance to a perfect score

Records = list[tuple[Any, Any]]
"""For each sample, the reference model's record and the other model's."""


class Scorecard:
    """Scores against the labels, and against the reference model's answers."""

    def __init__(self, metric: Metric) -> None:
        self._metric = metric
        self._labelled: Records = []
        self._unlabelled: Records = []
        self._agreement: dict[str, float] = defaultdict(float)

    def add(self, sample: Sample, expected: Any, found: Any) -> None:
        """Take the two models' answers to one sample."""
        metric = self._metric
        truth = metric.truth(sample)
        if truth is not None:
            self._labelled.append((metric.record(expected, truth), metric.record(found, truth)))
        if truth is None or metric.in_points:
            stand_in = metric.as_truth(expected)
            pair = metric.record(expected, stand_in), metric.record(found, stand_in)
            self._unlabelled.append(pair)
        for name, count in metric.agreement(expected, found).items():
            self._agreement[name] += count

    @property
    def drop(self) -> float:
        """How far the metric fell. This is much quicker than `result`."""
        before, after = self._figures(self._labelled if self._labels_fit() else self._unlabelled)
        return before - after

    @property
    def labelled(self) -> int:
        """How many samples had labels."""
        return len(self._labelled)

    @property
    def against_labels(self) -> tuple[float, float] | None:
        """Both models' figures, however poor."""
        return self._figures(self._labelled) if self._labelled else None

    def result(self) -> TaskResult:
        metric, labelled = self._metric, self._labels_fit()
        records = self._labelled if labelled else self._unlabelled
        reference, model = map(metric.summary, _sides(records))
        before, after = self._figures(records)
        low, high = bootstrap.interval(lambda n: reference(n) - model(n), len(records))
        others = [metric.other_figures(side) for side in _sides(records)]
        agreement = metric.agreement_figures(self._agreement)
        if metric.in_points:
            agreement = {"score": self._figures(self._unlabelled)[1]} | agreement
        return TaskResult(
            name=metric.task,
            metric=metric.name if labelled else metric.agreement_name,
            float=before,
            int8=after,
            drop=before - after,
            drop_interval=(low, max(high, before - after + metric.resolution(len(records)))),
            samples=len(records),
            labelled=labelled,
            labels_unfit=bool(self._labelled) and not labelled,
            in_points=metric.in_points,
            other_metrics={name: (others[0][name], others[1][name]) for name in others[0]},
            agreement=agreement,
        )

    def _labels_fit(self) -> bool:
        """A model that scores near chance has nothing to lose, and would pass any gate."""
        figures = self.against_labels
        if figures is None or not self._metric.in_points:
            return figures is not None
        chance = self._metric.chance
        return figures[0] > chance + min(chance, _LEAST_SKILL * (100 - chance)) + _LEAST_POINTS

    def _figures(self, records: Records) -> tuple[float, float]:
        before, after = (self._metric.summary(s)(np.ones(len(s))) for s in _sides(records))
        return before, after


def _sides(records: Records) -> Iterable[list[Any]]:
    return [pair[0] for pair in records], [pair[1] for pair in records]
