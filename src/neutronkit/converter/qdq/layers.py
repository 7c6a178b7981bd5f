"""The weights and biases of quantized convolutions and fully-connected layers."""

import numpy as np

from neutronkit.converter.qdq.encodings import (
    dequantized_from,
    encoded,
    in_type,
    is_symmetric,
    quant_of,
    real_constant,
    real_range,
)
from neutronkit.graph import ABSENT, Array, Editor, Op, Quant, Replacement, Skip, Tensor, rewrites
from neutronkit.optimizer.affine import bias_index
from neutronkit.optimizer.matching import LAYERS, per_channel, plain_producer, rebuild
from neutronkit.tflite.quant_rules import INT8, INT16, QUANT_RULES, UINT8, DType


@rewrites("ADD", "MUL")
def fold_into_quantized_layer(editor: Editor, op: Op) -> Replacement:
    """A bias or a batch norm ahead of the QUANTIZE. A factor goes into the weights' scales."""
    y, constant = op.inputs if real_constant(editor, op.inputs[0]) is None else op.inputs[::-1]
    layer, real = plain_producer(editor, y, *LAYERS), real_constant(editor, constant)
    if layer is None or real is None or not y.is_float or y.shape != op.output.shape:
        return Skip("not a layer and a constant")
    at, channels = bias_index(layer), y.shape[-1]
    values = per_channel(editor.constant(real), channels)
    given = layer.input(at)
    bias = np.zeros(channels) if given is ABSENT else real_constant(editor, given)
    if values is None or bias is None:
        return Skip("not one constant per channel")
    inputs = layer.inputs[:at]
    if op.kind == "MUL":
        weights = _scaled_weights(editor, layer, values)
        if weights is None:
            return Skip("the weights cannot take the factor")
        inputs[1] = editor.op("DEQUANTIZE", [weights])
    inputs.append(editor.constant(bias * values if op.kind == "MUL" else bias + values, np.float32))
    return rebuild(editor, layer, inputs, fused_activation_function=op.activation)


def _scaled_weights(editor: Editor, layer: Op, factors: Array) -> Tensor | None:
    weights = dequantized_from(editor, layer.inputs[1])
    axis = QUANT_RULES[layer.kind].channel_axis or 0
    if weights is None or weights.data is None or not _fits_int8_kernel(weights, axis):
        return None
    old = quant_of(weights)
    scales = np.abs(factors) * np.array(old.scales)
    quant = Quant.of(np.where(scales > 0, scales, old.scales), 0, axis)
    shape = [-1 if index == axis else 1 for index in range(weights.rank)]
    real = old.dequantize(weights.data) * factors.reshape(shape)
    return editor.constant(quant.quantize(real, INT8), quant=quant, name=weights.name)


def _fits_int8_kernel(weights: Tensor, axis: int) -> bool:
    quant = quant_of(weights)
    right_axis = not quant.per_channel or quant.axis == axis
    return weights.dtype.itemsize == 1 and right_axis and is_symmetric(weights)


def kernel_weights(editor: Editor, layer: Op, weights: Tensor, dtype: DType) -> tuple[Tensor, bool]:
    """The weights as the kernel for `dtype` takes them, and whether they were rounded again."""
    axis = QUANT_RULES[layer.kind].channel_axis or 0
    if dtype == UINT8:
        return in_type(editor, weights, UINT8), False
    if _fits_int8_kernel(weights, axis):
        return in_type(editor, weights, INT8), False
    if weights.data is None:
        quant = Quant.of(np.abs(real_range(weights)).max() / 127)
        return encoded(editor, weights, INT8, quant), True
    real = np.moveaxis(quant_of(weights).dequantize(weights.data), axis, 0)
    largest = np.abs(real).reshape(len(real), -1).max(1)
    scales = np.where(largest > 0, largest / 127, max(quant_of(weights).scales))
    return encoded(editor, weights, INT8, Quant.of(scales, 0, axis)), True


def kernel_bias(editor: Editor, layer: Op, x: Tensor, weights: Tensor) -> Tensor | None:
    """The bias at the scale of the products. None if it is not constant, or does not fit."""
    bias, channels = layer.input(bias_index(layer)), layer.output.shape[-1]
    real = np.zeros(channels) if bias is ABSENT else real_constant(editor, bias)
    quant = Quant.of(np.multiply(quant_of(weights).scales, quant_of(x).scale))
    if real is None or min(quant.scales) == 0:
        return None
    dtype = np.dtype(np.int64 if x.dtype == INT16 else np.int32)
    stored = np.round(real.reshape(-1).astype(np.float64) / quant.scales)
    limit = 2**45 if x.dtype == INT16 else 2**31  # the 16-bit kernels rescale 48 bits
    if not np.abs(stored).max() <= 1.001 * limit:
        return None
    stored = np.clip(stored, 1 - limit, limit - 1)
    return editor.constant(stored, dtype, quant, "" if bias is ABSENT else bias.name)
