"""SimCC, as RTMPose gives key points: each coordinate is a classification over fine bins."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from neutronkit.frontends.image import Placement

from .decoder import Decoder
from .detector import Thresholds
from .fields import Field, Tensors
from .results import Array, Detections


@dataclass(frozen=True)
class SimCC(Decoder):
    """One subject's key points. Each field has a row for each point, and a column for each bin."""

    kind: ClassVar[str] = "simcc"
    gives: ClassVar[type] = Detections

    x: Field
    y: Field
    point_count: int

    @property
    def outputs(self) -> set[int]:
        return {self.x.output, self.y.output}

    def decode(self, tensors: Tensors, placement: Placement, thresholds: Thresholds) -> Detections:
        rows = np.arange(self.point_count)
        tables = [tensors.read(field, self.point_count, rows) for field in (self.x, self.y)]
        # INT8 can flatten a peak over several bins, and the first of those is off its centre.
        is_peak = [table == table.max(axis=1, keepdims=True) for table in tables]
        shares = np.stack([_middle_of_first_run(each) / each.shape[1] for each in is_peak], axis=1)
        places = placement.to_photo(shares * placement.input)
        scores = np.minimum(*(table.max(axis=1) for table in tables))
        points = np.column_stack([places, scores])
        box = np.concatenate([places.min(axis=0), places.max(axis=0)])
        return Detections(box[None], scores.mean()[None], np.zeros(1, np.intp), points[None])


def _middle_of_first_run(flags: Array) -> Array:
    has_ended = np.cumsum(np.cumsum(flags, axis=1).astype(bool) & ~flags, axis=1) > 0
    return np.asarray(flags.argmax(axis=1) + ((flags & ~has_ended).sum(axis=1) - 1) / 2)
