"""Layer and RMS normalizations over the channels, in steps that each survive 8 bits.

A variance spans the square of the range of the tokens' sizes, so the small ones round to 0. Where
sizes differ, the tokens are first divided by their mean magnitude. Whatever error that has, the
true normalization after it removes.
"""

from dataclasses import dataclass

import numpy as np

from neutronkit.graph import Array, Graph, Links, Op, Tensor
from neutronkit.quantizer.transformers.draft import Draft, scaled
from neutronkit.quantizer.transformers.sums import Sum

_EVEN = 1.6  # tokens whose sizes differ by less need no first step
_SCALE_FIRST = 2.0  # from this spread on, the addends are scaled before they are added
_NEGLIGIBLE = 1e-5  # epsilon, as a share of the least variance
_HEADROOM = 1.4  # for tokens that calibration did not see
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
    rsqrt = links.made_by(root, "RSQRT")
    add = rsqrt and links.made_by(rsqrt.inputs[0], "ADD")
    if not (rsqrt and add and add.inputs[1].is_constant and add.inputs[1].size == 1):
        return None
    variance = _channel_mean(links, add.inputs[0])
    square = variance and links.made_by(variance.inputs[0], "MUL", "SQUARE", "SQUARED_DIFFERENCE")
    if not (variance and square):
        return None
    ops, epsilon = {product, rsqrt, add, variance, square}, float(add.inputs[1].value.flat[0])
    centring = links.made_by(deviation, "SUB")
    mean = centring and _channel_mean(links, centring.inputs[1])
    is_square = square.kind != "SQUARED_DIFFERENCE" and len(set(square.inputs)) == 1
    if centring and mean and mean.inputs[0] is centring.inputs[0]:
        # Keras takes the mean away twice: for the variance, and for the result.
        squared = links.made_by(square.inputs[0], "SUB") if is_square else square
        if squared and squared.kind != "MUL" and squared.inputs == centring.inputs:
            whole = frozenset({*ops, centring, squared, mean})
            return Norm(mean.inputs[0], product.output, True, epsilon, whole)
    elif is_square and square.inputs[0] is deviation:
        return Norm(deviation, product.output, False, epsilon, frozenset(ops))
    return None


def _channel_mean(links: Links, tensor: Tensor) -> Op | None:
    mean = links.made_by(tensor, "MEAN")
    if mean is None or mean.inputs[0].shape[-1:] <= (1,):
        return None
    return mean if tensor.shape == (*mean.inputs[0].shape[:-1], 1) else None


def normalize(d: Draft, norm: Norm, stream: Sum, sizes: Array) -> Tensor:
    """Divide centred tokens by their root mean square. `sizes` are those in the samples."""
    x, sizes = stream.rounded(d), sizes * stream.scale_in_samples
    scales = [] if stream.scale is None else [d.reshape(stream.scale, (*x.shape[:-1], 1))]
    if sizes.max() > _EVEN * sizes.min():
        magnitude = mean_magnitude(d, x if stream.error is None else stream.parts[0])
        floor = 0.1 * float(sizes.min()) + _TINY  # a token may be all zeros
        padded = d.pinned(d.apply("ADD", magnitude, floor), d.pins[magnitude])
        root = d.unclipped(d.apply("RSQRT", padded), _HEADROOM**0.5)
        scales.append(d.unclipped(d.apply("MUL", root, root), _HEADROOM))
        if stream.error is None and sizes.max() < _SCALE_FIRST * typical_size(sizes):
            stream = Sum(parts=(x,))
        x = stream.times(d, scales[-1]).rounded(d)
    mean = d.reduce("MEAN", d.unclipped(d.apply("MUL", x, x)))
    variance = d.apply("ADD", mean, _epsilon(d, norm, scales, sizes))
    for tensor in (mean, variance):
        d.pinned(tensor, lambda seen: scaled(seen[variance], _HEADROOM))
    return d.apply("MUL", x, d.unclipped(d.apply("RSQRT", variance), _HEADROOM))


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
