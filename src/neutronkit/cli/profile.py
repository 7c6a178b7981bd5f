"""tflite-profiler"""

import argparse
from pathlib import Path

from neutronkit.api.step_options import ProfileOptions
from neutronkit.cli.parser import add_options, given, one_of

DESCRIPTION = "Run a float TFLite model on samples, and record the range of every tensor."
EXAMPLE = """
tflite-profiler --input model.tflite --dataset in/ --output profile.csv
tflite-profiler --input model.tflite --dataset photos/ --mean 127.5 --std 127.5
tflite-profiler --input model.tflite --use_random_data --random-data-samples 10
"""

_RANDOM_SAMPLES = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--input", required=True, metavar="MODEL", help="a float, FP16 or hybrid .tflite model")
    add("--dataset-source", **one_of("dir"), help="what --dataset is; its form shows that anyway")
    add("--use-random-data", action="store_true", help="noise, which only checks the flow")
    add_options(parser, ProfileOptions)


def run(args: argparse.Namespace) -> object:
    from neutronkit.api.profile import profile
    from neutronkit.errors import NeutronKitError
    from neutronkit.report.console import note
    from neutronkit.report.quantize_view import show_profile

    model, arguments = Path(args.input), given(args, ProfileOptions)
    if bool(arguments.get("dataset")) == args.use_random_data:
        raise NeutronKitError("give either --dataset DIR or --use-random-data.")
    if args.use_random_data:
        arguments = {"random_samples": _RANDOM_SAMPLES} | arguments | {"dataset": None}
    elif arguments.pop("random_samples", None) or {"random_min", "random_max"} & set(arguments):
        note(["the --random-data flags have no effect beside --dataset."])
    output = arguments.setdefault("output", model.parent / f"{model.stem}_profile.csv")
    result = profile(args.input, **arguments)
    show_profile(result, str(output))
    return result
