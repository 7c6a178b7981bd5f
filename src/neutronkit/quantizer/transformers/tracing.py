"""Expressing a tensor as picked and scaled elements of an earlier one."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from neutronkit.graph import Array, Links, Op, Tensor, kinds
from neutronkit.graph.elements import moved
from neutronkit.quantizer.transformers.draft import Draft

_MOVES = kinds.RESHAPES | {
    *("TRANSPOSE", "SLICE", "STRIDED_SLICE", "SPLIT", "SPLIT_V", "UNPACK", "GATHER"),
    *("CONCATENATION", "PACK", "TILE", "BROADCAST_TO"),
}
_MAX_DEPTH = 24
_MAX_TERMS = 2  # rotary positions mix each channel with one other


class Term(NamedTuple):
    """`source.flat[places] * factors`. Both arrays have the traced tensor's shape."""

    places: Array
    factors: Array


@dataclass(frozen=True)
class Traced:
    """A tensor as a sum of terms."""

    source: Tensor
    terms: list[Term]


def trace(links: Links, tensor: Tensor, depth: int = _MAX_DEPTH) -> Traced:
    """Follow moves, constant factors and sums back, as long as they start from one tensor."""
    op = links.producer(tensor)
    if op is not None and depth and _is_linear(op):
        operands = {t: trace(links, t, depth - 1) for t in op.inputs if not t.is_constant}
        if len({traced.source for traced in operands.values()}) == 1:
            terms = _through(op, op.outputs.index(tensor), operands)
            if 0 < len(terms) <= _MAX_TERMS:
                return Traced(next(iter(operands.values())).source, terms)
    return Traced(tensor, [Term(places_of(tensor), np.ones(tensor.shape, np.float32))])


def places_of(tensor: Tensor) -> Array:
    return np.arange(tensor.size, dtype=np.int32).reshape(tensor.shape)


def _is_linear(op: Op) -> bool:
    if op.activation != "NONE" or not all(t.is_float or t.is_constant for t in op.inputs):
        return False
    constants = [tensor for tensor in op.inputs if tensor.is_constant and tensor.is_float]
    if op.kind in ("MUL", "ADD", "SUB", "NEG"):
        whole = all(t.is_constant or t.shape == op.output.shape for t in op.inputs)
        return whole and len(constants) == (op.kind == "MUL")
    return op.kind in _MOVES and not constants


def _through(op: Op, output: int, operands: dict[Tensor, Traced]) -> list[Term]:
    def times(tensor: Tensor, factor: Array | float) -> list[Term]:
        return [Term(term.places, term.factors * factor) for term in operands[tensor].terms]

    if op.kind == "NEG":
        return times(op.inputs[0], -1)
    if op.kind == "MUL":
        x, constant = sorted(op.inputs, key=lambda tensor: tensor.is_constant)
        return times(x, constant.value)
    if op.kind in ("ADD", "SUB"):
        return [*times(op.inputs[0], 1), *times(op.inputs[1], 1 if op.kind == "ADD" else -1)]
    results = []
    for at in range(max(len(traced.terms) for traced in operands.values())):
        terms = [
            _term(operands[t], at) if t in operands else Term(t.value, t.value) for t in op.inputs
        ]
        places, factors = (moved(op, arrays) for arrays in zip(*terms, strict=True))
        results += [Term(places[output], factors[output])] if places else []
    return results


def _term(traced: Traced, at: int) -> Term:
    """A term that adds nothing, where there are too few."""
    first = traced.terms[0]
    return traced.terms[at] if at < len(traced.terms) else Term(first.places, 0 * first.factors)


def rows_and_columns(places: Array, width: int) -> tuple[Array, Array] | None:
    """If each row of `places` picks channels of one token: those tokens, and those channels.

    For `places` of shape [..., n, d] they are [..., n] and [..., d].
    """
    rows, columns = np.divmod(places, width)
    if (rows == rows[..., :1]).all() and (columns == columns[..., :1, :]).all():
        return rows[..., 0], columns[..., 0, :]
    return None


def take_rows(draft: Draft, x: Tensor, width: int, rows: Array) -> Tensor:
    """Some of the tokens of `x`, in this order. The caller gives the result its shape."""
    rows, count = rows.ravel(), x.size // width
    while cut := _cut(rows, count):
        period, start, length = cut
        x = draft.reshape(x, (count // period, period * width))
        x = draft.slice(x, 1, start * width, (start + length) * width)
        rows, count = rows // period * length + rows % period - start, count // period * length
    axes = _as_transpose(rows) if len(rows) == count else None
    if axes is None:
        return draft.op("GATHER", [draft.reshape(x, (count, width)), draft.ints(rows)])
    # One axis at a time, so that the channels stay last and no tensor has more than four axes.
    left, placed = sorted(axes, reverse=True), 1
    for axis in axes:
        skipped = int(np.prod([size for _, size in left[: left.index(axis)]]))
        if skipped > 1:
            shape = (placed, skipped, axis[1], x.size // (placed * skipped * axis[1]))
            x = draft.transpose(draft.reshape(x, shape), (0, 2, 1, 3))
        left.remove(axis)
        placed *= axis[1]
    return x


def _cut(rows: Array, count: int) -> tuple[int, int, int] | None:
    """A period, and the start and length of the run within it to which all these rows belong."""
    wanted = np.unique(rows)
    gaps = np.flatnonzero(np.diff(wanted) > 1)
    length = int(gaps[0]) + 1 if gaps.size else len(wanted)
    period = int(wanted[length] - wanted[0]) if gaps.size else count
    start = int(wanted[0]) % period
    is_inside = (wanted % period >= start) & (wanted % period < start + length)
    fits = length < period and count % period == 0 and start + length <= period
    return (period, start, length) if fits and is_inside.all() else None


def _as_transpose(rows: Array) -> list[tuple[int, int]] | None:
    """The stride and size of each axis, if `rows` is a transposed range."""
    if not np.array_equal(np.sort(rows), np.arange(len(rows))) or rows[0]:
        return None
    axes: list[tuple[int, int]] = []
    while len(rows) > 1:
        stride = int(rows[1])
        breaks = np.flatnonzero(np.diff(rows) != stride)
        size = int(breaks[0]) + 1 if breaks.size else len(rows)
        if len(rows) % size or (np.diff(rows.reshape(-1, size)) != stride).any():
            return None
        axes.insert(0, (stride, size))
        rows = rows[::size]
    return axes
