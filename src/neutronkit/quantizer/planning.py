"""The first plan for a model: calibrated ranges, with the patterns that need special care."""

from neutronkit.graph import Graph, Tensor
from neutronkit.quantizer.calibrate.histogram import Histogram
from neutronkit.quantizer.calibrate.ranges import HUGE, Ranges, calibrated, extremes
from neutronkit.quantizer.calibrate.saturation import narrowed
from neutronkit.quantizer.options import FLOAT, Options
from neutronkit.quantizer.patterns.dynamic_range import keep_small_values
from neutronkit.quantizer.patterns.indices import keep_indices
from neutronkit.quantizer.patterns.masks import bound_masks
from neutronkit.quantizer.patterns.norm_passes import Respelled, respell_spatial_norms
from neutronkit.quantizer.patterns.softmax import keep_long_softmaxes
from neutronkit.quantizer.plan import Plan
from neutronkit.quantizer.precision import Override, asked_for, float_operators

_INFINITE = "its values reach infinity"


def make_plan(
    graph: Graph,
    histograms: dict[Tensor, Histogram],
    options: Options,
    fixed: Ranges | None = None,
    *,
    respell: bool = True,
) -> Plan:
    """Decide each tensor's range and each operator's precision, from the profile alone.

    Args:
        fixed: The ranges that a rewrite chose for tensors which it has made safe.
        respell: Whether operators may be replaced. Otherwise only constants change.
    """
    fixed, levels = fixed or {}, options.scheme.levels
    seen, observed = extremes(histograms), calibrated(histograms, options)
    masks = bound_masks(graph, histograms)
    norms = Respelled(masks.graph, {}, {})
    if respell and options.scheme.variable_type.itemsize == 1:
        spared = {op for op in masks.graph.ops if op.outputs and op.output in fixed}
        spared |= asked_for(masks.graph, options).keys()
        norms = respell_spatial_norms(masks.graph, seen, spared)
    graph, pinned = norms.graph, masks.pinned | norms.pinned | fixed
    ranges = narrowed(graph, seen | norms.ranges | pinned, {})

    unrounded = (
        masks.unrounded
        | keep_indices(graph, ranges, levels)
        | keep_small_values(graph, histograms, ranges, levels, pinned)
        | keep_long_softmaxes(graph, histograms, levels)
    )
    overrides = float_operators(graph, ranges, options, pinned) | {
        tensor: Override(FLOAT, reason)
        for tensor, reason in unrounded.ops.items()
        if tensor not in fixed
    }
    infinite = {tensor: _INFINITE for tensor, span in ranges.items() if span.magnitude >= HUGE}
    fragile = infinite | unrounded.tensors
    ports = {
        t: fragile[t] for t in (*graph.inputs, *graph.outputs) if t in fragile and t not in fixed
    }
    free = [
        *graph.inputs * (options.input_type is None),
        *graph.outputs * (options.output_type is None),
    ]
    present = set(graph.tensors())
    return Plan(
        graph,
        options,
        {t: span for t, span in (observed | norms.ranges | norms.pinned).items() if t in present},
        pinned,
        overrides,
        frozenset(ports).intersection(free),
        fragile_ports=ports,
    )
