"""neutronkit predict"""

import argparse

from neutronkit.cli.parser import add_options, given, number
from neutronkit.preprocessing import Preprocessing

DESCRIPTION = """\
Run a float, INT8 or compiled model from `neutronkit build` on photos, and say what it finds.
The model states its own preprocessing and class names. Flags for those replace them."""
EXAMPLE = """
neutronkit predict yolov8n_build/yolov8n_int8.tflite street.jpg --output seen/
neutronkit predict model_int8.tflite photos/ --confidence 0.5 --json found.json
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, share = parser.add_argument, number(0, 1)
    add("model", metavar="MODEL", help="a .tflite file")
    add("inputs", nargs="+", metavar="INPUT", help="a photo, or a folder of photos")
    add("--confidence", type=share, default=0.25, help="a detection's least score (default: 0.25)")
    add("--iou", type=share, default=0.45, help="the most that boxes overlap (default: 0.45)")
    add("--output", metavar="DIR", help="write the photos with the results drawn")
    add("--labels", metavar="FILE", help="class names in the model's order, one a line")
    add_options(parser, Preprocessing)


def run(args: argparse.Namespace) -> object:
    from neutronkit.api.predict import predict
    from neutronkit.report.predict_view import show_predictions

    result = predict(
        args.model,
        args.inputs,
        confidence=args.confidence,
        iou=args.iou,
        output=args.output,
        labels=args.labels,
        preprocessing=Preprocessing(**given(args, Preprocessing)),
    )
    show_predictions(result, every_object=args.verbose or len(result.images) == 1)
    return result
