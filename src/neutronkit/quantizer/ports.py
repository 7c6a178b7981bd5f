"""Ranges that calibration alone does not decide: those of inputs and outputs, and headroom."""

from dataclasses import replace

from neutronkit.evaluation.metric import Metric
from neutronkit.graph import Links, Tensor, kinds
from neutronkit.quantizer.calibrate.ranges import EVERYTHING, Range
from neutronkit.quantizer.calibrate.saturation import CLAMPS
from neutronkit.quantizer.emit.weights import has_weights
from neutronkit.quantizer.float_model import computed
from neutronkit.quantizer.plan import Plan

_HEADROOM = 0.25  # other samples reach further than those that calibrated
_FEW_OUTPUT_VALUES, _FEW_VALUES = 32, 1024


def with_port_ranges(plan: Plan, metric: Metric | None) -> Plan:
    """Inputs get the range that was asked for, and outputs only as much as the task can use."""
    graph, asked = plan.graph, plan.options.input_range
    inputs = dict.fromkeys(computed(graph.inputs), Range(*asked)) if asked else {}
    useful = metric.sensitivity.useful_ranges() if metric else {}
    outputs = {
        tensor: Range(*((1 + _HEADROOM) * end for end in seen)).within(Range(*useful[at]))
        for at, tensor in enumerate(graph.outputs)
        if at in useful and (seen := plan.observed.get(tensor))
    }
    return replace(plan, observed=plan.observed | outputs, pinned=plan.pinned | inputs)


def with_output_headroom(plan: Plan, metric: Metric | None) -> Plan:
    """Widen each output of a few values, as a regression has.

    After 200 samples, one in a hundred still lies outside their range. Clipping those costs about
    15 dB more than rounding all the others. A clipped logit seldom changes the class.
    """
    if metric and metric.bounds.needs_clean_outputs:
        return plan
    links, states = Links(plan.graph), {tensor for pair in plan.tied for tensor in pair}
    small = [x for x in plan.graph.outputs if x.size <= _FEW_OUTPUT_VALUES and x not in states]
    return _widened(plan, list(map(links.before_reshapes, small)))


def with_headroom(plan: Plan) -> Plan:
    """Widen the inputs and the layers' results, wherever a sample has few values."""
    return _widened(plan, [t for t in computed(plan.graph.tensors()) if t.size <= _FEW_VALUES])


def _widened(plan: Plan, tensors: list[Tensor]) -> Plan:
    links, widened = Links(plan.graph), {}
    for tensor in tensors:
        layer = links.producer(tensor)
        if tensor in plan.observed and (layer is None or has_weights(layer)):
            low, high = plan.observed[tensor]
            span = Range(low - _HEADROOM * (high - low), high + _HEADROOM * (high - low))
            widened[tensor] = span.within(CLAMPS.get(layer.activation if layer else "", EVERYTHING))
    for op in plan.graph.ops:
        if op.kind in kinds.RESHAPES and op.inputs[0] in widened:
            widened[op.output] = widened[op.inputs[0]]
    return replace(plan, observed=plan.observed | widened)
