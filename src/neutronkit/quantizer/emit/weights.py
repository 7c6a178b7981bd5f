"""Quantizing the weights and the bias of a convolution or a dense layer."""

from dataclasses import dataclass

import numpy as np

from neutronkit.graph import ABSENT, Array, Op, Quant
from neutronkit.quantizer.calibrate.ranges import SMALLEST_SCALE, Range, quant_for
from neutronkit.quantizer.given import given_weight_scales
from neutronkit.quantizer.options import Scheme
from neutronkit.tflite.quant_rules import INT8, INT16, QUANT_RULES, UINT8, DType

# Half of the accumulator's range is the bias's, and half is left for the products. The 16x8
# kernels have 64-bit accumulators, but rescale only 48 bits of them.
_BIAS_LIMIT = {INT8: 2.0**30, UINT8: 2.0**30, INT16: 2.0**45}
# A dead filter would get a scale near 0. A weight step this far below the output's does no harm.
_LEAST_MULTIPLIER = 2.0**-22


@dataclass(frozen=True, eq=False)
class LayerWeights:
    weights: Array
    """As stored."""
    quant: Quant
    bias: Array
    """In real numbers, as its scale depends on the input's."""


def has_weights(op: Op) -> bool:
    """Whether it is a convolution or a dense layer whose weights are known."""
    rule = QUANT_RULES.get(op.kind)
    return rule is not None and rule.weights is not None and rule.weights_of(op).is_constant


def channel_axis(op: Op) -> int:
    return QUANT_RULES[op.kind].channel_axis or 0


def bias_of(op: Op) -> Array:
    rule = QUANT_RULES[op.kind]
    if (bias := rule.bias_of(op)) is not ABSENT:
        return bias.value.reshape(-1)
    return np.zeros(rule.weights_of(op).shape[channel_axis(op)], np.float32)


def least_weight_scales(bias: Array, dtype: DType, source: Quant, result: Quant) -> Array:
    """For each channel, the finest scale at which its bias still fits the accumulator."""
    finest = _LEAST_MULTIPLIER * result.scale / (256 if dtype == INT16 else 1)
    product = np.maximum(np.abs(bias, dtype=np.float64) / _BIAS_LIMIT[dtype], finest)
    return np.asarray(np.maximum(product / source.scale, SMALLEST_SCALE))


def weight_quant(weights: Array, axis: int, least: Array, scheme: Scheme) -> Quant:
    if not scheme.per_channel:
        span = Range(float(weights.min()), max(float(weights.max()), SMALLEST_SCALE))
        return quant_for(span, weight_type(scheme), scheme.symmetric_weights, float(least.max()))
    others = tuple(at for at in range(weights.ndim) if at != axis)
    peaks = np.maximum(weights.max(others), -weights.min(others))
    return Quant.of(np.maximum(peaks / 127, least), 0, axis)


def weight_type(scheme: Scheme) -> DType:
    return UINT8 if scheme.variable_type == UINT8 else INT8


def stored_bounds(dtype: DType) -> tuple[int, int]:
    """Optimized kernels count on INT8 weights never being -128."""
    return (0, 255) if dtype == UINT8 else (-127, 127)


def round_weights(weights: Array, quant: Quant, dtype: DType) -> Array:
    shape = [-1 if at == quant.axis else 1 for at in range(weights.ndim)]
    steps = weights * (1 / np.array(quant.scales, np.float32)).reshape(shape)
    steps = np.trunc(steps + np.copysign(np.float32(0.5), steps)) + quant.zero_points[0]
    return np.asarray(np.clip(steps, *stored_bounds(dtype), out=steps).astype(dtype))


def nearest_layer(
    op: Op, scheme: Scheme, dtype: DType, source: Quant, result: Quant
) -> LayerWeights:
    """Each weight rounded to its nearest step."""
    weights, bias = QUANT_RULES[op.kind].weights_of(op).value, bias_of(op)
    least = least_weight_scales(bias, dtype, source, result)
    given = given_weight_scales(op) if weight_type(scheme) == INT8 else None
    if given and (scheme.per_channel or not given.per_channel) and (least <= given.scales).all():
        return LayerWeights(given.quantize(weights, INT8), given, bias)
    quant = weight_quant(weights, channel_axis(op), least, scheme)
    return LayerWeights(round_weights(weights, quant, weight_type(scheme)), quant, bias)


def bias_quant(source: Quant, weights: Quant) -> Quant:
    return Quant.of(source.scale * np.array(weights.scales))


def bias_type(dtype: DType) -> DType:
    return np.dtype(np.int64 if dtype == INT16 else np.int32)
