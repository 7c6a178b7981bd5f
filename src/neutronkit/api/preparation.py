"""What `build`, `quantize` and `evaluate` work with: a model's task, its samples and its metric."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from neutronkit import tasks
from neutronkit.api.recipe import Recipe
from neutronkit.api.samples import as_camera_pixels, open_samples
from neutronkit.api.shared_options import SampleOptions, TaskOptions
from neutronkit.datasets import Data, Dataset, read_class_names
from neutronkit.errors import NeutronKitError
from neutronkit.evaluation.metric import Metric
from neutronkit.evaluation.pair import matching_order
from neutronkit.files import Source
from neutronkit.graph import Model, Port
from neutronkit.options import options_of
from neutronkit.preprocessing import Preprocessing
from neutronkit.tasks.find_preprocessing import find_preprocessing, stated_preprocessing
from neutronkit.tasks.heads.check import check_head
from neutronkit.tasks.own_decoder import restored, with_own_decoder
from neutronkit.tasks.registry import settled, target_of
from neutronkit.tasks.scoring import choose_metric
from neutronkit.tasks.scoring.choice import task_from_labels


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
    source: Source | None = None,
    output_ports: Sequence[Port] = (),
) -> Prepared:
    """Find the model's task, open its samples, and choose the metric.

    Given a build's recipe, it also gives the model the inputs and outputs that it will ship with.

    Args:
        ports, output_ports: The model's inputs and outputs with their transposes.
        twin: Its quantized form, whose record says how it was built. It becomes the result's
            `model`, and `model` its `reference`.
        source: The user's model, if `options` does not name its file. Config files lie beside it.
    """
    judging = options if isinstance(options, TaskOptions) else TaskOptions()
    recipe = options if isinstance(options, Recipe) else None
    source = source or vars(options).get("reference") or vars(options).get("model")
    path = Path(source) if isinstance(source, str | os.PathLike) else getattr(source, "path", None)
    stored = tasks.read_task(model) or (tasks.read_task(twin) if twin else None)
    task, twin_task = _recognise(model, twin, judging, path)
    is_twin_folded = bool(stored and stored.folded and not task.folded)
    if stored:
        task = _as_stored(task, stored, is_twin_folded)
    if own_decoder := vars(options).get("decoder"):
        task = with_own_decoder(task, model.main, own_decoder, output_ports)
        if judging.task not in (None, task.name):
            raise NeutronKitError(
                f"{own_decoder} decodes for --task {task.name}. Leave --task out."
            )
    else:
        task = restored(task, None)
    if options.labels:
        task = tasks.with_names(task, read_class_names(options.labels))

    def samples_of(task: tasks.Task, how: Preprocessing) -> Dataset:
        assert data is not None
        return open_samples(model, task, data, how, options, ports, path)

    def metric_of(task: tasks.Task) -> Metric | None:
        assert samples is not None
        task, outputs = settled(model, task), model.main.outputs
        return choose_metric(task, outputs, samples, own=judging.metric, named=judging.task)

    given = options.preprocessing or Preprocessing()
    if (tokenizer := getattr(source, "tokenizer", None)) and not given.tokenizer:
        given = given.filled_from(Preprocessing(tokenizer=tokenizer))
    found, samples = stated_preprocessing(task, given), None
    if data is not None:
        samples, opened = (
            samples_of(task, found.preprocessing),
            (found.preprocessing, target_of(task)),
        )
        if not (stored or own_decoder):
            task = _as_samples_show(model, task, samples, judging, path)
        task = tasks.with_names(task, samples.class_names) if samples.class_names else task
        task = replace(task, front_end=samples.front_end or task.front_end)
        found = find_preprocessing(model, task, given, samples, metric_of)
        how = found.preprocessing if samples.preprocessing else opened[0]
        samples = samples if (how, target_of(task)) == opened else samples_of(task, how)
    task = replace(
        task,
        preprocessing=_as_built(found.preprocessing, ports, task),
        preprocessing_doubts=found.doubts,
    )
    was_applied = judging.task != "none" and (judging.task is not None or task.is_sure)
    if not stored or options.labels:
        task = settled(model, task, samples)
    if samples is not None and was_applied:
        task = check_head(model, task, samples)
    notes = list(task.notes) if was_applied else []

    applies_task = judging.task != "none" and (judging.task is not None or task.is_sure)
    cut = recipe and (applies_task if recipe.decode is None else recipe.decode == "host")
    choices, chosen = [], dict[str, Any]()
    if applies_task and judging.task is None and not own_decoder:
        family = f", as this is a {task.family}" if task.family else ""
        choices.append(f"--task {task.name}{family}.")
        chosen["task"] = task.name
    if found.reason and not stored:
        (choices if recipe else notes).append(f"{task.image}: {found.reason}.")
        if samples and samples.preprocessing and not found.doubts:
            chosen["preprocessing"] = _spelled_out(found.preprocessing)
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
    model: Model, twin: Model | None, options: TaskOptions, path: Path | None
) -> tuple[tasks.Task, tasks.Task | None]:
    """The model's task, and the twin's if its outputs differ because its decoding was cut out."""
    recognise = partial(tasks.recognise, anchors=options.anchors or (), path=path)
    task = recognise(model, None if vars(options).get("decoder") else options.task)
    if twin is None:
        return task, None
    if matching_order(model.main.outputs, twin.main.outputs) is None:
        twin_task = recognise(twin, options.task)
        if twin_task.tail and twin_task.is_decoded:
            task = recognise(model, twin_task.name)  # an unknown head is read on request
        return task, twin_task
    stored = tasks.read_task(twin)
    if stored and options.task is None and stored.is_sure and not tasks.read_task(model):
        return replace(task, name=stored.name, is_guess=False, decoder=stored.decoder), None
    return task, None


def _as_samples_show(
    model: Model, task: tasks.Task, samples: Dataset, options: TaskOptions, path: Path | None
) -> tasks.Task:
    """Sound is not a picture, and labels can settle a task that the graph leaves open."""
    recognise = partial(
        tasks.recognise,
        model,
        anchors=options.anchors or (),
        path=path,
        front_end=samples.front_end,
    )
    if samples.front_end:
        task = replace(recognise(options.task), names=task.names)
    if options.task is None and (name := task_from_labels(task, model.main.outputs, samples)):
        return replace(recognise(name), names=task.names)
    return task


def _as_stored(task: tasks.Task, stored: tasks.Task, is_twin_folded: bool) -> tasks.Task:
    """With the inputs and the classes that a build gave the model, or its twin."""
    return replace(
        tasks.with_names(task, stored.names) if stored.names else task,
        preprocessing=stored.folded if is_twin_folded else stored.preprocessing,
        preprocessing_source=stored.preprocessing_source,
        preprocessing_doubts=stored.preprocessing_doubts,
        front_end=stored.front_end,
    )


def _spelled_out(found: Preprocessing) -> Preprocessing:
    """With all that was chosen as if it had been given."""
    changed = {o.name for o in options_of(found) if getattr(found, o.name) != o.default}
    return Preprocessing(
        **{name: getattr(found, name) for name in {"std", "resize", "crop", *changed, *found.given}}
    )


def _as_built(used: Preprocessing, ports: Sequence[Port], task: tasks.Task) -> Preprocessing | None:
    """--layout is about the source model, whose input may have been transposed since."""
    if task.image_shape is None:
        return None
    is_transposed = any(list(port.order) != sorted(port.order) for port in ports)
    return replace(used, layout=None) if is_transposed else used
