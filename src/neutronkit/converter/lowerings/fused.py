"""The operators that ONNX Runtime's optimizers fuse, as they appear in the models that it saves."""

from collections.abc import Callable
from typing import Any

import numpy as np

from neutronkit.converter.arrays import Value, chunks, matmul, reduce, take
from neutronkit.converter.lowerings.activations import ACTIVATIONS, clamp, softplus, swish, tanh
from neutronkit.converter.lowerings.convolution import conv
from neutronkit.converter.lowerings.indexing import positions
from neutronkit.converter.lowerings.linear import gemm
from neutronkit.converter.lowerings.normalization import reciprocal_rms, standardized
from neutronkit.converter.lowerings.quantized import dequantized
from neutronkit.converter.node import Node, require
from neutronkit.converter.registry import MICROSOFT, lowers

_EPSILON = 1e-12  # the default of the fused normalizations
_ACTIVATIONS: dict[str, Callable[..., Value]] = ACTIVATIONS | {
    "": lambda x: x,
    "Clip": clamp,
    "ParametricSoftplus": lambda x, alpha, beta: softplus(x * beta) * alpha,
    "ScaledTanh": lambda x, alpha, beta: tanh(x * beta) * alpha,
}


def _activated(node: Node, x: Value, *parameters: float, **named: float) -> Value:
    kind = node.attr("activation", "")
    require(kind in _ACTIVATIONS, f"it has the unknown activation {kind!r}")
    return _ACTIVATIONS[kind](x, *parameters, **named)


@lowers(f"{MICROSOFT}FusedConv")
def fused_conv(
    node: Node, x: Value, weights: Value, bias: Value | None = None, shortcut: Value | None = None
) -> Value:
    y = conv(node, x, weights, bias) + (shortcut or 0)
    return _activated(node, y, *node.listed("activation_params"))


@lowers(f"{MICROSOFT}FusedGemm")
def fused_gemm(node: Node, a: Value, b: Value, c: Value | None = None) -> Value:
    parameters = {
        name.removeprefix("activation_"): value
        for name, value in node.attributes.items()
        if name.startswith("activation_")
    }
    return _activated(node, gemm(node, a, b, c), **parameters)


@lowers(f"{MICROSOFT}FusedMatMul", f"{MICROSOFT}TransposeMatMul")
def fused_matmul(node: Node, a: Value, b: Value) -> Value:
    def arranged(x: Value, side: str) -> Value:
        if x.rank > 2 and node.attr(f"transBatch{side}", 0):
            x = x.move_axis(0, -2)
        return x.move_axis(-1, -2) if x.rank > 1 and node.attr(f"trans{side}", 0) else x

    return matmul(arranged(a, "A"), arranged(b, "B")) * node.attr("alpha", 1.0)


@lowers(f"{MICROSOFT}QuickGelu")
def quick_gelu(node: Node, x: Value) -> Value:
    return swish(x, node.attr("alpha", 1.702))


@lowers(f"{MICROSOFT}BiasGelu", f"{MICROSOFT}FastGelu")
def biased_gelu(node: Node, x: Value, bias: Value | None = None) -> Value:
    return (x + (bias or 0)).apply("GELU", approximate=node.proto.op_type == "FastGelu")


@lowers(f"{MICROSOFT}BiasSplitGelu")
def gated_gelu(node: Node, x: Value, bias: Value) -> Value:
    values, gates = chunks(x + bias, -1, 2)
    return values * gates.apply("GELU", approximate=False)


@lowers(f"{MICROSOFT}BiasAdd")
def bias_add(node: Node, x: Value, bias: Value, shortcut: Value) -> Value:
    return x + bias + shortcut


@lowers("SimplifiedLayerNormalization")
def simplified_layer_norm(node: Node, x: Value, scale: Value) -> tuple[Value, Value]:
    factor = reciprocal_rms(x, range(node.axis(x.rank, -1), x.rank), node.attr("epsilon", 1e-5))
    return x * factor * scale, factor


@lowers(f"{MICROSOFT}SkipLayerNormalization")
def skip_layer_norm(
    node: Node,
    x: Value,
    shortcut: Value,
    scale: Value,
    offset: Value | None = None,
    bias: Value | None = None,
) -> tuple[Value, ...]:
    total = x + (bias or 0) + shortcut
    result, mean, factor = standardized(total, [-1], node.attr("epsilon", _EPSILON))
    return result * scale + (offset or 0), mean, factor, total


@lowers(f"{MICROSOFT}SkipSimplifiedLayerNormalization")
def skip_rms_norm(
    node: Node, x: Value, shortcut: Value, scale: Value, bias: Value | None = None
) -> tuple[Value, ...]:
    total = x + (bias or 0) + shortcut
    factor = reciprocal_rms(total, [-1], node.attr("epsilon", _EPSILON))
    return total * factor * scale, x.like(np.zeros(factor.shape)), factor, total


@lowers(f"{MICROSOFT}GroupNorm")
def group_norm_and_swish(node: Node, x: Value, scale: Value, offset: Value) -> Value:
    is_last = node.attr("channels_last", 1)
    maps = x.move_axis(-1, 1) if is_last else x
    groups = maps.reshape((x.shape[0], node.required("groups"), -1))
    result, _, _ = standardized(groups, [2], node.attr("epsilon", 1e-5))
    y = result.reshape(maps.shape).move_axis(1, -1) * scale + offset
    y = swish(y) if node.attr("activation", 0) else y
    return y if is_last else y.move_axis(-1, 1)


@lowers(f"{MICROSOFT}EmbedLayerNormalization")
def embed_layer_norm(
    node: Node,
    words: Value,
    segments: Value | None,
    word_table: Value,
    place_table: Value,
    segment_table: Value | None,
    scale: Value,
    offset: Value,
    mask: Value | None = None,
    places: Value | None = None,
) -> tuple[Value, ...]:
    def embedded(table: Value, indices: Value) -> Value:
        return take(table, positions(indices, table.shape[0]), 0)

    places = places or words.like(np.arange(words.shape[1])[None])
    total = embedded(word_table, words) + embedded(place_table, places)
    if segments and segment_table:
        total += embedded(segment_table, segments)
    result, _, _ = standardized(total, [-1], node.attr("epsilon", _EPSILON))
    lengths = reduce("SUM", mask, [1], keep=False) if mask else words.like(np.zeros(words.shape[0]))
    return result * scale + offset, lengths, total


@lowers(f"{MICROSOFT}QEmbedLayerNormalization")
def quantized_embed_layer_norm(
    node: Node, words: Value, segments: Value | None, *inputs: Any
) -> tuple[Value, ...]:
    """Three tables and the norm's two vectors, the mask, five scales and five zero points."""
    stored, mask, scales, zeros = inputs[:5], inputs[5], inputs[6:11], inputs[11:16]
    word_table, place_table, segment_table, scale, offset = (
        x and dequantized(x, step, zero)
        for x, step, zero in zip(stored, scales, zeros, strict=True)
    )
    tables = (word_table, place_table, segment_table)
    return embed_layer_norm(node, words, segments, *tables, scale, offset, mask)
