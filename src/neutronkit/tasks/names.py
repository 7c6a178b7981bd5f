"""Fitting a list of class names to a model's classes."""

from collections.abc import Sequence
from dataclasses import replace

from neutronkit.datasets import class_count_of
from neutronkit.datasets.known_classes import usual_orders
from neutronkit.graph import Graph
from neutronkit.tasks.portable.detector import Detector
from neutronkit.tasks.task import Task

_COCO_COUNTS = (80, 90, 91)


def with_names(task: Task, names: Sequence[str]) -> Task:
    return replace(task, names=tuple(task.decoder.own_names(names)), has_assumed_names=False)


def with_fitting_names(task: Task, graph: Graph) -> Task:
    """The exporter's names if there is one for each class. Else COCO's, if it has that many."""
    task, count = with_names(task, task.names), task.count_classes(graph.outputs)
    if not task.is_decoded and not task.has_head:
        count = class_count_of(graph.outputs)
    if count is None or len(task.names) == count:
        return task
    if isinstance(task.decoder, Detector) and count in _COCO_COUNTS:
        return replace(task, names=usual_orders(count)[0], has_assumed_names=True)
    return replace(task, names=())
