"""COCO's average precision, with the same results as pycocotools."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from neutronkit.graph import Array

THRESHOLDS = np.linspace(0.5, 0.95, 10)
_RECALLS = np.linspace(0, 1, 101)
_MISS, _HIT, _IGNORED = 0, 1, 2


class Matches(NamedTuple):
    """One photo's detections, judged against its true objects."""

    classes: Array
    scores: Array
    outcomes: Array
    """For each threshold and detection: a miss, a hit, or ignored."""
    true_classes: Array
    """Of the objects that are there to be found."""


def best_of_each_class(classes: Array, scores: Array, limit: int) -> Array:
    """The indices of the detections that count, the most confident first."""
    order = np.argsort(-scores, kind="stable")
    keep = np.ones(len(order), bool)
    for crowded in np.flatnonzero(np.bincount(classes) > limit):
        keep[np.flatnonzero(classes[order] == crowded)[limit:]] = False
    return order[keep]


def match(
    classes: Array,
    scores: Array,
    similarity: Array,
    true_classes: Array,
    ignored: Array,
    crowd: Array,
    thresholds: Array = THRESHOLDS,
) -> Matches:
    """Give each detection, the most confident first, the most similar object that is still free.

    `similarity` is by detection and object. An object that counts goes before an ignored one, and
    a crowd takes any number of detections.
    """
    similarity = np.where(classes[:, None] == true_classes, similarity, -1.0)
    outcomes = np.full((len(thresholds), len(classes)), _MISS, np.int8)
    free = np.ones((len(thresholds), len(true_classes)), bool)
    for at in np.flatnonzero((similarity >= thresholds[0]).any(axis=1)):
        near = free & (similarity[at] >= thresholds[:, None])
        counting = near & ~ignored
        near = np.where(counting.any(axis=1, keepdims=True), counting, near)
        # Of equally similar objects, pycocotools takes the last.
        best = len(true_classes) - 1 - np.where(near, similarity[at], -1.0)[:, ::-1].argmax(axis=1)
        rows = np.flatnonzero(near.any(axis=1))
        outcomes[rows, at] = np.where(ignored[best[rows]], _IGNORED, _HIT)
        free[rows, best[rows]] = crowd[best[rows]]
    return Matches(classes, scores, outcomes, true_classes[~ignored])


def hits(matches: Matches) -> int:
    """At the lowest threshold."""
    return int((matches.outcomes[0] == _HIT).sum())


class AveragePrecision:
    """The mean over classes and thresholds, given how many times each photo counts.

    The detections are sorted once. After that only the hits matter, so a bootstrap draw is cheap.
    A curve is the hits of one class at one threshold, and all curves lie end to end in one array.
    """

    def __init__(self, photos: Sequence[Matches], thresholds: slice = slice(None)) -> None:
        classes, scores, outcomes, true_classes = (
            np.concatenate(field, axis=-1) for field in zip(*photos, strict=True)
        )
        order = np.lexsort((-scores, classes))
        classes, outcomes = classes[order], outcomes[thresholds][:, order]
        indices = np.arange(len(photos))
        self._photo = np.repeat(indices, [len(photo.classes) for photo in photos])[order]
        self._true_photo = np.repeat(indices, [len(photo.true_classes) for photo in photos])
        self._true_classes, self._thresholds = true_classes, len(outcomes)
        self._class_count = 1 + max(classes.max(initial=0), true_classes.max(initial=0))
        threshold, self._detection = np.nonzero(outcomes)
        self._is_hit = outcomes[threshold, self._detection] == _HIT
        self._class = classes[self._detection]
        self._class_start = np.searchsorted(classes, self._class)
        self._curve = threshold * self._class_count + self._class
        self._curve_start = np.searchsorted(self._curve, self._curve)

    def __call__(self, counts: Array) -> float:
        """In points. NaN if no photo has an object to find."""
        objects = np.bincount(self._true_classes, counts[self._true_photo], self._class_count)
        if not objects.any():
            return math.nan
        weights = counts[self._photo]
        detections = _running(weights)
        own = weights[self._detection]
        found, ignored = (self._along_curves(own * flag) for flag in (self._is_hit, ~self._is_hit))
        ranks = detections[self._detection + 1] - detections[self._class_start] - ignored
        precision = found / np.maximum(ranks, 1)
        # Each point takes the best precision after it. The offsets keep the curves apart.
        offsets = 2.0 * self._curve
        precision = np.maximum.accumulate((precision - offsets)[::-1])[::-1] + offsets
        reached = np.searchsorted(_RECALLS, found / np.maximum(objects[self._class], 1), "right")
        starts = self._curve_start == np.arange(len(reached))
        newly_reached = reached - np.where(starts, 0, np.roll(reached, 1))
        points = len(_RECALLS) * self._thresholds * np.count_nonzero(objects)
        return 100 * float((precision * newly_reached).sum() / points)

    def _along_curves(self, values: Array) -> Array:
        totals = _running(values)
        return np.asarray(totals[1:] - totals[self._curve_start])


def _running(values: Array) -> Array:
    return np.concatenate([[0.0], np.cumsum(values)])
