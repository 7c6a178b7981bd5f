"""Tensors whose shapes are only known when the model runs."""

from collections.abc import Callable
from contextlib import suppress

from neutronkit.graph import Graph, Op, ShapeError, Tensor, output_shapes, shape_problem
from neutronkit.graph.ops import Trait, kinds_with
from neutronkit.targets.rules.operands import parameters

_SIZED_BY_VALUES = kinds_with(Trait.SIZED_BY_VALUES)
_SIZED_BY_PARAMETERS = kinds_with(Trait.SIZED_BY_PARAMETERS)
_OPAQUE = kinds_with(Trait.OPAQUE)


def fix_shapes(graph: Graph) -> None:
    """Give every tensor that can have one its static shape, as the interpreter would.

    That closes an open batch, and fills in what old exporters left out.
    """
    unknown = run_time_shaped(graph, before_each=_infer_outputs)
    for tensor in graph.tensors():
        if tensor not in unknown:
            tensor.open_axes = ()


def _infer_outputs(op: Op) -> None:
    with suppress(ShapeError):
        for tensor, shape in zip(op.outputs, output_shapes(op) or (), strict=False):
            tensor.shape = shape


def run_time_shaped(graph: Graph, before_each: Callable[[Op], None] | None = None) -> set[Tensor]:
    """The tensors whose declared shapes cannot be trusted, even with the batch size fixed.

    `before_each` sees each operator whose inputs can be trusted, before its outputs are judged.
    """
    unknown = {tensor for tensor in graph.inputs if _is_open(tensor)}
    settled = {tensor for tensor in graph.tensors() if tensor.is_constant}
    for op in graph.ops:
        if before_each and unknown.isdisjoint(op.inputs):
            before_each(op)
        if not unknown.isdisjoint(op.inputs) or _sized_at_run_time(op, settled):
            unknown.update(op.outputs)
        elif op.kind == "SHAPE" or (op.kind not in _OPAQUE and settled.issuperset(op.inputs)):
            settled.update(op.outputs)
    return unknown


def _is_open(tensor: Tensor) -> bool:
    """An open batch has a default that makes sense. Other axes only have a placeholder."""
    return any(axis > 0 for axis in tensor.open_axes)


def _sized_at_run_time(op: Op, settled: set[Tensor]) -> bool:
    if op.kind in _SIZED_BY_VALUES or shape_problem(op):
        return True
    if output_shapes(op) is not None:
        return False
    if op.kind in _SIZED_BY_PARAMETERS:
        sizes = op.inputs if op.kind == "FILL" else parameters(op)
        return not settled.issuperset(sizes) or any(tensor.open_axes for tensor in op.outputs)
    if op.kind == "CUSTOM" and not all(tensor.shape for tensor in op.outputs):
        return True  # old files leave these without a shape
    batches = {tensor.shape[:1] for tensor in op.inputs}
    return any(_is_open(t) or (t.open_axes and t.shape[:1] not in batches) for t in op.outputs)
