"""Outputs that leave the range which calibration gave them. No wider layer mends that."""

from collections.abc import Sequence

import numpy as np

from neutronkit.evaluation.results import Remedy
from neutronkit.evaluation.sqnr import difference, energy
from neutronkit.graph import Array, Tensor
from neutronkit.tflite.quant_rules import INT8, QUANT_RULES

_MOST_OF_THE_NOISE = 0.5
# TFLite fixes it, so more samples would not widen it.
_LOG_SOFTMAX_RANGE = QUANT_RULES["LOG_SOFTMAX"].fixed[INT8].span(INT8)


class Overflows:
    """Sums how much of each quantized output's noise is from values that it cannot store."""

    def __init__(self, outputs: Sequence[Tensor]) -> None:
        self._outputs = outputs
        self._ranges = {at: span for at, x in enumerate(outputs) if (span := _calibrated_range(x))}
        self._noise, self._cut_off = np.zeros((2, len(outputs)))

    def add(self, expected: Sequence[Array], found: Sequence[Array]) -> None:
        for at, (low, high) in self._ranges.items():
            signal, error = difference(expected[at], found[at])
            step = (high - low) / 255  # a probability of 1 is one step beyond its range
            self._noise[at] += energy(error)
            self._cut_off[at] += energy(signal - signal.clip(low - step, high + step))

    def worst(self) -> Remedy | None:
        shares = self._cut_off / np.where(self._noise > 0, self._noise, np.inf)
        if shares.max(initial=0) <= _MOST_OF_THE_NOISE:
            return None
        at = int(shares.argmax())
        low, high = self._ranges[at]
        details = {"output": self._outputs[at].name, "low": low, "high": high}
        return Remedy("wider_calibration", details | {"share": min(shares[at], 1)})


def _calibrated_range(output: Tensor) -> tuple[float, float] | None:
    if output.quant is None or output.quant.per_channel or not output.is_quantized:
        return None
    span = output.quant.span(output.dtype)
    return None if span == _LOG_SOFTMAX_RANGE else span
