"""What algorithms know beyond a profile: each channel's extremes, and how much its errors matter.

An error e in a tensor changes the outputs by about g * e, where g is the tensor's gradient. The
gradients start from random signs at the outputs, scaled by how much the task needs each of them.
So for a detector they are large around the objects, and next to nothing in the background.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from neutronkit.datasets import Dataset, Sample
from neutronkit.datasets.media.spool import Spool
from neutronkit.evaluation.metric import Metric
from neutronkit.evaluation.sampling import spread
from neutronkit.evaluation.workload import affordable, effort
from neutronkit.graph import Array, Graph, Model, Op, Tensor
from neutronkit.graph.ops import operands
from neutronkit.progress import track
from neutronkit.quantizer.algorithms.channel_noise import ChannelNoise, Extremes, Tally
from neutronkit.quantizer.algorithms.gradients import backward
from neutronkit.quantizer.algorithms.gradients.checkpoints import scan_backwards
from neutronkit.quantizer.algorithms.targets import Targets, places_per_sample
from neutronkit.quantizer.calibrate.saturation import hard_bounds
from neutronkit.quantizer.calibrate.scan import Values
from neutronkit.quantizer.calibrate.survey import Survey, is_whole
from neutronkit.quantizer.emit.weights import has_weights
from neutronkit.quantizer.options import FLOAT
from neutronkit.quantizer.plan import Plan

_GRADIENT_EFFORT = 7  # in inferences, roughly
_FEWEST_SAMPLES = 24
_FEWEST_FOR_RANGES = 3  # fewer samples say nothing of how far the next will reach
_BACKGROUND = 0.02  # of the weight goes to the outputs that the task ignores in this sample


@dataclass(frozen=True, eq=False)
class Statistics:
    """Every value is that of the float graph before equalization."""

    model: Model
    """The float model, for the subgraphs that its operators call."""
    samples: Dataset
    """Those that an algorithm may fit to. None of them judges the result."""
    noise: dict[Tensor, ChannelNoise]
    """For the tensors that an operator computes and rounds, and whose range is free."""
    targets: dict[Tensor, list[Targets]]
    """For the output of each layer with weights, by sample."""


def measure(
    model: Model,
    plan: Plan,
    samples: Dataset,
    metric: Metric | None = None,
    deviations: Mapping[Tensor, Array] | None = None,
    survey: Survey | None = None,
) -> Statistics:
    """`model` is the plan's float model, in the form that `metric` judges.

    `deviations` are those of the outputs whose channels each count by their own variation.
    `survey` has what profiling saw. It is of no use once the graph has been rewritten.
    """
    graph = model.main
    survey = survey if survey and survey.is_of(plan.graph) else Survey(graph)
    count = affordable(_GRADIENT_EFFORT * effort(graph), _FEWEST_SAMPLES)
    extremes, powers = _survey(survey, model, plan, spread(samples, 3 * count // 2))
    alike = {tensor: np.array(1 / (power or 1)) for tensor, power in powers.items()}
    alike |= {t: 1 / (t.size * np.square(size)) for t, size in (deviations or {}).items()}
    samples = spread(samples, count)
    layers = places_per_sample([op for op in graph.ops if _is_fitted(op, plan)], len(samples))
    summarize = partial(_weigh, graph, metric, alike, extremes, layers)
    spool = Spool()
    tallies: dict[Tensor, Tally] = {}
    targets: dict[Tensor, list[Targets]] = {op.output: [] for op in layers}
    for found in scan_backwards(model, track(samples, "Weighing errors"), summarize):
        # As in `Score.typical`, the few samples near a decision must not drown the others.
        effect = sum(t.rounding.sum() * plan.ranges[x].width ** 2 for x, t in found.tallies.items())
        weight = 1 / np.sqrt(effect) / len(samples) if effect else 0.0
        for tensor, tally in found.tallies.items():
            tallies[tensor] = tally.added_to(tallies.get(tensor), weight)
        for tensor, part in found.targets.items():
            targets[tensor].append(part.stored(weight, spool))
    noise = {
        tensor: ChannelNoise(extremes[tensor], tally)
        for tensor, tally in tallies.items()
        if tally.rounding.any() and len(samples) >= _FEWEST_FOR_RANGES
    }
    complete = {tensor: parts for tensor, parts in targets.items() if len(parts) == len(samples)}
    return Statistics(model, samples, noise, complete)


def _survey(
    survey: Survey, model: Model, plan: Plan, samples: Dataset
) -> tuple[dict[Tensor, Extremes], dict[Tensor, float]]:
    """The extremes of the tensors with a free range, and the energy of those that end a path."""
    free = [t for t in survey.tensors if t in plan.observed and t not in plan.pinned]
    bounds = hard_bounds(plan.graph, plan.observed, plan.precisions)
    peaks, energies = zip(*survey.sightings(model, samples), strict=True)
    extremes = {
        tensor: Extremes.of([row[tensor] for row in peaks], bounds[tensor])
        for tensor in free
        if all(tensor in row for row in peaks)
    }
    # Where the profile saw far more than these samples show, its range stays.
    usable = {t: seen for t, seen in extremes.items() if seen.account_for(plan.ranges[t])}
    return usable, dict(zip(survey.ends, np.mean(energies, axis=0).tolist(), strict=True))


def _is_fitted(op: Op, plan: Plan) -> bool:
    if not has_weights(op) or plan.precision(op) == FLOAT or op.output in plan.pinned:
        return False
    return op.output.size > 0 and not operands.data(op).is_constant


@dataclass
class _Weighed:
    """What one sample's gradients show."""

    tallies: dict[Tensor, Tally] = field(default_factory=dict)
    targets: dict[Tensor, Targets] = field(default_factory=dict)


def _weigh(
    graph: Graph,
    metric: Metric | None,
    alike: dict[Tensor, Array],
    extremes: dict[Tensor, Extremes],
    layers: dict[Op, int],
    at: int,
    sample: Sample,
    values: Values,
) -> _Weighed:
    rng, found = np.random.default_rng(at), _Weighed()
    weights = _end_weights(graph, metric, alike, sample, values)
    seeds = {
        tensor: np.copysign(
            np.sqrt(weight, dtype=np.float32), rng.random(values[tensor].shape, np.float32) - 0.5
        )
        for tensor, weight in weights.items()
    }
    producers = {op.output: op for op in layers}
    for tensor, gradient in backward(graph, values, seeds, rng):
        if not is_whole(values, tensor):
            continue
        if tensor in extremes and (tally := Tally.of(values[tensor], gradient, extremes[tensor])):
            found.tallies[tensor] = tally
        if op := producers.get(tensor):
            found.targets[tensor] = Targets.of(op, values, gradient, layers[op], rng)
    return found


def _end_weights(
    graph: Graph, metric: Metric | None, alike: dict[Tensor, Array], sample: Sample, values: Values
) -> dict[Tensor, Array]:
    """The weight of each squared error. Without a task, all the outputs count alike."""
    alike = {tensor: weight for tensor, weight in alike.items() if tensor in values}
    if metric is None or not all(tensor in values for tensor in graph.outputs):
        return alike
    importance = metric.sensitivity.importance(
        [values[tensor].copy() for tensor in graph.outputs], sample
    )
    if importance is None:
        return alike
    # A sample without objects, or an output that the task does not read, still counts a little.
    return {tensor: weight * 1e-6 for tensor, weight in alike.items()} | {
        tensor: weight + _BACKGROUND * weight.mean()
        for tensor, weight in zip(graph.outputs, importance, strict=True)
        if tensor in alike and weight.any()
    }
