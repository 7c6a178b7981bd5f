"""Reductions, running sums and rankings."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from neutronkit.converter.arrays import Value, flip, frame, innermost, reduce
from neutronkit.converter.lowerings.arithmetic import absolute
from neutronkit.converter.node import Node, normal_axis, require
from neutronkit.converter.registry import lowers

_LARGE = 1e38


def _sum(x: Value, axes: Sequence[int]) -> Value:
    return reduce("SUM", x, axes)


def _in_float(function: Callable[[Value, Sequence[int]], Value]) -> Callable[..., Value]:
    return lambda x, axes: function(x.astype(np.float32), axes).astype(x.dtype)


def _log_sum_exp(x: Value, axes: Sequence[int]) -> Value:
    top = reduce("REDUCE_MAX", x, axes).clip(-_LARGE, _LARGE)  # inf - inf would be NaN
    return _sum((x - top).apply("EXP"), axes).apply("LOG") + top


def _mean(x: Value, axes: Sequence[int]) -> Value:
    if x.is_float:
        return reduce("MEAN", x, axes)
    total = _sum(x, axes)
    return total / (x.size // total.size)


_REDUCTIONS: dict[str, Callable[[Value, Sequence[int]], Value]] = {
    "ReduceL1": lambda x, axes: _sum(absolute(x), axes),
    "ReduceL2": _in_float(lambda x, axes: _sum(x * x, axes).apply("SQRT")),
    "ReduceLogSum": _in_float(lambda x, axes: _sum(x, axes).apply("LOG")),
    "ReduceLogSumExp": _in_float(_log_sum_exp),
    "ReduceMax": lambda x, axes: reduce("REDUCE_ANY" if x.dtype == bool else "REDUCE_MAX", x, axes),
    "ReduceMean": _mean,
    "ReduceMin": lambda x, axes: reduce("REDUCE_ALL" if x.dtype == bool else "REDUCE_MIN", x, axes),
    "ReduceProd": lambda x, axes: reduce("REDUCE_PROD", x, axes),
    "ReduceSum": _sum,
    "ReduceSumSquare": lambda x, axes: _sum(x * x, axes),
}


@lowers(*_REDUCTIONS)
def reduction(node: Node, x: Value, axes_input: Value | None = None) -> Value:
    given = axes_input.ints("axes") if axes_input else node.listed("axes")
    axes = [normal_axis(axis, x.rank) for axis in given]
    if not axes and not node.attr("noop_with_empty_axes", 0):
        axes = list(range(x.rank))
    result = _REDUCTIONS[node.kind](x, axes)
    return result if node.attr("keepdims", 1) else result.squeeze(*axes)


@lowers("ArgMax", "ArgMin")
def arg_extreme(node: Node, x: Value) -> Value:
    axis, from_end = node.axis(x.rank, 0), node.attr("select_last_index", 0)
    if x.dtype not in (np.float32, np.int32, np.int8, np.uint8):
        if x.largest >= 2**31:  # int32 cannot hold the values, but it can say which are extreme
            extreme = reduce("REDUCE_MAX" if node.kind == "ArgMax" else "REDUCE_MIN", x, [axis])
            x = x > extreme if node.kind == "ArgMin" else x >= extreme
        x = x.astype(np.int32)
    view = frame(flip(x, axis) if from_end else x, axis)
    kind = "ARG_MAX" if node.kind == "ArgMax" else "ARG_MIN"
    output_type = x.b.runtime_type(np.dtype(np.int64)).name.upper()
    found = x.b.op(kind, [view.tensor, x.b.ints(view.dims[0])], output_type=output_type)
    result = view.result(found, [1])
    if from_end:
        result = x.shape[axis] - 1 - result
    return result if node.attr("keepdims", 1) else result.squeeze(axis)


@lowers("TopK", remark="constant k")
def top_k(node: Node, x: Value, count: Value | None = None) -> tuple[Value, Value]:
    axis, largest = node.axis(x.rank, -1), node.attr("largest", 1)
    (k,) = count.ints("k") if count else [node.required("k")]
    require(0 < k <= x.shape[axis], f"k is {k}, but its axis has {x.shape[axis]} elements")
    wide = x.widened()
    rows = innermost(wide if largest else -wide, axis)
    values, indices = (
        Value(x.b, tensor, rows.layout.resized(axis, k))
        for tensor in x.b.multi_op("TOPK_V2", [rows.tensor, x.b.ints(k)])
    )
    return (values if largest else -values).astype(x.dtype), indices.astype(np.int64)


@lowers("CumSum")
def cumulative_sum(node: Node, x: Value, axis: Value) -> Value:
    view = frame(x.widened(), normal_axis(axis.ints("axis")[0], x.rank))
    options: dict[str, Any] = {name: bool(node.attr(name, 0)) for name in ("exclusive", "reverse")}
    sums = x.b.op("CUMSUM", [view.tensor, x.b.ints(view.dims[0])], **options)
    return view.result(sums).astype(x.dtype)
