"""The gradients of convolutions, pools and resizing. Each function is a `rules.Rule`."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from neutronkit.graph import Array, Op, Tensor, Window, windows
from neutronkit.graph.ops import operands
from neutronkit.quantizer.calibrate.scan import Values


def _taps(op: Op) -> Iterator[tuple[int, int, tuple[slice, ...]]]:
    """Each tap of the window, with the part of the padded image that it reads."""

    def part(window: Window, tap: int) -> slice:
        first = tap * window.dilation
        return slice(first, first + (window.outputs - 1) * window.stride + 1, window.stride)

    rows, columns = windows(op)
    for y, x in product(range(rows.kernel), range(columns.kernel)):
        yield y, x, (slice(None), part(rows, y), part(columns, x))


def _padded(op: Op, like: Tensor, fill: float = 0.0) -> tuple[Array, Array]:
    """A padded image, and the view of it that is the image itself."""
    rows, columns = windows(op)
    sizes = [window.before + window.size + window.after for window in (rows, columns)]
    whole = np.full((like.shape[0], *sizes, like.shape[3]), fill, np.float32)
    return whole, whole[:, rows.before :, columns.before :][:, : rows.size, : columns.size]


def convolution(op: Op, at: int, values: Values, gradient: Array) -> Array:
    source, weights = op.inputs[0], operands.weights(op).value
    depth = source.shape[-1]

    def through(tap: Array) -> Array:
        if op.kind == "DEPTHWISE_CONV_2D":
            spread = gradient * tap
            return spread if tap.size == depth else spread.reshape(-1, tap.size // depth).sum(1)
        groups = depth // tap.shape[1]
        by_group = gradient.reshape(-1, groups, len(tap) // groups).swapaxes(0, 1)
        matrices = np.ascontiguousarray(tap).reshape(groups, -1, tap.shape[1])
        return np.asarray(by_group @ matrices).swapaxes(0, 1)

    if weights.shape[1:3] == (1, 1) and gradient.shape[:3] == source.shape[:3]:
        return through(weights[:, 0, 0]).reshape(source.shape)
    whole, image = _padded(op, source)
    for y, x, part in _taps(op):
        whole[part] += through(weights[:, y, x]).reshape(*gradient.shape[:3], depth)
    return np.ascontiguousarray(image)


def transposed_convolution(op: Op, at: int, values: Values, gradient: Array) -> Array:
    (whole, image), weights = _padded(op, op.output), operands.weights(op).value
    image[...] = gradient
    result = np.zeros(op.inputs[at].shape, np.float32)
    for y, x, part in _taps(op):
        taken = whole[part][:, : result.shape[1], : result.shape[2]]
        result[:, : taken.shape[1], : taken.shape[2]] += taken @ weights[:, y, x]
    return result


def average_pool(op: Op, at: int, values: Values, gradient: Array) -> Array:
    rows, columns = windows(op)
    share = gradient / (rows.kernel * columns.kernel)
    if gradient.shape[1:3] == (1, 1):
        return np.broadcast_to(share, op.inputs[0].shape)
    whole, image = _padded(op, op.inputs[0])
    for _, _, part in _taps(op):
        whole[part] += share
    return image


def max_pool(op: Op, at: int, values: Values, gradient: Array) -> Array:
    (whole, image), (source, inside) = _padded(op, op.inputs[0]), _padded(op, op.inputs[0], -np.inf)
    inside[...] = values[op.inputs[0]]
    left = gradient.copy()  # where several values are the largest, the first takes it
    for _, _, part in _taps(op):
        taken = left * (source[part] == values[op.output])
        whole[part] += taken
        left -= taken
    return image


def resize(op: Op, at: int, values: Values, gradient: Array) -> Array:
    """Each output counts as a copy of the nearest input."""
    for axis in (1, 2):
        old, new = op.inputs[0].shape[axis], op.output.shape[axis]
        firsts = np.minimum(-(-np.arange(old) * new // old), new - 1)
        gradient = np.add.reduceat(gradient, firsts, axis) * min(1.0, new / old)
    return gradient
