"""Spelling one operator that an SDK refuses as several that it takes."""

import math

import numpy as np

from neutronkit.graph import ABSENT, Array, Editor, Op, Quant, Replacement, Skip, Tensor, windows
from neutronkit.graph.ops import operands
from neutronkit.optimizer.sdk.limits import Limits, Rewrite, nearest_indices, repeat_factors
from neutronkit.optimizer.sdk.moving import pieces
from neutronkit.targets.rules.operands import POOLS, RESIZES, bias, groups
from neutronkit.targets.rules.vendor.limits import PRELU_PIXELS, SOFTMAX_ELEMENTS, SOFTMAX_ROWS


def _again(editor: Editor, op: Op, *inputs: Tensor) -> Tensor:
    """The same operator, with other first inputs."""
    inputs += tuple(op.inputs[len(inputs) :])
    like = op.output
    return editor.op(op.kind, inputs, dtype=like.dtype, quant=like.quant, **op.options)


def repeat(editor: Editor, x: Tensor, axis: int, count: int) -> Tensor:
    """Each index of an axis `count` times in a row."""
    if count == 1:
        return x
    rows = editor.reshape(x, (math.prod(x.shape[: axis + 1]), math.prod(x.shape[axis + 1 :])))
    shape = (*x.shape[:axis], x.shape[axis] * count, *x.shape[axis + 1 :])
    return editor.reshape(editor.concatenation([rows] * count, 1), shape)


def _filters(editor: Editor, tensor: Tensor, data: Array, picked: Array, axis: int = 0) -> Tensor:
    """A constant of `data`, whose `axis` holds the `picked` filters of weights or of a bias."""
    quant = tensor.quant
    if quant and quant.per_channel:
        quant = Quant.of(np.take(quant.scales, picked), np.take(quant.zero_points, picked), axis)
    return editor.constant(np.ascontiguousarray(data), quant=quant)


def _keeps_encoding(op: Op) -> bool:
    return all(t.quant == op.output.quant for t in op.inputs if not t.is_constant)


def split_resize(editor: Editor, op: Op, limits: Limits) -> Replacement:
    """Repeating by 8 is repeating by 4 and then by 2. Concatenations do what is left."""
    factors, x = repeat_factors(op), op.inputs[0]
    if not factors or not _keeps_encoding(op):
        return Skip("it does not just repeat")
    if limits.resize_fits(op):
        return Skip("the factors are fine")
    rows, columns = factors
    while (step := limits.resize_step(rows, columns)) != (1, 1):
        x = editor.op(op.kind, [x, editor.ints(np.multiply(x.shape[1:3], step))])
        rows, columns = rows // step[0], columns // step[1]
    return repeat(editor, repeat(editor, x, 2, columns), 1, rows)


def shrink_by_slicing(editor: Editor, op: Op, limits: Limits) -> Replacement:
    x, begin, strides = op.inputs[0], [0] * 4, [1] * 4
    if op.output.size >= x.size or not _keeps_encoding(op):
        return Skip("it does not shrink")
    for axis in (1, 2):
        indices = nearest_indices(op, axis)
        begin[axis], strides[axis] = indices[0], max(1, x.shape[axis] // len(indices))
        if indices != list(range(begin[axis], x.shape[axis], strides[axis])):
            return Skip("its steps are uneven")
    return editor.op("STRIDED_SLICE", [x, *map(editor.ints, (begin, x.shape, strides))])


def split_groups(editor: Editor, op: Op, limits: Limits) -> Replacement:
    x, weights = op.inputs[:2]
    if groups(op) == 1 or limits.takes_groups:
        return Skip("the groups are fine")
    filters = np.arange(weights.shape[0])
    if weights.shape[3] == 1:
        moved = _filters(editor, weights, weights.value.transpose(3, 1, 2, 0), filters, axis=3)
        options = dict(op.options)
        options["depth_multiplier"] = filters.size // x.shape[3]
        options.pop("quantized_bias_type", None)
        return editor.op("DEPTHWISE_CONV_2D", [x, moved, *op.inputs[2:]], **options)
    constants = [tensor for tensor in op.inputs[1:] if tensor is not ABSENT]
    inputs = pieces(editor, x, 3, weights.shape[3])
    results = [
        _again(editor, op, piece, *(_filters(editor, c, c.value[own], own) for c in constants))
        for piece, own in zip(inputs, np.split(filters, groups(op)), strict=True)
    ]
    return editor.concatenation(results, 3)


def split_batch(editor: Editor, op: Op, limits: Limits) -> Replacement:
    x = op.inputs[0]
    if x.shape[0] == 1:
        return Skip("the batch is fine")
    return editor.concatenation([_again(editor, op, one) for one in pieces(editor, x, 0, 1)], 0)


def split_softmax(editor: Editor, op: Op, limits: Limits) -> Replacement:
    x = op.inputs[0]
    channels = math.prod(x.shape[-1:])
    most = min(SOFTMAX_ROWS, SOFTMAX_ELEMENTS // channels)
    if most == 0 or x.size <= most * channels:
        return Skip("it does not have too many rows")
    parts = pieces(editor, editor.reshape(x, (x.size // channels, channels)), 0, most)
    return editor.reshape(editor.concatenation([_again(editor, op, p) for p in parts], 0), x.shape)


def split_prelu(editor: Editor, op: Op, limits: Limits) -> Replacement:
    """Make images of few enough pixels, which is all that the older SDKs take."""
    x, slopes = op.inputs
    channels = math.prod(x.shape[-1:])
    if x.rank == 4 and x.shape[1] * x.shape[2] <= PRELU_PIXELS:
        return Skip("the shape is fine")
    if not slopes.is_constant or slopes.size != math.prod(slopes.shape[-1:]):
        return Skip("the slopes are not one for each channel")
    if x.shape != op.output.shape:
        return Skip("the input broadcasts")
    column = editor.reshape(x, (1, x.size // channels, 1, channels))
    slopes = editor.constant(slopes.value.reshape(1, 1, -1), quant=slopes.quant)
    results = [_again(editor, op, p, slopes) for p in pieces(editor, column, 1, PRELU_PIXELS)]
    return editor.reshape(editor.concatenation(results, 1), x.shape)


def halve_by_pooling(editor: Editor, op: Op, limits: Limits) -> Replacement:
    """Halving between pixel centres averages 2x2 blocks, and both kernels round alike."""
    x = op.inputs[0]
    halves = x.shape[1:3] == (2 * op.output.shape[1], 2 * op.output.shape[2])
    if not halves or not op.options["half_pixel_centers"] or op.options["align_corners"]:
        return Skip("it does not halve between pixel centres")
    if x.dtype != np.int8 or not _keeps_encoding(op):
        return Skip("a pool would round differently")
    return editor.op(
        "AVERAGE_POOL_2D", [x], filter_height=2, filter_width=2, stride_h=2, stride_w=2
    )


def repeat_one_input(editor: Editor, op: Op, limits: Limits) -> Replacement:
    if any(tensor.size == op.output.size for tensor in op.inputs):
        return Skip("one input is whole")
    x, shape = op.inputs[0], op.output.shape
    x = editor.reshape(x, (1,) * (len(shape) - x.rank) + x.shape)
    for axis, size in enumerate(shape):
        x = repeat(editor, x, axis, size // x.shape[axis])
    return _again(editor, op, x)


def transpose_conv_as_pointwise(editor: Editor, op: Op, limits: Limits) -> Replacement:
    """Where windows do not overlap, each input pixel gives one block of the output."""
    x, weights, (rows, columns) = operands.data(op), operands.weights(op), windows(op)
    block, (channels, _, _, depth) = rows.stride, weights.shape
    tiled = op.output.shape[1:3] == (x.shape[1] * block, x.shape[2] * block)
    if block == 1 or {rows.kernel, columns.kernel, columns.stride} != {block} or not tiled:
        return Skip("it does not upsample, or the windows overlap")
    if x.dtype != np.int8 or x.quant is None or weights.quant is None:
        return Skip("it would still be refused")
    picked = np.tile(np.arange(channels), block * block)
    data = weights.value.transpose(1, 2, 0, 3).reshape(-1, 1, 1, depth)
    biases = np.zeros(channels, np.int32) if bias(op) is ABSENT else bias(op).value
    scales = np.broadcast_to(np.multiply(weights.quant.scales, x.quant.scale), channels)
    constants = [
        _filters(editor, weights, data, picked),
        editor.constant(biases[picked], quant=Quant.of(scales[picked])),
    ]
    blocks = editor.op(
        "CONV_2D", [x, *constants], quant=op.output.quant, fused_activation_function=op.activation
    )
    return editor.op("DEPTH_TO_SPACE", [blocks], block_size=block)


REWRITES: dict[Rewrite, tuple[str, ...]] = {
    split_resize: ("RESIZE_NEAREST_NEIGHBOR",),
    shrink_by_slicing: ("RESIZE_NEAREST_NEIGHBOR",),
    halve_by_pooling: ("RESIZE_BILINEAR",),
    split_groups: ("CONV_2D",),
    split_batch: ("CONV_2D", "DEPTHWISE_CONV_2D", *POOLS, *RESIZES),
    split_softmax: ("SOFTMAX",),
    split_prelu: ("PRELU",),
    repeat_one_input: ("ADD", "MAXIMUM", "MINIMUM", "MUL", "PRELU", "SUB"),
    transpose_conv_as_pointwise: ("TRANSPOSE_CONV",),
}
