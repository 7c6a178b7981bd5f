"""tflite-quantizer"""

import argparse
from pathlib import Path

from neutronkit.api.step_options import QuantizeOptions
from neutronkit.cli.parser import add_options, given

DESCRIPTION = "Quantize a float TFLite model. The result is standard TFLite."
EXAMPLE = """
tflite-quantizer --input model.tflite --profile profile.csv --output int8.tflite
tflite-quantizer --input model.tflite --refine --dataset in/ --output int8.tflite
tflite-quantizer --input model.tflite --refine --dataset in/ --min-sqnr 30
tflite-quantizer --input model.tflite --refine --dataset labelled/ --max-drop 1
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    help = "a float, FP16 or hybrid .tflite model"
    parser.add_argument("--input", required=True, metavar="MODEL", help=help)
    add_options(parser, QuantizeOptions)


def run(args: argparse.Namespace) -> object:
    from neutronkit.api.quantize import quantize
    from neutronkit.report.console import say
    from neutronkit.report.quantize_view import show_quantized

    model, arguments = Path(args.input), given(args, QuantizeOptions)
    output = arguments.setdefault("output", model.parent / f"{model.stem}_quantized.tflite")
    result = quantize(args.input, **arguments)
    show_quantized(result, str(output), every_operator=args.verbose)
    if arguments.get("run_after"):
        say("The quantized model ran on a dummy input.")
    return result
