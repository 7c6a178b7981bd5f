"""The error of each output, summed over the samples."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from neutronkit.evaluation.agreement import Agreement, agreement
from neutronkit.evaluation.channels import Channels
from neutronkit.evaluation.output_kinds import OutputGroup
from neutronkit.evaluation.results import OutputError
from neutronkit.evaluation.sqnr import IDENTICAL, decibels, difference, energy
from neutronkit.graph import Array, Graph, Links

_FEWEST_TO_VARY = 4


def clipped(outputs: Sequence[Array], ranges: Mapping[int, tuple[float, float]]) -> list[Array]:
    """What the task never reads is no error, and the quantizer is free to cut it off."""
    return [np.clip(x, *ranges[at]) if at in ranges else x for at, x in enumerate(outputs)]


def energies(
    groups: Sequence[OutputGroup], expected: Sequence[Array], found: Sequence[Array]
) -> Array:
    """One sample's signal and noise, by output.

    Indices and sets have a signal of 1, and as noise the share of them that differs.
    """
    result = np.zeros((2, len(expected)))
    for group in groups:
        for at in group.positions:
            if group.kind == "values":
                result[:, at] = [energy(part) for part in difference(expected[at], found[at])]
            else:
                result[:, at] = 1, 1 - agreement(group, expected, found).share
    return result


class ValueTally:
    """For an output of real values."""

    def __init__(self, group: OutputGroup, graph: Graph) -> None:
        (self._position,) = group.positions
        output = self._output = graph.outputs[self._position]
        self._signal = self._noise = self._max_error = 0.0
        self._samples = 0
        self._sum = np.zeros(output.shape)
        self._channels = Channels(output, Links(graph))

    def add(self, expected: Sequence[Array], found: Sequence[Array]) -> float:
        """The sample's noise, relative to its signal."""
        signal, error = difference(expected[self._position], found[self._position])
        power, noise = energy(signal), energy(error)
        self._signal, self._noise = self._signal + power, self._noise + noise
        self._max_error = max(self._max_error, float(np.abs(error).max(initial=0)))
        if signal.shape == self._output.shape and signal.size:
            self._sum += signal
            self._samples += 1
            self._channels.add(signal, error)
        return noise / (power or 1)

    def results(self) -> dict[int, OutputError]:
        varying = self._signal - energy(self._sum) / max(self._samples, 1)
        is_known, is_constant = self._samples >= _FEWEST_TO_VARY, varying <= 1e-13 * self._signal
        channel_db, collapsed = self._channels.errors()
        error = OutputError(
            self._output.name,
            decibels(self._signal, self._noise),
            self._max_error,
            collapsed,
            shape=self._output.shape,
            channels=self._channels.size,
            channel_db=channel_db,
            variation_db=decibels(varying, self._noise) if is_known and not is_constant else None,
            is_constant=is_known and is_constant,
        )
        return {self._position: error}


class AgreementTally:
    """For an output of indices, or for the outputs that together hold a set."""

    def __init__(self, group: OutputGroup, graph: Graph) -> None:
        self._group, self._outputs = group, graph.outputs
        self._total = Agreement(0, 0)
        self._max_errors = dict.fromkeys(group.positions, 0.0)

    def add(self, expected: Sequence[Array], found: Sequence[Array]) -> float:
        """The share of the sample that differs."""
        now = agreement(self._group, expected, found)
        self._total = Agreement(self._total.same + now.same, self._total.total + now.total)
        for at, before in self._max_errors.items():
            error = difference(expected[at], found[at])[1]
            self._max_errors[at] = max(before, float(np.abs(error).max(initial=0)))
        return 1 - now.share

    def results(self) -> dict[int, OutputError]:
        share = self._total.share
        return {
            at: OutputError(
                self._outputs[at].name,
                IDENTICAL if largest == 0 and share == 1 else math.nan,
                largest,
                kind=self._group.kind,
                agreement=share,
                shape=self._outputs[at].shape,
            )
            for at, largest in self._max_errors.items()
        }
