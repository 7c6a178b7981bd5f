"""What `build`, `quantize` and `evaluate` work with: a model's task, its samples and its metric."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from neutronkit import tasks
from neutronkit.api.recipe import Recipe
from neutronkit.api.samples import as_camera_pixels, open_samples
from neutronkit.api.shared_options import SampleOptions, TaskOptions
from neutronkit.datasets import Data, Dataset, read_class_names
from neutronkit.evaluation.metric import Metric
from neutronkit.evaluation.pair import matching_order
from neutronkit.graph import Model, Port
from neutronkit.preprocessing import Preprocessing
from neutronkit.tasks.scoring import choose_metric, class_count


@dataclass(frozen=True, kw_only=True)
class Prepared:
    model: Model
    task: tasks.Task
    reference: Model
    """What the quantized model is compared with. It is `model`, unless a cut head is unknown."""
    reference_task: tasks.Task
    samples: Dataset | None
    metric: Metric | None
    applies_task: bool
    """Whether the task is named or recognised for sure. A build then writes the app."""
    choices: tuple[str, ...]
    """What was decided for the user, and why."""
    chosen_options: dict[str, Any]
    """The options that would make the same choices, for the recipe. Doubtful ones are left out."""
    notes: tuple[str, ...]


def prepare(
    model: Model,
    data: Data | None,
    options: SampleOptions,
    *,
    ports: Sequence[Port] = (),
    twin: Model | None = None,
) -> Prepared:
    """Find the model's task, open its samples, and choose the metric.

    Given a build's recipe, it also gives the model the inputs and outputs that it will ship with.

    Args:
        ports: The model's inputs with their transposes, if it was converted.
        twin: Its quantized form, whose record says how it was built. It becomes the result's
            `model`, and `model` its `reference`.
    """
    judging = options if isinstance(options, TaskOptions) else TaskOptions()
    stored = tasks.read_task(model) or (tasks.read_task(twin) if twin else None)
    task, twin_task = _recognise(model, twin, judging.task)
    preprocessing = options.preprocessing or Preprocessing()
    is_twin_folded = bool(stored and stored.folded and not task.folded)
    applies_task = judging.task != "none" and (judging.task is not None or task.is_sure)
    usual = task.preprocessing if applies_task else None
    if stored:
        usual = stored.folded if is_twin_folded else stored.preprocessing
    preprocessing = preprocessing.filled_from(usual) if usual else preprocessing
    if names := read_class_names(options.labels) if options.labels else stored and stored.names:
        task = tasks.with_names(task, names)
    samples = None
    if data is not None:
        samples = open_samples(
            model,
            data,
            preprocessing,
            ports,
            labels=None if task.has_assumed_names else task.names or None,
            class_count=class_count(task, model.main.outputs),
            names_states=bool(options.states),
        )
        task = tasks.with_names(task, samples.class_names) if samples.class_names else task
    task = replace(task, preprocessing=_as_built(preprocessing, ports, task))
    notes = list(task.notes) if applies_task else []

    recipe = options if isinstance(options, Recipe) else None
    cut = recipe and (applies_task if recipe.decode is None else recipe.decode == "host")
    choices, chosen = [], dict[str, Any]()
    if applies_task and judging.task is None:
        family = f", as this is a {task.family}" if task.family else ""
        choices.append(f"--task {task.name}{family}.")
        chosen["task"] = task.name
    if ((recipe and recipe.camera_input) or is_twin_folded) and task.folded is None:
        before, image = model.main.inputs, task.image
        model, task = tasks.take_camera_bytes(model, task)
        assert image is not None
        samples = samples and as_camera_pixels(samples, image, before, model.main.inputs)
        notes.append("the model takes a camera's bytes, and normalizes them itself.")
    reference, reference_task = model, task
    if twin:
        model, task = twin, twin_task or task
    elif cut and (shorter := tasks.cut(model, task)):
        model, task = shorter.model, shorter.task
        notes += shorter.notes
        if not (task.tail and not task.is_decoded):  # else nothing can read its outputs
            reference, reference_task = model, task
    metric = None
    if samples is not None:
        metric = choose_metric(
            task,
            reference.main.outputs,
            samples,
            reference=reference_task if twin else None,
            own=judging.metric,
            named=judging.task,
            max_drop=judging.max_drop,
        )
    return Prepared(
        model=model,
        task=task,
        reference=reference,
        reference_task=reference_task,
        samples=samples,
        metric=metric,
        applies_task=applies_task,
        choices=tuple(choices),
        chosen_options=chosen,
        notes=tuple(notes),
    )


def _recognise(
    model: Model, twin: Model | None, wanted: str | None
) -> tuple[tasks.Task, tasks.Task | None]:
    """The model's task, and the twin's if its outputs differ because its decoding was cut out."""
    task = tasks.recognise(model, wanted)
    if twin is None:
        return task, None
    if matching_order(model.main.outputs, twin.main.outputs) is None:
        twin_task = tasks.recognise(twin, wanted)
        if twin_task.tail and twin_task.is_decoded:
            task = tasks.recognise(model, twin_task.name)  # an unknown head is read on request
        return task, twin_task
    stored = tasks.read_task(twin)
    if stored and wanted is None and task.is_guess and not stored.is_guess:
        return tasks.recognise(model, stored.name), None  # the user named it to `build`
    return task, None


def _as_built(used: Preprocessing, ports: Sequence[Port], task: tasks.Task) -> Preprocessing | None:
    """--layout is about the source model, whose input may have been transposed since."""
    if task.image_shape is None:
        return None
    is_transposed = any(list(port.order) != sorted(port.order) for port in ports)
    return replace(used, layout=None) if is_transposed else used
