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
            raw = _mean_distance(raw.reshape(len(raw), 4, len(self.bins)), self.bins)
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
    bins = np.ascontiguousarray(logits.transpose(2, 0, 1))  # NumPy reduces a first axis fastest
    powers = np.exp(bins - bins.max(axis=0))
    weighted = powers * np.array(distances, np.float32)[:, None, None]
    return np.asarray(weighted.sum(axis=0) / powers.sum(axis=0))


def suppress(boxes: Array, classes: Array, iou: float, limit: int) -> Array:
    """The indices of the boxes that no better box of their class overlaps by more than `iou`.

    The boxes are sorted, the best first. They are compared a block at a time, since the work
    ends as soon as `limit` are kept.
    """
    kept: list[int] = []
    for start in range(0, len(boxes), _BLOCK):
        block = np.arange(start, min(start + _BLOCK, len(boxes)))
        if kept:
            block = block[~_clashes(boxes, classes, np.array(kept), block, iou).any(axis=0)]
        clashes = _clashes(boxes, classes, block, block, iou)
        dropped = np.zeros(len(block), bool)
        for at, index in enumerate(block.tolist()):
            if not dropped[at]:
                kept.append(index)
                dropped |= clashes[at]
        if len(kept) >= limit:
            break
    return np.array(kept[:limit], np.intp)


def _clashes(boxes: Array, classes: Array, first: Array, second: Array, iou: float) -> Array:
    a, b = boxes[first].T[:, :, None], np.ascontiguousarray(boxes[second].T)
    across = np.maximum(np.minimum(a[2], b[2]) - np.maximum(a[0], b[0]), 0)
    down = np.maximum(np.minimum(a[3], b[3]) - np.maximum(a[1], b[1]), 0)
    shared = across * down
    union = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared
    return np.asarray((shared > iou * union) & (classes[first][:, None] == classes[second]))
