"""Operators that describe, rearrange, cut or join values."""

import math
from itertools import accumulate
from typing import Any

import numpy as np

from neutronkit.converter import arrays
from neutronkit.converter.arrays import Value, frame, part, select, take
from neutronkit.converter.lowerings.windows import from_image, image
from neutronkit.converter.node import Node, Unsupported, normal_axis, require
from neutronkit.converter.registry import Site, lowers
from neutronkit.converter.tensors import numpy_type, sparse_to_array

_FEW_COPIES = 8  # up to this many, repeated slices beat a GATHER, which the NPU lacks


@lowers("Constant", folds=False)
def constant(node: Site) -> Value:
    ((name, value),) = node.attributes.items()
    if name == "sparse_value":
        value = sparse_to_array(value)
    dtype = np.float32 if "float" in name else np.int64 if "int" in name else None
    return Value.constant(node.b, np.asarray(value, dtype), node.proto.output[0])


@lowers("Identity", folds=False)
def identity(node: Node, x: Value) -> Value:
    return x


@lowers("Dropout", remark="inference mode", folds=False)
def dropout(
    node: Node, x: Value, ratio: Value | None = None, training: Value | None = None
) -> Value | tuple[Value, Value]:
    drops = ratio is None or not ratio.is_constant or ratio.data.any()
    if training and training.known("training mode").any() and drops:
        raise Unsupported("it is in training mode", "Call model.eval() before you export.")
    mask_type = bool if node.opset >= 10 else x.dtype
    return (x, x.like(np.ones(x.shape), mask_type)) if node.wants(1) else x


@lowers("Shape", folds=False)
def shape(node: Node, x: Value) -> Value:
    sizes = x.shape[node.attr("start", 0) : node.attr("end", x.rank)]
    return Value.constant(x.b, np.array(sizes, np.int64))


@lowers("Size", folds=False)
def size(node: Node, x: Value) -> Value:
    return Value.constant(x.b, np.int64(x.size))


@lowers("ConstantOfShape", "Range", remark="constant inputs")
def generated(node: Node, *inputs: Value) -> Value:
    for x in inputs:
        x.known("size")
    raise Unsupported("its inputs are not valid")


@lowers("EyeLike", folds=False)
def eye_like(node: Node, x: Value) -> Value:
    dtype = numpy_type(node.attr("dtype", 0)) if node.attr("dtype", 0) else x.dtype
    return Value.constant(x.b, np.eye(x.shape[0], x.shape[1], node.attr("k", 0), dtype))


@lowers("Reshape", folds=False)
def reshape(node: Node, x: Value, target: Value) -> Value:
    sizes = target.ints("shape")
    if not node.attr("allowzero", 0):
        sizes = [size or x.shape[axis] for axis, size in enumerate(sizes)]
    return x.reshape(sizes)


@lowers("Flatten", folds=False)
def flatten(node: Node, x: Value) -> Value:
    axis = node.attr("axis", 1)
    return x.reshape((math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))


def _axes(node: Node, given: Value | None) -> list[int]:
    """An attribute in older opsets, and an input in newer ones."""
    return given.ints("axes") if given else node.listed("axes")


@lowers("Squeeze", folds=False)
def squeeze(node: Node, x: Value, axes: Value | None = None) -> Value:
    chosen = [normal_axis(axis, x.rank) for axis in _axes(node, axes)]
    return x.squeeze(*chosen or [axis for axis, size in enumerate(x.shape) if size == 1])


@lowers("Unsqueeze", folds=False)
def unsqueeze(node: Node, x: Value, axes: Value | None = None) -> Value:
    added = _axes(node, axes)
    for axis in sorted(normal_axis(axis, x.rank + len(added)) for axis in added):
        x = x.unsqueeze(axis)
    return x


@lowers("Transpose", folds=False)
def transpose(node: Node, x: Value) -> Value:
    return x.transpose(node.listed("perm") or range(x.rank)[::-1])


@lowers("Concat")
def concat(node: Node, *parts: Value) -> Value:
    return arrays.concat(parts, normal_axis(node.required("axis"), max(x.rank for x in parts)))


def split_into(x: Value, axis: int, sizes: list[int]) -> list[Value]:
    total = x.shape[axis]
    require(sum(sizes) == total and min(sizes) >= 0, f"parts of {sizes} do not make {total}")
    return [part(x, axis, stop - n, stop) for n, stop in zip(sizes, accumulate(sizes), strict=True)]


@lowers("Split")
def split(node: Node, x: Value, given: Value | None = None) -> tuple[Value, ...]:
    axis, count = node.axis(x.rank, 0), len(node.proto.output)
    sizes = given.ints("split") if given else node.listed("split")
    if not sizes:
        each = -(-x.shape[axis] // count)
        sizes = [len(range(x.shape[axis])[at * each : (at + 1) * each]) for at in range(count)]
    require(
        node.attr("num_outputs", count) == len(sizes) == count, "it has the wrong number of outputs"
    )
    return tuple(split_into(x, axis, sizes))


@lowers("Slice", remark="constant bounds")
def slice_(node: Node, x: Value, *bounds: Value | None) -> Value:
    names = ("starts", "ends", "axes", "steps")
    given = {name: bound.ints(name) for name, bound in zip(names, bounds, strict=False) if bound}
    starts, ends, axes, steps = (given.get(name) or node.listed(name) for name in names)
    ranges = {}
    for axis, start, end, step in zip(
        axes or range(len(starts)), starts, ends, steps or [1] * len(starts), strict=True
    ):
        size = x.shape[normal_axis(axis, x.rank)]
        start = max(start, -size)  # going backwards from before the start, ONNX keeps element 0
        ranges[axis % x.rank] = range(size)[start:end:step]
    return select(x, ranges)


@lowers("Expand")
def expand(node: Node, x: Value, target: Value) -> Value:
    return arrays.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(target.ints("shape"))))


@lowers("Tile")
def tile(node: Node, x: Value, counts: Value) -> Value:
    return arrays.repeat(x, counts.ints("repeats"))


@lowers("Pad", remark="constant pads, in every mode")
def pad(
    node: Node,
    x: Value,
    amounts: Value | None = None,
    fill: Value | None = None,
    axes: Value | None = None,
) -> Value:
    flat = amounts.ints("pads") if amounts else node.required("pads")
    chosen = [normal_axis(axis, x.rank) for axis in _axes(node, axes)] or range(x.rank)
    before_and_after = zip(flat[: len(chosen)], flat[len(chosen) :], strict=True)
    pairs = dict(zip(chosen, before_and_after, strict=True))
    mode = node.attr("mode", "constant")
    added = {axis: (max(a, 0), max(b, 0)) for axis, (a, b) in pairs.items() if max(a, b) > 0}
    arrays.check_size([n + sum(added.get(axis, ())) for axis, n in enumerate(x.shape)], x)
    if mode != "constant":
        return _pad_from_data(_crop(x, pairs), added, mode)
    filler = fill if fill and fill.size else node.attr("value", 0.0)
    return _crop(arrays.pad(x, added, filler), pairs)


def _crop(x: Value, pairs: dict[int, tuple[int, int]]) -> Value:
    """Negative pads remove elements."""
    return select(
        x, {axis: range(max(-a, 0), x.shape[axis] - max(-b, 0)) for axis, (a, b) in pairs.items()}
    )


def _pad_from_data(x: Value, pads: dict[int, tuple[int, int]], mode: Any) -> Value:
    require(mode in ("edge", "reflect", "wrap"), f"it has the unknown mode {mode!r}")
    if pads and mode == "reflect" and all(max(pair) < x.shape[at] for at, pair in pads.items()):
        view = frame(x, *pads)
        amounts = x.b.ints(view.per_dim(list(pads.values()), [(0, 0)] * view.tensor.rank))
        if x.is_float and view.tensor.rank <= arrays.NPU_RANK:
            return view.result(x.b.op("MIRROR_PAD", [view.tensor, amounts], mode="REFLECT"))
    for axis, (before, after) in pads.items():
        size = x.shape[axis]
        if mode == "edge" and before + after <= _FEW_COPIES:
            first, last = part(x, axis, 0, 1), part(x, axis, size - 1, size)
            x = arrays.concat([*[first] * before, x, *[last] * after], axis)
        elif mode == "wrap" and max(before, after) <= size:
            tail, head = part(x, axis, size - before, size), part(x, axis, 0, after)
            x = arrays.concat([tail, x, head], axis)
        else:
            x = take(x, np.pad(np.arange(size), (before, after), mode), axis)
    return x


@lowers("DepthToSpace")
def depth_to_space(node: Node, x: Value) -> Value:
    block = node.required("blocksize")
    if node.attr("mode", "DCR") == "CRD":
        x = _swap_channel_parts(x, x.shape[1] // block**2)
    return from_image(x, x.b.op("DEPTH_TO_SPACE", [image(x)], block_size=block))


@lowers("SpaceToDepth")
def space_to_depth(node: Node, x: Value) -> Value:
    block = node.required("blocksize")
    result = from_image(x, x.b.op("SPACE_TO_DEPTH", [image(x)], block_size=block))
    return _swap_channel_parts(result, block**2) if node.attr("mode", "DCR") == "CRD" else result


def _swap_channel_parts(x: Value, outer: int) -> Value:
    return x.reshape((x.shape[0], outer, -1, *x.shape[2:])).move_axis(1, 2).reshape(x.shape)
