"""ONNX Runtime's attention operators."""

import math

import numpy as np

from neutronkit.converter.arrays import Value, chunks, concat, dense, matmul, pick, stack
from neutronkit.converter.lowerings.activations import softmax
from neutronkit.converter.lowerings.attention import join_heads, rotary_embedding, split_heads
from neutronkit.converter.lowerings.quantized import dequantized
from neutronkit.converter.lowerings.shapes import split_into
from neutronkit.converter.node import Node, require
from neutronkit.converter.registry import MICROSOFT, lowers


@lowers(f"{MICROSOFT}Attention")
def projected_attention(
    node: Node,
    x: Value,
    weights: Value,
    bias: Value | None = None,
    mask: Value | None = None,
    past: Value | None = None,
    score_bias: Value | None = None,
    past_length: Value | None = None,
) -> tuple[Value, Value]:
    for feature in ("do_rotary", "past_present_share_buffer"):
        require(not node.attr(feature, 0), f"it is converted without {feature}")
    sizes = node.listed("qkv_hidden_sizes") or [weights.shape[1] // 3] * 3
    packed = dense(x, weights.transpose((1, 0)), bias)
    heads = node.required("num_heads")
    query, key, value = (split_heads(part, heads) for part in split_into(packed, 2, sizes))
    if past:
        key, value = concat([pick(past, 0, 0), key], 2), concat([pick(past, 0, 1), value], 2)
    result = _attend(node, query, key, value, mask, score_bias)
    return result, stack([key, value], 0) if node.wants(1) else key


@lowers(f"{MICROSOFT}QAttention")
def quantized_attention(
    node: Node,
    x: Value,
    weights: Value,
    bias: Value,
    x_scale: Value,
    weight_scale: Value,
    mask: Value | None = None,
    x_zero: Value | None = None,
    weight_zero: Value | None = None,
    past: Value | None = None,
) -> tuple[Value, Value]:
    x, weights = dequantized(x, x_scale, x_zero), dequantized(weights, weight_scale, weight_zero)
    return projected_attention(node, x, weights, bias, mask, past)


@lowers(f"{MICROSOFT}MultiHeadAttention")
def multi_head_attention(
    node: Node,
    query: Value,
    key: Value | None = None,
    value: Value | None = None,
    bias: Value | None = None,
    mask: Value | None = None,
    score_bias: Value | None = None,
    past_key: Value | None = None,
    past_value: Value | None = None,
    *shared_buffer: Value | None,
) -> tuple[Value, ...]:
    require(not any(shared_buffer), "it is converted without a shared buffer for past and present")
    if key is None:  # [batch, tokens, heads, 3, depth]
        query, key, value = (_unpacked(query, at) for at in range(3))
    elif value is None:
        key, value = _unpacked(key, 0), _unpacked(key, 1)
    parts = [query, key, value]
    if bias:
        width = query.shape[2]
        biases = split_into(bias, 0, [width, width, bias.size - 2 * width])
        parts = [x + b if x.rank == 3 else x for x, b in zip(parts, biases, strict=True)]
    heads = node.required("num_heads")
    query, key, value = (split_heads(x, heads) if x.rank == 3 else x for x in parts)
    if past_key and past_value:
        key, value = concat([past_key, key], 2), concat([past_value, value], 2)
    return _attend(node, query, key, value, mask, score_bias), key, value


def _unpacked(packed: Value, index: int) -> Value:
    return pick(packed, 3, index).reshape((*packed.shape[:2], -1))


def _attend(
    node: Node, query: Value, key: Value, value: Value, mask: Value | None, bias: Value | None
) -> Value:
    scale = node.attr("scale", 0.0) or 1 / math.sqrt(query.shape[3])
    scores = matmul(query * scale, key.move_axis(2, 3)) + (bias or 0)
    batch, _, queries, keys = scores.shape
    hidden = node.attr("mask_filter_value", -1e4)
    if mask:
        scores += _visible(mask, batch, keys).where(0, hidden)
    if node.attr("unidirectional", 0):  # even a query that sees only padding sees no later key
        scores += np.triu(np.full((queries, keys), max(2 * hidden, -3e38)), keys - queries + 1)
    return join_heads(matmul(softmax(scores, 3), value))


def _visible(mask: Value, batch: int, keys: int) -> Value:
    """Which keys a query sees. A vector holds each sequence's end, and then perhaps its start."""
    if mask.rank in (2, 3):
        return mask.reshape((mask.shape[0], 1, -1, mask.shape[-1])) > 0
    require(mask.shape in ((batch,), (2 * batch,)), f"its mask has the shape {list(mask.shape)}")
    mask.b.index_limits[mask.tensor] = keys + 1
    places = mask.like(np.arange(keys))
    end, *start = (x.reshape((batch, 1, 1, 1)) for x in chunks(mask, 0, mask.size // batch))
    return (end > places) & (start[0] <= places) if start else end > places


@lowers(f"{MICROSOFT}RotaryEmbedding")
def rotary_positions(node: Node, x: Value, places: Value, cosines: Value, sines: Value) -> Value:
    if places.rank < 2:  # the position of the first token
        tokens = x.shape[-2]
        x.b.index_limits[places.tensor] = cosines.shape[0] - tokens + 1
        places = places.reshape((1, 1)) + np.arange(tokens)
    if x.rank == 4:
        return rotary_embedding(node, x, cosines, sines, places)
    heads = node.attr("num_heads", 0) or x.shape[2] // (2 * cosines.shape[1])
    return join_heads(rotary_embedding(node, split_heads(x, heads), cosines, sines, places))
