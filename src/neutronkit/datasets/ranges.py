"""The range of values that a model is fed. Wrong preprocessing usually shows here first."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from neutronkit.datasets.dataset import Dataset
from neutronkit.graph import Tensor

_BYTES_SEEN = 1 << 28
_SAMPLES_SEEN = (32, 20_000)


@dataclass(frozen=True)
class InputRange:
    name: str
    min: float
    max: float

    def __str__(self) -> str:
        return f"input {self.name!r} ranges from {self.min:.4g} to {self.max:.4g}"


def input_ranges(dataset: Dataset, inputs: Sequence[Tensor]) -> tuple[InputRange, ...]:
    """Each input's least and greatest real value, in all samples, or in 256 MiB of them."""
    lows, highs = np.full((2, len(inputs)), np.nan)
    count = np.clip(_BYTES_SEEN // max(1, sum(t.nbytes for t in inputs)), *_SAMPLES_SEEN)
    for sample in dataset.at_most(int(count)):
        for index, (tensor, values) in enumerate(zip(inputs, sample.arrays, strict=True)):
            if tensor.quant and values.dtype.kind in "iu":
                values = tensor.quant.dequantize(values)
            if values.size:
                lows[index] = np.fmin(lows[index], np.fmin.reduce(values, axis=None))
                highs[index] = np.fmax(highs[index], np.fmax.reduce(values, axis=None))
    return tuple(
        InputRange(tensor.name, float(low), float(high))
        for tensor, low, high in zip(inputs, lows, highs, strict=True)
    )
