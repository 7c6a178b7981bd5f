"""The distribution of a tensor's values, gathered in one pass and in constant memory."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from neutronkit.graph import Array

_FINE_BINS = 4096
_BATCH = 2048  # values wait until there are this many, as counting has a fixed cost


@dataclass(frozen=True, eq=False)
class Histogram:
    """Counts in equal bins from `low` to `high`, the exact extremes. There may be no bins."""

    low: float
    high: float
    counts: Array

    @property
    def edges(self) -> Array:
        return np.linspace(self.low, self.high, len(self.counts) + 1)

    def quantile(self, share: float) -> float:
        """The value below which this share of all values lies."""
        cumulative = _cumulative(self.counts)
        return float(np.interp(share * cumulative[-1], cumulative, self.edges))


def merge(parts: Sequence[Histogram]) -> Histogram:
    if len(parts) == 1:
        return parts[0]
    low, high = min(part.low for part in parts), max(part.high for part in parts)
    sizes = [len(part.counts) for part in parts]
    if min(sizes) == 0:
        return Histogram(low, high, np.zeros(0))
    edges = np.linspace(low, high, max(sizes) + 1)
    return Histogram(low, high, np.sum([_rebin(p.edges, p.counts, edges) for p in parts], axis=0))


def _cumulative(counts: Array) -> Array:
    return np.concatenate([[0.0], np.cumsum(counts)])


def _rebin(edges: Array, counts: Array, new_edges: Array) -> Array:
    """Share each count out evenly over its bin. The total stays the same."""
    cumulative = _cumulative(counts)
    below = np.round(np.interp(new_edges, edges, cumulative))
    below[0], below[-1] = 0, cumulative[-1]
    return np.diff(below)


class Accumulator:
    """Counts values whose range is not known beforehand.

    Bins lie on a grid whose step is a power of two. When the range grows, whole bins join, so
    no count is ever smeared.
    """

    def __init__(self) -> None:
        self.low, self.high = math.inf, -math.inf
        self._counts = np.zeros(_FINE_BINS)
        self._step = 0.0
        self._first = 0  # the first bin starts at `_first * _step`
        self._waiting: list[Array] = []
        self._waiting_size, self._weight = 0, 1.0

    def add(self, values: Array, low: float, high: float, weight: float = 1.0) -> None:
        """Count finite values, each `weight` times. They stand for data from `low` to `high`."""
        if low < self.low or high > self.high:
            self._widen(min(low, self.low), max(high, self.high))
        if weight != self._weight:
            self._count_waiting()
        self._waiting.append(values)
        self._waiting_size, self._weight = self._waiting_size + values.size, weight
        if self._waiting_size >= _BATCH:
            self._count_waiting()

    def _count_waiting(self) -> None:
        if not self._waiting:
            return
        places = np.concatenate(self._waiting, dtype=np.float64)
        places *= 1 / self._step
        places -= self._first
        self._counts += np.bincount(places.astype(np.intp), minlength=_FINE_BINS) * self._weight
        self._waiting, self._waiting_size = [], 0

    def _widen(self, low: float, high: float) -> None:
        span = max(high - low, max(-low, high) * 2**-20, 2**-100)
        step = max(self._step, 2.0 ** math.ceil(math.log2(span / (_FINE_BINS - 2))))
        first = math.floor(low / step)
        if self._step and (step, first) != (self._step, self._first):
            (used,) = np.nonzero(self._counts)
            places = np.floor((used + self._first) * (self._step / step)).astype(np.intp) - first
            self._counts = np.bincount(places, self._counts[used], _FINE_BINS).astype(np.float64)
        self.low, self.high, self._step, self._first = low, high, step, first

    def histogram(self, bins: int) -> Histogram:
        if not self._step:
            return Histogram(0.0, 0.0, np.zeros(bins))
        self._count_waiting()
        fine = np.clip((self._first + np.arange(_FINE_BINS + 1)) * self._step, self.low, self.high)
        edges = np.linspace(self.low, self.high, bins + 1)
        return Histogram(self.low, self.high, _rebin(fine, np.round(self._counts, 6), edges))
