"""Following each element through a tail: where it came from, and what was done to it.

Exporters arrange the same arithmetic in countless ways. Traced, they all look alike.
"""

from dataclasses import dataclass, field
from enum import IntFlag, auto

import numpy as np

from neutronkit.graph import Array, Graph, Op, Tensor, kinds
from neutronkit.graph.elements import moved

_NO_SOURCE = np.iinfo(np.int32).max
_RESHAPES = (*kinds.RESHAPES, "CAST")
_PRODUCTS = ("BATCH_MATMUL", "CONV_2D", "FULLY_CONNECTED")
CLAMPS = ("MAXIMUM", "MINIMUM", "RELU", "RELU6", "RELU_0_TO_1")


class Step(IntFlag):
    ARITHMETIC = auto()
    SIGMOID = auto()
    SOFTMAX = auto()
    EXPONENTIAL = auto()
    MEAN_BIN = auto()
    ROTATION = auto()


_UNARY = {
    "COS": Step.ROTATION,
    "EXP": Step.EXPONENTIAL,
    "LOGISTIC": Step.SIGMOID,
    "NEG": Step.ARITHMETIC,
    "SIN": Step.ROTATION,
    "SOFTMAX": Step.SOFTMAX,
    "SQUARE": Step.ARITHMETIC,
}
_NEUTRAL = {"ADD": 0, "DIV": 1, "MUL": 1, "POW": 1, "SUB": 0}


@dataclass(frozen=True)
class Traced:
    """Both arrays have the tensor's shape."""

    sources: Array
    """The first element that each depends on, counted through all the tail's inputs."""
    steps: Array


@dataclass
class Trace:
    ops: list[Op] = field(default_factory=list)
    """The operators that were traced. The others select, such as TOPK_V2, or are unknown."""
    ends: dict[Tensor, Traced] = field(default_factory=dict)
    """The outputs of the part that was followed."""
    bins: tuple[float, ...] = ()
    """The distances that a box's sides are distributions over, if they are."""


def trace(tail: Graph) -> Trace:
    found, known, start = Trace(), {}, 0
    for tensor in tail.inputs:
        sources = np.arange(start, start + tensor.size, dtype=np.int32).reshape(tensor.shape)
        known[tensor] = Traced(sources, np.zeros(tensor.shape, np.uint8))
        start += tensor.size
    wanted = list(tail.outputs)
    for op in tail.ops:
        is_reached = all(tensor in known or tensor.is_constant for tensor in op.inputs)
        if is_reached and (results := _follow(op, known, found)):
            known.update(zip(op.outputs, results, strict=True))
            found.ops.append(op)
        else:
            wanted += [_unflattened(tensor, found.ops) for tensor in op.inputs]
    found.ends = {tensor: known[tensor] for tensor in wanted if tensor in known}
    return found


def _unflattened(tensor: Tensor, ops: list[Op]) -> Tensor:
    """A table is flattened to rank all its scores at once, which hides its rows."""
    for op in reversed(ops):
        if op.kind in _RESHAPES and op.output is tensor and tensor.size in tensor.shape:
            tensor = op.inputs[0]
    return tensor


def _follow(op: Op, known: dict[Tensor, Traced], found: Trace) -> list[Traced]:
    """Empty if the operator cannot be followed."""
    variables = [known[tensor] for tensor in op.inputs if tensor in known]
    if not (variables and op.outputs and op.output.is_float):
        return []
    operands = [known.get(tensor) or _constant(tensor) for tensor in op.inputs]
    if sources := moved(op, [operand.sources for operand in operands]):
        steps = moved(op, [operand.steps for operand in operands])
        return [Traced(*pair) for pair in zip(sources, steps, strict=True)]
    x, shape = variables[0], op.output.shape
    if op.kind in _UNARY:
        return [Traced(x.sources, x.steps | np.uint8(_UNARY[op.kind]))]
    if op.kind in CLAMPS and len(variables) == 1 and x.sources.shape == shape:
        return [x]
    if op.kind in _NEUTRAL:
        return _combined(op, *operands)
    if op.kind in (*_PRODUCTS, "SUM") and len(variables) == 1 and (x.steps & Step.SOFTMAX).all():
        return _mean_bin(op, x, found)
    return []


def _mean_bin(op: Op, x: Traced, found: Trace) -> list[Traced]:
    """The mean of a distribution: a product with the distances, in one operator or in two."""
    is_sum = op.kind == "SUM"
    product = next((o for o in found.ops if op.inputs[0] in o.outputs), op) if is_sum else op
    weights = [t.value for t in product.inputs[:2] if t.is_constant and t.is_float]
    if len(weights) != 1:
        return []
    axis = op.inputs[1].ints()[0] if is_sum else -2 if op.inputs[0].is_constant else -1
    first, shape = x.sources.min(axis=axis), op.output.shape
    if first.size != op.output.size or weights[0].size != x.sources.shape[axis]:
        return []
    found.bins = tuple(weights[0].ravel().astype(np.float64).round(6).tolist())
    return [Traced(first.reshape(shape), np.full(shape, Step.MEAN_BIN, np.uint8))]


def _constant(tensor: Tensor) -> Traced:
    return Traced(np.full(tensor.shape, _NO_SOURCE, np.int32), np.zeros(tensor.shape, np.uint8))


def _combined(op: Op, a: Traced, b: Traced) -> list[Traced]:
    left, right = op.inputs
    changes = np.ones((), bool)
    if right.is_constant or (left.is_constant and op.kind in ("ADD", "MUL")):
        changes = (right if right.is_constant else left).value != _NEUTRAL[op.kind]
    elif op.kind == "MUL" and any((x.steps & Step.ROTATION).all() for x in (a, b)):
        a = b = min(a, b, key=lambda x: bool((x.steps & Step.ROTATION).all()))
    elif op.kind == "MUL" and not left.is_constant and (a.sources != b.sources).any():
        return []  # such as objectness times a class's score, which would lose one of the two
    steps = a.steps | b.steps | (changes * np.uint8(Step.ARITHMETIC))
    sources = np.minimum(a.sources, b.sources)
    return [Traced(*(np.broadcast_to(part, op.output.shape) for part in (sources, steps)))]
