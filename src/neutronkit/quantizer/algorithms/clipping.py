"""Ranges that give up rare or unimportant values for a finer step."""

import math
from dataclasses import replace

import numpy as np

from neutronkit.evaluation.sqnr import energy
from neutronkit.graph import Array, Links, Tensor
from neutronkit.quantizer.algorithms.reach import hard_bounds, tensor_range
from neutronkit.quantizer.algorithms.statistics import Channels, Statistics
from neutronkit.quantizer.calibrate.ranges import Range, quant_for
from neutronkit.quantizer.calibrate.saturation import shares_scale
from neutronkit.quantizer.plan import Plan

_NEGLIGIBLE = 12.0  # twice what an 8-bit probability can show


def least_error_ranges(plan: Plan, statistics: Statistics) -> Plan:
    """Inputs and outputs are never clipped: the user may count on their whole range."""
    bounds, ports = hard_bounds(plan), {*plan.graph.inputs, *plan.graph.outputs}
    same = np.ones(1, np.float32)
    ranges = {
        tensor: tensor_range(seen, plan.gains.get(tensor, same), bounds[tensor], plan.levels)
        for tensor, seen in statistics.channels.items()
        if tensor not in ports
    }
    for tensor in ranges.keys() & _scores(plan):
        ranges[tensor] = ranges[tensor].union(Range(0.0, plan.observed[tensor].high))
    links = Links(plan.graph)
    for tensor in ranges:
        softmax = links.only_user(tensor)
        if softmax and softmax.kind == "SOFTMAX" and softmax.options["beta"] > 0:
            ranges[tensor] = _logit_range(
                statistics.channels[tensor], ranges[tensor], softmax.options["beta"]
            )
    for tensor in statistics.channels.keys() & plan.graph.inputs:
        ranges[tensor] = _on_grid(plan, tensor, statistics.channels[tensor].rows)
    return replace(plan, observed=plan.observed | ranges)


def _scores(plan: Plan) -> set[Tensor]:
    """What a LOGISTIC reads. A detector's few high scores are no outliers, but all that it says."""
    found: set[Tensor] = set()
    for op in reversed(plan.graph.ops):
        if op.kind == "LOGISTIC" or (shares_scale(op) and not found.isdisjoint(op.outputs)):
            found.update(op.inputs)
    return found


def _on_grid(plan: Plan, tensor: Tensor, values: Array) -> Range:
    """Pixels lie on a grid. From -1 to 1, each is halfway between two steps of the exact range."""
    scheme, (low, high) = plan.options.scheme, plan.ranges[tensor]

    def error(span: Range) -> float:
        quant = quant_for(span, scheme.variable_type, scheme.symmetric_variables)
        return energy(quant.dequantize(quant.quantize(values, scheme.variable_type)) - values)

    return min((Range(low * 255 / steps, high * 255 / steps) for steps in (255, 254)), key=error)


def _logit_range(seen: Channels, span: Range, beta: float) -> Range:
    """A SOFTMAX sees the largest values of each row, and nothing that is far below those."""
    floor = seen.rows.max(1).min() - (_NEGLIGIBLE + math.log(seen.rows.shape[1])) / beta
    return Range(max(span.low, float(floor)), max(span.high, float(seen.highs.max())))
