"""Residual streams in another basis, in which no channel stands out.

A rotation keeps a token's length, so normalizing commutes with it. It goes into the weights of
every layer that writes the stream, and its inverse into those that read the norms. Where a norm's
output is itself a shortcut, as in a post-norm model, that takes one more layer.
"""

from dataclasses import dataclass, replace

import numpy as np

from neutronkit.graph import Array, Graph, Op, Tensor, kinds, windows
from neutronkit.quantizer.float_model import computed
from neutronkit.quantizer.transformers.balance import rotation, rotation_keeping_mean
from neutronkit.quantizer.transformers.draft import Dense, Draft, Pin, bias_of, has_parameters
from neutronkit.quantizer.transformers.measure import Measurements
from neutronkit.quantizer.transformers.norms import Norm, normalize
from neutronkit.quantizer.transformers.streams import (
    CHOICES,
    Stream,
    find_streams,
    is_sum,
    moves_tokens,
)
from neutronkit.quantizer.transformers.sums import Sum, compensated
from neutronkit.quantizer.transformers.token_scales import evened, with_branches_scaled
from neutronkit.quantizer.transformers.tracing import move, places_of, take_rows

_LAYERS = ("FULLY_CONNECTED", "CONV_2D")


@dataclass(frozen=True)
class _View:
    """A tensor of the original, as `stored @ matrix + offset`."""

    stored: Tensor
    matrix: Array
    offset: Array
    """For each channel, or for each token and channel."""


@dataclass(frozen=True)
class _Basis:
    matrix: Array | None
    """None leaves the channels as they are."""
    is_centred: bool = False
    scales_tokens: bool = False
    compensates: bool = False


def rewrite_streams(
    graph: Graph,
    norms: list[Norm],
    measured: Measurements,
    pins: dict[Tensor, Pin],
    *,
    rotate: bool,
    scale_tokens: bool,
    compensate: bool,
) -> Graph:
    rewriter = _Rewriter(Draft(graph, pins), measured)
    for seed, stream in enumerate(find_streams(graph, norms)):
        rewriter.plan(stream, seed, rotate, scale_tokens, compensate)
    for op in graph.ops:
        rewriter.visit(op)
    return rewriter.draft.done()


class _Rewriter:
    def __init__(self, draft: Draft, measured: Measurements) -> None:
        self.draft, self._measured = draft, measured
        self._streams: dict[Tensor, tuple[Stream, _Basis]] = {}
        self._norms: dict[Tensor, Norm] = {}
        self._stored: dict[Tensor, Sum] = {}
        self._views: dict[Tensor, _View] = {}

    def plan(
        self, stream: Stream, seed: int, rotate: bool, scale_tokens: bool, compensate: bool
    ) -> None:
        """Each stream gets a rotation of its own. With one for all, a post-norm shortcut's matrix
        would be nearly diagonal, and its small entries would round away."""
        writer = self.draft.links.producer(stream.sums[0])
        is_rounded_already = len(stream.sums) == 1 and not (
            writer
            and (
                writer.kind in _LAYERS
                or is_sum(writer, stream.width)
                or moves_tokens(writer, stream.width)
            )
        )
        basis = _Basis(
            None,
            scales_tokens=scale_tokens and stream.is_closed and stream.is_chain,
            compensates=compensate and len(stream.sums) > 1,
        )
        if is_rounded_already:
            basis = _Basis(None)
        elif rotate and stream.is_closed and all(norm.centres for norm in stream.norms):
            matrix = rotation(stream.width, seed)
            basis = replace(basis, matrix=matrix - matrix.mean(0), is_centred=True)
        elif rotate:
            basis = replace(basis, matrix=rotation_keeping_mean(stream.width, seed))
        self._streams |= dict.fromkeys(stream.sums, (stream, basis))
        self._norms |= {norm.output: norm for norm in stream.norms}
        for tensor in stream.sums:
            if self.draft.links.producer(tensor) is None:
                self._store(tensor)

    def visit(self, op: Op) -> None:
        """Write the operator's output as it was. If nothing reads that, it is dropped later."""
        d = self.draft
        d.source = op.name
        if len(op.outputs) != 1:
            d.append(op)
        elif op.output in self._norms:
            self._normalize(self._norms[op.output])
        elif op.kind in _LAYERS and (result := self._read_view(op)):
            d.write(result, op.output)
        elif view := self._next_view(op):
            self._show(op.output, view, op)
        elif not self._is_restored(op.output):
            d.append(op)
        for tensor in op.outputs:
            if tensor in self._streams:
                self._store(tensor)
        if len(op.outputs) == 1 and self._is_restored(op.output):
            matrix = self._streams[op.output][1].matrix
            assert matrix is not None
            view = _View(self._stored[op.output].rounded(d), matrix.T, np.zeros(len(matrix)))
            self._show(op.output, view, op)

    def _is_restored(self, tensor: Tensor) -> bool:
        """Whether it is a sum that other operators may read, by rotating it back."""
        if tensor not in self._streams or tensor in self._norms:
            return False
        stream, basis = self._streams[tensor]
        op = self.draft.links.producer(tensor)
        adds = op is not None and is_sum(op, stream.width) and len(computed(op.inputs)) == 2
        return adds and basis.matrix is not None and not stream.is_closed

    def _show(self, tensor: Tensor, view: _View, op: Op | None = None) -> None:
        self._views[tensor] = view
        if op is not None and tensor.shape[-1] != len(view.matrix):
            self.draft.append(op)
        else:
            self.draft.write(
                self._project(view, np.eye(len(view.matrix), dtype=np.float32)), tensor
            )

    def _project(self, view: _View, matrix: Array, bias: Array | float = 0.0) -> Tensor:
        """The viewed tensor `@ matrix + bias`."""
        d, offsets = self.draft, view.offset @ matrix + bias
        mean = offsets.reshape(-1, offsets.shape[-1]).mean(0)
        result = d.dense(view.stored, (view.matrix @ matrix).T, mean)
        if offsets.ndim == 1:
            return result
        return d.apply("ADD", result, (offsets - mean).reshape(result.shape))

    def _next_view(self, op: Op) -> _View | None:
        """A norm's learned scale and shift, added positions, and moves of whole tokens."""
        sources = computed(op.inputs)
        if not sources or op.activation != "NONE" or not all(t in self._views for t in sources):
            return None
        view = self._views[sources[0]]
        width = len(view.matrix)
        if op.kind in ("ADD", "MUL") and len(sources) == 1:
            (constant,) = (tensor for tensor in op.inputs if tensor.is_constant)
            if op.output.shape != sources[0].shape or op.output.shape[-1] != width:
                return None
            if constant.size == 1 or constant.size == constant.shape[-1] == width:
                value = constant.value.ravel()
                if op.kind == "MUL":
                    return _View(view.stored, view.matrix * value, view.offset * value)
                return replace(view, offset=view.offset + value)
            rows = np.broadcast_to(constant.value, op.output.shape).reshape(-1, width)
            return replace(view, offset=view.offset + rows) if op.kind == "ADD" else None
        if op.kind in kinds.RESHAPES:
            return replace(view, stored=self.draft.reshape(view.stored, op.output.shape))
        alike = all(
            self._views[t].matrix is view.matrix and self._views[t].offset is view.offset
            for t in sources
        )
        has_constants = any(tensor.is_constant and tensor.is_float for tensor in op.inputs)
        if not moves_tokens(op, width) or not alike or has_constants or view.offset.ndim > 1:
            return None
        inputs = [self._views[t].stored if t in sources else t for t in op.inputs]
        return replace(view, stored=self.draft.like(op, inputs))

    def _read_view(self, op: Op) -> Tensor | None:
        """A layer that reads the stored form of its input."""
        d, view = self.draft, self._views.get(op.inputs[0])
        if view is None or not has_parameters(op) or op.inputs[1].shape[-1] != len(view.matrix):
            return None
        if layer := Dense.of(op):
            result = self._project(view, layer.weights.T, layer.bias)
            d.graph.ops[-1].options["fused_activation_function"] = op.activation
            return result
        is_padded = any(axis.before or axis.after for axis in windows(op))
        if view.offset.ndim > 1 or (is_padded and view.offset.any()):
            return None
        weights = op.inputs[1].value
        bias = bias_of(op) + (weights @ view.offset).sum((1, 2))
        return d.like(op, [view.stored, d.floats(weights @ view.matrix.T), d.floats(bias)])

    def _normalize(self, norm: Norm) -> None:
        d, stream, (_, basis) = self.draft, self._stored[norm.input], self._streams[norm.input]
        if norm.centres and not basis.is_centred:
            x = stream.rounded(d)
            centred = d.apply("SUB", x, d.unclipped(d.reduce("MEAN", x)))
            stream = replace(stream, parts=(centred,), error=None)
        result = normalize(d, norm, stream, self._measured.sizes[norm.input])
        if basis.matrix is None:
            d.write(result, norm.output)
        else:
            offset = np.zeros(len(basis.matrix), np.float32)
            self._show(norm.output, _View(result, basis.matrix.T, offset))

    def _store(self, tensor: Tensor) -> None:
        d, (_, basis) = self.draft, self._streams[tensor]
        stream = _joined_constants(d, self._addends(tensor, basis.matrix, tensor.shape[-1]))
        if basis.scales_tokens and tensor in self._measured.sizes:
            stream = evened(d, stream, self._measured.sizes[tensor])
        stream = with_branches_scaled(d, stream)
        if basis.compensates:
            stream = compensated(d, stream)
        elif tensor is not self._streams[tensor][0].sums[-1]:
            stream = replace(stream, parts=(stream.rounded(d),))
        self._stored[tensor] = stream

    def _addends(self, tensor: Tensor, matrix: Array | None, width: int) -> Sum:
        """`tensor @ matrix`, before anything is added up."""
        d, op = self.draft, self.draft.links.producer(tensor)
        if tensor in self._stored and self._streams[tensor][1].matrix is matrix:
            return self._stored[tensor]
        view = self._views.get(tensor)
        if view and matrix is not None:
            return Sum((d.reshape(self._project(view, matrix), tensor.shape),))
        if op and is_sum(op, width):
            first, second = (self._addends(_broadcast(t, tensor), matrix, width) for t in op.inputs)
            return first + second
        if op and op.kind in (*kinds.RESHAPES, *CHOICES) and moves_tokens(op, width):
            return self._chosen(op, self._addends(op.inputs[0], matrix, width), width)
        if matrix is None:
            return Sum((tensor,))
        if op and moves_tokens(op, width):
            return self._blended(op, matrix)
        return Sum((self._rotated(tensor, matrix),))

    def _chosen(self, op: Op, stream: Sum, width: int) -> Sum:
        """Some of the tokens, or all in another order or shape."""
        d = self.draft
        if op.kind in kinds.RESHAPES:
            return stream.map(lambda x: d.reshape(x, op.output.shape))
        if not stream.parts:
            stream = Sum((stream.rounded(d),))  # one move is enough
        stream = stream.map(lambda x: _moved(d, op, x))
        if stream.scale is None:
            return stream
        rows = move(op, 0, {op.inputs[0]: places_of(op.inputs[0])}).ravel()[::width] // width
        in_samples = np.reshape(stream.scale_in_samples, (-1, stream.scale.size))[:, rows].ravel()
        return replace(
            stream, scale=take_rows(d, stream.scale, 1, rows), scale_in_samples=in_samples
        )

    def _blended(self, op: Op, matrix: Array) -> Sum:
        d = self.draft
        inputs = [
            self._addends(t, matrix, len(matrix)).rounded(d) if t.is_float else t for t in op.inputs
        ]
        if op.kind != "CONCATENATION" or not any(tensor.is_constant for tensor in inputs):
            return Sum((d.like(op, inputs),))
        # A class token is added with the positions, so that it need not share the patches' range.
        blanks = [d.floats(np.zeros(t.shape)) if t.is_constant else t for t in inputs]
        values = [t.value if t.is_constant else np.zeros(t.shape) for t in inputs]
        return Sum((d.like(op, blanks), d.floats(np.concatenate(values, op.options["axis"]))))

    def _rotated(self, tensor: Tensor, matrix: Array) -> Tensor:
        """`tensor @ matrix`, within the operator that writes it if that can be."""
        d, op, width = self.draft, self.draft.links.producer(tensor), len(matrix)

        def turned(value: Array) -> Tensor:
            return d.floats((value.reshape(-1, width) @ matrix).reshape(value.shape))

        if tensor.is_constant:
            return turned(tensor.value)
        if op and op.activation == "NONE" and tensor.shape[-1] == width:
            if op.kind in _LAYERS and has_parameters(op) and _is_ungrouped(op):
                source, d.source = d.source, op.name
                result = self._rotated_layer(op, matrix)
                d.source = source
                return result
            if op.kind == "GATHER" and op.inputs[0].is_constant and op.options["axis"] == 0:
                return d.like(op, [turned(op.inputs[0].value), op.inputs[1]])
            factor = op.input(1)
            per_channel = factor.size == 1 or factor.size == factor.shape[-1] == width
            if op.kind == "MUL" and factor.is_constant and per_channel:
                return self._addends(
                    op.inputs[0], factor.value.reshape(-1, 1) * matrix, width
                ).rounded(d)
        return d.reshape(d.dense(tensor, matrix.T, np.zeros(width)), tensor.shape)

    def _rotated_layer(self, op: Op, matrix: Array) -> Tensor:
        d, layer = self.draft, Dense.of(op)
        view = self._views.get(op.inputs[0])
        if layer and view and layer.weights.shape[1] == len(view.matrix):
            result = self._project(view, layer.weights.T @ matrix, layer.bias @ matrix)
            return d.reshape(result, op.output.shape)
        weights = np.tensordot(matrix.T, op.inputs[1].value, 1)
        result = d.like(op, [op.inputs[0], d.floats(weights), d.floats(bias_of(op) @ matrix)])
        return d.unclipped(result) if op.output in d.pins else result


def _moved(d: Draft, op: Op, x: Tensor) -> Tensor:
    if x.is_constant:
        return d.floats(move(op, 0, {op.inputs[0]: x.value}))
    return d.like(op, [x, *op.inputs[1:]])


def _joined_constants(d: Draft, stream: Sum) -> Sum:
    constants = [tensor.value for tensor in stream.branches if tensor.is_constant]
    if len(constants) < 2:
        return stream
    return replace(stream, branches=(*computed(list(stream.branches)), d.floats(sum(constants))))


def _broadcast(tensor: Tensor, like: Tensor) -> Tensor:
    if not tensor.is_constant:
        return tensor
    return replace(tensor, shape=like.shape, data=np.broadcast_to(tensor.value, like.shape))


def _is_ungrouped(layer: Op) -> bool:
    return layer.kind != "CONV_2D" or layer.inputs[0].shape[-1] == layer.inputs[1].shape[-1]
