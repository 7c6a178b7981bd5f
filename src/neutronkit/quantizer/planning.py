"""The first plan for a model: calibrated ranges, with the patterns that need special care."""

from neutronkit.graph import Graph, Tensor
from neutronkit.quantizer.calibrate.histogram import Histogram
from neutronkit.quantizer.calibrate.ranges import Ranges, calibrated, extremes
from neutronkit.quantizer.calibrate.saturation import narrowed
from neutronkit.quantizer.options import Options
from neutronkit.quantizer.patterns.masks import bound_masks
from neutronkit.quantizer.plan import Plan
from neutronkit.quantizer.precision import float_operators


def make_plan(
    graph: Graph, histograms: dict[Tensor, Histogram], options: Options, fixed: Ranges | None = None
) -> Plan:
    """`fixed` has the ranges that a rewrite chose for tensors which it has made safe."""
    seen = extremes(histograms)
    graph, pinned = bound_masks(graph, seen)
    pinned |= fixed or {}
    overrides = float_operators(graph, narrowed(graph, seen | pinned, {}), options, pinned)
    return Plan(graph, options, calibrated(histograms, options), pinned, overrides)
