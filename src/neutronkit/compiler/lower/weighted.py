"""Operators with constant weights. Each is a Convolution."""

from dataclasses import replace
from typing import Any

import numpy as np

from neutronkit.compiler.layers import View
from neutronkit.compiler.lower.context import Context, lowers
from neutronkit.compiler.lower.convolution import Convolution, convolve, convolve_then_scale
from neutronkit.compiler.lower.layout import four_axes
from neutronkit.compiler.lower.windows import Taps, input_and_taps
from neutronkit.graph import ABSENT, Array, Tensor, windows
from neutronkit.graph.ops import operands
from neutronkit.microcode import Rounding
from neutronkit.targets.rules.exactness import has_wide_sums
from neutronkit.tflite.quant_rules import QUANT_RULES

# Weights that are smaller, shallower or packed less often than this are stored again for each use.
_SHARED_BYTES = 4096
_SHARED_DEPTH = 64
_SHARED_COPIES = 4


@lowers("CONV_2D", "DEPTHWISE_CONV_2D")
def _convolution(c: Context) -> None:
    op = c.op
    x, rows, columns = input_and_taps(c, c.zero_point(op.inputs[0]))
    weights = op.inputs[1].value
    conv = Convolution(
        x=View.of(x),
        y=View.of(op.output),
        weights=weights if op.kind == "CONV_2D" else weights.swapaxes(0, 3),
        rows=rows,
        columns=columns,
        **_arithmetic(c, op.inputs[0], op.inputs[1], op.input(2)),
    )
    convolve(c, conv)


@lowers("FULLY_CONNECTED")
def _fully_connected(c: Context) -> None:
    x, weights = c.op.inputs[:2]
    fields = _arithmetic(c, x, weights, operands.bias(c.op))
    conv = dense(x, weights.value, c.op.output, **fields)
    (convolve_then_scale if _is_worth_sharing(c) else convolve)(c, conv)


def _is_worth_sharing(c: Context) -> bool:
    """Whether to spend a kernel on storing the weights once, as in an unrolled RNN."""
    weights = c.op.inputs[1]
    is_large = weights.nbytes >= _SHARED_BYTES and weights.shape[1] >= _SHARED_DEPTH
    if not is_large or 4 * c.op.output.size > weights.nbytes // 4:  # the sums must be small
        return False
    packings = set()
    for op in c.links.users(weights):
        if op.kind == "FULLY_CONNECTED":
            packings.add((op.inputs[0].quant, op.input(2), op.output.quant))
        if len(packings) >= _SHARED_COPIES:
            return True
    return False


def dense(x: Tensor, weights: Array, y: Tensor, **fields: Any) -> Convolution:
    """`y = x @ weights.T`, on as many rows as `x` holds."""
    units, depth = weights.shape
    outer = four_axes(x.shape if x.shape[-1:] == (depth,) else (x.size // depth, depth))[:3]
    return Convolution(
        x=View.of(x, (*outer, depth)),
        y=View.of(y, (*outer, units)),
        weights=weights.reshape(units, 1, 1, depth),
        **fields,
    )


@lowers("TRANSPOSE_CONV")
def _transpose_conv(c: Context) -> None:
    """One convolution makes a stride-by-stride cell of outputs as channels. Copies spread them."""
    x, weights = operands.data(c.op), operands.weights(c.op)
    batch, height, width, filters = c.op.output.shape
    down, across = windows(c.op)
    grid = [(w.before + w.size - 1) // w.stride - w.before // w.stride + 1 for w in (down, across)]
    phases = down.stride * across.stride
    fields = _arithmetic(c, x, weights, operands.bias(c.op))
    cell_weights = _cell_weights(
        weights.value, down.stride, across.stride, fields["weight_zero_point"]
    )
    rows, columns = (
        Taps(kernel, before=kernel - 1 - w.before // w.stride)
        for kernel, w in zip(cell_weights.shape[1:3], (down, across), strict=True)
    )
    cells = c.tensor("cells", (batch, *grid, phases * filters), x.dtype)
    conv = Convolution(
        x=View.of(x), y=View.of(cells), weights=cell_weights, rows=rows, columns=columns, **fields
    )
    convolve(
        c, replace(conv, bias=np.tile(conv.bias, phases), factors=np.tile(conv.factors, phases))
    )

    spread = View.of(cells, (batch, *grid, down.stride, across.stride * filters))
    canvas = c.gather(spread.permute((0, 1, 3, 2, 4)), "canvas")
    view = View.of(canvas, (batch, grid[0] * down.stride, grid[1] * across.stride, filters))
    view = view.cut(1, down.before % down.stride, height).cut(
        2, across.before % across.stride, width
    )
    c.copy(view, View.of(c.op.output))


def _cell_weights(weights: Array, tall: int, wide: int, zero: int) -> Array:
    """For each place in a cell, the taps that reach it, in the order of the inputs they meet."""
    filters, height, width, depth = weights.shape
    extra = ((0, 0), (0, -height % tall), (0, -width % wide), (0, 0))
    padded = np.pad(weights, extra, constant_values=zero)
    taps = padded.reshape(filters, -1, tall, padded.shape[2] // wide, wide, depth)[:, ::-1, :, ::-1]
    cells = taps.transpose(2, 4, 0, 1, 3, 5)
    return cells.reshape(-1, *cells.shape[3:])


def _arithmetic(c: Context, x: Tensor, weights: Tensor, bias: Tensor) -> dict[str, Any]:
    """The fields of a Convolution that say how its accumulators become outputs."""
    y, quant = c.op.output, weights.quant
    filters = weights.shape[QUANT_RULES[c.op.kind].channel_axis or 0]
    assert quant is not None
    is_dense = c.op.kind == "FULLY_CONNECTED"
    rounding = Rounding.WIDE if has_wide_sums(c.op) else Rounding.DOUBLE
    if is_dense and not c.for_board:
        rounding = Rounding.FLOAT64
    # The per-tensor kernels are the oldest. Only they look at the weights' zero point, and in
    # TFLite 2.19 they multiply the scales in float32.
    per_tensor = x.dtype == np.uint8 or (is_dense and not quant.per_channel)
    products = np.array(quant.scales) * float(c.scale(x))
    if per_tensor and c.for_board:
        products = products.astype(np.float32).astype(np.float64)
    return {
        "bias": np.zeros(filters, np.int64) if bias is ABSENT else bias.value.reshape(-1),
        "factors": np.broadcast_to(products / float(c.scale(y)), filters),
        "rounding": rounding,
        "input_zero_point": c.zero_point(x),
        "weight_zero_point": quant.zero_points[0] if per_tensor else 0,
        "output_zero_point": c.zero_point(y),
        **c.output_limits(),
    }
