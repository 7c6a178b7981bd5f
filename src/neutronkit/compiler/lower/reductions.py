"""Pools, and reductions along any axes."""

import itertools
import math
from collections.abc import Callable
from functools import partial

import numpy as np

from neutronkit.compiler.layers import Operand, Slide, Tile, View, Work
from neutronkit.compiler.lower.context import Context, limits, lowers
from neutronkit.compiler.lower.fixed_point import divided, multiplier
from neutronkit.compiler.lower.layout import following, four_axes, merge_axes, parts_needed, pieces
from neutronkit.compiler.lower.windows import Taps, input_and_taps
from neutronkit.microcode import Job, Pool, Reduce, Reduction

# Narrower channel slices would make every transfer a few bytes long.
_CHANNEL_GRANULE = 16


@lowers("AVERAGE_POOL_2D", "MAX_POOL_2D")
def _pool(c: Context) -> None:
    is_max = c.op.kind == "MAX_POOL_2D"
    function = Reduction.MAXIMUM if is_max else Reduction.AVERAGE
    x, rows, columns = input_and_taps(c, limits(c.op.output)[0] if is_max else None)
    y, clamps = View.of(c.op.output), c.output_limits()
    if not all(map(_meets_image, (rows, columns), x.shape[1:3], y.shape[1:3])):
        x, rows, columns = input_and_taps(c, None)

    def by_window(c: Context, _budget: int = 0) -> None:
        for row, column in itertools.product(*map(range, y.shape[1:3])):
            window = _window(_window(View.of(x), 1, rows, row), 2, columns, column)
            make = partial(
                Reduce, function=function, divisor=math.prod(window.shape[1:3]), **clamps
            )
            _reduce(c, window, y.cut(1, row, 1).cut(2, column, 1), make)

    def job(tile: Tile) -> Job:
        return Pool(
            input=tile.inputs[0],
            output=tile.outputs[0],
            function=function,
            kernel_height=rows.kernel,
            kernel_width=columns.kernel,
            stride_y=rows.stride,
            stride_x=columns.stride,
            pad_top=rows.padding(tile, 1),
            pad_left=columns.padding(tile, 2),
            **clamps,
        )

    if y.shape[1:3] == (1, 1):
        by_window(c)
        return
    c.kernel(
        shape=y.shape,
        inputs=[Operand(View.of(x), (Slide(0), rows.reach(1), columns.reach(2), Slide(3)))],
        outputs=[Operand(y)],
        work=Work(rows.kernel * columns.kernel),
        job=job,
        smaller=c.fallback(by_window),
    )


def _meets_image(taps: Taps, size: int, outputs: int) -> bool:
    """Whether every window covers some of the image, and not only padding."""
    return taps.before < taps.kernel and (outputs - 1) * taps.stride - taps.before < size


def _window(view: View, axis: int, taps: Taps, index: int) -> View:
    start, stop = taps.reach(axis)(index, index + 1)
    start = max(start, 0)
    return view.cut(axis, start, min(stop, view.shape[axis]) - start)


@lowers("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN")
def _reduction(c: Context) -> None:
    x, y = c.op.inputs[0], c.op.output
    axes = {axis % max(x.rank, 1) for axis in c.op.inputs[1].ints()}
    full, kept = x.shape, tuple(1 if axis in axes else n for axis, n in enumerate(x.shape))
    if x.rank > 4:
        full, kept = merge_axes(full, kept)
    if len(full) > 4:
        order = sorted(range(len(full)), key=lambda axis: kept[axis] == 1)
        x = c.gather(View.of(x, full).permute(order))
        full, kept = (y.size, x.size // y.size), (y.size, 1)
    _reduce(c, View.of(x, four_axes(full)), View.of(y, four_axes(kept)), _reducer(c))


def _reducer(c: Context) -> Callable[..., Job]:
    x, y = c.op.inputs[0], c.op.output
    make = partial(Reduce, **c.output_limits())
    if c.op.kind.startswith("REDUCE"):
        largest = c.op.kind == "REDUCE_MAX"
        return partial(make, function=Reduction.MAXIMUM if largest else Reduction.MINIMUM)
    m = multiplier(float(c.scale(x)) / float(c.scale(y)))
    if c.op.kind == "MEAN":
        m = divided(m, x.size // y.size)
    return partial(
        make,
        function=Reduction.SUM,
        input_zero_point=c.zero_point(x),
        output_zero_point=c.zero_point(y),
        multiplier=m.mantissa,
        shift=m.shift,
    )


def largest(c: Context, x: View, y: View) -> None:
    """The maximum of `x` along the axes on which `y` has size 1."""
    low, high = limits(x.tensor)
    _reduce(c, x, y, partial(Reduce, function=Reduction.MAXIMUM, output_min=low, output_max=high))


def _reduce(
    c: Context, x: View, y: View, make: Callable[..., Job], so_far: View | None = None
) -> None:
    reduced = [axis for axis in range(4) if x.shape[axis] != y.shape[axis]]
    count = math.prod(x.shape[axis] for axis in reduced)

    def job(tile: Tile) -> Job:
        operands = dict(zip(("input", "partial"), tile.inputs, strict=False))
        return make(output=tile.outputs[0], **operands)

    def in_sequence(c: Context, budget: int) -> None:
        axis, size, before = reduced[0], x.shape[reduced[0]], so_far
        nbytes = count * min(y.shape[3], _CHANNEL_GRANULE) * x.tensor.dtype.itemsize
        for start, length in pieces(size, parts_needed(nbytes, budget)):
            last = start + length == size
            result = y if last else View.of(c.tensor("partial", y.shape, np.int32))
            _reduce(c, x.cut(axis, start, length), result, make, before)
            before = result

    c.kernel(
        shape=y.shape,
        inputs=[following(x, y.shape), *([Operand(so_far)] if so_far else [])],
        outputs=[Operand(y)],
        granules=(1, 1, 1, _CHANNEL_GRANULE),
        work=Work(count),
        job=job,
        smaller=c.fallback(in_sequence) if reduced else None,
    )
