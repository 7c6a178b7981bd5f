"""One decoder for every family of detectors, driven by a description of the head."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from neutronkit.frontends.image import Placement

from .boxes import BoxCoding, as_rotated, from_polygons, polygons, rotated_overlap, suppress
from .decoder import Decoder, Shapes
from .fields import Field, Tensors, activate, logit, neighbours
from .results import Array, Detections, Size

# FastestDet's score is a geometric mean, by which six in seven boxes above 0.25 are false.
_CONFIDENCE_BY_FAMILY = {"FastestDet": 0.65}
_MAX_CANDIDATES = 30_000
_BACKGROUND_NAMES = ("", "???", "background", "bg", "n/a", "unlabeled")


@dataclass(frozen=True)
class Thresholds:
    confidence: float = 0.25
    iou: float = 0.45
    limit: int = 300
    multi_label: bool = False
    """Whether a box is reported for each class that passes, and not only for its best."""
    is_chosen: bool = False
    """Whether the user gave the confidence. If not, a family may have its own."""

    @classmethod
    def asked(cls, confidence: float | None, iou: float) -> Thresholds:
        return cls(iou=iou) if confidence is None else cls(confidence, iou, is_chosen=True)

    def for_family(self, family: str) -> Thresholds:
        usual = _CONFIDENCE_BY_FAMILY.get(family, self.confidence)
        return self if self.is_chosen else replace(self, confidence=usual)


@dataclass(frozen=True)
class Level:
    """One feature map. Its fields have a row for each anchor of each cell, in reading order."""

    grid: Size
    xs: tuple[float, ...]
    """What each column of cells adds to the origins, as `ys` for the rows. Empty for nothing."""
    ys: tuple[float, ...]
    anchors: tuple[tuple[float, ...], ...]
    """Origin, gain and prior of the first cell's anchors, each as x and y in pixels."""
    box: Field
    scores: Field
    objectness: Field | None = None
    points: Field | None = None
    coefficients: Field | None = None
    """Mask coefficients: a mask is the prototypes' sum, weighted by these."""
    label: Field | None = None
    """The class, if the graph has chosen it. `scores` is then that class's alone."""
    angle: Field | None = None

    @property
    def fields(self) -> dict[str, Field]:
        return {name: value for name, value in vars(self).items() if isinstance(value, Field)}

    @cached_property
    def count(self) -> int:
        return self.grid[0] * self.grid[1] * len(self.anchors)

    @cached_property
    def anchor_table(self) -> Array:
        table = np.tile(np.array(self.anchors, np.float32), (self.grid[1], self.grid[0], 1, 1))
        table[..., 0] += np.array(self.xs or [0])[:, None]
        table[..., 1] += np.array(self.ys or [0])[:, None, None]
        return table.reshape(-1, 6)


@dataclass(frozen=True)
class Scoring:
    """score = objectness ** powers[0] * class probability ** powers[1]."""

    activation: str = "none"
    """What makes probabilities of the class scores: sigmoid, softmax or none."""
    objectness_activation: str = "none"
    powers: tuple[float, float] = (1.0, 1.0)
    background: int | None = None
    """The column that stands for no object: 0 for the first, -1 for the last."""

    @property
    def class_columns(self) -> slice:
        return slice(1 if self.background == 0 else 0, -1 if self.background == -1 else None)


@dataclass(frozen=True)
class PointCoding:
    """point = origin + gain * (scale * value + shift), with the anchor of the point's box."""

    values: int
    """For each point: 2, or 3 with a score."""
    scale: tuple[float, float] = (1.0, 1.0)
    shift: tuple[float, float] = (0.0, 0.0)
    activation: str = "none"


@dataclass(frozen=True)
class AngleCoding:
    """angle = scale * activation(value) + shift, in radians from the x axis towards y."""

    activation: str = "none"
    scale: float = 1.0
    shift: float = 0.0

    def radians(self, raw: Array) -> Array:
        return self.scale * activate(raw[:, 0], self.activation) + self.shift


@dataclass(frozen=True)
class Prototypes:
    """Mask prototypes: a row for each pixel, and a column for each prototype."""

    field: Field
    grid: Size


@dataclass(frozen=True)
class Candidates:
    """The boxes above the confidence threshold, before NMS, best first, in input pixels."""

    boxes: Array
    scores: Array
    classes: Array
    rows: Array
    """The index of each box's row, with all the levels concatenated."""
    angles: Array | None
    """By how much each box is yet to be turned about its centre."""


@dataclass(frozen=True)
class Detector(Decoder):
    kind: ClassVar[str] = "boxes"
    gives: ClassVar[type] = Detections

    levels: tuple[Level, ...]
    coding: BoxCoding
    scoring: Scoring
    points: PointCoding | None = None
    prototypes: Prototypes | None = None
    needs_nms: bool = True
    multi_label: bool = False
    """Whether the model's own top-k may give one box several classes."""
    valid_rows: int | None = None
    """The output that says how many rows the graph has filled."""
    label_count: int | None = None
    """How many classes there are, if the graph chooses the class and it is known."""
    angle: AngleCoding | None = None

    @property
    def class_count(self) -> int | None:
        return self.label_count if self.levels[0].label else self.score_count

    @property
    def has_sizes(self) -> bool:
        """False if it finds only the objects' centres, as FOMO does."""
        return self.levels[0].box.width > 0

    @property
    def score_count(self) -> int:
        """How many scores a row has, without the background's."""
        return len(range(self.levels[0].scores.width)[self.scoring.class_columns])

    @property
    def outputs(self) -> set[int]:
        """The indices of the outputs that it reads."""
        read = {field.output for level in self.levels for field in level.fields.values()}
        others = [self.prototypes.field.output if self.prototypes else None, self.valid_rows]
        return read | {output for output in others if output is not None}

    def count_classes(self, shapes: Shapes) -> int | None:
        return self.class_count

    def own_names(self, names: Sequence[str]) -> Sequence[str]:
        """A detector's list often has a line for the background."""
        has_one_more = len(names) - 1 == self.class_count
        if has_one_more and self.scoring.background == -1:
            return names[:-1]
        may_lead = names and (has_one_more or self.class_count is None)
        return names[1:] if may_lead and names[0].strip("_").lower() in _BACKGROUND_NAMES else names

    def decode(self, tensors: Tensors, placement: Placement, thresholds: Thresholds) -> Detections:
        every_class = thresholds.multi_label or self.multi_label
        found = self.candidates(tensors, thresholds.confidence, every_class)
        kept, rotated = self.kept(found, thresholds), None
        if found.angles is None:
            corners = placement.to_photo(found.boxes[kept].reshape(-1, 2, 2))
            corners[:, 1] = corners.max(axis=1)  # a model may predict a negative size
        else:
            outlines = placement.to_photo(polygons(as_rotated(found.boxes, found.angles)[kept]))
            corners = np.stack([outlines.min(axis=1), outlines.max(axis=1)], axis=1)
            rotated = from_polygons(outlines)
        boxes = np.minimum(np.maximum(corners, 0), np.array(placement.photo, np.float32))
        boxes, rows = boxes.reshape(-1, 4), found.rows[kept]
        points = self.keypoints(tensors, rows)
        if points is not None:
            points[..., :2] = placement.to_photo(points[..., :2])
        masks = self._masks(tensors, rows, boxes, placement)
        return Detections(boxes, found.scores[kept], found.classes[kept], points, masks, rotated)

    def kept(self, found: Candidates, thresholds: Thresholds) -> Array:
        """The indices of the candidates that NMS leaves."""
        # Without sizes, cells that touch at all are one object.
        iou, limit = thresholds.iou if self.has_sizes else 0.0, thresholds.limit
        if not self.needs_nms:
            return np.arange(min(len(found.rows), limit))
        if found.angles is None:
            return suppress(found.boxes, found.classes, iou, limit)
        rotated = as_rotated(found.boxes, found.angles)
        return suppress(rotated, found.classes, iou, limit, rotated_overlap)

    def candidates(self, tensors: Tensors, confidence: float, every_class: bool) -> Candidates:
        passed = [self._prefiltered_rows(level, tensors, confidence) for level in self.levels]
        table = self.score_table(tensors, passed)
        if every_class:
            at, classes = np.nonzero(table > confidence)
            order = np.argsort(-table[at, classes], kind="stable")[:_MAX_CANDIDATES]
            at, classes = at[order], classes[order]
        else:
            best = table.max(axis=1)
            at = (-best).argsort(kind="stable")[: np.count_nonzero(best > confidence)]
            classes = table.argmax(axis=1)[at]
        scores = table[at, classes]
        if self.levels[0].label is not None:
            classes = np.rint(self._read("label", tensors, passed)[at, 0]).astype(np.intp)
        rows = np.concatenate([part + s for part, s in zip(passed, self._starts, strict=False)])
        angles = self.angle.radians(self._read("angle", tensors, passed)) if self.angle else None
        boxes = self.coding.corners(self._read("box", tensors, passed), self.anchors[rows], angles)
        turns = None if angles is None else angles[at]
        return Candidates(boxes[at], scores, classes, rows[at], turns)

    def score_table(self, tensors: Tensors, by_level: list[Array]) -> Array:
        """Each class's score, for the given rows of each level."""
        table = self._read("scores", tensors, by_level)
        table = activate(table, self.scoring.activation)[:, self.scoring.class_columns]
        if self.levels[0].objectness is not None:
            objectness = self._read("objectness", tensors, by_level)
            objectness = activate(objectness, self.scoring.objectness_activation)
            first, second = self.scoring.powers
            table = np.maximum(objectness, 0) ** first * np.maximum(table, 0) ** second
        return table

    def keypoints(self, tensors: Tensors, rows: Array) -> Array | None:
        if (coding := self.points) is None:
            return None
        raw = self.read_rows("points", tensors, rows)
        raw = raw.reshape(len(rows), raw.shape[1] // coding.values, coding.values)
        anchors = self.anchors[rows][:, None]
        points = np.ones((*raw.shape[:2], 3), np.float32)
        offsets = raw[..., :2] * coding.scale + coding.shift
        points[..., :2] = anchors[..., 0:2] + anchors[..., 2:4] * offsets
        if coding.values == 3:
            points[..., 2] = activate(raw[..., 2], coding.activation)
        return points

    def read_rows(self, field: str, tensors: Tensors, rows: Array) -> Array:
        """A field's values, for rows in any order that are counted through all the levels."""
        order = np.argsort(rows, kind="stable")
        parts = np.split(rows[order], np.searchsorted(rows[order], self._starts[1:-1]))
        by_level = [part - start for part, start in zip(parts, self._starts, strict=False)]
        return self._read(field, tensors, by_level)[np.argsort(order)]

    @cached_property
    def anchors(self) -> Array:
        """Origin, gain and prior for each row, with all the levels concatenated."""
        return np.concatenate([level.anchor_table for level in self.levels])

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *np.cumsum([level.count for level in self.levels]).tolist()]

    def _read(self, field: str, tensors: Tensors, by_level: list[Array]) -> Array:
        pairs = list(zip(self.levels, by_level, strict=True))
        pairs = [pair for pair in pairs if len(pair[1])] or pairs[:1]
        parts = [tensors.read(getattr(level, field), level.count, rows) for level, rows in pairs]
        return np.concatenate(parts) if len(parts) > 1 else parts[0]

    def _prefiltered_rows(self, level: Level, tensors: Tensors, confidence: float) -> Array:
        """The rows that may reach the confidence, tested without dequantizing. It misses none."""
        scoring, count = self.scoring, level.count
        if self.valid_rows is not None:
            count = min(count, max(0, int(tensors.real(self.valid_rows).flat[0])))
        if level.objectness is not None:
            minimum = confidence ** (1 / scoring.powers[0])
            field, activation = level.objectness, scoring.objectness_activation
        else:
            minimum, field, activation = confidence, level.scores, scoring.activation
        if activation != "softmax":
            minimum = logit(minimum) if activation == "sigmoid" else minimum - 1e-6
            return tensors.rows_above(field, count, minimum)
        if scoring.background is None:
            return np.arange(count)
        # A class's probability is at most the sigmoid of its lead over the background.
        stored = field.view(tensors.arrays, count)
        best = stored[:, scoring.class_columns].max(axis=1).astype(np.float32)
        scale, _ = tensors.quant[field.output] or (1.0, 0)
        return np.flatnonzero(best - stored[:, scoring.background] >= logit(minimum) / scale)

    def _masks(
        self, tensors: Tensors, rows: Array, boxes: Array, placement: Placement
    ) -> Array | None:
        if self.prototypes is None:
            return None
        field, (width, height) = self.prototypes.field, self.prototypes.grid
        masks = np.zeros((len(rows), placement.photo[1], placement.photo[0]), bool)
        if not len(rows):
            return masks
        images = tensors.real(field.output, field.view(tensors.arrays, width * height))
        logits = self.read_rows("coefficients", tensors, rows) @ images.T
        xs, ys = placement.pixel_centres((width, height))
        for mask, image, box in zip(masks, logits.reshape(-1, height, width), boxes, strict=True):
            left, top, right, bottom = (math.ceil(edge - 0.5) for edge in np.nan_to_num(box))
            above, below, down = neighbours(ys[top:bottom] - 0.5, height)
            before, after, across = neighbours(xs[left:right] - 0.5, width)
            strip = image[above] * (1 - down[:, None]) + image[below] * down[:, None]
            inside = strip[:, before] * (1 - across) + strip[:, after] * across
            mask[top:bottom, left:right] = inside > 0
        return masks
