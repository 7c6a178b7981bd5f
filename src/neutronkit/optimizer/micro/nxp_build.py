"""Ways around the faults and the missing operators of the TFLite Micro that NXP ships."""

import itertools
import math
from functools import cache

import numpy as np

from neutronkit.graph import Editor, Op, Quant, Replacement, Skip, kinds, rewrites
from neutronkit.optimizer.matching import rebuild
from neutronkit.optimizer.sdk import alternatives, splitting
from neutronkit.optimizer.sdk.limits import Limits, nearest_indices
from neutronkit.targets import load_target
from neutronkit.targets.micro.nxp_build import MOST_REDUCED_AXES, has_scale_for_each_unit
from neutronkit.targets.rules import rule_book
from neutronkit.targets.rules.vendor.evidence import FIRST


@rewrites("FULLY_CONNECTED")
def dense_as_convolution(editor: Editor, op: Op) -> Replacement:
    """It gives what TFLite 2.19's dense layer does, and LiteRT's may round one step otherwise."""
    if not has_scale_for_each_unit(op) or op.output.dtype != np.int8 or op.inputs[0].open_axes:
        return Skip("it is not INT8 of a fixed shape, with a scale for each unit")
    return alternatives.dense_as_convolution(editor, op, _strictest_limits())


@cache
def _strictest_limits() -> Limits:
    target = load_target("mcxn94x")
    return Limits(FIRST, target, rule_book(target, None))


@rewrites("CONV_2D")
def convolve_each_group(editor: Editor, op: Op) -> Replacement:
    return splitting.split_groups(editor, op, _strictest_limits())


@rewrites("AVERAGE_POOL_2D", "MAX_POOL_2D")
def pool_each_picture(editor: Editor, op: Op) -> Replacement:
    return splitting.split_batch(editor, op, _strictest_limits())


@rewrites("TRANSPOSE_CONV")
def clamp_after_the_layer(editor: Editor, op: Op) -> Replacement:
    if op.activation not in kinds.CLAMPS:
        return Skip("it does not clamp")
    y = rebuild(editor, op, op.inputs, fused_activation_function="NONE")
    for kind, bound in zip(("MAXIMUM", "MINIMUM"), kinds.CLAMPS[op.activation], strict=True):
        if math.isfinite(bound):
            value = y.quant.quantize(np.array(bound), y.dtype) if y.quant else bound
            y = editor.op(kind, [y, editor.constant(value, y.dtype, y.quant)])
    return y


@rewrites("RESIZE_NEAREST_NEIGHBOR")
def resize_by_gathering(editor: Editor, op: Op) -> Replacement:
    x = op.inputs[0]
    for axis in (1, 2):
        x = editor.op("GATHER", [x, editor.ints(nearest_indices(op, axis))], axis=axis)
    return x


@rewrites("CAST")
def count_by_selecting(editor: Editor, op: Op) -> Replacement:
    if op.inputs[0].dtype != np.bool_:
        return Skip("it does not cast bool")
    y = editor.op("SELECT_V2", [op.inputs[0], editor.constant(1.0), editor.constant(0.0)])
    return y if op.output.dtype == y.dtype else rebuild(editor, op, [y])


@rewrites("MEAN", "SUM", "REDUCE_MAX")
def reduce_merged_axes(editor: Editor, op: Op) -> Replacement:
    x, axes = op.inputs
    if not axes.is_constant or axes.size <= MOST_REDUCED_AXES:
        return Skip("it reduces few axes")
    reduced = {axis % x.rank for axis in axes.ints()}
    runs = [list(run) for _, run in itertools.groupby(range(x.rank), reduced.__contains__)]
    merged = [at for at, run in enumerate(runs) if run[0] in reduced]
    if len(merged) > MOST_REDUCED_AXES:
        return Skip("its axes lie apart")
    x = editor.reshape(x, [math.prod(x.shape[axis] for axis in run) for run in runs])
    return editor.reshape(rebuild(editor, op, [x, editor.ints(merged)]), op.output.shape)


@rewrites("REDUCE_MIN")
def minimum_as_maximum(editor: Editor, op: Op) -> Replacement:
    x, axes = op.inputs
    if x.dtype == np.float32:
        return editor.op(
            "NEG", [editor.op("REDUCE_MAX", [editor.op("NEG", [x]), axes], **op.options)]
        )
    if x.dtype != np.int8 or x.quant is None or x.quant != op.output.quant:
        return Skip("it is neither float nor INT8 of one scale")
    # With this zero point, a code q becomes -1 - q, and none saturates.
    mirrored = Quant.of(x.quant.scale, -1 - x.quant.zero_point)
    minus_one = editor.constant(-1, np.int8, Quant.of(1))
    negated = editor.op("MUL", [x, minus_one], quant=mirrored)
    largest = editor.op("REDUCE_MAX", [negated, axes], **op.options)
    return editor.op("MUL", [largest, minus_one], quant=x.quant)


@rewrites("REDUCE_ALL")
def all_as_not_any(editor: Editor, op: Op) -> Replacement:
    misses = editor.op("LOGICAL_NOT", [op.inputs[0]])
    return editor.op("LOGICAL_NOT", [editor.op("REDUCE_ANY", [misses, op.inputs[1]], **op.options)])


@rewrites("REVERSE_V2")
def reverse_by_slicing(editor: Editor, op: Op) -> Replacement:
    x, axes = op.inputs
    if not axes.is_constant or not x.size:
        return Skip("its axes are not constant")
    shape = x.shape
    for axis in axes.ints():
        rows = editor.reshape(
            x, (math.prod(shape[:axis]), shape[axis], math.prod(shape[axis:][1:]))
        )
        bounds = map(editor.ints, ((0, shape[axis] - 1, 0), (0, 0, 0), (1, -1, 1)))
        x = editor.op("STRIDED_SLICE", [rows, *bounds], end_mask=0b111)
    return editor.reshape(x, shape)


RULES = [
    dense_as_convolution,
    convolve_each_group,
    pool_each_picture,
    clamp_after_the_layer,
    resize_by_gathering,
    count_by_selecting,
    reduce_merged_axes,
    minimum_as_maximum,
    all_as_not_any,
    reverse_by_slicing,
]
