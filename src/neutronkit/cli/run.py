"""neutron-runner"""

import argparse

from neutronkit.api.shared_options import DATASET_HELP
from neutronkit.cli.board_flags import add_board_flags, board_from
from neutronkit.cli.main import call
from neutronkit.cli.parser import add_options, given, number, whole_number
from neutronkit.preprocessing import Preprocessing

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
    add("--dataset", help=DATASET_HELP)
    add("--use-random-data", action="store_true", help="run seeded noise instead")
    add("--random-data-samples", type=whole_number(1), default=1, metavar="N", help="default: 1")
    add(
        "--use-neutron-runtime",
        action=argparse.BooleanOptionalAction,
        help="execute the microcode (default: if the model is compiled)",
    )
    add("--target", help="refuse a model that was compiled for another target")
    add(
        "--output-results",
        default=".",
        metavar="PATH",
        help="one file for all the results, or a folder for them (default: the current one)",
    )
    add(
        "--compare",
        nargs="?",
        const=True,
        metavar="ORIGINAL",
        help="exit 1 unless the outputs equal this model's (default: the INT8 model beside MODEL)",
    )
    add("--reset-state", action="store_true", help="clear an LSTM's state before each sample")
    add("--num-threads", type=whole_number(1), default=1, metavar="N", help="for the NPU graphs")
    add("--trace", metavar="FILE", help="time every job, and write a trace for Perfetto")
    add("--labels", metavar="FILE", help="class names in the model's order, one a line")
    add_options(parser, Preprocessing)
    add_board_flags(parser)
    add = parser.add_argument_group("checking a board's answers").add_argument
    add(
        "--vendor-compiler",
        metavar="PATH",
        help="NXP's compiler, or auto: to find a wrong layer inside an NPU graph",
    )
    add(
        "--tolerance",
        type=number(0),
        metavar="STEPS",
        help="the most an output may differ (default: twice what rounding does to this model)",
    )
    add("--each-layer", action="store_true", help="also check every layer alone, for small faults")
    add("--external-delegate-path", metavar="LIBRARY", help="default: the one that fits the model")


def run(args: argparse.Namespace) -> object:
    from neutronkit.api.run import run as run_model
    from neutronkit.errors import CheckFailed
    from neutronkit.report.run_view import blame, show_run
    from neutronkit.runtime.compare import BoardComparison

    result = call(
        run_model,
        args,
        model=args.input,
        output=args.output_results,
        keep_outputs=False,
        random_samples=args.random_data_samples if args.use_random_data else None,
        preprocessing=Preprocessing(**given(args, Preprocessing)),
        board=board_from(args),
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
