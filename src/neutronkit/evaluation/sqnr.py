"""Signal to quantization noise, the measure by which everything here is judged."""

import math
from collections.abc import Sequence

import numpy as np

from neutronkit.graph import Array, Tensor

IDENTICAL = 200.0
"""The SQNR that stands for no error at all. Float32's own rounding is at about 150 dB."""


def decibels(signal: float, noise: float) -> float:
    if noise == 0:
        return IDENTICAL
    ratio = signal / noise
    return max(-IDENTICAL, min(10 * math.log10(ratio), IDENTICAL)) if ratio > 0 else -IDENTICAL


def energy(values: Array) -> float:
    flat = values.reshape(-1).astype(np.float64, copy=False)
    return float(flat @ flat)


def real_values(tensor: Tensor, stored: Array) -> Array:
    return tensor.quant.dequantize(stored) if tensor.quant and not tensor.is_float else stored


def stored_values(tensors: Sequence[Tensor], arrays: Sequence[Array]) -> list[Array]:
    """A float model's sample, for the inputs of a quantized one."""
    return [
        t.quant.quantize(array, t.dtype) if t.quant and array.dtype != t.dtype else array
        for t, array in zip(tensors, arrays, strict=True)
    ]


def difference(expected: Array, actual: Array) -> tuple[Array, Array]:
    """The signal and the error, without the places where the signal is not finite."""
    signal = expected.astype(np.float64)
    if actual.size != signal.size:  # an output whose size depends on the data
        return signal, signal
    with np.errstate(invalid="ignore"):
        error = actual.reshape(signal.shape) - signal
    if not np.isfinite(error).all():
        signal = np.where(np.isfinite(signal), signal, 0.0)
        error = np.where(np.isfinite(error), error, signal)  # a lost value is all noise
    return signal, error
