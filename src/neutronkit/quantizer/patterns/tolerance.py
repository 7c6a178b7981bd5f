"""Keeping operators in float upstream of a tensor that needs more than 8 bits.

A tolerance is the largest step that a tensor may be rounded to. Each operator turns its output's
tolerance into one for its inputs. A tensor whose step would be larger is left unrounded.
"""

import math
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from neutronkit.graph import Graph, Links, Op, Tensor, kinds
from neutronkit.graph.macs import multiply_accumulates
from neutronkit.graph.ops import operands
from neutronkit.quantizer.calibrate.ranges import ZERO, Range, Ranges
from neutronkit.quantizer.calibrate.saturation import shares_scale
from neutronkit.quantizer.emit.weights import channel_axis, has_weights
from neutronkit.quantizer.float_model import computed
from neutronkit.quantizer.patterns.arithmetic import exponent
from neutronkit.quantizer.patterns.unrounded import Unrounded
from neutronkit.tflite.quant_rules import QUANT_RULES

LAYERS = kinds.WEIGHTED | kinds.RECURRENT | {"BATCH_MATMUL"}
ROUNDING = ("CEIL", "FLOOR", "FLOOR_DIV", "FLOOR_MOD", "ROUND")
PIXEL_TOLERANCE = 1 / 32
_SAME_TOLERANCE = {"ABS", "ADD", "ADD_N", "CUMSUM", "MEAN", "NEG", "SUB", "SUM", *kinds.CLAMPS}
_ACTIVATIONS = {"ELU", "GELU", "HARD_SWISH", "LEAKY_RELU", "LOGISTIC", "PRELU", "TANH"}
_ACTIVATIONS |= {"SOFTMAX", *kinds.CLAMPS}
_CHEAP_SHARE = 0.02  # of the model's multiplications
_CHEAP_DEPTH = 4  # a product this shallow is geometry, such as an affine grid


class Need(NamedTuple):
    tolerance: float
    reason: str


def keep_upstream(
    graph: Graph,
    ranges: Ranges,
    levels: int,
    needs: dict[Tensor, Need],
    exact: Collection[Tensor] = (),
) -> Unrounded:
    """What must stay float to meet these needs. `exact` tensors tolerate no rounding at all."""
    found, needs = Unrounded(), dict(needs)
    if not needs:
        return found
    links = Links(graph)
    backbone = _Backbone(graph, links)

    def is_too_coarse(tensor: Tensor) -> bool:
        op = links.producer(tensor)
        width = ranges.get(tensor, ZERO).width
        if op and op.kind in QUANT_RULES and QUANT_RULES[op.kind].fixed:
            width = max(width, 1.0)
        return tensor in needs and (tensor in exact or width / levels > needs[tensor].tolerance)

    for op in reversed(graph.ops):
        coarse = [tensor for tensor in op.outputs if is_too_coarse(tensor)]
        if not coarse or backbone.is_costly_layer(op):
            continue
        need = min(needs[tensor] for tensor in coarse)
        found.keep(op, need.reason)
        found.tensors |= dict.fromkeys(coarse, need.reason)
        if backbone.is_layer(op):
            continue
        for source, tolerance in input_tolerances(op, need.tolerance, ranges):
            if not backbone.is_shared(source):
                demand = Need(tolerance, need.reason)
                needs[source] = min(needs.get(source, demand), demand)
    found.tensors |= {t: needs[t].reason for t in computed(graph.inputs) if is_too_coarse(t)}
    return found


class _Backbone:
    """The learned part of a model, which stays on the NPU whatever precision is needed after it.

    It begins with the first layer that has an activation. Before that lies a fixed front end,
    such as a Fourier transform and a filter bank.
    """

    def __init__(self, graph: Graph, links: Links) -> None:
        self._links = links
        self._cheap = _CHEAP_SHARE * sum(map(multiply_accumulates, graph.ops))
        self._learned: set[Tensor] = set()
        for op in graph.ops:
            if not self._learned.isdisjoint(op.inputs) or (
                op.kind in LAYERS and self._has_activation(op)
            ):
                self._learned.update(op.outputs)

    def _has_activation(self, layer: Op) -> bool:
        readers = (user.kind for tensor in layer.outputs for user in self._links.users(tensor))
        return layer.activation != "NONE" or not _ACTIVATIONS.isdisjoint(readers)

    def is_layer(self, op: Op) -> bool:
        """Whether it is a learned layer. What those read is never kept in float."""
        if op.kind not in LAYERS or op.output not in self._learned:
            return False
        return multiply_accumulates(op) > _CHEAP_DEPTH * op.output.size

    def is_costly_layer(self, op: Op) -> bool:
        """Whether it is a learned layer that would be slow on the CPU."""
        return self.is_layer(op) and multiply_accumulates(op) > self._cheap

    def is_shared(self, tensor: Tensor) -> bool:
        """Whether it is a learned feature map that further layers read, as in a residual chain."""
        return tensor in self._learned and any(map(self.is_costly_layer, self._links.users(tensor)))


def input_tolerances(op: Op, tolerance: float, ranges: Ranges) -> Iterator[tuple[Tensor, float]]:
    """An operator that is not listed here, such as EXP or TANH, asks nothing of its inputs."""

    def span(tensor: Tensor) -> Range:
        return Range.of(tensor.value) if tensor.is_constant else ranges.get(tensor, ZERO)

    sources, power = computed(op.inputs), exponent(op)
    if op.kind in ROUNDING:
        yield from ((x, PIXEL_TOLERANCE) for x in sources)
    elif op.kind in _SAME_TOLERANCE or shares_scale(op):
        yield from ((x, tolerance) for x in sources)
    elif op.kind == "SQUARED_DIFFERENCE" or (power is not None and power > 0):
        # The small values are the ones at stake, and a power moves those most.
        yield from ((x, tolerance ** (1 / (power or 2.0))) for x in sources)
    elif op.kind in ("MUL", "BATCH_MATMUL"):
        for x, other in (op.inputs, op.inputs[::-1]):
            if x in sources and span(other).magnitude:
                yield x, tolerance / span(other).magnitude
    elif op.kind == "DIV" and op.inputs[0] in sources:
        yield op.inputs[0], tolerance * span(op.inputs[1]).magnitude
    elif has_weights(op):
        filters = np.moveaxis(operands.weights(op).value, channel_axis(op), 0)
        gain = math.sqrt(np.square(filters).reshape(len(filters), -1).sum(1).max())
        yield operands.data(op), tolerance / gain if gain else math.inf
