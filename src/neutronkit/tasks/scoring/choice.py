"""Which metric judges a model."""

from collections.abc import Sequence
from dataclasses import replace

from neutronkit.datasets import Dataset, class_count_of
from neutronkit.errors import NeutronKitError
from neutronkit.evaluation.metric import Metric, MetricFunction, as_metric
from neutronkit.graph import Tensor
from neutronkit.tasks.portable.decoders import Segmenter
from neutronkit.tasks.portable.detector import Detector
from neutronkit.tasks.portable.results import Classes, ClassMap, Detections, Embedding
from neutronkit.tasks.scoring.classes import Top1
from neutronkit.tasks.scoring.decoded import DecodedMetric
from neutronkit.tasks.scoring.detections import BoxAP, KeypointAP, MaskAP
from neutronkit.tasks.scoring.embeddings import Cosine
from neutronkit.tasks.scoring.pixels import MeanIoU
from neutronkit.tasks.task import Task

_IMAGENET_CLASSES = (1000, 1001)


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
        metric = _usual_metric(task, other, outputs, samples, trusted=trusted)
    if metric is None and max_drop is not None:
        raise NeutronKitError(
            "--max-drop needs a metric, and no task is known for this model. Name one with "
            "--task, give `metric=` in Python, or use --min-sqnr."
        )
    return metric


def _usual_metric(
    task: Task,
    reference: Task | None,
    outputs: Sequence[Tensor],
    samples: Dataset,
    *,
    trusted: bool,
) -> Metric | None:
    if task.gives is Classes:
        is_imagenet = outputs[task.outputs_read[0]].size in _IMAGENET_CLASSES
        if trusted or task.names or is_imagenet:
            return Top1(task, outputs)
    if _may_classify(task, outputs) and _has_class_labels(samples):
        return Top1(task, outputs)
    metric: Metric
    if task.gives is ClassMap:
        metric = MeanIoU(task, reference)
        # Fewer planes may as well be a picture, a depth map or a flow field.
        trusted |= "class_mask" in samples.label_kinds or (class_count(task, outputs) or 0) > 3
    elif task.gives is Embedding:
        metric = Cosine(task, reference)
    elif task.gives is Detections:
        metric = {"segment": MaskAP, "pose": KeypointAP}.get(task.name, BoxAP)(task, reference)
        trusted |= "boxes" in samples.label_kinds
    else:
        return None
    if not trusted:
        metric.outputs_read = ()  # so that the outputs must also pass in decibels
    return metric


def _may_classify(task: Task, outputs: Sequence[Tensor]) -> bool:
    """Whether the model is a classifier, or could be one for all that its graph shows."""
    is_vector = sum(size > 1 for size in outputs[0].shape) <= 1
    is_open = task.name == "unknown" or (task.gives is Embedding and task.is_guess)
    return task.gives is Classes or (is_open and is_vector)


def reads_both(metric: Metric | None) -> bool:
    """Whether the metric can compare two models whose outputs differ."""
    return isinstance(metric, DecodedMetric) and metric.decodes_both


def class_count(task: Task, outputs: Sequence[Tensor]) -> int | None:
    """How many classes the model tells apart, so that labels can be checked against it."""
    if isinstance(task.decoder, Detector):
        return task.decoder.class_count
    if isinstance(task.decoder, Segmenter) and task.decoder.holds == "scores":
        return outputs[task.decoder.output].shape[-3 if task.decoder.channels_first else -1]
    return class_count_of(outputs) if _may_classify(task, outputs) else None


def _has_class_labels(samples: Dataset) -> bool:
    return "class" in samples.label_kinds or samples[0].label is not None
