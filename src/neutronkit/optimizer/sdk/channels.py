"""Meeting the older SDKs' demands on channels."""

import math
from itertools import accumulate, chain

import numpy as np

from neutronkit.graph import Editor, Op, Replacement, Skip, Tensor
from neutronkit.optimizer.matching import rebuild
from neutronkit.optimizer.sdk.limits import Limits, Rewrite, repeat_factors
from neutronkit.optimizer.sdk.selection import FILL, can_pick, pick_channels
from neutronkit.optimizer.slices import select, selection
from neutronkit.targets.rules.operands import RESIZES, reduced_axes
from neutronkit.targets.rules.vendor.measures import is_spatial_mean, joins_channels


def _widen(editor: Editor, x: Tensor, before: int, after: int, value: int | None = None) -> Tensor:
    """Add channels of the stored `value`."""
    if x.is_constant and value is None:
        wide = np.pad(x.value, [(0, 0)] * (x.rank - 1) + [(before, after)])
        return editor.constant(wide, quant=x.quant)
    picks = [*[FILL] * before, *range(x.shape[-1]), *[FILL] * after]
    return pick_channels(editor, x, picks, value)


def pad_channels(editor: Editor, op: Op, limits: Limits) -> Replacement:
    """These operators treat each channel alone, so spare ones can be added and cut off again."""
    x, second = op.inputs
    if not can_pick(x) or not (extra := limits.missing_channels(x.shape[-1])):
        return Skip("the channels are fine, or cannot be padded")
    if op.kind == "PRELU":
        if not second.is_constant or x.shape != op.output.shape:
            return Skip("the slopes cannot be padded")
        if second.shape[-1:] not in ((), (1,)):
            second = _widen(editor, second, 0, extra)
    elif not _only_channels_are_wrong(op, limits):
        return Skip("it would still be refused")
    wide = _widen(editor, x, 0, extra)
    result = editor.op(op.kind, [wide, second], quant=op.output.quant, **op.options)
    return editor.slice(result, -1, 0, x.shape[-1])


def _only_channels_are_wrong(op: Op, limits: Limits) -> bool:
    if op.kind == "MEAN":
        return is_spatial_mean(op)
    if factors := repeat_factors(op):
        return limits.resize_step(*factors) != (1, 1)
    return limits.resize_fits(op)


def mean_over_height_and_width(editor: Editor, op: Op, limits: Limits) -> Replacement:
    x = op.inputs[0]
    axes = [axis for axis in reduced_axes(op) if x.shape[axis] > 1] if x.rank else []
    if not limits.strict or not axes or is_spatial_mean(op):
        return Skip("the axes are fine")
    first, stop = axes[0], axes[-1] + 1
    count, inner = math.prod(x.shape[first:stop]), math.prod(x.shape[stop:])
    if count != x.size // op.output.size:
        return Skip("the axes are not adjacent")
    if limits.missing_channels(inner) and not can_pick(x):
        return Skip("it would still be refused")
    image = editor.reshape(x, (math.prod(x.shape[:first]), count, 1, inner))
    mean = editor.op("MEAN", [image, editor.ints([1, 2])], quant=op.output.quant, keep_dims=True)
    return editor.reshape(mean, op.output.shape)


def replace_channel_padding(editor: Editor, op: Op, limits: Limits) -> Replacement:
    x, pads, *value = op.inputs
    *others, before, after = pads.ints() or [0, 0]
    if not (before or after) or not can_pick(x) or x.quant != op.output.quant:
        return Skip("no channels are padded, or they cannot be")
    if any(others):
        x = editor.op(op.kind, [x, editor.ints(np.reshape([*others, 0, 0], (-1, 2))), *value])
    return _widen(editor, x, before, after, value[0].ints()[0] if value else None)


def pad_joined_channels(editor: Editor, op: Op, limits: Limits) -> Replacement:
    """Pad each part to whole lanes, and drop the spare channels from the result."""
    extras = [limits.missing_channels(x.shape[-1]) for x in op.inputs]
    if not any(extras) or not all(map(can_pick, (*op.inputs, op.output))):
        return Skip("the channels are fine, or cannot be padded")
    if op.activation != "NONE" or any(x.quant != op.output.quant for x in op.inputs):
        return Skip("it changes values")
    parts = [_widen(editor, x, 0, extra) for x, extra in zip(op.inputs, extras, strict=True)]
    joined = editor.concatenation(parts, op.options["axis"])
    if not joins_channels(op):
        return editor.slice(joined, -1, 0, op.output.shape[-1])
    starts = accumulate((part.shape[-1] for part in parts), initial=0)
    kept = (range(at, at + x.shape[-1]) for x, at in zip(op.inputs, starts, strict=False))
    return pick_channels(editor, joined, list(chain(*kept)))


def pad_sliced_channels(editor: Editor, op: Op, limits: Limits) -> Replacement:
    """Pad the channels to whole lanes, and let the slice leave the spare ones out."""
    x, picks = op.inputs[0], selection(op)
    if not can_pick(x) or not (extra := limits.missing_channels(x.shape[-1])):
        return Skip("the channels are fine, or cannot be padded")
    if picks is None or x.quant != op.output.quant:
        return Skip("it reverses an axis, or changes values")
    return editor.reshape(select(editor, _widen(editor, x, 0, extra), picks), op.output.shape)


def pad_multiplied_channels(editor: Editor, op: Op, limits: Limits) -> Replacement:
    channels = math.prod(op.output.shape[-1:])
    wide = [x for x in op.inputs if x.shape[-1:] == (channels,)]
    if not (extra := limits.missing_channels(channels)) or not all(map(can_pick, wide)) or not wide:
        return Skip("the channels are fine, or cannot be padded")
    inputs = [_widen(editor, x, 0, extra) if x in wide else x for x in op.inputs]
    return editor.slice(rebuild(editor, op, inputs), -1, 0, channels)


REWRITES: dict[Rewrite, tuple[str, ...]] = {
    mean_over_height_and_width: ("MEAN",),
    pad_channels: (*RESIZES, "MEAN", "PRELU"),
    replace_channel_padding: ("PAD", "PADV2"),
    pad_sliced_channels: ("SLICE", "STRIDED_SLICE"),
    pad_multiplied_channels: ("MUL",),
    pad_joined_channels: ("CONCATENATION",),
}
