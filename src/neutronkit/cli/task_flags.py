"""The flags that say how a model is judged, for `build`, `evaluate` and `tflite-quantizer`."""

import argparse

from neutronkit.cli.parser import number, one_of


def add_task_flags(parser: argparse.ArgumentParser, task_help: str = "") -> None:
    parser.add_argument(
        "--task",
        **one_of("classify", "detect", "segment", "pose", "embed", "none"),
        help=task_help or "what the model does, which sets the metric (default: recognised)",
    )
    parser.add_argument(
        "--max-drop",
        type=number(0),
        metavar="POINTS",
        help="the most that the task's metric may fall; without labels, the float model's "
        "answers stand in for them",
    )
