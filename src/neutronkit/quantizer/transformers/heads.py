"""Attention, rewritten with separate layers for each head.

Each head's queries and keys come from layers of their own, so they and their scores get their own
ranges, and nothing has to be transposed.
"""

from dataclasses import dataclass, replace

import numpy as np

from neutronkit.graph import Array, Graph, Tensor, kinds
from neutronkit.quantizer.transformers.attention import Attention, Operand, matrices
from neutronkit.quantizer.transformers.balance import balanced, balanced_pairs, covariance
from neutronkit.quantizer.transformers.draft import Dense, Draft, Pin
from neutronkit.quantizer.transformers.measure import Measurements
from neutronkit.quantizer.transformers.scores import Scorer
from neutronkit.quantizer.transformers.softmax import visible_depth, weighted_values
from neutronkit.quantizer.transformers.tracing import rows_and_columns, take_rows, trace

_SCORES_AT_ONCE = 1 << 20  # heads share one softmax up to this size, which saves operators


@dataclass(frozen=True)
class _Basis:
    """A head's operand x is stored as `(x - centre) @ matrix`."""

    matrix: Array
    centre: Array


@dataclass(frozen=True)
class _Output:
    """Where the heads' results go, once they are side by side."""

    tensor: Tensor
    rows: Array
    width: int
    layer: Dense | None = None
    """The layer that reads `tensor`, with its columns in the order of the heads."""


def rewrite_attention(
    graph: Graph,
    found: list[Attention],
    measured: Measurements,
    pins: dict[Tensor, Pin],
    *,
    balance: bool,
    split: bool,
) -> Graph:
    d = Draft(graph, pins)
    scorer = Scorer(d, measured)
    blocks = [_Block(d, attention, measured, balance) for attention in found]
    by_last_tensor = {block.last_tensor: block for block in blocks}
    for op in graph.ops:
        if op.outputs and op.output in by_last_tensor:
            by_last_tensor[op.output].write(scorer, split)
        else:
            d.append(op)
    return d.done()


class _Block:
    def __init__(
        self, draft: Draft, attention: Attention, measured: Measurements, balance: bool
    ) -> None:
        self._draft, self._attention, self._measured = draft, attention, measured
        self._balance = balance
        self._output = _find_output(draft, attention)
        self._made: dict[tuple[object, ...], Tensor] = {}

    @property
    def last_tensor(self) -> Tensor:
        output = self._output
        return output.layer.op.output if output.layer else output.tensor

    def write(self, scorer: Scorer, split: bool) -> None:
        d, a = self._draft, self._attention
        d.source = a.softmax.name
        count, windows = a.heads.shape
        keys = a.keys.rows.shape[1]
        at_once = max(1, _SCORES_AT_ONCE // (windows * a.queries.rows.shape[1] * keys))
        value_bases = [self._value_basis(head) for head in range(count)]
        results = []
        for heads in np.array_split(np.arange(count), -(-count // at_once)):
            operands = {int(head): self._queries_and_keys(head) for head in heads}
            distances = scorer.distances(a, operands, visible_depth(keys, split))
            values = [self._head(a.values, head, value_bases[head]) for head in heads]
            mixed = weighted_values(d, distances, d.concatenation(values, 1), split)
            results += [d.slice(mixed, 1, at, at + 1) for at in range(len(heads))]
        self._finish(d.concatenation(results, -1), value_bases)

    def _finish(self, joined: Tensor, bases: list[_Basis]) -> None:
        d, output = self._draft, self._output
        result = take_rows(d, joined, output.width, output.rows)
        if layer := output.layer:
            d.source = layer.op.name
            parts = zip(np.hsplit(layer.weights, len(bases)), bases, strict=True)
            weights = np.hstack([part @ np.linalg.inv(basis.matrix).T for part, basis in parts])
            bias = layer.bias + layer.weights @ np.concatenate([basis.centre for basis in bases])
            result = d.reshape(result, output.tensor.shape)
            result = d.dense(result, weights, bias, layer.op.activation)
        d.write(result, self.last_tensor)

    def _queries_and_keys(self, head: int) -> tuple[Tensor, Tensor]:
        """A shift of all keys moves each row of scores as a whole, which softmax does not see."""
        a = self._attention
        matrix = np.eye(a.keys.columns.shape[-1])
        centre = origin = np.zeros(len(matrix))
        takes_basis = (x.tensor.is_constant or self._layer(x) for x in (a.queries, a.keys))
        if self._balance and all(takes_basis):
            sharing = a.heads[self._sharing(a.keys, head)]
            _, queries = self._measured.moments_of(a.queries, sharing)
            mean, keys = self._measured.moments_of(a.keys, sharing)
            if _is_plain(a.queries) and _is_plain(a.keys):
                matrix, centre = balanced(queries, covariance(mean, keys)), mean
            else:
                matrix = balanced_pairs(queries, keys, _partners(a.keys, a.heads[head, 0]))
        return (
            self._head(a.queries, head, _Basis(matrix * a.gain, origin)),
            self._head(a.keys, head, _Basis(np.linalg.inv(matrix).T, centre)),
        )

    def _value_basis(self, head: int) -> _Basis:
        """Probabilities sum to 1, so the next layer can put the values' mean back."""
        a, reader = self._attention, self._output.layer
        size = a.values.columns.shape[-1]
        if not (self._balance and reader and self._layer(a.values) and _is_plain(a.values)):
            return _Basis(np.eye(size), np.zeros(size))
        sharing = self._sharing(a.values, head)
        mean, values = self._measured.moments_of(a.values, a.heads[sharing])
        weights = reader.weights.reshape(-1, len(a.heads), size)[:, sharing].reshape(-1, size)
        return _Basis(balanced(covariance(mean, values), weights.T @ weights), mean)

    def _sharing(self, operand: Operand, head: int) -> Array:
        """The heads that use the same keys or values as this one."""
        columns = operand.columns[0, self._attention.heads[:, 0]]
        return np.flatnonzero((columns == columns[head]).all(1))

    def _layer(self, operand: Operand) -> Dense | None:
        layer = Dense.of(self._draft.links.producer(operand.source))
        return layer if layer and layer.op.activation == "NONE" else None

    def _head(self, operand: Operand, head: int, basis: _Basis) -> Tensor:
        """One head's operand, as [window, 1, token, channel]."""
        windows = self._attention.heads[head]
        parts = operand.rows[windows], operand.columns[:, windows[0]], operand.factors[:, windows]
        if operand.tensor.is_constant:  # such as learned queries
            value = matrices(operand.tensor.value, operand.flipped, self._attention.batch)
            return self._draft.floats((value[windows, None] - basis.centre) @ basis.matrix)
        key = (operand.source, *(part.tobytes() for part in (*parts, basis.matrix)))
        if key not in self._made:
            writer = self._draft.links.producer(operand.source)
            with self._draft.named_after(writer or self._attention.softmax):
                self._made[key] = self._make(operand, windows, basis)
        return self._made[key]

    def _make(self, operand: Operand, windows: Array, basis: _Basis) -> Tensor:
        d, layer = self._draft, self._layer(operand)
        columns, factors = operand.columns[0, windows[0]], operand.factors[:, windows]
        if layer:
            tokens = self._tokens(layer.input, layer.weights.shape[1], operand.rows[windows])
            matrix = (
                factors[0, 0, 0, :, None] * basis.matrix if _is_plain(operand) else basis.matrix
            )
            bias = layer.bias[columns] @ matrix - basis.centre @ basis.matrix
            x = d.dense(tokens, matrix.T.astype(np.float32) @ layer.weights[columns], bias)
            if _is_plain(operand):
                return x
        else:
            tokens = self._tokens(operand.source, operand.source.shape[-1], operand.rows[windows])
            x, factors = _take_columns(d, tokens, columns), factors * np.diag(basis.matrix)
        terms = [x]
        if len(factors) > 1:
            terms.append(_take_columns(d, x, _partners(operand, windows[0])))
        pairs = zip(terms, factors[:, :, None], strict=True)
        return d.total([t if (f == 1).all() else d.apply("MUL", t, f) for t, f in pairs])

    def _tokens(self, x: Tensor, width: int, rows: Array) -> Tensor:
        key = (x, rows.tobytes())
        if key not in self._made:
            taken = take_rows(self._draft, x, width, rows)
            self._made[key] = self._draft.reshape(taken, (len(rows), 1, rows.shape[1], width))
        return self._made[key]


def _is_plain(operand: Operand) -> bool:
    """Whether each head is a choice of channels, with factors that can go into weights."""
    factors = operand.factors
    return factors.shape[0] == factors.shape[2] == 1 and bool((factors == factors[:, :1]).all())


def _partners(operand: Operand, matrix: int) -> Array:
    """For each channel of a head, the one that rotary positions mix into it."""
    own, other = operand.columns[[0, -1], matrix]
    return np.asarray((other[:, None] == own).argmax(1))


def _take_columns(d: Draft, x: Tensor, columns: Array) -> Tensor:
    if (np.diff(columns) == 1).all():
        return d.slice(x, x.rank - 1, int(columns[0]), int(columns[-1]) + 1)
    return d.dense(x, np.eye(x.shape[-1])[columns], np.zeros(len(columns)))


def _find_output(d: Draft, attention: Attention) -> _Output:
    result = end = attention.result
    while (user := d.links.only_user(end)) and user.kind in (*kinds.RESHAPES, "TRANSPOSE"):
        end = user.output
    # Where each element of the original result is, once the heads are side by side.
    size = result.shape[-1]
    original = np.arange(result.size).reshape(-1, *result.shape[-2:])
    position = np.empty(result.size, np.int64)
    position[original[attention.heads].transpose(1, 2, 0, 3).ravel()] = np.arange(result.size)
    width = len(attention.heads) * size
    places = position[trace(d.links, end).terms[0].places].reshape(-1, width)
    if picked := rows_and_columns(places, width):
        rows, columns = picked
        layer = Dense.of(d.links.only_user(end))
        if layer and layer.weights.shape[1] == width:
            ordered = replace(layer, weights=layer.weights[:, np.argsort(columns)])
            return _Output(end, rows, width, ordered)
        if np.array_equal(columns, np.arange(width)):
            return _Output(end, rows, width)
    return _Output(result, position[::size] // size, size)
