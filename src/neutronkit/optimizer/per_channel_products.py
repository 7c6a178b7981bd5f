"""BATCH_MATMUL by constant weights that have a scale for each channel.

TFLite's integer kernel reads only one scale, and computes zeros from such weights. FULLY_CONNECTED
takes them, one matrix at a time.
"""

import math

import numpy as np

from neutronkit.graph import ABSENT, Array, Editor, Op, Quant, Replacement, Skip, Tensor, rewrites

_MOST_MATRICES = 256


def has_per_channel_weights(op: Op) -> bool:
    quant = op.input(1).quant if op.kind == "BATCH_MATMUL" and op.inputs[1].is_constant else None
    return quant is not None and quant.per_channel and op.inputs[0].is_quantized


@rewrites("BATCH_MATMUL")
def multiply_each_matrix(editor: Editor, op: Op) -> Replacement:
    """For an integer product, and for a float one whose weights come from a DEQUANTIZE."""
    x, stored = op.inputs
    if dequantize := editor.made_by(stored, "DEQUANTIZE"):
        stored = dequantize.inputs[0]
    quant = stored.quant
    if stored.data is None or quant is None or not quant.per_channel or stored.dtype != np.int8:
        return Skip("the weights are not INT8 constants with a scale for each channel")
    if math.prod(stored.shape[:-2]) > _MOST_MATRICES or (x.is_float and not dequantize):
        return Skip("there are too many matrices, or the kernel for float inputs takes them")

    # As [..., output channel, depth], with each element's scale beside it.
    shape = [-1 if axis == quant.axis else 1 for axis in range(stored.rank)]
    scales = np.broadcast_to(np.array(quant.scales, np.float32).reshape(shape), stored.shape)
    arrays = [
        a if op.options["adj_y"] else a.swapaxes(-1, -2)
        for a in (quant.dequantize(stored.data), scales)
    ]
    rank = op.output.rank
    if op.options["adj_x"]:
        x = editor.transpose(x, [*range(x.rank - 2), x.rank - 1, x.rank - 2])
    x = editor.reshape(x, (1,) * (rank - x.rank) + x.shape)
    real, scales = (a.reshape((1,) * (rank - a.ndim) + a.shape) for a in arrays)
    return _product(editor, op.output, x, real, scales)


def _product(editor: Editor, like: Tensor, x: Tensor, real: Array, scales: Array) -> Tensor:
    axis = next((at for at, size in enumerate(real.shape[:-2]) if size > 1), None)
    if axis is None:
        weights = _weights(editor, real.reshape(real.shape[-2:]), scales.reshape(real.shape[-2:]))
        weights = editor.op("DEQUANTIZE", [weights]) if x.is_float else weights
        # The per-channel kernel of TFLite 2.16 and 2.18 is wrong above rank 2.
        rows = editor.reshape(x, (x.size // x.shape[-1], x.shape[-1]))
        result = editor.op("FULLY_CONNECTED", [rows, weights, ABSENT], keep_num_dims=False)
        result.dtype, result.quant = like.dtype, like.quant
        return editor.reshape(result, (*x.shape[:-1], result.shape[-1]))
    parts = [
        _product(
            editor,
            like,
            editor.slice(x, axis, at, at + 1) if x.shape[axis] > 1 else x,
            real.take([at], axis),
            scales.take([at], axis),
        )
        for at in range(real.shape[axis])
    ]
    return editor.concatenation(parts, axis)


def _weights(editor: Editor, real: Array, scales: Array) -> Tensor:
    """With the scales that they had, if each channel has one and needs no zero point."""
    peaks = np.abs(real).max(1)
    steps = real / scales[:, :1]
    fits = (scales == scales[:, :1]).all() and steps.min() > -128.5 and steps.max() < 127.5
    quant = Quant.of(scales[:, 0] if fits else np.where(peaks > 0, peaks / 127, scales.max()))
    return editor.constant(quant.quantize(real, np.dtype(np.int8)), quant=quant)
