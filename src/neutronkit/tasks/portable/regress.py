"""Reading a model that gives numbers in the user's own units."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from neutronkit.frontends.image import Placement

from .decoder import Decoder
from .detector import Thresholds
from .fields import Tensors
from .results import Array, Result

_SHOWN = 8


@dataclass(frozen=True, eq=False)
class Numbers(Result):
    values: Array

    def to_json(self, names: Sequence[str]) -> dict[str, Any]:
        return {"values": self.values.tolist()}

    def describe(self, names: Sequence[str]) -> str:
        labels = names if len(names) == len(self.values) else [""] * len(self.values)
        parts = [f"{name} {x:.5g}".strip() for name, x in zip(labels, self.values, strict=True)]
        return ", ".join(parts[:_SHOWN] + ["..."] * (len(parts) > _SHOWN))


@dataclass(frozen=True)
class Regressor(Decoder):
    """All the outputs, end to end."""

    kind = "regressor"
    gives = Numbers

    scores: tuple[int, ...] = ()
    """The outputs that come from a sigmoid or a softmax."""

    def decode(self, tensors: Tensors, placement: Placement, thresholds: Thresholds) -> Numbers:
        return Numbers(np.concatenate([np.ravel(output) for output in tensors.all_real()]))
