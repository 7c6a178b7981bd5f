"""The shapes of an operator's outputs, from its inputs and options."""

from collections.abc import Sequence

from neutronkit.graph.ir import Op, Shape
from neutronkit.graph.ops import definition
from neutronkit.graph.ops.shape_rules import NotConstant, ShapeError, strided_slices

__all__ = ["ShapeError", "inverse", "output_shapes", "strided_slices"]


def output_shapes(op: Op) -> list[Shape] | None:
    """None if we have no rule for the kind, or if the shape is not static."""
    rule = definition(op.kind).shape
    if rule is None:
        return None
    try:
        shapes = rule(op)
    except NotConstant:
        return None
    except ShapeError:
        raise
    except (ValueError, LookupError, ArithmeticError, TypeError) as error:
        found = ", ".join(str(list(tensor.shape)) for tensor in op.inputs)
        raise ShapeError(f"its inputs or options do not fit it (input shapes: {found})") from error
    return shapes if isinstance(shapes, list) else [shapes]


def inverse(order: Sequence[int]) -> tuple[int, ...]:
    """The order of axes that undoes a transpose by `order`."""
    return tuple(sorted(range(len(order)), key=order.__getitem__))
