"""Each sample's extremes in every channel. Profiling takes them on its way, if there is room."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from neutronkit.datasets import Dataset, Sample
from neutronkit.graph import Array, Graph, Model, Op, Tensor
from neutronkit.progress import track
from neutronkit.quantizer.calibrate.saturation import selects
from neutronkit.quantizer.calibrate.scan import Values, scan
from neutronkit.quantizer.float_model import computed
from neutronkit.tflite.quant_rules import QUANT_RULES

_MOST_CHANNELS = 4096  # a longer last axis is taken as one channel
# An unrolled recurrent network has thousands of small tensors. Each would take as long as a
# feature map, and a few samples say little about its range.
_MANY_TENSORS = 500
_SMALL_TENSOR = 1024
_MOST_BYTES, _ARRAY_BYTES = 64_000_000, 200


class Sighting(NamedTuple):
    """What one sample shows."""

    extremes: dict[Tensor, Array]
    """The lowest and the highest values, as [2, channel]."""
    energies: list[float]
    """Of the tensors that end a path."""


class Survey:
    def __init__(self, graph: Graph) -> None:
        rounded = [t for op in graph.ops if _rounds(op) for t in computed(op.outputs) if t.rank]
        least = _SMALL_TENSOR if len(rounded) > _MANY_TENSORS else 0
        self.tensors = [tensor for tensor in rounded if tensor.size >= least]
        self.ends, self._ops = _path_ends(graph), list(graph.ops)
        self.known: dict[Callable[[], Sample], Sighting] = {}
        """By the sample's loader."""

    def is_of(self, graph: Graph) -> bool:
        return graph.ops == self._ops

    def has_room_for(self, samples: Dataset) -> bool:
        each = sum(_ARRAY_BYTES + 8 * min(t.shape[-1], _MOST_CHANNELS) for t in self.tensors)
        return each * len(samples) <= _MOST_BYTES

    def sighting(self, values: Values) -> Sighting:
        extremes = {t: _extremes(values[t]) for t in self.tensors if is_whole(values, t)}
        ends = (values.get(tensor, np.zeros(1)).astype(np.float64) for tensor in self.ends)
        finite = (np.nan_to_num(end, posinf=0, neginf=0) for end in ends)
        return Sighting(extremes, [float(np.square(end).sum()) for end in finite])

    def sightings(self, model: Model, samples: Dataset) -> list[Sighting]:
        """Only the samples that are not known yet are run."""
        new = samples.subset(at for at, x in enumerate(samples.loaders) if x not in self.known)
        if len(new):
            watched = list(dict.fromkeys([*self.tensors, *self.ends]))
            tracked = track(new, "Measuring channels")
            found = scan(model, watched, tracked, lambda _at, _sample, x: self.sighting(x))
            self.known |= zip(new.loaders, found, strict=True)
        return [self.known[loader] for loader in samples.loaders]


def is_whole(values: Values, tensor: Tensor) -> bool:
    return tensor in values and values[tensor].shape == tensor.shape


def _rows(value: Array) -> Array:
    return value.reshape(-1, value.shape[-1] if value.shape[-1] <= _MOST_CHANNELS else 1)


def wide_rows(value: Array) -> Array:
    """Several rows of channels in one, as NumPy is far faster on long rows than on short ones."""
    rows = _rows(value)
    together = math.gcd(len(rows), max(1, 512 >> rows.shape[1].bit_length() - 1))
    return rows.reshape(-1, rows.shape[1] * together)


def _extremes(value: Array) -> Array:
    wide, channels = wide_rows(value), _rows(value).shape[1]
    low, high = (ends.reshape(-1, channels) for ends in (wide.min(0), wide.max(0)))
    return np.stack([low.min(0), high.max(0)])


def _rounds(op: Op) -> bool:
    """Whether it rounds its results to a scale that we choose."""
    return op.kind in QUANT_RULES and not QUANT_RULES[op.kind].fixed and not selects(op)


def _path_ends(graph: Graph) -> list[Tensor]:
    """The float outputs, and the tensors from which indices or conditions are computed."""
    deciding = [op for op in graph.ops if computed(op.outputs) != op.outputs and op.kind != "SHAPE"]
    return list(
        dict.fromkeys(computed([*graph.outputs, *(t for op in deciding for t in op.inputs)]))
    )
