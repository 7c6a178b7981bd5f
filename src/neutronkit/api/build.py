"""neutronkit.build"""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

from neutronkit import tasks
from neutronkit.api.judging import evaluate_graphs
from neutronkit.api.optimize import optimize_model
from neutronkit.api.preparation import Prepared
from neutronkit.api.recipe import Recipe
from neutronkit.api.shared_options import takes
from neutronkit.api.stages.compiling import Built, compile_and_verify
from neutronkit.api.stages.dependencies import for_this_job
from neutronkit.api.stages.folder import file_names, product_names, save
from neutronkit.api.stages.gates import failed_accuracy_checks, failed_chip_checks
from neutronkit.api.stages.preparing import prepare_build
from neutronkit.api.stages.quantizing import Quantized, judge_as_given, quantize_and_judge
from neutronkit.api.stages.vendor_and_board import (
    Destination,
    find_destination,
    try_on_board,
    with_vendor_result,
)
from neutronkit.cache import caching, remembered
from neutronkit.errors import CheckFailed
from neutronkit.files import Loaded, check_outputs, output_folder, protects_inputs
from neutronkit.progress import stages
from neutronkit.report.build_record import BuildResult
from neutronkit.runtime.libraries import delegate_path
from neutronkit.targets import load_target
from neutronkit.tflite import read_model
from neutronkit.vendor import hand_off


@protects_inputs
@takes(Recipe)
def build(recipe: Recipe) -> BuildResult:
    """Convert, quantize, judge, compile and verify a model, from whichever step it needs.

    If `model` is a recipe.toml, the other arguments override what that says.

    Raises:
        CheckFailed: A gate is missed. Its `result` has the figures, and no model is written.
    """
    to, names = find_destination(recipe), product_names(recipe.stem)
    if to.board and not to.compiler:
        delegate_path()  # the board would get our own compiled model
    onward = ["NXP's compiler"] * bool(to.compiler) + ["on the board"] * bool(to.board)
    stage = stages("preparing", "quantizing", "compiling", *onward)
    with ExitStack() as contexts:
        folder = (
            None if recipe.output is None else contexts.enter_context(output_folder(recipe.output))
        )
        contexts.enter_context(caching(recipe.cache))
        check_outputs(
            [folder / x for x in file_names(recipe.stem)] if folder else [], [recipe.model]
        )
        with stage():
            start, job = prepare_build(recipe)
            recipe = _as_run(recipe, job, to)
            contexts.enter_context(for_this_job(job, recipe, to))
        with stage():
            if start.is_quantized:
                quantized = judge_as_given(start, job)
            else:
                quantized = quantize_and_judge(start, job, recipe, to.target, to.sdk.version)
        with stage():
            fit = partial(optimize_model, quantized.model, start.name, to.target, to.sdk.version)
            fitted = remembered("fit", quantized.data, fit)
            built = compile_and_verify(start, job, quantized, fitted, recipe, to)
        try:
            if to.compiler and not failed_accuracy_checks(built.result, recipe):
                with stage():
                    seconds, fault_file = recipe.vendor_timeout, folder and folder / names["fault"]
                    vendor = hand_off(fitted, to.compiler, to.target, to.sdk, seconds, fault_file)
                    if vendor.equivalent_model:
                        quantized = _judged_again(quantized, vendor.equivalent_model, job, recipe)
                        built = compile_and_verify(
                            start, job, quantized, quantized.model, recipe, to
                        )
                products = built.products | {"vendor_model": vendor.model}
                built = Built(with_vendor_result(built.result, vendor, to.target), products)
        finally:  # a compiler that fails, or is interrupted, costs no work
            built = _finished(built, job, recipe)
            result = _saved(built, recipe, folder)
    if result.failed_checks:
        raise CheckFailed(f"{start.name}: {' Also, '.join(result.failed_checks)}", result)
    if to.board is not None:
        role = "vendor_model" if result.vendor else "compiled_model"
        with stage():
            file = Loaded(names[role], built.products[role])
            timed = try_on_board(result, file, to.board, recipe.runtime)
        result = _saved(replace(built, result=timed), recipe, folder)
    return result


def _as_run(recipe: Recipe, job: Prepared, to: Destination) -> Recipe:
    """With what was chosen for the user, so that a later release repeats this build too."""
    # An SDK that was only assumed must give way to the user's, once a build is given that.
    sdk_version = None if to.sdk.source == "newest known" else to.sdk.version
    return replace(recipe, sdk_version=sdk_version, **job.chosen_options)


def _judged_again(quantized: Quantized, model: bytes, job: Prepared, recipe: Recipe) -> Quantized:
    """An operator's equivalent form, which got NXP's compiler past a fault, rounds differently."""
    changed = replace(quantized, model=read_model(model), data=model)
    if quantized.evaluation is None:
        return changed
    evaluation = evaluate_graphs(
        job.reference,
        changed.model,
        quantized.unseen,
        name=recipe.stem,
        task=job.task,
        reference_task=job.reference_task,
        metric=job.metric,
        options=vars(recipe) | {"target": load_target(recipe.target)},
        layers=False,
    )
    before = quantized.evaluation
    evaluation = replace(evaluation, layers=before.layers, examples=before.examples)
    return replace(changed, judgement=evaluation)


def _finished(built: Built, job: Prepared, recipe: Recipe) -> Built:
    """With the gates applied, and with the firmware and the app unless a gate failed."""
    result, vendor_model = built.result, built.products.get("vendor_model")
    failed, folders = failed_accuracy_checks(result, recipe), dict[str, Mapping[str, bytes]]()
    if result.micro and not failed:
        from neutronkit.firmware import write_firmware

        firmware = write_firmware(recipe.stem, result.int8_model, vendor_model)
        micro = replace(
            result.micro, ram_bytes=firmware.ram_bytes, flash_bytes=firmware.flash_bytes
        )
        result = replace(result, micro=micro, notes=(*firmware.notes, *result.notes))
        folders["firmware"] = firmware.files
    failed += failed_chip_checks(result, recipe, job.task.front_end)
    if recipe.output is not None and job.applies_task and not failed:
        folders["app"] = tasks.app_files(result.int8_model, vendor_model)
    return Built(replace(result, failed_checks=tuple(failed)), built.products, folders)


def _saved(built: Built, recipe: Recipe, folder: Path | None) -> BuildResult:
    if folder is None:
        return built.result
    return save(built.result, {**built.products, **built.folders}, folder, recipe)
