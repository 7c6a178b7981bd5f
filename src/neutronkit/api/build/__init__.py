"""neutronkit.build"""

import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from neutronkit import tasks
from neutronkit.api.build.folder import all_names, fault_name, product_names, save
from neutronkit.api.build.gates import failed_accuracy_checks, failed_offload_checks
from neutronkit.api.build.job import prepare
from neutronkit.api.build.onward import find_destination, through_vendor_compiler, try_on_board
from neutronkit.api.build.quantizing import judge_as_given, quantize_and_judge
from neutronkit.api.build.settings import Settings
from neutronkit.api.build.stages import Built, compile_and_verify
from neutronkit.api.build.start import start_from
from neutronkit.api.pytorch import PyTorchModel, exported_if_pytorch
from neutronkit.board.ssh import Board
from neutronkit.compiler.options import LEVELS
from neutronkit.datasets import Data, Labels, Preprocessing
from neutronkit.errors import CheckFailed, NeutronKitError
from neutronkit.evaluation.metric import Metric, MetricFunction
from neutronkit.files import Loaded, PathLike, Source, check_outputs, output_folder, protects_inputs
from neutronkit.graph.states import AskedStates
from neutronkit.report.build_record import BuildResult
from neutronkit.targets import TargetLike, load_target
from neutronkit.vendor import DEFAULT_SECONDS
from neutronkit.wording import as_words, choice


@protects_inputs
def build(
    model: Source | PyTorchModel,
    dataset: Data | None = None,
    *,
    example_inputs: object = None,
    output: PathLike | None = None,
    target: TargetLike = "imx95",
    task: str | None = None,
    decode: str | None = None,
    camera_input: bool = False,
    labels: Labels | None = None,
    metric: Metric | MetricFunction | None = None,
    preprocessing: Preprocessing | None = None,
    input_shapes: Mapping[str, Sequence[int]] | None = None,
    dimensions: Mapping[str, int] | None = None,
    input_values: Mapping[str, ArrayLike] | None = None,
    states: AskedStates = None,
    outputs: Sequence[str] = (),
    calibration_samples: int = 200,
    refine: bool = True,
    rewrite_transformers: bool = True,
    mixed_precision: bool = False,
    input_type: str | None = None,
    output_type: str | None = None,
    keep_float: Sequence[str] = (),
    optimization_level: str = "OFast",
    sdk_version: str | None = None,
    max_drop: float | None = None,
    min_offload: float | None = None,
    min_sqnr: float | None = None,
    vendor_compiler: PathLike | None = None,
    vendor_timeout: float = DEFAULT_SECONDS,
    board: str | Board | None = None,
    runtime: PathLike | None = None,
) -> BuildResult:
    """Convert, quantize, judge, compile and verify a model, from whichever step it needs.

    Args:
        model: ONNX (float or quantized), Keras, SavedModel, TFLite (float or quantized), a .pt2
            file, or a PyTorch module.
        dataset: Typical inputs, best with labels. Some calibrate, and the others evaluate. A
            model that is quantized already needs none.
        output: A folder for the models, the profile, the app, the report and the record.
        task: classify, detect, segment, pose, embed or none. Naming it selects the family's usual
            preprocessing, cuts the decoding out and writes the app. Otherwise it is recognised,
            and only sets the metric.
        decode: "graph" keeps the decoding in the model after all, and "host" cuts it out.
        camera_input: Make the model take uint8 RGB pixels, and normalize them itself.
        labels, metric: As for `evaluate`.
        example_inputs, input_shapes, dimensions, input_values, outputs: As for `convert`.
        states: A streaming model's outputs that are fed back, by the name of their input. By
            default they are paired by name and shape. `dataset` then holds recordings.
        calibration_samples: The most samples that calibrate. A fifth or more is held out.
        refine, rewrite_transformers, input_type, output_type, keep_float: As for `quantize`.
        mixed_precision: Widen layers until `max_drop` and `min_sqnr` hold.
        target, optimization_level: As for `compile`.
        sdk_version: Of NXP's SDK, to fit the model to and to forecast for. By default that of
            `vendor_compiler`, or else the board's, or else the newest known.
        max_drop: The most that the task's metric may fall, in points.
        min_offload: The least share of operators that NXP's compiler puts on the NPU, in percent.
        min_sqnr: The least SQNR against float, in decibels, at every output.
        vendor_compiler: NXP's compiler, to be given the INT8 model, or "auto" to find it.
        vendor_timeout: Its time limit, in seconds.
        board: Where to copy and time the model: the vendor's if there is one, or else ours.
        runtime: A folder with our libraries, built for the board, to copy there too.

    Raises:
        CheckFailed: A gate is missed. Its `result` has the figures, and no model is written.
    """
    settings = Settings(
        target=load_target(target),
        preprocessing=preprocessing or Preprocessing(),
        task=task and choice(task, "task", (*tasks.TASKS, "none")),
        decode=decode and choice(decode, "place to decode", ("host", "graph")),
        camera_input=camera_input,
        calibration_samples=calibration_samples,
        refine=refine,
        rewrite_transformers=rewrite_transformers,
        mixed_precision=mixed_precision,
        input_type=input_type,
        output_type=output_type,
        keep_float=as_words(keep_float),
        optimization_level=choice(optimization_level, "optimization level", LEVELS),
        sdk_version=sdk_version,
        has_vendor_compiler=vendor_compiler is not None,
        min_offload=min_offload,
        min_sqnr=min_sqnr,
        max_drop=max_drop,
    )
    conversion = {
        "input_shapes": input_shapes,
        "dimensions": dimensions,
        "input_values": {k: np.asarray(v).tolist() for k, v in (input_values or {}).items()},
        "states": states,
        "outputs": outputs,
    }
    board = Board(board) if isinstance(board, str) else board
    destination = find_destination(settings.target, sdk_version, vendor_compiler, board, runtime)
    stem = Path(model).absolute().stem if isinstance(model, str | os.PathLike) else "model"

    def finished(built: Built) -> BuildResult:
        """Apply the gates, and write the folder."""
        result = built.result
        result = replace(
            result,
            options=result.options | conversion,
            failed_checks=(
                *failed_accuracy_checks(result, settings),
                *failed_offload_checks(result, settings),
            ),
        )
        app = {}
        if folder and settings.names_task:
            app = tasks.app_files(result.int8_model, built.products.get("vendor_model"))
        return save(result, built.products, app, folder, stem)

    with nullcontext() if output is None else output_folder(output) as folder:
        check_outputs([folder / name for name in all_names(stem)] if folder else [], [model])
        model = exported_if_pytorch(model, example_inputs)
        before_nms = tasks.outputs_before_nms(model) if settings.cuts_decoding else ()
        is_nms_left_out, outputs = bool(before_nms and not outputs), outputs or before_nms
        start = start_from(
            model,
            input_shapes,
            dimensions,
            outputs,
            input_values,
            states,
            has_samples=dataset is not None,
        )
        if is_nms_left_out:
            note = "the graph's NMS is left to the host, with predict's --confidence and --iou."
            start = replace(start, notes=(note, *start.notes))
        if start.is_quantized and (flags := settings.float_only_flags):
            raise NeutronKitError(
                f"{start.name}: this model is quantized already, so {' and '.join(flags)} cannot "
                "apply. Build from its float original."
            )
        job = prepare(start, dataset, labels, settings)
        if start.is_quantized:
            quantized = judge_as_given(start, job, settings, metric)
        else:
            quantized = quantize_and_judge(start, job, settings, metric, destination.sdk.version)
        built = compile_and_verify(start, job, quantized, settings, destination.sdk)
        try:
            if destination.compiler and not failed_accuracy_checks(built.result, settings):
                fault_file = folder and folder / fault_name(stem)
                built = through_vendor_compiler(
                    built, destination, settings.target, vendor_timeout, fault_file
                )
        finally:  # a compiler that fails, or is interrupted, costs no work
            result = finished(built)
    if result.failed_checks:
        raise CheckFailed(f"{start.name}: {' Also, '.join(result.failed_checks)}", result)

    if board is not None:
        role = "vendor_model" if result.vendor else "compiled_model"
        file = Loaded(product_names(stem)[role], built.products[role])
        result = finished(replace(built, result=try_on_board(result, file, board, runtime)))
    return result
