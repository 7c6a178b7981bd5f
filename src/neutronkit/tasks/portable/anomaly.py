"""Reading an anomaly detector: one score, and whether it raises an alarm."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from neutronkit.frontends.image import Placement

from .decoder import OneOutput
from .detector import Thresholds
from .fields import Tensors
from .results import Result


@dataclass(frozen=True, eq=False)
class Anomaly(Result):
    score: float
    threshold: float | None

    @property
    def is_anomaly(self) -> bool | None:
        return None if self.threshold is None else self.score > self.threshold

    def to_json(self, names: Sequence[str]) -> dict[str, Any]:
        return {"score": self.score, "threshold": self.threshold, "anomaly": self.is_anomaly}

    def describe(self, names: Sequence[str]) -> str:
        if self.threshold is None:
            return f"anomaly score {self.score:.4g}"
        state = "anomaly" if self.is_anomaly else "normal"
        return f"{state}: score {self.score:.4g}, threshold {self.threshold:.4g}"


@dataclass(frozen=True)
class AnomalyScorer(OneOutput):
    kind = "anomaly"
    gives = Anomaly

    reconstructs: bool
    """Whether the score is the mean squared difference from the input, or the largest value."""
    threshold: float | None = None

    def decode(self, tensors: Tensors, placement: Placement, thresholds: Thresholds) -> Anomaly:
        values = np.ravel(tensors.real(self.output)).astype(np.float64)
        if self.reconstructs:
            return Anomaly(
                float(np.square(values - np.ravel(tensors.inputs[0])).mean()), self.threshold
            )
        return Anomaly(float(values.max()), self.threshold)
