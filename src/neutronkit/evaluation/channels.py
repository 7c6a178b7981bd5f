"""An output's channels, each judged by its own variation.

A user reads how a value changes. Its energy hides that behind an offset, or a larger neighbour.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from neutronkit.evaluation.results import ChannelError
from neutronkit.evaluation.sqnr import decibels
from neutronkit.graph import Array, Graph, Links, Tensor, kinds

_FEW_CHANNELS = 32  # up to this many, each is taken to have a meaning of its own
_MOST_CHANNELS = 4096
_FEWEST_VALUES = 8
_LEAST_SWING = 0.01  # a score that moves less, as that of a class which no sample shows, is unread
_COLLAPSED_DB = 6.0  # the error is half the size of the variation
_SIZE_KEEPING = {
    *kinds.RESHAPES,
    *kinds.UNARY,
    *kinds.BINARY,
    "TRANSPOSE",
    "SOFTMAX",
    "LOG_SOFTMAX",
}
_CHANNELS_LAST = {*kinds.WEIGHTED, *kinds.POOLS, "RESIZE_BILINEAR", "DEPTH_TO_SPACE"}


def channel_axis(output: Tensor, links: Links) -> int | None:
    """None if the output is one channel, such as a scalar or a depth map."""
    source = output
    while (op := links.producer(source)) and op.kind in _SIZE_KEEPING:
        if not (same := [t for t in op.inputs if t.size == output.size and not t.is_constant]):
            break
        source = same[0]
    shape = output.shape
    axes = [axis for axis, size in enumerate(shape) if size > 1]
    if op and op.kind in _CHANNELS_LAST and source.rank:
        if source.shape[-1] == 1 and len(axes) > 1:
            return None
        axes = [axis for axis in axes if shape[axis] == source.shape[-1]] or axes
    elif len(shape) == 4 and len(axes) == 2 and axes[1] == axes[0] + 1 and shape[0] == 1:
        return None
    axis = min(reversed(axes), key=shape.__getitem__, default=None)
    return axis if axis is not None and shape[axis] <= _MOST_CHANNELS else None


def holds_scores(output: Tensor, links: Links) -> bool:
    """Whether a sigmoid or a softmax comes after the last layer."""
    pending, seen = [output], set()
    while pending:
        op = links.producer(pending.pop())
        if op and op not in seen and op.kind not in kinds.WEIGHTED:
            if op.kind in ("LOGISTIC", "SOFTMAX"):
                return True
            seen.add(op)
            pending += op.inputs
    return False


class Channels:
    """The sums for each channel of one output, over samples and positions."""

    def __init__(self, output: Tensor, links: Links) -> None:
        self.axis = channel_axis(output, links)
        self.size = 1 if self.axis is None else output.shape[self.axis]
        self._may_be_unread = self.size > _FEW_CHANNELS or holds_scores(output, links)
        self._shape = output.shape
        self._count = 0
        self._origin = np.zeros(self.size)  # sums around it keep their precision
        self._sum, self._squares, self._noise, self._low, self._high = np.zeros((5, self.size))

    def add(self, signal: Array, error: Array | None = None) -> None:
        if signal.shape != self._shape or not signal.size:
            return
        values = self._columns(signal)
        if not self._count:
            self._origin = values[0].astype(np.float64)
        values = values - self._origin
        self._count += len(values)
        self._sum += values.sum(0)
        self._squares += np.einsum("ij,ij->j", values, values)
        np.minimum(self._low, values.min(0), out=self._low)
        np.maximum(self._high, values.max(0), out=self._high)
        if error is not None:
            self._noise += np.square(self._columns(error)).sum(0)

    def errors(self) -> tuple[float | None, tuple[ChannelError, ...]]:
        """The decibels of the worst of a few channels or the median of many, and those lost."""
        variation = self._variation()
        found = [
            ChannelError(self.axis or 0, at, decibels(variation[at], self._noise[at]))
            for at in np.flatnonzero(variation).tolist()
        ]
        if not found:
            return None, ()
        ranked = sorted(channel.sqnr_db for channel in found)
        figure = ranked[0 if self.size <= _FEW_CHANNELS else len(ranked) // 2]
        return figure, tuple(channel for channel in found if channel.sqnr_db < _COLLAPSED_DB)

    def moments(self) -> tuple[Array, Array] | None:
        """Each channel's mean and deviation, if there are few and they have units of their own."""
        variation = self._variation()
        if self._may_be_unread or not variation.any():
            return None
        deviation = np.sqrt(np.where(variation > 0, variation, variation.max()) / self._count)
        shape = [self.size if axis == self.axis else 1 for axis in range(len(self._shape))]
        return (self._origin + self._sum / self._count).reshape(shape), deviation.reshape(shape)

    def _variation(self) -> Array:
        """It is 0 for a channel that tells nothing."""
        swing = self._high - self._low
        least = _LEAST_SWING * min(1, swing.max()) * self._may_be_unread
        varies = swing > np.maximum(least, 1e-6 * np.abs(self._origin))
        variation = self._squares - np.square(self._sum) / max(self._count, 1)
        return np.where(varies & (self._count >= _FEWEST_VALUES), variation, 0.0)

    def _columns(self, values: Array) -> Array:
        moved = values if self.axis is None else np.moveaxis(values, self.axis, -1)
        return moved.reshape(-1, self.size)


def channel_moments(
    graph: Graph, outputs: Iterable[Sequence[Array]]
) -> dict[int, tuple[Array, Array]]:
    """`Channels.moments` by output, from a float model's outputs on several samples.

    With (x - mean) / deviation in place of x, a plain SQNR sees what the verdict sees.
    """
    links = Links(graph)
    tallies = {at: Channels(t, links) for at, t in enumerate(graph.outputs) if t.is_float}
    for row in outputs:
        for at, channels in tallies.items():
            channels.add(np.nan_to_num(row[at], posinf=0, neginf=0))
    return {at: found for at, channels in tallies.items() if (found := channels.moments())}
