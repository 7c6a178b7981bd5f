"""Reading tables out of a model's outputs, without copying or dequantizing more than is asked."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from neutronkit.frontends.base import Array
from neutronkit.frontends.base import Quantization as Quantization

_ROWS_PER_BLOCK = 2 * 16


@dataclass(frozen=True)
class Field:
    """Some columns of a table that lies in an output. Positions count elements."""

    output: int
    offset: int
    width: int
    row_step: int
    column_step: int = 1

    def view(self, arrays: Sequence[Array], rows: int) -> Array:
        array = arrays[self.output]
        item = array.itemsize
        steps = (self.row_step * item, self.column_step * item)
        return np.ndarray((rows, self.width), array.dtype, array.data, self.offset * item, steps)


class Tensors:
    """One run's outputs, as the model stores them."""

    def __init__(
        self,
        arrays: Sequence[Array],
        quant: Sequence[Quantization] | None,
        inputs: Sequence[Array] = (),
    ) -> None:
        self.inputs = inputs  # as real values, for a decoder that reads a mask or a residual
        self.arrays = [np.ascontiguousarray(array) for array in arrays]
        self.quant = list(quant or [None] * len(arrays))

    def real(self, output: int, stored: Array | None = None) -> Array:
        """A whole output, or some values that were taken from it, as real numbers."""
        values = self.arrays[output] if stored is None else stored
        if (quant := self.quant[output]) is None:
            return values
        real: Array = np.subtract(values, quant[1], dtype=np.float32)
        real *= quant[0]
        return real

    def all_real(self) -> list[Array]:
        return [self.real(output) for output in range(len(self.arrays))]

    def read(self, field: Field, count: int, rows: Array) -> Array:
        """Some rows of a field that has `count`."""
        real = self.real(field.output, field.view(self.arrays, count)[rows])
        return real.astype(np.float32, copy=False)

    def rows_above(self, field: Field, count: int, minimum: float) -> Array:
        """The rows in which any value may reach `minimum`, found by comparing stored values."""
        stored = field.view(self.arrays, count)
        if minimum == -math.inf:
            return np.arange(count)
        if stored.dtype.kind != "f":
            scale, zero_point = self.quant[field.output] or (1.0, 0)
            minimum = math.ceil(minimum / scale) + zero_point
        if field.width == 1:
            return np.flatnonzero(stored[:, 0] >= minimum)
        if not stored.flags.c_contiguous:
            return np.flatnonzero(stored.max(axis=1) >= minimum)
        # NumPy is slow on short rows and fast on long ones, and most runs of rows hold nothing.
        run = math.gcd(count, _ROWS_PER_BLOCK)
        runs = stored.reshape(count // run, run, field.width)
        hits: Array = (runs.max(axis=(1, 2)) >= minimum).nonzero()[0]
        if not len(hits):
            return hits
        at, rows = np.nonzero((runs[hits] >= minimum).any(axis=2))
        return np.asarray(hits[at] * run + rows)


def sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-np.maximum(x, -80))))


def softmax(x: Array) -> Array:
    powers = np.exp(x - x.max(axis=-1, keepdims=True))
    return np.asarray(powers / powers.sum(axis=-1, keepdims=True))


def logit(probability: float) -> float:
    """The inverse of the sigmoid, a little low so that rounding loses no candidate."""
    if probability <= 0:
        return -math.inf
    return math.log(probability / max(1 - probability, 1e-6)) - 1e-4


def activate(x: Array, activation: str) -> Array:
    return sigmoid(x) if activation == "sigmoid" else softmax(x) if activation == "softmax" else x


def neighbours(positions: Array, length: int) -> tuple[Array, Array, Array]:
    """For linear interpolation: the index before each position, the one after, and its weight."""
    positions = np.clip(positions, 0, length - 1)
    before = positions.astype(np.intp)
    return before, np.minimum(before + 1, length - 1), positions - before
