"""Choosing the samples that a measurement uses."""

import numpy as np

from neutronkit.datasets import Dataset, Sample
from neutronkit.errors import NeutronKitError
from neutronkit.wording import some

_FEW_SAMPLES = 20


def is_finite(sample: Sample) -> bool:
    return all(np.isfinite(array).all() for array in sample.arrays if array.dtype.kind == "f")


def spread(dataset: Dataset, count: int) -> Dataset:
    """At most `count` samples, from all over the data set."""
    return dataset if len(dataset) <= count else dataset.split(count)[1]


def finite_part(dataset: Dataset) -> tuple[Dataset, tuple[str, ...]]:
    """The samples without NaN or Inf, and a warning that names any others."""
    spoiled = {at: sample.name for at, sample in enumerate(dataset) if not is_finite(sample)}
    kept = dataset.subset(at for at in range(len(dataset)) if at not in spoiled)
    return kept, spoiled_warning(list(spoiled.values()), len(dataset))


def spoiled_warning(names: list[str], total: int) -> tuple[str, ...]:
    if len(names) == total:
        raise NeutronKitError(
            f"every sample holds NaN or Inf: {some(names)}. Check that the files are float32, "
            "and how they were preprocessed."
        )
    return (f"samples that hold NaN or Inf were left out: {some(names)}.",) if names else ()


def few_samples_warning(count: float) -> list[str]:
    warning = (
        f"calibration on very few samples ({count}) gives ranges that are too narrow. "
        "Use 200 to 1000 samples."
    )
    return [warning] if count < _FEW_SAMPLES else []
