"""Finding a model's task, from its graph and its metadata."""

from dataclasses import replace

from neutronkit.datasets import Preprocessing
from neutronkit.errors import NeutronKitError
from neutronkit.graph import Graph, Model
from neutronkit.tasks import classify, detect, embed, pose, segment
from neutronkit.tasks.exporter_metadata import stated_by_exporter
from neutronkit.tasks.heads.yolov8 import YOLOV8
from neutronkit.tasks.image_input import image_input, stated_preprocessing
from neutronkit.tasks.metadata import read_task
from neutronkit.tasks.names import with_fitting_names
from neutronkit.tasks.portable.decoders import Undecoded
from neutronkit.tasks.portable.detector import Detector
from neutronkit.tasks.task import TASKS, Task
from neutronkit.wording import choice, some

_WITHOUT_BOXES = {
    "classify": classify.recognise,
    "segment": segment.recognise,
    "pose": pose.recognise,
    "embed": embed.recognise,
}


def recognise(model: Model, wanted: str | None = None) -> Task:
    """The task that the model's metadata states, or else the one that its graph shows.

    `wanted` is the user's word for it: one of TASKS, or "none".
    """
    wanted = wanted and choice(wanted, "task", (*TASKS, "none"))
    stored = read_task(model)
    if stored and wanted in (None, stored.name):
        return replace(stored, is_guess=stored.is_guess and wanted in (None, "detect"))
    stated = stated_by_exporter(model)
    if stored:
        blank = replace(stored, name="unknown", family="", decoder=Undecoded(), tail=b"")
    else:
        blank = _blank(model, stated.names)
    if wanted == "none":
        return blank
    if stored and isinstance(stored.decoder, Detector):
        return _as_wanted(stored, wanted)
    if found := detect.recognise(model.main, blank):
        return with_fitting_names(_as_wanted(found, wanted), model.main)
    if stated.is_ultralytics and blank.preprocessing and not stored:
        usual = Preprocessing(resize="crop") if stated.task == "classify" else YOLOV8.preprocessing
        blank = replace(blank, preprocessing=blank.preprocessing.filled_from(usual))
    task = _unlike_known_detectors(model.main, blank, wanted, stated.task)
    return with_fitting_names(task, model.main)


def _blank(model: Model, names: tuple[str, ...]) -> Task:
    picture = image_input(model.main)
    return Task(
        names=names,
        image_shape=picture.shape if picture else None,
        preprocessing=stated_preprocessing(model, picture) if picture else None,
        output_count=len(model.main.outputs),
    )


def _as_wanted(task: Task, wanted: str | None) -> Task:
    """A detector with masks or key points can be judged by those, or by its boxes alone."""
    detector = task.decoder
    assert isinstance(detector, Detector)
    can_do = {"detect": True, "segment": detector.prototypes, "pose": detector.points}
    if wanted is not None and not can_do.get(wanted):
        raise NeutronKitError(
            f"--task {wanted} does not fit this model, which has a {task.family or 'detector'} "
            f"head. Use --task {task.name}."
        )
    return replace(task, name=wanted or task.name)


def _unlike_known_detectors(graph: Graph, blank: Task, wanted: str | None, stated: str) -> Task:
    if wanted in _WITHOUT_BOXES and (task := _WITHOUT_BOXES[wanted](graph, blank, True)):
        return task
    found = (find(graph, blank, name == stated) for name, find in _WITHOUT_BOXES.items())
    task = next(filter(None, found), blank)
    is_something_else = task.name != "unknown" and not task.is_guess
    if (wanted or stated) == "detect" and blank.size and not is_something_else:
        return detect.assume(graph, blank)
    if wanted is None:
        return task
    shapes = some([str(list(tensor.shape)) for tensor in graph.outputs])
    instead = "--task none" if task.name == "unknown" else f"--task {task.name}"
    takes = "" if blank.size else "takes no picture and "
    raise NeutronKitError(
        f"--task {wanted} does not fit this model, which {takes}gives {shapes}. Use {instead}."
    )
