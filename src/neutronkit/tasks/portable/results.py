"""What a model's outputs mean, once they are decoded."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from neutronkit.frontends.base import Array as Array
from neutronkit.frontends.resampling import Size as Size

from .boxes import polygons
from .drawing import Canvas, color_of

# The pairs of COCO's 17 key points that limbs join.
_LIMBS = (
    *((0, 1), (0, 2), (1, 3), (2, 4), (5, 6), (5, 7), (7, 9), (6, 8), (8, 10)),
    *((5, 11), (6, 12), (11, 12), (11, 13), (13, 15), (12, 14), (14, 16)),
)
_VISIBLE = 0.3


class Result(ABC):
    """One sample's answer. `names` are those of the classes."""

    @abstractmethod
    def to_json(self, names: Sequence[str]) -> dict[str, Any]:
        """Its keys in `predict --json`."""

    @abstractmethod
    def describe(self, names: Sequence[str]) -> str:
        """In one line."""

    def draw(self, canvas: Canvas, names: Sequence[str]) -> None:
        """On the photo that it came from."""
        canvas.legend([(self.describe(names), color_of(0))])


@dataclass(frozen=True, eq=False)
class Classes(Result):
    scores: Array
    """The probability of each class."""

    def best(self, count: int = 5) -> list[int]:
        return [int(index) for index in np.argsort(-self.scores, kind="stable")[:count]]

    def to_json(self, names: Sequence[str]) -> dict[str, Any]:
        ranked = [{"score": _rounded(self.scores[i], 4), **_class(i, names)} for i in self.best()]
        return {"classes": ranked}

    def describe(self, names: Sequence[str]) -> str:
        return ", ".join(f"{class_name(i, names)} {self.scores[i]:.2f}" for i in self.best(3))

    def draw(self, canvas: Canvas, names: Sequence[str]) -> None:
        lines = [(f"{class_name(i, names)} {self.scores[i]:.2f}", i) for i in self.best(3)]
        canvas.legend([(text, color_of(index)) for text, index in lines])


@dataclass(frozen=True, eq=False)
class Detections(Result):
    """Objects, the most confident first."""

    boxes: Array
    """x1, y1, x2, y2 for each."""
    scores: Array
    classes: Array
    keypoints: Array | None = None
    """x, y and a score, for each point of each object."""
    masks: Array | None = None
    """A Boolean image for each object."""
    rotated: Array | None = None
    """If the boxes are rotated: the centre's x and y, the width, the height, and the angle in
    radians from the x axis towards y. `boxes` are then the upright ones around them."""

    def __len__(self) -> int:
        return len(self.scores)

    def to_json(self, names: Sequence[str]) -> dict[str, Any]:
        return {"detections": [self._one(index, names) for index in range(len(self))]}

    def describe(self, names: Sequence[str]) -> str:
        found = self.classes.tolist()
        counts = [f"{found.count(c)} {class_name(c, names)}" for c in dict.fromkeys(found)]
        return ", ".join(counts) or "nothing found"

    def draw(self, canvas: Canvas, names: Sequence[str]) -> None:
        for index in reversed(range(len(self))):
            self._draw_one(canvas, index, names)

    def _draw_one(self, canvas: Canvas, index: int, names: Sequence[str]) -> None:
        kind = int(self.classes[index])
        color = color_of(kind)
        if self.masks is not None:
            canvas.tint(self.masks[index], color)
        left, top, right, bottom = np.nan_to_num(self.boxes[index]).tolist()
        if self.rotated is not None:
            (corners,) = np.nan_to_num(polygons(self.rotated[index, None]))
            for start, end in zip(corners, np.roll(corners, 1, axis=0), strict=True):
                canvas.line(start, end, color)
        else:
            for y in (top, bottom):
                canvas.fill(left, y, right, y, color)
            for x in (left, right):
                canvas.fill(x, top, x, bottom, color)
        if self.keypoints is not None:
            points = np.nan_to_num(self.keypoints[index])
            for first, second in _LIMBS if len(points) == 17 else ():
                if min(points[first, 2], points[second, 2]) >= _VISIBLE:
                    canvas.line(points[first, :2], points[second, :2], color)
            for x, y in points[points[:, 2] >= _VISIBLE, :2].tolist():
                canvas.fill(x - 1, y - 1, x + 1, y + 1, np.array([255, 255, 255]))
        canvas.label(f"{class_name(kind, names)} {self.scores[index]:.2f}", left, top, color)

    def _one(self, index: int, names: Sequence[str]) -> dict[str, Any]:
        entry = {
            "box": _rounded(self.boxes[index], 2),
            "score": _rounded(self.scores[index], 4),
            **_class(int(self.classes[index]), names),
        }
        if self.rotated is not None:
            entry["centre"] = _rounded(self.rotated[index, :2], 2)
            entry["size"] = _rounded(self.rotated[index, 2:4], 2)
            entry["angle"] = _rounded(self.rotated[index, 4], 4)
        if self.keypoints is not None:
            entry["keypoints"] = _rounded(self.keypoints[index], 2)
        if self.masks is not None:
            entry["mask"] = _run_lengths(self.masks[index])
        return entry


@dataclass(frozen=True, eq=False)
class ClassMap(Result):
    classes: Array
    """The class of each pixel."""

    def shares(self) -> dict[int, float]:
        """The share of the pixels that each class has, the largest first."""
        flat = self.classes.ravel()  # it has long runs, which are faster to count than pixels
        starts = np.flatnonzero(np.append(True, flat[1:] != flat[:-1]))
        found, of_run = np.unique(flat[starts], return_inverse=True)
        counts = np.bincount(of_run, np.diff(starts, append=flat.size))
        return {int(found[i]): counts[i] / self.classes.size for i in np.argsort(-counts)}

    def to_json(self, names: Sequence[str]) -> dict[str, Any]:
        segments = [
            {**_class(c, names), "share": round(share, 4), "mask": _run_lengths(self.classes == c)}
            for c, share in self.shares().items()
        ]
        return {"segments": segments}

    def describe(self, names: Sequence[str]) -> str:
        largest = list(self.shares().items())[:5]
        return ", ".join(f"{class_name(c, names)} {share:.0%}" for c, share in largest)

    def draw(self, canvas: Canvas, names: Sequence[str]) -> None:
        shown = [found for found in self.shares() if found != 0]
        for found in shown:
            canvas.tint(self.classes == found, color_of(found))
        canvas.legend([(class_name(found, names), color_of(found)) for found in shown[:8]])


@dataclass(frozen=True, eq=False)
class Embedding(Result):
    vector: Array

    def to_json(self, names: Sequence[str]) -> dict[str, Any]:
        return {"embedding": self.vector.tolist()}

    def describe(self, names: Sequence[str]) -> str:
        return f"an embedding of {self.vector.size} values"


@dataclass(frozen=True, eq=False)
class Outputs(Result):
    """Real values whose meaning is not known."""

    arrays: tuple[Array, ...]

    def to_json(self, names: Sequence[str]) -> dict[str, Any]:
        return {"outputs": [array.tolist() for array in self.arrays]}

    def describe(self, names: Sequence[str]) -> str:
        return "undecoded outputs of shape " + ", ".join(str(list(a.shape)) for a in self.arrays)


def class_name(index: int, names: Sequence[str]) -> str:
    """Without the WordNet id with which lists of ImageNet's classes start a line."""
    name = names[index] if 0 <= index < len(names) else ""
    return re.sub(r"^n\d{8} ", "", name) or f"class {index}"


def _class(index: int, names: Sequence[str]) -> dict[str, Any]:
    return {"class": index, "name": class_name(index, names)}


def _rounded(values: Array, digits: int) -> Any:
    return np.round(np.asarray(values, np.float64), digits).tolist()


def _run_lengths(mask: Array) -> dict[str, list[int]]:
    """COCO's uncompressed form: down the columns, starting with a run of zeros."""
    flat = mask.ravel(order="F")
    changes = np.flatnonzero(np.diff(flat, prepend=False))
    return {"size": list(mask.shape), "counts": np.diff([0, *changes, flat.size]).tolist()}
