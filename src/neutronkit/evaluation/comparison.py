"""Comparing the outputs of two models, sample by sample."""

from dataclasses import dataclass

import numpy as np

from neutronkit.datasets import Dataset, Sample
from neutronkit.errors import NeutronKitError
from neutronkit.evaluation.results import ChannelError, OutputError
from neutronkit.evaluation.sampling import is_finite, spoiled_warning
from neutronkit.evaluation.sqnr import decibels, difference, energy, real_values, stored_values
from neutronkit.graph import Array, Tensor
from neutronkit.progress import track
from neutronkit.tflite import Session

_COLLAPSED_DB = 6.0  # the error is half the size of the signal
_STANDS_OUT_DB = 10.0
_MAX_CHANNELS = 4096
_SIGNIFICANT = 0.01  # a smaller peak, such as that of a class which no sample shows, tells nothing


@dataclass(frozen=True)
class Comparison:
    outputs: tuple[OutputError, ...]
    losses: list[float]
    """Each sample's error. It is -1 for one that was left out."""
    accuracies: tuple[float, float] | None
    warnings: tuple[str, ...]


def pair_ports(ours: list[Tensor], theirs: list[Tensor], what: str, names: str) -> list[int]:
    """For each of our inputs or outputs, the position of theirs: by name, or else by order."""
    positions = {tensor.name: at for at, tensor in enumerate(theirs)}
    by_name = len(positions) == len(theirs) and set(positions) == {t.name for t in ours}
    order = [positions[t.name] for t in ours] if by_name else list(range(len(theirs)))
    if [_squeezed(t) for t in ours] != [_squeezed(theirs[at]) for at in order]:
        shapes = [", ".join(str(list(t.shape)) for t in side) for side in (ours, theirs)]
        raise NeutronKitError(
            f"{names} cannot be compared: the {what} of one are {shapes[0]}, and those of the "
            f"other {shapes[1]}. Give two forms of one model, in the same layout."
        )
    return order


def _squeezed(tensor: Tensor) -> list[int]:
    return [size for size in tensor.shape if size != 1]


def compare(reference: Session, other: Session, dataset: Dataset, names: str) -> Comparison:
    feeding = pair_ports(other.inputs, reference.inputs, "inputs", names)
    reading = pair_ports(reference.outputs, other.outputs, "outputs", names)
    tallies = [_Tally(tensor) for tensor in reference.outputs]
    losses, hits, spoiled = [], [], []
    for sample in track(dataset, "Evaluating"):
        if not is_finite(sample):
            losses.append(-1.0)
            spoiled.append(sample.name)
            continue
        expected = _run(reference, sample, reference.inputs, list(range(len(feeding))))
        found = _run(other, sample, reference.inputs, feeding)
        actual = [found[at] for at in reading]
        losses.append(sum(t.add(*pair) for t, *pair in zip(tallies, expected, actual, strict=True)))
        if sample.label is not None and _classifies(reference.outputs[0]):
            hits.append([_predicted(values[0]) == sample.label for values in (expected, actual)])
    warnings = spoiled_warning(spoiled, len(dataset))
    accuracy = np.mean(hits, axis=0).tolist() if hits else None
    outputs = tuple(tally.result() for tally in tallies)
    return Comparison(outputs, losses, accuracy and (accuracy[0], accuracy[1]), warnings)


def _run(session: Session, sample: Sample, ports: list[Tensor], order: list[int]) -> list[Array]:
    arrays = [
        sample.arrays[at]
        if (ports[at].dtype, ports[at].quant) == (tensor.dtype, tensor.quant)
        else real_values(ports[at], sample.arrays[at])
        for tensor, at in zip(session.inputs, order, strict=True)
    ]
    pairs = zip(session.inputs, stored_values(session.inputs, arrays), strict=True)
    session.reset()
    values = session.run([array.astype(t.dtype).reshape(t.shape) for t, array in pairs])
    return [real_values(*pair) for pair in zip(session.outputs, values, strict=True)]


def _classifies(output: Tensor) -> bool:
    return len(_squeezed(output)) <= 1


def _predicted(values: Array) -> int:
    """The class, from scores, from one score for class 1, or from the index itself."""
    if values.size > 1:
        return int(values.argmax())
    return int(values.item() > 0.5) if values.dtype.kind == "f" else int(values.item())


class _Tally:
    def __init__(self, output: Tensor) -> None:
        self._output = output
        self._signal = self._noise = self._max_error = 0.0
        self._agreeing = self._rows = 0
        self._axes = [axis for axis, size in enumerate(output.shape) if size > 1]
        # Signal, noise and peak of each index. Whether channels come first or last is not known.
        sizes = {axis: output.shape[axis] for axis in self._axes}
        self._channels = {a: np.zeros((3, n)) for a, n in sizes.items() if n <= _MAX_CHANNELS}

    def add(self, expected: Array, actual: Array) -> float:
        """The sample's noise, relative to its signal."""
        signal, error = difference(expected, actual)
        power, noise = energy(signal), energy(error)
        self._signal, self._noise = self._signal + power, self._noise + noise
        self._max_error = max(self._max_error, float(np.abs(error).max(initial=0)))
        if signal.shape == self._output.shape and signal.size:
            self._add_channels(signal, error)
        return noise / (power or 1)

    def _add_channels(self, signal: Array, error: Array) -> None:
        for axis, sums in self._channels.items():
            others = tuple(at for at in range(signal.ndim) if at != axis)
            sums[:2] += np.square(signal).sum(others), np.square(error).sum(others)
            sums[2] = np.maximum(sums[2], np.abs(signal).max(others))
        if self._axes:
            same = signal.argmax(self._axes[-1]) == (signal + error).argmax(self._axes[-1])
            self._agreeing, self._rows = self._agreeing + int(same.sum()), self._rows + same.size

    def result(self) -> OutputError:
        sqnr = decibels(self._signal, self._noise)
        agreement = self._agreeing / self._rows if self._rows else None
        limit = min(_COLLAPSED_DB, sqnr - _STANDS_OUT_DB)
        collapsed = [
            ChannelError(axis, index, decibels(signal, noise))
            for axis, sums in self._channels.items()
            for index, (signal, noise, peak) in enumerate(sums.T.tolist())
            if peak > _SIGNIFICANT * min(1, sums[2].max()) and decibels(signal, noise) < limit
        ]
        return OutputError(self._output.name, sqnr, self._max_error, agreement, tuple(collapsed))
