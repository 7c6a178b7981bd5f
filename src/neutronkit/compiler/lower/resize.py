"""Nearest-neighbour and bilinear resizing."""

import numpy as np

from neutronkit.compiler.layers import Listed, Operand, Slide, Tile, View, Work
from neutronkit.compiler.lower import sampling
from neutronkit.compiler.lower.context import Context, lowers
from neutronkit.compiler.lower.fixed_point import Integers
from neutronkit.compiler.lower.sampling import Blend
from neutronkit.microcode import Job
from neutronkit.microcode.long_tail import Blending, Resize


@lowers("RESIZE_NEAREST_NEIGHBOR")
def _nearest(c: Context) -> None:
    picks = [sampling.nearest(c.op, axis) for axis in (1, 2)]
    if not _repeat(c, *picks):
        _blend(c, Blending.NONE, *(Blend(pick, pick, np.zeros_like(pick)) for pick in picks))


@lowers("RESIZE_BILINEAR")
def _bilinear(c: Context) -> None:
    x = c.op.inputs[0]
    if x.dtype == np.uint8:
        _blend(c, Blending.FLOAT, *(sampling.float_blend(c.op, axis) for axis in (1, 2)))
    elif x.shape[1:3] == (1, 1):
        _nearest(c)
    else:
        _blend(c, Blending.INTEGER, *(sampling.integer_blend(c.op, axis) for axis in (1, 2)))


def _repeat(c: Context, rows: Integers, columns: Integers) -> bool:
    """Enlarge by whole factors with one copy, if the sampled indices allow it."""
    x = View.of(c.op.inputs[0])
    batch, height, width, channels = x.shape
    tall, wide = len(rows) // height, len(columns) // width
    for picks, size, factor in ((rows, height, tall), (columns, width, wide)):
        if not np.array_equal(picks, np.arange(size).repeat(factor)):
            return False
    shape = (batch, height, tall, width, wide, channels)
    strides = (*x.strides[:2], 0, x.strides[2], 0, x.strides[3])
    c.copy(View(x.tensor, shape, strides), View.of(c.op.output, shape))
    return True


def _blend(c: Context, blending: Blending, rows: Blend, columns: Blend) -> None:
    x, y = c.op.inputs[0], c.op.output

    def table(axis: int, blend: Blend) -> Operand:
        weight = blend.weight.view(np.int32) if blending is Blending.FLOAT else blend.weight
        entries = c.constant("taps", np.stack([blend.low, blend.high, weight], 1), np.int32)
        return Operand(View.of(entries, (1, 1, *entries.shape)), (None, None, Slide(axis), None))

    def job(tile: Tile) -> Job:
        return Resize(
            input=tile.inputs[0],
            rows=tile.inputs[1],
            columns=tile.inputs[2],
            output=tile.outputs[0],
            blending=blending,
            first_row=tile.regions[0][1][0],
            first_column=tile.regions[0][2][0],
        )

    down, across = (
        Listed(axis, blend.low.tolist(), blend.high.tolist())
        for axis, blend in ((1, rows), (2, columns))
    )
    pixels = Operand(View.of(x), (Slide(0), down, across, Slide(3)))
    c.kernel(
        shape=y.shape,
        inputs=[pixels, table(1, rows), table(2, columns)],
        outputs=[Operand(View.of(y))],
        work=Work(taps=1 if blending is Blending.NONE else 4),
        job=job,
    )
