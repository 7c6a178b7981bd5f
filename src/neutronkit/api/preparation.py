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
from neutronkit.preprocessing import Preprocessing
from neutronkit.tasks.find_preprocessing import (
    Found,
    as_flags,
    find_preprocessing,
    spelled_out,
    stated_preprocessing,
)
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
    stored = tasks.read_task(model) or (tasks.read_task(twin) if twin else None)
    reading = _Reading(model, options, ports, source)
    task, twin_task = reading.recognise_with(twin)
    is_twin_folded = bool(stored and stored.folded and not task.folded)
    if stored:
        task = _as_stored(task, stored, is_twin_folded)
    if reading.own_decoder:
        task = with_own_decoder(task, model.main, reading.own_decoder, output_ports)
        if judging.task not in (None, task.name):
            raise NeutronKitError(f"{reading.own_decoder} decodes for --task {task.name}.")
    if options.labels:
        task = tasks.with_names(task, read_class_names(options.labels))
    was_sure = task.is_sure
    task, samples, found = reading.with_samples(restored(task, None), data, is_stored=bool(stored))

    def is_applied(task: tasks.Task) -> bool:
        return judging.task != "none" and (judging.task is not None or task.is_sure)

    notes = list(task.stated.notes)
    if is_applied(task):
        task = task if samples is None else check_head(model, task, samples)
        notes += task.notes
    applies_task = is_applied(task)
    cut = recipe and (applies_task if recipe.decode is None else recipe.decode == "host")
    choices, chosen = [], dict[str, Any]()
    if applies_task and judging.task is None and not reading.own_decoder:
        choices.append(f"--task {task.name}, as {_evidence(task, was_sure)}.")
        chosen["task"] = task.name
    if found.reason and not stored:
        (choices if recipe else notes).append(f"{as_flags(found.preprocessing)}, {found.reason}.")
        if samples and samples.preprocessing and not found.doubts:
            kept: dict[str, Any] = {
                "resize": found.preprocessing.resize,
                "crop": found.preprocessing.crop,
            }
            chosen["preprocessing"] = Preprocessing(**kept | spelled_out(found.preprocessing))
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


class _Reading:
    """What one model and its samples show, with the user's options."""

    def __init__(
        self, model: Model, options: SampleOptions, ports: Sequence[Port], source: Source | None
    ) -> None:
        self._model, self._options, self._ports = model, options, ports
        self._judging = options if isinstance(options, TaskOptions) else TaskOptions()
        self.own_decoder = options.decoder if isinstance(options, Recipe) else None
        source = source or vars(options).get("reference") or vars(options).get("model")
        path = source if isinstance(source, str | os.PathLike) else getattr(source, "path", None)
        self._path = None if path is None else Path(path)
        self._given = options.preprocessing or Preprocessing()
        if (tokenizer := getattr(source, "tokenizer", None)) and not self._given.tokenizer:
            self._given = self._given.filled_from(Preprocessing(tokenizer=tokenizer))
        self._recognise = partial(
            tasks.recognise, anchors=self._judging.anchors or (), path=self._path
        )

    def recognise_with(self, twin: Model | None) -> tuple[tasks.Task, tasks.Task | None]:
        """The model's task, and the twin's if its outputs differ because it was cut."""
        model, wanted = self._model, None if self.own_decoder else self._judging.task
        task = self._recognise(model, wanted)
        if twin is None:
            return task, None
        if matching_order(model.main.outputs, twin.main.outputs) is None:
            twin_task = self._recognise(twin, wanted)
            if twin_task.tail and twin_task.is_decoded:
                task = self._recognise(model, twin_task.name)  # an unknown head is read on request
            return task, twin_task
        stored = tasks.read_task(twin)
        if (
            stored
            and stored.is_sure
            and wanted in (None, stored.name)
            and not tasks.read_task(model)
        ):
            task = replace(task, name=stored.name, is_guess=False, decoder=stored.decoder)
        return task, None

    def with_samples(
        self, task: tasks.Task, data: Data | None, *, is_stored: bool
    ) -> tuple[tasks.Task, Dataset | None, Found]:
        """Complete the task from the samples, and open those with its final preprocessing."""
        model, found, samples = self._model, stated_preprocessing(task, self._given), None
        if data is not None:
            first, target = found.preprocessing, target_of(task)
            samples = open_samples(model, task, data, first, self._options, self._ports, self._path)
            if not (is_stored or self.own_decoder):
                task = self._as_shown_by(samples, task)
            task = tasks.with_names(task, samples.class_names) if samples.class_names else task
            task = replace(task, front_end=samples.front_end or task.front_end)
            metric_of = partial(self._metric, samples)
            found = find_preprocessing(model, task, self._given, samples, metric_of)
            how = found.preprocessing if samples.preprocessing else first
            if (how, target_of(task)) != (first, target):
                samples = open_samples(
                    model, task, data, how, self._options, self._ports, self._path
                )
        built = _as_built(found.preprocessing, self._ports, task)
        task = replace(task, preprocessing=built, preprocessing_doubts=found.doubts)
        is_settled = is_stored and not self._options.labels
        return task if is_settled else settled(model, task, samples), samples, found

    def _as_shown_by(self, samples: Dataset, task: tasks.Task) -> tasks.Task:
        """Sound is not a picture, and labels can settle a task that the graph leaves open."""
        wanted, names = self._judging.task, task.names
        recognise = partial(self._recognise, self._model, front_end=samples.front_end)
        task = replace(recognise(wanted), names=names) if samples.front_end else task
        if wanted is None and (name := task_from_labels(task, self._model.main.outputs, samples)):
            return replace(recognise(name), names=names)
        return task

    def _metric(self, samples: Dataset, task: tasks.Task) -> Metric | None:
        """The task's own. A user's function may not expect forms that the model cannot take."""
        model = self._model
        return choose_metric(
            settled(model, task), model.main.outputs, samples, named=self._judging.task
        )


def _evidence(task: tasks.Task, was_sure: bool) -> str:
    if not was_sure:
        return "the samples show"
    if task.family:
        return f"this is a {task.family} model"
    return "the model states" if task.stated.task == task.name else "its outputs show"


def _as_stored(task: tasks.Task, stored: tasks.Task, is_twin_folded: bool) -> tasks.Task:
    """With the inputs and the classes that a build gave the model, or its twin."""
    return replace(
        tasks.with_names(task, stored.names) if stored.names else task,
        preprocessing=stored.folded if is_twin_folded else stored.preprocessing,
        preprocessing_source=stored.preprocessing_source,
        preprocessing_doubts=stored.preprocessing_doubts,
        front_end=stored.front_end,
    )


def _as_built(used: Preprocessing, ports: Sequence[Port], task: tasks.Task) -> Preprocessing | None:
    """--layout is about the source model, whose input may have been transposed since."""
    if task.image_shape is None:
        return None
    is_transposed = any(list(port.order) != sorted(port.order) for port in ports)
    return replace(used, layout=None) if is_transposed else used
