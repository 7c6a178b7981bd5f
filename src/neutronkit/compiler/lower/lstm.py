"""UNIDIRECTIONAL_SEQUENCE_LSTM.

A convolution multiplies a stretch of the sequence by the input weights, and one LstmCell job steps
through it. Where the recurrent weights exceed the TCM, or there is a projection, the steps are
unrolled instead, so that every product is a convolution that can be tiled.
"""

from typing import Any

import numpy as np

from neutronkit.compiler.layers import SAME, Operand, Slide, Tile, View, Work
from neutronkit.compiler.lower.context import Context, lowers
from neutronkit.compiler.lower.convolution import Convolution, convolve
from neutronkit.compiler.lower.layout import following, whole
from neutronkit.compiler.lower.lstm_parameters import LstmParameters
from neutronkit.graph import Array
from neutronkit.microcode import Job
from neutronkit.microcode.long_tail import LstmCell
from neutronkit.microcode.packing import BLOCK_CHANNELS, pack_conv

# The most input sums to hold at once. They are 16 times the size of their part of the output.
_STRETCH_BYTES = 32 << 10

State = tuple[View, View]
"""The hidden state and the cell state, each as (1, batch, 1, width)."""


@lowers("UNIDIRECTIONAL_SEQUENCE_LSTM")
def _lstm(c: Context) -> None:
    p = LstmParameters(c)
    order = (0, 1, 2, 3) if c.op.options.get("time_major") else (1, 0, 2, 3)
    x, y = (
        View.of(tensor, (*tensor.shape[:2], 1, tensor.shape[2])).permute(order)
        for tensor in (c.op.inputs[0], c.op.output)
    )
    steps, batch, _, width = y.shape
    stored = View.of(p.hidden, (1, batch, 1, width)), View.of(p.cell, (1, batch, 1, p.cells))
    state = stored
    room = (
        min(_STRETCH_BYTES, x.tensor.nbytes + y.tensor.nbytes) if c.save_memory else _STRETCH_BYTES
    )
    stretch = max(1, room // (4 * batch * len(p.bias)))
    for start in range(0, steps, stretch):
        count = min(stretch, steps - start)
        sums = c.tensor("input_sums", (count, batch, len(p.gates), p.cells), np.int32)
        rows = x.cut(0, start, count).permute((2, 0, 1, 3))
        flat = View.of(sums, (1, count, batch, len(p.bias)))
        _multiply(c, rows, c.zero_point(x.tensor), p.input_weights, p.bias, flat)

        hidden = View.of(c.tensor("hidden", (count, batch, 1, width), np.int8))
        cell = View.of(c.tensor("cell", stored[1].shape, np.int16))
        (_unroll if p.projects else _sweep)(c, p, View.of(sums), state, (hidden, cell))
        c.copy(hidden, y.cut(0, start, count))
        state = hidden.cut(0, count - 1, 1), cell
    for last, kept in zip(state, stored, strict=True):
        c.copy(last, kept)


def _multiply(c: Context, x: View, zero_point: int, weights: Array, bias: Array, y: View) -> None:
    """Multiply by weights, and leave the accumulators unscaled."""
    conv = Convolution(
        x=x,
        y=y,
        weights=weights[:, None, None],
        bias=bias,
        factors=np.zeros(len(bias)),
        input_zero_point=zero_point,
    )
    convolve(c, conv)


def _sweep(c: Context, p: LstmParameters, sums: View, before: State, after: State) -> None:
    """All steps in one kernel. `after` gets every step's hidden state, and the last cell state."""
    blocks = pack_conv(p.recurrent_weights, None, (0, 0)).blocks
    inputs = {
        "state": following(before[0], after[0].shape),
        "weights": whole(c.constant("weights", blocks)),
    }
    _cells(
        c,
        p,
        sums,
        before[1],
        after,
        inputs,
        granules=(sums.shape[0], 1, 1, p.cells),
        # Each gate takes its dot product, and four more cycles to scale and activate it.
        work=Work(taps=len(p.gates), depth=p.cells + 4 * BLOCK_CHANNELS),
        smaller=c.fallback(lambda c, _budget: _unroll(c, p, sums, before, after)),
    )


def _unroll(c: Context, p: LstmParameters, sums: View, before: State, after: State) -> None:
    """As `_sweep`, with layers for each step."""
    (hidden, cell), steps = before, sums.shape[0]
    for step in range(steps):
        from_state = c.tensor("recurrent_sums", (1, *sums.shape[1:]), np.int32)
        flat = View.of(from_state, (*hidden.shape[:3], len(p.bias)))
        _multiply(c, hidden, c.zero_point(p.hidden), p.recurrent_weights, p.bias * 0, flat)

        hidden = View.of(c.tensor("hidden", cell.shape, np.int8))
        new_cell = (
            after[1] if step == steps - 1 else View.of(c.tensor("cell", cell.shape, np.int16))
        )
        _cells(
            c,
            p,
            sums.cut(0, step, 1),
            cell,
            (hidden, new_cell),
            {"recurrent_sums": _all_gates(View.of(from_state))},
            granules=(1, 1, 1, p.cells if "norm" in p.per_cell else BLOCK_CHANNELS),
            work=Work(taps=4 * len(p.gates)),
        )
        if p.projects:
            projected = View.of(c.tensor("projected", before[0].shape, np.int8))
            convolve(c, p.projection(hidden, projected))
            hidden = projected
        c.copy(hidden, after[0].cut(0, step, 1))
        cell = new_cell


def _all_gates(sums: View) -> Operand:
    return Operand(sums, (*SAME[:2], None, Slide(3)))


def _cells(
    c: Context,
    p: LstmParameters,
    sums: View,
    cell: View,
    after: State,
    recurrence: dict[str, Operand],
    **tiling: Any,
) -> None:
    shape = after[0].shape
    inputs = {
        "input_sums": _all_gates(sums),
        "cell": following(cell, shape),
        "scales": whole(p.scales),
        **recurrence,
    }
    for name, table in p.per_cell.items():
        inputs[name] = Operand(View.of(table), (None, None, None, Slide(3)))

    def job(tile: Tile) -> Job:
        fields: dict[str, Any] = p.fields | dict(zip(inputs, tile.inputs, strict=True))
        return LstmCell(hidden=tile.outputs[0], new_cell=tile.outputs[1], **fields)

    outputs = [following(view, shape) for view in after]
    c.kernel(shape=shape, inputs=list(inputs.values()), outputs=outputs, job=job, **tiling)
