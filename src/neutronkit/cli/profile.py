"""tflite-profiler"""

import argparse
from pathlib import Path

from neutronkit.cli.dataset_flags import (
    DATASET_HELP,
    add_image_flags,
    add_labels_flag,
    preprocessing_from,
)
from neutronkit.cli.parser import number, one_of, whole_number
from neutronkit.cli.state_flag import add_state_flag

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
    add("-o", "--output", metavar="CSV", help="default: <stem>_profile.csv, beside the model")
    add("--dataset", metavar="DIR", help=DATASET_HELP)
    add("--dataset-source", **one_of("dir"), help="what --dataset is; its form shows that anyway")
    add("--histogram-num-bins", type=whole_number(), metavar="N", help="default: 512")
    add("--use-random-data", action="store_true", help="noise, which only checks the flow")
    add("--random-data-samples", type=whole_number(1), metavar="N", help="default: 10")
    add("--random-data-min", type=number(), metavar="X", help="default: -1")
    add("--random-data-max", type=number(), metavar="X", help="default: 1")
    add_labels_flag(parser)
    add_state_flag(parser)
    add_image_flags(parser)


def run(args: argparse.Namespace) -> object:
    from neutronkit.api.profile import profile
    from neutronkit.errors import NeutronKitError
    from neutronkit.quantizer.calibrate.profiler import DEFAULT_BINS
    from neutronkit.report.console import note
    from neutronkit.report.quantize_view import show_profile

    if bool(args.dataset) == args.use_random_data:
        raise NeutronKitError("give either --dataset DIR or --use-random-data.")
    random_flags = (args.random_data_samples, args.random_data_min, args.random_data_max)
    if args.dataset and any(value is not None for value in random_flags):
        note(["the --random-data flags have no effect beside --dataset."])
    model = Path(args.input)
    output = args.output or model.parent / f"{model.stem}_profile.csv"
    result = profile(
        args.input,
        args.dataset or None,
        output=output,
        preprocessing=preprocessing_from(args),
        labels=args.labels,
        states=args.states,
        random_samples=None if args.dataset else args.random_data_samples or _RANDOM_SAMPLES,
        random_min=args.random_data_min,
        random_max=args.random_data_max,
        histogram_bins=DEFAULT_BINS if args.histogram_num_bins is None else args.histogram_num_bins,
    )
    show_profile(result, str(output))
    return result
