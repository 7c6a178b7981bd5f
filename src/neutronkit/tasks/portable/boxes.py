"""The ways in which detectors code a box, and non-maximum suppression."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from neutronkit.frontends.base import Array

from .fields import sigmoid

_BLOCK = 256
_TINY = 1e-12


@dataclass(frozen=True)
class BoxCoding:
    """Every coding gives a shift and an extent, which an anchor turns into pixels:

    centre = origin + gain * shift, and size = prior * extent.
    """

    kind: str
    """One of the cases in `shift_and_extent`."""
    rate: tuple[float, float] = (1.0, 1.0)
    """What "exponential" multiplies a size's logarithm by."""
    y_first: bool = False
    bins: tuple[float, ...] = ()
    """If each side is a distribution, the distance that each of its bins stands for."""

    def shift_and_extent(self, raw: Array) -> tuple[Array, Array]:
        if self.bins:
            raw = _mean_distance(raw, self.bins)
        if self.y_first:
            raw = raw[:, [1, 0, 3, 2]]
        first, second = raw[:, :2], raw[:, 2:]
        match self.kind:
            case "cell":  # the model gives no box, so the anchor is the box
                return np.zeros((len(raw), 2), np.float32), np.ones((len(raw), 2), np.float32)
            case "centre":
                return first, second
            case "corners":
                return (first + second) / 2, second - first
            case "distances":
                return (second - first) / 2, first + second
            case "exponential":
                return first, np.exp(np.minimum(second * np.array(self.rate, np.float32), 20))
            case "sigmoid":
                return sigmoid(first), sigmoid(second)
            case "sigmoid-exponential":
                return sigmoid(first), np.exp(np.minimum(second, 20))
            case "sigmoid-square":
                return sigmoid(first), sigmoid(second) ** 2
            case "square":
                return first, second**2
            case "tanh":
                return np.tanh(first), sigmoid(second)
        raise ValueError(f"unknown box coding {self.kind!r}")

    def corners(self, raw: Array, anchors: Array, angles: Array | None = None) -> Array:
        """`anchors` has a row for each box: origin, gain and prior, each as x and y.

        A rotated box is returned as it is before it is turned about its centre.
        """
        shift, extent = self.shift_and_extent(raw)
        if angles is not None and self.kind == "distances":  # they run along the box's own axes
            shift = np.einsum("na,nax->nx", shift, _axes(angles))
        centre = anchors[:, 0:2] + anchors[:, 2:4] * shift
        half = anchors[:, 4:6] * extent / 2
        return np.concatenate([centre - half, centre + half], axis=1)


def _mean_distance(logits: Array, distances: tuple[float, ...]) -> Array:
    bins = np.ascontiguousarray(logits.reshape(-1, len(distances)).T)  # long rows are faster
    powers = np.exp(bins - bins.max(axis=0))
    return np.asarray(np.array(distances, np.float32) @ powers / powers.sum(axis=0)).reshape(-1, 4)


def _axes(angles: Array) -> Array:
    """Unit vectors along the width and along the height, as [boxes, 2, x and y]."""
    cos, sin = np.cos(angles), np.sin(angles)
    return np.stack([cos, sin, -sin, cos], axis=1).reshape(-1, 2, 2)


def as_rotated(corners: Array, angles: Array) -> Array:
    """A rotated box is its centre's x and y, its width and height, and its angle."""
    first, second = corners[:, :2], corners[:, 2:]
    return np.column_stack([(first + second) / 2, np.abs(second - first), angles])


def polygons(rotated: Array) -> Array:
    """The corners of rotated boxes, clockwise from the top left, as [boxes, 4, x and y]."""
    halves = _axes(rotated[:, 4]) * rotated[:, 2:4, None] / 2
    signs = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]], np.float32)
    return np.asarray(rotated[:, None, :2] + signs @ halves)


def from_polygons(corners: Array) -> Array:
    """The inverse of `polygons`."""
    across, down = corners[:, 1] - corners[:, 0], corners[:, 3] - corners[:, 0]
    angles = np.arctan2(across[:, 1], across[:, 0])
    return np.column_stack([corners.mean(axis=1), np.hypot(*across.T), np.hypot(*down.T), angles])


def overlap(first: Array, second: Array) -> Array:
    """The IoU of each of the first boxes with each of the second."""
    a, b = np.ascontiguousarray(first.T)[:, :, None], np.ascontiguousarray(second.T)[:, None]
    across, down = np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0)
    shared = across * down
    areas = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1])
    return np.asarray(shared / np.maximum(areas - shared, _TINY))


def rotated_overlap(first: Array, second: Array) -> Array:
    """ProbIoU, for each pair: 1 less the Hellinger distance of the boxes taken as Gaussians."""
    a, b = _gaussians(first)[:, :, None], _gaussians(second)[:, None]
    (dx, dy), (xx, yy, xy) = a[:2] - b[:2], a[2:5] + b[2:5]
    determinant = np.maximum(xx * yy - xy**2, _TINY)
    apart = (yy * dx**2 + xx * dy**2 - 2 * xy * dx * dy) / (4 * determinant)
    shared = 2 * np.sqrt(a[5] * b[5] / determinant) * np.exp(-np.maximum(apart, 0))
    return np.asarray(1 - np.sqrt(np.maximum(1 - shared, 0)))


def _gaussians(rotated: Array) -> Array:
    """The mean, the covariance's xx, yy and xy, and the root of its determinant, as rows."""
    x, y, width, height, angle = rotated.T.astype(np.float64)
    along, across, cos, sin = width**2 / 12, height**2 / 12, np.cos(angle), np.sin(angle)
    xx, yy = along * cos**2 + across * sin**2, along * sin**2 + across * cos**2
    return np.stack([x, y, xx, yy, (along - across) * cos * sin, np.sqrt(along * across)])


def suppress(
    boxes: Array,
    classes: Array,
    iou: float,
    limit: int,
    measure: Callable[[Array, Array], Array] = overlap,
) -> Array:
    """The indices of the boxes that no better box of their class overlaps by more than `iou`.

    The boxes are sorted, the best first. They are compared a block at a time, since the work
    ends as soon as `limit` are kept.
    """

    def overlapping(first: slice | list[int], second: slice) -> Array:
        is_same_class = classes[first][:, None] == classes[second]
        return np.asarray((measure(boxes[first], boxes[second]) > iou) & is_same_class)

    kept: list[int] = []
    for start in range(0, len(boxes), _BLOCK):
        block = slice(start, start + _BLOCK)
        within = overlapping(block, block)
        dropped = np.zeros(len(within), bool)
        if kept:
            dropped |= overlapping(kept, block).any(axis=0)
        for at in range(len(within)):
            if not dropped[at]:
                kept.append(start + at)
                dropped |= within[at]
        if len(kept) >= limit:
            break
    return np.array(kept[:limit], np.intp)
