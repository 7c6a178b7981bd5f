"""The flags that say how images become samples, for every command that takes a data set."""

import argparse
from typing import TYPE_CHECKING, Any

from neutronkit.cli.parser import number, one_of

if TYPE_CHECKING:
    from neutronkit.datasets import Preprocessing

DATASET_HELP = (
    "a folder or file of images, arrays, audio or video; a CSV table; a list of files; "
    "an Ultralytics YAML, a COCO JSON or a Pascal VOC folder"
)


def add_image_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("images, which become (p - mean) / std")
    values: dict[str, Any] = {"type": _numbers, "nargs": "+", "metavar": "N"}
    group.add_argument("--mean", **values, help="one value, or one per channel (default: 0)")
    group.add_argument(
        "--std", **values, help="likewise (default: 255); if below 1, both apply to p / 255"
    )
    group.add_argument(
        "--color",
        **one_of("rgb", "bgr", "grey", "gray"),
        help="the model's channel order (default: rgb, or grey for one channel)",
    )
    group.add_argument(
        "--layout", **one_of("nhwc", "nchw"), help="default: read from the input's shape"
    )
    group.add_argument(
        "--resize",
        **one_of("stretch", "crop", "letterbox"),
        help="how to fit another aspect ratio (default: stretch)",
    )
    group.add_argument(
        "--crop",
        type=number(0, 1),
        metavar="SHARE",
        help="keep this central share of each side first, such as 0.875 (default: 1)",
    )
    group.add_argument(
        "--pad-value",
        type=int,
        metavar="N",
        help="the pixel value of a letterbox's bars, 0 to 255 (default: 0)",
    )
    parser.add_argument(
        "--sample-rate", type=int, metavar="HZ", help="resample audio to this (default: as it is)"
    )


def add_labels_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--labels", metavar="FILE", help="class names in the model's order, one a line"
    )


def preprocessing_from(args: argparse.Namespace) -> "Preprocessing":
    from neutronkit.datasets import Preprocessing

    names = ("mean", "std", "layout", "resize", "crop", "pad_value", "sample_rate")
    given = {name: getattr(args, name) for name in names}
    given["color"] = "grey" if args.color == "gray" else args.color
    for name in ("mean", "std"):
        given[name] = given[name] and tuple(value for word in given[name] for value in word)
    return Preprocessing(**{name: value for name, value in given.items() if value is not None})


def _numbers(text: str) -> list[float]:
    return [number()(part) for part in text.strip("[](), ").split(",")]
