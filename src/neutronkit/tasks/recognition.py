"""Finding a model's task, from its graph and its metadata."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from neutronkit.datasets import Preprocessing
from neutronkit.datasets.image_input import image_format
from neutronkit.errors import NeutronKitError
from neutronkit.frontends.base import FrontEnd
from neutronkit.graph import Graph, Model
from neutronkit.task_names import TASKS
from neutronkit.tasks.exporter_metadata import Stated, stated_by_exporter
from neutronkit.tasks.image_input import image_input, scale_in_model
from neutronkit.tasks.metadata import read_task
from neutronkit.tasks.names import with_fitting_names
from neutronkit.tasks.portable.decoders import Undecoded
from neutronkit.tasks.registry import kinds
from neutronkit.tasks.task import Task
from neutronkit.wording import choice, some


def recognise(
    model: Model,
    wanted: str | None = None,
    anchors: Sequence[float] = (),
    path: Path | None = None,
    front_end: FrontEnd | None = None,
) -> Task:
    """The task that the model's metadata states, or else the one that its graph shows.

    `wanted` is the user's word for it: one of TASKS, or "none". Config files beside `path` count.
    """
    from neutronkit.tasks import detect, text_detection  # a task's module imports this package

    wanted = wanted and choice(wanted, "task", (*TASKS, "none"))
    stored = read_task(model)
    if stored and wanted in (None, stored.name):
        return replace(stored, is_guess=stored.is_guess and wanted in (None, "detect"))
    stated = stated_by_exporter(model, path)
    if stored:
        blank = replace(stored, name="unknown", family="", decoder=Undecoded(), tail=b"")
    else:
        blank = _blank(model, stated)
    blank = replace(
        blank, stated=stated, anchors=tuple(anchors), front_end=front_end or blank.front_end
    )
    if wanted == "none":
        return blank
    if task := stored and detect.as_wanted(stored, wanted):
        return task
    if found := detect.known_head(model.main, blank, wanted):
        return with_fitting_names(detect.as_wanted(found, wanted) or found, model.main)
    text = text_detection.recognise(model.main, blank, wanted or stated.task or None)
    return text or with_fitting_names(_from_graph(model.main, blank, wanted), model.main)


def _blank(model: Model, stated: Stated) -> Task:
    task = Task(names=stated.names, output_count=len(model.main.outputs))
    if (picture := image_input(model.main)) is None:
        return task
    how, source = stated.preprocessing, stated.source
    is_grey = image_format(picture.shape, Preprocessing()).color == "grey"
    if how and is_grey and (np.size(how.mean) > 1 or how.color):  # it is some other model's
        how, source = None, ""
    if stated.is_ultralytics and not how:
        how, source = _as_ultralytics_trains(stated), "Ultralytics' metadata"
    if shown := scale_in_model(model, picture):
        scale, source = shown
        how = replace(how, mean=scale.mean, std=scale.std) if how else scale
    how = how or Preprocessing()
    return replace(task, image_shape=picture.shape, preprocessing=how, preprocessing_source=source)


def _as_ultralytics_trains(stated: Stated) -> Preprocessing:
    if stated.task == "classify":
        return Preprocessing(mean=0, std=255, resize="crop")
    if stated.task == "depth" or "rtdetr" in (stated.head + stated.description).lower().replace(
        "-", ""
    ):
        return Preprocessing(mean=0, std=255, resize="stretch")
    return Preprocessing(mean=0, std=255, resize="letterbox", pad_value=114)


def _from_graph(graph: Graph, blank: Task, wanted: str | None) -> Task:
    shown = (kind.recognise(graph, blank, False) for kind in kinds().values())
    task = min(filter(None, shown), key=lambda task: task.is_guess, default=blank)
    kind = kinds().get(wanted or blank.stated.task)
    named = kind and kind.recognise(graph, blank, True)
    if named and not (named.is_guess and task.is_sure):
        return named
    if wanted is None:
        return task
    shapes = some([str(list(tensor.shape)) for tensor in graph.outputs])
    instead = "--task none" if task.name == "unknown" else f"--task {task.name}"
    takes = "" if blank.size else "takes no picture and "
    raise NeutronKitError(
        f"--task {wanted} does not fit this model, which {takes}gives {shapes}. Use {instead}."
    )
