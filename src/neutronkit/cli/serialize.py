"""neutronkit serialize"""

import argparse
import re

from neutronkit.cli.parser import add_options, given
from neutronkit.preprocessing import Preprocessing

DESCRIPTION = "Turn images into raw float32 .bin samples, as NXP's tools and boards read them."
EXAMPLE = """
neutronkit serialize photos/ --output in/ --model model.tflite --mean 127.5 --std 127.5
neutronkit serialize cat.jpg --output in/ --size 320x240 --color bgr --layout nchw
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("images", nargs="?", help="an image, or a folder of them")
    parser.add_argument("--input", "--dataset", metavar="IMAGES", help="the same, as a flag")
    parser.add_argument("-o", "--output", required=True, metavar="DIR", help="the folder to fill")
    parser.add_argument("--model", help="a .tflite model whose input gives the size and layout")
    parser.add_argument("--size", type=_size, metavar="WxH", help="or the size itself")
    parser.add_argument(
        "--as-input-type", action="store_true", help="write the model's input type, not float32"
    )
    add_options(parser, Preprocessing)


def _size(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)(?:[xX,](\d+))?", text)
    if not match:
        raise argparse.ArgumentTypeError(f"needs a size such as 224 or 320x240, not {text!r}")
    return int(match[1]), int(match[2] or match[1])


def run(args: argparse.Namespace) -> object:
    from neutronkit.api.serialize import serialize
    from neutronkit.errors import NeutronKitError
    from neutronkit.report.console import note, say, warn
    from neutronkit.wording import counted

    if bool(args.images) == bool(args.input):
        raise NeutronKitError("name one image or one folder of images.")
    result = serialize(
        args.images or args.input,
        args.output,
        model=args.model,
        size=args.size,
        preprocessing=Preprocessing(**given(args, Preprocessing)),
        as_input_type=args.as_input_type,
    )
    note(result.notes)
    say(
        f"Wrote {counted(len(result.files), 'sample')} to {args.output}: "
        f"{result.type}{list(result.shape)}, from {result.min:g} to {result.max:g}."
    )
    warn(result.warnings)
    return result
