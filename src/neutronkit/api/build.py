"""neutronkit.build"""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from neutronkit import tasks
from neutronkit.api.preparation import prepare
from neutronkit.api.pytorch import exported_if_pytorch
from neutronkit.api.recipe import Recipe
from neutronkit.api.shared_options import takes
from neutronkit.api.stages.compiling import Built, compile_and_verify
from neutronkit.api.stages.folder import all_names, fault_name, product_names, save
from neutronkit.api.stages.gates import failed_accuracy_checks, failed_offload_checks
from neutronkit.api.stages.quantizing import judge_as_given, quantize_and_judge
from neutronkit.api.stages.start import Start, start_from
from neutronkit.api.stages.vendor_and_board import (
    find_destination,
    through_vendor_compiler,
    try_on_board,
)
from neutronkit.errors import CheckFailed, NeutronKitError
from neutronkit.files import Loaded, check_outputs, output_folder, protects_inputs
from neutronkit.options import options_of
from neutronkit.report.build_record import BuildResult

_FOR_FLOAT_MODELS = ("min_sqnr", "max_drop", "input_type", "output_type", "keep_float")


@protects_inputs
@takes(Recipe)
def build(recipe: Recipe) -> BuildResult:
    """Convert, quantize, judge, compile and verify a model, from whichever step it needs.

    If `model` is a recipe.toml, the other arguments override what that says.

    Raises:
        CheckFailed: A gate is missed. Its `result` has the figures, and no model is written.
    """
    to, stem = find_destination(recipe), recipe.stem
    with nullcontext() if recipe.output is None else output_folder(recipe.output) as folder:
        check_outputs([folder / name for name in all_names(stem)] if folder else [], [recipe.model])
        start = _start(recipe)
        job = prepare(
            start.model,
            recipe.dataset,
            recipe,
            ports=start.inputs,
            camera_input=recipe.camera_input,
            cut=_cuts(recipe),
        )
        job = replace(job, model=tasks.attach(job.model, job.task))
        recipe = replace(recipe, sdk_version=to.sdk.version)
        if start.is_quantized:
            quantized = judge_as_given(start, job)
        else:
            quantized = quantize_and_judge(start, job, recipe, to.target, to.sdk.version)
        built = compile_and_verify(start, job, quantized, recipe, to.target, to.sdk)
        try:
            if to.compiler and not failed_accuracy_checks(built.result, recipe):
                fault_file = folder and folder / fault_name(stem)
                built = through_vendor_compiler(built, to, recipe.vendor_timeout, fault_file)
        finally:  # a compiler that fails, or is interrupted, costs no work
            result = _finish(built, recipe, folder)
    if result.failed_checks:
        raise CheckFailed(f"{start.name}: {' Also, '.join(result.failed_checks)}", result)
    if to.board is not None:
        role = "vendor_model" if result.vendor else "compiled_model"
        file = Loaded(product_names(stem)[role], built.products[role])
        timed = try_on_board(result, file, to.board, recipe.runtime)
        result = _finish(replace(built, result=timed), recipe, folder)
    return result


def _cuts(recipe: Recipe) -> bool:
    return recipe.task not in (None, "none") if recipe.decode is None else recipe.decode == "host"


def _start(recipe: Recipe) -> Start:
    model = exported_if_pytorch(recipe.model, recipe.example_inputs)
    before_nms = tasks.outputs_before_nms(model) if _cuts(recipe) and not recipe.outputs else ()
    start = start_from(model, recipe, recipe.outputs or before_nms)
    if before_nms:
        note = "the graph's NMS is left to the host, with `neutronkit predict --confidence --iou`."
        start = replace(start, notes=(note, *start.notes))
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
    return start


def _finish(built: Built, recipe: Recipe, folder: Path | None) -> BuildResult:
    """Apply the gates, and write the folder."""
    result = built.result
    failed = (*failed_accuracy_checks(result, recipe), *failed_offload_checks(result, recipe))
    app = {}
    if folder and recipe.task not in (None, "none"):
        app = tasks.app_files(result.int8_model, built.products.get("vendor_model"))
    return save(replace(result, failed_checks=failed), built.products, app, folder, recipe)
