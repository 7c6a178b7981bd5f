"""tflite-quantizer"""

import argparse
from pathlib import Path
from typing import Any

from neutronkit.cli.dataset_flags import (
    DATASET_HELP,
    add_image_flags,
    add_labels_flag,
    preprocessing_from,
)
from neutronkit.cli.parser import MANY, number, one_of
from neutronkit.cli.state_flag import add_state_flag
from neutronkit.cli.task_flags import add_task_flags

DESCRIPTION = "Quantize a float TFLite model. The result is standard TFLite."
EXAMPLE = """
tflite-quantizer --input model.tflite --profile profile.csv --output int8.tflite
tflite-quantizer --input model.tflite --refine --dataset in/ --output int8.tflite
tflite-quantizer --input model.tflite --refine --dataset in/ --min-sqnr 30
tflite-quantizer --input model.tflite --refine --dataset labelled/ --max-drop 1
"""

_SCHEMAS = one_of("Symmetric", "Asymmetric")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--input", required=True, metavar="MODEL", help="a float, FP16 or hybrid .tflite model")
    add("--profile", **MANY, metavar="CSV", help="from tflite-profiler; several are merged")
    add(
        "-o", "--output", metavar="MODEL", help="default: <stem>_quantized.tflite, beside the input"
    )
    add("--run-after-quantize", action="store_true", help="run the result on a dummy input")
    _add_number_flags(parser)
    add = parser.add_argument_group("accuracy").add_argument
    add("--refine", action="store_true", help="fit the model to --dataset, in the same format")
    add(
        "--rewrite-transformers",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="with --dataset, rewrite a transformer so that it survives INT8 (default: on)",
    )
    add("--min-sqnr", type=number(), metavar="DB", help="widen a few layers to meet it")
    add("--dataset", metavar="DIR", help=f"{DATASET_HELP}; profiled if there is no --profile")
    add("--target", default="imx95", help="the chip that prices wider layers (default: imx95)")
    add(
        "--quantize-operator-types-except",
        **MANY,
        metavar="TYPES",
        help="types that stay float, such as ADD,layernorm",
    )
    add("--keep-float", **MANY, metavar="NAME", help="operators that stay float, by output name")
    add_task_flags(parser)
    add_labels_flag(parser)
    add_state_flag(parser)
    add_image_flags(parser)


def _add_number_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("numbers; a flag that is left out suits the variable type")

    def add(name: str, text: str, **details: Any) -> None:
        group.add_argument(
            f"--quantization-{name}", dest=name.replace("-", "_"), help=text, **details
        )

    types = ("INT8", "UINT8", "INT16")
    add("variable-type", "of activations (default: INT8)", **one_of(*types), default="INT8")
    add("variable-schema", "default: Asymmetric", **_SCHEMAS)
    add("constant-type", "of weights (default: INT8)", **one_of(*types))
    add("constant-type-bias", "INT32 (the default) or INT64", metavar="TYPE")
    add("constant-granularity", "per channel (the default) or per tensor", **one_of("PCQ", "PTQ"))
    add("constant-schema", "default: Symmetric", **_SCHEMAS)
    methods = one_of("MinMax", "Percentile", "MSE")
    add("calibration-method", "default: MinMax", **methods, default="MinMax")
    add("percentile-val", "for Percentile (default: 99.99)", type=number(), metavar="PERCENT")
    ports = one_of(*types, "FLOAT32")
    group.add_argument("--input-type", **ports, help="default: the variable type")
    group.add_argument("--output-type", **ports, help="likewise")


def run(args: argparse.Namespace) -> object:
    from neutronkit.api.quantize import quantize
    from neutronkit.quantizer.options import DEFAULT_PERCENTILE
    from neutronkit.report.console import note, say
    from neutronkit.report.quantize_view import show_quantized

    if args.percentile_val is not None and args.calibration_method != "Percentile":
        note(["--quantization-percentile-val needs --quantization-calibration-method Percentile."])
    uses_percentile = args.percentile_val is not None and args.calibration_method == "Percentile"
    model = Path(args.input)
    output = args.output or model.parent / f"{model.stem}_quantized.tflite"
    result = quantize(
        args.input,
        args.profile,
        output=output,
        dataset=args.dataset,
        preprocessing=preprocessing_from(args),
        refine=args.refine,
        rewrite_transformers=args.rewrite_transformers,
        min_sqnr=args.min_sqnr,
        target=args.target,
        variable_type=args.variable_type,
        variable_schema=args.variable_schema,
        constant_type=args.constant_type,
        bias_type=args.constant_type_bias,
        constant_granularity=args.constant_granularity,
        constant_schema=args.constant_schema,
        calibration_method=args.calibration_method,
        percentile=args.percentile_val if uses_percentile else DEFAULT_PERCENTILE,
        except_types=args.quantize_operator_types_except,
        keep_float=args.keep_float,
        input_type=args.input_type,
        output_type=args.output_type,
        run_after=args.run_after_quantize,
        task=args.task,
        max_drop=args.max_drop,
        labels=args.labels,
        states=args.states,
    )
    show_quantized(result, str(output), every_operator=args.verbose)
    if args.run_after_quantize:
        say("The quantized model ran on a dummy input.")
    return result
