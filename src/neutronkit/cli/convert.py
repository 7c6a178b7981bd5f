"""onnx2tflite"""

import argparse
from pathlib import Path

from neutronkit.api.shared_options import InterfaceOptions, StateOptions
from neutronkit.cli.main import call
from neutronkit.cli.parser import MANY, add_options, given, no_effect_notes, one_of
from neutronkit.errors import NeutronKitError

DESCRIPTION = (
    "Convert an ONNX, TensorFlow or PyTorch model to TFLite, and check that the two agree."
)
EXAMPLE = """
onnx2tflite -o model.tflite model.onnx
onnx2tflite model.onnx --no-keep-io-format -m 'x:(1,3,224,224)'
onnx2tflite detector.onnx --outputs boxes scores
"""

_NO_EFFECT = {
    "--skip-shape-inference": "shapes always follow from the inputs, node by node",
    "--dont-skip-nodes-with-known-outputs": "nodes with constant results are always folded",
    "--allow-select-ops": "the result has builtin operators only",
    "--generate-artifacts-after-failed-shape-inference": "the error names each node that fails",
    "--accept-resize-rounding-error": "every Resize mode is converted exactly",
    "--duplicate-dequantize-linear": "layers may always share a DequantizeLinear",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, either = parser.add_argument, argparse.BooleanOptionalAction
    add(
        "model",
        nargs="?",
        help="an .onnx, .pt2, .keras or .h5 file, a SavedModel or hub folder, or hf:OWNER/NAME",
    )
    add("-o", "--output", metavar="FILE", help="default: the model's name with .tflite, here")
    add(
        "--keep-io-format",
        "--keep-io-tensors-format",
        action=either,
        default=True,
        help="keep NCHW inputs and outputs (the default), or make them NHWC, which suits the NPU",
    )
    add(
        "--qdq-aware-conversion",
        action=either,
        default=True,
        help="turn QuantizeLinear/DequantizeLinear pairs into integer operators (the default)",
    )
    add_options(parser, InterfaceOptions)
    add_options(parser, StateOptions)
    add("--inputs", **MANY, metavar="TENSOR", help="begin at these tensors")
    add("--verify", action=either, default=True, help="compare with the original (the default)")
    for flag, purpose in {
        "--allow-inputs-stripping": "remove inputs that nothing reads",
        "--guarantee-non-negative-indices": "omit the operator that wraps negative indices",
        "--cast-int64-to-int32": "use int32 for int64, inputs and outputs included",
        "--skip-opset-version-check": "try an opset outside the supported range",
    }.items():
        add(flag, action=either, default=False, help=purpose)

    add = parser.add_argument_group("accepted for scripts written for NXP's tool").add_argument
    add("-i", "--input", metavar="MODEL", help="deprecated: name the model without a flag")
    add("-target", "--target", **one_of("FP32", "INT8"), help="deprecated: the model decides")
    for flag, reason in _NO_EFFECT.items():
        add(flag, action=either, default=False, help=f"no effect: {reason}")


def run(args: argparse.Namespace) -> object:
    from neutronkit.api.convert import convert
    from neutronkit.report.console import note
    from neutronkit.report.convert_view import show_conversion

    model = _model_of(args)
    output = args.output or f"{Path(model).absolute().stem}.tflite"
    note(_flag_notes(args))
    result = call(
        convert,
        args,
        model=model,
        output=output,
        **given(args, InterfaceOptions),
        qdq_aware=args.qdq_aware_conversion,
        strip_unused_inputs=args.allow_inputs_stripping,
        non_negative_indices=args.guarantee_non_negative_indices,
        int64_to_int32=args.cast_int64_to_int32,
        check_opset=not args.skip_opset_version_check,
    )
    show_conversion(result, output)
    return result


def _model_of(args: argparse.Namespace) -> str:
    if args.model and args.input:
        raise NeutronKitError(f"two models are named, {args.model} and {args.input}. Name one.")
    if model := args.model or args.input:
        return str(model)
    for names in (
        getattr(args, "outputs", []),
        args.inputs,
    ):  # a list of tensors swallows a model that follows it
        if len(names) > 1 and names[-1].lower().endswith((".onnx", ".pt2")):
            return str(names.pop())
    raise NeutronKitError("name the model to convert, as in `onnx2tflite model.onnx`.")


def _flag_notes(args: argparse.Namespace) -> list[str]:
    notes = no_effect_notes(args, _NO_EFFECT)
    if args.input:
        notes.append("-i is deprecated: name the model without a flag.")
    if args.target:
        notes.append(
            "-target is deprecated and has no effect: a float model stays float and a quantized "
            "one stays quantized. Quantize with tflite-quantizer or onnx2quant."
        )
    return notes
