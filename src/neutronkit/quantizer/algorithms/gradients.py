"""Back-propagation through a float graph, to learn how much an error in each tensor matters.

Nothing is trained with these gradients, so an approximate rule will do for a rare operator.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import product

import numpy as np

from neutronkit.evaluation.sqnr import energy
from neutronkit.graph import Array, Graph, Op, Tensor, Window, kinds, strided_slices, windows
from neutronkit.graph.ops import operands
from neutronkit.quantizer.calibrate.saturation import CLAMPS
from neutronkit.quantizer.calibrate.scan import Values
from neutronkit.quantizer.float_model import computed

Rule = Callable[[Op, int, Values, Array], Array]
"""From the gradient of an operator's output to that of its input at the given position."""


def backward(
    graph: Graph, values: Values, seeds: dict[Tensor, Array], rng: np.random.Generator
) -> Iterator[tuple[Tensor, Array]]:
    """Each operator's outputs with their gradients, last first. `seeds` has the model outputs'."""
    gradients = dict(seeds)
    for op in reversed(graph.ops):
        found = {tensor: gradients.pop(tensor) for tensor in op.outputs if tensor in gradients}
        yield from found.items()
        sources = [t for t in computed(op.inputs) if t in values and t not in graph.inputs]
        if not sources:
            continue
        with np.errstate(all="ignore"):
            for tensor, gradient in _of_inputs(op, sources, values, found, rng):
                earlier = gradients.get(tensor)
                gradients[tensor] = gradient if earlier is None else earlier + gradient


def _of_inputs(
    op: Op, sources: list[Tensor], values: Values, found: Values, rng: np.random.Generator
) -> Iterator[tuple[Tensor, Array]]:
    if not found:
        return
    tensors = [t for t in (*op.inputs, *op.outputs) if not t.is_constant]
    as_declared = all(t in values and values[t].shape == t.shape for t in tensors)
    if as_declared and op.kind in ("SPLIT", "SPLIT_V", "UNPACK"):
        parts = [found.get(t, np.zeros(t.shape, np.float32)) for t in op.outputs]
        yield sources[0], _rejoined(op, sources[0], parts)
    elif as_declared and _has_rule(op):
        gradient = found[op.output]
        if op.activation != "NONE":
            gradient = gradient * _unclamped(op.activation, values[op.output])
        for at, tensor in enumerate(op.inputs):
            if tensor in sources:
                yield tensor, _RULES[op.kind](op, at, values, gradient)
    else:
        # Suppose that a relative error in an input gives the same relative error in the outputs.
        effect = sum(_mean_square(g) * _mean_square(values[t]) * g.size for t, g in found.items())
        for tensor in sources:
            value = values[tensor]
            size = math.sqrt(effect / (_mean_square(value) * value.size or math.inf))
            yield tensor, size * rng.standard_normal(value.shape, np.float32)


def _has_rule(op: Op) -> bool:
    known = op.kind in _RULES and op.activation in ("NONE", *CLAMPS)
    if op.kind == "GATHER":
        return known and not op.options.get("batch_dims")
    return known and all(tensor.is_constant for tensor in operands.parameters(op))


def _mean_square(values: Array) -> float:
    return energy(np.nan_to_num(values, posinf=0, neginf=0)) / (values.size or 1)


def _value(values: Values, tensor: Tensor) -> Array:
    return tensor.value if tensor.is_constant else values[tensor]


def _unclamped(activation: str, output: Array) -> Array:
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
    **dict.fromkeys(CLAMPS, lambda op, x, y: _unclamped(op.kind, y)),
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


def _convolution(op: Op, at: int, values: Values, gradient: Array) -> Array:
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


def _transposed_convolution(op: Op, at: int, values: Values, gradient: Array) -> Array:
    (whole, image), weights = _padded(op, op.output), operands.weights(op).value
    image[...] = gradient
    result = np.zeros(op.inputs[at].shape, np.float32)
    for y, x, part in _taps(op):
        taken = whole[part][:, : result.shape[1], : result.shape[2]]
        result[:, : taken.shape[1], : taken.shape[2]] += taken @ weights[:, y, x]
    return result


def _average_pool(op: Op, at: int, values: Values, gradient: Array) -> Array:
    rows, columns = windows(op)
    share = gradient / (rows.kernel * columns.kernel)
    if gradient.shape[1:3] == (1, 1):
        return np.broadcast_to(share, op.inputs[0].shape)
    whole, image = _padded(op, op.inputs[0])
    for _, _, part in _taps(op):
        whole[part] += share
    return image


def _max_pool(op: Op, at: int, values: Values, gradient: Array) -> Array:
    (whole, image), (source, inside) = _padded(op, op.inputs[0]), _padded(op, op.inputs[0], -np.inf)
    inside[...] = values[op.inputs[0]]
    left = gradient.copy()  # where several values are the largest, the first takes it
    for _, _, part in _taps(op):
        taken = left * (source[part] == values[op.output])
        whole[part] += taken
        left -= taken
    return image


def _resize(op: Op, at: int, values: Values, gradient: Array) -> Array:
    """Each output counts as a copy of the nearest input."""
    for axis in (1, 2):
        old, new = op.inputs[0].shape[axis], op.output.shape[axis]
        firsts = np.minimum(-(-np.arange(old) * new // old), new - 1)
        gradient = np.add.reduceat(gradient, firsts, axis) * min(1.0, new / old)
    return gradient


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
        return gradient.take(at, axis)
    ends = np.cumsum([tensor.shape[axis] for tensor in op.inputs])
    return np.asarray(np.split(gradient, ends[:-1], axis)[at])


def _rejoined(op: Op, source: Tensor, parts: list[Array]) -> Array:
    if op.kind == "UNPACK":
        return np.stack(parts, op.options["axis"])
    differs = [a != b for a, b in zip(source.shape, parts[0].shape, strict=True)]
    return np.concatenate(parts, int(np.argmax(differs)))


_RULES: dict[str, Rule] = {
    **dict.fromkeys(_SLOPES, _unary),
    **dict.fromkeys(_PARTIALS, _binary),
    **dict.fromkeys(kinds.RESHAPES, _reshape),
    **dict.fromkeys(("ADD", "SUB", "BROADCAST_TO"), _sum),
    **dict.fromkeys(("SELECT", "SELECT_V2"), _select),
    **dict.fromkeys(("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN"), _reduction),
    **dict.fromkeys(("CONV_2D", "DEPTHWISE_CONV_2D"), _convolution),
    **dict.fromkeys(("RESIZE_NEAREST_NEIGHBOR", "RESIZE_BILINEAR"), _resize),
    **dict.fromkeys(("PAD", "PADV2", "MIRROR_PAD"), _pad),
    **dict.fromkeys(("SLICE", "STRIDED_SLICE"), _slice),
    **dict.fromkeys(("CONCATENATION", "PACK"), _join),
    "AVERAGE_POOL_2D": _average_pool,
    "BATCH_MATMUL": _matmul,
    "FULLY_CONNECTED": _dense,
    "GATHER": _gather,
    "MAX_POOL_2D": _max_pool,
    "SOFTMAX": _softmax,
    "TRANSPOSE": _transpose,
    "TRANSPOSE_CONV": _transposed_convolution,
}
