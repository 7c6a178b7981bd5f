"""Tensors of any rank as the four axes that jobs have: batch, rows, columns and channels."""

import itertools
import math
from collections.abc import Iterator, Sequence

from neutronkit.compiler.layers import SAME, WHOLE, Operand, View
from neutronkit.compiler.lower.context import Context
from neutronkit.graph import Shape, Tensor

ALL_CHANNELS = (*SAME[:3], None)
"""The reaches of an operand whose last axis a tile needs in full."""


def four_axes(shape: Sequence[int]) -> Shape:
    """Fit a shape into four axes: the last stays the channels, and rows are filled next."""
    *outer, channels = shape or (1,)
    if len(outer) < 2:
        return (1, math.prod(outer), 1, channels)
    return (outer[0], outer[1], math.prod(outer[2:]), channels)


def image(tensor: Tensor) -> View:
    return View.of(tensor, four_axes(tensor.shape))


def whole(tensor: Tensor) -> Operand:
    """An operand that every tile needs in full, such as a table."""
    return Operand(View.of(tensor, (1,) * (4 - tensor.rank) + tensor.shape), WHOLE)


def following(view: View, shape: Shape) -> Operand:
    """An operand that follows its layer on the axes where the two have the same size."""
    pairs = zip(SAME, view.shape, shape, strict=True)
    return Operand(view, tuple(reach if own == size else None for reach, own, size in pairs))


def merge_axes(full: Shape, *others: Shape) -> list[Shape]:
    """The same shapes with the fewest axes. Each of `others` has, on each axis, `full`'s size or 1.

    Neighbouring axes merge if every shape treats them alike.
    """
    columns = [sizes for sizes in zip(full, *others, strict=True) if sizes[0] != 1]
    runs = itertools.groupby(columns, lambda sizes: [size == 1 for size in sizes])
    merged = [[math.prod(sizes) for sizes in zip(*run, strict=True)] for _, run in runs]
    return [tuple(sizes[index] for sizes in merged) for index in range(1 + len(others))]


def with_rank(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + shape


def stretched(c: Context, tensor: Tensor, own: Shape, full: Shape) -> Tensor:
    """Broadcast `tensor`, read with the shape `own`, to the shape `full`."""
    if own == full:
        return tensor
    strides = View.of(tensor, own).strides
    repeated = tuple(stride * (size != 1) for size, stride in zip(own, strides, strict=True))
    return c.gather(View(tensor, full, repeated), "broadcast")


def broadcast(c: Context, inputs: Sequence[Tensor], y: Tensor) -> tuple[list[Operand], Operand]:
    """The operands of an elementwise job."""
    shapes = [y.shape, *(with_rank(x.shape, y.rank) for x in inputs)]
    if y.rank > 4 and any(shape != y.shape for shape in shapes):
        shapes = merge_axes(*shapes)
        if len(shapes[0]) > 4:
            inputs = [
                stretched(c, *pair, shapes[0]) for pair in zip(inputs, shapes[1:], strict=True)
            ]
            shapes = [shapes[0]] * len(shapes)
    full, *own = map(four_axes, shapes)
    views = [View.of(x, shape) for x, shape in zip(inputs, own, strict=True)]
    return [following(view, full) for view in views], Operand(View.of(y, full))


def pieces(size: int, count: int, multiple: int = 1) -> Iterator[tuple[int, int]]:
    """The start and length of about `count` near-equal parts of an axis, and of at least two."""
    step = -(-size // max(count, 2))
    step = step // multiple * multiple or step
    for start in range(0, size, step):
        yield start, min(step, size - start)


def parts_needed(nbytes: int, budget: int) -> int:
    return -(-nbytes // max(budget, 1))
