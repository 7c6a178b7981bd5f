"""onnx2quant"""

import argparse
from pathlib import Path

from neutronkit.api.shared_options import InterfaceOptions
from neutronkit.cli.main import call
from neutronkit.cli.parser import Several, add_options, given, no_effect_notes
from neutronkit.errors import NeutronKitError

DESCRIPTION = "Quantize a float ONNX model to QDQ form, which onnx2tflite turns into INT8 TFLite."
EXAMPLE = """
onnx2quant model.onnx -o model_int8.onnx -c 'input;calibration/'
onnx2quant model.onnx -u -m 'x:(1,3,48,192)'
"""

_NO_EFFECT = {
    "--generate-artifacts-after-failed-shape-inference": "the error names each node that fails"
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, either = parser.add_argument, argparse.BooleanOptionalAction
    add("model", help="a float .onnx file")
    add("-o", "--output", metavar="FILE", help="default: the model's name with _quant.onnx, here")
    add(
        "-c",
        "--calibration-dataset-mapping",
        dest="datasets",
        action=Several,
        type=_mapping,
        metavar="'INPUT;DIR'",
        help="an input's name and its folder of .npy samples (once for each input)",
    )
    add(
        "-u",
        "--use-random-calibration-dataset",
        dest="random",
        action="store_true",
        help="calibrate on random data, which only tests the flow",
    )
    add("--per-channel", action=either, default=True, help="a scale for each filter (the default)")
    add_options(parser, InterfaceOptions)
    add(
        "--replace-div-with-mul",
        action=either,
        default=True,
        help="multiply by the reciprocal of a constant divisor (the default)",
    )
    add = parser.add_argument_group("accepted for scripts written for NXP's tool").add_argument
    add(
        "-l",
        "--allow-opset-10-and-lower",
        action=either,
        default=False,
        help="no effect: old opsets are always upgraded",
    )
    for flag, reason in _NO_EFFECT.items():
        add(flag, action=either, default=False, help=f"no effect: {reason}")
    add(
        "--replace-constant-with-static-tensor",
        action=either,
        default=True,
        help="Constant nodes always become initializers",
    )


def _mapping(text: str) -> tuple[str, str]:
    name, _, folder = (part.strip() for part in text.partition(";"))
    if not (name and folder):
        raise argparse.ArgumentTypeError(
            f"needs an input's name and a folder, in quotes, as in 'x;samples/', not {text!r}"
        )
    return name, folder


def run(args: argparse.Namespace) -> object:
    from neutronkit.api.onnx2quant import onnx2quant
    from neutronkit.report.console import byte_size, note, say, warn
    from neutronkit.wording import counted

    if bool(args.datasets) == args.random:
        raise NeutronKitError("give either -c 'INPUT;DIR' for each input, or -u for random data.")
    datasets = dict(args.datasets) if args.datasets else None
    if datasets and len(datasets) < len(args.datasets):
        raise NeutronKitError("-c names an input twice. Put all its samples into one folder.")
    note(no_effect_notes(args, _NO_EFFECT))
    if args.allow_opset_10_and_lower:
        note(["-l has no effect: old opsets are always upgraded."])
    if not args.replace_constant_with_static_tensor:
        note(["--no-replace-constant-with-static-tensor has no effect: constants always fold."])
    output = args.output or f"{Path(args.model).stem}_quant.onnx"
    result = call(
        onnx2quant, args, datasets=datasets, output=output, **given(args, InterfaceOptions)
    )
    note(result.notes)
    say(
        f"Wrote {output}: {counted(result.quantized_tensors, 'quantized tensor')}, calibrated on "
        f"{counted(result.samples, 'sample')}, {byte_size(len(result.model))}."
    )
    if result.verified_against:
        figure = "" if result.sqnr_db is None else f": {result.sqnr_db:.1f} dB at the worst output"
        say(
            f"Compared with the float model in {result.verified_against}, on calibration "
            f"samples{figure}."
        )
    warn(result.warnings)
    return result
