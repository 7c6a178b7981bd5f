"""The command line."""

from __future__ import annotations

import argparse
from pathlib import Path

from neutronkit.tasks.app.inference import DELEGATE
from neutronkit.tasks.portable.detector import Thresholds


def parse_arguments(description: str | None) -> argparse.Namespace:
    parser = common_flags(description)
    add = parser.add_argument
    add("inputs", nargs="+", metavar="INPUT", help="a file, a folder, `camera` or a pipeline")
    add("--then", type=Path, metavar="MODEL", help="an app or INT8 model for each detection's crop")
    add("--output", type=Path, metavar="DIR", help="write drawn pictures, or cleaned sound")
    add("--show", action="store_true", help="show pictures in a window, until q is pressed")
    return parser.parse_args()


def common_flags(description: str | None) -> argparse.ArgumentParser:
    """Those of app.py and of nnstreamer.py."""
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=description, formatter_class=layout)
    add, usual = parser.add_argument, Thresholds()
    add("--confidence", type=share, help="the least score (0.25, or the family's own)")
    add("--iou", type=share, default=usual.iou, help="the most that boxes overlap (%(default)s)")
    add("--json", type=Path, metavar="FILE", help="write the results as JSON")
    add("--frames", type=count, metavar="N", help="stop a video or a camera after so many")
    add("--delegate", default=DELEGATE, metavar="FILE", help="NXP's (%(default)s)")
    add("--cpu", action="store_true", help="do not try the NPU")
    return parser


def share(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError(f"needs a number from 0 to 1, not {text}")
    return float(text)


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"needs a whole number from 1 up, not {text}")
    return int(text)
