"""The tail of a graph: all that follows its last layers with weights."""

from dataclasses import dataclass, replace

import numpy as np

from neutronkit.graph import Array, Builder, Graph, Links, Model, Op, Tensor, kinds
from neutronkit.tflite import Session, write_model

_QUANTIZING = ("DEQUANTIZE", "QUANTIZE")
_VALUE_PRESERVING = (*_QUANTIZING, "EXPAND_DIMS", "RESHAPE", "SQUEEZE", "TRANSPOSE")


@dataclass(frozen=True)
class Tail:
    cut: list[Tensor]
    """The tensors of the whole graph that the tail starts from."""
    from_layers: list[bool]
    """For each tensor of `cut`, whether a layer with weights writes it."""
    graph: Graph
    """A float copy of the tail, with those tensors as inputs, and the whole graph's outputs."""

    @property
    def computes(self) -> bool:
        """Whether it does more than to reshape or retype the last layers' outputs."""
        return any(op.kind not in kinds.RESHAPES for op in self.graph.ops)

    def random_inputs(self, seed: int) -> list[Array]:
        random = np.random.default_rng(seed)
        return [
            1.5 * random.standard_normal(t.shape, np.float32)
            if t.is_float
            else np.zeros(t.shape, t.dtype)
            for t in self.graph.inputs
        ]


def tail_of(graph: Graph) -> Tail | None:
    """None if the graph has no weights, or its tail also reads an input."""
    links = Links(graph)
    layers = {op for op in graph.ops if _has_weights(op, links)}
    # A pixel shuffle makes a finer grid of a layer's channels, and that grid is the feature map.
    layers |= {
        op
        for op in graph.ops
        if op.kind == "DEPTH_TO_SPACE" and links.producer(op.inputs[0]) in layers
    }
    needed: set[Tensor] = set()
    ops: list[Op] = []
    for op in reversed(graph.ops):
        if op in layers or not needed.isdisjoint(op.outputs):
            needed.update(op.inputs)
        else:
            ops.insert(0, op)
    written = {tensor for op in ops for tensor in op.outputs}
    read = [*(tensor for op in ops for tensor in op.inputs), *graph.outputs]
    cut = [t for t in dict.fromkeys(read) if t not in written and not t.is_constant]
    if not layers or any(links.producer(tensor) is None for tensor in cut):
        return None
    return Tail(
        cut,
        [links.producer(tensor) in layers for tensor in cut],
        _dequantized(Graph(cut, list(graph.outputs), ops)),
    )


def session_of(graph: Graph) -> Session:
    return Session(write_model(Model([graph])), "builtin", name="the model's head")


def as_identity(op: Op) -> Op:
    shape = Builder().ints(op.output.shape)
    source = next(tensor for tensor in op.inputs if not tensor.is_constant)
    return Op("RESHAPE", [source, shape], op.outputs, source=op.source)


def origin_of(tensor: Tensor, links: Links) -> Op | None:
    """The operator that computes a tensor's values, past those that only move or retype them."""
    op = links.producer(tensor)
    while op is not None and op.kind in _VALUE_PRESERVING:
        op = links.producer(op.inputs[0])
    return op


def _has_weights(op: Op, links: Links) -> bool:
    if op.kind not in {*kinds.WEIGHTED, *kinds.RECURRENT, "BATCH_MATMUL"}:
        return False
    if op.kind == "BATCH_MATMUL" and not any(tensor.is_constant for tensor in op.inputs):
        return False
    # One filter over a softmax takes the mean of a distribution of distances. It is not learnt.
    data, weights = sorted(op.inputs[:2], key=lambda tensor: tensor.is_constant)
    before = origin_of(data, links)
    return not (before and before.kind == "SOFTMAX" and weights.size == before.output.shape[-1])


def _dequantized(graph: Graph) -> Graph:
    graph = graph.copy()
    for tensor in graph.tensors():
        if tensor.quant is not None and tensor.is_quantized:
            if tensor.data is not None:
                tensor.data = tensor.quant.dequantize(tensor.data)
            tensor.dtype, tensor.quant, tensor.opaque = np.dtype(np.float32), None, None
    ops = []
    for op in graph.ops:
        if op.kind not in _QUANTIZING:
            ops.append(replace(op, opaque=None) if op.kind != "CUSTOM" else op)
        elif op.inputs[0].is_constant:
            op.output.data = op.inputs[0].value.astype(np.float32)
        else:
            ops.append(as_identity(op))
    graph.ops = ops
    return graph
