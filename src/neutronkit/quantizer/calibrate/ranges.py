"""From the distribution of a tensor's values to the range that its integers will cover."""

import math
from typing import NamedTuple

import numpy as np

from neutronkit.errors import NeutronKitError
from neutronkit.graph import Array, Quant, Tensor
from neutronkit.quantizer.calibrate.histogram import Histogram
from neutronkit.quantizer.options import Options
from neutronkit.tflite.quant_rules import INT16, UINT8, DType

HUGE = 1e15
"""No activation is this large. Such a value stands for an infinity."""
SMALLEST_SCALE = 1e-15  # the product of two scales must still be a normal float32


class Range(NamedTuple):
    low: float
    high: float

    @staticmethod
    def of(values: Array) -> "Range":
        """Of the values that are ordinary numbers."""
        ordinary = values[np.abs(values) < HUGE]
        return Range(float(ordinary.min()), float(ordinary.max())) if ordinary.size else ZERO

    @property
    def width(self) -> float:
        """Zero is always included, as padding needs it to be exact."""
        return max(self.high, 0.0) - min(self.low, 0.0)

    @property
    def magnitude(self) -> float:
        return max(-self.low, self.high)

    def union(self, other: "Range") -> "Range":
        return Range(min(self.low, other.low), max(self.high, other.high))

    def within(self, bounds: "Range") -> "Range":
        return Range(*(min(max(end, bounds.low), bounds.high) for end in self))

    def __str__(self) -> str:
        return f"{self.low:.3g}..{self.high:.3g}"


ZERO = Range(0.0, 0.0)
EVERYTHING = Range(-math.inf, math.inf)
NOTHING = Range(math.inf, -math.inf)
Ranges = dict[Tensor, Range]


def quant_for(span: Range, dtype: DType, symmetric: bool, least_scale: float = 0.0) -> Quant:
    """The scale and zero point with which `dtype` covers the range."""
    bounds = np.iinfo(dtype)
    if span.width == 0:
        span = Range(0.0, 1.0)  # any scale stores zeros; a tiny one would strain its neighbours
    least_scale = max(least_scale, SMALLEST_SCALE)
    if symmetric or dtype == INT16:
        middle = 128 if dtype == UINT8 else 0
        return Quant.of(max(span.magnitude / (bounds.max - middle), least_scale), middle)
    scale = max(span.width / 255, least_scale)
    return Quant.of(scale, bounds.min + round(-min(span.low, 0.0) / scale))


def covered_by(quant: Quant, dtype: DType) -> Range:
    bounds = np.iinfo(dtype)
    return Range(*(quant.scale * (end - quant.zero_point) for end in (bounds.min, bounds.max)))


def extremes(histograms: dict[Tensor, Histogram]) -> Ranges:
    return {tensor: Range(seen.low, seen.high) for tensor, seen in histograms.items()}


def calibrated(histograms: dict[Tensor, Histogram], options: Options) -> Ranges:
    ranges = extremes(histograms)
    if options.method == "MinMax":
        return ranges
    if any(len(histogram.counts) == 0 for histogram in histograms.values()):
        raise NeutronKitError(
            f"the {options.method} method needs histograms, and the profile has none. "
            "Profile again with --histogram-num-bins above 0, or use MinMax."
        )
    levels = options.scheme.levels
    for tensor, seen in histograms.items():
        if not seen.counts.any() or ranges[tensor].magnitude >= HUGE:
            continue
        if options.method == "MSE":
            edges = seen.edges
            centres = (edges[:-1] + edges[1:]) / 2
            ranges[tensor] = least_error_range(ranges[tensor], centres, seen.counts, levels)
        else:
            share = options.percentile / 100
            ranges[tensor] = Range(seen.quantile(1 - share), seen.quantile(share))
    return ranges


def least_error_range(full: Range, values: Array, weights: Array, levels: int = 255) -> Range:
    """The range with the least squared error, from rounding inside it and clipping outside."""
    shrink = np.geomspace(1, 1 / 16, 64)
    lows, highs = min(full.low, 0.0) * shrink, max(full.high, 0.0) * shrink
    below = np.maximum(lows[:, None] - values, 0) ** 2 @ weights
    above = np.maximum(values - highs[:, None], 0) ** 2 @ weights
    rounding = ((highs - lows[:, None]) / levels) ** 2 / 12 * weights.sum()
    low, high = np.unravel_index(np.argmin(below[:, None] + above + rounding), rounding.shape)
    return Range(float(lows[low]), float(highs[high]))
