"""Other spellings of an operator that maps, for when NXP's compiler fails on it all the same."""

import math
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from neutronkit.graph import (
    ABSENT,
    Editor,
    Graph,
    Op,
    Quant,
    Replacement,
    Rule,
    Skip,
    Tensor,
    rewrite,
    windows,
)
from neutronkit.graph.ops import operands
from neutronkit.optimizer.constants import fold_constants
from neutronkit.optimizer.matching import rebuild
from neutronkit.optimizer.sdk import channels, moving, splitting
from neutronkit.optimizer.sdk.limits import Limits, Rewrite, repeat_factors
from neutronkit.optimizer.sdk.selection import select_channels
from neutronkit.optimizer.slices import select, selection
from neutronkit.targets import Target
from neutronkit.targets.rules import rule_book
from neutronkit.targets.rules.vendor.evidence import SDK_3_0_0
from neutronkit.targets.rules.vendor.measures import is_spatial_mean

_MOST_WEIGHTS = 1 << 22  # that a form may make out of fewer


def other_forms(kind: str) -> Iterator[Rewrite]:
    """The rewrites to try on an operator of this kind. Some round differently: check them."""
    table = _FORMS | splitting.REWRITES | moving.REWRITES | channels.REWRITES
    yield as_constant
    yield from (form for form, matched in table.items() if kind in matched)


def respell(graph: Graph, ops: Collection[Op], form: Rewrite, target: Target) -> bool:
    """Give these operators of `graph` another form, in place. False if it applied to none."""
    # The oldest documented limits give the plainest forms.
    limits = Limits(SDK_3_0_0, target, rule_book(target, "3.0.0"))

    def apply(editor: Editor, op: Op) -> Replacement:
        return form(editor, op, limits) if op in ops else Skip("the compiler takes it")

    return bool(rewrite(graph, [Rule(form.__name__, (), apply)], shapes=False))


def as_constant(editor: Editor, op: Op, limits: Limits) -> Replacement:
    return fold_constants.apply(editor, op)


def dense_as_convolution(editor: Editor, op: Op, limits: Limits) -> Replacement:
    x, weights = op.inputs[:2]
    if not weights.is_constant or weights.quant is None:
        return Skip("the weights are not constant and quantized")
    units, depth = weights.shape
    filters = editor.constant(weights.value.reshape(units, 1, 1, depth), quant=weights.quant)
    image = editor.reshape(x, (1, x.size // depth, 1, depth))
    return editor.reshape(_convolve(editor, op, image, filters), op.output.shape)


def pointwise_as_dense(editor: Editor, op: Op, limits: Limits) -> Replacement:
    x, weights = op.inputs[:2]
    if weights.shape[1:] != (1, 1, x.shape[3]) or x.shape[:3] != op.output.shape[:3]:
        return Skip("it is not a 1x1 convolution of stride 1")
    matrix = editor.constant(weights.value[:, 0, 0], quant=weights.quant)
    rows = editor.reshape(x, (math.prod(x.shape[:3]), x.shape[3]))
    options: dict[str, Any] = {"fused_activation_function": op.activation}
    y = editor.op(
        "FULLY_CONNECTED", [rows, matrix, *op.inputs[2:]], quant=op.output.quant, **options
    )
    return editor.reshape(y, op.output.shape)


def depthwise_as_convolution(editor: Editor, op: Op, limits: Limits) -> Replacement:
    """Each filter gets zeros for all channels but its own."""
    x, weights = op.inputs[:2]
    if weights.dtype != np.int8 or not weights.quant or weights.size * x.shape[3] > _MOST_WEIGHTS:
        return Skip("the weights are not int8, or would be too many")
    own = np.eye(x.shape[3], dtype=np.int8).repeat(weights.shape[3] // x.shape[3], axis=0)
    data = weights.value.transpose(3, 1, 2, 0) * own[:, None, None, :]
    filters = editor.constant(data, quant=replace(weights.quant, axis=0))
    options = {name: value for name, value in op.options.items() if name != "depth_multiplier"}
    return _convolve(editor, op, x, filters, **options)


def transpose_conv_as_convolution(editor: Editor, op: Op, limits: Limits) -> Replacement:
    """Put zeros between the input's pixels, and convolve with the flipped kernel."""
    x, weights = operands.data(op), operands.weights(op)
    if x.dtype != np.int8 or not weights.is_constant:
        return Skip("it is not int8 with constant weights")
    for axis, window in enumerate(windows(op), 1):
        spread = _spread(editor, x, axis, window.stride)
        before = window.kernel - 1 - window.before
        after = op.output.shape[axis] + window.kernel - 1 - before - spread.shape[axis]
        x = _pad(editor, spread, axis, before, max(after, 0))
        x = editor.slice(x, axis, 0, op.output.shape[axis] + window.kernel - 1)
    flipped = np.ascontiguousarray(weights.value[:, ::-1, ::-1])
    return _convolve(editor, op, x, editor.constant(flipped, quant=weights.quant))


def undilate(editor: Editor, op: Op, limits: Limits) -> Replacement:
    """A dilated kernel is a larger one with zeros in its gaps."""
    weights, (rows, columns) = op.inputs[1], windows(op)
    shape = list(weights.shape)
    shape[1:3] = rows.span, columns.span
    if not weights.size < math.prod(shape) <= _MOST_WEIGHTS or weights.dtype != np.int8:
        return Skip("it is not dilated, or the weights would be too many")
    data = np.zeros(shape, np.int8)
    data[:, :: rows.dilation, :: columns.dilation] = weights.value
    inputs = [op.inputs[0], editor.constant(data, quant=weights.quant), *op.inputs[2:]]
    return rebuild(editor, op, inputs, dilation_h_factor=1, dilation_w_factor=1)


def pad_explicitly(editor: Editor, op: Op, limits: Limits) -> Replacement:
    amounts = [(axis.before, axis.after) for axis in windows(op)]
    if not any(map(any, amounts)):
        return Skip("it has no padding")
    padded = editor.op("PAD", [op.inputs[0], editor.ints([(0, 0), *amounts, (0, 0)])])
    return rebuild(editor, op, [padded, *op.inputs[1:]], padding="VALID")


def max_pool_as_maxima(editor: Editor, op: Op, limits: Limits) -> Replacement:
    """The largest of the window's shifted slices, first down and then across."""
    x = op.inputs[0]
    if op.activation != "NONE" or x.quant != op.output.quant or x.dtype.itemsize > 1:
        return Skip("it does more than pick the largest")
    lowest = editor.constant(np.iinfo(x.dtype).min, x.dtype, x.quant)
    for axis, window in enumerate(windows(op), 1):
        x = _pad(editor, x, axis, window.before, window.after, lowest)
        picks, taps = [range(size) for size in x.shape], []
        for tap in range(window.kernel):
            picks[axis] = range(tap, tap + op.output.shape[axis] * window.stride, window.stride)
            taps.append(select(editor, x, picks))
        x = taps[0]
        for other in taps[1:]:
            x = editor.op("MAXIMUM", [x, other])
    return x


def average_as_depthwise(editor: Editor, op: Op, limits: Limits) -> Replacement:
    x = op.inputs[0]
    if op.kind == "MEAN" and is_spatial_mean(op):
        kernel, strides = x.shape[1:3], (1, 1)
    elif op.kind == "AVERAGE_POOL_2D" and not any(axis.after for axis in windows(op)):
        rows, columns = windows(op)
        kernel, strides = (rows.kernel, columns.kernel), (rows.stride, columns.stride)
    else:
        return Skip("it does not average whole windows of an image")
    if x.dtype != np.int8 or x.quant is None:
        return Skip("it is not int8")
    share = 1 / math.prod(kernel)
    ones = editor.constant(np.ones((1, *kernel, x.shape[3]), np.int8), quant=Quant.of(share))
    bias = editor.constant(np.zeros(x.shape[3], np.int32), quant=Quant.of(share * x.quant.scale))
    averages = editor.op(
        "DEPTHWISE_CONV_2D",
        [x, ones, bias],
        quant=op.output.quant,
        stride_h=strides[0],
        stride_w=strides[1],
        fused_activation_function=op.activation,
    )
    return editor.reshape(averages, op.output.shape)


def leaky_relu_as_prelu(editor: Editor, op: Op, limits: Limits) -> Replacement:
    x, slope = op.inputs[0], op.options["alpha"]
    if x.dtype != np.int8 or slope <= 0:
        return Skip("it is not int8 with a positive slope")
    slopes = editor.constant(np.ones(x.shape[-1:], np.int8), quant=Quant.of(slope))
    return editor.op("PRELU", [x, slopes], quant=op.output.quant)


def resize_as_concatenation(editor: Editor, op: Op, limits: Limits) -> Replacement:
    factors = repeat_factors(op)
    if not factors or op.inputs[0].quant != op.output.quant:
        return Skip("it does not just repeat")
    wide = splitting.repeat(editor, op.inputs[0], 2, factors[1])
    return splitting.repeat(editor, wide, 1, factors[0])


def slice_plainly(editor: Editor, op: Op, limits: Limits) -> Replacement:
    if op.kind in ("SPLIT", "SPLIT_V"):
        (axis,) = op.inputs[0 if op.kind == "SPLIT" else 2].ints()
        ends = np.cumsum([0, *(output.shape[axis] for output in op.outputs)]).tolist()
        return [
            editor.slice(operands.data(op), axis, *ends[i : i + 2]) for i in range(len(ends) - 1)
        ]
    if (picks := selection(op)) is None:
        return Skip("it reverses an axis")
    return editor.reshape(select(editor, op.inputs[0], picks), op.output.shape)


def select_as_convolution(editor: Editor, op: Op, limits: Limits) -> Replacement:
    return select_channels(editor, op, lambda _move: True)


def pad_as_concatenation(editor: Editor, op: Op, limits: Limits) -> Replacement:
    x = op.inputs[0]
    if x.quant is None or x.quant != op.output.quant or not op.inputs[1].is_constant:
        return Skip("it is not quantized, or changes values")
    value = x.quant.zero_point if op.kind == "PAD" else op.inputs[2].ints()[0]
    for axis, amounts in enumerate(op.inputs[1].value.reshape(-1, 2).tolist()):
        shapes = ((*x.shape[:axis], count, *x.shape[axis + 1 :]) for count in amounts)
        first, last = (editor.constant(np.full(s, value, x.dtype), quant=x.quant) for s in shapes)
        x = editor.concatenation([part for part in (first, x, last) if part.size], axis)
    return x


def swap_operands(editor: Editor, op: Op, limits: Limits) -> Replacement:
    return rebuild(editor, op, op.inputs[::-1])


def _convolve(editor: Editor, op: Op, x: Tensor, filters: Tensor, **options: Any) -> Tensor:
    """A CONV_2D with the bias, the activation and the output scale of `op`."""
    bias = operands.bias(op)
    if bias is ABSENT and x.quant and filters.quant:
        scales = np.multiply(filters.quant.scales, x.quant.scale)
        bias = editor.constant(np.zeros(filters.shape[0], np.int32), quant=Quant.of(scales))
    inputs, options = [x, filters, bias], options | {"fused_activation_function": op.activation}
    return editor.op("CONV_2D", inputs, quant=op.output.quant, **options)


def _pad(editor: Editor, x: Tensor, axis: int, before: int, after: int, *value: Tensor) -> Tensor:
    amounts = [(before, after) if at == axis else (0, 0) for at in range(x.rank)]
    if not (before or after):
        return x
    return editor.op("PADV2" if value else "PAD", [x, editor.ints(amounts), *value])


def _spread(editor: Editor, x: Tensor, axis: int, step: int) -> Tensor:
    """Follow each index of an axis with `step` - 1 zeros."""
    if step == 1:
        return x
    outer, inner = math.prod(x.shape[: axis + 1]), math.prod(x.shape[axis + 1 : -1])
    rows = editor.reshape(x, (1, outer, inner, x.shape[-1]))
    shape = (*x.shape[:axis], x.shape[axis] * step, *x.shape[axis + 1 :])
    return editor.reshape(_pad(editor, rows, 2, 0, inner * (step - 1)), shape)


_FORMS: dict[Rewrite, tuple[str, ...]] = {
    dense_as_convolution: ("FULLY_CONNECTED",),
    pointwise_as_dense: ("CONV_2D",),
    undilate: ("CONV_2D", "DEPTHWISE_CONV_2D"),
    pad_explicitly: ("CONV_2D", "DEPTHWISE_CONV_2D"),
    depthwise_as_convolution: ("DEPTHWISE_CONV_2D",),
    transpose_conv_as_convolution: ("TRANSPOSE_CONV",),
    max_pool_as_maxima: ("MAX_POOL_2D",),
    average_as_depthwise: ("AVERAGE_POOL_2D", "MEAN"),
    leaky_relu_as_prelu: ("LEAKY_RELU",),
    resize_as_concatenation: ("RESIZE_NEAREST_NEIGHBOR",),
    slice_plainly: ("SPLIT", "SPLIT_V", "STRIDED_SLICE"),
    select_as_convolution: ("GATHER", "SLICE", "SPLIT", "SPLIT_V", "STRIDED_SLICE", "TRANSPOSE"),
    pad_as_concatenation: ("PAD", "PADV2"),
    swap_operands: ("ADD", "MAXIMUM", "MINIMUM", "MUL"),
}
