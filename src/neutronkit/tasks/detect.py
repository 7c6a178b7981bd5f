"""Recognising a detector, with or without masks or key points."""

from dataclasses import replace

from neutronkit.graph import Graph
from neutronkit.tasks.heads.find import Head, find_head
from neutronkit.tasks.heads.guess import guess_reader
from neutronkit.tasks.task import Task


def recognise(graph: Graph, blank: Task) -> Task | None:
    """A detector of a family that we know."""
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


def assume(graph: Graph, blank: Task) -> Task:
    """The user says that this is a detector, and its head is of no family that we know."""
    reader = blank.size and guess_reader(graph, blank.size, len(blank.names))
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
