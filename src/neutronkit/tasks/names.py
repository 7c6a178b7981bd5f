"""Fitting a list of class names to a model's classes."""

from collections.abc import Sequence
from dataclasses import replace

from neutronkit.datasets.known_classes import usual_orders
from neutronkit.graph import Graph
from neutronkit.tasks.portable.decoders import Classifier, Segmenter
from neutronkit.tasks.portable.detector import Detector
from neutronkit.tasks.task import Task

_COCO_COUNTS = (80, 90, 91)


def class_count(task: Task, graph: Graph) -> int | None:
    """None if the outputs do not show it."""
    decoder = task.decoder
    if isinstance(decoder, Detector):
        return decoder.class_count
    if isinstance(decoder, Classifier):
        return max(graph.outputs[decoder.output].size, 2)
    if isinstance(decoder, Segmenter) and decoder.holds == "scores" and not task.tail:
        return graph.outputs[decoder.output].shape[-3 if decoder.channels_first else -1]
    return None


def with_names(task: Task, names: Sequence[str]) -> Task:
    """A detector's list often has a line for the background, which is not one of its classes."""
    decoder = task.decoder
    if isinstance(decoder, Detector) and names:
        has_one_more = len(names) - 1 == decoder.class_count
        if has_one_more and decoder.scoring.background == -1:
            names = names[:-1]
        elif (has_one_more or decoder.class_count is None) and _is_background(names[0]):
            names = names[1:]
    return replace(task, names=tuple(names), has_assumed_names=False)


def with_fitting_names(task: Task, graph: Graph) -> Task:
    """The exporter's names if there is one for each class. Else COCO's, if it has that many."""
    task, count = with_names(task, task.names), class_count(task, graph)
    if count is None or len(task.names) == count:
        return task
    if isinstance(task.decoder, Detector) and count in _COCO_COUNTS:
        return replace(task, names=usual_orders(count)[0], has_assumed_names=True)
    return replace(task, names=())


def _is_background(name: str) -> bool:
    return name.strip("_").lower() in ("", "???", "background", "bg", "n/a", "unlabeled")
