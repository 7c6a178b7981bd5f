"""A scale for each token of the residual stream, worked out as the model runs.

Trained transformers make a few tokens tens or hundreds of times larger than the rest. The stream is
only ever read through a normalization, so each token can be stored times any positive number, as
long as all that is added to it later is multiplied by the same.
"""

from dataclasses import replace

import numpy as np

from neutronkit.graph import Array, Tensor
from neutronkit.quantizer.calibrate.ranges import Range
from neutronkit.quantizer.transformers.draft import Draft
from neutronkit.quantizer.transformers.norms import mean_magnitude, typical_size
from neutronkit.quantizer.transformers.sums import Sum, times

_MIN_SPREAD = 6.0  # scaling rounds every later branch once more, which pays from this spread on
_KNEE = 1.25  # tokens up to this many times the typical size all get the same factor
_TWO_FACTOR_SPREAD = 60  # with a larger spread, the least factor would have too few steps
_MEAN_ABS = 0.8  # of a normal variable whose root mean square is 1


def with_branches_scaled(d: Draft, stream: Sum) -> Sum:
    scale = stream.scale
    branches = (x if scale is None else times(d, x, scale) for x in stream.branches)
    return replace(stream, branches=(), parts=(*branches, *stream.parts))


def with_token_scales(d: Draft, stream: Sum, sizes: Array) -> Sum:
    """With its large tokens brought down to the others' size, if it has any."""
    sizes = sizes * stream.scale_in_samples
    typical = typical_size(sizes)
    if not sizes.max() > _MIN_SPREAD * typical > 0:
        return stream
    for branch in stream.branches:
        if branch not in d.pins and not branch.is_constant:
            d.unclipped(branch)  # its large tokens must reach their factors whole
    rough = with_branches_scaled(d, stream).rounded(d)
    knee = _KNEE * _MEAN_ABS * typical
    factors = _factors(d, rough, knee, two_steps=sizes.max() > _TWO_FACTOR_SPREAD * typical)
    if len(factors) > 1:
        stream = with_branches_scaled(d, stream)  # the product of all may round to 0
    for factor in factors:
        scale = factor if stream.scale is None else times(d, stream.scale, factor)
        stream = replace(stream.times(d, factor), scale=scale)
    after = stream.scale_in_samples / np.maximum(_MEAN_ABS * sizes, knee)
    return replace(stream, scale_in_samples=after)


def _factors(d: Draft, x: Tensor, knee: float, two_steps: bool) -> list[Tensor]:
    """Their product is the reciprocal of each token's mean magnitude, or at most of `knee`."""
    magnitude = mean_magnitude(d, d.unclipped(x))
    limited = d.pinned(d.apply("MAXIMUM", magnitude, knee), d.pins[magnitude])
    root = d.pinned(d.apply("RSQRT", limited), Range(0.0, knee**-0.5))
    if two_steps:
        return [root, root]
    return [d.pinned(d.apply("MUL", root, root), Range(0.0, 1 / knee))]
