"""Every layer with weights, seen as one matrix product per group of channels."""

import numpy as np

from neutronkit.graph import Array, Op, Window, windows
from neutronkit.tflite.quant_rules import QUANT_RULES


def weight_matrices(op: Op, weights: Array | None = None) -> Array:
    """The layer's weights, or others of their shape, as [group, output channel, column].

    A column is one input channel under one tap of the kernel.
    """
    weights = QUANT_RULES[op.kind].weights_of(op).value if weights is None else weights
    if op.kind == "DEPTHWISE_CONV_2D":
        weights = weights.transpose(3, 1, 2, 0)
    return weights.reshape(groups(op), len(weights) // groups(op), -1)


def from_matrices(op: Op, matrices: Array) -> Array:
    """The inverse of `weight_matrices`."""
    shape = QUANT_RULES[op.kind].weights_of(op).shape
    if op.kind == "DEPTHWISE_CONV_2D":
        matrices = matrices.reshape(shape[3], -1).T
    return np.ascontiguousarray(matrices).reshape(shape)


def groups(op: Op) -> int:
    if op.kind == "DEPTHWISE_CONV_2D":
        return op.inputs[0].shape[-1]
    return op.inputs[0].shape[-1] // op.inputs[1].shape[-1] if op.kind == "CONV_2D" else 1


def by_column(op: Op, per_channel: Array) -> Array:
    """A value for each input channel, repeated for each tap: [group, 1, column]."""
    grouped = per_channel.reshape(groups(op), 1, -1)
    return np.tile(grouped, weight_matrices(op).shape[-1] // grouped.shape[-1])


def positions(op: Op) -> int:
    """How many times the layer applies its matrices to one sample."""
    return op.output.size // op.output.shape[-1]


def patches(op: Op, samples: list[Array], places: Array, padding: float) -> Array:
    """What the matrices multiply at some output positions, as [group, position, column].

    `places` has a row of positions for each sample.
    """
    if op.kind == "FULLY_CONNECTED":
        depth = op.inputs[1].shape[-1]
        taken = [x.reshape(-1, depth)[at] for x, at in zip(samples, places, strict=True)]
        return np.concatenate(taken, dtype=np.float32)[None]
    _, height, width, depth = samples[0].shape
    image, y, x = np.unravel_index(places, op.output.shape[:3])
    row_window, column_window = windows(op)
    rows = _taps(op, row_window, y, height)[..., :, None]
    columns = _taps(op, column_window, x, width)[..., None, :]
    inside = (rows >= 0) & (columns >= 0)
    pixels = ((image[..., None, None] * height + rows) * width + columns) * inside
    count, each = groups(op), places.shape[1]
    result = np.empty((count, len(samples), each, inside[0, 0].size, depth // count), np.float32)
    for at, sample in enumerate(samples):  # one at a time, so that transposing stays in the cache
        values = sample.reshape(-1, depth).take(pixels[at], 0)
        values[~inside[at]] = padding
        result[:, at] = values.reshape(each, -1, count, depth // count).transpose(2, 0, 1, 3)
    return result.reshape(count, places.size, -1)


def _taps(op: Op, window: Window, outputs: Array, size: int) -> Array:
    """The input index under each tap, or -1 where there is padding."""
    taps = np.arange(window.kernel) * window.dilation
    if op.kind == "TRANSPOSE_CONV":
        index, between = np.divmod(outputs[..., None] + window.before - taps, window.stride)
        index[between != 0] = -1
    else:
        index = outputs[..., None] * window.stride - window.before + taps
    return np.where((index >= 0) & (index < size), index, -1)
