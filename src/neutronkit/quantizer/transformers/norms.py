"""Layer and RMS normalizations over the channels, in steps that each survive 8 bits.

A variance spans the square of the range of the tokens' sizes, so the small ones round to 0. Where
sizes differ, the tokens are first divided by their mean magnitude. Whatever error that has, the
true normalization after it removes.
"""

from dataclasses import dataclass

import numpy as np

from neutronkit.graph import Array, Graph, Links, Op, Tensor, kinds
from neutronkit.quantizer.calibrate.ranges import EVERYTHING, Range
from neutronkit.quantizer.transformers.draft import Draft, scaled
from neutronkit.quantizer.transformers.sums import Sum

_EVEN = 1.6  # tokens whose sizes differ by less need no first step
_SCALE_FIRST = 2.0  # from this spread on, the addends are scaled before they are added
_NEGLIGIBLE = 1e-5  # epsilon, as a share of the least variance
_HEADROOM = 1.4  # for tokens that calibration did not see
_ZERO = 1e-4  # of the largest token's size
_MOST_GAIN = 2.0  # after the first step, only a token of zeros asks for more
_TINY = 1e-12


@dataclass(frozen=True)
class Norm:
    input: Tensor
    output: Tensor
    """Before the learned scale and shift."""
    centres: bool
    epsilon: float
    ops: frozenset[Op]


def find_norms(graph: Graph) -> list[Norm]:
    """In the optimizer's spelling: d = x - mean(x), and d * rsqrt(mean(d * d) + epsilon)."""
    links = Links(graph)
    return [
        norm
        for op in graph.ops
        if op.kind == "MUL" and op.activation == "NONE" and op.output.dtype == np.float32
        for deviation, root in (op.inputs, op.inputs[::-1])
        if (norm := _norm(links, op, deviation, root))
    ]


def _norm(links: Links, product: Op, deviation: Tensor, root: Tensor) -> Norm | None:
    ops = {product}

    def origin(tensor: Tensor) -> Tensor:
        while reshape := links.made_by(tensor, *kinds.RESHAPES):
            ops.add(reshape)
            tensor = reshape.inputs[0]
        return tensor

    def step(tensor: Tensor, *wanted: str) -> Op | None:
        op = links.made_by(origin(tensor), *wanted)
        ops.update([op] if op else [])
        return op

    def channel_mean(tensor: Tensor) -> Op | None:
        mean = step(tensor, "MEAN")
        return mean if mean and _is_per_token(mean, deviation) else None

    if deviation.shape[-1:] <= (1,) or root.shape != (*deviation.shape[:-1], 1):
        return None
    rsqrt = step(root, "RSQRT")
    add = rsqrt and step(rsqrt.inputs[0], "ADD")
    if not (add and add.inputs[1].is_constant and add.inputs[1].size == 1):
        return None
    variance = channel_mean(add.inputs[0])
    square = variance and step(variance.inputs[0], "MUL", "SQUARE", "SQUARED_DIFFERENCE")
    if not square:
        return None
    epsilon = float(add.inputs[1].value.flat[0])
    is_square = square.kind != "SQUARED_DIFFERENCE" and len(set(square.inputs)) == 1
    centring = links.made_by(deviation, "SUB")
    mean = centring and channel_mean(centring.inputs[1])
    if centring and mean and mean.inputs[0] is centring.inputs[0]:
        # Keras takes the mean away twice: for the variance, and for the result.
        squared = step(square.inputs[0], "SUB") if is_square else square
        if squared and squared.kind != "MUL" and squared.inputs == centring.inputs:
            whole = frozenset({*ops, centring})
            return Norm(mean.inputs[0], product.output, True, epsilon, whole)
    elif is_square:
        whole = frozenset(ops)  # the reshapes before the input belong to the stream
        if origin(square.inputs[0]) is origin(deviation):
            return Norm(deviation, product.output, False, epsilon, whole)
    return None


def _is_per_token(mean: Op, x: Tensor) -> bool:
    source, width = mean.inputs[0], x.shape[-1]
    is_last = source.rank - 1 in {axis % source.rank for axis in mean.inputs[1].ints()}
    return is_last and source.shape[-1] == width and mean.output.size * width == x.size


def normalize(d: Draft, norm: Norm, stream: Sum, sizes: Array) -> Tensor:
    """Divide centred tokens by their root mean square. `sizes` are those in the samples."""
    x, sizes = stream.rounded(d), sizes * stream.scale_in_samples
    scales = [] if stream.scale is None else [d.reshape(stream.scale, (*x.shape[:-1], 1))]
    useful = EVERYTHING
    if sizes.max() > _EVEN * sizes.min():
        # A token may be all zeros, as padding often is. Then any factor will do.
        least = float(sizes[sizes > _ZERO * sizes.max()].min())
        floor = max(least / 2, norm.epsilon**0.5 * float(np.max(stream.scale_in_samples)))
        magnitude = mean_magnitude(d, x if stream.error is None else stream.parts[0])
        limited = d.pinned(d.apply("MAXIMUM", magnitude, floor), d.pins[magnitude])
        root = d.pinned(d.apply("RSQRT", limited), Range(0.0, floor**-0.5))
        scales.append(d.pinned(d.apply("MUL", root, root), Range(0.0, 1 / floor)))
        useful = Range(0.0, _MOST_GAIN)
        if stream.error is None and sizes.max() < _SCALE_FIRST * typical_size(sizes):
            stream = Sum(parts=(x,))
        x = stream.times(d, scales[-1]).rounded(d)
    mean = d.reduce("MEAN", d.unclipped(d.apply("MUL", x, x)))
    variance = d.apply("ADD", mean, _epsilon(d, norm, scales, sizes))
    for tensor in (mean, variance):
        d.pinned(tensor, lambda seen: scaled(seen[variance], _HEADROOM))
    factor = d.apply("RSQRT", variance)
    d.pinned(factor, lambda seen: scaled(seen[factor], _HEADROOM).within(useful))
    return d.apply("MUL", x, factor)


def typical_size(sizes: Array) -> float:
    """Not the median, as padding may make the large tokens the majority."""
    return float(np.quantile(sizes, 0.25))


def mean_magnitude(d: Draft, x: Tensor) -> Tensor:
    return d.unclipped(d.reduce("MEAN", d.unclipped(d.apply("ABS", x))), 1.1)


def _epsilon(d: Draft, norm: Norm, scales: list[Tensor], sizes: Array) -> Tensor | float:
    """It must be scaled as the variance is."""
    if not scales:
        return norm.epsilon
    if len(scales) == 1 and norm.epsilon < _NEGLIGIBLE * sizes.min() ** 2:
        return _TINY
    scale = scales[0] if len(scales) == 1 else d.unclipped(d.apply("MUL", *scales))
    return d.unclipped(d.apply("MUL", d.unclipped(d.apply("MUL", scale, scale)), norm.epsilon))
