"""Finding the model's task, and giving the model the inputs and outputs that were asked for."""

from dataclasses import dataclass, replace

from neutronkit import tasks
from neutronkit.api.build.samples import as_camera_pixels, open_samples
from neutronkit.api.build.settings import Settings
from neutronkit.api.build.start import Start
from neutronkit.datasets import Data, Dataset, Labels, Preprocessing, read_class_names
from neutronkit.graph import Model
from neutronkit.tasks.scoring import class_count


@dataclass(frozen=True)
class Job:
    """A model in the form that it will ship in, float unless it came quantized."""

    model: Model
    task: tasks.Task
    uncut: tuple[Model, tasks.Task]
    """The same with its decoding still in the graph."""
    samples: Dataset | None
    notes: tuple[str, ...]


def prepare(start: Start, data: Data | None, labels: Labels | None, settings: Settings) -> Job:
    model, task = start.model, tasks.recognise(start.model, settings.task)
    preprocessing = settings.preprocessing
    # A family's usual preprocessing is taken only on request, and a model's own record always.
    if task.preprocessing and (settings.names_task or tasks.read_task(model)):
        preprocessing = preprocessing.filled_from(task.preprocessing)
    if labels:
        task = tasks.with_names(task, read_class_names(labels))
    samples = None
    if data is not None:
        classes = class_count(task, model.main.outputs)
        names = None if task.has_assumed_names else task.names or None
        samples = open_samples(start, data, preprocessing, names, classes)
        task = tasks.with_names(task, samples.class_names) if samples.class_names else task
    task = replace(task, preprocessing=_as_built(preprocessing, start, task))
    notes = list(task.notes) if settings.names_task else []

    if settings.camera_input and task.folded is None:
        before, image = model.main.inputs, task.image
        model, task = tasks.take_camera_bytes(model, task)
        assert image is not None
        samples = samples and as_camera_pixels(samples, image, before, model.main.inputs)
        notes.append("the model takes a camera's bytes, and normalizes them itself.")
    uncut = model, task
    if settings.cuts_decoding and (cut := tasks.cut(model, task)):
        model, task = cut.model, cut.task
        notes += cut.notes
    return Job(tasks.attach(model, task), task, uncut, samples, tuple(notes))


def _as_built(used: Preprocessing, start: Start, task: tasks.Task) -> Preprocessing | None:
    """--layout is about the source model, whose input may have been transposed since."""
    if task.image_shape is None:
        return None
    is_transposed = any(list(port.order) != sorted(port.order) for port in start.inputs)
    return replace(used, layout=None) if is_transposed else used
