"""A detector of text, which gives a map of probabilities. Its task is `detect`."""

from dataclasses import replace

from neutronkit.graph import Graph, Links
from neutronkit.preprocessing import Preprocessing
from neutronkit.tasks.heads.tail import origin_of
from neutronkit.tasks.image_input import IMAGENET
from neutronkit.tasks.portable.text import TextFinder
from neutronkit.tasks.segment import planes_of
from neutronkit.tasks.task import Task

_DBNET_HEAD = ["LOGISTIC", "TRANSPOSE_CONV", "TRANSPOSE_CONV", "CONV_2D", "CONCATENATION"]
_DBNET_LEVELS = 4
_PP_OCR = Preprocessing(color="bgr", resize="letterbox").filled_from(IMAGENET)


def recognise(graph: Graph, blank: Task, wanted: str | None) -> Task | None:
    """DBNet by its head, or on request any model that gives one probability for each pixel."""
    if not (blank.size and blank.preprocessing and graph.outputs) or wanted not in (None, "detect"):
        return None
    planes, links = planes_of(graph.outputs[0], blank.size), Links(graph)
    head = [origin_of(graph.outputs[0], links)]
    while head[-1] and len(head) < len(_DBNET_HEAD):
        op = head[-1]
        data = op.inputs[2 if op.kind == "TRANSPOSE_CONV" else 0]
        head.append(origin_of(data, links))
    kinds = [op.kind for op in head if op]
    if planes is None or planes.count != 1 or kinds[:1] != ["LOGISTIC"]:
        return None
    task = replace(blank, name="detect", decoder=TextFinder(0), names=("text",))
    is_dbnet = kinds == _DBNET_HEAD and head[-1] and len(head[-1].inputs) == _DBNET_LEVELS
    if is_dbnet and blank.takes_colour:
        return replace(task, family="DBNet", preprocessing=blank.preprocessing.filled_from(_PP_OCR))
    note = "the output is read as a map of shrunk lines of text, as DBNet gives."
    return replace(task, assumptions=(note,)) if wanted else None
