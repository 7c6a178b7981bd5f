"""The error of each output, summed over the samples."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from neutronkit.evaluation.agreement import Agreement, agreement
from neutronkit.evaluation.output_kinds import OutputGroup
from neutronkit.evaluation.results import ChannelError, OutputError
from neutronkit.evaluation.sqnr import IDENTICAL, decibels, difference, energy
from neutronkit.graph import Array, Tensor

_COLLAPSED_DB = 6.0  # the error is half the size of the signal
_STANDS_OUT_DB = 10.0
_MAX_CHANNELS = 4096
_SIGNIFICANT = 0.01  # a smaller peak, such as that of a class which no sample shows, tells nothing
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

    def __init__(self, group: OutputGroup, outputs: Sequence[Tensor]) -> None:
        (self._position,) = group.positions
        output = self._output = outputs[self._position]
        self._signal = self._noise = self._max_error = 0.0
        self._samples = 0
        self._sum = np.zeros(output.shape)
        # Signal, noise and peak of each index. Whether channels come first or last is not known.
        sizes = enumerate(output.shape)
        self._channels = {axis: np.zeros((3, n)) for axis, n in sizes if 1 < n <= _MAX_CHANNELS}

    def add(self, expected: Sequence[Array], found: Sequence[Array]) -> float:
        """The sample's noise, relative to its signal."""
        signal, error = difference(expected[self._position], found[self._position])
        power, noise = energy(signal), energy(error)
        self._signal, self._noise = self._signal + power, self._noise + noise
        self._max_error = max(self._max_error, float(np.abs(error).max(initial=0)))
        if signal.shape == self._output.shape and signal.size:
            self._sum += signal
            self._samples += 1
            self._add_channels(signal, error)
        return noise / (power or 1)

    def _add_channels(self, signal: Array, error: Array) -> None:
        squares = np.square(signal), np.square(error)
        for axis, sums in self._channels.items():
            others = tuple(at for at in range(signal.ndim) if at != axis)
            sums[:2] += squares[0].sum(others), squares[1].sum(others)
            sums[2] = np.maximum(sums[2], np.sqrt(squares[0].max(others)))

    def results(self) -> dict[int, OutputError]:
        sqnr = decibels(self._signal, self._noise)
        limit = min(_COLLAPSED_DB, sqnr - _STANDS_OUT_DB)
        collapsed = [
            ChannelError(axis, index, decibels(signal, noise))
            for axis, sums in self._channels.items()
            for index, (signal, noise, peak) in enumerate(sums.T.tolist())
            if peak > _SIGNIFICANT * min(1, sums[2].max()) and decibels(signal, noise) < limit
        ]
        error = OutputError(
            self._output.name,
            sqnr,
            self._max_error,
            tuple(collapsed),
            shape=self._output.shape,
            variation_db=self._variation_db(),
        )
        return {self._position: error}

    def _variation_db(self) -> float | None:
        if self._samples < _FEWEST_TO_VARY:
            return None
        varying = self._signal - energy(self._sum) / self._samples
        return decibels(varying, self._noise) if varying > 1e-10 * self._signal else None


class AgreementTally:
    """For an output of indices, or for the outputs that together hold a set."""

    def __init__(self, group: OutputGroup, outputs: Sequence[Tensor]) -> None:
        self._group, self._outputs = group, outputs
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
