"""What a task's module states. `task_names.TASKS` lists the modules."""

import importlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from neutronkit.datasets import Dataset, Sample, Target
from neutronkit.evaluation.metric import Metric, Outputs
from neutronkit.evaluation.probe import fast_session
from neutronkit.evaluation.sqnr import real_values
from neutronkit.graph import Array, Graph, Model, Tensor
from neutronkit.task_names import TASKS
from neutronkit.tasks.portable.decoders import Undecoded
from neutronkit.tasks.portable.fields import softmax
from neutronkit.tasks.task import Task
from neutronkit.tflite import write_model

Run = tuple[Outputs, Sample]
_SETTLING_SAMPLES = 8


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
    settle: Callable[[Task, Iterable[Run]], Task] | None = None
    """Completes the decoder once the preprocessing and the names are known, from any runs."""
    evidence: Callable[[Task, Outputs, Sample], bool] | None = None
    """Whether one sample's outputs look like this task's. A guess from shapes needs most to."""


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


def settled(model: Model, task: Task, samples: Dataset | None = None) -> Task:
    """The task after its kind's `settle`, or none if the samples do not bear out a guess."""

    def runs() -> Iterator[Run]:
        if samples is not None:
            session = fast_session(write_model(model))
            for sample in samples.at_most(_SETTLING_SAMPLES):
                pairs = zip(session.outputs, session.run(sample.arrays), strict=True)
                yield [real_values(*pair) for pair in pairs], sample

    if not task.is_decoded:
        return task
    kind = kinds()[task.name]
    evidence = kind.evidence if task.is_guess and samples and not samples.is_random else None
    seen = list(runs()) if evidence else runs()  # the model runs only if it must
    task = kind.settle(task, seen) if kind.settle else task
    if evidence and np.mean([evidence(task, *run) for run in seen]) < 0.5:
        return replace(task, name="unknown", is_guess=False, has_head=False, decoder=Undecoded())
    return task


def is_decisive(logits: Array) -> bool:
    """Whether, in the mean over the rows, one class has twice the chance of the next."""
    second, first = np.partition(softmax(logits), -2)[:, -2:].mean(axis=0)
    return bool(first >= 2 * second)
