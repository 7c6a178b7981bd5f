"""From the user's file to the model that will ship, with its task and its samples."""

from dataclasses import replace

from neutronkit import tasks
from neutronkit.api.preparation import Prepared, prepare
from neutronkit.api.pytorch import exported_if_pytorch
from neutronkit.api.recipe import Recipe
from neutronkit.api.stages.start import Start, start_from
from neutronkit.errors import NeutronKitError
from neutronkit.graph import Port
from neutronkit.optimizer.batch import with_batch_of_one
from neutronkit.options import options_of

_FOR_FLOAT_MODELS = ("min_sqnr", "max_drop", "input_type", "output_type", "keep_float")


def prepare_build(recipe: Recipe) -> tuple[Start, Prepared]:
    model = exported_if_pytorch(recipe.model, recipe.example_inputs)
    may_cut = recipe.decode == "host" or (recipe.decode is None and recipe.task != "none")
    before_nms = tasks.outputs_before_nms(model) if may_cut and not recipe.outputs else ()
    start = start_from(model, recipe, recipe.outputs or before_nms)
    if before_nms and not (recipe.task or recipe.decode or tasks.recognise(start.model).is_sure):
        start = start_from(model, recipe, ())  # without its NMS, nothing could read it
    elif before_nms:
        note = "the graph's NMS is left to the host, with `neutronkit predict --confidence --iou`."
        start = replace(start, notes=(note, *start.notes))
    if not recipe.input_shapes:
        start = _for_one_sample(start)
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
    job = prepare(start.model, recipe.dataset, recipe, ports=start.inputs)
    return start, replace(job, model=tasks.attach(job.model, job.task))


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
