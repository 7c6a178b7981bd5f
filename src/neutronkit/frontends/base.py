"""What every front end does."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from .stored import Stored

Array = NDArray[Any]
Quantization = tuple[float, int] | None
"""Scale and zero point. None if the values are real already."""


@dataclass(frozen=True)
class Input:
    """One input of a model."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    quant: Quantization = None

    def stored(self, real: Array) -> Array:
        """Real values in this input's type, rounded and saturated as TFLite's QUANTIZE does."""
        if self.dtype.kind in "iu" and (self.quant or real.dtype.kind == "f"):
            scale, zero_point = self.quant or (1.0, 0)
            steps, bounds = real / np.float32(scale), np.iinfo(self.dtype)
            real = np.trunc(steps + np.copysign(0.5, steps, dtype=np.float64)) + zero_point
            real = np.clip(real, bounds.min, bounds.max)
        return real.astype(self.dtype, copy=False)


class FrontEnd(Stored):
    """A frozen dataclass in this folder, stored in a model's task. `str` says what it does."""

    suffixes: ClassVar[tuple[str, ...]]
    """Of the files that it reads, in lower case."""

    @abstractmethod
    def read(self, path: Path) -> Iterator[Any]:
        """The content of each sample in a file: a photo, a line of text, a window of a signal.

        Raises ValueError or OSError, with the cause, for a file that it cannot read.
        """

    @abstractmethod
    def prepare(self, content: Any, inputs: Sequence[Input]) -> list[Array]:
        """One sample's array for each of the inputs, in its shape and type. States are left out."""
