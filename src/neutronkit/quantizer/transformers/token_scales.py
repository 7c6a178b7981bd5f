"""A scale for each token of the residual stream, worked out as the model runs.

Trained transformers make a few tokens tens or hundreds of times larger than the rest. The stream is
only ever read through a normalization, so each token can be stored times any positive number, as
long as all that is added to it later is multiplied by the same.
"""

from dataclasses import dataclass

import numpy as np

from neutronkit.graph import Array, Tensor
from neutronkit.quantizer.calibrate.ranges import Range
from neutronkit.quantizer.transformers.draft import Draft
from neutronkit.quantizer.transformers.norms import mean_magnitude

_UNEVEN = 2.2  # scaling rounds the stream once more, which pays from this spread on
_TYPICAL = 0.25  # the quantile of the sizes; padding may make large tokens the majority
_KNEE = 1.25  # tokens up to this many times the typical size are all scaled alike
_TWO_STEPS = 60.0  # a larger spread would leave the smallest factor too few steps
_MAGNITUDE = 0.8  # of a normal variable whose root mean square is 1


@dataclass(frozen=True)
class TokenScale:
    tensor: Tensor
    in_samples: Array
    """About what it is for each token that was measured."""


def shrinking_factors(d: Draft, rough: Tensor, sizes: Array) -> tuple[list[Tensor], Array] | None:
    """Factors that bring large tokens down to the others' size, if they are worth having.

    `rough` is the stream without them. The array is their product for the measured tokens.
    """
    typical = float(np.quantile(sizes, _TYPICAL))
    if not sizes.max() > _UNEVEN * typical > 0:
        return None
    knee = _KNEE * _MAGNITUDE * typical
    magnitude = mean_magnitude(d, d.unclipped(rough))
    limited = d.pinned(d.apply("MAXIMUM", magnitude, knee), d.pins[magnitude])
    root = d.pinned(d.apply("RSQRT", limited), Range(0.0, knee**-0.5))
    product = 1 / np.maximum(_MAGNITUDE * sizes, knee)
    if sizes.max() > _TWO_STEPS * typical:
        return [root, root], product
    return [d.pinned(d.apply("MUL", root, root), Range(0.0, 1 / knee))], product


def times(d: Draft, x: Tensor, factors: list[Tensor]) -> Tensor:
    """`x` with each token scaled. What must not be clipped before must not be after."""
    for factor in factors:
        product = d.apply("MUL", x, d.reshape(factor, (*x.shape[:-1], 1)))
        x = d.unclipped(product) if x in d.pins else product
    return x
