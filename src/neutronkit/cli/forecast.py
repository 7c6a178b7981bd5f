"""neutronkit forecast"""

import argparse

from neutronkit.api.step_options import ForecastOptions
from neutronkit.cli.parser import add_options, given

DESCRIPTION = """\
Compare models by what NXP's compiler is expected to make of them: graphs, latency and memory.
It needs no samples, so the models need not be trained yet. Every figure is an estimate."""
EXAMPLE = """
neutronkit forecast yolov8n.onnx yolo11n.onnx
neutronkit forecast small.keras large.keras --target mcxn94x
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("models", nargs="+", metavar="MODEL", help="any that `build` takes")
    add_options(parser, ForecastOptions)


def run(args: argparse.Namespace) -> object:
    from neutronkit.api.forecast import forecast
    from neutronkit.report.forecast_view import show_forecasts

    result = forecast(args.models, **given(args, ForecastOptions))
    show_forecasts(result, every_layer=args.verbose)
    return result
