"""Spelling operators that only move data as slices and concatenations, which are seen to map."""

import math

from neutronkit.graph import Editor, Op, Replacement, Shape, Skip, Tensor
from neutronkit.optimizer.matching import same_encoding
from neutronkit.optimizer.sdk.limits import Limits, Rewrite
from neutronkit.optimizer.shuffle import Shuffle

_MOST_PIECES = 32  # for one axis: enough for the heads of a transformer
_MOST_STEPS = 256  # of a sequence that is reversed, each of which has operators of its own anyway


def pieces(editor: Editor, x: Tensor, axis: int, size: int) -> list[Tensor]:
    length = x.shape[axis]
    return [editor.slice(x, axis, at, min(at + size, length)) for at in range(0, length, size)]


def depth_to_space_as_slices(editor: Editor, op: Op, limits: Limits) -> Replacement:
    x, block = op.inputs[0], op.options["block_size"]
    batch, rows, columns, depth = x.shape
    flat = (batch * rows, columns * depth // block)
    lines = [editor.reshape(piece, flat) for piece in pieces(editor, x, 3, depth // block)]
    return editor.reshape(editor.concatenation(lines, 1), op.output.shape)


def space_to_depth_as_slices(editor: Editor, op: Op, limits: Limits) -> Replacement:
    x, block = op.inputs[0], op.options["block_size"]
    batch, rows, columns, depth = op.output.shape
    lines = pieces(editor, editor.reshape(x, (batch * rows, block, columns, depth // block)), 1, 1)
    return editor.reshape(editor.concatenation(lines, 3), op.output.shape)


def pack_as_concatenation(editor: Editor, op: Op, limits: Limits) -> Replacement:
    axis, shape = op.options["axis"] % op.output.rank, op.output.shape
    one = (*shape[:axis], 1, *shape[axis + 1 :])
    return editor.concatenation([editor.reshape(x, one) for x in op.inputs], axis)


def unpack_as_slices(editor: Editor, op: Op, limits: Limits) -> Replacement:
    parts = pieces(editor, op.inputs[0], op.options["axis"], 1)
    return [editor.reshape(part, op.output.shape) for part in parts]


def transpose_as_slices(editor: Editor, op: Op, limits: Limits) -> Replacement:
    """Cut a short axis into its indices, and join those where it goes, as for attention heads."""
    x, order = op.inputs[0], op.inputs[1].ints()
    shuffle = Shuffle.of(x.shape, order)
    sizes, last = shuffle.sizes, shuffle.rank - 1
    if not shuffle.moves_data or shuffle.order[-1] != last or not same_encoding(x, op.output):
        return Skip("it moves the channels, or nothing")
    axis = min((a for a in range(last) if shuffle.order[a] != a), key=sizes.__getitem__)
    if sizes[axis] > _MOST_PIECES:
        return Skip("no moving axis is short")
    place = shuffle.order.index(axis)
    parts = _indices(editor, x, sizes, axis)
    one = (*sizes[:axis], 1, *sizes[axis + 1 :])
    if Shuffle.of(one, shuffle.order).moves_data:
        parts = [editor.transpose(editor.reshape(part, one), shuffle.order) for part in parts]
    shape, along = _grouped(shuffle.result, place)
    shape[along] //= len(parts)
    joined = editor.concatenation([editor.reshape(part, shape) for part in parts], along)
    return editor.reshape(joined, op.output.shape)


def _indices(editor: Editor, x: Tensor, sizes: Shape, axis: int) -> list[Tensor]:
    """One slice for each index of an axis of `x`, taken to have these sizes."""
    shape, along = _grouped(sizes, axis)
    return pieces(editor, editor.reshape(x, shape), along, shape[along] // sizes[axis])


def _grouped(sizes: Shape, axis: int) -> tuple[list[int], int]:
    """An image shape for these sizes, and its axis along which `axis` is outermost.

    An axis next to the channels joins them, as the SDKs cut and join channels most readily.
    """
    outer = math.prod(sizes[:axis])
    if axis == len(sizes) - 2:
        return [1, 1, outer, sizes[axis] * sizes[-1]], 3
    return [1, outer, math.prod(sizes[axis:-1]), sizes[-1]], 2


def mirror_as_slices(editor: Editor, op: Op, limits: Limits) -> Replacement:
    x, amounts = op.inputs[0], op.inputs[1].value.reshape(-1, 2).tolist()
    if max(map(max, amounts)) > _MOST_PIECES or not same_encoding(x, op.output):
        return Skip("the padding is too wide")
    edge = int(op.options["mode"] == "REFLECT")  # which leaves the outermost element out
    for axis, (before, after) in enumerate(amounts):
        end = x.shape[axis] - 1
        first = [editor.slice(x, axis, at + edge, at + edge + 1) for at in reversed(range(before))]
        last = [editor.slice(x, axis, end - edge - at, end - edge - at + 1) for at in range(after)]
        x = editor.concatenation([*first, x, *last], axis)
    return x


def tile_as_concatenation(editor: Editor, op: Op, limits: Limits) -> Replacement:
    x, shape = op.inputs[0], op.output.shape
    x = editor.reshape(x, (1,) * (len(shape) - x.rank) + x.shape)
    counts = [new // old for old, new in zip(x.shape, shape, strict=True)]
    if max(counts, default=1) > _MOST_PIECES or not same_encoding(x, op.output):
        return Skip("it repeats too often")
    for axis, count in enumerate(counts):
        x = editor.concatenation([x] * count, axis)
    return x


def reverse_as_slices(editor: Editor, op: Op, limits: Limits) -> Replacement:
    """An axis of a * b indices is reversed if both of its parts are, which takes a + b slices."""
    x, shape, axes = op.inputs[0], op.output.shape, op.inputs[1].ints()
    axis = axes[0] % x.rank
    factors = _prime_factors(shape[axis])
    if len(axes) > 1 or max(factors, default=1) > _MOST_STEPS or not same_encoding(x, op.output):
        return Skip("it would take too many slices")
    sizes = (*shape[:axis], *factors, math.prod(shape[axis + 1 :]))
    for at in range(axis, axis + len(factors)):
        x = editor.concatenation(_indices(editor, x, sizes, at)[::-1], _grouped(sizes, at)[1])
    return editor.reshape(x, shape)


def _prime_factors(number: int) -> list[int]:
    factors, divisor = [], 2
    while number > 1:
        while number % divisor:
            divisor += 1
        factors.append(divisor)
        number //= divisor
    return factors


REWRITES: dict[Rewrite, tuple[str, ...]] = {
    depth_to_space_as_slices: ("DEPTH_TO_SPACE",),
    space_to_depth_as_slices: ("SPACE_TO_DEPTH",),
    pack_as_concatenation: ("PACK",),
    unpack_as_slices: ("UNPACK",),
    transpose_as_slices: ("TRANSPOSE",),
    reverse_as_slices: ("REVERSE_V2",),
    mirror_as_slices: ("MIRROR_PAD",),
    tile_as_concatenation: ("BROADCAST_TO", "TILE"),
}
