"""Layer and RMS normalizations over the channels, in steps that each survive 8 bits.

A variance spans the square of the range of the tokens' sizes, so the small ones round to 0. Where
sizes differ, the tokens are first divided by their mean magnitude. Whatever error that has, the
true normalization after it removes.
"""

import numpy as np

from neutronkit.graph import Array, Graph, Tensor
from neutronkit.quantizer.calibrate.ranges import EVERYTHING, Range
from neutronkit.quantizer.patterns.norms import Norm, find_norms
from neutronkit.quantizer.transformers.draft import Draft, scaled
from neutronkit.quantizer.transformers.sums import Sum

_EVEN_SPREAD = 1.6  # tokens whose sizes differ by less need no first step
_SCALE_FIRST = 2.0  # from this spread on, the addends are scaled before they are added
_NEGLIGIBLE = 1e-5  # epsilon, as a share of the least variance
_HEADROOM = 1.4  # for tokens that calibration did not see
_ALL_ZERO = 1e-4  # of the largest token's size
_MAX_GAIN = 2.0  # after the first step, only a token of zeros asks for more
_TINY = 1e-12
PEAKED = 8.0
"""If a norm's output reaches this, one step of the squares is a quarter of their mean."""
_SMALL = 3.0  # root mean squares
_SIZE_AFTER_FIRST_STEP = 1.25  # the root mean square of normal values whose mean magnitude is 1


def find_token_norms(graph: Graph) -> list[Norm]:
    """Those that divide each token by its own root mean square."""
    return [
        norm
        for norm in find_norms(graph)
        if norm.is_over_channels and norm.product.activation == "NONE"
        if (norm.gain, norm.epsilon.size, norm.power, norm.root_offset) == (1, 1, 0.5, 0)
        if norm.output.dtype == np.float32
    ]


def normalize(d: Draft, norm: Norm, stream: Sum, sizes: Array, is_peaked: bool) -> Tensor:
    """Divide centred tokens by their root mean square. `sizes` are those in the samples."""
    x, sizes = stream.rounded(d), sizes * stream.scale_in_samples
    scales = [] if stream.scale is None else [d.reshape(stream.scale, (*x.shape[:-1], 1))]
    useful, size = EVERYTHING, float(sizes.max())
    if sizes.max() > _EVEN_SPREAD * sizes.min():
        # A token may be all zeros, as padding often is. Then any factor will do.
        least = float(sizes[sizes > _ALL_ZERO * sizes.max()].min())
        floor = max(least / 2, norm.epsilon.item() ** 0.5 * float(np.max(stream.scale_in_samples)))
        magnitude = mean_magnitude(d, x if stream.error is None else stream.parts[0])
        limited = d.pinned(d.apply("MAXIMUM", magnitude, floor), d.pins[magnitude])
        root = d.pinned(d.apply("RSQRT", limited), Range(0.0, floor**-0.5))
        scales.append(d.pinned(d.apply("MUL", root, root), Range(0.0, 1 / floor)))
        useful, size = Range(0.0, _MAX_GAIN), _SIZE_AFTER_FIRST_STEP
        if stream.error is None and sizes.max() < _SCALE_FIRST * typical_size(sizes):
            stream = Sum(parts=(x,))
        x = stream.times(d, scales[-1]).rounded(d)
    mean = _mean_square(d, x, (_SMALL * size) ** 2 if is_peaked else None)
    variance = d.apply("ADD", mean, _epsilon(d, norm, scales, sizes))
    for tensor in (mean, variance):
        d.pinned(tensor, lambda seen: scaled(seen[variance], _HEADROOM))
    factor = d.apply("RSQRT", variance)
    d.pinned(factor, lambda seen: scaled(seen[factor], _HEADROOM).within(useful))
    return d.apply("MUL", x, factor)


def _mean_square(d: Draft, x: Tensor, limit: float | None) -> Tensor:
    """With a limit, the many squares below it get fine steps, and only the excess coarse ones."""
    squares = d.unclipped(d.apply("MUL", x, x))
    if limit is None:
        return d.reduce("MEAN", squares)
    below = Range(0.0, limit)
    small = d.pinned(d.apply("MINIMUM", d.pinned(d.apply("MUL", x, x), below), limit), below)
    excess = d.op("SUB", [squares, d.floats(limit)], fused_activation_function="RELU")
    means = (d.reduce("MEAN", part) for part in (small, d.unclipped(excess)))
    return d.total([d.unclipped(mean, _HEADROOM) for mean in means])


def typical_size(sizes: Array) -> float:
    """Not the median, as padding may make the large tokens the majority."""
    return float(np.quantile(sizes, 0.25))


def mean_magnitude(d: Draft, x: Tensor) -> Tensor:
    return d.unclipped(d.reduce("MEAN", d.unclipped(d.apply("ABS", x))), 1.1)


def _epsilon(d: Draft, norm: Norm, scales: list[Tensor], sizes: Array) -> Tensor | float:
    """It must be scaled as the variance is."""
    if not scales:
        return max(norm.epsilon.item(), _TINY)
    if len(scales) == 1 and norm.epsilon < _NEGLIGIBLE * sizes.min() ** 2:
        return _TINY
    scale = scales[0] if len(scales) == 1 else d.unclipped(d.apply("MUL", *scales))
    return d.unclipped(d.apply("MUL", d.unclipped(d.apply("MUL", scale, scale)), norm.epsilon))
