"""Attention and rotary position embeddings."""

import functools
import math

import numpy as np

from neutronkit.converter.arrays import (
    Value,
    chunks,
    concat,
    matmul,
    pad,
    part,
    pick,
    reduce,
    stack,
    take,
)
from neutronkit.converter.lowerings.activations import softmax, tanh
from neutronkit.converter.lowerings.indexing import positions
from neutronkit.converter.node import Node
from neutronkit.converter.registry import lowers


def split_heads(x: Value, heads: int) -> Value:
    return x.reshape((*x.shape[:2], heads, -1)).move_axis(2, 1)


def join_heads(x: Value) -> Value:
    return x.move_axis(1, 2).reshape((x.shape[0], x.shape[2], -1))


@lowers("Attention")
def attention(
    node: Node,
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None = None,
    past_key: Value | None = None,
    past_value: Value | None = None,
    lengths: Value | None = None,
) -> tuple[Value, ...]:
    packed = query.rank == 3
    if packed:
        query = split_heads(query, node.required("q_num_heads"))
        key, value = (split_heads(x, node.required("kv_num_heads")) for x in (key, value))
    if past_key and past_value:
        key, value = concat([past_key, key], 2), concat([past_value, value], 2)
    scale, cap = node.attr("scale", 1 / math.sqrt(query.shape[3])), node.attr("softcap", 0.0)
    raw = _grouped_product(query * scale, key.move_axis(2, 3))
    capped = tanh(raw / cap) * cap if cap > 0 else raw

    conditions = _position_conditions(node, raw, past_key.shape[2] if past_key else 0, lengths)
    biased = capped
    if mask:
        hidden = False if mask.dtype == bool else -math.inf
        mask = pad(mask, {mask.rank - 1: (0, raw.shape[3] - mask.shape[-1])}, hidden)
        conditions.append(mask if mask.dtype == bool else mask > hidden)
        biased = capped if mask.dtype == bool else capped + mask
    weights = _masked_softmax(biased, conditions)
    result = _grouped_product(weights, value)
    stage = node.attr("qk_matmul_output_mode", 0)
    if stage == 2 and conditions:  # not by an ADD, which may clamp an infinity
        biased = functools.reduce(Value.__and__, conditions).where(biased, -math.inf)
    shown = (raw, capped, biased, weights)[stage]
    return join_heads(result) if packed else result, key, value, shown


def _grouped_product(a: Value, b: Value) -> Value:
    """Heads of `a` that share a head of `b` become further rows, so that `b` is not copied."""
    batch, heads, rows, depth = a.shape
    return matmul(a.reshape((batch, b.shape[1], -1, depth)), b).reshape((batch, heads, rows, -1))


def _position_conditions(
    node: Node, scores: Value, past: int, lengths: Value | None
) -> list[Value]:
    """What must hold for a query to see a key, by their positions."""
    queries, keys = scores.shape[2:]
    ahead = scores.like(np.arange(keys) - np.arange(queries)[:, None], np.int32)
    conditions, offset = [], ahead.like(past)
    if lengths:
        scores.b.index_limits[lengths.tensor] = keys + 1
        valid = lengths.astype(np.int32).reshape((-1, 1, 1, 1))
        conditions, offset = [valid > valid.like(np.arange(keys))], valid - queries
    if node.attr("is_causal", 0):
        conditions.append(ahead <= offset)
    if (left := node.attr("left_window_size", -1)) >= 0:
        conditions.append(ahead >= offset - left)
    if (right := node.attr("right_window_size", -1)) >= 0:
        conditions.append(ahead <= offset + right)
    return conditions


def _masked_softmax(scores: Value, conditions: list[Value]) -> Value:
    """A query that sees no key gets weights of zero."""
    if not conditions:
        return softmax(scores, 3)
    visible = functools.reduce(Value.__and__, conditions)
    weights = softmax(scores + visible.where(0, -math.inf), 3)
    if visible.is_constant and visible.data.any(-1).all():
        return weights
    return reduce("REDUCE_ANY", visible, [-1]).where(weights, 0)


@lowers("RotaryEmbedding")
def rotary_embedding(
    node: Node, x: Value, cosines: Value, sines: Value, places: Value | None = None
) -> Value:
    heads = x if x.rank == 4 else split_heads(x, node.required("num_heads"))
    size = node.attr("rotary_embedding_dim", 0) or heads.shape[3]
    if places:
        rows = positions(places, cosines.shape[0])
        cosines, sines = take(cosines, rows, 0), take(sines, rows, 0)
    cos, sin = (part(table, 2, 0, size // 2).unsqueeze(1) for table in (cosines, sines))
    turning, interleaved = part(heads, 3, 0, size), node.attr("interleaved", 0)
    if interleaved:
        pairs = turning.reshape((*turning.shape[:3], -1, 2))
        a, b = pick(pairs, 4, 0), pick(pairs, 4, 1)
    else:
        a, b = chunks(turning, 3, 2)
    turned = stack([a * cos - b * sin, a * sin + b * cos], 4 if interleaved else 3)
    result = concat([turned.reshape(turning.shape), part(heads, 3, size, heads.shape[3])], 3)
    return result if x.rank == 4 else join_heads(result)
