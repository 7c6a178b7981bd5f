"""The ways in which detectors code a box, and non-maximum suppression."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .fields import sigmoid
from .results import Array

CODINGS = ("centre", "corners", "distances", "exponential", "sigmoid", "sigmoid-square", "tanh")
_BLOCK = 256


@dataclass(frozen=True)
class BoxCoding:
    """Every coding gives a shift and an extent, which an anchor turns into pixels:

    centre = origin + gain * shift, and size = prior * extent.
    """

    kind: str
    """One of CODINGS."""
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
            case "sigmoid-square":
                return sigmoid(first), sigmoid(second) ** 2
            case "tanh":
                return np.tanh(first), sigmoid(second)
        raise ValueError(f"unknown box coding {self.kind!r}")

    def corners(self, raw: Array, anchors: Array) -> Array:
        """`anchors` has a row for each box: origin, gain and prior, each as x and y."""
        shift, extent = self.shift_and_extent(raw)
        centre = anchors[:, 0:2] + anchors[:, 2:4] * shift
        half = anchors[:, 4:6] * extent / 2
        return np.concatenate([centre - half, centre + half], axis=1)


def _mean_distance(logits: Array, distances: tuple[float, ...]) -> Array:
    bins = np.ascontiguousarray(logits.reshape(-1, len(distances)).T)  # long rows are faster
    powers = np.exp(bins - bins.max(axis=0))
    return np.asarray(np.array(distances, np.float32) @ powers / powers.sum(axis=0)).reshape(-1, 4)


def suppress(boxes: Array, classes: Array, iou: float, limit: int) -> Array:
    """The indices of the boxes that no better box of their class overlaps by more than `iou`.

    The boxes are sorted, the best first. They are compared a block at a time, since the work
    ends as soon as `limit` are kept.
    """
    table = np.empty((6, len(boxes)), np.float32)
    table[:4], table[5] = boxes.T, classes
    table[4] = (table[2] - table[0]) * (table[3] - table[1])
    kept: list[int] = []
    for start in range(0, len(boxes), _BLOCK):
        block = table[:, start : start + _BLOCK]
        overlapping = _overlapping(block, block, iou)
        dropped = np.zeros(len(overlapping), bool)
        if kept:
            dropped |= _overlapping(table[:, kept], block, iou).any(axis=0)
        for at in range(len(overlapping)):
            if not dropped[at]:
                kept.append(start + at)
                dropped |= overlapping[at]
        if len(kept) >= limit:
            break
    return np.array(kept[:limit], np.intp)


def _overlapping(first: Array, second: Array, iou: float) -> Array:
    """For each pair of columns, which hold x1, y1, x2, y2, the area and the class."""
    a, b = first[:, :, None], second[:, None]
    across, down = np.maximum(np.minimum(a[2:4], b[2:4]) - np.maximum(a[:2], b[:2]), 0)
    shared = across * down
    return np.asarray((shared > iou * (a[4] + b[4] - shared)) & (a[5] == b[5]))
