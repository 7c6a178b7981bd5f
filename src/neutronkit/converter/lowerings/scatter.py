"""Writing elements by index."""

import math

import numpy as np

from neutronkit.converter.arrays import Value, check_size, concat, part, take
from neutronkit.converter.lowerings.indexing import element_offsets, positions, row_numbers
from neutronkit.converter.lowerings.windows import declared_sweeps
from neutronkit.converter.node import Node, require
from neutronkit.converter.registry import lowers
from neutronkit.graph import Array

_COMBINE = {"add": "ADD", "mean": "ADD", "mul": "MUL", "max": "MAXIMUM", "min": "MINIMUM"}
_REMARK = "mul, max and min need constant indices"


@lowers("ScatterND", remark=_REMARK)
def scatter_nd(node: Node, x: Value, indices: Value, updates: Value) -> Value:
    depth = indices.shape[-1]
    return _scatter(node, x, depth, row_numbers(x.shape[:depth], indices), updates)


@lowers("ScatterElements", "Scatter", remark=_REMARK)
def scatter_elements(node: Node, x: Value, indices: Value, updates: Value) -> Value:
    targets = element_offsets(x.shape, indices, node.axis(x.rank, 0))
    return _scatter(node, x, x.rank, targets, updates)


@lowers("MaxUnpool")
def max_unpool(node: Node, x: Value, indices: Value, wanted: Value | None = None) -> Value:
    axes = declared_sweeps(node, x.shape[2:], node.required("kernel_shape"))
    sizes = [(a.size - 1) * a.stride + a.kernel - a.before - a.after for a in axes]
    shape = wanted.ints("output shape") if wanted else [*x.shape[:2], *sizes]
    check_size(shape, x)
    zeros = x.like(np.zeros(math.prod(shape), x.dtype))
    return _scatter(node, zeros, 1, positions(indices, zeros.size), x).reshape(shape)


def _scatter(node: Node, x: Value, depth: int, targets: Value, updates: Value) -> Value:
    """The first `depth` axes of `x` count as one, and `targets` index that."""
    mode, targets = node.attr("reduction", "none"), targets.reshape([-1])
    require(mode == "none" or mode in _COMBINE, f"it has the unknown reduction {mode!r}")
    if targets.size == 0:
        return x
    overwrites = targets.is_constant and mode == "none"
    if overwrites and (whole := _replace_slab(x, depth, targets.data, updates)):
        return whole
    rows = x.reshape((math.prod(x.shape[:depth]), -1))
    updates = updates.reshape((targets.size, -1))
    if targets.is_constant:
        result, hits = _scatter_known(rows, targets.data, updates, mode)
    else:
        result, hits = _scatter_at_run_time(rows, targets, updates, mode)
    if mode == "mean":
        result = result.apply("DIV" if x.is_float else "FLOOR_DIV", hits.astype(x.dtype) + 1)
    return result.reshape(x.shape)


def _replace_slab(x: Value, depth: int, targets: Array, updates: Value) -> Value | None:
    """PyTorch exports `x[..., a:b] = y` as a scatter. It is a concatenation."""
    if depth == 0:
        return None
    numbers = np.arange(math.prod(x.shape[:depth])).reshape(x.shape[:depth])
    corner = np.unravel_index(targets[0], numbers.shape)
    for axis, size in enumerate(numbers.shape):
        start = int(corner[axis])
        stop = start + targets.size * size // numbers.size
        if stop <= size and np.array_equal(numbers.take(range(start, stop), axis).flat, targets):
            slab = updates.reshape((*x.shape[:axis], stop - start, *x.shape[axis + 1 :]))
            return concat([part(x, axis, 0, start), slab, part(x, axis, stop, size)], axis)
    return None


def _scatter_known(rows: Value, targets: Array, updates: Value, mode: str) -> tuple[Value, Value]:
    """The result, and how many updates each row gets."""
    count = rows.shape[0]
    hits = rows.like(np.bincount(targets, minlength=count)[:, None], np.int32)
    pending = np.arange(targets.size)
    while pending.size:  # each round applies at most one update to each row
        unique, first = np.unique(targets[pending], return_index=True)
        changed = take(updates, pending[first], 0)
        if mode != "none":
            changed = take(rows, unique, 0).apply(_COMBINE[mode], changed)
        sources = np.arange(count)
        sources[unique] = count + np.arange(unique.size)
        rows, pending = take(concat([rows, changed], 0), sources, 0), np.delete(pending, first)
    return rows, hits


def _scatter_at_run_time(
    rows: Value, targets: Value, updates: Value, mode: str
) -> tuple[Value, Value]:
    require(
        mode in ("none", "add", "mean"), f"with reduction {mode!r} its indices must be constant"
    )
    b = rows.b

    def summed(values: Value) -> Value:
        shape = (rows.shape[0], values.shape[1])
        inputs = [targets.stored(shape=(targets.size, 1)), values.stored(), b.ints(shape)]
        return Value.of(b, b.op("SCATTER_ND", inputs, shape=shape, dtype=values.dtype))

    hits = summed(rows.like(np.ones((targets.size, 1)), np.int32))
    if mode != "none":
        return rows + summed(updates), hits
    # SCATTER_ND adds up repeated targets. ONNX allows none, but equal updates to one are common.
    total = summed(updates.widened())
    mean = total / hits.apply("MAXIMUM", 1).astype(total.dtype)
    return (hits > 0).where(mean.astype(rows.dtype), rows), hits
