"""How far a range should reach: the balance between rounding inside it and clipping beyond it.

The largest value in a hundred samples is a poor guide. It is far too small for a pooled feature,
of which each sample has one, and too large for a feature map with a million values.
"""

from functools import reduce

import numpy as np

from neutronkit.graph import Array
from neutronkit.quantizer.algorithms.statistics import Channels
from neutronkit.quantizer.calibrate.ranges import EVERYTHING, ZERO, Range, Ranges
from neutronkit.quantizer.calibrate.saturation import CLAMPS, narrowed, shares_scale
from neutronkit.quantizer.float_model import computed, real
from neutronkit.quantizer.plan import Plan

_TAIL = 4  # the highest quarter of the samples shows the shape of the tail
_CANDIDATES = np.geomspace(0.25, 4, 33, dtype=np.float32)[:, None]


def hard_bounds(plan: Plan) -> Ranges:
    """For each tensor, the limits that its values cannot pass or that its readers do not see."""
    bounds = dict.fromkeys(plan.observed, EVERYTHING)
    for op in plan.graph.ops:
        for tensor in computed(op.outputs):
            inherited = [bounds.get(source, EVERYTHING) for source in real(op.inputs)]
            span = reduce(Range.union, inherited, ZERO) if shares_scale(op) else EVERYTHING
            activation = op.kind if op.kind in CLAMPS else op.activation
            bounds[tensor] = span.within(CLAMPS.get(activation, EVERYTHING))
    return narrowed(plan.graph, bounds, plan.precisions)


def channel_reaches(seen: Channels, bounds: Range, levels: int) -> tuple[Array, Array]:
    """For each channel on its own, how far below and above 0 its range should go."""
    return _reaches(seen, np.ones(1, np.float32), bounds, levels, together=False)


def tensor_range(seen: Channels, gains: Array, bounds: Range, levels: int) -> Range:
    """The one range that serves all channels best, each multiplied by its gain."""
    below, above = _reaches(seen, gains, bounds, levels, together=True)
    return Range(-float(below[0]), float(above[0]))


def _reaches(
    seen: Channels, gains: Array, bounds: Range, levels: int, *, together: bool
) -> tuple[Array, Array]:
    """`bounds` are those that the values cannot pass, or that their readers do not see beyond."""
    rows, lows, highs = (np.clip(a * gains, *bounds) for a in (seen.rows, seen.lows, seen.highs))
    peaks = [
        np.maximum(side.max(None if together else 0), 0).reshape(-1) for side in (-lows, highs)
    ]
    # A value at a bound, such as the 0 of a ReLU, is stored exactly.
    rounded = np.maximum(((rows > bounds.low) & (rows < bounds.high)).mean(0), 0.01)
    positions = seen.stands_for * len(rows) / len(highs)

    def best(sign: int, extremes: Array, own: Array, other: Array, bound: float) -> Array:
        if not own.any():
            return own
        edges = np.minimum(own * _CANDIDATES, max(bound, 0))
        clipping = _seen_excess(sign * rows, edges) + _unseen_excess(extremes, edges) / positions
        cost = rounded * ((edges + other) / levels) ** 2 / 12 + clipping * (edges < bound)
        cost = cost.sum(1, keepdims=True) if together else cost
        return np.asarray(edges[cost.argmin(0), np.arange(len(own))])

    below, above = peaks
    return best(-1, -lows, below, above, -bounds.low), best(1, highs, above, below, bounds.high)


def _seen_excess(rows: Array, edges: Array) -> Array:
    """The mean square of what each edge cuts off each channel, as [edge, channel]."""
    at, channels = np.nonzero(rows > edges[0])
    values, count = rows[at, channels].astype(np.float64), rows.shape[1]
    excess = np.zeros((len(edges), count))
    for index, edge in enumerate(np.broadcast_to(edges, excess.shape)):
        beyond = values > edge[channels]
        values, channels = values[beyond], channels[beyond]
        excess[index] = np.bincount(channels, (values - edge[channels]) ** 2, count)
    return excess / len(rows)


def _unseen_excess(extremes: Array, edges: Array) -> Array:
    """The same for the extreme of a new sample, from an exponential tail fitted to the seen."""
    count = max(1, len(extremes) // _TAIL)
    top = np.sort(extremes, axis=0)[-count - 1 :].astype(np.float64)
    length = np.maximum((top[1:] - top[0]).sum(0) / count, 1e-30)
    share = count / len(extremes)
    return np.asarray(2 * share * length**2 * np.exp(-np.maximum(edges - top[0], 0) / length))
