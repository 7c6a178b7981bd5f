"""The ranges of a model's inputs and outputs, where calibration alone does not decide them."""

from dataclasses import replace

from neutronkit.evaluation.metric import Metric
from neutronkit.graph import Links
from neutronkit.quantizer.calibrate.ranges import EVERYTHING, Range
from neutronkit.quantizer.calibrate.saturation import CLAMPS
from neutronkit.quantizer.emit.weights import has_weights
from neutronkit.quantizer.float_model import computed
from neutronkit.quantizer.plan import Plan

_HEADROOM = 0.25  # other samples reach further than those that calibrated
_FEW_VALUES = 32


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
    links, widened = Links(plan.graph), {}
    states = {tensor for pair in plan.tied for tensor in pair}
    for output in computed(plan.graph.outputs):
        layer = links.producer(source := links.before_reshapes(output))
        if layer and has_weights(layer) and 0 < output.size <= _FEW_VALUES and output not in states:
            low, high = plan.observed[source]
            span = Range(low - _HEADROOM * (high - low), high + _HEADROOM * (high - low))
            bounds = CLAMPS.get(layer.activation, EVERYTHING)
            widened |= dict.fromkeys([source, output], span.within(bounds))
    return replace(plan, observed=plan.observed | widened)
