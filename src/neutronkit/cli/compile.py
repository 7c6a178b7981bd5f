"""neutron-compiler"""

import argparse
import os

from neutronkit.cli.main import call
from neutronkit.cli.parser import MANY, no_effect_notes, number, one_of, percentage, whole_number
from neutronkit.errors import CheckFailed, NeutronKitError

DESCRIPTION = """\
Compile a quantized TFLite model for a Neutron NPU, and say why any operator stays on the CPU.
The output holds neutronkit's microcode, which neutronkit's delegate runs and NXP's does not."""
EXAMPLE = """
neutron-compiler --input model_int8.tflite --output model_npu.tflite --target imx95
neutron-compiler --input model_int8.tflite --target imx95 --sdk-version 3.0.0 --report npu.html
"""

_SWITCHES = {
    "--keep-graphs": "record where each layer's result lies, for neutron-runner --compare",
    "--use-profiling": "make neutron-runner record each kernel",
    "--use-profiling-tick-trace": "make neutron-runner record each tick too",
    "--run-after-import": "run the input model on a random sample",
    "--run-after-generate": "run the compiled model on a random sample, and compare",
    "--dump-statistics-file": "write each graph's layers and ticks beside the output",
    "--dump-header-file-input": "write the input model as a C header beside the output",
    "--dump-header-file-output": "write the compiled model as a C header beside the output",
}
_NO_EFFECT = {
    "--force-determinism": "the same input always gives the same bytes",
    "--use-sequencer": "every graph is one program already",
    "--fetch-constants-to-sram": "Neutron-C programs read their weights where they lie",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-i", "--input", metavar="MODEL", help="the quantized .tflite model")
    add("-o", "--output", metavar="MODEL", help="default: the input's name with _compiled")
    add("--target", default="mcxn94x", help="a chip, or a TOML file (default: mcxn94x)")
    add("--report", metavar="FILE.html", help="also write a report that opens in a browser")
    add("--dump-statistics", action="store_true", help="print each graph's statistics")

    add = parser.add_argument_group("what maps to the NPU").add_argument
    add("--include-operator-types", **MANY, metavar="TYPES", help="only these, such as CONV_2D,ADD")
    add("--exclude-operator-types", **MANY, metavar="TYPES", help="all but these")
    add(
        "--min-num-ops-per-graph",
        type=whole_number(),
        default=1,
        metavar="N",
        help="leave smaller graphs on the CPU",
    )
    add("--sdk-version", metavar="X.Y.Z", help="apply the limits of this version of NXP's SDK")
    add(
        "--min-offload",
        type=percentage,
        metavar="PERCENT",
        help="exit with 1 if a smaller share of the operators maps",
    )

    add = parser.add_argument_group("code generation").add_argument
    add(
        "--optimization-level",
        **one_of("OFast", "OOpt"),
        default="OFast",
        help="OOpt improves on OFast's schedule with a solver (default: OFast)",
    )
    add("--effort", type=number(0), help="OOpt's budget, in the solver's deterministic seconds")
    add(
        "--reference",
        **one_of("litert", "tflite-2.19"),
        default="litert",
        help="whose rounding to match where they differ; boards have 2.19 (default: litert)",
    )

    add = parser.add_argument_group("checks and further files").add_argument
    for flag, text in _SWITCHES.items():
        add(flag, action="store_true", help=text)

    add = parser.add_argument_group("listings").add_argument
    add("--show-targets", action="store_true", help="list the chips; --verbose adds the sources")
    add("--show-operator-types", action="store_true", help="list the operators and their rules")
    add("--show-kernel-kinds", action="store_true", help="list the microcode's kernels")

    add = parser.add_argument_group("accepted for NXP's scripts, with no effect").add_argument
    for flag, why in _NO_EFFECT.items():
        add(flag, action="store_true", help=why)


def run(args: argparse.Namespace) -> object:
    if args.show_targets or args.show_operator_types or args.show_kernel_kinds:
        listings = _show_listings(args)
        if args.input is None:
            return listings
    if args.input is None:
        raise NeutronKitError("--input is needed: the quantized .tflite model to compile.")

    from neutronkit.api.compile import compile
    from neutronkit.compiler.result import CompileResult
    from neutronkit.files import check_outputs
    from neutronkit.report.compile_view import show_compilation
    from neutronkit.report.console import note

    output = args.output or _default_output(args)
    check_outputs([output, args.json], [])
    note(no_effect_notes(args, _NO_EFFECT))
    try:
        result = call(compile, args, model=args.input, output=output)
    except CheckFailed as failure:
        if isinstance(failure.result, CompileResult):
            show_compilation(failure.result, args.dump_statistics, args.verbose)
        raise
    show_compilation(result, args.dump_statistics, args.verbose)
    return result


def _default_output(args: argparse.Namespace) -> str:
    suffix = "_converted" if args.invoked_as == "neutron-converter" else "_compiled"
    return f"{os.path.splitext(args.input)[0]}{suffix}.tflite"


def _show_listings(args: argparse.Namespace) -> dict[str, object]:
    from neutronkit.report import listings
    from neutronkit.report.console import say
    from neutronkit.targets import load_target, target_names
    from neutronkit.targets.rules import rule_book

    target = load_target(args.target)
    shown: dict[str, object] = {}
    if args.show_targets:
        targets = [load_target(name) for name in target_names()]
        say(*listings.target_lines(targets, args.verbose))
        shown["targets"] = targets
    if args.show_operator_types:
        book = rule_book(target, args.sdk_version)
        say(*listings.operator_type_lines(book))
        shown["operator_types"] = {kind: book.texts(kind) for kind in sorted(book.kinds)}
    if args.show_kernel_kinds:
        kernels = listings.kernel_kinds()
        say(*listings.kernel_kind_lines(kernels, target))
        shown["kernel_kinds"] = kernels
    return shown
