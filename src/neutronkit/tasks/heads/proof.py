"""Checking that two decoders, each on its own tensors, find the same objects."""

from dataclasses import dataclass

import numpy as np

from neutronkit.graph import Array
from neutronkit.tasks.portable.detector import Detector
from neutronkit.tasks.portable.fields import Tensors
from neutronkit.tasks.portable.results import Size

_OBJECTS_COMPARED = 300
_SCORE_TOLERANCE = 1e-4
_PIXEL_TOLERANCE = 0.05
_POINT_TOLERANCE = 0.01  # of the picture: quantized constants round their own copy of the anchors
_BORDER = 0.01  # some graphs clip boxes to the picture, or to a rounded size of it


@dataclass(frozen=True)
class Reading:
    detector: Detector
    tensors: Tensors


def agree(whole: Reading, cut: Reading, size: Size) -> bool:
    """Each of the best objects of `whole` must be one of `cut`'s, and the best score the same.

    `whole` may lack some, since its graph may have suppressed them.
    """
    with np.errstate(all="ignore"):
        scores, classes, geometry = _objects(whole, size, 0.0, every_class=False)
        if not len(scores) or not 0 < scores[-1] <= scores[0] <= 1:
            return False
        minimum = float(scores[-1]) - _SCORE_TOLERANCE
        our_scores, our_classes, ours = _objects(cut, size, max(minimum, 0.0), every_class=True)
        if not len(our_scores) or abs(our_scores[0] - scores[0]) > _SCORE_TOLERANCE:
            return False
        for score, kind, expected in zip(scores, classes, geometry, strict=True):
            alike = (np.abs(our_scores - score) <= _SCORE_TOLERANCE) & (our_classes == kind)
            is_near = np.abs(ours[alike] - expected) <= 1 + 1e-4 * np.abs(expected)
            if not is_near.all(axis=1).any():
                return False
    return True


def _objects(
    reading: Reading, size: Size, confidence: float, every_class: bool
) -> tuple[Array, Array, Array]:
    """Scores, classes, and all else that is decoded of each object, in units of its tolerance."""
    detector, tensors = reading.detector, reading.tensors
    found = detector.candidates(tensors, confidence, every_class)
    best = slice(None if every_class else _OBJECTS_COMPARED)
    rows = found.rows[best]
    frame = np.tile(size, 2)
    parts = [np.clip(found.boxes[best], _BORDER * frame, (1 - _BORDER) * frame) / _PIXEL_TOLERANCE]
    if (points := detector.keypoints(tensors, rows)) is not None:
        in_tolerances = points / (_POINT_TOLERANCE * max(size), _POINT_TOLERANCE * max(size), 1e-3)
        parts.append(in_tolerances.reshape(len(rows), points.shape[1] * 3))
    if found.angles is not None:
        parts.append(found.angles[best, None] / 1e-3)
    if detector.prototypes is not None:
        parts.append(detector.read_rows("coefficients", tensors, rows) / 1e-3)
    return found.scores[best], found.classes[best], np.concatenate(parts, axis=1)
