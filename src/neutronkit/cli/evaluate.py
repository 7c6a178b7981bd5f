"""neutronkit evaluate"""

import argparse

from neutronkit.api.step_options import EvaluateOptions
from neutronkit.cli.parser import add_options, given

DESCRIPTION = """\
Judge a model against its original: a verdict, the task's metric, and the layers that lose most.
Either may be a TFLite model, a compiled one, or one that `neutronkit convert` takes."""
EXAMPLE = """
neutronkit evaluate float.tflite int8.tflite --dataset held_out/
neutronkit evaluate model.onnx npu.tflite --dataset labelled.npz --min-sqnr 25
neutronkit evaluate yolov8n.onnx yolov8n_int8.tflite --dataset coco128.yaml --max-drop 1
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("models", nargs="*", metavar="MODEL", help="the reference, then the model to judge")
    add("--reference", metavar="MODEL", help="the former, as a flag")
    add("--input", "--model", metavar="MODEL", help="the latter, as a flag")
    add_options(parser, EvaluateOptions)


def run(args: argparse.Namespace) -> object:
    from neutronkit.api.evaluate import evaluate
    from neutronkit.errors import CheckFailed, NeutronKitError
    from neutronkit.evaluation.results import EvaluateResult
    from neutronkit.report.evaluate_view import show_evaluation

    models = [model for model in (args.reference, *args.models, args.input) if model]
    if len(models) != 2:
        raise NeutronKitError("name two models: the reference, then the one to judge.")
    try:
        result = evaluate(models[0], models[1], **given(args, EvaluateOptions))
    except CheckFailed as failure:
        if isinstance(failure.result, EvaluateResult):
            show_evaluation(failure.result, every_layer=args.verbose)
        raise
    show_evaluation(result, every_layer=args.verbose)
    return result
