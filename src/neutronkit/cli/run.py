"""neutron-runner"""

import argparse

from neutronkit.api.run_options import RunOptions
from neutronkit.cli.board_flags import add_board_flags, board_from
from neutronkit.cli.parser import add_options, given, whole_number

DESCRIPTION = """\
Run a model on samples, and write each sample's raw outputs to <stem>_results_<n>.bin.
Neutron mode executes the microcode through our delegate, on this machine's CPU.
Both modes run CPU operators in TFLite's reference kernels.
With --board, the board runs the samples instead, on its NPU if NXP's compiler made the model."""
EXAMPLE = """
neutron-runner --input npu.tflite --dataset in/ --use-neutron-runtime=true --target imx95
neutron-runner --input npu.tflite --use-random-data --compare int8.tflite
neutron-runner --input net_build/net_vendor.tflite --dataset in/ --board root@imx95evk --compare
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--input", required=True, metavar="MODEL", help="a .tflite model, compiled or not")
    add("--use-random-data", action="store_true", help="run seeded noise instead")
    add("--random-data-samples", type=whole_number(1), default=1, metavar="N", help="default: 1")
    add(
        "--use-neutron-runtime",
        action=argparse.BooleanOptionalAction,
        help="execute the microcode (default: if the model is compiled)",
    )
    add(
        "--compare",
        nargs="?",
        const=True,
        metavar="ORIGINAL",
        help="exit 1 unless the outputs equal this model's (default: the INT8 model beside MODEL)",
    )
    add_options(parser, RunOptions)
    add_board_flags(parser)


def run(args: argparse.Namespace) -> object:
    from neutronkit.api.run import run as run_model
    from neutronkit.errors import CheckFailed
    from neutronkit.report.run_view import blame, show_run
    from neutronkit.runtime.compare import BoardComparison

    flags = given(args, RunOptions)
    flags.setdefault("output", ".")
    result = run_model(
        args.input,
        random_samples=args.random_data_samples if args.use_random_data else None,
        use_neutron_runtime=args.use_neutron_runtime,
        compare=args.compare,
        keep_outputs=False,
        board=board_from(args),
        **flags,
    )
    show_run(result)
    found = result.comparison
    original = "its INT8 model" if args.compare is True else args.compare
    if isinstance(found, BoardComparison):
        if not found.within_rounding:
            where = f"on {found.differing_samples} of {found.samples} samples"
            raise CheckFailed(
                f"on {result.host}, {args.input} differs from {original} by more than rounding, "
                f"{where if found.differing_samples else 'in a layer alone'}. {blame(found)}",
                result,
            )
    elif found and not found.bit_exact:
        layer = f" The first layer is '{found.first_layer.name}'." if found.first_layer else ""
        raise CheckFailed(
            f"{args.input} differs from {original} on {found.differing_samples} of "
            f"{found.samples} samples.{layer} Check that it was compiled from that model, and "
            "not for TFLite 2.19's rounding, which differs from LiteRT's.",
            result,
        )
    return result
