"""The decoders of the tasks that have no boxes to find."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from neutronkit.frontends.image import Placement

from .decoder import Decoder, OneOutput, Shapes
from .detector import Thresholds
from .fields import Tensors, activate
from .results import Array, Classes, ClassMap, Detections, Embedding, Outputs


@dataclass(frozen=True)
class Classifier(OneOutput):
    kind = "classes"
    gives = Classes

    activation: str
    """What makes probabilities of the output: softmax, sigmoid or none. One value is class 1's."""

    def decode(self, tensors: Tensors, placement: Placement, thresholds: Thresholds) -> Classes:
        scores = activate(tensors.real(self.output).reshape(-1), self.activation)
        return Classes(scores if scores.size > 1 else np.concatenate([1 - scores, scores]))

    def count_classes(self, shapes: Shapes) -> int:
        return max(math.prod(shapes[self.output]), 2)

    def logits(self, tensors: Tensors) -> Array:
        return as_logits(tensors.real(self.output).reshape(1, -1), self.activation == "none")


@dataclass(frozen=True)
class Embedder(OneOutput):
    kind = "embedding"
    gives = Embedding

    pooling: str = "none"
    """What makes one vector of a row for each token: "first", "mean", or "none" for all of it."""
    mask: int | None = None
    """The input that says which tokens the mean is over."""

    def decode(self, tensors: Tensors, placement: Placement, thresholds: Thresholds) -> Embedding:
        values = tensors.real(self.output)
        if self.pooling == "none":
            return Embedding(values.reshape(-1))
        rows = values.reshape(-1, values.shape[-1])
        if self.pooling == "first":
            return Embedding(rows[0])
        shown = np.ones(len(rows)) if self.mask is None else np.ravel(tensors.inputs[self.mask])
        return Embedding(rows[shown != 0].sum(axis=0) / max(np.count_nonzero(shown), 1))


@dataclass(frozen=True)
class Segmenter(OneOutput):
    """Gives each pixel a class."""

    kind = "class_map"
    gives = ClassMap

    holds: str
    """Either "scores" for each class, the "classes", or one class's "probability" or "logit"."""
    channels_first: bool = False

    def decode(self, tensors: Tensors, placement: Placement, thresholds: Thresholds) -> ClassMap:
        if self.holds == "scores":
            classes = channels_last(tensors.arrays[self.output], self.channels_first).argmax(-1)
        else:
            plane = np.squeeze(tensors.real(self.output))
            middle = {"probability": 0.5, "logit": 0.0}.get(self.holds)
            classes = np.rint(plane) if middle is None else plane > middle
        height, width = classes.shape
        xs, ys = placement.pixel_centres((width, height))
        columns = np.clip(xs.astype(np.intp), 0, width - 1)
        rows = np.clip(ys.astype(np.intp), 0, height - 1)
        return ClassMap(classes.astype(np.int32).take(columns, axis=1).take(rows, axis=0))

    def count_classes(self, shapes: Shapes) -> int | None:
        axis = -3 if self.channels_first else -1
        return shapes[self.output][axis] if self.holds == "scores" else None

    def logits(self, tensors: Tensors) -> Array | None:
        planes = channels_last(tensors.real(self.output), self.channels_first)
        rows = planes.reshape(-1, planes.shape[-1])
        are_shares = rows.min() >= 0 and rows.max() <= 1
        return None if self.holds == "classes" else as_logits(rows, are_shares)


@dataclass(frozen=True)
class SinglePose(OneOutput):
    """The key points of one subject."""

    kind = "pose"
    gives = Detections

    holds: str
    """Either "heatmaps", one for each point, or "points" as y and x in 0..1 with a score."""
    channels_first: bool = False

    def decode(self, tensors: Tensors, placement: Placement, thresholds: Thresholds) -> Detections:
        values = tensors.real(self.output)
        if self.holds == "heatmaps":
            maps = channels_last(values, self.channels_first)
            height, width, count = maps.shape
            flat = maps.reshape(-1, count)
            rows, columns = np.divmod(flat.argmax(axis=0), width)
            x, y, scores = (columns + 0.5) / width, (rows + 0.5) / height, flat.max(axis=0)
        else:
            y, x, scores = values.reshape(-1, 3).T
        places = placement.to_photo(np.stack([x, y], axis=1) * placement.input)
        points = np.concatenate([places, scores[:, None]], axis=1).astype(np.float32)
        box = np.concatenate([places.min(axis=0), places.max(axis=0)])
        return Detections(box[None], scores.mean()[None], np.zeros(1, np.intp), points[None])


@dataclass(frozen=True)
class Undecoded(Decoder):
    kind = "outputs"
    gives = Outputs

    def decode(self, tensors: Tensors, placement: Placement, thresholds: Thresholds) -> Outputs:
        return Outputs(tuple(tensors.all_real()))


def channels_last(batch: Array, channels_first: bool) -> Array:
    image = batch.reshape(batch.shape[-3:])
    return image.transpose(1, 2, 0) if channels_first else image


def as_logits(rows: Array, are_probabilities: bool) -> Array:
    """A lone column is class 1's."""
    if rows.shape[1] == 1:
        rows = np.concatenate([1 - rows if are_probabilities else 0 * rows, rows], axis=1)
    return np.log(np.maximum(rows, 1e-12)) if are_probabilities else rows
