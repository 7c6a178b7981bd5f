"""Scoring quantized forms of a model against the float one, for the quantizer's searches."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from neutronkit.datasets import Dataset, Sample
from neutronkit.evaluation import bootstrap
from neutronkit.evaluation.closed_loop import Feedback
from neutronkit.evaluation.metric import Metric
from neutronkit.evaluation.output_kinds import output_groups
from neutronkit.evaluation.probe import fast_session
from neutronkit.evaluation.sqnr import decibels
from neutronkit.evaluation.tally import clipped, energies
from neutronkit.evaluation.workload import sessions_that_fit
from neutronkit.graph import Array, Graph, Model
from neutronkit.parallel import map_in_order
from neutronkit.tflite import Session, write_model

_SAMPLES_A_SESSION = 4  # fewer do not pay for loading the model again


class Gain(NamedTuple):
    """How many decibels of `Score.typical` one model has over another, with an interval."""

    db: float
    low: float
    high: float


@dataclass(frozen=True)
class Score:
    signal: Array
    """The energy of the float model's outputs, by sample and by output."""
    noise: Array
    """The energy of the error, likewise."""
    distortion: Array | None = None
    """The metric's own signal and noise, by sample, if it has them."""
    discrete: frozenset[int] = frozenset()
    """The outputs that are indices or sets. Their noise is the share of them that differs."""

    @staticmethod
    def mean(scores: Sequence[Score]) -> Score:
        """Average the noise of several models that were scored on the same samples."""
        measured = [score.distortion for score in scores if score.distortion is not None]
        return replace(
            scores[0],
            noise=np.mean([score.noise for score in scores], axis=0),
            distortion=np.mean(measured, axis=0) if measured else None,
        )

    @property
    def by_output(self) -> list[float]:
        """Each output's SQNR. An output that is always 0 has no signal, and counts as exact."""
        pairs = zip(self.signal.sum(0), self.noise.sum(0), strict=True)
        return [decibels(signal, noise * (signal > 0)) for signal, noise in pairs]

    @property
    def worst(self) -> float:
        """The lowest SQNR. It is NaN if all the outputs are indices or sets."""
        measured = [db for at, db in enumerate(self.by_output) if at not in self.discrete]
        return min(measured, default=math.nan)

    @property
    def typical(self) -> float:
        """A steady figure in decibels, by which to compare two forms of a model.

        It averages the samples' errors, not their squares. Among few samples, one near a decision
        boundary would otherwise settle every comparison.
        """
        return self._typical(np.ones(len(self.signal)))

    @property
    def by_sample(self) -> list[float]:
        """Each sample's noise, with every output counting alike."""
        signal, noise = self._energies()
        totals = signal.sum(0)
        return list((noise / np.where(totals > 0, totals, np.inf)).sum(1).tolist())

    def gain_over(self, other: Score, confidence: float = 0.9) -> Gain:
        """The evidence that this model is better is clear if the gain's `low` is above 0."""
        ends = bootstrap.interval(
            lambda counts: self._typical(counts) - other._typical(counts),
            len(self.signal),
            confidence,
        )
        return Gain(self.typical - other.typical, *ends)

    def _energies(self) -> tuple[Array, Array]:
        if self.distortion is None or not self.distortion[:, 0].any():
            return self.signal, self.noise
        return self.distortion[:, :1], self.distortion[:, 1:]

    def _typical(self, counts: Array) -> float:
        signal, noise = ((np.sqrt(e) * counts[:, None]).sum(0) for e in self._energies())
        pairs = zip(signal, noise, strict=True)
        return float(np.mean([decibels(s**2, n**2 * (s > 0)) for s, n in pairs]))


class Judge:
    """Runs the float model once, and keeps its outputs to score other graphs against."""

    def __init__(self, model: Model, samples: Dataset, metric: Metric | None = None) -> None:
        self._model, self._samples, self._metric = model, samples, metric
        self._expected, self._answers = [], []
        for sample, outputs in _run(model, samples):
            self._expected.append(outputs)
            self._answers.append(metric.answer(outputs, sample) if metric else None)
        self._groups = output_groups(model.main)
        others = (group for group in self._groups if group.kind != "values")
        self._discrete = frozenset(at for group in others for at in group.positions)
        self._ranges = metric.sensitivity.useful_ranges() if metric else {}
        self._signal = np.array([self._energies(row, row)[0] for row in self._expected])

    def score(self, graph: Graph) -> Score:
        metric, noise, distortion = self._metric, [], []
        for at, (sample, outputs) in enumerate(_run(self._model.with_main(graph), self._samples)):
            noise.append(self._noise(at, outputs))
            if metric:
                found = metric.answer(outputs, sample)
                distortion.append(metric.sensitivity.distortion(self._answers[at], found))
        measured = np.array(distortion) if distortion and None not in distortion else None
        return Score(self._signal, np.array(noise), measured, self._discrete)

    def _noise(self, at: int, outputs: Sequence[Array]) -> Array:
        return np.asarray(self._energies(self._expected[at], outputs)[1])

    def _energies(self, expected: Sequence[Array], found: Sequence[Array]) -> Array:
        return energies(self._groups, clipped(expected, self._ranges), clipped(found, self._ranges))


def _run(model: Model, samples: Dataset) -> Iterator[tuple[Sample, list[Array]]]:
    graph, file = model.main, write_model(model)

    def run(session: Session, feedback: Feedback, sample: Sample) -> tuple[Sample, list[Array]]:
        return sample, feedback.run(session, sample)[1]

    count = min(sessions_that_fit(graph, file), 1 + len(samples) // _SAMPLES_A_SESSION)
    sessions = [fast_session(file) for _ in range(1 if samples.states else count)]
    return map_in_order([partial(run, session, Feedback()) for session in sessions], samples)
