"""Narrowing each range to the part that its readers can tell apart.

A RELU gives 0 for every negative input, so its input need not spend integers on them. In the same
way a MAX_POOL_2D never shows the lowest float that padded its input.
"""

import math
from collections.abc import Mapping
from functools import reduce

from neutronkit.graph import Graph, Links, Op, Tensor, kinds
from neutronkit.quantizer.calibrate.ranges import EVERYTHING, NOTHING, ZERO, Range, Ranges
from neutronkit.quantizer.float_model import computed, real
from neutronkit.tflite.quant_rules import QUANT_RULES, DType

CLAMPS = {kind: Range(*bounds) for kind, bounds in kinds.CLAMPS.items()}
# HARD_SWISH is flat below -3, but steep just above: a range that ended there would bias its zeros.
_FLAT_OUTSIDE = CLAMPS | {"GELU": Range(-5.0, math.inf)}
_FLAT_IN_8_BITS = {"LOGISTIC": Range(-6.5, 6.5), "TANH": Range(-3.3, 3.3)}


def shares_scale(op: Op) -> bool:
    return op.kind in QUANT_RULES and QUANT_RULES[op.kind].shares_scale


def selects(op: Op) -> bool:
    """Whether every output element is a copy of some input element."""
    return shares_scale(op) and op.kind not in kinds.BLENDS and op.activation == "NONE"


def silu_gate(op: Op, links: Links) -> Op | None:
    """The LOGISTIC, if this is the MUL of x * LOGISTIC(x) and nothing else reads the gate."""
    if op.kind == "MUL" and op.activation == "NONE":
        for x, gate in (op.inputs, op.inputs[::-1]):
            logistic = links.made_by(gate, "LOGISTIC")
            if logistic and logistic.inputs[0] is x and links.only_user(gate):
                return logistic
    return None


def hard_bounds(graph: Graph, ranges: Ranges, precision: Mapping[Tensor, DType]) -> Ranges:
    """For each tensor, the limits that its values cannot pass or that its readers do not see."""
    bounds = dict.fromkeys(ranges, EVERYTHING)
    for op in graph.ops:
        for tensor in computed(op.outputs):
            inherited = [bounds.get(source, EVERYTHING) for source in real(op.inputs)]
            span = reduce(Range.union, inherited, ZERO) if shares_scale(op) else EVERYTHING
            activation = op.kind if op.kind in CLAMPS else op.activation
            bounds[tensor] = span.within(CLAMPS.get(activation, EVERYTHING))
    return narrowed(graph, bounds, precision)


def narrowed(graph: Graph, ranges: Ranges, precision: Mapping[Tensor, DType]) -> Ranges:
    """The model's own inputs and outputs keep the ranges that calibration saw."""
    result, links = dict(ranges), Links(graph)
    needed = dict.fromkeys([*graph.inputs, *graph.outputs], EVERYTHING)
    for op in reversed(graph.ops):
        outputs = [tensor for tensor in op.outputs if tensor in ranges]
        for tensor in outputs:
            result[tensor] = ranges[tensor].within(needed.get(tensor, ZERO))
        wanted = _FLAT_OUTSIDE.get(op.kind, EVERYTHING)
        if outputs and selects(op) and op.kind != "TOPK_V2":
            wanted = reduce(Range.union, (result[tensor] for tensor in outputs))
        elif outputs and op.output in precision and precision[op.output].itemsize == 1:
            wanted = _FLAT_IN_8_BITS.get(op.kind, wanted)
            if logistic := silu_gate(op, links):  # the gate is exactly 0 below this
                wanted = Range(_FLAT_IN_8_BITS[logistic.kind].low, math.inf)
        for tensor in computed(op.inputs):
            shown = _shown_in_sum(op, tensor, ranges, needed) if op.kind == "ADD" else wanted
            needed[tensor] = needed.get(tensor, NOTHING).union(shown)
    return result


def _shown_in_sum(op: Op, term: Tensor, ranges: Ranges, needed: Ranges) -> Range:
    """A term that saturates a gate whatever the other term is need not be larger still."""
    other, wanted = ranges.get(op.inputs[op.inputs[0] is term]), needed.get(op.output, EVERYTHING)
    if other is None or term not in ranges or op.activation != "NONE":
        return EVERYTHING
    shown = Range(wanted.low - other.high, wanted.high - other.low)
    return shown if 2 * shown.width < ranges[term].width else EVERYTHING
