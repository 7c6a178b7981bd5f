"""The quantization error of each layer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from neutronkit.graph import Graph, Tensor
from neutronkit.targets.rules.operands import WEIGHTED

if TYPE_CHECKING:
    from neutronkit.evaluation.results import LayerLoss


@dataclass(frozen=True)
class Noise:
    name: str
    type: str
    own_db: float
    total_db: float | None = None
    share: float | None = None
    is_estimate: bool = False

    @property
    def amplitude(self) -> float:
        """Of the layer's own noise, where its signal has 1."""
        return math.pow(10, -max(self.own_db, 0) / 20)


def measured_noise(layers: Sequence["LayerLoss"]) -> list[Noise]:
    return [
        Noise(
            layer.name,
            layer.type,
            layer.own_sqnr_db,
            layer.sqnr_db,
            layer.share,
            layer.share_is_estimate,
        )
        for layer in sorted(layers, key=lambda layer: layer.position)
    ]


def weight_noise(graph: Graph) -> list[Noise]:
    """What can be told without the float model: how finely each layer's weights are stored."""
    weighted = (op for op in graph.ops if op.kind in WEIGHTED)
    rated = ((op, _rounding_sqnr(op.input(1))) for op in weighted)
    return [Noise(op.name, op.kind, sqnr) for op, sqnr in rated if sqnr is not None]


def _rounding_sqnr(weights: Tensor) -> float | None:
    if weights.quant is None or weights.data is None or weights.dtype.kind not in "iu":
        return None
    signal = np.square(weights.quant.dequantize(weights.data), dtype=np.float64).mean()
    noise = np.square(weights.quant.scales).mean() / 12  # of an error that is uniform over a step
    return 10 * math.log10(signal / noise) if signal > 0 and noise > 0 else None
