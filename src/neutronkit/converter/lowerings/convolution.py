"""Convolutions and their transposes."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from neutronkit.converter.arrays import (
    Value,
    channels_last,
    check_size,
    concat,
    flip,
    pad,
    pick,
    select,
)
from neutronkit.converter.lowerings.arithmetic import require_float
from neutronkit.converter.lowerings.windows import (
    Sweep,
    declared_sweeps,
    explicit_padding,
    from_image,
    image,
    native_padding,
    stride_options,
    sweeps,
)
from neutronkit.converter.node import Node, require
from neutronkit.converter.registry import lowers


@lowers("Conv", remark="1-D to 3-D", folds=False)
def conv(node: Node, x: Value, weights: Value, bias: Value | None = None) -> Value:
    groups = node.attr("group", 1)
    _check(x, weights, weights.shape[1] * groups)
    require(weights.shape[0] % groups == 0, f"its filters do not divide into {groups} groups")
    return convolve(x, weights, bias, sweeps(node, x.shape[2:], weights.shape[2:]), groups)


def _check(x: Value, weights: Value, channels: int) -> None:
    require_float(x)
    require(3 <= x.rank <= 5, f"it is converted for ranks 3 to 5, not for rank {x.rank}")
    require(
        weights.rank == x.rank and x.shape[1] == channels,
        f"weights {list(weights.shape)} do not fit an input of shape {list(x.shape)}",
    )


def convolve(
    x: Value, weights: Value, bias: Value | None, axes: Sequence[Sweep], groups: int = 1
) -> Value:
    if x.rank == 3:  # as one column, since the compiler streams feature maps by rows
        x, weights = x.unsqueeze(3), weights.unsqueeze(3)
        return convolve(x, weights, bias, [*axes, Sweep()], groups).squeeze(3)
    filters = weights.shape[0]
    bias = bias or x.like(np.zeros(filters))
    if x.rank == 5:
        return _convolve_volume(from_image(x, image(x)), weights, bias, axes, groups)
    if x.must_move(channels_last(4)) and _is_pointwise(x, axes):
        return _convolve_in_place(x, weights, bias, groups)
    padding = native_padding(axes)
    if padding is None:
        x = pad(from_image(x, image(x)), explicit_padding(axes))
    options: dict[str, Any] = {"padding": padding or "VALID", **stride_options(axes)}
    for name, sweep in zip("hw", axes, strict=True):
        options[f"dilation_{name}_factor"] = sweep.dilation
    if groups == x.shape[1] > 1:
        kind, order = "DEPTHWISE_CONV_2D", (1, 2, 3, 0)
        options["depth_multiplier"] = filters // groups
    else:
        kind, order = "CONV_2D", (0, 2, 3, 1)
    return from_image(x, x.b.op(kind, [image(x), weights.stored(order), bias.stored()], **options))


def _convolve_volume(
    x: Value, weights: Value, bias: Value, axes: Sequence[Sweep], groups: int
) -> Value:
    """A 3-D convolution from 2-D ones, which the NPU has. Depth becomes the batch."""
    depth, *plane = axes
    batch, channels, filters = *x.shape[:2], weights.shape[0]
    shape = (batch, filters, *(sweep.outputs for sweep in axes))
    if all(sweep.is_pointwise for sweep in plane):  # along depth alone, so a plane is one row
        rows, size = x.reshape((*x.shape[:3], -1)), math.prod(x.shape[3:])
        across = [depth, Sweep(size, outputs=size)]
        return convolve(rows, weights.squeeze(4), bias, across, groups).reshape(shape)
    if depth.is_pointwise:
        layers = [x]
    else:
        flat = x.move_axis(1, -1).reshape((batch, depth.size, plane[0].size, -1))
        padded = pad(flat, {1: depth.padding})
        layers = [
            select(padded, {1: depth.tap(k)})
            .reshape((batch, -1, *x.shape[3:], channels))
            .move_axis(-1, 1)
            for k in range(depth.kernel)
        ]
    images = [layer.move_axis(2, 1).reshape((-1, channels, *x.shape[3:])) for layer in layers]
    if groups == 1:  # side by side as channels, so that one accumulator holds the whole sum
        stacked = weights.move_axis(2, 1).reshape((filters, -1, *weights.shape[3:]))
        total = convolve(concat(images, 1), stacked, bias, plane)
    else:
        terms = (
            convolve(layer, pick(weights, 2, k), None if k else bias, plane, groups)
            for k, layer in enumerate(images)
        )
        total = functools.reduce(Value.__add__, terms)
    return total.reshape((batch, -1, *total.shape[1:])).move_axis(1, 2)


def _is_pointwise(x: Value, axes: Sequence[Sweep]) -> bool:
    """Whether each pixel is computed alone, from channels that lie together."""
    return all(sweep.is_pointwise for sweep in axes) and x.layout.axes[1] == ((x.shape[1], 1),)


def _convolve_in_place(x: Value, weights: Value, bias: Value, groups: int) -> Value:
    """The order of the pixels does not matter to a pointwise layer, so they stay as they lie."""
    column = from_image(x, x.b.reshape(x.tensor, (1, x.size // x.shape[1], 1, x.shape[1])))
    pointwise = [Sweep(n, outputs=n) for n in column.shape[2:]]
    result = convolve(column, weights, bias, pointwise, groups)
    return Value(x.b, result.tensor, x.layout.resized(1, result.shape[1]))


@lowers("ConvTranspose", remark="1-D to 3-D", folds=False)
def conv_transpose(node: Node, x: Value, weights: Value, bias: Value | None = None) -> Value:
    _check(x, weights, weights.shape[0])
    axes = _undone_sweeps(node, x.shape[2:], weights.shape[2:])
    return _conv_transpose(x, weights, bias, axes, node.attr("group", 1))


@lowers("Col2Im")
def columns_to_image(node: Node, x: Value, image_shape: Value, block_shape: Value) -> Value:
    """Each element of a block is a channel, which a transposed convolution puts in its place."""
    sizes, block = image_shape.ints("image shape"), block_shape.ints("block shape")
    axes, count = sweeps(node, sizes, block), math.prod(block)
    require(len(sizes) <= 3 and x.is_float, "it is converted for floats with up to 3 spatial axes")
    check_size((count, count), x)
    blocks = x.reshape((-1, count, *(sweep.outputs for sweep in axes)))
    places = x.like(np.eye(count).reshape(count, 1, *block))
    return _conv_transpose(blocks, places, None, axes, 1).reshape((x.shape[0], -1, *sizes))


def _conv_transpose(
    x: Value, weights: Value, bias: Value | None, axes: Sequence[Sweep], groups: int
) -> Value:
    check_size([x.shape[0], weights.shape[1] * groups, *(sweep.size for sweep in axes)], x)
    if groups == 1 and x.rank <= 4 and all(map(_has_kernel, axes)):
        return _transpose_by_kernel(x, weights, bias, axes)
    return _transpose_by_zero_insertion(x, weights, bias, axes, groups)


def _undone_sweeps(node: Node, sizes: Sequence[int], kernel: Sequence[int]) -> list[Sweep]:
    """The windows of the convolution that this one undoes: `size` is this one's output."""
    mode, rank = node.attr("auto_pad", "NOTSET"), len(sizes)
    extras = node.listed("output_padding") or [0] * rank
    wanted_sizes = node.listed("output_shape")[-rank:] or [0] * rank
    axes = []
    for sweep, extra, wanted in zip(
        declared_sweeps(node, sizes, kernel), extras, wanted_sizes, strict=True
    ):
        full = (sweep.size - 1) * sweep.stride + sweep.span + extra
        before, size = sweep.before, full - sweep.before - sweep.after
        if wanted or mode.startswith("SAME"):
            size = wanted or min(full, sweep.size * sweep.stride)
            total = max(0, full - size)
            before = total // 2 if mode == "SAME_UPPER" else total - total // 2
        require(size > 0, "its pads leave no output")
        axes.append(replace(sweep, size=size, before=before, outputs=sweep.size))
    return axes


def _has_kernel(sweep: Sweep) -> bool:
    """Whether TRANSPOSE_CONV reaches every output that is wanted."""
    reach = sweep.outputs * sweep.stride + sweep.kernel - 1
    return sweep.dilation == 1 and sweep.before + sweep.size <= reach


def _transpose_by_kernel(
    x: Value, weights: Value, bias: Value | None, axes: Sequence[Sweep]
) -> Value:
    if x.rank == 3:
        x, weights = x.unsqueeze(3), weights.unsqueeze(3)
        return _transpose_by_kernel(x, weights, bias, [*axes, Sweep()]).squeeze(3)
    padding, filters = native_padding(axes), weights.shape[1]
    sizes = [
        a.size if padding else max(a.before + a.size, (a.outputs - 1) * a.stride + a.kernel)
        for a in axes
    ]
    inputs = [x.b.ints([x.shape[0], *sizes, filters]), weights.stored((1, 2, 3, 0)), image(x)]
    inputs.append((bias or x.like(np.zeros(filters))).stored())
    upsampled = x.b.op("TRANSPOSE_CONV", inputs, padding=padding or "VALID", **stride_options(axes))
    result = from_image(x, upsampled)
    if padding:
        return result
    return select(result, {2 + at: range(a.before, a.before + a.size) for at, a in enumerate(axes)})


def _transpose_by_zero_insertion(
    x: Value, weights: Value, bias: Value | None, axes: Sequence[Sweep], groups: int
) -> Value:
    """Put zeros between the inputs, and convolve with the mirrored kernel."""
    x, plain = from_image(x, image(x)), []
    for axis, sweep in enumerate(axes, start=2):
        spread = pad(x.unsqueeze(axis + 1), {axis + 1: (0, sweep.stride - 1)})
        x = spread.reshape((*x.shape[:axis], -1, *x.shape[axis + 1 :]))
        first = sweep.before - sweep.span + 1  # the first index that a window reads
        stop = first + sweep.size + sweep.span - 1
        x = pad(x, {axis: (0, max(0, first + 1 - x.shape[axis]))})
        x = select(x, {axis: range(max(first, 0), min(stop, x.shape[axis]))})
        plain.append(
            replace(sweep, size=x.shape[axis], stride=1, before=max(-first, 0), outputs=sweep.size)
        )
        weights = flip(weights, axis)
    channels, per_group, *kernel = weights.shape
    weights = weights.reshape((groups, channels // groups, per_group, *kernel)).move_axis(1, 2)
    return convolve(x, weights.reshape((-1, channels // groups, *kernel)), bias, plain, groups)
