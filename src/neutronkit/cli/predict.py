"""neutronkit predict"""

import argparse

from neutronkit.cli.parser import add_options, given, number
from neutronkit.preprocessing import Preprocessing

DESCRIPTION = """\
Run a float, INT8 or compiled model from `neutronkit build` on photos, video, sound, text or
readings, and say what it finds. The model states its own preprocessing and class names.
Flags for those replace them."""
EXAMPLE = """
neutronkit predict yolov8n_build/yolov8n_int8.tflite street.jpg --output seen/
neutronkit predict model_int8.tflite photos/ --confidence 0.5 --json found.json
neutronkit predict faces_int8.tflite team.jpg --then embedder_int8.tflite --json faces.json
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, share = parser.add_argument, number(0, 1)
    add("model", metavar="MODEL", help="a .tflite file")
    add("inputs", nargs="+", metavar="INPUT", help="a file or a folder")
    add("--then", metavar="MODEL", help="run this model on each detection's crop")
    add(
        "--confidence",
        type=share,
        help="a detection's least score (default: 0.25, or its family's own)",
    )
    add("--iou", type=share, default=0.45, help="the most that boxes overlap (default: 0.45)")
    add("--output", metavar="DIR", help="write pictures with the results drawn, or cleaned sound")
    add("--labels", metavar="FILE", help="class names in the model's order, one a line")
    add("--decoder", metavar="FILE.py", help="the one that the model was built with")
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
        decoder=args.decoder,
        then=args.then,
        preprocessing=Preprocessing(**given(args, Preprocessing)),
        keep="json" if args.json or args.verbose else "descriptions",
    )
    show_predictions(result, every_object=args.verbose or len(result.descriptions) == 1)
    return result
