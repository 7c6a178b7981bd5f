"""Detection: boxes, with or without masks or key points."""

from dataclasses import replace

import numpy as np

from neutronkit.advice import if_flag
from neutronkit.errors import NeutronKitError
from neutronkit.evaluation.metric import Metric
from neutronkit.graph import Graph
from neutronkit.preprocessing import Preprocessing
from neutronkit.tasks.heads import rtdetr
from neutronkit.tasks.heads.find import Head, find_head
from neutronkit.tasks.heads.fomo import FOMO
from neutronkit.tasks.heads.guess import guess_reader
from neutronkit.tasks.heads.raw_yolo import RAW_YOLOS
from neutronkit.tasks.image_input import IMAGENET
from neutronkit.tasks.portable.detector import Detector
from neutronkit.tasks.registry import Case, Kind, heeded_if
from neutronkit.tasks.scoring.detections import BoxAP, CentreAP
from neutronkit.tasks.task import Task
from neutronkit.wording import counted, some


def known_head(graph: Graph, blank: Task, wanted: str | None = None) -> Task | None:
    """A detector of a family that we know. It is looked for before any other task."""
    if not (blank.size and blank.preprocessing):
        return None
    if reader := rtdetr.rtdetr_reader(graph, blank.size, blank.stated):
        usual = blank.preprocessing.filled_from(rtdetr.PREPROCESSING)
        task = replace(blank, name="detect", family=rtdetr.NAME, has_head=True)
        return replace(task, preprocessing=usual, decoder=reader)
    head = find_head(graph, blank.size, blank.anchors)
    if blank.anchors and not (head and head.family in RAW_YOLOS):
        raise NeutronKitError(_why_anchors_do_not_fit(graph, blank, head))
    # A coarse segmentation has the same outputs as FOMO.
    if not head or (head.family is FOMO and (wanted or blank.stated.task or "detect") != "detect"):
        return None
    detector = head.cut
    has_pose = detector.points is not None and not head.family.names
    return replace(
        blank,
        name="segment" if detector.prototypes else "pose" if has_pose else "detect",
        family=head.name,
        has_head=head.has_tail,
        preprocessing=_preprocessing(blank.preprocessing, head.family.preprocessing),
        decoder=head.whole,
        names=blank.names or head.family.names,
        assumptions=_convention(head),
    )


def _preprocessing(shown: Preprocessing, usual: Preprocessing) -> Preprocessing:
    """A quantized input's range can show ImageNet's mean, but not the order of its channels."""
    if shown == IMAGENET and usual.color == "bgr":
        mean, std = (tuple(np.flip(values).tolist()) for values in (shown.mean, shown.std))
        shown = Preprocessing(mean=mean, std=std)
    return shown.filled_from(usual)


def _why_anchors_do_not_fit(graph: Graph, blank: Task, head: Head | None) -> str:
    if head:
        return f"this {head.name} head needs no --anchors. Leave them out."
    shapes = some([str(list(tensor.shape)) for tensor in graph.outputs])
    return (
        f"--anchors has {counted(len(blank.anchors), 'number')}, which do not fit the outputs "
        f"{shapes}. Give a width and a height for each anchor of each YOLO map."
    )


def as_wanted(task: Task, wanted: str | None) -> Task | None:
    """A detector with masks or key points can be judged by those, or by its boxes alone."""
    if not isinstance(detector := task.decoder, Detector):
        return None
    can_do = {"detect": True, "segment": detector.prototypes, "pose": detector.points}
    if wanted is not None and not can_do.get(wanted):
        raise NeutronKitError(
            f"--task {wanted} does not fit this model, which has a {task.family or 'detector'} "
            f"head. Use --task {task.name}."
        )
    return replace(task, name=wanted or task.name)


def recognise(graph: Graph, blank: Task, is_wanted: bool) -> Task | None:
    """A head of no family that we know is read as a detector's only on request."""
    if not (is_wanted and blank.size):
        return None
    reader = guess_reader(graph, blank.size, len(blank.names))
    task = replace(blank, name="detect", is_guess=True, has_head=True)
    if not reader:
        note = (
            "the head is of no known family, and its outputs do not look like finished boxes, "
            "so they are left undecoded for your program."
        )
        if all(tensor.rank >= 4 for tensor in graph.outputs):
            note += if_flag("--anchors", " If they are YOLO's raw maps, give --anchors.")
        return replace(task, assumptions=(note,))
    columns = ", ".join(reader.levels[0].fields)
    note = (
        f"the head is of no known family. Its outputs are read as {columns}, with boxes by their "
        f"{reader.coding.kind}. Check that with `neutronkit predict --output`."
    )
    return replace(task, decoder=reader, assumptions=(note,))


def _convention(head: Head) -> tuple[str, ...]:
    if head.decodes_boxes:
        return ()
    return (f"the graph does not decode its boxes, so they are read as {head.name} reads them.",)


def metric(case: Case) -> Metric:
    is_trusted = case.is_trusted or "boxes" in case.samples.label_kinds
    is_sizeless = isinstance(case.task.decoder, Detector) and not case.task.decoder.has_sizes
    return heeded_if(is_trusted, (CentreAP if is_sizeless else BoxAP)(case.task, case.reference))


KIND = Kind(recognise, metric)
