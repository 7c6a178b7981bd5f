"""Running a float model on samples, and recording the values of every tensor."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from neutronkit.datasets import Dataset, Sample
from neutronkit.evaluation.sampling import is_finite, spoiled_warning
from neutronkit.graph import Array, Model, Tensor
from neutronkit.progress import track
from neutronkit.quantizer.calibrate.histogram import Accumulator
from neutronkit.quantizer.calibrate.plausibility import check_samples
from neutronkit.quantizer.calibrate.profile_file import Profile, storable
from neutronkit.quantizer.calibrate.scan import Values, scan
from neutronkit.quantizer.calibrate.survey import Sighting, Survey
from neutronkit.quantizer.float_model import FloatModel, computed, real
from neutronkit.quantizer.patterns.mask_paths import may_hold_masks, with_finite_masks
from neutronkit.wording import some

DEFAULT_BINS = 512
MAX_BINS = 16_000  # a spreadsheet has 16,384 columns
_LARGEST = float(np.finfo(np.float32).max)
# Extremes come from every value. A histogram counts about this many, evenly spread over the
# samples: that places the 99.99th percentile among fifty values, at a tenth of the cost.
_COUNTED_VALUES = 1 << 19
# An outlier reaches this many times as far as nine samples in ten, in more than a few tensors.
_OUTLYING, _MOST_OUTLIERS, _TENSORS_SHARE = 4.0, 0.1, 0.05


@dataclass(frozen=True)
class Profiled:
    profile: Profile
    warnings: tuple[str, ...]
    outliers: dict[int, str]
    """By position, the names of the few samples on which the model's values are far larger."""


def profile_model(
    source: FloatModel, dataset: Dataset, bins: int = DEFAULT_BINS, survey: Survey | None = None
) -> Profiled:
    """A survey is filled on the way, which saves it a pass of its own."""
    check_samples(source.graph, dataset)
    survey = survey if survey and survey.has_room_for(dataset) else None
    seen, peaks, warnings = _accumulate(source.model, dataset, source.name, survey)
    indices = source.indices
    rows = {indices[t]: storable(seen[t].histogram(bins)) for t in seen if t in indices}
    profile = Profile(rows, source.fingerprint, len(peaks), dataset.is_random)
    return Profiled(profile, warnings, {at: dataset[at].name for at in _outliers(peaks)})


def _outliers(peaks: dict[int, Array]) -> list[int]:
    table = np.array(list(peaks.values()))
    usual = np.quantile(table, 1 - _MOST_OUTLIERS, axis=0, method="lower")
    stands_out = ((table / _OUTLYING > usual) & (usual > 0)).sum(1) > _TENSORS_SHARE * usual.size
    found = [at for at, is_outlier in zip(peaks, stands_out, strict=True) if is_outlier]
    return found if len(found) <= _MOST_OUTLIERS * len(peaks) else []


def _accumulate(
    model: Model, dataset: Dataset, name: str, survey: Survey | None
) -> tuple[dict[Tensor, Accumulator], dict[int, Array], tuple[str, ...]]:
    """The values of every float tensor, their peaks in each usable sample, and warnings."""
    tensors = real(model.main.tensors())
    constants = [tensor for tensor in tensors if tensor.is_constant]
    seen = {tensor: Accumulator() for tensor in tensors}
    counted = {tensor: _count(tensor.value, _COUNTED_VALUES // 8, 0, True) for tensor in constants}
    # A model that holds an infinity, as a mask or as padding, computes them on purpose.
    keep_infinite = not all(part.is_finite for part in counted.values())
    for tensor, part in counted.items():
        part.add_to(seen[tensor])
    loaders = dataset.loaders
    masks, dataset = may_hold_masks(model.main), with_finite_masks(dataset, model.main)
    budget = max(256, _COUNTED_VALUES // len(dataset))
    skipped: list[str] = []
    spoiled: dict[str, Tensor] = {}
    positions: list[int] = []
    peaks: dict[int, Array] = {}

    def usable() -> Iterator[Sample]:
        for at, sample in enumerate(track(dataset, "Profiling")):
            if is_finite(sample):
                positions.append(at)
                yield sample
            else:
                skipped.append(sample.name)

    def summarize(
        turn: int, sample: Sample, values: Values
    ) -> tuple[str, dict[Tensor, _Counted], Sighting]:
        found = survey.sighting(values) if survey else Sighting({}, [])
        counted = {
            t: _count(value, budget, turn, keep_infinite or t in masks, found.extremes.get(t))
            for t, value in values.items()
        }
        return sample.name, counted, found

    for sample_name, counted, found in scan(model, computed(tensors), usable(), summarize, name):
        at = positions[len(peaks)]
        peaks[at] = np.array([max(-x.low, x.high) for x in counted.values()])
        if survey:
            survey.known[loaders[at]] = found
        for tensor, part in counted.items():
            part.add_to(seen[tensor])
            if not part.is_finite and not keep_infinite and tensor not in masks:
                spoiled.setdefault(sample_name, tensor)
    warnings = (*spoiled_warning(skipped, len(dataset)), *_overflows(spoiled))
    return seen, peaks, warnings


def _overflows(spoiled: dict[str, Tensor]) -> list[str]:
    if not spoiled:
        return []
    return [
        f"the model computes NaN or Inf on {some(list(spoiled))}, first in tensor "
        f"{next(iter(spoiled.values())).name!r}. Those values were left out of the ranges."
    ]


class _Counted(NamedTuple):
    """One tensor in one sample: its extremes, and some values that each stand for `weight`."""

    values: Array
    low: float = 0.0
    high: float = 0.0
    weight: float = 1.0
    is_finite: bool = True

    def add_to(self, seen: Accumulator) -> None:
        if self.values.size:
            seen.add(self.values, self.low, self.high, self.weight)


def _count(
    value: Array, budget: int, turn: int, keep_infinite: bool, extremes: Array | None = None
) -> _Counted:
    """Pick at most `budget` of the values, other ones at each turn. `extremes` may be known."""
    flat = value.reshape(-1)
    if flat.size == 0:
        return _Counted(flat.copy())
    extremes = flat if extremes is None else extremes
    low, high = float(extremes.min()), float(extremes.max())
    if not math.isfinite(low - high):
        kept = flat[~np.isnan(flat)] if keep_infinite else flat[np.isfinite(flat)]
        finite = np.clip(kept, -_LARGEST, _LARGEST)
        return _count(finite, budget, turn, keep_infinite)._replace(is_finite=False)
    stride = coprime_stride(flat.size, budget)
    picked = flat[turn % stride :: stride].copy()
    return _Counted(picked, low, high, flat.size / picked.size)


def coprime_stride(size: int, budget: int) -> int:
    """A step that picks at most `budget` elements, and visits every index of every axis."""
    stride = -(-size // budget)
    while math.gcd(stride, size) > 1:
        stride += 1
    return stride
