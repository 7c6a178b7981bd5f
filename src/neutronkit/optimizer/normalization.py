"""Softmax as its operator, and one spelling for LayerNorm, for which TFLite has none.

    d = x - mean(x);  y = d * rsqrt(mean(d * d) + epsilon) * gamma + beta

Its tensors have narrow ranges, and gamma and beta come last, where they can fold into a layer.
"""

import math

from neutronkit.graph import Editor, Op, Replacement, Shape, Skip, Tensor, inverse, kinds, rewrites
from neutronkit.optimizer.matching import (
    axes_of,
    is_float32,
    padded_shape,
    plain_producer,
    rebuild,
    scalar,
    sole_producer,
)

_LONGEST_STATISTIC = 3  # operators from a reduction to the RESHAPE that restores its axes


def _reduced_axes(op: Op) -> list[int]:
    x = op.inputs[0]
    return sorted({axis for axis in axes_of(op.inputs[1], x.rank) if x.shape[axis] > 1})


def _kept_shape(op: Op) -> Shape:
    axes = _reduced_axes(op)
    return tuple(1 if axis in axes else size for axis, size in enumerate(op.inputs[0].shape))


@rewrites("MEAN", "SUM", "REDUCE_MAX")
def keep_reduced_axes(editor: Editor, op: Op) -> Replacement:
    """Some exporters drop a statistic's axes, only to restore them a few operators later."""
    axes, kept = _reduced_axes(op), _kept_shape(op)
    if op.output.shape == kept or not axes or not is_float32(op.output):
        return Skip("no axes are dropped")
    if not _is_reshaped_to(editor, op.output, kept, _LONGEST_STATISTIC):
        return Skip("the dropped axes are not restored later")
    result = rebuild(editor, op, [op.inputs[0], editor.ints(axes)], keep_dims=True)
    return editor.reshape(result, op.output.shape)


def _is_reshaped_to(editor: Editor, x: Tensor, shape: Shape, reach: int) -> bool:
    return reach > 0 and any(
        user.output.shape == shape
        if user.kind == "RESHAPE"
        else user.kind in kinds.UNARY | kinds.BINARY
        and _is_reshaped_to(editor, user.output, shape, reach - 1)
        for user in editor.users(x)
    )


@rewrites("DIV")
def recognize_softmax(editor: Editor, op: Op) -> Replacement:
    """exp(x - m) / sum(exp(x - m)), along any axis. Spelled out, it has no INT8 kernels."""
    powers, divisor = op.inputs
    reshape = editor.made_by(divisor, "RESHAPE")
    total = editor.made_by(reshape.inputs[0] if reshape else divisor, "SUM")
    exp = editor.made_by(powers, "EXP")
    if not (total and exp and total.inputs[0] is powers and is_float32(powers)):
        return Skip("not powers divided by their sum")
    axes, x = _reduced_axes(total), exp.inputs[0]
    if (
        len(axes) != 1
        or padded_shape(divisor, x.rank) != _kept_shape(total)
        or op.activation != "NONE"
    ):
        return Skip("not along one axis")
    shift = editor.made_by(x, "SUB")
    if shift and shift.activation == "NONE" and shift.inputs[0].shape == x.shape:
        x = shift.inputs[0] if padded_shape(shift.inputs[1], x.rank)[axes[0]] == 1 else x
    order = [*(axis for axis in range(x.rank) if axis != axes[0]), axes[0]]
    return editor.transpose(editor.op("SOFTMAX", [editor.transpose(x, order)]), inverse(order))


@rewrites("MUL")
def average_with_mean(editor: Editor, op: Op) -> Replacement:
    total, factor = sole_producer(editor, op.inputs[0], "SUM"), scalar(op.inputs[1])
    if total is None or factor is None or not is_float32(op.output) or op.activation != "NONE":
        return Skip("not a float sum times a constant")
    count = total.inputs[0].size / total.output.size
    if total.output.shape != op.output.shape or not math.isclose(factor * count, 1, rel_tol=2e-7):
        return Skip("not divided by the count")
    return editor.op("MEAN", total.inputs, **total.options)


@rewrites("SQUARED_DIFFERENCE")
def square_the_deviation(editor: Editor, op: Op) -> Replacement:
    x, mean = op.inputs
    if not is_float32(x) or not editor.made_by(mean, "MEAN"):
        return Skip("not a float deviation from a mean")
    if not any(user.kind == "SUB" and user.inputs == [x, mean] for user in editor.users(mean)):
        return Skip("the deviation is not computed anyway")
    deviation = editor.op("SUB", [x, mean])
    return editor.op("MUL", [deviation, deviation])


@rewrites("ADD")
def center_before_scaling(editor: Editor, op: Op) -> Replacement:
    """Keras and PyTorch write x * s + (beta - mean * s), which is (x - mean) * s + beta."""
    product = plain_producer(editor, op.inputs[0], "MUL")
    shift = plain_producer(editor, op.inputs[1], "SUB")
    offset = plain_producer(editor, shift.inputs[1], "MUL") if shift else None
    if not (product and shift and offset and is_float32(op.output)):
        return Skip("not a product plus a difference")
    x, scale = product.inputs
    mean = offset.inputs[1] if offset.inputs[0] is scale else offset.inputs[0]
    if scale not in offset.inputs or not editor.made_by(mean, "MEAN"):
        return Skip("not a scaled mean")
    scaled = editor.op("MUL", [editor.op("SUB", [x, mean]), scale])
    return editor.op("ADD", [scaled, shift.inputs[0]], **op.options)


@rewrites("MUL")
def apply_gamma_last(editor: Editor, op: Op) -> Replacement:
    """d * (rsqrt(v) * gamma) is (d * rsqrt(v)) * gamma."""
    for deviation, scale in (op.inputs, op.inputs[::-1]):
        inner = plain_producer(editor, scale, "MUL")
        if inner is None or deviation.is_constant or not is_float32(op.output):
            continue
        root, gamma = inner.inputs
        if gamma.is_constant and editor.made_by(root, "RSQRT"):
            return editor.op("MUL", [editor.op("MUL", [deviation, root]), gamma], **op.options)
    return Skip("not scaled by a deviation and a constant")


RULES = [
    keep_reduced_axes,
    recognize_softmax,
    average_with_mean,
    square_the_deviation,
    center_before_scaling,
    apply_gamma_last,
]
