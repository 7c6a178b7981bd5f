"""What a task's module states. `task_names.TASKS` lists the modules."""

import importlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from neutronkit.datasets import Dataset, Target
from neutronkit.evaluation.metric import Metric
from neutronkit.graph import Graph, Tensor
from neutronkit.task_names import TASKS
from neutronkit.tasks.task import Task


@dataclass(frozen=True)
class Case:
    """A model to be judged, and the samples to judge it on."""

    task: Task
    outputs: Sequence[Tensor]
    samples: Dataset
    reference: Task | None
    """The reference model's task, if its outputs differ because only one of the two is cut."""
    is_trusted: bool
    """Whether the task is sure, or the user's flags rely on it."""


@dataclass(frozen=True)
class Kind:
    """A task's module ends in `KIND = Kind(...)`."""

    recognise: Callable[[Graph, Task, bool], Task | None]
    """Fills in a blank task with its decoder and any usual preprocessing, if the graph fits.

    The last argument says whether the user or the model's metadata names this task.
    """
    metric: Callable[[Case], Metric | None]
    metric_from_labels: Callable[[Case], Metric | None] | None = None
    """For a model whose task is not sure: the metric, if the labels point to this task."""
    target: Target = "class"
    """What the samples' labels are read as."""


def kinds() -> dict[str, Kind]:
    return {name: importlib.import_module(f"neutronkit.tasks.{name}").KIND for name in TASKS}


def heeded_if(is_trusted: bool, metric: Metric) -> Metric:
    """Beside the metric of a mere guess, the outputs must also pass in decibels."""
    if not is_trusted:
        metric.outputs_read = ()
    return metric


def target_of(task: Task) -> Target:
    """What the samples' labels are read as."""
    return kinds()[task.name].target if task.name in TASKS else "class"
