"""Pools."""

import functools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from neutronkit.converter.arrays import Value, check_size, pad, reduce, select
from neutronkit.converter.lowerings.arithmetic import power
from neutronkit.converter.lowerings.windows import (
    Sweep,
    explicit_padding,
    from_image,
    image,
    native_padding,
    stride_options,
    sweeps,
)
from neutronkit.converter.node import Node
from neutronkit.converter.registry import lowers
from neutronkit.graph import Array


def _sweeps(node: Node, x: Value) -> list[Sweep]:
    axes = sweeps(node, x.shape[2:], node.required("kernel_shape"))
    check_size([*x.shape[:2], *(sweep.size + sum(sweep.padding) for sweep in axes)], x)
    return axes


def _has_kernel(axes: Sequence[Sweep]) -> bool:
    return len(axes) <= 2 and all(sweep.span == sweep.kernel for sweep in axes)


def _pool(kind: str, x: Value, axes: Sequence[Sweep], fill: float) -> Value:
    if x.rank == 3:
        return _pool(kind, x.unsqueeze(3), [*axes, Sweep()], fill).squeeze(3)
    padding = native_padding(axes)
    if padding is None:
        x = pad(from_image(x, image(x)), explicit_padding(axes), fill)
    if all(sweep.kernel == 1 for sweep in axes):  # XNNPACK refuses such a pool if it has strides
        return select(x, {2 + at: sweep.tap(0) for at, sweep in enumerate(axes)})
    options = stride_options(axes)
    options.update(filter_height=axes[0].kernel, filter_width=axes[1].kernel)
    return from_image(x, x.b.op(kind, [image(x)], padding=padding or "VALID", **options))


def _taps(x: Value, axis: int, sweep: Sweep, fill: float) -> Iterator[Value]:
    padded = pad(x, {axis: sweep.padding}, fill)
    return (select(padded, {axis: sweep.tap(k)}) for k in range(sweep.kernel))


def _pool_by_slices(kind: str, x: Value, axes: Sequence[Sweep], fill: float) -> Value:
    """For what TFLite's pools lack. Sums and maxima can be taken one axis at a time."""
    for axis, sweep in enumerate(axes, start=2):
        x = functools.reduce(lambda a, b: a.apply(kind, b), _taps(x, axis, sweep, fill))
    return x


@lowers("MaxPool", folds=False)
def max_pool(node: Node, x: Value) -> Value | tuple[Value, Value]:
    axes, real = _sweeps(node, x), x.astype(np.float32)
    if node.wants(1):
        result, indices = _max_with_indices(real, axes, node.attr("storage_order", 0))
        return result.astype(x.dtype), indices
    if _has_kernel(axes):  # the optimizer finds a way around the infinite padding
        return _pool("MAX_POOL_2D", real, axes, -math.inf).astype(x.dtype)
    return _pool_by_slices("MAXIMUM", real, axes, -math.inf).astype(x.dtype)


def _max_with_indices(x: Value, axes: Sequence[Sweep], column_major: int) -> tuple[Value, Value]:
    numbers = np.arange(x.size)
    if column_major:
        numbers = numbers.reshape(x.shape[:2] + x.shape[:1:-1])
        numbers = numbers.transpose(0, 1, *range(x.rank - 1, 1, -1))
    indices = x.like(numbers.reshape(x.shape), np.int32)
    # The last axis goes first, so that a tie falls to the first element in row-major order.
    for axis, sweep in reversed(list(enumerate(axes, start=2))):
        taps = zip(_taps(x, axis, sweep, -math.inf), _taps(indices, axis, sweep, -1), strict=True)
        x, indices = next(taps)
        for values, places in taps:
            x, indices = x.apply("MAXIMUM", values), (values > x).where(places, indices)
    return x, indices.astype(np.int64)


@lowers("AveragePool", folds=False)
def average_pool(node: Node, x: Value) -> Value:
    axes, with_padding = _sweeps(node, x), bool(node.attr("count_include_pad", 0))
    # Is what ceil_mode adds counted as padding? Not by PyTorch and ONNX Runtime. But no framework
    # exports a dilated average, so there ONNX's own tests decide, and they count it.
    if with_padding and any(sweep.dilation > 1 for sweep in axes):
        return _window_sums(x, axes, math.prod(sweep.kernel for sweep in axes))
    return _window_sums(x, axes, _counts(axes, with_padding))


def _counts(axes: Sequence[Sweep], with_padding: bool) -> Array:
    per_axis = (sweep.counts(with_padding=with_padding) for sweep in axes)
    return np.maximum(functools.reduce(np.multiply.outer, per_axis), 1)


def _window_sums(x: Value, axes: Sequence[Sweep], divisors: Array | int) -> Value:
    if _has_kernel(axes):
        result = _pool("AVERAGE_POOL_2D", x, axes, 0)
        # TFLite leaves its own padding out of the mean, but counts what a PAD adds.
        counted = (
            _counts(axes, False) if native_padding(axes) else math.prod(a.kernel for a in axes)
        )
    else:
        result, counted = _pool_by_slices("ADD", x, axes, 0), 1
    factors = np.divide(counted, divisors)
    return result * (factors.flat[0] if (factors == factors.flat[0]).all() else factors)


@lowers("LpPool", folds=False)
def lp_pool(node: Node, x: Value) -> Value:
    p = node.attr("p", 2)
    return power(_window_sums(power(x.apply("ABS"), p), _sweeps(node, x), 1), 1 / p)


@lowers("GlobalAveragePool", "GlobalMaxPool")
def global_pool(node: Node, x: Value) -> Value:
    kind = "MEAN" if node.kind == "GlobalAveragePool" else "REDUCE_MAX"
    return reduce(kind, x, range(2, x.rank))


@lowers("GlobalLpPool")
def global_lp_pool(node: Node, x: Value) -> Value:
    p = node.attr("p", 2)
    return power(reduce("SUM", power(x.apply("ABS"), p), range(2, x.rank)), 1 / p)
