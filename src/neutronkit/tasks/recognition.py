"""Finding a model's task, from its graph and its metadata."""

from collections.abc import Sequence
from dataclasses import replace

from neutronkit.datasets import Preprocessing
from neutronkit.errors import NeutronKitError
from neutronkit.graph import Graph, Model
from neutronkit.task_names import TASKS
from neutronkit.tasks.exporter_metadata import stated_by_exporter
from neutronkit.tasks.heads.yolov8 import YOLOV8
from neutronkit.tasks.image_input import image_input, stated_preprocessing
from neutronkit.tasks.metadata import read_task
from neutronkit.tasks.names import with_fitting_names
from neutronkit.tasks.portable.decoders import Undecoded
from neutronkit.tasks.registry import kinds
from neutronkit.tasks.task import Task
from neutronkit.wording import choice, some


def recognise(model: Model, wanted: str | None = None, anchors: Sequence[float] = ()) -> Task:
    """The task that the model's metadata states, or else the one that its graph shows.

    `wanted` is the user's word for it: one of TASKS, or "none".
    """
    from neutronkit.tasks import detect  # a task's module imports this package

    wanted = wanted and choice(wanted, "task", (*TASKS, "none"))
    stored = read_task(model)
    if stored and wanted in (None, stored.name):
        return replace(stored, is_guess=stored.is_guess and wanted in (None, "detect"))
    stated = stated_by_exporter(model)
    if stored:
        blank = replace(stored, name="unknown", family="", decoder=Undecoded(), tail=b"")
    else:
        blank = _blank(model, stated.names)
    blank = replace(blank, stated=stated, anchors=tuple(anchors))
    if wanted == "none":
        return blank
    if task := stored and detect.as_wanted(stored, wanted):
        return task
    if found := detect.known_head(model.main, blank):
        return with_fitting_names(detect.as_wanted(found, wanted) or found, model.main)
    if stated.is_ultralytics and blank.preprocessing and not stored:
        usual = Preprocessing(resize="crop") if stated.task == "classify" else YOLOV8.preprocessing
        blank = replace(blank, preprocessing=blank.preprocessing.filled_from(usual))
    task = _from_graph(model.main, blank, wanted)
    return with_fitting_names(task, model.main)


def _blank(model: Model, names: tuple[str, ...]) -> Task:
    picture = image_input(model.main)
    return Task(
        names=names,
        image_shape=picture.shape if picture else None,
        preprocessing=stated_preprocessing(model, picture) if picture else None,
        output_count=len(model.main.outputs),
    )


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
