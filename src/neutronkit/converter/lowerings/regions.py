"""Pooling regions of interest."""

import functools
import math
from dataclasses import dataclass

import numpy as np

from neutronkit.converter.arrays import Value, channels_last, check_size, matmul, pick, reduce, take
from neutronkit.converter.lowerings.indexing import positions
from neutronkit.converter.lowerings.sampling import Tap, taps, weighted_corners
from neutronkit.converter.node import Node, require
from neutronkit.converter.registry import lowers

_LARGEST_REGION = 2  # times the feature map. Shapes are static, so the samples need a limit.


@dataclass(frozen=True)
class _Samples:
    """The sampling points along one axis. Each value has the axes region, bin and sample."""

    size: int
    at: Value
    """In pixels, and inside the feature map."""
    inside: Value
    """1, or 0 where the point lay more than a pixel outside."""
    share: Value
    """Its weight in the bin's average. 0 for the spare samples of a small region."""


@lowers("RoiAlign", remark="a fixed number of regions")
def roi_align(node: Node, x: Value, regions: Value, images: Value) -> Value:
    mode = node.attr("mode", "avg")
    require(mode in ("avg", "max"), f"it has the unknown mode {mode!r}")
    require(x.rank == 4 and regions.shape[1:] == (4,), "it needs images, and boxes of 4 numbers")
    corners = regions * node.attr("spatial_scale", 1.0)
    rows = _samples(node, corners, 1, x.shape[2], node.attr("output_height", 1))
    columns = _samples(node, corners, 0, x.shape[3], node.attr("output_width", 1))
    pool = _average if mode == "avg" else _maximum
    pixels = x.transpose(channels_last(4))
    return pool(pixels, positions(images, x.shape[0]), rows, columns).move_axis(-1, 1)


def _samples(node: Node, corners: Value, coordinate: int, size: int, bins: int) -> _Samples:
    start, end = (pick(corners, 1, at).reshape((-1, 1, 1)) for at in (coordinate, coordinate + 2))
    usual = "half_pixel" if node.opset >= 16 else "output_half_pixel"
    if node.attr("coordinate_transformation_mode", usual) == "half_pixel":
        start, length = start - 0.5, end - start
    else:
        length = (end - start).apply("MAXIMUM", 1)
    most = max(node.attr("sampling_ratio", 0), 0)
    count = start.like(np.full(start.shape, most))
    if not most:
        most = math.ceil(_LARGEST_REGION * size / bins)
        count = (-(-length / bins).apply("FLOOR")).apply("MINIMUM", most)
        start.b.note(
            f"{node.name!r} takes at most {most} samples along a bin, which is exact for regions "
            f"up to {_LARGEST_REGION} times the feature map. A fixed sampling_ratio is faster."
        )
    check_size((start.size, bins, most, size), start)
    numbers, divisor = np.arange(most), count.apply("MAXIMUM", 1)
    within_bin = ((divisor - 1).apply("MINIMUM", numbers) + 0.5) / divisor  # spare ones repeat
    at = start + (within_bin + np.arange(bins)[:, None]) * (length / bins)
    inside = ((at >= -1) & (at <= size) & (count > 0)).astype(np.float32)
    share = (count > count.like(numbers)).astype(np.float32) / divisor
    return _Samples(size, at.clip(0, size - 1), inside, share)


def _average(pixels: Value, images: Value, rows: _Samples, columns: _Samples) -> Value:
    """Averaging is separable, so it is a matrix product along each axis."""
    batch, height, width, channels = pixels.shape
    maps = pixels.reshape((batch, height, -1))
    strips = matmul(_averaging_matrix(rows), maps if batch == 1 else take(maps, images, 0))
    strips = strips.reshape((*strips.shape[:2], width, channels))
    return matmul(_averaging_matrix(columns).unsqueeze(1), strips)


def _averaging_matrix(samples: _Samples) -> Value:
    """For each region and bin, the weight of each pixel."""
    distances = (samples.at.unsqueeze(3) - np.arange(samples.size)).apply("ABS")
    weights = (1 - distances).apply("MAXIMUM", 0) * (samples.inside * samples.share).unsqueeze(3)
    return reduce("SUM", weights, [2], keep=False)


def _maximum(pixels: Value, images: Value, rows: _Samples, columns: _Samples) -> Value:
    """As ONNX defines it: of the weighted corners, not of the interpolated samples."""
    _, height, width, channels = pixels.shape

    def corners(samples: _Samples, stride: int, shape: tuple[int, ...]) -> list[Tap]:
        found = taps(samples.at.reshape(shape), samples.size, stride, padding="border")
        return [Tap(offset, weight * samples.inside.reshape(shape)) for offset, weight in found]

    count = images.size
    per_axis = [corners(rows, width, (count, -1, 1)), corners(columns, 1, (count, 1, -1))]
    starts = images.reshape((count, 1, 1)) * (height * width)
    terms = weighted_corners(pixels.reshape((-1, channels)), per_axis, starts)
    largest = functools.reduce(lambda a, b: a.apply("MAXIMUM", b), terms)
    bins = largest.reshape((*rows.at.shape, *columns.at.shape[1:], channels))
    return reduce("REDUCE_MAX", reduce("REDUCE_MAX", bins, [4], keep=False), [2], keep=False)
