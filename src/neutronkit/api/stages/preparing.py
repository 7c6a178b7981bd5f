"""From the user's file to the model that will ship, with its task and its samples."""

import os
from dataclasses import replace
from pathlib import Path

from neutronkit import tasks
from neutronkit.api.preparation import Prepared, prepare
from neutronkit.api.pytorch import exported_if_pytorch
from neutronkit.api.recipe import Recipe
from neutronkit.api.shared_options import InterfaceOptions
from neutronkit.api.stages.start import Start, start_from
from neutronkit.cache import remembered
from neutronkit.errors import NeutronKitError
from neutronkit.files import files_read, read_source, sha256
from neutronkit.graph import Port
from neutronkit.model_kind import is_hub_model
from neutronkit.optimizer.batch import with_batch_of_one
from neutronkit.options import options_of

_FOR_FLOAT_MODELS = ("min_sqnr", "max_drop", "input_type", "output_type", "keep_float")


def prepare_build(recipe: Recipe) -> tuple[Start, Prepared]:
    start = _remembered_start(recipe)
    given = [
        item.flag
        for item in options_of(recipe)
        if item.name in _FOR_FLOAT_MODELS and getattr(recipe, item.name) != item.default
    ]
    if start.is_quantized and given:
        raise NeutronKitError(
            f"{start.name}: this model is quantized already, so {' and '.join(given)} cannot "
            "apply. Build from its float original."
        )
    job = prepare(
        start.model,
        recipe.dataset,
        recipe,
        ports=start.inputs,
        output_ports=start.outputs,
        source=start.hub_files,
    )
    return start, replace(job, model=tasks.attach(job.model, job.task))


def _remembered_start(recipe: Recipe) -> Start:
    """A model's file may lead to others, such as external weights. They count too."""
    if not isinstance(file := recipe.model, str | os.PathLike):
        return _start(recipe)
    name = os.fspath(file)
    if is_hub_model(file):
        from neutronkit.api.hub import hub_weights

        file = hub_weights(file)
    if not os.path.isfile(file):
        return _start(recipe)

    def compute() -> tuple[Start, dict[str, str]]:
        before = len(files_read())
        start = _start(recipe)
        paths = dict.fromkeys(map(os.path.abspath, files_read()[before:]))
        return start, {path: sha256(Path(path).read_bytes()) for path in paths}

    def is_current(entry: tuple[Start, dict[str, str]]) -> bool:
        return all(
            os.path.isfile(x) and sha256(read_source(x).data) == known
            for x, known in entry[1].items()
        )

    interface = [getattr(recipe, item.name) for item in options_of(InterfaceOptions)]
    parts = [name, os.path.abspath(file), read_source(file).data, *interface]
    parts += [recipe.states, recipe.task, recipe.decode, not recipe.decoder, recipe.dataset is None]
    return remembered("start", parts, compute, is_current)[0]


def _start(recipe: Recipe) -> Start:
    model = exported_if_pytorch(
        recipe.model, recipe.example_inputs, recipe.dimensions, recipe.input_shapes
    )
    may_cut = recipe.decode == "host" or (recipe.decode is None and recipe.task != "none")
    before_nms = (
        tasks.outputs_before_nms(model)
        if may_cut and not (recipe.outputs or recipe.decoder)
        else ()
    )
    start = start_from(model, recipe, recipe.outputs or before_nms)
    if before_nms and not (recipe.task or recipe.decode or tasks.recognise(start.model).is_sure):
        start = start_from(model, recipe, ())  # without its NMS, nothing could read it
    elif before_nms:
        note = "the graph's NMS is left to the host, with `neutronkit predict --confidence --iou`."
        start = replace(start, notes=(note, *start.notes))
    if not recipe.input_shapes:
        start = _for_one_sample(start)
    return start


def _for_one_sample(start: Start) -> Start:
    """A model that was exported with a fixed batch."""
    model, notes = with_batch_of_one(start.model)
    if not notes:
        return start

    def single(ports: tuple[Port, ...]) -> tuple[Port, ...]:
        return tuple(replace(port, shape=(1, *port.shape[1:])) for port in ports)

    return replace(
        start,
        model=model,
        inputs=single(start.inputs),
        outputs=single(start.outputs),
        notes=(*start.notes, *notes),
        quantized_file=None,
    )
