"""Segmentation. This recognises a class for each pixel: objects' masks come from a detector."""

import math
from dataclasses import dataclass, replace

from neutronkit.datasets import Sample
from neutronkit.evaluation.metric import Metric, Outputs
from neutronkit.graph import Graph, Links, Tensor
from neutronkit.tasks.heads.tail import origin_of
from neutronkit.tasks.portable.decoders import Segmenter
from neutronkit.tasks.portable.results import ClassMap, Size
from neutronkit.tasks.registry import Case, Kind, heeded_if, is_decisive
from neutronkit.tasks.scoring.detections import MaskAP
from neutronkit.tasks.scoring.pixels import MeanIoU
from neutronkit.tasks.task import Task

_LAST_STEPS = ("ARG_MAX", "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")


@dataclass(frozen=True)
class Planes:
    """An output that covers the picture."""

    count: int
    channels_first: bool
    stride: float


def planes_of(tensor: Tensor, size: Size) -> Planes | None:
    if tensor.rank not in (3, 4):
        return None
    a, b, c = tensor.shape[-3:]
    options = [
        Planes(count, first, size[0] / width)
        for (height, width, count), first in (((a, b, c), False), ((b, c, a), True))
        if tensor.size == a * b * c
        and min(height, width) > 1
        and math.isclose(size[0] / width, size[1] / height, rel_tol=0.1)
    ]
    return min(options, key=lambda planes: planes.stride, default=None)


def recognise(graph: Graph, blank: Task, is_wanted: bool) -> Task | None:
    if not blank.size or not graph.outputs or (len(graph.outputs) > 1 and not is_wanted):
        return None
    output, links = graph.outputs[0], Links(graph)
    if (planes := planes_of(output, blank.size)) is None:
        return None
    last = origin_of(output, links)
    if last is not None and last.kind == "CAST":
        last = origin_of(last.inputs[0], links)
    kind = last.kind if last else ""
    if kind == "ARG_MAX" or not (output.is_float or output.is_quantized):
        holds = "classes"
    else:
        holds = "scores" if planes.count > 1 else "probability" if kind == "LOGISTIC" else "logit"
    is_sure = is_wanted or kind in ("ARG_MAX", "SOFTMAX") or len(blank.names) == planes.count
    # Three planes may be a picture, one a depth map, and many at a coarse stride mere features.
    is_likely = planes.count != 3 and holds != "logit" and 1 <= planes.stride < 2
    if not (is_sure or is_likely) or (holds == "classes" and planes.count > 1):
        return None
    return replace(
        blank,
        name="segment",
        is_guess=not is_sure,
        has_head=kind in _LAST_STEPS,
        decoder=Segmenter(0, holds, planes.channels_first),
    )


def metric(case: Case) -> Metric:
    if case.task.gives is not ClassMap:
        return MaskAP(case.task, case.reference)
    # Fewer planes may as well be a picture, a depth map or a flow field.
    has_many = (case.task.count_classes(case.outputs) or 0) > 3
    is_trusted = case.is_trusted or has_many or "class_mask" in case.samples.label_kinds
    return heeded_if(is_trusted, MeanIoU(case.task, case.reference))


def decides_pixels(task: Task, outputs: Outputs, sample: Sample) -> bool:
    """Heat maps and features have the same shape, but no one plane wins at most pixels."""
    logits = task.logits(outputs)
    return sample.mask is not None or logits is None or is_decisive(logits)


KIND = Kind(recognise, metric, evidence=decides_pixels)
