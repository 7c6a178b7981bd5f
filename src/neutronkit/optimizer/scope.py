"""Which operators the rules may touch. All others pass through as they are."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from neutronkit.graph import OTHER, Graph, Op, ShapeError, Tensor, kinds, output_shapes
from neutronkit.optimizer.constants import constant_outputs
from neutronkit.optimizer.matching import LAYERS, same_encoding

_HIDDEN = "hidden "
_COPIES = kinds.RESHAPES | {
    *("TRANSPOSE", "SLICE", "STRIDED_SLICE", "GATHER", "TILE", "BROADCAST_TO", "MAX_POOL_2D"),
    *("PAD", "PADV2", "MIRROR_PAD", "SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND"),
}


def has_open_batch(graph: Graph) -> bool:
    """Whether the batch is all that is open. Other axes have no size that could be assumed."""
    return {axis for tensor in graph.inputs for axis in tensor.open_axes} == {0}


def close_batch(graph: Graph) -> None:
    """Fix an open batch axis at its default, and work out the shapes that follow from that."""
    if not has_open_batch(graph):
        return
    for tensor in graph.inputs:
        tensor.open_axes = ()
    outputs, kept = set(graph.outputs), []
    for op in graph.ops:
        known = _infer_shapes(op)
        is_shape_arithmetic = all(t.dtype.kind == "i" and not t.quant for t in op.outputs)
        foldable = known and is_shape_arithmetic and outputs.isdisjoint(op.outputs)
        if foldable and (values := constant_outputs(op)):
            for tensor, value in zip(op.outputs, values, strict=True):
                tensor.data = value
        else:
            kept.append(op)
    graph.ops = kept


def _infer_shapes(op: Op) -> bool:
    if any(tensor.open_axes for tensor in op.inputs):
        return False
    try:
        shapes = output_shapes(op)
    except ShapeError:
        return False
    if shapes is None or len(shapes) != len(op.outputs):
        return False
    for tensor, shape in zip(op.outputs, shapes, strict=True):
        if tensor.open_axes:
            tensor.shape, tensor.open_axes = shape, ()
    return True


@contextmanager
def hidden(ops: Iterable[Op]) -> Iterator[None]:
    """Give the operators a kind that no rule knows, so that they come through as they are."""
    # No rule knows the kinds with hidden state either, but the driver must.
    renamed = [op for op in ops if op.kind not in kinds.HIDDEN_STATE]
    for op in renamed:
        op.kind = _HIDDEN + op.kind
    try:
        yield
    finally:
        for op in renamed:
            op.kind = op.kind.removeprefix(_HIDDEN)


def unsafe_ops(graph: Graph) -> Iterator[Op]:
    """Yield the operators with open shapes, computed axes or state, which no rule may touch."""
    unsized = {tensor for tensor in graph.inputs if tensor.open_axes}
    for op in graph.ops:
        if not unsized.isdisjoint(op.inputs) or not _shapes_are_reliable(op):
            unsized.update(op.outputs)
            yield op
        elif not _is_understood(op):
            yield op


def _shapes_are_reliable(op: Op) -> bool:
    if any(tensor.open_axes for tensor in op.outputs):
        return False
    try:
        shapes = output_shapes(op)
    except ShapeError:
        return False
    if shapes is None:
        return all(tensor.rank for tensor in op.outputs)  # files spell "unknown" like a scalar
    return shapes == [tensor.shape for tensor in op.outputs]


def _is_understood(op: Op) -> bool:
    if output_shapes(op) is None or not _is_well_formed(op):
        return False
    if op.kind in _COPIES and not same_encoding(op.inputs[0], op.output):
        return False  # these copy bytes, so a new scale changes what they mean
    tensors = (*op.inputs, *op.outputs)
    if op.kind not in LAYERS and any(t.quant and t.quant.per_channel for t in tensors):
        return False
    return not any(map(_is_special, tensors))


def _is_well_formed(op: Op) -> bool:
    """Check an elementwise operator's arity and types, which the shape rules do not."""
    if op.kind not in kinds.UNARY | kinds.BINARY:
        return True
    typed = op.inputs if op.kind in kinds.COMPARISONS else (*op.inputs, op.output)
    count = 1 if op.kind in kinds.UNARY else 2
    return len(op.inputs) == count and len({tensor.dtype for tensor in typed}) == 1


def _is_special(tensor: Tensor) -> bool:
    is_empty = tensor.size == 0 and not tensor.is_constant
    return tensor.is_variable or tensor.dtype == OTHER or is_empty
