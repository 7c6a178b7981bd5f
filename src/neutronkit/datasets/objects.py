"""Bringing the objects that a file marks into a photo's pixels, and drawing their masks."""

import math
import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from neutronkit.datasets.annotations import Objects
from neutronkit.datasets.dataset import LabelKind
from neutronkit.datasets.listing import MarkedObject, Marks, Outline
from neutronkit.errors import NeutronKitError
from neutronkit.graph import Array
from neutronkit.limits import MAX_IMAGE_PIXELS

Size = tuple[int, int]
_LEAST_OUTLINED = 0.99
"""COCO itself has a few objects without an outline. Their box stands in for it."""


class ObjectMaker:
    """Gives all photos of a data set the same kinds of labels, in the model's classes."""

    def __init__(
        self, all_marks: Sequence[Marks], model_classes: Mapping[int, int], sigmas: Array | None
    ) -> None:
        self._model_classes, self._sigmas = model_classes, sigmas
        objects = [each for marks in all_marks for each in marks.objects]
        outlines = [each.outline for each in objects if each.outline]
        self.without_outline = len(objects) - len(outlines) if outlines else 0
        self.has_masks = len(outlines) > _LEAST_OUTLINED * len(objects)
        self._has_corners = bool(outlines) and all(
            isinstance(outline, Sequence) and [*map(len, outline)] == [4] for outline in outlines
        )
        self.keypoint_count = max(
            (len(each.keypoints) for each in objects if each.keypoints is not None), default=0
        )
        self.kinds: set[LabelKind] = {"boxes", "instance_masks"} if self.has_masks else {"boxes"}
        if self.keypoint_count:
            self.kinds.add("keypoints")

    def make(self, marks: Marks, size: Size) -> Objects:
        scale = np.divide(size, (1, 1) if marks.is_relative else marks.size or size)
        objects = [each for each in marks.objects if each.class_index in self._model_classes]
        boxes = np.array([each.box for each in objects], np.float64).reshape(-1, 4)
        drawings = (partial(_draw, _outline(each), scale, size) for each in objects)
        return Objects(
            boxes * np.tile(scale, 2),
            np.array([self._model_classes[each.class_index] for each in objects], np.int64),
            np.array([each.is_crowd for each in objects], bool),
            np.array([_area(each) for each in objects], np.float64) * scale.prod(),
            self._keypoints(objects) * [*scale, 1] if self.keypoint_count else None,
            tuple(drawings) if self.has_masks else None,
            self._sigmas,
            np.reshape(list(map(_outline, objects)), (-1, 4, 2)) * scale
            if self._has_corners
            else None,
        )

    def class_mask(self, marks: Marks, size: Size, background: int | None) -> Array:
        """The objects' outlines as a class for each pixel, or as 0 and 1 without a background."""
        objects = self.make(marks, size)
        mask = np.full(size[::-1], background or 0, np.int32)
        for at in np.argsort(-objects.areas):  # a small object lies on top of a large one
            mask[objects.mask(at)] = 1 if background is None else objects.classes[at]
        return mask

    def _keypoints(self, objects: Sequence[MarkedObject]) -> Array:
        points = np.zeros((len(objects), self.keypoint_count, 3))
        for row, each in zip(points, objects, strict=True):
            if each.keypoints is not None:
                row[: len(each.keypoints)] = each.keypoints
        return points


def check_size(name: str, size: Size, labelled_size: Size) -> None:
    """Labels for a resized copy of a photo can be scaled. Those for another shape cannot."""
    (width, height), (labelled_width, labelled_height) = size, labelled_size
    rounding = max(width + height, labelled_width + labelled_height)
    if abs(width * labelled_height - height * labelled_width) > rounding or min(labelled_size) < 1:
        is_turned = (height, width) == labelled_size
        hint = " It was labelled without the rotation in its EXIF data." if is_turned else ""
        raise NeutronKitError(
            f"{name}: the photo is {width}x{height}, but its labels are for "
            f"{labelled_width}x{labelled_height}.{hint} Give the photo that was labelled."
        )


def _outline(marked: MarkedObject) -> Outline:
    x1, y1, x2, y2 = marked.box
    return marked.outline or [np.array([[x1, y1], [x2, y1], [x2, y2], [x1, y2]])]


def _area(marked: MarkedObject) -> float:
    if marked.area is not None:
        return marked.area
    outline = _outline(marked)
    if isinstance(outline, Mapping):
        return sum(run_lengths(outline)[1::2])
    shoelaces = (x @ np.roll(y, 1) - y @ np.roll(x, 1) for x, y in (p.T for p in outline))
    return float(sum(map(abs, shoelaces))) / 2


def _draw(outline: Outline, scale: Array, size: Size) -> Array:
    if isinstance(outline, Mapping):
        return resized_mask(draw_runs(outline), size)
    from pycocotools import mask as coco_masks

    width, height = size
    reach = 2 * max(size)  # the time and memory of drawing grow with a polygon's extent
    polygons = [np.clip(polygon * scale, -reach, reach).ravel().tolist() for polygon in outline]
    warnings.filterwarnings("ignore", category=DeprecationWarning, module="pycocotools")
    drawn = coco_masks.decode(coco_masks.merge(coco_masks.frPyObjects(polygons, height, width)))
    return np.ascontiguousarray(drawn, bool)


def resized_mask(mask: Array, size: Size) -> Array:
    """By nearest neighbour, since classes cannot be blended."""
    if mask.shape == size[::-1]:
        return mask
    rows, columns = (
        (2 * np.arange(new) + 1) * old // (2 * new)
        for old, new in zip(mask.shape, size[::-1], strict=True)
    )
    return np.asarray(mask[np.ix_(rows, columns)])


def draw_runs(encoded: Mapping[str, Any]) -> Array:
    """COCO's runs go down the columns, and the first is of background."""
    runs, (height, width) = run_lengths(encoded), map(int, encoded["size"])
    pixels = np.repeat(np.arange(len(runs)) % 2 == 1, runs)
    return np.ascontiguousarray(pixels.reshape(width, height).T)


def run_lengths(encoded: Mapping[str, Any]) -> list[int]:
    """Raises ValueError unless the runs cover the mask exactly."""
    counts, (height, width) = encoded["counts"], map(int, encoded["size"])
    runs = _unpacked(counts) if isinstance(counts, str) else list(map(int, counts))
    if min(height, width) < 1 or math.prod((height, width)) > MAX_IMAGE_PIXELS:
        raise ValueError(f"its mask has a size of {width}x{height}")
    if sum(runs) != height * width or min(runs) < 0:
        raise ValueError(f"its run lengths do not cover a mask of {width}x{height}")
    return runs


def _unpacked(text: str) -> list[int]:
    """Signed numbers, five bits a letter. From the fourth, each adds to the last but one."""
    runs: list[int] = []
    value = shift = 0
    for letter in text:
        code = ord(letter) - ord("0")
        value |= (code & 0x1F) << shift
        shift += 5
        if shift > 64:
            raise ValueError("its run lengths are damaged")
        if not code & 0x20:
            if code & 0x10:
                value -= 1 << shift
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return runs
