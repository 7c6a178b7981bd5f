"""Giving an operator one dimension for each axis that it works on, without moving the others."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from neutronkit.converter.arrays.emitter import NPU_RANK
from neutronkit.converter.arrays.layout import Layout, dims_holding
from neutronkit.converter.arrays.value import Value
from neutronkit.graph import Tensor, inverse


@dataclass(frozen=True)
class Frame:
    """A tensor in which each of some axes is one dimension."""

    tensor: Tensor
    dims: list[int]
    wrap: Callable[[Tensor, Sequence[int]], Value]

    def result(self, tensor: Tensor, sizes: Sequence[int] | None = None) -> Value:
        """The value of an operator's output, in which those dimensions may have other sizes."""
        return self.wrap(tensor, sizes or [tensor.shape[dim] for dim in self.dims])

    def per_dim(self, values: Sequence[Any], others: Sequence[Any]) -> list[Any]:
        """`others`, which has an item for each dimension, with `values` put in for the axes."""
        chosen = dict(zip(self.dims, values, strict=True))
        return [chosen.get(dim, other) for dim, other in enumerate(others)]


def frame(x: Value, *axes: int) -> Frame:
    """Expose axes to an operator, at rank 4 or less if that can be, and without moving data."""
    held = [dims_holding(x.layout.axes[axis], x.tensor.shape) or [] for axis in axes]
    if not x.is_constant and x.tensor.rank <= NPU_RANK and all(len(dims) == 1 for dims in held):
        return _in_place(x, axes, x.tensor, [dims[0] for dims in held])
    runs = x.layout.axes[axes[0]]
    if len(axes) == len(runs) == 1 and runs[0].size > 1 and not (x.layout.is_tidy or x.is_constant):
        shape = (x.size // runs[0].extent, *runs[0])
        return _in_place(x, axes, x.b.reshape(x.tensor, shape), [1])
    order = tuple(range(x.rank)) if x.is_constant else x.order
    groups = grouped(order, axes, x.shape)
    tensor = x.stored(order, [math.prod(x.shape[axis] for axis in group) for group in groups])

    def wrap(result: Tensor, sizes: Sequence[int]) -> Value:
        changed = dict(zip(axes, sizes, strict=True))
        layout = Layout.dense([changed.get(axis, x.shape[axis]) for axis in order])
        return Value(x.b, result, layout.transpose(inverse(order)))

    return Frame(tensor, [groups.index([axis]) for axis in axes], wrap)


def _in_place(x: Value, axes: Sequence[int], tensor: Tensor, dims: list[int]) -> Frame:
    def wrap(result: Tensor, sizes: Sequence[int]) -> Value:
        layout = x.layout
        for axis, size in zip(axes, sizes, strict=True):
            layout = layout.resized(axis, size)
        return Value(x.b, result, layout)

    return Frame(tensor, dims, wrap)


def grouped(order: Sequence[int], apart: Sequence[int], shape: Sequence[int]) -> list[list[int]]:
    """Axes by the dimension that holds them. Above the NPU's rank, the other axes are merged."""
    if len(order) <= NPU_RANK:
        return [[axis] for axis in order]
    groups: list[list[int]] = []
    for axis in order:
        if axis not in apart and groups and groups[-1][0] not in apart:
            groups[-1].append(axis)
        elif axis in apart or shape[axis] > 1:
            groups.append([axis])
    return groups


def innermost(x: Value, axis: int) -> Value:
    """`x` in a tensor whose last dimension is `axis`, as softmax and the like need it."""
    size, axis = x.shape[axis], axis % x.rank
    if x.is_constant or x.layout.axes[axis] != ((size, 1),):
        order = [*(other for other in x.order if other != axis), axis]
        shape = [x.shape[at] for at in order] if x.rank <= NPU_RANK else [x.size // size, size]
        layout = Layout.dense([x.shape[at] for at in order]).transpose(inverse(order))
        return Value(x.b, x.stored(order, shape), layout)
    if x.tensor.shape[-1:] == (size,) and x.tensor.rank <= NPU_RANK:
        return x
    if x.layout.is_tidy and x.rank <= NPU_RANK and x.order[-1] == axis:
        return x.settled()
    return x.held_in(x.b.reshape(x.tensor, (x.size // size, size)))


def reduce(kind: str, x: Value, axes: Sequence[int], keep: bool = True) -> Value:
    """A TFLite reduction, such as "MEAN"."""
    axes = sorted({axis % x.rank for axis in axes})
    long_axes = [axis for axis in axes if x.shape[axis] > 1]
    if long_axes:
        wide = x if x.dtype == bool else x.widened()
        x = _reduce(kind, wide.settled() if x.is_constant else wide, long_axes).astype(x.dtype)
    return x if keep else x.squeeze(*axes)


def _reduce(kind: str, x: Value, axes: list[int]) -> Value:
    # The order of the elements does not matter to a reduction, so they need never move.
    runs = x.layout.stored_runs(axes)
    tensor, dims = x.tensor, dims_holding(runs, x.tensor.shape)
    if dims is None or tensor.rank > NPU_RANK:
        shape: list[int] = []
        dims, outside = [], x.size
        for run in runs:
            shape += [outside // run.extent] * (outside > run.extent or not shape)
            dims.append(len(shape))
            shape.append(run.size)
            outside = run.stride
        tensor = x.b.reshape(tensor, shape + [outside] * (outside > 1))
    layout = x.layout
    for axis in axes:
        layout = layout.resized(axis, 1)
    return Value(x.b, x.b.op(kind, [tensor, x.b.ints(sorted(dims))], keep_dims=True), layout)
