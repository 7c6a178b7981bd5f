"""Which metric judges a model."""

from collections.abc import Sequence
from dataclasses import replace

from neutronkit.datasets import Dataset, class_count_of
from neutronkit.errors import NeutronKitError
from neutronkit.evaluation.metric import Metric, MetricFunction, as_metric
from neutronkit.graph import Tensor
from neutronkit.tasks.registry import Case, kinds
from neutronkit.tasks.scoring.decoded import DecodedMetric
from neutronkit.tasks.scoring.streams import stream_metric
from neutronkit.tasks.task import Task


def choose_metric(
    task: Task,
    outputs: Sequence[Tensor],
    samples: Dataset,
    *,
    reference: Task | None = None,
    own: Metric | MetricFunction | None = None,
    named: str | None = None,
    max_drop: float | None = None,
) -> Metric | None:
    """The metric for a model with this task and these outputs, or None if only decibels are left.

    `reference` is the reference model's task, if its outputs differ because only one is cut. The
    rest is what the user gave as `metric=`, --task and --max-drop. A task that is only guessed from
    shapes counts if one of those or the labels bear it out.
    """
    if own is not None:
        return as_metric(own)
    metric = None
    if named is None or named.lower() != "none":
        trusted = not task.is_guess or named is not None or max_drop is not None
        other = None if reference is task else reference
        task = replace(task, names=samples.class_names or task.names)
        metric = _usual_metric(Case(task, outputs, samples, other, trusted))
    if metric is None and max_drop is not None:
        raise NeutronKitError(
            "--max-drop needs a metric, and no task is known for this model. Name one with "
            "--task, give `metric=` in Python, or use --min-sqnr."
        )
    return metric


def _usual_metric(case: Case) -> Metric | None:
    if metric := stream_metric(case):
        return metric
    if metric := _metric_from_labels(case):
        return metric
    return kinds()[case.task.name].metric(case) if case.task.is_decoded else None


def _metric_from_labels(case: Case) -> Metric | None:
    asked = () if case.task.is_sure else [kind.metric_from_labels for kind in kinds().values()]
    return next(filter(None, (ask(case) for ask in asked if ask)), None)


def task_from_labels(task: Task, outputs: Sequence[Tensor], samples: Dataset) -> str | None:
    """The task that the labels point to, for a model whose task is not sure."""
    metric = _metric_from_labels(Case(task, outputs, samples, None, is_trusted=False))
    # Any vector has a largest value, so class labels alone do not make a classifier.
    is_borne_out = metric and (metric.task == task.name or not metric.bounds.needs_labels)
    return metric.task if metric and is_borne_out else None


def reads_both(metric: Metric | None) -> bool:
    """Whether the metric can compare two models whose outputs differ."""
    return isinstance(metric, DecodedMetric) and metric.decodes_both


def class_count(task: Task, outputs: Sequence[Tensor]) -> int | None:
    """How many classes the model tells apart, so that labels can be checked against it."""
    is_vector = sum(size > 1 for size in outputs[0].shape) <= 1
    count = task.count_classes(outputs)
    if count or task.is_sure or not is_vector:
        return count
    return 1 if all(t.size == 1 and t.is_float for t in outputs) else class_count_of(outputs)
