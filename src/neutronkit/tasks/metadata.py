"""A task, as the metadata that a model file carries."""

from dataclasses import replace

import numpy as np

from neutronkit.datasets.image_input import as_preprocessing
from neutronkit.errors import NeutronKitError
from neutronkit.frontends.image import ImageFormat
from neutronkit.graph import Graph, Model
from neutronkit.tasks.image_input import image_input
from neutronkit.tasks.portable.custom import Custom
from neutronkit.tasks.portable.description import Description
from neutronkit.tasks.portable.detector import Thresholds
from neutronkit.tasks.task import Task
from neutronkit.tflite import read_model
from neutronkit.wording import one_line

_DESCRIPTION = "neutronkit_task"
_TAIL = "neutronkit_head"


def attach(model: Model, task: Task) -> Model:
    """The model, with the task in its metadata."""
    model = model.with_main(model.main)
    model.metadata[_DESCRIPTION] = describe(model, task).to_json().encode()
    model.metadata.pop(_TAIL, None)
    if task.tail:
        model.metadata[_TAIL] = task.tail
    return model


def describe(model: Model, task: Task) -> Description:
    folded = None
    if task.folded is not None and task.image_shape is not None:
        folded = replace(task, preprocessing=task.folded).image
    return Description(
        task.name,
        task.family,
        task.is_guess,
        task.has_head,
        bool(task.tail),
        task.names,
        task.front_end or task.image,
        folded,
        task.decoder,
        tuple(tensor.name for tensor in model.main.outputs),
        task.preprocessing_doubts,
    )


def read_task(model: Model) -> Task | None:
    """The task that `attach` stored, if any."""
    if _DESCRIPTION not in model.metadata:
        return None
    try:
        stored = Description.from_json(model.metadata[_DESCRIPTION])
    except (ValueError, RecursionError) as error:
        raise NeutronKitError(
            f"cannot read the task in the model's metadata: {one_line(error)}. "
            "Update neutronkit, or build the model again."
        ) from error
    if tail := model.metadata.get(_TAIL, b""):
        read_model(tail)  # LiteRT trusts its input
    picture = image_input(model.main)
    image = stored.front_end if isinstance(stored.front_end, ImageFormat) else None
    task = Task(
        name=stored.task,
        family=stored.family,
        is_guess=stored.is_guess,
        has_head=stored.has_head,
        names=stored.names,
        image_shape=picture.shape if picture and image else None,
        preprocessing=as_preprocessing(image) if image else None,
        preprocessing_source="the model's metadata",
        preprocessing_doubts=stored.preprocessing_doubts,
        folded=as_preprocessing(stored.folded) if stored.folded else None,
        front_end=None if image else stored.front_end,
        decoder=stored.decoder,
        tail=tail,
        output_count=len(stored.outputs),
    )
    _check_fit(task, model.main)
    return task


def _check_fit(task: Task, graph: Graph) -> None:
    """Another tool may have changed the outputs, and kept our metadata."""
    inputs, blanks = (
        [np.zeros(t.shape, np.float32) for t in x] for x in (graph.inputs, graph.outputs)
    )
    try:
        # A custom operator may state no shapes.
        if all(t.rank for t in graph.outputs) and not isinstance(task.decoder, Custom):
            task.decode(blanks, thresholds=Thresholds(confidence=1.0), inputs=inputs)
    except (ValueError, TypeError, LookupError, ArithmeticError, NeutronKitError) as error:
        raise NeutronKitError(
            "the task in the model's metadata does not fit its outputs. Build the model again."
        ) from error


def without_task(model: Model) -> Model:
    model = model.with_main(model.main)
    model.metadata = {k: v for k, v in model.metadata.items() if k not in (_DESCRIPTION, _TAIL)}
    return model
