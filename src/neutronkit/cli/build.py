"""neutronkit build"""

import argparse
import os

from neutronkit.cli.board_flags import add_board_flags, board_from
from neutronkit.cli.dataset_flags import (
    DATASET_HELP,
    add_image_flags,
    add_labels_flag,
    preprocessing_from,
)
from neutronkit.cli.parser import MANY, number, one_of, percentage, whole_number
from neutronkit.cli.shape_flags import add_input_value_flag, add_shape_flags
from neutronkit.cli.state_flag import add_state_flag
from neutronkit.cli.task_flags import add_task_flags
from neutronkit.errors import CheckFailed

DESCRIPTION = """\
Convert, quantize, judge, compile and verify a model, from whichever step it needs.
The output folder gets a standard INT8 model for NXP's compiler, our compiled model and a report."""
EXAMPLE = """
neutronkit build yolov8n.onnx --dataset coco128.yaml --task detect --max-drop 1
neutronkit build model.onnx --dataset photos/ --mean 127.5 --std 127.5 --min-sqnr 20
neutronkit build model_int8.tflite --vendor-compiler auto --board root@imx95
"""

# These reach `neutronkit.build` under their own names.
_PASSED_ON = """output target outputs calibration_samples refine input_type output_type keep_float
optimization_level sdk_version min_offload min_sqnr vendor_compiler vendor_timeout runtime
states task decode camera_input labels max_drop mixed_precision rewrite_transformers"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", help="ONNX, QDQ ONNX, Keras, SavedModel, .pt2, or float or quantized TFLite")
    add("--dataset", help=DATASET_HELP)
    add("--target", default="imx95", help="a chip, or a TOML file (default: imx95)")
    add("-o", "--output", metavar="DIR", help="default: the model's name with _build, here")
    add_task_flags(
        parser,
        "what the model does; this selects its usual preprocessing, cuts its decoding out and "
        "writes the app (default: recognised, and used only for the metric)",
    )
    add("--decode", **one_of("host", "graph"), help="where (default: host with --task, or graph)")
    add("--camera-input", action="store_true", help="make the model take uint8 RGB pixels")
    add_labels_flag(parser)
    add_shape_flags(parser)
    add_input_value_flag(parser)
    add_state_flag(parser)
    add("--outputs", **MANY, metavar="NAME", help="cut an ONNX model at these tensors")
    add_image_flags(parser)

    add = parser.add_argument_group("quantizing and compiling").add_argument
    add(
        "--calibration-samples",
        type=whole_number(1),
        default=200,
        metavar="N",
        help="the most that calibrate; the others evaluate (default: 200)",
    )
    add(
        "--refine",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="fit the INT8 model to the samples (default: on)",
    )
    add(
        "--rewrite-transformers",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="rewrite a transformer so that it survives INT8 (default: on)",
    )
    add(
        "--mixed-precision",
        action="store_true",
        help="widen layers until --max-drop and --min-sqnr hold, at the least cost in latency",
    )
    for flag in ("--input-type", "--output-type"):
        add(flag, **one_of("INT8", "UINT8", "FLOAT32"), help="default: INT8")
    add(
        "--keep-float",
        **MANY,
        metavar="NAME",
        help="operators that stay float, by their output's name",
    )
    add("--optimization-level", **one_of("OFast", "OOpt"), default="OFast", help="default: OFast")
    add(
        "--sdk-version",
        metavar="X.Y.Z",
        help="of NXP's SDK (default: the vendor compiler's, the board's, or the newest known)",
    )

    add = parser.add_argument_group("gates, which exit with 1").add_argument
    add(
        "--min-offload",
        type=percentage,
        metavar="PERCENT",
        help="of operators that NXP's compiler puts on the NPU",
    )
    add("--min-sqnr", type=number(), metavar="DB", help="against float, at every output")

    add = parser.add_argument_group("going on to a board").add_argument
    add(
        "--vendor-compiler",
        metavar="PATH",
        help="auto, or the folder, program or Python of NXP's SDK",
    )
    add(
        "--vendor-timeout",
        type=number(0),
        default=1800,
        metavar="SECONDS",
        help="its time limit (default: 1800)",
    )
    add("--runtime", metavar="DIR", help="our libraries, built for the board, to copy there too")
    add_board_flags(parser)


def run(args: argparse.Namespace) -> object:
    from neutronkit.api.build import build
    from neutronkit.report.build_record import BuildResult
    from neutronkit.report.build_view import all_warnings, next_steps, summary
    from neutronkit.report.console import say, warn

    def show(result: BuildResult) -> None:
        say(*summary(result), "", *next_steps(result))
        warn(all_warnings(result) if args.quiet else ())  # otherwise the summary has them

    stem = os.path.splitext(os.path.basename(os.path.abspath(args.model)))[0]
    args.output = args.output or f"{stem}_build"
    try:
        result = build(
            args.model,
            args.dataset,
            preprocessing=preprocessing_from(args),
            input_shapes=dict(args.input_shapes),
            dimensions=dict(args.dimensions),
            input_values=dict(args.input_values),
            board=board_from(args),
            **{name: getattr(args, name) for name in _PASSED_ON.split()},
        )
    except CheckFailed as failure:
        if isinstance(failure.result, BuildResult):
            show(failure.result)
        raise
    show(result)
    return result
