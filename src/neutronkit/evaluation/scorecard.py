"""Two models' records under one metric, summed up as the drop from the first to the second."""

from collections import defaultdict
from typing import Any

import numpy as np

from neutronkit.datasets import Sample
from neutronkit.evaluation import bootstrap
from neutronkit.evaluation.metric import Change, Metric, Outputs
from neutronkit.evaluation.results import PERCENTAGES, TaskResult

_LEAST_POINTS = 2.0
_LEAST_SKILL = 0.2  # of the way from chance to a perfect score

Records = tuple[list[Any], list[Any]]
"""The reference model's record for each sample, and the other model's."""


class Scorecard:
    def __init__(self, metric: Metric) -> None:
        self.metric = metric
        self.against_labels: Records = [], []
        self.against_float: Records = [], []
        self._changes: dict[str, list[float]] = defaultdict(list)
        self._sign = 1 if metric.higher_is_better else -1

    def add(self, sample: Sample, ours: Outputs, theirs: Outputs) -> Change | None:
        """Take the reference model's outputs for one sample, and the other model's."""
        metric = self.metric
        expected, found = metric.reference_answer(ours, sample), metric.answer(theirs, sample)

        def record(records: Records, truth: Any) -> None:
            for side, answer in zip(records, (expected, found), strict=True):
                side.append(metric.record(answer, truth))

        if (truth := metric.truth(sample)) is not None:
            record(self.against_labels, truth)
        if truth is None or metric.bounds.against_float:
            record(self.against_float, metric.as_truth(expected))
        change = metric.change(expected, found)
        for name, figure in change.figures.items() if change else ():
            self._changes[name].append(figure)
        return change

    @property
    def records(self) -> Records:
        """Those against the labels, if the reference model has anything to lose on them."""
        return self.against_labels if self._labels_fit() else self.against_float

    @property
    def changes(self) -> dict[str, float]:
        return {
            name: sum(figures) if isinstance(figures[0], int) else float(np.mean(figures))
            for name, figures in self._changes.items()
        }

    def figures(self, records: Records) -> tuple[float, float]:
        before, after = (self.metric.summary(side)(np.ones(len(side))) for side in records)
        return before, after

    def result(self) -> TaskResult:
        metric, records = self.metric, self.records
        labelled, count = records is self.against_labels, len(records[0])
        reference, model = map(metric.summary, records)
        before, after = reference(np.ones(count)), model(np.ones(count))
        drop = self._sign * (before - after) + 0.0
        low, high = bootstrap.interval(lambda n: self._sign * (reference(n) - model(n)), count)
        # An event that n samples never show may still have a rate of 3 / n, at 95% confidence.
        high = max(high, drop + min(300 / count, 100) * metric.bounds.all_or_nothing)
        others = [metric.other_figures(side) for side in records]
        threshold = [figures.pop("threshold", None) for figures in others][1]
        agreement, name = self.changes, metric.name
        if metric.bounds.against_float:
            agreement = {"score": self.figures(self.against_float)[1]} | agreement
            name += " against float" * (not labelled)
        return TaskResult(
            name=metric.task,
            metric=name,
            unit=metric.unit,
            higher_is_better=metric.higher_is_better,
            float=before,
            int8=after,
            drop=drop,
            drop_interval=(low, high),
            samples=count,
            labelled=labelled,
            labels_unfit=bool(self.against_labels[0]) and not labelled,
            other_metrics={name: (others[0][name], others[1][name]) for name in others[0]},
            agreement=agreement,
            threshold=threshold,
        )

    def _labels_fit(self) -> bool:
        """A model that scores near chance has nothing to lose, and would pass any gate."""
        scored, chance = self.against_labels[0], self.metric.bounds.chance
        if not scored or chance is None or self.metric.unit not in PERCENTAGES:
            return bool(scored)
        figure = self.metric.summary(scored)(np.ones(len(scored)))
        if not self.metric.higher_is_better:
            figure, chance = 100 - figure, 100 - chance
        return figure > chance + min(chance, _LEAST_SKILL * (100 - chance)) + _LEAST_POINTS
