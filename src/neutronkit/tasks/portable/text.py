"""Finding lines of text in a probability map, and reading one line by CTC."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from neutronkit.frontends.image import Placement

from .boxes import polygons
from .decoder import OneOutput, Shapes
from .decoders import as_logits
from .detector import Thresholds
from .fields import Tensors, softmax
from .results import Array, Detections, Result

_SHORTEST_SIDE = 3  # of a region, in cells
_ANGLES = np.radians(np.arange(-45, 45))


@dataclass(frozen=True, eq=False)
class Text(Result):
    text: str
    """A character that has no name is written as its class, such as <12>."""
    score: float
    classes: tuple[int, ...] = ()

    def to_json(self, names: Sequence[str]) -> dict[str, Any]:
        return {"text": self.text, "score": round(self.score, 4)}

    def describe(self, names: Sequence[str]) -> str:
        return f"{self.text!r} {self.score:.2f}"


@dataclass(frozen=True)
class LineReader(OneOutput):
    """Takes each step's best class, joins repeats, and drops the blanks."""

    kind = "ctc"
    gives = Text

    classes_first: bool = False
    blank: int = 0
    characters: tuple[str, ...] = ()
    """In the classes' order. They may leave out the blank, and also a space after the others."""

    def decode(self, tensors: Tensors, placement: Placement, thresholds: Thresholds) -> Text:
        steps = self.steps(tensors.real(self.output))
        best = steps.argmax(axis=1)
        kept = (best != self.blank) & (np.diff(best, prepend=-1) != 0)
        scores = softmax(as_logits(steps[kept], _are_probabilities(steps))).max(axis=1)
        classes = best[kept].tolist()
        text = "".join(self._character(at, steps.shape[1]) for at in classes)
        return Text(text, float(scores.mean()) if classes else 0.0, tuple(classes))

    def _character(self, at: int, count: int) -> str:
        if not self.characters:
            return f"<{at}>"
        at -= at > self.blank and len(self.characters) < count
        return self.characters[at] if at < len(self.characters) else " "

    def steps(self, output: Array) -> Array:
        """A row for each step, and a column for each class."""
        table = np.squeeze(output)
        return table.T if self.classes_first else table

    def logits(self, tensors: Tensors) -> Array:
        steps = self.steps(tensors.real(self.output))
        return as_logits(steps, _are_probabilities(steps))


def _are_probabilities(steps: Array) -> bool:
    return bool(steps.min() >= 0 and steps.max() <= 1)


@dataclass(frozen=True)
class TextFinder(OneOutput):
    """DBNet's decoding. The map marks each line shrunk, so the box around it is grown again."""

    kind = "text_regions"
    gives = Detections

    threshold: float = 0.3
    least_score: float = 0.5
    """The mean probability of a region."""
    growth: float = 1.5
    """Each side moves out by this times the box's area over its perimeter."""

    def decode(self, tensors: Tensors, placement: Placement, thresholds: Thresholds) -> Detections:
        plane = np.squeeze(tensors.real(self.output))
        sums = np.pad(plane.cumsum(axis=1, dtype=np.float64), ((0, 0), (1, 0)))
        cell, found = np.divide(placement.input, plane.shape[::-1]), []
        for rows, starts, stops in _regions(plane > self.threshold):
            score = (sums[rows, stops] - sums[rows, starts]).sum() / (stops - starts).sum()
            is_thick = min(np.ptp(rows) + 1, stops.max() - starts.min()) >= _SHORTEST_SIDE
            if is_thick and score >= max(self.least_score, thresholds.confidence):
                ends = np.column_stack([np.append(starts, stops - 1), np.tile(rows, 2)]) + 0.5
                box = _smallest_box(placement.to_photo(ends * cell))
                box[2:4] += self.growth * box[2] * box[3] / (box[2] + box[3])
                found.append([score, *box])
        table = np.array(sorted(found, reverse=True)[: thresholds.limit], np.float32).reshape(-1, 6)
        corners = polygons(table[:, 1:]).clip(0, placement.photo)
        boxes = np.concatenate([corners.min(axis=1), corners.max(axis=1)], axis=1)
        return Detections(boxes, table[:, 0], np.zeros(len(table), np.intp), rotated=table[:, 1:])

    def count_classes(self, shapes: Shapes) -> int:
        return 1


def _regions(mask: Array) -> Iterator[Array]:
    """For each connected region, its runs of cells: their rows, their starts and their stops."""
    rows, edges = np.nonzero(np.diff(mask, axis=1, prepend=False, append=False))
    runs = np.stack([rows[::2], edges[::2], edges[1::2]])
    width = mask.shape[1] + 2
    starts, stops = runs[0] * width + runs[1:]
    # The runs of the next row that touch each, also at a corner.
    first, last = stops.searchsorted(starts + width), starts.searchsorted(stops + width, "right")
    parents = list(range(len(starts)))

    def root(run: int) -> int:
        while parents[run] != run:
            parents[run] = parents[parents[run]]
            run = parents[run]
        return run

    for run, touched in enumerate(map(range, first.tolist(), last.tolist())):
        for other in touched:
            parents[root(other)] = root(run)
    members: dict[int, list[int]] = {}
    for run in range(len(parents)):
        members.setdefault(root(run), []).append(run)
    return (runs[:, each] for each in members.values())


def _smallest_box(points: Array) -> Array:
    """Centre, width, height and angle, to the nearest degree."""
    cos, sin = np.cos(_ANGLES), np.sin(_ANGLES)
    axes = np.stack([np.column_stack([cos, sin]), np.column_stack([-sin, cos])], axis=1)
    along = axes @ points.T
    low, high = along.min(axis=2), along.max(axis=2)
    at = (high - low).prod(axis=1).argmin()
    return np.array([*((low[at] + high[at]) / 2 @ axes[at]), *(high - low)[at], _ANGLES[at]])
