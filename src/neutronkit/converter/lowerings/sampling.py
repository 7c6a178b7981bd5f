"""Sampling an image at coordinates that are computed at run time."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from neutronkit.converter.arrays import (
    Value,
    channels_last,
    check_size,
    chunks,
    concat,
    dense,
    matmul,
    pick,
    take,
)
from neutronkit.converter.lowerings.windows import sweeps
from neutronkit.converter.node import Node, require
from neutronkit.converter.registry import MICROSOFT, lowers
from neutronkit.graph import Array

_CUBIC = -0.75


class Tap(NamedTuple):
    """Along one axis, a pixel that each point reads."""

    offset: Value
    weight: Value


@lowers("GridSample", f"{MICROSOFT}GridSample")
def grid_sample(node: Node, x: Value, grid: Value) -> Value:
    batch, channels, *sizes = x.shape
    fits = grid.rank == x.rank and (grid.shape[0], grid.shape[-1]) == (batch, len(sizes))
    require(fits, f"a grid of shape {list(grid.shape)} does not fit its input")
    mode, padding = node.attr("mode", "linear"), node.attr("padding_mode", "zeros")
    require(padding in ("zeros", "border", "reflection"), f"it has the unknown padding {padding!r}")
    margin = 0 if node.attr("align_corners", 0) else 0.5
    pixels = x.transpose(channels_last(x.rank)).reshape((-1, channels))
    # Indices must be in order for each gather, so move the grid once, and not each of them.
    points = Value.of(x.b, grid.stored(shape=(batch, grid.size // batch // len(sizes), len(sizes))))
    per_axis = []
    for axis, size in enumerate(sizes):
        coordinates = pick(points, 2, len(sizes) - 1 - axis)  # a grid lists x first
        at = ((coordinates + 1) * (size - 1 + 2 * margin) - 2 * margin) * 0.5
        per_axis.append(taps(at, size, math.prod(sizes[axis + 1 :]), mode, padding, margin))
    starts = np.arange(batch)[:, None] * math.prod(sizes)
    total = functools.reduce(Value.__add__, list(weighted_corners(pixels, per_axis, starts)))
    return total.reshape((*grid.shape[:-1], channels)).move_axis(-1, 1)


@lowers("AffineGrid", remark="constant size")
def affine_grid(node: Node, theta: Value, size: Value) -> Value:
    batch, _, *sizes = size.ints("size")
    check_size((batch, *sizes, len(sizes) + 1), theta)
    if node.attr("align_corners", 0):
        axes = [np.linspace(-1, 1, n) for n in sizes]
    else:
        axes = [(2 * np.arange(n) + 1) / n - 1 for n in sizes]
    base = np.stack([*np.meshgrid(*axes, indexing="ij")[::-1], np.ones(sizes)], -1)
    grid = matmul(theta.like(base.reshape(-1, len(sizes) + 1)), theta.move_axis(1, 2))
    return grid.reshape((batch, *sizes, len(sizes)))


@lowers("DeformConv")
def deformable_conv(
    node: Node,
    x: Value,
    weights: Value,
    offsets: Value,
    bias: Value | None = None,
    mask: Value | None = None,
) -> Value:
    """Sample each window, then multiply by the weights as a dense layer."""
    (batch, channels, *sizes), (filters, _, *kernel) = x.shape, weights.shape
    axes, sets = sweeps(node, sizes, kernel), node.attr("offset_group", 1)
    outputs = [sweep.outputs for sweep in axes]
    points = (batch, math.prod(outputs), sets, math.prod(kernel))
    check_size((*points, channels // sets), x)
    pixels = x.transpose(channels_last(x.rank)).reshape((-1, channels // sets))
    shifts = offsets.transpose(channels_last(x.rank)).reshape((*points, len(axes)))
    per_axis = []
    for axis, sweep in enumerate(axes):
        first = np.indices(outputs)[axis].reshape(-1, 1, 1) * sweep.stride - sweep.before
        at = pick(shifts, -1, axis) + (first + np.indices(kernel)[axis].ravel() * sweep.dilation)
        per_axis.append(taps(at, sweep.size, math.prod(sizes[axis + 1 :]) * sets))
    if mask:
        factors = mask.transpose(channels_last(x.rank)).reshape(points)
        per_axis[0] = [Tap(offset, weight * factors) for offset, weight in per_axis[0]]
    starts = np.arange(batch).reshape(-1, 1, 1, 1) * math.prod(sizes) * sets
    corners = weighted_corners(pixels, per_axis, starts + np.arange(sets)[:, None])
    windows = functools.reduce(Value.__add__, corners).move_axis(-1, -2).reshape((*points[:2], -1))
    groups, bias = node.attr("group", 1), bias or x.like(np.zeros(filters))
    rows = weights.reshape((filters, -1))
    split = (chunks(windows, 2, groups), chunks(rows, 0, groups), chunks(bias, 0, groups))
    result = concat([dense(*group) for group in zip(*split, strict=True)], 2)
    return result.reshape((batch, *outputs, filters)).move_axis(-1, 1)


def weighted_corners(
    pixels: Value, per_axis: Sequence[Sequence[Tap]], starts: Value | Array
) -> Iterator[Value]:
    """For each combination of taps, the rows of `pixels` that the points read, times a weight."""
    for corner in itertools.product(*per_axis):
        offsets, weights = zip(*corner, strict=True)
        rows = take(pixels, functools.reduce(Value.__add__, offsets) + starts, 0)
        yield rows * functools.reduce(Value.__mul__, weights).unsqueeze(-1)


def taps(
    at: Value,
    size: int,
    stride: int,
    mode: str = "linear",
    padding: str = "zeros",
    margin: float = 0,
) -> list[Tap]:
    """The pixels to read along an axis of `size`, for coordinates in pixels."""
    below = at.apply("FLOOR")
    fraction = at - below
    found: list[tuple[Value, Value]]
    if mode == "nearest":
        found = [(at.apply("ROUND"), at.like(1).with_rank(at.rank))]
    elif mode.endswith("linear"):
        found = [(below, 1 - fraction), (below + 1, fraction)]
    else:
        require(mode.endswith("cubic"), f"it has the unknown mode {mode!r}")
        weights = (_far(fraction + 1), _near(fraction), _near(1 - fraction), _far(2 - fraction))
        found = [(below + step, weight) for step, weight in enumerate(weights, start=-1)]
    placed = []
    for index, weight in found:
        folded = _reflected(index, size, margin) if padding == "reflection" else index
        inside = folded.clip(0, size - 1)
        if padding == "zeros":
            weight = inside.apply("EQUAL", index).where(weight, 0)
        placed.append(Tap(inside.astype(np.int32) * stride, weight))
    return placed


def _near(distance: Value) -> Value:
    return (distance * (_CUBIC + 2) - (_CUBIC + 3)) * distance * distance + 1


def _far(distance: Value) -> Value:
    return (((distance - 5) * distance + 8) * distance - 4) * _CUBIC


def _reflected(index: Value, size: int, margin: float) -> Value:
    width = size - 1 + 2 * margin
    if width == 0:
        return index
    return width - margin - ((index + margin).apply("FLOOR_MOD", 2 * width) - width).apply("ABS")
