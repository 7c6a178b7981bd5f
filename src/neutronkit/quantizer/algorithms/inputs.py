"""Input ranges that suit data which lies on a grid, as pixels do."""

from dataclasses import replace

import numpy as np

from neutronkit.evaluation.sampling import spread
from neutronkit.evaluation.sqnr import energy
from neutronkit.graph import Array
from neutronkit.quantizer.algorithms.statistics import Statistics
from neutronkit.quantizer.calibrate.profiler import coprime_stride
from neutronkit.quantizer.calibrate.ranges import HUGE, Range, quant_for
from neutronkit.quantizer.options import Scheme
from neutronkit.quantizer.plan import Plan

_SAMPLES = 8
_VALUES = 8192  # of each sample


def fit_input_grids(plan: Plan, statistics: Statistics) -> Plan:
    """Inputs are never clipped: the user may count on their whole range."""
    samples, ranges = [sample.arrays for sample in spread(statistics.samples, _SAMPLES)], {}
    for at, tensor in enumerate(plan.graph.inputs):
        if tensor in plan.observed and tensor not in plan.pinned and tensor.size:
            stride = coprime_stride(tensor.size, _VALUES)
            values = np.concatenate([arrays[at].reshape(-1)[::stride] for arrays in samples])
            span = plan.ranges[tensor]
            if (
                span.magnitude < HUGE
                and (best := _on_grid(values, span, plan.options.scheme)) != span
            ):
                ranges[tensor] = best
    return replace(plan, observed=plan.observed | ranges) if ranges else plan


def _on_grid(values: Array, span: Range, scheme: Scheme) -> Range:
    def error(choice: Range) -> float:
        quant = quant_for(choice, scheme.variable_type, scheme.symmetric_variables)
        return energy(quant.dequantize(quant.quantize(values, scheme.variable_type)) - values)

    # From -1 to 1, each pixel is halfway between two steps of the exact range.
    choices = [span, Range(span.low * 255 / 254, span.high * 255 / 254)]
    gaps = np.diff(np.unique(values))
    if gaps.size and (steps := round(span.width / float(np.median(gaps)))) in range(128, 255):
        # The data has fewer levels than the type: give each of them its own.
        low = min(span.low, 0.0)
        choices.append(Range(low, low + span.width * 255 / steps))
    return min(choices, key=error)
