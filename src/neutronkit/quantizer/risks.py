"""Losses that the profile alone foretells, for when there are no samples to measure on."""

import numpy as np

from neutronkit.graph import Tensor
from neutronkit.quantizer.calibrate.histogram import Histogram
from neutronkit.quantizer.calibrate.ranges import Range
from neutronkit.quantizer.calibrate.saturation import shares_scale
from neutronkit.quantizer.options import FLOAT, type_name
from neutronkit.quantizer.plan import Plan
from neutronkit.wording import some

_FEWEST_STEPS = 2.0  # a typical value this small has an SQNR of 17 dB
_REMEDY = "Add --dataset DIR, which measures the loss."


def risk_warnings(plan: Plan, histograms: dict[Tensor, Histogram]) -> list[str]:
    if plan.options.scheme.variable_type.itemsize > 1:
        return []
    warnings = []
    ops = [op for op in plan.graph.ops if plan.precision(op) != FLOAT]
    peaked = [
        op.name
        for op in ops
        if op.output in histograms and not shares_scale(op)
        if op.output not in plan.pinned and op.output not in plan.gains
        if _has_outliers(histograms[op.output], plan.ranges[op.output])
    ]
    if peaked:
        warnings.append(
            f"a few outliers set the scale of {some(peaked, 3)}, and leave ordinary values only "
            f"a few steps. {_REMEDY}"
        )
    return warnings


def port_warnings(plan: Plan) -> list[str]:
    """For the inputs and outputs that the user's choice of type would ruin."""
    sides = (
        ("input", plan.graph.inputs, plan.input_type),
        ("output", plan.graph.outputs, plan.output_type),
    )
    return [
        f"{side} {tensor.name!r} loses too much as {type_name(type_of(tensor))}: "
        f"{plan.fragile_ports[tensor]}. Leave --{side}-type out, or make it FLOAT32."
        for side, tensors, type_of in sides
        for tensor in tensors
        if tensor in plan.fragile_ports and type_of(tensor) != FLOAT
    ]


def _has_outliers(seen: Histogram, span: Range) -> bool:
    # Without negative values, the many small ones may be the exact zeros of a ReLU.
    if span.low >= 0 or not seen.counts.any():
        return False
    centres = np.clip((seen.edges[:-1] + seen.edges[1:]) / 2, *span)
    typical = np.average(np.abs(centres), weights=seen.counts)
    return bool(typical < _FEWEST_STEPS * span.width / 255)
