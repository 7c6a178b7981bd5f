"""What algorithms know beyond a profile: the samples, and the values of each channel."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from neutronkit.datasets import Dataset
from neutronkit.evaluation.probe import Probe
from neutronkit.graph import Array, Model, Tensor
from neutronkit.progress import track
from neutronkit.quantizer.calibrate.profiler import coprime_stride
from neutronkit.quantizer.calibrate.ranges import HUGE, Range
from neutronkit.quantizer.plan import Plan

_KEPT_VALUES = 1 << 18  # of each tensor
_KEPT_IN_ALL = 1 << 26


@dataclass(frozen=True, eq=False)
class Channels:
    """A channel is an index of the last axis. Every array has one column for each."""

    lows: Array
    highs: Array
    """The extremes, with one row for each sample."""
    rows: Array
    """An even selection of the values."""
    stands_for: float
    """How many rows there were for each that was kept."""

    def accounts_for(self, span: Range) -> bool:
        """Whether these samples reach most of the way to both ends of the range."""
        missed = max(self.lows.min() - span.low, span.high - self.highs.max())
        return bool(missed <= span.width / 3)


ChannelsByTensor = dict[Tensor, Channels]


@dataclass(frozen=True, eq=False)
class Statistics:
    model: Model
    """The float model, for the subgraphs that its operators call."""
    samples: Dataset
    """Those that an algorithm may fit to. None of them judges the result."""
    channels: ChannelsByTensor
    """The values of the float graph's tensors, before any equalization."""


def measure(model: Model, plan: Plan, samples: Dataset) -> Statistics:
    gathered = _gather(model.with_main(plan.graph), plan.observed, samples)
    # Where the profile saw far more than these samples show, its range stays.
    channels = {t: seen for t, seen in gathered.items() if seen.accounts_for(plan.ranges[t])}
    return Statistics(model, samples, channels)


def _gather(model: Model, tensors: Iterable[Tensor], dataset: Dataset) -> ChannelsByTensor:
    """Tensors that hold NaN, an infinity or a varying number of values are left out."""
    seen: dict[Tensor, list[tuple[Array, Array, Array]]] = {t: [] for t in tensors if t.rank}
    probe = Probe(model, list(seen))
    budget = min(_KEPT_VALUES, _KEPT_IN_ALL // max(1, len(seen))) // len(dataset)
    for turn, sample in enumerate(track(dataset, "Measuring channels")):
        for tensor, value in probe.run(sample.arrays):
            if value.shape == tensor.shape:
                seen[tensor].append(_summary(value, budget, turn))
    statistics = {}
    for tensor in [tensor for tensor, found in seen.items() if len(found) == len(dataset)]:
        lows, highs, rows = (np.vstack(part) for part in zip(*seen.pop(tensor), strict=True))
        if lows.min() > -HUGE and highs.max() < HUGE:
            statistics[tensor] = Channels(lows, highs, rows, tensor.size * len(dataset) / rows.size)
    return statistics


def _summary(value: Array, budget: int, turn: int) -> tuple[Array, Array, Array]:
    channels = value.shape[-1]
    rows = value.reshape(-1, channels)
    # NumPy reduces long rows far faster than short ones, so take the two last axes as one first.
    long_rows = value.reshape(-1, channels * (value.shape[-2] if value.ndim > 2 else 1))
    low = long_rows.min(0).reshape(-1, channels).min(0)
    high = long_rows.max(0).reshape(-1, channels).max(0)
    stride = coprime_stride(len(rows), max(1, budget // channels))
    return low, high, rows[(turn * 7919) % min(stride, len(rows)) :: stride].copy()
