"""Recognising attention: softmax(q k + biases and masks) v, in heads and windows."""

import math
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from neutronkit.graph import Array, Graph, Links, Op, Shape, Tensor, kinds
from neutronkit.quantizer.patterns.mask_paths import MILDEST_MASK
from neutronkit.quantizer.transformers.tracing import rows_and_columns, trace

_SELECTS = ("SELECT", "SELECT_V2")


@dataclass(frozen=True)
class Operand:
    """The queries, keys or values. Arrays have an entry for each matrix of the batch."""

    tensor: Tensor
    flipped: bool
    """Whether `tensor` has its channels before its tokens."""
    source: Tensor
    """What it is cut from: most often the output of a layer."""
    rows: Array
    """[matrix, token]: the tokens of `source`."""
    columns: Array
    """[term, matrix, channel]: the channels of `source`. Rotary positions give a second term."""
    factors: Array
    """[term, matrix, token, channel]"""


@dataclass(frozen=True)
class Addend:
    """A bias or a mask that is added to the scores."""

    tensor: Tensor
    shape: Shape
    """That of the scores where it is added."""
    factor: float
    hides_where: bool | None = None
    """If `tensor` is a condition: the value at which it hides a score."""


@dataclass(frozen=True)
class Attention:
    softmax: Op
    result: Tensor
    batch: Shape
    queries: Operand
    keys: Operand
    values: Operand
    gain: float
    """What multiplies q k on its way to the exponential."""
    addends: list[Addend]
    heads: Array
    """[head, window]: the matrices of the batch. Those of one head use the same channels."""


def find_attention(graph: Graph) -> list[Attention]:
    links = Links(graph)
    softmaxes = (op for op in graph.ops if op.kind == "SOFTMAX" and op.output.dtype == np.float32)
    return [found for op in softmaxes if (found := _attention(links, op))]


def _attention(links: Links, softmax: Op) -> Attention | None:
    weighting = _value_product(links, softmax.output)
    scoring = _score_product(links, softmax.inputs[0], softmax.options["beta"])
    if weighting is None or scoring is None:
        return None
    product, gain, addends = scoring
    batch, size = product.output.shape[:-2], product.output.shape[-2:]
    if softmax.output.shape[-1] != size[1] or weighting.inputs[0].shape[-2:] != size:
        return None
    if math.prod(weighting.output.shape[:-2]) != math.prod(batch):
        return None
    queries = _operand(links, product.inputs[0], product.options["adj_x"], batch)
    keys = _operand(links, product.inputs[1], not product.options["adj_y"], batch)
    values = _operand(
        links, weighting.inputs[1], weighting.options["adj_y"], weighting.output.shape[:-2]
    )
    if not (queries and keys and values):
        return None
    heads = _heads((queries, keys, values))
    return Attention(softmax, weighting.output, batch, queries, keys, values, gain, addends, heads)


def _heads(operands: tuple[Operand, ...]) -> Array:
    """Matrices that differ only in their tokens are windows of one head, if they share none."""
    count, found = len(operands[0].rows), defaultdict(list)
    for at in range(count):
        found[tuple(operand.columns[:, at].tobytes() for operand in operands)].append(at)
    are_windows = len({len(windows) for windows in found.values()}) == 1 and all(
        len(np.unique(operand.rows[windows, 0])) == len(windows)
        for windows in found.values()
        for operand in operands
    )
    return np.array(list(found.values())) if are_windows else np.arange(count)[:, None]


def _value_product(links: Links, probabilities: Tensor) -> Op | None:
    """The product with the values."""
    users = links.users(probabilities)
    # PyTorch turns the NaN of a row that is all masked into 0.
    if [op.kind for op in users] in (["NOT_EQUAL", select] for select in _SELECTS):
        return _value_product(links, users[1].output)
    products = [op for op in users if op.kind == "BATCH_MATMUL" and not op.options["adj_x"]]
    if len(products) == 1 and products[0].inputs[0] is probabilities:
        return products[0]
    reshapes = len(users) == 1 and users[0].kind in kinds.RESHAPES
    return _value_product(links, users[0].output) if reshapes else None


def _score_product(
    links: Links, scores: Tensor, gain: float
) -> tuple[Op, float, list[Addend]] | None:
    """The product of queries and keys, the factor after it, and what is added to it."""
    op = links.producer(scores)
    if op is None or op.activation != "NONE":
        return None
    if op.kind == "BATCH_MATMUL":
        return op, gain, []
    if op.kind in kinds.RESHAPES:
        return _score_product(links, op.inputs[0], gain)
    if op.kind in ("MUL", "DIV") and op.inputs[1].is_constant and op.inputs[1].size == 1:
        factor = float(op.inputs[1].value.flat[0])
        power = 1 if op.kind == "MUL" else -1
        return _score_product(links, op.inputs[0], gain * factor**power) if factor > 0 else None
    choices: list[tuple[Tensor, list[Addend]]] = []
    if selection := _selection(op, scores.shape):
        choices = [(selection[0], [selection[1]])]
    elif op.kind == "SUB":
        choices = [(op.inputs[0], _addends(links, op.inputs[1], scores.shape, -gain))]
    elif op.kind == "ADD":
        orders = (op.inputs, op.inputs[::-1])
        choices = [(x, _addends(links, other, scores.shape, gain)) for x, other in orders]
    for x, addends in choices:
        if x.size == scores.size and (found := _score_product(links, x, gain)):
            return found[0], found[1], [*found[2], *addends]
    return None


def _selection(op: Op, shape: Shape) -> tuple[Tensor, Addend] | None:
    """For a SELECT that masks: what it lets through, and its mask."""
    if op.kind not in _SELECTS:
        return None
    condition, chosen, other = op.inputs
    for hides_where, fill, kept in ((True, chosen, other), (False, other, chosen)):
        if fill.is_constant and fill.value.max() <= -MILDEST_MASK:
            return kept, Addend(condition, shape, 1.0, hides_where)
    return None


def _addends(links: Links, tensor: Tensor, shape: Shape, factor: float) -> list[Addend]:
    """Take apart a bias and a mask that were joined, as they need very different ranges."""
    op = links.producer(tensor)
    if op is not None and factor > 0 and (selection := _selection(op, shape)):
        return [*_addends(links, selection[0], shape, factor), selection[1]]
    is_sum = op is not None and op.kind == "ADD" and op.activation == "NONE"
    if op and is_sum and all(t.size > 1 for t in op.inputs):
        return [found for t in op.inputs for found in _addends(links, t, shape, factor)]
    return [Addend(tensor, shape, factor)]


def _operand(links: Links, tensor: Tensor, flipped: bool, batch: Shape) -> Operand | None:
    traced = trace(links, tensor)
    width = traced.source.shape[-1]
    picks = [rows_and_columns(matrices(t.places, flipped, batch), width) for t in traced.terms]
    found = [pick for pick in picks if pick is not None]
    if len(found) < len(picks) or not np.array_equal(found[0][0], found[-1][0]):
        return None
    columns = np.stack([columns for _, columns in found])
    if not all(np.isin(other, own).all() for own, other in zip(*columns[[0, -1]], strict=True)):
        return None
    factors = np.stack([matrices(term.factors, flipped, batch) for term in traced.terms])
    if len(factors) == 1 and (factors == factors[:, :, :1]).all():
        factors = factors[:, :, :1].copy()
    return Operand(tensor, flipped, traced.source, found[0][0].copy(), columns, factors)


def matrices(value: Array, flipped: bool, batch: Shape) -> Array:
    """An operand of BATCH_MATMUL as [matrix, token, channel]."""
    value = value.swapaxes(-1, -2) if flipped else value
    if math.prod(value.shape[:-2]) != math.prod(batch):
        value = np.broadcast_to(value, (*batch, *value.shape[-2:]))
    return value.reshape(-1, *value.shape[-2:])
