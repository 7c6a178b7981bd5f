"""Recognising activations in any spelling, and fusing them into the operator before."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from neutronkit.graph import Array, Editor, Op, Replacement, Skip, Tensor, rewrites
from neutronkit.graph.kinds import CLAMPS
from neutronkit.optimizer.evaluate import can_evaluate, evaluate, gelu, hard_swish
from neutronkit.optimizer.matching import (
    LAYERS,
    MAX_NPU_RANK,
    is_byte_quantized,
    is_float32,
    padded_shape,
    plain_producer,
    rebuild,
    reshaped,
    same_encoding,
    scalar,
    sole_producer,
    variable_inputs,
)

_FUSABLE = ("RELU", "RELU6", "RELU_N1_TO_1")
_HOSTS = ("ADD", "SUB", "MUL", *LAYERS)
_CLAMPING = (*CLAMPS, "MAXIMUM", "MINIMUM")
_LONGEST_FORMULA = 40
_TAIL = np.geomspace(1e-4, 1e8, 97)
_PROBES = np.concatenate([np.linspace(-8, 8, 641), _TAIL, -_TAIL])[:, None]  # for every channel
# This admits constants that were written with four digits, such as 0.7979, and a float's erf.
_ALLOWED = 1e-5 + 2e-6 * np.abs(_PROBES)


@rewrites(*_FUSABLE)
def fuse_activation(editor: Editor, op: Op) -> Replacement:
    host = plain_producer(editor, op.inputs[0], *_HOSTS)
    if host is None or not same_encoding(host.output, op.output):
        return Skip("nothing to fuse with")
    if not op.output.is_float and (
        host.kind == "TRANSPOSE_CONV" or not is_byte_quantized(op.output)
    ):
        return Skip("not every integer kernel applies a fused activation")
    return rebuild(editor, host, host.inputs, fused_activation_function=op.kind)


def _bounds(op: Op) -> tuple[float, float] | None:
    """The range to which a float operator clamps its first input, if that is all it does."""
    if not is_float32(op.output) or op.inputs[0].shape != op.output.shape:
        return None
    if op.kind in CLAMPS:
        return CLAMPS[op.kind]
    if (bound := scalar(op.inputs[1])) is None or math.isnan(bound):
        return None
    return (bound, math.inf) if op.kind == "MAXIMUM" else (-math.inf, bound)


def _clamp_kind(first: tuple[float, float], second: tuple[float, float]) -> str | None:
    both = (max(first[0], second[0]), min(first[1], second[1]))
    return next((kind for kind, bounds in CLAMPS.items() if bounds == both), None)


@rewrites(*_CLAMPING)
def merge_clamps(editor: Editor, op: Op) -> Replacement:
    """min(max(x, 0), 6) is RELU6, and so on."""
    x, bounds = op.inputs[0], _bounds(op)
    if bounds is None:
        return Skip("not a clamp")
    inner = sole_producer(editor, x, *_CLAMPING)
    if inner and (earlier := _bounds(inner)) and (kind := _clamp_kind(earlier, bounds)):
        return editor.op(kind, inner.inputs[:1])
    host = sole_producer(editor, x, *_HOSTS)
    if host and host.activation in CLAMPS:
        kind = _clamp_kind(CLAMPS[host.activation], bounds)
        if kind in _FUSABLE:
            return rebuild(editor, host, host.inputs, fused_activation_function=kind)
    if op.kind not in CLAMPS and (kind := _clamp_kind(bounds, bounds)):
        return editor.op(kind, [x])
    return Skip("no activation has these bounds")


@rewrites("PRELU")
def share_one_slope(editor: Editor, op: Op) -> Replacement:
    x, slope = op.inputs[0], scalar(op.inputs[1])
    if slope is None or not is_float32(x) or x.shape != op.output.shape:
        return Skip("the slopes differ")
    return editor.op("LEAKY_RELU", [x], alpha=slope)


@rewrites("PRELU")
def shape_slopes_as_one_sample(editor: Editor, op: Op) -> Replacement:
    """TFLite's kernels broadcast any slopes, but TensorFlow's tools refuse another rank."""
    x, slopes = op.inputs
    shape = padded_shape(slopes, x.rank)
    if not (slopes.is_constant and is_float32(slopes)) or len(shape) != x.rank or x.rank < 2:
        return Skip("the slopes are not float constants that broadcast")
    if slopes.rank == x.rank - 1 or shape[0] != 1:
        return Skip("the slopes have that rank, or differ along the first axis")
    return rebuild(editor, op, [x, reshaped(editor, slopes, shape[1:])])


@rewrites("MUL", "ADD", "SUB", "MAXIMUM", "SELECT", "SELECT_V2")
def recognize_activation(editor: Editor, op: Op) -> Replacement:
    """Replace a formula in one variable with the builtin operator that has the same values.

    Exporters spell GELU, hard-swish and PReLU in dozens of ways, so this compares values.
    """
    x = _formula_variable(editor, op)
    if x is None or not is_float32(x, op.output):
        return Skip("not a formula in one variable")
    values = _tabulate(editor, op.output, {x: _PROBES})
    for kind, options, expected in _known_activations():
        if (np.abs(values - expected) <= _ALLOWED).all():
            return editor.op(kind, [x], **options)
    slopes = -values[np.abs(_PROBES + 1).argmin()]
    if np.isfinite(slopes).all():
        expected = np.where(_PROBES < 0, slopes, 1) * _PROBES
        if (np.abs(values - expected) <= 1e-6 * np.abs(expected)).all():
            if slopes.size == 1:
                return editor.op("LEAKY_RELU", [x], alpha=float(slopes[0]))
            if x.rank <= MAX_NPU_RANK:
                return editor.op("PRELU", [x, editor.constant(slopes, np.float32)])
    return Skip("no builtin operator has these values")


@cache
def _known_activations() -> list[tuple[str, dict[str, Any], Array]]:
    return [
        ("HARD_SWISH", {}, hard_swish(_PROBES)),
        ("GELU", {"approximate": False}, gelu(_PROBES, approximate=False)),
        ("GELU", {"approximate": True}, gelu(_PROBES, approximate=True)),
    ]


def _is_formula_step(op: Op) -> bool:
    return can_evaluate(op) and all(
        _varies_only_by_channel(tensor) if tensor.is_constant else tensor.shape == op.output.shape
        for tensor in op.inputs
    )


def _varies_only_by_channel(constant: Tensor) -> bool:
    return all(size == 1 for size in constant.shape[:-1]) and constant.size > 0


def _formula_variable(editor: Editor, op: Op) -> Tensor | None:
    """The nearest tensor that `op`'s output depends on in several ways, and on nothing else."""
    ancestors = _ancestry(editor)
    for _ in range(3):  # a constant factor or two may follow the last fork
        if not _is_formula_step(op):
            return None
        operands = variable_inputs(op)
        if len(set(operands)) > 1:
            line = ancestors(op.output, _LONGEST_FORMULA)
            return line[1] if len(line) > 1 else None
        producer = editor.producer(operands[0]) if operands else None
        if producer is None:
            return None
        op = producer
    return None


def _ancestry(editor: Editor) -> Callable[[Tensor, int], list[Tensor]]:
    """A function that lists, nearest first, the tensors of which a tensor alone is a function."""
    known: dict[Tensor, list[Tensor]] = {}

    def ancestors(tensor: Tensor, depth: int) -> list[Tensor]:
        if tensor not in known:
            op, shared = editor.producer(tensor), []
            if op and len(known) < _LONGEST_FORMULA and depth and _is_formula_step(op):
                lines = [ancestors(operand, depth - 1) for operand in variable_inputs(op)]
                shared = [t for t in lines[0] if all(t in line for line in lines)] if lines else []
            known[tensor] = [tensor, *shared]
        return known[tensor]

    return ancestors


def _tabulate(editor: Editor, tensor: Tensor, values: dict[Tensor, Array]) -> Array:
    if tensor.data is not None:
        return tensor.data.reshape(1, -1).astype(np.float64)
    if tensor not in values:
        op = editor.producer(tensor)
        assert op is not None, "the formula's variable lies on every path"
        values[tensor] = evaluate(op, [_tabulate(editor, t, values) for t in op.inputs])
    return values[tensor]
