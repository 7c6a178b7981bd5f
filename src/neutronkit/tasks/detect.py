"""Detection: boxes, with or without masks or key points."""

from dataclasses import replace

from neutronkit.errors import NeutronKitError
from neutronkit.evaluation.metric import Metric
from neutronkit.graph import Graph
from neutronkit.tasks.heads.find import Head, find_head
from neutronkit.tasks.heads.guess import guess_reader
from neutronkit.tasks.portable.detector import Detector
from neutronkit.tasks.registry import Case, Kind, heeded_if
from neutronkit.tasks.scoring.detections import BoxAP
from neutronkit.tasks.task import Task


def known_head(graph: Graph, blank: Task) -> Task | None:
    """A detector of a family that we know. It is looked for before any other task."""
    head = blank.size and find_head(graph, blank.size)
    if not head or blank.preprocessing is None:
        return None
    detector = head.cut
    has_pose = detector.points is not None and not head.family.names
    return replace(
        blank,
        name="segment" if detector.prototypes else "pose" if has_pose else "detect",
        family=head.name,
        has_head=head.has_tail,
        preprocessing=blank.preprocessing.filled_from(head.family.preprocessing),
        decoder=head.whole,
        names=blank.names or head.family.names,
        assumptions=_convention(head),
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
    return heeded_if(is_trusted, BoxAP(case.task, case.reference))


KIND = Kind(recognise, metric)
