"""Scoring quantized forms of a model against the float one, for the quantizer's searches."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from neutronkit.datasets import Dataset, Sample
from neutronkit.datasets.media.spool import Spool
from neutronkit.evaluation import bootstrap
from neutronkit.evaluation.channels import channel_moments
from neutronkit.evaluation.closed_loop import Feedback
from neutronkit.evaluation.metric import Metric
from neutronkit.evaluation.output_kinds import output_groups
from neutronkit.evaluation.probe import fast_session
from neutronkit.evaluation.sqnr import decibels
from neutronkit.evaluation.tally import clipped, energies
from neutronkit.evaluation.workload import sessions_that_fit, threads_each
from neutronkit.graph import Array, Graph, Model
from neutronkit.parallel import map_in_order
from neutronkit.tflite import Session, write_model

_FEWEST_TO_STOP = 4

Results = Iterable[tuple[Sample, Sequence[Array]]]
"""Each sample with a model's outputs, as real values."""


class Gain(NamedTuple):
    """How many decibels of `Score.typical` one model has over another, with an interval."""

    db: float
    low: float
    high: float


@dataclass(frozen=True)
class Score:
    signal: Array
    """The energy of what the user reads, by sample and by part of the outputs."""
    noise: Array
    """The energy of its error, likewise."""
    worst: float
    """The plain SQNR of the worst output. It is NaN if all the outputs are indices or sets."""

    @staticmethod
    def mean(scores: Sequence[Score]) -> Score:
        """Average the noise of several models that were scored on the same samples."""
        return replace(scores[0], noise=np.mean([score.noise for score in scores], axis=0))

    @cached_property
    def typical(self) -> float:
        """A steady figure in decibels, by which to compare two forms of a model.

        It averages the samples' errors, not their squares. Among few samples, one near a decision
        boundary would otherwise settle every comparison.
        """
        return self._typical(np.ones(len(self.signal)))

    @property
    def by_sample(self) -> list[float]:
        """Each sample's noise, with every part counting alike."""
        totals = self.signal.sum(0)
        return list((self.noise / np.where(totals > 0, totals, np.inf)).sum(1).tolist())

    def gain_over(self, other: Score, confidence: float = 0.9) -> Gain:
        """The evidence that this model is better is clear if the gain's `low` is above 0."""
        ends = bootstrap.interval(
            lambda counts: self._typical(counts) - other._typical(counts),
            len(self.signal),
            confidence,
        )
        return Gain(self.typical - other.typical, *ends)

    def _typical(self, counts: Array) -> float:
        signal, noise = (counts @ np.sqrt(energy) for energy in (self.signal, self.noise))
        return float(np.mean(list(map(_sqnr, signal**2, noise**2))))


def _sqnr(signal: float, noise: float) -> float:
    """An output that is always 0 has no signal, and counts as exact."""
    return decibels(signal, noise * (signal > 0))


class Reference:
    """A float model's outputs on some samples, to score other outputs against.

    The task says which errors count. Without one, each channel is set against its own variation.
    """

    def __init__(self, graph: Graph, results: Results, metric: Metric | None) -> None:
        self._metric, self._groups = metric, output_groups(graph)
        self._ranges = metric.sensitivity.useful_ranges() if metric else {}
        self._outputs, self._answers, spool = [], [], Spool()
        for sample, outputs in results:
            self._outputs.append(list(map(spool.put_away, clipped(outputs, self._ranges))))
            self._answers.append(metric and metric.reference_answer(outputs, sample))
        self._values = [at for g in self._groups if g.kind == "values" for at in g.positions]
        moments = channel_moments(graph, map(self._expected, range(len(self._outputs))))
        self.moments = {at: moments[at] for at in self._values if at in moments}
        """The mean and deviation of each channel, for the outputs that have a few."""

    def score(self, results: Results) -> Score:
        plain, by_channel, by_task = [], [], []
        for at, (sample, outputs) in enumerate(results):
            pair = self._expected(at), clipped(outputs, self._ranges)
            plain.append(energies(self._groups, *pair))
            if self.moments:
                by_channel.append(energies(self._groups, *map(self._standardized, pair)))
            if metric := self._metric:
                answer = metric.reference_answer(outputs, sample)
                by_task.append(metric.sensitivity.distortion(self._answers[at], answer))
        signal, noise = np.sum(plain, axis=0)[:, self._values]
        rows = np.array(by_channel or plain)
        if None not in by_task and any(found and found[0] for found in by_task):
            rows = np.array(by_task)[..., None]
        return Score(rows[:, 0], rows[:, 1], min(map(_sqnr, signal, noise), default=math.nan))

    def _expected(self, at: int) -> list[Array]:
        return [read() for read in self._outputs[at]]

    def _standardized(self, outputs: Sequence[Array]) -> list[Array]:
        scaled = {at: (outputs[at] - mean) / size for at, (mean, size) in self.moments.items()}
        return [scaled.get(at, values) for at, values in enumerate(outputs)]


class Judge:
    """Runs the float model once, and keeps its outputs to score other graphs against."""

    def __init__(self, model: Model, samples: Dataset, metric: Metric | None = None) -> None:
        self._model, self._samples = model, samples
        self.reference = Reference(model.main, _run(model, samples), metric)

    def score(self, graph: Graph, rival: Score | None = None, margin_db: float = 0.0) -> Score:
        """It stops early if the first samples fall short of a rival by more than the margin.

        The score is then the rival's, with the loss that those samples showed.
        """
        results = _run(self._model.with_main(graph), self._samples)
        first = list(islice(results, max(len(self._samples) // 4, _FEWEST_TO_STOP)))
        if rival and len(first) < len(self._samples):
            ours, count = self.reference.score(first), len(first)
            theirs = replace(rival, signal=rival.signal[:count], noise=rival.noise[:count])
            loss_db = theirs.typical - ours.typical
            if loss_db > margin_db and np.array_equal(ours.signal, theirs.signal):
                return Score(rival.signal, rival.noise * 10 ** (loss_db / 10), ours.worst)
        return self.reference.score(chain(first, results))


def _run(model: Model, samples: Dataset) -> Iterator[tuple[Sample, list[Array]]]:
    graph, file = model.main, write_model(model)

    def run(session: Session, feedback: Feedback, sample: Sample) -> tuple[Sample, list[Array]]:
        return sample, feedback.run(session, sample)[1]

    count = sessions_that_fit(graph, samples)
    sessions = [fast_session(file, threads=threads_each(graph, count)) for _ in range(count)]
    return map_in_order([partial(run, session, Feedback()) for session in sessions], samples)
