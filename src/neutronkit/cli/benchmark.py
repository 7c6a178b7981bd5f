"""benchmark_model"""

import argparse

from neutronkit.cli.board_flags import add_board_flags, board_from
from neutronkit.cli.main import call
from neutronkit.cli.parser import number, one_of, whole_number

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
    add(
        "--external_delegate_path",
        metavar="LIBRARY",
        help="default: the one that fits the model; with --board, a path on the board",
    )
    add("--external_delegate_options", default="", metavar="K:V;K:V", help="for that delegate")
    add("--require_full_delegation", action="store_true", help="exit 1 unless it is one NPU graph")
    add("--enable_op_profiling", action="store_true", help="print the summary by node type")
    add("--num_threads", type=whole_number(-1), default=1, metavar="N", help="default: 1")
    add("--num_runs", type=whole_number(), default=50, metavar="N", help="at least (default: 50)")
    add("--warmup_runs", type=whole_number(), default=1, metavar="N", help="default: 1")
    add("--warmup_min_secs", type=number(0), metavar="S", help="default: 0, and on a board 0.5")
    add("--run_delay", type=number(-1), default=0.0, metavar="S", help="a pause between runs")
    add("--run_frequency", type=number(-1), default=0.0, metavar="HZ", help="or runs a second")
    add("--min_secs", type=number(0), default=1.0, metavar="S", help="at least (default: 1)")
    add("--max_secs", type=number(0), default=150.0, metavar="S", help="at most (default: 150)")
    add(
        "--use_xnnpack",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="for the CPU operators (default: true)",
    )
    add("--trace", metavar="FILE", help="time every job, and write a trace for Perfetto")

    add = parser.add_argument_group("inputs and outputs, with files on this machine").add_argument
    add("--input_layer", default="", metavar="A,B", help="the inputs' names, in order")
    add("--input_layer_shape", default="", metavar="1,8:1,4", help="their shapes")
    add("--input_layer_value_range", default="", metavar="A,0,9:B,1,2", help="for random values")
    add("--input_layer_value_files", default="", metavar="A:FILE,B:FILE", help="raw values")
    add("--output_filepath", metavar="FILE", help="write the last run's raw outputs")
    add(
        "--profiling_output_csv_file",
        "--op_profiling_output_file",
        metavar="FILE",
        help="write each node's time as CSV",
    )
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

    if args.op_profiling_output_mode == "csv" and not args.profiling_output_csv_file:
        raise NeutronKitError("--op_profiling_output_mode=csv needs --op_profiling_output_file.")
    names = (*_BOARD_SWITCHES, *_BOARD_NUMBERS, *_BOARD_WORDS)
    for_board = {name: value for name in names if (value := getattr(args, name)) is not None}
    result = call(
        benchmark,
        args,
        model=args.graph,
        num_threads=max(args.num_threads, 1),  # TFLite takes 0 and -1 for its default
        board=board_from(args),
        profiling_output_csv_file=args.profiling_output_csv_file or None,
        output_filepath=args.output_filepath or None,
        board_flags=for_board,
    )
    if not args.trace:
        result = write_trace(result, f"{Path(args.graph).stem}_trace.json")
    # What such a flag makes the board's tool print is only in its log.
    show_benchmark(result, args.enable_op_profiling, args.verbose or bool(for_board))
    return result
