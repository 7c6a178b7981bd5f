"""neutronkit.build"""

import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from neutronkit.api.benchmark import benchmark
from neutronkit.api.build.folder import all_names, product_names, save
from neutronkit.api.build.stages import Settings, apply_gates, build_on_host
from neutronkit.api.build.start import open_samples, start_from
from neutronkit.api.gates import check_min_offload, check_min_sqnr
from neutronkit.board.deploy import deploy
from neutronkit.board.ssh import Board
from neutronkit.board.survey import survey
from neutronkit.board.vendor_compiler import DEFAULT_SECONDS, find_compiler, hand_off
from neutronkit.compiler.options import LEVELS
from neutronkit.datasets import Data, Preprocessing
from neutronkit.errors import CheckFailed, NeutronKitError
from neutronkit.files import Loaded, PathLike, Source, check_outputs, output_folder, protects_inputs
from neutronkit.report.build_record import BuildResult
from neutronkit.targets import TargetLike, load_target
from neutronkit.targets.rules import rule_book
from neutronkit.wording import as_words, choice


@protects_inputs
def build(
    model: Source,
    dataset: Data | None = None,
    *,
    output: PathLike | None = None,
    target: TargetLike = "imx95",
    preprocessing: Preprocessing | None = None,
    input_shapes: Mapping[str, Sequence[int]] | None = None,
    dimensions: Mapping[str, int] | None = None,
    input_values: Mapping[str, ArrayLike] | None = None,
    outputs: Sequence[str] = (),
    calibration_samples: int = 200,
    refine: bool = True,
    input_type: str | None = None,
    output_type: str | None = None,
    keep_float: Sequence[str] = (),
    optimization_level: str = "OFast",
    sdk_version: str | None = None,
    min_offload: float | None = None,
    min_sqnr: float | None = None,
    vendor_compiler: PathLike | None = None,
    vendor_timeout: float = DEFAULT_SECONDS,
    board: str | Board | None = None,
    runtime: PathLike | None = None,
) -> BuildResult:
    """Convert, quantize, evaluate, compile and verify a model, from whichever step it needs.

    Args:
        model: ONNX (float or quantized), Keras, SavedModel, or TFLite (float or quantized).
        dataset: Typical inputs. Some calibrate, and the others evaluate. A model that is
            quantized already needs none.
        output: A folder for the models, the profile, the report and the record.
        input_shapes, dimensions, input_values, outputs: As for `convert`.
        calibration_samples: The most samples that calibrate. A fifth is always held out.
        refine, input_type, output_type, keep_float: As for `quantize`.
        target, optimization_level, sdk_version: As for `compile`.
        min_offload: The least share of operators on the NPU, in percent.
        min_sqnr: The least SQNR against float, in decibels, at every output.
        vendor_compiler: NXP's compiler, to be given the INT8 model.
        vendor_timeout: Its time limit, in seconds.
        board: Where to copy and time the model: the vendor's if there is one, or else ours.
        runtime: A folder with our libraries, built for the board, to copy there too.

    Raises:
        CheckFailed: A gate is missed. Its `result` has the figures, and no model is written.
    """
    check_min_offload(min_offload)
    check_min_sqnr(min_sqnr)
    settings = Settings(
        target=load_target(target),
        preprocessing=preprocessing or Preprocessing(),
        calibration_samples=calibration_samples,
        refine=refine,
        input_type=input_type,
        output_type=output_type,
        keep_float=as_words(keep_float),
        optimization_level=choice(optimization_level, "optimization level", LEVELS),
        sdk_version=sdk_version,
    )
    board = Board(board) if isinstance(board, str) else board
    _check_early(settings, vendor_compiler, board, runtime)
    stem = Path(model).absolute().stem if isinstance(model, str | os.PathLike) else "model"

    with nullcontext() if output is None else output_folder(output) as folder:
        check_outputs([folder / name for name in all_names(stem)] if folder else [], [model])
        start = start_from(
            model, input_shapes, dimensions, outputs, input_values, has_samples=dataset is not None
        )
        if start.is_quantized and (min_sqnr is not None or input_type or output_type or keep_float):
            raise NeutronKitError(
                f"{start.name}: this model is quantized already, so --min-sqnr, --input-type, "
                "--output-type and --keep-float do not apply. Build from its float original."
            )
        samples = None if dataset is None else open_samples(start, dataset, settings.preprocessing)
        result, products = build_on_host(start, samples, settings)
        asked = {
            "input_shapes": input_shapes,
            "dimensions": dimensions,
            "input_values": {k: np.asarray(v).tolist() for k, v in (input_values or {}).items()},
            "outputs": outputs,
            "min_offload": min_offload,
            "min_sqnr": min_sqnr,
        }
        result = apply_gates(replace(result, options=result.options | asked), min_offload, min_sqnr)
        # Saved after each step from here on, so that a failing compiler or board costs no work.
        result = save(result, products, folder, stem)
    if result.failed_checks:
        raise CheckFailed(f"{start.name}: {' Also, '.join(result.failed_checks)}", result)

    if vendor_compiler is not None:
        vendor = hand_off(result.int8_model, vendor_compiler, settings.target.name, vendor_timeout)
        products["vendor_model"] = vendor.model
        result = replace(result, vendor=vendor, warnings=(*result.warnings, *vendor.warnings))
        result = save(result, products, folder, stem)
    if board is not None:
        role = "vendor_model" if result.vendor else "compiled_model"
        file = Loaded(product_names(stem)[role], products[role])
        result = save(_try_on_board(result, file, board, runtime), products, folder, stem)
    return result


def _check_early(
    settings: Settings, compiler: PathLike | None, board: Board | None, runtime: PathLike | None
) -> None:
    """Find now what would otherwise fail after minutes of work."""
    if settings.calibration_samples < 1:
        raise NeutronKitError("calibration needs at least one sample.")
    if runtime is not None and board is None:
        raise NeutronKitError("--runtime is for a board. Add --board HOST.")
    rule_book(settings.target, settings.sdk_version)
    if compiler is not None:
        find_compiler(compiler)
    if board is not None:
        survey(board)


def _try_on_board(
    result: BuildResult, file: Loaded, board: Board, runtime: PathLike | None
) -> BuildResult:
    deployment = deploy(board, file, runtime=runtime)
    timing = benchmark(file, board=board)
    warnings = dict.fromkeys([*result.warnings, *deployment.warnings, *timing.warnings])
    return replace(result, deployment=deployment, benchmark=timing, warnings=tuple(warnings))
