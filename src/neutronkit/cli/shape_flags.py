"""The flags that fix a model's open axes, and inputs that never change."""

import argparse
import re

from neutronkit.cli.parser import Several


def add_shape_flags(parser: argparse.ArgumentParser) -> None:
    """`dict(args.dimensions)` and `dict(args.input_shapes)` are then the API's arguments."""
    parser.add_argument(
        "-s",
        "--symbolic-dimension-into-static",
        dest="dimensions",
        action=Several,
        default=[],
        type=_dimension,
        metavar="NAME:SIZE",
        help="give a symbolic dimension a size, as in batch:1 (repeatable)",
    )
    parser.add_argument(
        "-m",
        "--set-input-shape",
        dest="input_shapes",
        action=Several,
        default=[],
        type=_input_shape,
        metavar="NAME:(SHAPE)",
        help="give an input its shape in the model's own axis order, as in 'x:(1,3,224,224)' "
        "(repeatable)",
    )


def add_input_value_flag(parser: argparse.ArgumentParser) -> None:
    """`dict(args.input_values)` is then the API's argument."""
    parser.add_argument(
        "--set-input-value",
        dest="input_values",
        action=Several,
        default=[],
        type=_input_value,
        metavar="NAME:VALUE",
        help="make an input a constant, as in rate:16000 or size:480,640 (repeatable)",
    )


def _input_value(text: str) -> tuple[str, list[float]]:
    name, _, numbers = text.rpartition(":")
    try:
        if name:
            return name, [_number(word) for word in numbers.strip("()[], ").split(",")]
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(
        f"needs a name and numbers, as in rate:16000 or size:480,640, not {text!r}"
    )


def _number(word: str) -> float:
    word = word.strip().lower()
    if word in ("true", "false"):
        return word == "true"
    return int(word) if word.lstrip("+-").isdigit() else float(word)


def _dimension(text: str) -> tuple[str, int]:
    match = re.fullmatch(r"(.+)[:=]\s*(\d+)", text)
    if not match:
        raise argparse.ArgumentTypeError(f"needs a name and a size, as in batch:1, not {text!r}")
    return match[1], int(match[2])


def _input_shape(text: str) -> tuple[str, list[int]]:
    name, _, shape = text.rpartition(":")  # names such as "input:0" have colons of their own
    if not (name and shape and re.fullmatch(r"[(\[]?[\d\s,x]*[)\]]?", shape.strip())):
        raise argparse.ArgumentTypeError(
            f"needs a name and a shape, as in 'x:(1,3,224,224)', not {text!r}"
        )
    return name, [int(size) for size in re.findall(r"\d+", shape)]
