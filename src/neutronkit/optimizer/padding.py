"""Folding explicit padding into convolutions and pools."""

from dataclasses import replace

import numpy as np

from neutronkit.graph import Editor, Op, Replacement, Skip, Tensor, Window, rewrites, windows
from neutronkit.optimizer.matching import (
    MOVES,
    is_byte_quantized,
    is_float32,
    rebuild,
    scalar,
    sole_producer,
)
from neutronkit.optimizer.slices import select

_LOWEST = -1e30  # at or below this, a pad value stands for minus infinity
_NON_NEGATIVE = ("RELU", "RELU6", "RELU_0_TO_1", "LOGISTIC", "ABS", "EXP", "SOFTMAX")

Amounts = list[tuple[int, int]]


def _amounts(pad: Op) -> Amounts:
    flat = pad.inputs[1].ints()
    return list(zip(flat[::2], flat[1::2], strict=True))


def _spatial_amounts(pad: Op) -> Amounts | None:
    batch, rows, columns, channels = _amounts(pad)
    return [rows, columns] if batch == channels == (0, 0) else None


def _equals_same(op: Op, x: Tensor, amounts: Amounts) -> bool:
    """Whether SAME padding of `x` gives `op` the windows that it has now."""
    for window, size, (before, _) in zip(windows(op), x.shape[1:3], amounts, strict=True):
        same = replace(window, size=size, padding="SAME")
        if (same.before, same.outputs) != (before + window.before, window.outputs):
            return False
    return True


@rewrites("PADV2")
def pad_with_zeros(editor: Editor, op: Op) -> Replacement:
    if not is_float32(op.output) or scalar(op.input(2)) != 0:
        return Skip("it does not pad floats with zero")
    return editor.op("PAD", op.inputs[:2])


@rewrites("PAD")
def merge_pads(editor: Editor, op: Op) -> Replacement:
    inner = sole_producer(editor, op.inputs[0], "PAD")
    if inner is None:
        return Skip("no PAD before it to merge with")
    return editor.op("PAD", [inner.inputs[0], editor.ints(np.add(_amounts(inner), _amounts(op)))])


@rewrites("CONV_2D", "DEPTHWISE_CONV_2D")
def fold_pad_into_convolution(editor: Editor, op: Op) -> Replacement:
    pad = editor.made_by(op.inputs[0], "PAD")
    if pad is None or (amounts := _spatial_amounts(pad)) is None:
        return Skip("no spatial padding")
    if not _equals_same(op, pad.inputs[0], amounts):
        return Skip("SAME would shift the windows")
    return rebuild(editor, op, [pad.inputs[0], *op.inputs[1:]], padding="SAME")


@rewrites("BATCH_TO_SPACE_ND")
def dilate_convolution(editor: Editor, op: Op) -> Replacement:
    """TensorFlow spells a dilated convolution as a plain one on interleaved batches."""
    conv = sole_producer(editor, op.inputs[0], "CONV_2D", "DEPTHWISE_CONV_2D")
    spread = editor.made_by(conv.inputs[0], "SPACE_TO_BATCH_ND") if conv else None
    if conv is None or spread is None or spread.inputs[1].ints() != op.inputs[1].ints():
        return Skip("no convolution between batches")
    if any((w.stride, w.dilation, w.before, w.after) != (1, 1, 0, 0) for w in windows(conv)):
        return Skip("the convolution is not plain")
    amounts = spread.inputs[2].value - op.inputs[2].value
    if amounts.shape != (2, 2) or amounts.min() < 0:
        return Skip("it crops more than was padded")
    x = editor.op("PAD", [spread.inputs[0], editor.ints([(0, 0), *amounts, (0, 0)])])
    rows, columns = op.inputs[1].ints()
    return rebuild(
        editor, conv, [x, *conv.inputs[1:]], dilation_h_factor=rows, dilation_w_factor=columns
    )


@rewrites("MAX_POOL_2D")
def fold_pad_into_max_pool(editor: Editor, op: Op) -> Replacement:
    """Remove a pad value of minus infinity, which would ruin a quantizer's ranges."""
    pad = editor.made_by(op.inputs[0], "PAD", "PADV2")
    if pad is None or (amounts := _spatial_amounts(pad)) is None:
        return Skip("no spatial padding")
    x, axes = pad.inputs[0], windows(op)
    value = 0.0 if pad.kind == "PAD" else scalar(pad.input(2))
    infinite = value is not None and value <= _LOWEST and is_float32(x)
    if not infinite and not (value == 0 and pad.kind == "PAD" and _is_non_negative(editor, x)):
        return Skip("the pad value can be the maximum")
    if _equals_same(op, x, amounts):
        return rebuild(editor, op, [x], padding="SAME")
    widest = (max(pair) for pair in amounts)
    if not infinite or op.options["padding"] != "VALID":
        return Skip("the pad value is finite, or the pool pads too")
    if any(amount >= axis.kernel for amount, axis in zip(widest, axes, strict=True)):
        return Skip("a window may hold only padding")
    if _is_non_negative(editor, x):
        return rebuild(editor, op, [editor.op("PAD", pad.inputs[:2])])
    if picks := _picks_from_dense_pool(x, axes, amounts):
        return select(
            editor, rebuild(editor, op, [x], padding="SAME", stride_h=1, stride_w=1), picks
        )
    return rebuild(editor, op, [_repeat_edges(editor, x, amounts)])


def _is_non_negative(editor: Editor, x: Tensor) -> bool:
    while op := editor.made_by(x, *MOVES, "MAX_POOL_2D", "PAD", "DEQUANTIZE"):
        x = op.inputs[0]
    if is_byte_quantized(x) and x.quant and max(x.quant.zero_points) == np.iinfo(x.dtype).min:
        return True
    op = editor.producer(x)
    return op is not None and x.is_float and not {op.kind, op.activation}.isdisjoint(_NON_NEGATIVE)


def _picks_from_dense_pool(
    x: Tensor, axes: tuple[Window, Window], amounts: Amounts
) -> list[range] | None:
    """Where the wanted windows lie among those of a SAME pool with stride 1, if they all do."""
    picks = []
    for window, size, (before, _) in zip(axes, x.shape[1:3], amounts, strict=True):
        first = (window.kernel - 1) // 2 - before
        last = first + (window.outputs - 1) * window.stride
        if first < 0 or last >= size:
            return None
        picks.append(range(first, last + 1, window.stride))
    return [range(x.shape[0]), *picks, range(x.shape[3])]


def _repeat_edges(editor: Editor, x: Tensor, amounts: Amounts) -> Tensor:
    """A window that reaches the padding holds the edge too, so copies of it change no maximum."""
    for axis, (before, after) in enumerate(amounts, start=1):
        size = x.shape[axis]
        first, last = editor.slice(x, axis, 0, 1), editor.slice(x, axis, size - 1, size)
        x = editor.concatenation([*[first] * before, x, *[last] * after], axis)
    return x


RULES = [
    pad_with_zeros,
    merge_pads,
    dilate_convolution,
    fold_pad_into_convolution,
    fold_pad_into_max_pool,
]
