"""Measuring quantized forms of a model: each runs in LiteRT beside the float one."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from neutronkit.datasets import Dataset, Sample
from neutronkit.evaluation.probe import fast_session
from neutronkit.evaluation.sqnr import decibels, difference, energy, real_values, stored_values
from neutronkit.graph import Array, Graph, Model
from neutronkit.tflite import write_model


@dataclass(frozen=True)
class Score:
    """Energies, by sample and by output."""

    signal: Array
    noise: Array

    @property
    def by_output(self) -> list[float]:
        """An output that is always 0 has no signal to measure against."""
        pairs = zip(self.signal.sum(0), self.noise.sum(0), strict=True)
        return [decibels(signal, noise * (signal > 0)) for signal, noise in pairs]

    @property
    def worst(self) -> float:
        return min(self.by_output)

    @property
    def typical(self) -> float:
        """Like the mean SQNR of the outputs, but averaging the samples' errors, not their squares.

        Among few samples, one near a decision boundary would otherwise settle every comparison.
        """
        pairs = zip(np.sqrt(self.signal).sum(0), np.sqrt(self.noise).sum(0), strict=True)
        return float(np.mean([decibels(s**2, n**2 * (s > 0)) for s, n in pairs]))

    @property
    def by_sample(self) -> list[float]:
        """Each sample's noise, with every output counting alike."""
        totals = self.signal.sum(0)
        return list((self.noise / np.where(totals > 0, totals, np.inf)).sum(1).tolist())


class Judge:
    def __init__(self, model: Model, samples: Dataset) -> None:
        self._model, self._samples = model, samples
        self._expected = list(_outputs(model, samples))
        self._signal = np.array(
            [[energy(difference(value, value)[0]) for value in row] for row in self._expected]
        )

    def score(self, graph: Graph) -> Score:
        return Score(self._signal, np.array(list(self._noise(graph))))

    def reaches(self, graph: Graph, sqnr: float) -> bool:
        """Whether every output has this SQNR. It stops at the sample that settles a failure."""
        signal = self._signal.sum(0)
        allowed = np.where(signal > 0, signal / 10 ** (sqnr / 10), np.inf)
        for noise in self._noise(graph):
            allowed -= noise
            if (allowed < 0).any():
                return False
        return True

    def _noise(self, graph: Graph) -> Iterator[list[float]]:
        actual = _outputs(self._model.with_main(graph), self._samples)
        for wanted, found in zip(self._expected, actual, strict=True):
            yield [energy(difference(*pair)[1]) for pair in zip(wanted, found, strict=True)]


def _outputs(model: Model, samples: Iterable[Sample]) -> Iterator[list[Array]]:
    graph, session = model.main, fast_session(write_model(model))
    for sample in samples:
        session.reset()
        values = session.run(stored_values(graph.inputs, sample.arrays))
        yield [real_values(*pair) for pair in zip(graph.outputs, values, strict=True)]
