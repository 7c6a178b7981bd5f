"""benchmark_model"""

import argparse

from neutronkit.cli.board_flags import add_board_flags, board_from
from neutronkit.cli.parser import add_options, given, one_of, whole_number
from neutronkit.runtime.benchmark_settings import Settings

DESCRIPTION = """\
Time a model, with the flags of TFLite's benchmark_model.
With --board, copy the model there and run the board's own benchmark_model."""
EXAMPLE = """
benchmark_model --graph=npu.tflite --enable_op_profiling=true --num_threads=2
benchmark_model --graph=npu.tflite --board root@imx95evk
"""

# TFLite's other flags, which go to a board's tool as they are.
_BOARD_SWITCHES = (
    "allow_dynamic_profiling_buffer_increase",
    "allow_fp16",
    "disable_delegate_clustering",
    "enable_builtin_cast_constant_cache",
    "print_postinvoke_state",
    "print_preinvoke_state",
    "release_dynamic_tensors",
    "report_peak_memory_footprint",
    "use_caching",
    "use_gpu",
    "use_nnapi",
    "xnnpack_force_fp16",
)
_BOARD_NUMBERS = (
    "max_delegated_partitions",
    "max_profiling_buffer_entries",
    "memory_footprint_check_interval_ms",
    "min_nodes_per_partition",
    "optimize_memory_for_large_tensors",
)
_BOARD_WORDS = ("benchmark_name", "output_prefix", "signature_to_run_for")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--graph", required=True, metavar="MODEL", help="a .tflite model on this machine")
    add("--num_threads", type=whole_number(-1), default=1, metavar="N", help="default: 1")
    add_options(parser, Settings)
    add("--op_profiling_output_mode", **one_of("stdout", "csv"), help="csv needs that file")
    add_board_flags(parser)

    add = parser.add_argument_group("passed on to the board's own tool").add_argument
    for name in _BOARD_SWITCHES:
        add(f"--{name}", action="store_true", default=None, help="as in TFLite")
    for name in _BOARD_NUMBERS:
        add(f"--{name}", type=whole_number(), metavar="N", help="as in TFLite")
    for name in _BOARD_WORDS:
        add(f"--{name}", metavar="TEXT", help="as in TFLite")


def run(args: argparse.Namespace) -> object:
    from pathlib import Path

    from neutronkit.api.benchmark import benchmark, write_trace
    from neutronkit.errors import NeutronKitError
    from neutronkit.report.benchmark_view import show_benchmark

    flags = given(args, Settings)
    if args.op_profiling_output_mode == "csv" and not flags.get("profiling_output_csv_file"):
        raise NeutronKitError("--op_profiling_output_mode=csv needs --op_profiling_output_file.")
    names = (*_BOARD_SWITCHES, *_BOARD_NUMBERS, *_BOARD_WORDS)
    for_board = {name: value for name in names if (value := getattr(args, name)) is not None}
    flags["num_threads"] = max(args.num_threads, 1)  # TFLite takes 0 and -1 for its default
    result = benchmark(args.graph, board=board_from(args), board_flags=for_board, **flags)
    if "trace" not in flags:
        result = write_trace(result, f"{Path(args.graph).stem}_trace.json")
    # What such a flag makes the board's tool print is only in its log.
    show_benchmark(result, flags.get("enable_op_profiling", False), args.verbose or bool(for_board))
    return result
