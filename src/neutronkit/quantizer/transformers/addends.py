"""Folding a rotation into the layers, embeddings and constants that add to the residual."""

from dataclasses import dataclass, field, replace

import numpy as np

from neutronkit.graph import Array, Op, Tensor, kinds
from neutronkit.graph.elements import moved
from neutronkit.quantizer.emit.weights import bias_of
from neutronkit.quantizer.float_model import computed
from neutronkit.quantizer.transformers.draft import Dense, Draft, has_parameters
from neutronkit.quantizer.transformers.streams import SELECTIONS, is_sum, moves_tokens
from neutronkit.quantizer.transformers.sums import Sum
from neutronkit.quantizer.transformers.tracing import places_of, take_rows
from neutronkit.quantizer.transformers.views import LAYERS, View, is_per_channel


@dataclass(frozen=True)
class Addends:
    """Expresses each tensor of one residual stream, times `matrix`, as a sum."""

    draft: Draft
    views: dict[Tensor, View]
    width: int
    matrix: Array | None
    """None leaves the channels as they are."""
    stored: dict[Tensor, Sum] = field(default_factory=dict)
    """The stream's sums so far."""

    def of(self, tensor: Tensor) -> Sum:
        d, op = self.draft, self.draft.links.producer(tensor)
        if tensor in self.stored:
            return self.stored[tensor]
        if tensor in self.views and self.matrix is not None:
            return Sum((d.reshape(self.views[tensor].times(d, self.matrix), tensor.shape),))
        if op and is_sum(op, self.width):
            first, second = (self.of(_broadcast(addend, tensor)) for addend in op.inputs)
            return self._with_constants_joined(first + second)
        moves = op is not None and moves_tokens(op, self.width)
        if op and moves and op.kind in (*kinds.RESHAPES, *SELECTIONS):
            return self._selected(op, self.of(op.inputs[0]))
        if self.matrix is None:
            return Sum((tensor,))
        return (
            self._joined_or_averaged(op)
            if op and moves
            else Sum((self._rotated(tensor, self.matrix),))
        )

    def _with_constants_joined(self, stream: Sum) -> Sum:
        constants = [tensor.value for tensor in stream.branches if tensor.is_constant]
        if len(constants) < 2:
            return stream
        joined = self.draft.floats(np.sum(constants, 0))
        return replace(stream, branches=(*computed(list(stream.branches)), joined))

    def _selected(self, op: Op, stream: Sum) -> Sum:
        """Some of the tokens, or all in another order or shape."""
        d, source = self.draft, op.inputs[0]

        def picked(x: Tensor) -> Tensor:
            if x.is_constant:
                return d.floats(moved(op, [x.value])[0])
            return d.like(op, [x, *op.inputs[1:]])

        if op.kind in kinds.RESHAPES:
            return stream.map(lambda x: d.reshape(x, op.output.shape))
        if not stream.parts:
            return Sum((picked(stream.rounded(d)),))
        if stream.scale is None:
            return stream.map(picked)
        rows = moved(op, [places_of(source)])[0].ravel()[:: self.width] // self.width
        in_samples = np.reshape(stream.scale_in_samples, (-1, stream.scale.size))[:, rows].ravel()
        scale = take_rows(d, stream.scale, 1, rows)
        return replace(stream.map(picked), scale=scale, scale_in_samples=in_samples)

    def _joined_or_averaged(self, op: Op) -> Sum:
        d = self.draft
        inputs = [self.of(tensor).rounded(d) if tensor.is_float else tensor for tensor in op.inputs]
        if op.kind != "CONCATENATION" or not any(tensor.is_constant for tensor in inputs):
            return Sum((d.like(op, inputs),))
        # A class token is added with the positions, so that it need not share the patches' range.
        blanks = [d.floats(np.zeros(t.shape)) if t.is_constant else t for t in inputs]
        values = [t.value if t.is_constant else np.zeros(t.shape) for t in inputs]
        return Sum((d.like(op, blanks), d.floats(np.concatenate(values, op.options["axis"]))))

    def _rotated(self, tensor: Tensor, matrix: Array) -> Tensor:
        """`tensor @ matrix`, folded into its producer if possible, or else by one more layer."""
        d, op, width = self.draft, self.draft.links.producer(tensor), self.width

        def times_matrix(constant: Tensor) -> Tensor:
            return d.floats((constant.value.reshape(-1, width) @ matrix).reshape(constant.shape))

        if tensor.is_constant:
            return times_matrix(tensor)
        if op and op.activation == "NONE" and tensor.shape[-1] == width:
            x, operand = op.input(0), op.input(1)
            if op.kind in LAYERS and has_parameters(op) and _is_ungrouped(op):
                with d.named_after(op):
                    return self._rotated_layer(op, matrix)
            if op.kind == "GATHER" and x.is_constant and op.options["axis"] == 0:
                with d.named_after(op):
                    return d.like(op, [times_matrix(x), operand])
            if op.kind == "MUL" and is_per_channel(operand, width) and x.shape == tensor.shape:
                scaled = operand.value.reshape(-1, 1) * matrix
                return Addends(d, self.views, width, scaled).of(x).rounded(d)
        return d.reshape(d.dense(tensor, matrix.T, np.zeros(width)), tensor.shape)

    def _rotated_layer(self, op: Op, matrix: Array) -> Tensor:
        d, layer, view = self.draft, Dense.of(op), self.views.get(op.inputs[0])
        if layer and view and layer.weights.shape[1] == view.width:
            result = view.times(d, layer.weights.T @ matrix, layer.bias @ matrix)
            return d.reshape(result, op.output.shape)
        weights = np.tensordot(matrix.T, op.inputs[1].value, 1)
        result = d.like(op, [op.inputs[0], d.floats(weights), d.floats(bias_of(op) @ matrix)])
        return d.unclipped(result) if op.output in d.pins else result


def _broadcast(tensor: Tensor, like: Tensor) -> Tensor:
    if not tensor.is_constant:
        return tensor
    return replace(tensor, shape=like.shape, data=np.broadcast_to(tensor.value, like.shape))


def _is_ungrouped(layer: Op) -> bool:
    return layer.kind != "CONV_2D" or layer.inputs[0].shape[-1] == layer.inputs[1].shape[-1]
