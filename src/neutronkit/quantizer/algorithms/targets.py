"""What the float model's layers compute at the positions that matter, kept for fitting them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from neutronkit.datasets.media.spool import Spool
from neutronkit.graph import Array, Op
from neutronkit.graph.ops import operands
from neutronkit.quantizer.algorithms.matrices import groups, positions, weight_matrices
from neutronkit.quantizer.calibrate.profiler import coprime_stride
from neutronkit.quantizer.calibrate.scan import Values

_POSITIONS = 12288
_WIDTH = 256  # a layer that reads more values at each position gets fewer positions
_MOST_INPUTS = 1 << 25  # values that one layer reads at all its positions
_MOST_TARGETS = 1 << 25  # in all layers, unless the model has even more weights
_EVEN_SHARE = 0.2  # of the weight is spread over all positions alike


@dataclass(frozen=True, eq=False)
class Targets:
    """One layer in one sample."""

    places: Array
    """Some of its output positions."""
    weights: Array
    """How much each of them counts."""
    values: Callable[[], Array]
    """Its output there, as [place, channel]."""
    slopes: Callable[[], Array]
    """The size of the gradient there, beside that of the other channels."""
    input_power: Array
    """The mean square of each input channel."""

    @staticmethod
    def of(
        op: Op, values: Values, gradient: Array, count: int, rng: np.random.Generator
    ) -> Targets:
        rows = gradient.reshape(positions(op), -1)
        with np.errstate(over="ignore"):
            energies = np.nan_to_num(np.einsum("ij,ij->i", rows, rows), posinf=0).astype(np.float64)
        # One random gradient is a noisy guide, so it counts by its size and not by its square.
        weights = np.sqrt(energies)
        weights = weights + _EVEN_SHARE * weights.mean() + 1e-30
        places, weights = _priority_sample(weights, count, rng)
        source = values[operands.data(op)]
        inputs = source.reshape(-1, source.shape[-1])
        with np.errstate(all="ignore"):
            power = np.square(inputs[:: coprime_stride(len(inputs), 64)]).mean(0)
        output = values[op.output].reshape(len(rows), -1)
        slopes = np.nan_to_num(np.abs(rows[places]), posinf=0)
        slopes /= slopes.mean(1, keepdims=True) + 1e-30
        return Targets(places, weights, output[places].view, slopes.astype(np.float16).view, power)

    def stored(self, sample_weight: float, spool: Spool) -> Targets:
        """With its large arrays out of memory."""
        values, slopes = (spool.put_away(part()) for part in (self.values, self.slopes))
        weights = self.weights * np.sqrt(sample_weight)
        return replace(self, weights=weights, values=values, slopes=slopes)


def _priority_sample(weights: Array, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Distinct places, with weights that stand for all (Duffield, Lund and Thorup, 2007)."""
    if count >= len(weights):
        return np.arange(len(weights)), weights
    priorities = weights / (1 - rng.random(len(weights)))
    order = np.argpartition(-priorities, count)
    places = np.sort(order[:count])
    return places, np.maximum(weights[places], priorities[order[count]])


def places_per_sample(layers: list[Op], samples: int) -> dict[Op, int]:
    """For each layer with weights, at how many positions of a sample it is fitted."""

    def wanted(op: Op) -> int:
        columns = weight_matrices(op).shape[2]
        width = groups(op) * columns
        # A covariance needs a few positions for each column, however wide the layer is.
        total = max(_POSITIONS * _WIDTH // max(_WIDTH, width), min(_POSITIONS // 3, 4 * columns))
        return min(total, _MOST_INPUTS // width, samples * positions(op))

    totals = {op: wanted(op) for op in layers}
    room = max(_MOST_TARGETS, 2 * sum(operands.weights(op).size for op in totals))
    share = min(1, room / (sum(n * op.output.shape[-1] for op, n in totals.items()) or 1))
    return {op: max(1, int(np.ceil(share * total / samples))) for op, total in totals.items()}
