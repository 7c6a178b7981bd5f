"""Dividing by the length of a vector, as PyTorch's `normalize` and `cosine_similarity` do.

The NPU neither divides nor takes roots, but it has 1 / sqrt(x):

    x / max(sqrt(s), epsilon)  is  x * rsqrt(max(s, epsilon ** 2))
"""

import numpy as np

from neutronkit.graph import Editor, Op, Replacement, Shape, Skip, Tensor, rewrites
from neutronkit.graph.elements import without_repeats
from neutronkit.optimizer.matching import MOVES, is_float32, rebuild, scalar

_FARTHEST = 8  # operators from the division back to a root
_NEGLIGIBLE = 1e-6  # an addend up to this only keeps a length from being 0
_LEAST_SQUARE = 1e-36  # float32 holds no much smaller number


@rewrites("DIV")
def divide_by_length(editor: Editor, op: Op) -> Replacement:
    x, length = op.inputs
    factor = _reciprocal(editor, length, _FARTHEST) if is_float32(x) else None
    if factor is None or np.broadcast_shapes(x.shape, factor.shape) != op.output.shape:
        return Skip("the divisor is not a root, or a product of roots")
    return editor.op("MUL", [x, factor], fused_activation_function=op.activation)


def _reciprocal(editor: Editor, length: Tensor, reach: int) -> Tensor | None:
    """1 / length, without the axes along which it was only repeated."""
    op = editor.producer(length)
    if op is None or not reach or op.activation != "NONE":
        return None
    if op.kind in ("BROADCAST_TO", "TILE") and _only_broadcasts(op):
        return _reciprocal(editor, op.inputs[0], reach - 1)
    if op.kind == "RESHAPE" and (inner := _reciprocal(editor, op.inputs[0], reach - 1)):
        shape = _shape_after_reshape(inner, op)
        return editor.reshape(inner, shape) if shape else None
    if op.kind == "MUL":
        a, b = (_reciprocal(editor, part, reach - 1) for part in op.inputs)
        return editor.op("MUL", [a, b]) if a and b else None
    square = _square(editor, length, reach)
    return editor.op("RSQRT", [square]) if square else None


def _shape_after_reshape(factor: Tensor, reshape: Op) -> Shape | None:
    """The shape in which a factor that broadcasts to the input does so to the output."""
    before, after = reshape.inputs[0].shape, reshape.output.shape
    if factor.size == reshape.output.size:
        return after
    places = np.broadcast_to(np.arange(factor.size).reshape(factor.shape), before).reshape(after)
    places = without_repeats(places)
    return places.shape if np.array_equal(places.ravel(), np.arange(factor.size)) else None


def _only_broadcasts(op: Op) -> bool:
    sizes = zip(op.inputs[0].shape[::-1], op.output.shape[::-1], strict=False)
    return all(before in (1, after) for before, after in sizes)


def _square(editor: Editor, length: Tensor, reach: int) -> Tensor | None:
    op = editor.producer(length)
    if op is None or not reach or op.activation != "NONE":
        return None
    if op.kind == "SQRT":
        return op.inputs[0]
    if op.kind in MOVES:
        inner = _square(editor, op.inputs[0], reach - 1)
        return rebuild(editor, op, [inner, *op.inputs[1:]]) if inner else None
    if op.kind == "MUL":
        a, b = (_square(editor, part, reach - 1) for part in op.inputs)
        return editor.op("MUL", [a, b]) if a and b else None
    least = scalar(op.inputs[1]) if op.kind in ("MAXIMUM", "ADD") else None
    if least is None or least < 0 or (op.kind == "ADD" and least > _NEGLIGIBLE):
        return None
    inner = _square(editor, op.inputs[0], reach - 1)
    if inner is None or inner.shape != length.shape:
        return None
    return editor.op(op.kind, [inner, editor.constant(np.float32(max(least**2, _LEAST_SQUARE)))])
