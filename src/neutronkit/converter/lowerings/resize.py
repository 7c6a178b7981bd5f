"""Resize, in every mode.

Each axis is first worked out exactly, as ONNX defines it. TFLite's resize operators are used only
if they would read the same pixels with the same weights. Otherwise a gather or a product does it.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from neutronkit.converter.arrays import Value, check_size, dense, take
from neutronkit.converter.lowerings.indexing import along
from neutronkit.converter.node import Node, normal_axis, require
from neutronkit.converter.registry import lowers
from neutronkit.graph import Array, inverse

_TFLITE_MODES: list[dict[str, Any]] = [{}, {"half_pixel_centers": True}, {"align_corners": True}]
_TIE = 1e-6  # ONNX Runtime treats a coordinate this close to a half as one


@dataclass(frozen=True)
class _Axis:
    size: int
    outputs: int
    scale: float
    roi: tuple[float, float] = (0.0, 1.0)

    def sources(self, mode: str) -> Array:
        """The input coordinate of each output, in float32 as ONNX Runtime computes it."""
        at, scale = np.arange(self.outputs, dtype=np.float32), np.float32(self.scale)
        last, steps = self.size - 1, max(self.outputs - 1, 1)
        if mode == "asymmetric":
            return at / scale
        if mode == "align_corners":
            return at * last / steps
        if mode == "tf_half_pixel_for_nn":
            return (at + 0.5) / scale
        if mode == "tf_crop_and_resize":
            start, stop = self.roi
            at = at if self.outputs > 1 else at + 0.5
            return start * last + at * (stop - start) * last / steps
        if mode == "pytorch_half_pixel" and self.outputs == 1:
            return at
        require(mode.endswith(("half_pixel", "_symmetric")), f"it has the unknown mode {mode!r}")
        centres = (at + 0.5) / scale - 0.5
        if mode == "half_pixel_symmetric":
            centres += self.size / 2 * (1 - self.outputs / (scale * self.size))
        return centres


@lowers("Resize", "Upsample", remark="constant scales or sizes; every mode is exact", folds=False)
def resize(node: Node, x: Value, *inputs: Value | None) -> Value:
    axes = _changing_axes(node, x, *([None, *inputs] if _is_old(node) else inputs))
    check_size([axes[at].outputs if at in axes else n for at, n in enumerate(x.shape)], x)
    default = "asymmetric" if _is_old(node) else "half_pixel"
    mode = node.attr("coordinate_transformation_mode", default)
    sources = {at: axis.sources(mode) for at, axis in axes.items()}
    if node.attr("mode", "nearest") == "nearest":
        result = _nearest(x, {at: _rounded(node, axes[at], sources[at]) for at in axes})
    else:
        result = _interpolated(node, x.astype(np.float32), axes, sources).astype(x.dtype)
    for at, coordinates in sources.items():
        inside = (coordinates >= 0) & (coordinates <= axes[at].size - 1)
        if mode == "tf_crop_and_resize" and not inside.all():
            keep = x.like(along(at, x.rank, inside), bool)
            result = keep.where(result, node.attr("extrapolation_value", 0.0))
    return result


def _is_old(node: Node) -> bool:
    return node.kind == "Upsample" or node.opset < 11


def _changing_axes(
    node: Node,
    x: Value,
    roi: Value | None = None,
    scales: Value | None = None,
    sizes: Value | None = None,
) -> dict[int, _Axis]:
    chosen = [normal_axis(axis, x.rank) for axis in node.listed("axes")] or list(range(x.rank))
    old = np.array([x.shape[axis] for axis in chosen], np.float32)
    if sizes and sizes.size:
        new = np.array(sizes.ints("output size"))
        factors = new.astype(np.float32) / old
        if (policy := node.attr("keep_aspect_ratio_policy", "stretch")) != "stretch":
            factors[:] = factors.min() if policy == "not_larger" else factors.max()
            new = np.floor(factors * old + 0.5)
    else:
        given = scales.known("scale") if scales else node.required("scales")
        factors = np.asarray(given, np.float32)
        new = np.floor(factors * old)
    require(new.min() >= 1, "its output would be empty")
    bounds = [(0.0, 1.0)] * len(chosen)
    if roi and roi.size and node.attr("coordinate_transformation_mode", "") == "tf_crop_and_resize":
        bounds = list(zip(*roi.known("region").reshape(2, -1).tolist(), strict=True))
    axes = {
        axis: _Axis(x.shape[axis], int(outputs), float(factor), bound)
        for axis, outputs, factor, bound in zip(chosen, new, factors, bounds, strict=True)
    }
    return {at: axis for at, axis in axes.items() if axis != _Axis(axis.size, axis.size, 1)}


def _rounded(node: Node, axis: _Axis, sources: Array) -> Array:
    old_mode = "ceil" if axis.scale < 1 else "floor"
    mode = old_mode if _is_old(node) else node.attr("nearest_mode", "round_prefer_floor")
    exact = sources.astype(np.float64)
    choices = {
        "floor": np.floor(exact),
        "ceil": np.ceil(exact),
        "round_prefer_floor": np.ceil(exact - 0.5 - _TIE),
        "round_prefer_ceil": np.floor(exact + 0.5 + _TIE),
    }
    require(mode in choices, f"it has the unknown nearest_mode {mode!r}")
    return np.clip(choices[mode], 0, axis.size - 1).astype(np.int32)


def _nearest(x: Value, picks: dict[int, Array]) -> Value:
    for options in _TFLITE_MODES if x.is_float and len(picks) in (1, 2) else ():
        if all(
            np.array_equal(_tflite_picks(x.shape[at], len(wanted), **options), wanted)
            for at, wanted in picks.items()
        ):
            return _resize_image("RESIZE_NEAREST_NEIGHBOR", x, picks, options)
    for axis, wanted in picks.items():
        x = take(x, wanted, axis)
    return x


def _interpolated(node: Node, x: Value, axes: dict[int, _Axis], sources: dict[int, Array]) -> Value:
    mode = node.attr("mode", "")
    require(mode in ("linear", "bilinear", "cubic"), f"it has the unknown mode {mode!r}")
    linear = mode != "cubic"
    blurs = node.attr("antialias", 0) and any(axis.scale < 1 for axis in axes.values())
    for options in _TFLITE_MODES if linear and not blurs and len(axes) in (1, 2) else ():
        if all(_same_bilinear(x.shape[at], wanted, options) for at, wanted in sources.items()):
            return _resize_image("RESIZE_BILINEAR", x, sources, options)
    for at in sorted(axes, key=lambda at: axes[at].scale):  # shrink first
        check_size((axes[at].outputs, axes[at].size), x)
        weights = x.like(_weights(node, axes[at], sources[at], linear))
        x = dense(x.move_axis(at, -1), weights).move_axis(-1, at)
    return x


def _weights(node: Node, axis: _Axis, sources: Array, linear: bool) -> Array:
    """The matrix from inputs to outputs along one axis."""
    stretch = min(axis.scale, 1) if node.attr("antialias", 0) else 1
    reach = math.ceil((1 if linear else 2) / stretch)
    taps = np.floor(sources).astype(int)[:, None] + np.arange(1 - reach, reach + 1)
    distance = np.abs(taps - sources[:, None]) * stretch
    if linear:
        weights = np.maximum(1 - distance, 0)
    else:
        a = node.attr("cubic_coeff_a", -0.75)
        near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
        far = a * (((distance - 5) * distance + 8) * distance - 4)
        weights = np.select([distance <= 1, distance < 2], [near, far])
    if node.attr("exclude_outside", 0):
        weights *= (taps >= 0) & (taps < axis.size)
    totals = weights.sum(1, keepdims=True)
    matrix = np.zeros((axis.outputs, axis.size), np.float32)
    cells = (np.arange(axis.outputs)[:, None], np.clip(taps, 0, axis.size - 1))
    np.add.at(matrix, cells, weights / np.where(totals == 0, 1, totals))
    return matrix


def _resize_image(
    kind: str, x: Value, changing: dict[int, Array], options: dict[str, Any]
) -> Value:
    """The changing axes become the rows and columns, whichever of ONNX's they are."""
    spatial = [axis for axis in x.order if axis in changing]
    others = [axis for axis in x.order if axis not in changing]
    order = [*others[:-1], *spatial, *others[-1:]]
    if x.rank == 4 and set(changing) <= {2, 3}:  # the convolutions around it will want NHWC
        spatial, order = [2, 3], [0, 2, 3, 1]
    old = [x.shape[axis] for axis in spatial]
    new = [len(changing[axis]) if axis in changing else x.shape[axis] for axis in spatial]
    channels = x.shape[order[-1]] if others else 1
    batch, column = x.size // channels // math.prod(old), [1] * (2 - len(spatial))
    inputs = [x.stored(order, (batch, *old, *column, channels)), x.b.ints([*new, *column])]
    sizes = dict(enumerate(x.shape)) | dict(zip(spatial, new, strict=True))
    result = Value.of(x.b, x.b.op(kind, inputs, **options))
    return result.reshape([sizes[axis] for axis in order]).transpose(inverse(order))


def _tflite_scale(size: int, outputs: int, align_corners: bool) -> np.float32:
    corners = align_corners and outputs > 1
    return np.float32(size - corners) / np.float32(outputs - corners)


def _tflite_picks(
    size: int, outputs: int, align_corners: bool = False, half_pixel_centers: bool = False
) -> Array:
    at = np.arange(outputs, dtype=np.float32) + (0.5 if half_pixel_centers else 0)
    sources = (at * _tflite_scale(size, outputs, align_corners)).astype(np.float64)
    return np.minimum(np.floor(sources + (0.5 if align_corners else 0)), size - 1)


def _same_bilinear(size: int, wanted: Array, options: dict[str, Any]) -> bool:
    shift = 0.5 if options.get("half_pixel_centers") else 0
    scale = _tflite_scale(size, len(wanted), options.get("align_corners", False))
    sources = (np.arange(len(wanted)) + shift) * scale - shift
    ours, theirs = (np.clip(coordinates, 0, size - 1) for coordinates in (sources, wanted))
    return bool(np.abs(ours - theirs).max() <= 1e-6 * size)
