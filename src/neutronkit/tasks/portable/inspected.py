"""Detections, each with what a second model made of its crop."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .crops import Crop
from .drawing import Canvas, color_of
from .results import Detections, Result


@dataclass(frozen=True, eq=False)
class Inspected(Detections):
    then: Sequence[Result] = ()
    """Boxes and key points are in the photo's pixels. A mask or a picture covers the crop."""
    crops: Sequence[Crop] = ()
    then_names: Sequence[str] = ()

    def to_json(self, names: Sequence[str]) -> dict[str, Any]:
        found = super().to_json(names)
        for entry, result, crop in zip(found["detections"], self.then, self.crops, strict=True):
            entry["then"] = result.to_json(self.then_names)
            entry["crop"] = np.round(crop.corners, 2).tolist()
        return found

    def describe(self, names: Sequence[str]) -> str:
        answers = "; ".join(self.then[at].describe(self.then_names) for at in self._as_read())
        return super().describe(names) + (answers and f": {answers}")

    def draw(self, canvas: Canvas, names: Sequence[str]) -> None:
        for box, result in zip(np.nan_to_num(self.boxes), self.then, strict=True):
            if isinstance(result, Detections):
                replace(result, masks=None).draw(canvas, self.then_names)
            else:
                line = canvas.label("", box[0], box[1], color_of(1))  # the class's tag goes here
                canvas.label(result.describe(self.then_names), box[0], box[1] - line, color_of(1))
        super().draw(canvas, names)

    def _as_read(self) -> list[int]:
        """Row after row, and from left to right in each."""
        middles, rows, bottom = self.boxes[:, 1::2].mean(axis=1), {}, -np.inf
        for at in np.argsort(middles).tolist():
            bottom = bottom if middles[at] <= bottom else self.boxes[at, 3]
            rows[at] = bottom
        return sorted(rows, key=lambda at: (rows[at], self.boxes[at, 0]))
