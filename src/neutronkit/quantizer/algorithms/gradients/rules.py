"""The gradient of each kind of operator."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from neutronkit.graph import Array, Op, Tensor, kinds, strided_slices
from neutronkit.graph.ops import operands
from neutronkit.quantizer.algorithms.gradients import windowed
from neutronkit.quantizer.calibrate.saturation import CLAMPS
from neutronkit.quantizer.calibrate.scan import Values

Rule = Callable[[Op, int, Values, Array], Array]
"""From the gradient of an operator's output to that of its input at the given position."""


def _value(values: Values, tensor: Tensor) -> Array:
    return tensor.value if tensor.is_constant else values[tensor]


def unclamped(activation: str, output: Array) -> Array:
    low, high = CLAMPS[activation]
    return output > low if high == math.inf else (output > low) & (output < high)


def _summed_to(shape: Sequence[int], gradient: Array) -> Array:
    """Undo broadcasting."""
    padded = (1,) * (gradient.ndim - len(shape)) + tuple(shape)
    axes = tuple(axis for axis, size in enumerate(padded) if size != gradient.shape[axis])
    return np.asarray(gradient.sum(axes) if axes else gradient).reshape(shape)


_SLOPES: dict[str, Callable[[Op, Array, Array], Array | float]] = {
    "ABS": lambda op, x, y: np.sign(x),
    "ELU": lambda op, x, y: np.minimum(y + 1, 1),
    "EXP": lambda op, x, y: y,
    "GELU": lambda op, x, y: np.clip(0.5 + 0.6 * x, 0, 1) - 0.1 * (np.abs(x + 1.6) < 0.8),
    "HARD_SWISH": lambda op, x, y: np.where(x < 3, (x / 3 + 0.5) * (x > -3), 1),
    "LEAKY_RELU": lambda op, x, y: np.where(x > 0, 1, np.float32(op.options["alpha"])),
    "LOG": lambda op, x, y: 1 / x,
    "LOGISTIC": lambda op, x, y: y * (1 - y),
    "NEG": lambda op, x, y: -1.0,
    "RSQRT": lambda op, x, y: -0.5 * y / x,
    "SQRT": lambda op, x, y: 0.5 / np.maximum(y, 1e-6),
    "SQUARE": lambda op, x, y: 2 * x,
    "TANH": lambda op, x, y: 1 - y * y,
    **dict.fromkeys(CLAMPS, lambda op, x, y: unclamped(op.kind, y)),
}
"""The derivative of each function y(x) of one element."""

_PARTIALS: dict[str, Callable[[int, Array, Array], Array]] = {
    "DIV": lambda at, a, b: -a / (b * b) if at else 1 / b,
    "MAXIMUM": lambda at, a, b: b > a if at else a >= b,
    "MINIMUM": lambda at, a, b: b < a if at else a <= b,
    "MUL": lambda at, a, b: a if at else b,
    "PRELU": lambda at, a, b: np.minimum(a, 0) if at else np.where(a > 0, 1, b),
    "SQUARED_DIFFERENCE": lambda at, a, b: 2 * (b - a if at else a - b),
}
"""The derivative of each function of two elements, by the first or the second."""


def _unary(op: Op, at: int, values: Values, gradient: Array) -> Array:
    slope = _SLOPES[op.kind](op, values[op.inputs[0]], values[op.output])
    return np.multiply(gradient, slope, dtype=np.float32)


def _binary(op: Op, at: int, values: Values, gradient: Array) -> Array:
    slope = _PARTIALS[op.kind](at, *(_value(values, tensor) for tensor in op.inputs))
    return _summed_to(op.inputs[at].shape, np.multiply(gradient, slope, dtype=np.float32))


def _sum(op: Op, at: int, values: Values, gradient: Array) -> Array:
    return _summed_to(op.inputs[at].shape, -gradient if at and op.kind == "SUB" else gradient)


def _select(op: Op, at: int, values: Values, gradient: Array) -> Array:
    condition = _value(values, op.inputs[0])
    if op.kind == "SELECT":  # its condition may be one for each index of the first axis
        condition = condition.reshape(condition.shape + (1,) * (gradient.ndim - condition.ndim))
    return _summed_to(op.inputs[at].shape, gradient * (condition == (at == 1)))


def _softmax(op: Op, at: int, values: Values, gradient: Array) -> Array:
    y = values[op.output]
    return np.asarray(op.options["beta"] * y * (gradient - (gradient * y).sum(-1, keepdims=True)))


def _reduction(op: Op, at: int, values: Values, gradient: Array) -> Array:
    source = op.inputs[0]
    axes = {axis % source.rank for axis in op.inputs[1].ints()}
    kept = [1 if axis in axes else size for axis, size in enumerate(source.shape)]
    spread = np.broadcast_to(gradient.reshape(kept), source.shape)
    if op.kind in ("REDUCE_MAX", "REDUCE_MIN"):
        return np.asarray(spread * (values[source] == values[op.output].reshape(kept)))
    return np.asarray(spread * (gradient.size / source.size if op.kind == "MEAN" else 1.0))


def _dense(op: Op, at: int, values: Values, gradient: Array) -> Array:
    weights = operands.weights(op).value
    return np.asarray(gradient.reshape(-1, len(weights)) @ weights).reshape(op.inputs[0].shape)


def _matmul(op: Op, at: int, values: Values, gradient: Array) -> Array:
    flips = op.options["adj_x"], op.options["adj_y"]
    other = _value(values, op.inputs[1 - at])
    other = other if flips[1 - at] else other.swapaxes(-1, -2)
    result = other @ gradient if at else gradient @ other
    return _summed_to(op.inputs[at].shape, result.swapaxes(-1, -2) if flips[at] else result)


def _reshape(op: Op, at: int, values: Values, gradient: Array) -> Array:
    return gradient.reshape(op.inputs[0].shape)


def _transpose(op: Op, at: int, values: Values, gradient: Array) -> Array:
    return gradient.transpose(np.argsort([axis % gradient.ndim for axis in op.inputs[1].ints()]))


def _pad(op: Op, at: int, values: Values, gradient: Array) -> Array:
    if at:
        return np.zeros(op.inputs[at].shape, np.float32)
    ends = zip(op.inputs[1].ints()[::2], op.inputs[0].shape, strict=True)
    return gradient[tuple(slice(before, before + size) for before, size in ends)]


def _slice(op: Op, at: int, values: Values, gradient: Array) -> Array:
    result = np.zeros(op.inputs[0].shape, np.float32)
    if op.kind == "SLICE":
        ends = zip(op.inputs[1].ints(), gradient.shape, strict=True)
        taken = [range(first, first + size) for first, size in ends]
    else:
        taken = list(strided_slices(op))
    part = result[tuple(slice(r.start, r.stop if r.stop >= 0 else None, r.step) for r in taken)]
    part[...] = gradient.reshape(part.shape)
    return result


def _gather(op: Op, at: int, values: Values, gradient: Array) -> Array:
    result = np.zeros(op.inputs[0].shape, np.float32)
    leading = (slice(None),) * (op.options["axis"] % result.ndim)
    np.add.at(result, (*leading, _value(values, op.inputs[1])), gradient)
    return result


def _join(op: Op, at: int, values: Values, gradient: Array) -> Array:
    axis = op.options["axis"]
    if op.kind == "PACK":
        return np.asarray(gradient.take(at, axis))
    ends = np.cumsum([tensor.shape[axis] for tensor in op.inputs])
    return np.asarray(np.split(gradient, ends[:-1], axis)[at])


def rejoined(op: Op, source: Tensor, parts: list[Array]) -> Array:
    if op.kind == "UNPACK":
        return np.stack(parts, op.options["axis"])
    differs = [a != b for a, b in zip(source.shape, parts[0].shape, strict=True)]
    return np.concatenate(parts, int(np.argmax(differs)))


RULES: dict[str, Rule] = {
    **dict.fromkeys(_SLOPES, _unary),
    **dict.fromkeys(_PARTIALS, _binary),
    **dict.fromkeys(kinds.RESHAPES, _reshape),
    **dict.fromkeys(("ADD", "SUB", "BROADCAST_TO"), _sum),
    **dict.fromkeys(("SELECT", "SELECT_V2"), _select),
    **dict.fromkeys(("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN"), _reduction),
    **dict.fromkeys(("CONV_2D", "DEPTHWISE_CONV_2D"), windowed.convolution),
    **dict.fromkeys(("RESIZE_NEAREST_NEIGHBOR", "RESIZE_BILINEAR"), windowed.resize),
    **dict.fromkeys(("PAD", "PADV2", "MIRROR_PAD"), _pad),
    **dict.fromkeys(("SLICE", "STRIDED_SLICE"), _slice),
    **dict.fromkeys(("CONCATENATION", "PACK"), _join),
    "AVERAGE_POOL_2D": windowed.average_pool,
    "BATCH_MATMUL": _matmul,
    "FULLY_CONNECTED": _dense,
    "GATHER": _gather,
    "MAX_POOL_2D": windowed.max_pool,
    "SOFTMAX": _softmax,
    "TRANSPOSE": _transpose,
    "TRANSPOSE_CONV": windowed.transposed_convolution,
}
