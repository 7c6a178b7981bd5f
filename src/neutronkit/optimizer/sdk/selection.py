"""Picking and reordering channels with a 1x1 convolution, which every SDK is seen to map."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from neutronkit.graph import Array, Editor, Op, Quant, Replacement, Skip, Tensor, kinds
from neutronkit.graph.ops import operands
from neutronkit.optimizer.matching import same_encoding
from neutronkit.optimizer.sdk.limits import Limits, Rewrite
from neutronkit.optimizer.slices import selection
from neutronkit.targets.rules.vendor.measures import channels_of

FILL = -1
"""Picks no channel, but a constant."""

_MOST_CHANNELS = 2048  # the weights grow with the square
_LONGEST_CHAIN = 8
_TRACED = (
    *sorted(kinds.RESHAPES),
    *("GATHER", "SLICE", "SPLIT", "SPLIT_V", "STRIDED_SLICE", "TRANSPOSE"),
)


def can_pick(x: Tensor) -> bool:
    per_tensor = x.quant is not None and not x.quant.per_channel
    return x.dtype.itemsize == 1 and per_tensor and x.rank > 0 and x.shape[-1] <= _MOST_CHANNELS


def pick_channels(
    editor: Editor, x: Tensor, picks: Sequence[int], fill: int | None = None
) -> Tensor:
    """`x[..., picks]`, by a convolution whose multiplier is exactly 1. `fill` is a stored value."""
    assert x.quant is not None
    depth, wanted = x.shape[-1], np.asarray(picks)
    if wanted.tolist() == list(range(depth)):
        return x
    if x.dtype == np.uint8:  # its convolutions need uint8 weights, and int8 ones are better proven
        signed = Quant.of(x.quant.scale, x.quant.zero_point - 128)
        shifted = editor.op("QUANTIZE", [x], dtype=np.int8, quant=signed)
        picked = pick_channels(editor, shifted, picks, None if fill is None else fill - 128)
        return editor.op("QUANTIZE", [picked], dtype=np.uint8, quant=x.quant)
    ones = (wanted[:, None] == np.arange(depth)).astype(np.int8)
    biases = np.where(wanted == FILL, 0 if fill is None else fill - x.quant.zero_point, 0)
    constants = [
        editor.constant(ones.reshape(-1, 1, 1, depth), quant=Quant.of(1.0)),
        editor.constant(biases, np.int32, Quant.of(x.quant.scale)),
    ]
    image = editor.reshape(x, (1, math.prod(x.shape[:-2]), math.prod(x.shape[-2:-1]), depth))
    picked = editor.op("CONV_2D", [image, *constants])
    return editor.reshape(picked, (*x.shape[:-1], wanted.size))


def select_by_convolution(editor: Editor, op: Op, limits: Limits) -> Replacement:
    """Replace moves that together only shuffle or cut the channels, if one of them is refused."""
    return select_channels(editor, op, lambda move: bool(limits.book.reasons(move)))


def select_channels(editor: Editor, op: Op, must_go: Callable[[Op], bool]) -> Replacement:
    found = [_selection_for(editor, output, must_go) for output in op.outputs]
    if None in found:
        return Skip("it is no refused selection of channels")
    return [
        editor.reshape(pick_channels(editor, *pair), output.shape)
        for pair, output in zip(filter(None, found), op.outputs, strict=True)
    ]


def _selection_for(
    editor: Editor, end: Tensor, must_go: Callable[[Op], bool]
) -> tuple[Tensor, list[int]] | None:
    """The earliest tensor of which `end` is some channels, and those channels."""
    chain = list(_moves_before(editor, end))
    pixels = end.size // channels_of(end)
    for length in range(len(chain), 0, -1):
        steps = chain[:length][::-1]
        start = operands.data(steps[0][0])
        if not can_pick(start) or start.size != pixels * start.shape[-1]:
            continue
        if not any(must_go(move) for move, _ in steps):
            return None
        origins: Array = np.arange(start.size, dtype=np.int32).reshape(start.shape)
        for move, output in steps:
            origins = _moved(origins, move, output)
        picks = origins.reshape(pixels, -1) - np.arange(pixels)[:, None] * start.shape[-1]
        if picks[0].max() < start.shape[-1] and (picks == picks[0]).all():
            return start, picks[0].tolist()
    return None


def _moves_before(editor: Editor, tensor: Tensor) -> Iterator[tuple[Op, Tensor]]:
    """The moves that lead to a tensor, last first, each with the output that the next reads."""
    for _ in range(_LONGEST_CHAIN):
        move = editor.made_by(tensor, *_TRACED)
        if move is None or not all(t.is_constant for t in operands.parameters(move)):
            return
        source = operands.data(move)
        if source.is_constant or source.open_axes or not same_encoding(source, tensor):
            return
        if move.kind in ("GATHER", "STRIDED_SLICE") and not _is_plain(move):
            return
        yield move, tensor
        tensor = source


def _is_plain(move: Op) -> bool:
    if move.kind == "STRIDED_SLICE":
        return selection(move) is not None
    indices, size = move.inputs[1].value, move.inputs[0].shape[move.options["axis"]]
    return not move.options["batch_dims"] and bool(((indices >= 0) & (indices < size)).all())


def _moved(values: Array, move: Op, output: Tensor) -> Array:
    if move.kind == "TRANSPOSE":
        values = values.transpose(move.inputs[1].ints())
    elif move.kind == "GATHER":
        values = values.take(move.inputs[1].value, move.options["axis"])
    elif move.kind in ("SPLIT", "SPLIT_V"):
        (axis,) = move.inputs[0 if move.kind == "SPLIT" else 2].ints()
        begin = sum(other.shape[axis] for other in move.outputs[: move.outputs.index(output)])
        values = values.take(range(begin, begin + output.shape[axis]), axis)
    elif move.kind not in kinds.RESHAPES:
        values = values[np.ix_(*(selection(move) or ()))]
    return values.reshape(output.shape)


REWRITES: dict[Rewrite, tuple[str, ...]] = {select_by_convolution: _TRACED}
