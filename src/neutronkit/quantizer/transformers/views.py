"""Folding the inverse of a rotation into the layers that read the rotated tensor."""

from dataclasses import dataclass, replace

import numpy as np

from neutronkit.graph import Array, Op, Tensor, kinds, windows
from neutronkit.quantizer.emit.weights import bias_of
from neutronkit.quantizer.float_model import computed
from neutronkit.quantizer.transformers.draft import Dense, Draft, has_parameters
from neutronkit.quantizer.transformers.streams import moves_tokens

LAYERS = ("FULLY_CONNECTED", "CONV_2D")


@dataclass(frozen=True)
class View:
    """A tensor of the original, as `stored @ matrix + offset`."""

    stored: Tensor
    matrix: Array
    offset: Array
    """For each channel, or for each token and channel."""

    @staticmethod
    def of_rotated(stored: Tensor, rotation: Array) -> "View":
        return View(stored, rotation.T, np.zeros(len(rotation), np.float32))

    @property
    def width(self) -> int:
        return len(self.matrix)

    def times(self, d: Draft, matrix: Array, bias: Array | float = 0.0) -> Tensor:
        """The viewed tensor `@ matrix + bias`."""
        offsets = self.offset @ matrix + bias
        mean = offsets.reshape(-1, offsets.shape[-1]).mean(0)
        result = d.dense(self.stored, (self.matrix @ matrix).T, mean)
        if offsets.ndim == 1:
            return result
        return d.apply("ADD", result, (offsets - mean).reshape(result.shape))


def view_after(d: Draft, op: Op, views: dict[Tensor, View]) -> View | None:
    """Through a norm's learned scale and shift, added positions, and moves of whole tokens."""
    sources = computed(op.inputs)
    if not sources or op.activation != "NONE" or not all(tensor in views for tensor in sources):
        return None
    view = views[sources[0]]
    constants = [tensor for tensor in op.inputs if tensor.is_constant and tensor.is_float]
    if op.kind in ("ADD", "MUL") and constants and op.output.shape == sources[0].shape:
        return _with_constant(view, op, constants[0])
    if op.kind in kinds.RESHAPES:
        return replace(view, stored=d.reshape(view.stored, op.output.shape))
    alike = all(views[t].matrix is view.matrix and views[t].offset is view.offset for t in sources)
    if not moves_tokens(op, view.width) or not alike or constants or view.offset.ndim > 1:
        return None
    inputs = [views[tensor].stored if tensor in sources else tensor for tensor in op.inputs]
    return replace(view, stored=d.like(op, inputs))


def _with_constant(view: View, op: Op, constant: Tensor) -> View | None:
    if op.output.shape[-1] != view.width:
        return None
    if is_per_channel(constant, view.width):
        value = constant.value.ravel()
        if op.kind == "MUL":
            return View(view.stored, view.matrix * value, view.offset * value)
        return replace(view, offset=view.offset + value)
    rows = np.broadcast_to(constant.value, op.output.shape).reshape(-1, view.width)
    return replace(view, offset=view.offset + rows) if op.kind == "ADD" else None


def is_per_channel(tensor: Tensor, width: int) -> bool:
    return tensor.is_constant and (tensor.size == 1 or tensor.size == tensor.shape[-1] == width)


def read_by_layer(d: Draft, op: Op, views: dict[Tensor, View]) -> Tensor | None:
    """The output of a layer that reads the stored form of its input."""
    view = views.get(op.inputs[0]) if op.kind in LAYERS else None
    if view is None or not has_parameters(op) or op.inputs[1].shape[-1] != view.width:
        return None
    if layer := Dense.of(op):
        result = view.times(d, layer.weights.T, layer.bias)
        d.graph.ops[-1].options["fused_activation_function"] = op.activation
        return result
    is_padded = any(axis.before or axis.after for axis in windows(op))
    if view.offset.ndim > 1 or (is_padded and view.offset.any()):
        return None
    weights = op.inputs[1].value
    bias = bias_of(op) + (weights @ view.offset).sum((1, 2))
    return d.like(op, [view.stored, d.floats(weights @ view.matrix.T), d.floats(bias)])
