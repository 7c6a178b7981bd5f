"""Reading elements by index."""

import functools
import math

import numpy as np

from neutronkit.converter.arrays import Value, check_size, pick, take
from neutronkit.converter.node import Node, require
from neutronkit.converter.registry import lowers
from neutronkit.graph import Array


def positions(indices: Value, size: int) -> Value:
    """int32 indices from 0 up. ONNX's may count from the end, which TFLite refuses."""
    b = indices.b
    if indices.is_constant:
        inside = (indices.data >= -size) & (indices.data < size)
        require(inside.all(), f"one of its indices lies outside an axis of {size}")
        return indices.like(indices.data % size, np.int32)
    b.index_limits[indices.tensor] = min(size, b.index_limits.get(indices.tensor, size))
    indices = indices.astype(np.int32)
    return indices if b.options.non_negative_indices else indices.apply("FLOOR_MOD", size)


def along(axis: int, rank: int, values: Array) -> Array:
    """A vector, shaped to broadcast along one axis."""
    return values.reshape([-1 if at == axis else 1 for at in range(rank)])


def element_offsets(shape: tuple[int, ...], indices: Value, axis: int) -> Value:
    """The places in a flattened array that GatherElements and ScatterElements address."""
    require(indices.rank == len(shape), "its indices and its data differ in rank")
    strides = [math.prod(shape[at + 1 :]) for at in range(len(shape))]
    others = sum(
        along(at, len(shape), np.arange(size) * strides[at])
        for at, size in enumerate(indices.shape)
        if at != axis
    )
    return positions(indices, shape[axis]) * strides[axis] + others


def row_numbers(shape: tuple[int, ...], indices: Value) -> Value:
    """Turn the tuples on the last axis of `indices` into row-major numbers within `shape`."""
    if not shape:
        return indices.like(np.zeros(indices.shape[:-1]), np.int32)
    indices.b.index_limits[indices.tensor] = min(shape)
    terms = (
        positions(pick(indices, -1, at), size) * math.prod(shape[at + 1 :])
        for at, size in enumerate(shape)
    )
    return functools.reduce(Value.__add__, terms)


@lowers("Gather")
def gather(node: Node, x: Value, indices: Value) -> Value:
    axis = node.axis(x.rank, 0)
    return take(x, positions(indices, x.shape[axis]), axis)


@lowers("GatherElements")
def gather_elements(node: Node, x: Value, indices: Value) -> Value:
    return take(x.reshape([-1]), element_offsets(x.shape, indices, node.axis(x.rank, 0)), 0)


@lowers("GatherND")
def gather_nd(node: Node, x: Value, indices: Value) -> Value:
    batch_rank = node.attr("batch_dims", 0)
    end = batch_rank + indices.shape[-1]
    batch, addressed = x.shape[:batch_rank], x.shape[batch_rank:end]
    starts = np.arange(math.prod(batch)) * math.prod(addressed)
    starts = starts.reshape(batch + (1,) * (indices.rank - 1 - batch_rank))
    return take(x.reshape((-1, *x.shape[end:])), row_numbers(addressed, indices) + starts, 0)


@lowers("OneHot")
def one_hot(node: Node, indices: Value, depth: Value, values: Value) -> Value:
    (size,), axis = depth.ints("depth"), node.axis(indices.rank + 1, -1)
    check_size((*indices.shape, size), values)
    indices.b.index_limits[indices.tensor] = size
    chosen = indices.astype(np.int32).unsqueeze(axis)
    places = along(axis, indices.rank + 1, np.arange(size))
    hot = chosen.apply("EQUAL", places) | chosen.apply("EQUAL", places - size)
    return hot.where(pick(values, 0, 1), pick(values, 0, 0))


@lowers("Trilu")
def triangle(node: Node, x: Value, k: Value | None = None) -> Value:
    rows, columns = x.shape[-2:]
    diagonal = x.like(np.arange(columns) - np.arange(rows)[:, None], np.int32)
    offset = k.astype(np.int32) if k else 0
    return (diagonal >= offset if node.attr("upper", 1) else diagonal <= offset).where(x, 0)


@lowers("ReverseSequence")
def reverse_sequence(node: Node, x: Value, lengths: Value) -> Value:
    batch_axis, time_axis = node.axis(2, 1, "batch_axis"), node.axis(2, 0, "time_axis")
    x.b.index_limits[lengths.tensor] = x.shape[time_axis] + 1
    steps = x.like(along(time_axis, 2, np.arange(x.shape[time_axis])), np.int32)
    lengths = lengths.astype(np.int32).unsqueeze(time_axis)
    sources = (steps < lengths).where(lengths - 1 - steps, steps)
    strides = (x.shape[1], 1)
    starts = along(batch_axis, 2, np.arange(x.shape[batch_axis]) * strides[batch_axis])
    return take(x.reshape((-1, *x.shape[2:])), sources * strides[time_axis] + starts, 0)
