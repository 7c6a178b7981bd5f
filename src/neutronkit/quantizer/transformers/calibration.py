"""A plan for a rewritten graph, whose tensors no profile of the original describes."""

from dataclasses import replace

import numpy as np

from neutronkit.datasets import Dataset
from neutronkit.evaluation.probe import Probe
from neutronkit.graph import Graph, Model
from neutronkit.progress import track
from neutronkit.quantizer.calibrate.histogram import Histogram
from neutronkit.quantizer.calibrate.ranges import HUGE, NOTHING, Range
from neutronkit.quantizer.float_model import computed
from neutronkit.quantizer.plan import Plan
from neutronkit.quantizer.planning import make_plan
from neutronkit.quantizer.precision import Overrides
from neutronkit.quantizer.transformers.draft import resolve
from neutronkit.quantizer.transformers.recipe import Candidate


def plan_for(candidate: Candidate, model: Model, plain: Plan, samples: Dataset) -> Plan:
    seen = {t: pin for t, pin in candidate.pins.items() if isinstance(pin, Range)}
    # Leaving out those with a fixed range spares reading the probabilities, which are the most.
    watched = [tensor for tensor in computed(candidate.graph.tensors()) if tensor not in seen]
    probe = Probe(model.with_main(candidate.graph), watched)
    for sample in track(samples, "Profiling the rewritten model"):
        for tensor, value in probe.run(sample.arrays):
            span = Range(float(value.min()), float(value.max())).within(Range(-HUGE, HUGE))
            seen[tensor] = seen.get(tensor, NOTHING).union(span)
    pinned = {tensor: resolve(pin, seen) for tensor, pin in candidate.pins.items()}
    histograms = {t: Histogram(*span, np.zeros(0)) for t, span in (seen | pinned).items()}
    options = replace(plain.options, method="MinMax", keep_float=(), except_types=())
    plan = make_plan(candidate.graph, histograms, options, pinned)
    ports = {t: span for t, span in plain.pinned.items() if t in candidate.graph.inputs}
    overrides = plan.overrides | _asked_for(plain, plan.graph)
    return replace(plan, options=plain.options, pinned=plan.pinned | ports, overrides=overrides)


def _asked_for(plain: Plan, graph: Graph) -> Overrides:
    """An operator that a flag keeps in float hands that on to those that take its place."""
    found = ((op, plain.overrides.get(op.output)) for op in plain.graph.ops if op.outputs)
    asked = {
        op.name: override for op, override in found if override and override.reason.startswith("--")
    }
    return {op.output: asked[op.name] for op in graph.ops if op.outputs and op.name in asked}
