"""A YOLO text file: a line for each box, polygon, rotated box or pose in a photo."""

import re
from pathlib import Path

import numpy as np

from neutronkit.datasets.listing import MarkedObject
from neutronkit.datasets.text_files import read_lines
from neutronkit.errors import NeutronKitError
from neutronkit.graph import Array
from neutronkit.limits import MAX_CLASSES

_OVERHANG = 0.5
"""How far outside the photo, as a share of it, a coordinate may lie before it must be pixels."""
_POSE_AREA = 0.53
"""The share of its box that Ultralytics takes for a pose's area in the OKS."""


class LabelReader:
    def __init__(self, class_count: int, keypoint_shape: tuple[int, int] | None) -> None:
        self._class_count, self._keypoint_shape = class_count, keypoint_shape

    def read(self, path: Path) -> list[MarkedObject]:
        objects = {}
        for number, line in read_lines(path):
            if not (line := line.partition("#")[0].strip(" \t,;")):
                continue
            try:
                values = _numbers(line)
                objects[values.tobytes()] = self._object(values)  # as Ultralytics, drop repeats
            except ValueError as error:
                raise NeutronKitError(f"{path}, line {number}: {error}. Correct it.") from None
        return list(objects.values())

    def _object(self, values: Array) -> MarkedObject:
        index, rest = int(values[0]), values[1:]
        if index != values[0] or not 0 <= index < (self._class_count or MAX_CLASSES):
            known = f" from 0 to {self._class_count - 1}" if self._class_count else ""
            raise ValueError(f"its class is {values[0]:g}, and must be an index{known}")
        if shape := self._keypoint_shape or _keypoints_seen(rest):
            if rest.size != 4 + shape[0] * shape[1]:
                raise ValueError(
                    f"it has {values.size} numbers, and a class, a box and {shape[0]} key points "
                    f"make {5 + shape[0] * shape[1]}"
                )
            area, points = _POSE_AREA * rest[2] * rest[3], _keypoints(rest[4:], shape)
            return MarkedObject(index, _box(rest[:4]), area=area, keypoints=points)
        if rest.size == 4 or (rest.size == 5 and 0 <= rest[4] <= 1):  # the fifth is a score
            return MarkedObject(index, _box(rest[:4]))
        if rest.size < 6 or rest.size % 2:
            raise ValueError(
                f"it has {values.size} numbers. A line is a class and then x, y, width and "
                "height, or the points of a polygon"
            )
        polygon = _relative(rest).reshape(-1, 2)
        return MarkedObject(index, [*polygon.min(axis=0), *polygon.max(axis=0)], outline=[polygon])


def _numbers(line: str) -> Array:
    words = re.split(r"[,;]?\s+|;", line)
    # Between spaces a comma is a decimal mark, and without them it parts the numbers.
    words = [word.replace(",", ".") for word in words] if len(words) > 1 else line.split(",")
    try:
        values = np.array(words, np.float64)
    except ValueError:
        raise ValueError(f"{line[:60]!r} is not a class's index followed by numbers") from None
    if not np.isfinite(values).all():
        raise ValueError("it has a number that is not finite")
    return values


def _relative(coordinates: Array) -> Array:
    if (outside := coordinates[abs(coordinates - 0.5) > 0.5 + _OVERHANG]).size:
        raise ValueError(
            f"it has the coordinate {outside[0]:g}, and they must be shares of the photo's size, "
            "from 0 to 1"
        )
    return coordinates


def _box(values: Array) -> list[float]:
    x, y, width, height = _relative(values).tolist()
    if min(width, height) < 0:
        raise ValueError("its box has a negative size")
    return [x - width / 2, y - height / 2, x + width / 2, y + height / 2]


def _keypoints_seen(values: Array) -> tuple[int, int] | None:
    """Without a YAML file, key points are told from a polygon by their visibility flags."""
    flags = values[6::3]
    if values.size > 6 and values.size % 3 == 1 and np.isin(flags, (0, 1, 2)).all():
        return (flags.size, 3) if values.size % 2 or (flags == 2).any() else None
    return None


def _keypoints(values: Array, shape: tuple[int, int]) -> Array:
    points = values.reshape(shape)
    if shape[1] == 2:
        is_marked = (points >= 0).all(axis=1) & points.any(axis=1)
        points = np.column_stack([points, 2 * is_marked])
    _relative(points[points[:, 2] > 0, :2])
    return points
