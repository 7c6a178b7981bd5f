"""Profiles, checked against the model and merged into one histogram per tensor."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from neutronkit.errors import NeutronKitError
from neutronkit.evaluation.sampling import few_samples_warning
from neutronkit.graph import Tensor
from neutronkit.quantizer.calibrate.histogram import Histogram, merge
from neutronkit.quantizer.calibrate.plausibility import check_ranges
from neutronkit.quantizer.calibrate.profile_file import Profile
from neutronkit.quantizer.float_model import FloatModel, computed, real
from neutronkit.quantizer.results import InputRange


@dataclass(frozen=True)
class Calibration:
    histograms: dict[Tensor, Histogram]
    inputs: tuple[InputRange, ...]
    warnings: tuple[str, ...]


def calibration_from(source: FloatModel, profiles: Sequence[Profile]) -> Calibration:
    for profile in profiles:
        _check(profile, source)
    histograms = {
        tensor: merge([profile.rows[source.indices[tensor]] for profile in profiles])
        for tensor in computed(source.graph.tensors())
        if all(source.indices[tensor] in profile.rows for profile in profiles)
    }
    if not any(profile.random for profile in profiles):
        check_ranges(source.graph, histograms)
    inputs = tuple(
        InputRange(tensor.name, histograms[tensor].low, histograms[tensor].high)
        for tensor in computed(source.graph.inputs)
    )
    return Calibration(histograms, inputs, tuple(_warnings(profiles)))


def _check(profile: Profile, source: FloatModel) -> None:
    again = f"Run tflite-profiler on {source.name} again."
    if profile.fingerprint not in (None, source.fingerprint):
        raise NeutronKitError(
            f"{profile.name}: this profile was taken on another model (fingerprint "
            f"{profile.fingerprint}, and {source.name} has {source.fingerprint}). {again}"
        )
    if problem := _mismatch(profile, source):
        cause = "is incomplete or damaged" if profile.fingerprint else "is of another model"
        raise NeutronKitError(f"{profile.name}: this profile {cause}: {problem}. {again}")


def _mismatch(profile: Profile, source: FloatModel) -> str | None:
    """The vendor's profiles do not name their model, so their rows must speak for them."""
    tensors = {index: tensor for tensor, index in source.indices.items()}
    for index, row in profile.rows.items():
        if index not in tensors or not tensors[index].is_float:
            return f"it has a row for tensor {index}, and the model has no such float tensor"
        if tensors[index].is_constant and not _describes(row, tensors[index]):
            return f"its range for the constant {tensors[index].name!r} is not that constant's"
    for tensor in real(source.graph.tensors()):
        needed = tensor.size and not tensor.is_constant and not tensor.is_variable
        if needed and source.indices[tensor] not in profile.rows:
            return f"it has no row for tensor {source.indices[tensor]}, {tensor.name!r}"
    return None


def _describes(row: Histogram, constant: Tensor) -> bool:
    low, high = (float(f(constant.value)) if constant.size else math.nan for f in (np.min, np.max))
    if not math.isfinite(high - low):
        return True
    # Loose enough for a tool that prints few digits, or widens each range to include zero.
    slack = 0.01 * max(-low, high) + 1e-4
    return abs(min(row.low, 0) - min(low, 0)) + abs(max(row.high, 0) - max(high, 0)) <= slack


def _warnings(profiles: Sequence[Profile]) -> list[str]:
    if any(profile.random for profile in profiles):
        return [
            "calibration on random data only shows that the flow works. The model will not be "
            "accurate: profile real samples, with --dataset."
        ]
    return few_samples_warning(sum(math.inf if p.samples is None else p.samples for p in profiles))
