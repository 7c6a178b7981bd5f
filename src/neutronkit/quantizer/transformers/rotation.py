"""Residual streams in another basis, in which no channel stands out.

A rotation keeps a token's length, so normalizing commutes with it. It goes into the weights of
every layer that writes the stream, and its inverse into those that read the norms. Where a norm's
output is itself a shortcut, as in a post-norm model, that takes one more layer.
"""

from dataclasses import dataclass, replace

import numpy as np

from neutronkit.graph import Array, Graph, Op, Tensor
from neutronkit.quantizer.float_model import computed
from neutronkit.quantizer.patterns.norms import Norm
from neutronkit.quantizer.transformers.addends import Addends
from neutronkit.quantizer.transformers.balance import rotation, rotation_keeping_mean
from neutronkit.quantizer.transformers.draft import Draft, Pin
from neutronkit.quantizer.transformers.measure import Measurements
from neutronkit.quantizer.transformers.norms import PEAKED, normalize
from neutronkit.quantizer.transformers.streams import Stream, find_streams, is_sum, moves_tokens
from neutronkit.quantizer.transformers.sums import compensated
from neutronkit.quantizer.transformers.token_scales import with_branches_scaled, with_token_scales
from neutronkit.quantizer.transformers.views import LAYERS, View, read_by_layer, view_after


@dataclass(frozen=True, kw_only=True)
class StreamRewrites:
    rotate: bool
    scale_tokens: bool
    compensate: bool


@dataclass(frozen=True)
class _Storage:
    """How one stream is stored."""

    stream: Stream
    addends: Addends
    is_centred: bool


def rewrite_streams(
    graph: Graph,
    norms: list[Norm],
    measured: Measurements,
    pins: dict[Tensor, Pin],
    wanted: StreamRewrites,
) -> Graph:
    rewriter = _Rewriter(Draft(graph, pins), measured, wanted)
    # With one rotation for all, a post-norm shortcut's matrix would be nearly diagonal, and its
    # small entries would round away.
    for seed, stream in enumerate(find_streams(graph, norms)):
        rewriter.add(stream, seed)
    rewriter.store(graph.inputs)
    for op in graph.ops:
        rewriter.visit(op)
    return rewriter.draft.done()


class _Rewriter:
    def __init__(self, draft: Draft, measured: Measurements, wanted: StreamRewrites) -> None:
        self.draft, self._measured, self._wanted = draft, measured, wanted
        self._storage: dict[Tensor, _Storage] = {}
        self._norms: dict[Tensor, Norm] = {}
        self._views: dict[Tensor, View] = {}

    def add(self, stream: Stream, seed: int) -> None:
        matrix: Array | None = None
        rotates = self._wanted.rotate and not self._cannot_fold(stream)
        is_centred = rotates and stream.is_closed and all(norm.centres for norm in stream.norms)
        if is_centred:
            turn = rotation(stream.width, seed)
            matrix = turn - turn.mean(0)
        elif rotates:
            matrix = rotation_keeping_mean(stream.width, seed)
        storage = _Storage(
            stream, Addends(self.draft, self._views, stream.width, matrix), is_centred
        )
        self._storage |= dict.fromkeys(stream.sums, storage)
        self._norms |= {norm.output: norm for norm in stream.norms}

    def _cannot_fold(self, stream: Stream) -> bool:
        """Whether it is one tensor whose producer can take no rotation, as a depthwise layer."""
        op, width = self.draft.links.producer(stream.sums[0]), stream.width
        takes = op and (op.kind in LAYERS or is_sum(op, width) or moves_tokens(op, width))
        return len(stream.sums) == 1 and not takes

    def visit(self, op: Op) -> None:
        """Write the operator's output as it was. If nothing reads that, it is dropped later."""
        d = self.draft
        d.source = op.name
        if len(op.outputs) != 1:
            d.append(op)
        elif op.output in self._norms:
            self._normalize(self._norms[op.output])
        elif (matrix := self._rotation_to_undo(op)) is not None:
            self.store(op.outputs)
            stored = self._storage[op.output].addends.stored[op.output]
            self._write_unrotated(op.output, View.of_rotated(stored.rounded(d), matrix))
            return
        elif result := read_by_layer(d, op, self._views):
            d.write(result, op.output)
        elif (view := view_after(d, op, self._views)) and op.output.shape[-1] == view.width:
            self._write_unrotated(op.output, view)
        else:
            d.append(op)
            self._views |= {op.output: view} if view else {}
        self.store(op.outputs)

    def _rotation_to_undo(self, op: Op) -> Array | None:
        """The rotation of a sum that other operators than norms may read."""
        storage = self._storage.get(op.output)
        adds = storage and is_sum(op, storage.stream.width) and len(computed(op.inputs)) == 2
        return storage.addends.matrix if storage and adds and not storage.stream.is_closed else None

    def _write_unrotated(self, tensor: Tensor, view: View) -> None:
        self._views[tensor] = view
        self.draft.write(view.times(self.draft, np.eye(view.width, dtype=np.float32)), tensor)

    def _normalize(self, norm: Norm) -> None:
        d, storage = self.draft, self._storage[norm.input]
        stream, matrix = storage.addends.stored[norm.input], storage.addends.matrix
        if norm.centres and not storage.is_centred:
            x = stream.rounded(d)
            centred = d.apply("SUB", x, d.unclipped(d.reduce("MEAN", x)))
            stream = replace(stream, parts=(centred,), error=None)
        is_peaked = matrix is None and np.abs(self._measured.extremes[norm.output]).max() > PEAKED
        result = normalize(d, norm, stream, self._measured.sizes[norm.input], is_peaked)
        if matrix is None:
            d.write(result, norm.output)
        else:
            self._write_unrotated(norm.output, View.of_rotated(result, matrix))

    def store(self, tensors: list[Tensor]) -> None:
        """Add up those of the tensors that are sums of a stream."""
        d, wanted = self.draft, self._wanted
        for tensor in (tensor for tensor in tensors if tensor in self._storage):
            storage = self._storage[tensor]
            stream, found = storage.stream, storage.addends.of(tensor)
            may_scale = stream.is_closed and stream.is_chain and tensor in self._measured.sizes
            if wanted.scale_tokens and may_scale and not self._cannot_fold(stream):
                found = with_token_scales(d, found, self._measured.sizes[tensor])
            found = with_branches_scaled(d, found)
            if wanted.compensate and len(stream.sums) > 1:
                found = compensated(d, found)
            elif tensor is not stream.sums[-1]:
                found = replace(found, parts=(found.rounded(d),))
            storage.addends.stored[tensor] = found
