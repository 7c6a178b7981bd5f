"""The noise that a range causes in the model's outputs, predicted for each channel of a tensor.

A narrower range rounds more finely and clips more. The largest value in a hundred samples is a
poor guide to the balance: it is far too small for a pooled feature, of which each sample has one,
and too large for a feature map whose peaks lie where nothing depends on them.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from neutronkit.graph import Array
from neutronkit.quantizer.calibrate.profiler import coprime_stride
from neutronkit.quantizer.calibrate.ranges import HUGE, Range
from neutronkit.quantizer.calibrate.survey import wide_rows

_BINS = 48
_DISTANCES = np.maximum(np.arange(_BINS + 1)[:, None] - np.arange(_BINS) - 0.5, 0)
_BEYOND_EDGES = np.array([_DISTANCES, _DISTANCES[:, ::-1]], np.float32)
"""[side, edge, bin]: how far the bin lies beyond the edge, counted from that side."""
_COUNTED = 1 << 18  # values of one tensor in one sample
_LEAST_REACH = 0.2
_REACHES = np.geomspace(_LEAST_REACH, 4, 37)
"""The edges at which the cost of clipping is tabulated, as multiples of a channel's peak."""
_TAIL = 4  # the highest quarter of the samples' peaks shows the shape of the tail
# The weights of two guards against what the gradients of a few samples do not show.
_SEEN_PEAKS = 0.1
_UNSEEN_PEAKS = 0.1
_LEAST_IMPORTANCE = 0.1  # of a typical channel's: the next samples may show other classes
_LEAST_SIZE = 0.25  # of a typical channel's


@dataclass(frozen=True, eq=False)
class Extremes:
    """A row for each sample, and a column for each channel, which is an index of the last axis."""

    lows: Array
    highs: Array
    bounds: Range
    """What the values cannot pass, or their readers do not see beyond."""

    @staticmethod
    def of(samples: Sequence[Array], bounds: Range) -> Extremes:
        lows, highs = np.clip(np.stack(samples, 1), *bounds)
        return Extremes(lows, highs, bounds)

    @cached_property
    def peaks(self) -> Array:
        """How far each channel reached below and above 0, as [side, channel]."""
        return np.stack([-self.lows.min(0), self.highs.max(0)]).clip(min=0)

    def account_for(self, span: Range) -> bool:
        """Whether they are ordinary numbers, and reach most of the way to both ends of a range."""
        missed = max(self.lows.min() - span.low, span.high - self.highs.max())
        return bool(self.peaks.max() < HUGE and missed <= span.width / 2)


@dataclass(frozen=True, eq=False)
class Tally:
    """Sums over the gradients of a tensor. The last axis of each array is the channel."""

    rounding: Array
    """The squared gradients of the values that are rounded. An exact 0 is not."""
    rounded: Array
    """How many of those there are."""
    weight: Array
    """The sum of the samples' weights, by which `rounded` is multiplied."""
    clipping: Array
    """[side, edge, channel]: the squared effect of clipping at each edge of `_BINS` equal bins."""

    @staticmethod
    def of(value: Array, gradient: Array, seen: Extremes) -> Tally | None:
        """For one sample, or None if its gradients are not finite."""
        channels, (below, above) = seen.peaks.shape[1], seen.peaks
        x, g = wide_rows(value), wide_rows(gradient)
        stride = coprime_stride(len(x), max(1, _COUNTED // x.shape[1]))
        live = x[::stride] != 0
        with np.errstate(over="ignore", invalid="ignore"):
            counted = g[::stride] * live
            squares = np.einsum("ij,ij->j", counted, counted)
        rounding, rounded = (
            part.reshape(-1, channels).sum(0, np.float64) * len(x) / len(live)
            for part in (squares, live.sum(0, np.int32))
        )
        # No range will end among the many small values, so only the others are put into bins.
        repeats = x.shape[1] // channels
        large = x > np.tile(above * _LEAST_REACH, repeats)
        if below.any() and seen.bounds.low == -math.inf:
            large |= x < np.tile(-below * _LEAST_REACH, repeats)
        at, step = np.flatnonzero(large), np.maximum(below + above, 1e-20) / _BINS
        channel = at - at // channels * channels  # thrice as fast as NumPy's remainder
        places = x.take(at)
        places += below.take(channel)
        places /= step.take(channel)
        bins = np.clip(places, 0, _BINS - 1, out=places).astype(np.intp)
        bins *= channels
        bins += channel
        sums = np.bincount(bins, g.take(at), _BINS * channels).reshape(_BINS, -1)
        # Clipped neighbours all err the same way, so their effects add up before they are squared.
        with np.errstate(over="ignore", invalid="ignore"):
            effects = _BEYOND_EDGES @ np.multiply(sums, step, dtype=np.float32)
            effects *= effects
            is_finite = np.isfinite(rounding.sum() + effects.max())
        return Tally(rounding, rounded, np.ones(1), effects) if is_finite else None

    def added_to(self, total: Tally | None, weight: float) -> Tally:
        parts = [float(weight) * part for part in vars(self).values()]
        if total is not None:
            for part, earlier in zip(parts, vars(total).values(), strict=True):
                part += earlier
        return Tally(*parts)


class ChannelNoise:
    def __init__(self, seen: Extremes, tally: Tally) -> None:
        self.peaks, self.bounds = seen.peaks, seen.bounds
        self.importance: Array = np.maximum(tally.rounding, _least_importance(seen, tally))
        """The noise in the outputs for each unit of variance in all the values of a channel."""
        each = self.importance / np.maximum(tally.rounded / tally.weight, 1)
        self._clipping = [
            _clipping_table(np.maximum(side, 0), effects, self.peaks.sum(0), each)
            for side, effects in zip((-seen.lows, seen.highs), tally.clipping, strict=True)
        ]

    def unrounded(self) -> ChannelNoise:
        """For a float copy of the tensor, which no range affects."""
        twin = copy(self)
        twin.importance, twin.peaks = self.importance * 0, self.peaks * 0
        return twin

    def cost(self, below: Array, above: Array, levels: int) -> Array:
        """The noise from each channel if its range is -below..above, each [..., channel]."""
        rounding = self.importance * ((below + above) / levels) ** 2 / 12
        return np.asarray(rounding + self._clipped(0, below) + self._clipped(1, above))

    def _clipped(self, side: int, edges: Array) -> Array | float:
        peaks = self.peaks[side]
        if not peaks.any():
            return 0.0
        ratio = np.maximum(edges / np.where(peaks > 0, peaks, 1), 1e-9)
        places = np.log(ratio / _REACHES[0]) / np.log(_REACHES[1] / _REACHES[0])
        cost = np.where(places < 0, np.inf, _interpolated(self._clipping[side], places))
        return np.where((edges < abs(self.bounds[side]) * 0.999) & (peaks > 0), cost, 0)


def _least_importance(seen: Extremes, tally: Tally) -> Array:
    """Measured against its channel's size, importance is comparable between channels.

    That does not hold for one that weight decay has all but removed. It is small as nothing needs
    it, and must not set the range of all the others.
    """
    sizes = seen.peaks.sum(0).astype(np.float64)
    alive = sizes > 0
    if not alive.any():
        return np.zeros(len(sizes))
    typical = np.median(tally.rounding[alive] * sizes[alive] ** 2)
    counted = np.maximum(sizes, _LEAST_SIZE * np.median(sizes[alive]))
    return np.asarray(alive * _LEAST_IMPORTANCE * typical / counted**2)


def _clipping_table(peaks: Array, effects: Array, widths: Array, importance: Array) -> Array:
    """The cost of clipping one side at each of `_REACHES`. `peaks` is [sample, channel]."""
    top = peaks.max(0).astype(np.float64)
    edges = top * _REACHES[:, None]
    effects = np.maximum.accumulate(effects, dtype=np.float64)

    def measured(at: Array) -> Array:
        return _interpolated(effects, (top - at) / np.maximum(widths, 1e-20) * _BINS)

    def excess(at: Array) -> Array:
        return np.asarray(np.square(np.maximum(peaks - at[..., None, :], 0)).mean(-2))

    # Peaks may matter much more than a typical value does, as they do ahead of a MAX_POOL_2D.
    middle = np.median(peaks, axis=0)
    emphasis = measured(middle[None]).sum() / (importance @ excess(middle) or np.inf)
    unseen = _unseen_excess(peaks, edges) * max(emphasis, 1) * _UNSEEN_PEAKS
    # Whatever the gradients say, each sample's peak counts a little.
    prior = _SEEN_PEAKS * excess(edges)
    return np.asarray(measured(edges) + importance * (unseen + prior))


def _unseen_excess(peaks: Array, edges: Array) -> Array:
    """The mean square that an edge cuts off a new sample's peak, if the tail is exponential."""
    count = max(1, len(peaks) // _TAIL)
    top = np.sort(peaks, axis=0)[-count - 1 :].astype(np.float64)
    lengths = (top[1:] - top[0]).sum(0) / count
    # A few samples say little about one channel's tail, and more about all channels' together.
    usual = top[-1] * np.mean(lengths[top[-1] > 0] / top[-1][top[-1] > 0]) if top.any() else 0
    lengths = np.maximum((count * lengths + 4 * usual) / (count + 4) * (1 + 1 / count), 1e-30)
    decay = np.exp(-np.maximum(edges - top[0], 0) / lengths)
    return np.asarray(2 * count / len(peaks) * lengths**2 * decay)


def _interpolated(table: Array, places: Array) -> Array:
    """Each column of a table at fractional rows, which are [..., column]."""
    places = np.clip(places, 0, len(table) - 1)
    first, columns = np.minimum(places.astype(np.intp), len(table) - 2), np.arange(table.shape[1])
    share = places - first
    return np.asarray(table[first, columns] * (1 - share) + table[first + 1, columns] * share)
