"""Finding instance and group normalizations: those that average over positions."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from neutronkit.graph import Array, Graph, Links, Op, Shape, Tensor
from neutronkit.quantizer.calibrate.ranges import Ranges
from neutronkit.quantizer.patterns.arithmetic import Affine, as_affine, exponent

_NEGLIGIBLE = 0.01


@dataclass(frozen=True, eq=False)
class SpatialNorm:
    """`product` gives deviation / sqrt(gain * mean(deviation ** 2) + epsilon)."""

    product: Op
    deviation: Tensor
    axes: tuple[int, ...]
    gain: float
    epsilon: Array
    """One number, or one for each channel."""
    variance: Tensor
    """The original's mean of squares, which the profile has measured."""
    centring: Op | None
    """The SUB that takes the mean away, if that is over the same axes."""


def find_spatial_norms(graph: Graph, ranges: Ranges) -> Iterator[SpatialNorm]:
    links = Links(graph)
    for op in graph.ops:
        if op.kind not in ("MUL", "DIV") or not all(t in ranges for t in (*op.inputs, op.output)):
            continue
        for deviation, scale in (op.inputs, op.inputs[::-1])[: 2 if op.kind == "MUL" else 1]:
            if deviation.shape == op.output.shape and (
                norm := _norm(links, op, deviation, scale, ranges)
            ):
                yield norm


def _norm(
    links: Links, product: Op, deviation: Tensor, scale: Tensor, ranges: Ranges
) -> SpatialNorm | None:
    outer = _affine_chain(links, scale)
    root = links.producer(outer.source)
    if root is None or exponent(root) != (-0.5 if product.kind == "MUL" else 0.5):
        return None
    total, offsets = root.inputs[0], np.zeros(())
    add = links.made_by(total, "ADD")
    if add and add.inputs[1].is_constant and add.inputs[1].shape == deviation.shape[-1:]:
        total, offsets = add.inputs[0], add.inputs[1].value
    inner = _affine_chain(links, total)
    if outer.gain != 1 or inner.gain <= 0 or (offsets + inner.offset).min() < 0:
        return None
    mean = _mean_of_squares(links, inner.source, deviation)
    axes = _axes(mean) if mean else ()
    if not mean or axes in ((), (deviation.rank - 1,)) or scale.shape != mean.output.shape:
        return None
    # Some add epsilon to the root. That is the same wherever INT8 can see the deviation.
    least = max(math.sqrt(max(ranges[inner.source].low, 0)), ranges[deviation].width / 255)
    if outer.offset and (product.kind == "MUL" or abs(outer.offset) > _NEGLIGIBLE * least):
        return None
    centring = _centring(links, deviation, scale.shape)
    epsilon = np.asarray(offsets + inner.offset + outer.offset**2, np.float64)
    return SpatialNorm(product, deviation, axes, inner.gain, epsilon, inner.source, centring)


def _centring(links: Links, deviation: Tensor, shape: Shape) -> Op | None:
    op = links.made_by(deviation, "SUB")
    if op is None or op.activation != "NONE" or op.inputs[1].shape != shape:
        return None
    mean = links.made_by(op.inputs[1], "MEAN")
    return op if mean and mean.inputs[0] is op.inputs[0] else None


def _affine_chain(links: Links, tensor: Tensor) -> Affine:
    """A tensor in terms of the one before all its scalar arithmetic."""
    whole = Affine(tensor, 1.0, 0.0)
    while (op := links.producer(whole.source)) and (step := as_affine(op)):
        whole = Affine(step.source, whole.gain * step.gain, whole.gain * step.offset + whole.offset)
    return whole


def _mean_of_squares(links: Links, variance: Tensor, deviation: Tensor) -> Op | None:
    """The MEAN, if the variance is mean(d * d), or mean(x * x) - m * m where d is x - m."""

    def squared(tensor: Tensor) -> list[Tensor]:
        op = links.producer(tensor)
        if op and op.kind == "SQUARED_DIFFERENCE":
            return op.inputs
        return op.inputs[:1] if op and exponent(op) == 2 else []

    centring = links.made_by(deviation, "SUB")
    parts = centring.inputs if centring else [deviation]
    if mean := links.made_by(variance, "MEAN"):
        return mean if squared(mean.inputs[0]) in ([deviation], parts) else None
    clamp = links.made_by(variance, "RELU")
    moments = links.made_by(clamp.inputs[0] if clamp else variance, "SUB")
    if not (moments and centring and (mean := links.made_by(moments.inputs[0], "MEAN"))):
        return None
    centre = links.made_by(parts[1], "MEAN")
    is_centre = centre and centre.inputs[0] is parts[0] and parts[1].shape == variance.shape
    return (
        mean
        if is_centre and squared(mean.inputs[0]) + squared(moments.inputs[1]) == parts
        else None
    )


def _axes(mean: Op) -> tuple[int, ...]:
    """Those that it averages over, if it keeps them."""
    before, after = mean.inputs[0].shape, mean.output.shape
    if len(before) != len(after):
        return ()
    return tuple(axis for axis, size in enumerate(before) if size != after[axis])
