"""What the rewrites need to know of the samples, from one pass of the float model."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from neutronkit.datasets import Dataset
from neutronkit.evaluation.probe import Probe
from neutronkit.graph import Array, Model, Tensor
from neutronkit.progress import track
from neutronkit.quantizer.float_model import computed
from neutronkit.quantizer.patterns.norms import Norm
from neutronkit.quantizer.transformers.attention import Attention, Operand, matrices


@dataclass(frozen=True)
class Measurements:
    extremes: dict[Tensor, tuple[Array, Array]]
    """The least and the greatest value of each channel."""
    sizes: dict[Tensor, Array]
    """For what a norm reads: each token's root mean square, sample after sample."""
    moments: dict[tuple[Tensor, bool], tuple[Array, Array]]
    """For an operand of attention: the first and second moments of each matrix of its batch."""

    def moments_of(self, operand: Operand, chosen: Array) -> tuple[Array, Array]:
        first, second = self.moments[operand.tensor, operand.flipped]
        return first[chosen.ravel()].mean(0), second[chosen.ravel()].mean(0)


def measure(
    model: Model,
    samples: Dataset,
    attention: Sequence[Attention],
    norms: Sequence[Norm],
    by_channel: Sequence[Tensor],
) -> Measurements:
    addends = [x.tensor for a in attention for x in a.addends if x.hides_where is None]
    channels = dict.fromkeys(t for t in (*by_channel, *addends) if not t.is_constant)
    centres = {norm.input: norm.centres for norm in norms}
    operands: dict[Tensor, dict[bool, Attention]] = defaultdict(dict)
    for a in attention:
        for operand in (a.queries, a.keys, a.values):
            operands[operand.tensor][operand.flipped] = a
    constants = [(tensor, tensor.value) for tensor in operands if tensor.is_constant]
    probe = Probe(model, computed(list({**channels, **centres, **operands})))
    found, sizes = Measurements({}, {}, {}), defaultdict(list)
    for sample in track(samples, "Measuring tokens and heads"):
        for tensor, value in chain(constants, probe.run(sample.arrays)):
            rows = value.reshape(-1, value.shape[-1] if value.ndim else 1)
            if tensor in channels:
                lows, highs = found.extremes.get(tensor, (np.inf, -np.inf))
                found.extremes[tensor] = np.fmin(lows, rows.min(0)), np.fmax(highs, rows.max(0))
            if tensor in centres:
                sizes[tensor].append(np.sqrt(rows.var(1) if centres[tensor] else (rows**2).mean(1)))
            for flipped, a in operands.get(tensor, {}).items():
                x = matrices(value, flipped, a.batch)
                first, second = found.moments.get((tensor, flipped), (0.0, 0.0))
                products = (x.swapaxes(1, 2) @ x).astype(np.float64)
                found.moments[tensor, flipped] = (
                    first + x.mean(1, np.float64) / len(samples),
                    second + products / (x.shape[1] * len(samples)),
                )
    found.sizes.update({tensor: np.concatenate(parts) for tensor, parts in sizes.items()})
    return found
