"""neutronkit build"""

import argparse
from typing import Any

from neutronkit.api.recipe import Recipe
from neutronkit.cli.board_flags import add_board_flags, board_from
from neutronkit.cli.parser import add_options, given
from neutronkit.errors import CheckFailed
from neutronkit.options import options_of

DESCRIPTION = """\
Convert, quantize, judge, compile and verify a model, from whichever step it needs.
The output folder gets a standard INT8 model for NXP's compiler, our compiled model and a report."""
EXAMPLE = """
neutronkit build yolov8n.onnx --dataset coco128.yaml --task detect --max-drop 1
neutronkit build model.onnx --dataset photos/ --mean 127.5 --std 127.5 --min-sqnr 20
neutronkit build model_build/recipe.toml --max-drop 1
neutronkit build model_int8.tflite --vendor-compiler auto --board root@imx95
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help=next(options_of(Recipe)).help)
    add_options(parser, Recipe)
    add_board_flags(parser)


def run(args: argparse.Namespace) -> object:
    from neutronkit.api.build import build
    from neutronkit.report.build_record import BuildResult
    from neutronkit.report.build_view import all_warnings, next_steps, summary
    from neutronkit.report.console import say, warn

    def show(result: BuildResult) -> None:
        say(*summary(result, every_note=args.verbose), "", *next_steps(result))
        warn(all_warnings(result) if args.quiet else ())  # otherwise the summary has them

    arguments: dict[str, Any] = given(args, Recipe) | {
        "model": args.model,
        "board": board_from(args),
    }
    recipe = Recipe.from_arguments(arguments)
    args.output = arguments["output"] = recipe.output or f"{recipe.stem}_build"
    try:
        result = build(**arguments)
    except CheckFailed as failure:
        if isinstance(failure.result, BuildResult):
            show(failure.result)
        raise
    show(result)
    return result
