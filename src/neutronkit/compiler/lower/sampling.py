"""Which input pixels the outputs of a resize read along one axis, in TFLite's arithmetic."""

from typing import NamedTuple

import numpy as np

from neutronkit.compiler.lower.fixed_point import Integers, round_half_away
from neutronkit.graph import Array, Op

FRACTION_BITS = 10


class Blend(NamedTuple):
    """Output `i` blends the inputs `low[i]` and `high[i]`, the latter with `weight[i]`."""

    low: Integers
    high: Integers
    weight: Array


def nearest(op: Op, axis: int) -> Integers:
    size, outputs = op.inputs[0].shape[axis], op.output.shape[axis]
    offset = np.float32(0.5 * op.options["half_pixel_centers"])
    position = (np.arange(outputs, dtype=np.float32) + offset) * _float_step(op, axis)
    index = round_half_away(position) if op.options["align_corners"] else np.floor(position)
    return np.clip(index, 0, size - 1).astype(np.int64)


def float_blend(op: Op, axis: int) -> Blend:
    """For uint8, which TFLite blends in float32."""
    size, outputs = op.inputs[0].shape[axis], op.output.shape[axis]
    offset = np.float32(0.5 * op.options["half_pixel_centers"])
    position = (np.arange(outputs, dtype=np.float32) + offset) * _float_step(op, axis) - offset
    low = np.clip(np.floor(position), 0, size - 1)
    high = np.clip(np.ceil(position), 0, size - 1)
    return Blend(low.astype(np.int64), high.astype(np.int64), position - low)


def integer_blend(op: Op, axis: int) -> Blend:
    """For int8 and int16, where positions have 10 fraction bits."""
    size, outputs = op.inputs[0].shape[axis], op.output.shape[axis]
    span, steps = _span(op, axis)
    one = 1 << FRACTION_BITS
    step = (one * span + steps // 2) // steps
    position = np.arange(outputs) * step
    if op.options["half_pixel_centers"]:
        position += step // 2 - one // 2
    # The rounded step can carry a position past the end, where TFLite reads beyond the row.
    position = np.clip(position, 0, (size - 1) * one)
    return Blend(position // one, -(-position // one), position % one)


def _span(op: Op, axis: int) -> tuple[int, int]:
    """Return the resize ratio as (input length, output length)."""
    size, outputs = op.inputs[0].shape[axis], op.output.shape[axis]
    corners = op.options["align_corners"] and outputs > 1
    return size - corners, outputs - corners


def _float_step(op: Op, axis: int) -> np.float32:
    span, steps = _span(op, axis)
    return np.float32(span) / np.float32(steps)
