"""A convolution as a kernel, and the ways to split one that is too large for the TCM."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from neutronkit.compiler.layers import Blocks, Operand, Reach, Slide, Tile, View, Work
from neutronkit.compiler.lower.context import Context
from neutronkit.compiler.lower.fixed_point import multipliers
from neutronkit.compiler.lower.layout import parts_needed, pieces
from neutronkit.compiler.lower.windows import ONE_TAP, Taps
from neutronkit.graph import Array
from neutronkit.microcode import Conv, Depthwise, Job, Rounding
from neutronkit.microcode.packing import (
    BLOCK_CHANNELS,
    STEP_DEPTH,
    PackedWeights,
    pack_conv,
    pack_depthwise,
)


@dataclass(frozen=True, kw_only=True)
class Convolution:
    """A convolution. A dense layer is a 1x1 one, and a depthwise one has a group per channel."""

    x: View
    y: View
    """If it is int32 or int64, it gets the accumulators."""
    weights: Array
    """Filters, rows, columns, and the input channels of one group."""
    bias: Array
    factors: Array
    """For each filter, the real number that scales its accumulator."""
    rows: Taps = ONE_TAP
    columns: Taps = ONE_TAP
    rounding: Rounding = Rounding.DOUBLE
    input_zero_point: int
    weight_zero_point: int = 0
    output_zero_point: int = 0
    output_min: int = 0
    output_max: int = 0
    partial_sums: View | None = None

    @property
    def groups(self) -> int:
        return int(self.x.shape[3] // self.weights.shape[3])

    @property
    def group_filters(self) -> int:
        return len(self.weights) // self.groups

    @property
    def is_depthwise(self) -> bool:
        return self.groups > 1 and self.weights.shape[3] == 1


def convolve(c: Context, conv: Convolution) -> None:
    packed = _pack(conv)
    blocks = c.constant("weights", packed.blocks)
    granule, channels, block_reach = _channel_tiling(conv, len(packed.blocks))
    inputs = [
        Operand(conv.x, (Slide(0), conv.rows.reach(1), conv.columns.reach(2), channels)),
        Operand(View.of(blocks, (1, 1, *blocks.shape)), (None, None, block_reach, None)),
        *([Operand(conv.partial_sums)] if conv.partial_sums else []),
    ]
    _, height, width, depth = conv.weights.shape
    c.kernel(
        shape=conv.y.shape,
        inputs=inputs,
        outputs=[Operand(conv.y)],
        granules=(1, 1, 1, granule),
        work=Work(height, width if conv.is_depthwise else width * depth, width),
        job=partial(_job, conv, _fields(conv, packed.zero_point)),
        smaller=c.fallback(partial(_split, conv)) if _can_split(conv) else None,
    )


def _pack(conv: Convolution) -> PackedWeights:
    scales = conv.factors if conv.rounding is Rounding.FLOAT64 else multipliers(conv.factors)
    options: dict[str, Any] = {
        "zero_point": conv.weight_zero_point,
        "int16_input": conv.x.tensor.dtype == np.int16,
    }
    if conv.is_depthwise:
        return pack_depthwise(conv.weights.swapaxes(0, 3), conv.bias, scales, **options)
    return pack_conv(conv.weights, conv.bias, scales, groups=conv.groups, **options)


def _channel_tiling(conv: Convolution, blocks: int) -> tuple[int, Reach | None, Reach]:
    """Where filters may be cut, and which input channels and weight blocks they then need."""
    filters, depth = conv.group_filters, conv.weights.shape[3]
    by_block = Blocks(3, BLOCK_CHANNELS)
    if conv.is_depthwise:
        channels = Slide(3) if filters == 1 else Blocks(3, filters)
        return math.lcm(BLOCK_CHANNELS, filters), channels, by_block
    if conv.groups == 1:
        return BLOCK_CHANNELS, None, by_block
    return filters, Blocks(3, filters, depth), Blocks(3, filters, blocks // conv.groups)


def _fields(conv: Convolution, weight_zero_point: int) -> dict[str, Any]:
    """What all of a convolution's jobs have in common."""
    return {
        "kernel_height": conv.rows.kernel,
        "kernel_width": conv.columns.kernel,
        "stride_y": conv.rows.stride,
        "stride_x": conv.columns.stride,
        "dilation_y": conv.rows.dilation,
        "dilation_x": conv.columns.dilation,
        "input_zero_point": conv.input_zero_point,
        "weight_zero_point": weight_zero_point,
        "output_zero_point": conv.output_zero_point,
        "output_min": conv.output_min,
        "output_max": conv.output_max,
        "rounding": conv.rounding,
    }


def _job(conv: Convolution, fields: dict[str, Any], tile: Tile) -> Job:
    x, weights, *partial_sums = tile.inputs
    fields = fields | {
        "input": x,
        "weights": weights,
        "output": tile.outputs[0],
        "pad_top": conv.rows.padding(tile, 1),
        "pad_left": conv.columns.padding(tile, 2),
    }
    if conv.is_depthwise:
        return Depthwise(depth_multiplier=conv.group_filters, **fields)
    if partial_sums:
        fields["partial"] = partial_sums[0]
    return Conv(groups=x.shape[3] // conv.weights.shape[3], **fields)


def _can_split(conv: Convolution) -> bool:
    return conv.groups > 1 or conv.weights[0].size > STEP_DEPTH or conv.rows.span > 1


def _split(conv: Convolution, c: Context, budget: int) -> None:
    """Lower a convolution as several, each of which needs less TCM."""
    _, height, width, depth = conv.weights.shape
    weights = conv.weights[0].size * BLOCK_CHANNELS
    window = conv.rows.span * conv.columns.span * depth * conv.x.tensor.dtype.itemsize
    count = parts_needed(weights + window, budget)
    if conv.is_depthwise and max(conv.rows.dilation, conv.columns.dilation) > 1:
        _by_phase(c, conv, 1 if conv.rows.dilation >= conv.columns.dilation else 2)
    elif conv.groups > 1:
        _by_group(c, conv)
    elif window > weights or depth <= STEP_DEPTH:
        axis = 1 if conv.rows.span >= conv.columns.span else 2
        _in_sequence(c, conv, axis if height * width > 1 else 3, count)
    else:
        _in_sequence(c, conv, 3, count)


def _by_group(c: Context, conv: Convolution) -> None:
    count, depth = conv.group_filters, conv.weights.shape[3]
    for group in range(conv.groups):
        own = slice(group * count, (group + 1) * count)
        part = replace(
            conv,
            x=conv.x.cut(3, group * depth, depth),
            y=conv.y.cut(3, own.start, count),
            weights=conv.weights[own],
            bias=conv.bias[own],
            factors=conv.factors[own],
        )
        convolve(c, part)


def _by_phase(c: Context, conv: Convolution, axis: int) -> None:
    """Outputs that lie one dilation apart read a subgrid of the input, with no dilation."""
    name, taps = ("rows", conv.rows) if axis == 1 else ("columns", conv.columns)
    step, size, outputs = taps.dilation, conv.x.shape[axis], conv.y.shape[axis]
    for phase in range(min(step, outputs)):
        skipped, first = divmod(phase * taps.stride - taps.before, step)
        if first >= size:  # all padding: any input will do, if no window reaches it
            skipped, first = size, 0
        changes: dict[str, Any] = {
            "x": conv.x.cut(axis, first, len(range(first, size, step)), step),
            "y": conv.y.cut(axis, phase, len(range(phase, outputs, step)), step),
            name: Taps(taps.kernel, taps.stride, 1, -skipped),
        }
        convolve(c, replace(conv, **changes))


def _in_sequence(c: Context, conv: Convolution, axis: int, count: int) -> None:
    """Cut the weights along an axis. Each part adds to the sums of the one before."""
    _chain(c, conv, axis, pieces(conv.weights.shape[axis], count, 16 if axis == 3 else 1))


def convolve_then_scale(c: Context, conv: Convolution) -> None:
    """Two kernels, of which only the second, on the last few inputs, has the bias and the scales.

    Those are packed with the weights. This way, layers that differ only in them share the rest.
    """
    depth = conv.weights.shape[3]
    most = (depth - 1) // STEP_DEPTH * STEP_DEPTH
    _chain(c, conv, 3, [(0, most), (most, depth - most)])


def _chain(c: Context, conv: Convolution, axis: int, parts: Iterable[tuple[int, int]]) -> None:
    size = conv.weights.shape[axis]
    wide = np.int64 if conv.x.tensor.dtype == np.int16 else np.int32
    sums = conv.partial_sums
    for start, length in parts:
        last = start + length == size
        part = replace(
            conv,
            x=conv.x.cut(3, start, length) if axis == 3 else conv.x,
            y=conv.y if last else View.of(c.tensor("sums", conv.y.shape, wide)),
            weights=conv.weights.take(range(start, start + length), axis),
            bias=conv.bias * last,
            factors=conv.factors * last,
            rows=conv.rows.part(start, length) if axis == 1 else conv.rows,
            columns=conv.columns.part(start, length) if axis == 2 else conv.columns,
            partial_sums=sums,
        )
        convolve(c, part)
        sums = part.y
