"""Slices in all their spellings, and concatenations."""

from collections.abc import Sequence
from itertools import pairwise

from neutronkit.graph import (
    Builder,
    Editor,
    Op,
    Replacement,
    Skip,
    Tensor,
    inverse,
    rewrites,
    strided_slices,
)
from neutronkit.optimizer.matching import (
    order_of,
    plain_producer,
    rebuild,
    same_encoding,
    sole_producer,
)

_MAX_SLICE_RANK = 5  # of TFLite's kernels


def selection(op: Op) -> list[range] | None:
    """The indices that a slice keeps along each input axis, if they ascend in even steps."""
    shape = op.inputs[0].shape
    if op.kind == "SLICE":
        return [range(b, b + n) for b, n in zip(op.inputs[1].ints(), op.output.shape, strict=True)]
    if op.kind == "STRIDED_SLICE":
        picks = strided_slices(op)
        return picks if all(pick.step > 0 for pick in picks) else None
    if not op.inputs[1].is_constant or op.options["batch_dims"]:
        return None
    axis, indices = op.options["axis"], op.inputs[1].ints()
    steps = {b - a for a, b in pairwise(indices)} or {1}
    if len(steps) > 1 or min(steps) < 1 or indices[0] < 0 or indices[-1] >= shape[axis]:
        return None
    picks = [range(size) for size in shape]
    picks[axis] = range(indices[0], indices[-1] + 1, min(steps))
    return picks


def select(
    editor: Builder, x: Tensor, picks: Sequence[range], squeeze: Sequence[int] = ()
) -> Tensor:
    """The simplest operator that keeps these indices, and drops the axes in `squeeze`."""
    sizes = [len(pick) for pick in picks]
    if tuple(sizes) == x.shape:
        return editor.reshape(x, [n for axis, n in enumerate(sizes) if axis not in squeeze])
    begin = editor.ints([pick[0] for pick in picks])
    steps = [pick.step if len(pick) > 1 else 1 for pick in picks]
    if max(steps) == 1 and not squeeze:
        return editor.op("SLICE", [x, begin, editor.ints(sizes)])
    bounds = [begin, editor.ints([pick[-1] + 1 for pick in picks]), editor.ints(steps)]
    return editor.op("STRIDED_SLICE", [x, *bounds], shrink_axis_mask=sum(1 << a for a in squeeze))


@rewrites("GATHER")
def gather_by_slicing(editor: Editor, op: Op) -> Replacement:
    """The NPU slices, but does not gather."""
    x, picks = op.inputs[0], selection(op)
    if picks is None or x.rank > _MAX_SLICE_RANK or x.dtype.kind == "b":
        return Skip("not a slice")
    squeeze = [] if op.inputs[1].rank else [op.options["axis"] % x.rank]
    return editor.reshape(select(editor, x, picks, squeeze), op.output.shape)


@rewrites("SLICE", "STRIDED_SLICE")
def merge_slices(editor: Editor, op: Op) -> Replacement:
    x, picks = op.inputs[0], selection(op)
    if picks is None:
        return Skip("it reverses an axis")
    if op.output.size == x.size:
        return editor.reshape(x, op.output.shape)
    inner = sole_producer(editor, x, "SLICE", "STRIDED_SLICE")
    earlier = selection(inner) if inner else None
    if inner is None or earlier is None or tuple(map(len, earlier)) != x.shape:
        return Skip("no slice of a slice")
    both = [a[b.start : b.stop : b.step] for a, b in zip(earlier, picks, strict=True)]
    return editor.reshape(select(editor, inner.inputs[0], both), op.output.shape)


@rewrites("SLICE", "STRIDED_SLICE")
def slice_before_transposing(editor: Editor, op: Op) -> Replacement:
    """If only one index of the moving axis is kept, the TRANSPOSE has nothing left to move."""
    transpose = editor.made_by(op.inputs[0], "TRANSPOSE")
    if transpose is None or (picks := selection(op)) is None:
        return Skip("not a slice of a TRANSPOSE")
    order = order_of(transpose)
    moving = [axis for axis, pick in zip(order, picks, strict=True) if len(pick) > 1]
    if moving != sorted(moving):
        return Skip("the slice would still need transposing")
    sliced = select(editor, transpose.inputs[0], [picks[index] for index in inverse(order)])
    return editor.reshape(sliced, op.output.shape)


@rewrites("SLICE", "STRIDED_SLICE")
def slice_one_part(editor: Editor, op: Op) -> Replacement:
    """As where only the last step of a recurrent layer's sequence is used."""
    join, picks = plain_producer(editor, op.inputs[0], "CONCATENATION"), selection(op)
    if join is None or picks is None:
        return Skip("not the only slice of a concatenation")
    axis = join.options["axis"] % join.output.rank
    for part in join.inputs:
        pick, size = picks[axis], part.shape[axis]
        if pick and pick[0] >= 0 and pick[-1] < size and same_encoding(part, op.output):
            return editor.reshape(select(editor, part, picks), op.output.shape)
        picks[axis] = range(pick.start - size, pick.stop - size, pick.step)
    return Skip("it spans several parts")


@rewrites("CONCATENATION")
def merge_concatenations(editor: Editor, op: Op) -> Replacement:
    if op.activation != "NONE" or not all(same_encoding(x, op.output) for x in op.inputs):
        return Skip("it changes values")
    if len(op.inputs) == 1:
        return op.inputs[0]
    rank, parts = op.output.rank, []
    for x in op.inputs:
        inner = plain_producer(editor, x, "CONCATENATION")
        mergeable = (
            inner is not None
            and inner.options["axis"] % rank == op.options["axis"] % rank
            and len(inner.inputs) < 8  # or a long chain would take quadratic time
            and all(same_encoding(part, x) for part in inner.inputs)
        )
        parts += inner.inputs if inner and mergeable else [x]
    return Skip("nothing to merge") if parts == op.inputs else rebuild(editor, op, parts)


RULES = [
    gather_by_slicing,
    merge_slices,
    slice_before_transposing,
    slice_one_part,
    merge_concatenations,
]
