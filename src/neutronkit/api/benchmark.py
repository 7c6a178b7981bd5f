"""neutronkit.benchmark"""

import os
from dataclasses import replace
from pathlib import Path

from neutronkit.api.run_options import BenchmarkOptions
from neutronkit.api.shared_options import takes
from neutronkit.board.benchmark import benchmark_on_board
from neutronkit.board.ssh import Board
from neutronkit.errors import CheckFailed, NeutronKitError
from neutronkit.files import PathLike, check_outputs, protects_inputs, write_file, write_files
from neutronkit.progress import task
from neutronkit.report.profile_csv import profile_csv
from neutronkit.report.trace import perfetto_trace
from neutronkit.runtime.benchmark import benchmark_here
from neutronkit.runtime.input_layers import parse_input_layers
from neutronkit.runtime.model_file import open_model
from neutronkit.runtime.timings import BenchmarkResult


@task("Timing")
@protects_inputs
@takes(BenchmarkOptions)
def benchmark(options: BenchmarkOptions) -> BenchmarkResult:
    """Time a .tflite model, compiled or not, as TFLite's benchmark_model does.

    Raises:
        CheckFailed: `require_full_delegation` is set, and the model is not one NPU graph.
    """
    trace, csv, outputs = options.trace, options.profiling_output_csv_file, options.output_filepath
    check_outputs([trace, csv, outputs], [options.model])
    if options.board is not None and trace is not None:
        raise NeutronKitError("--trace times the jobs on this machine. Leave out --board.")
    board = Board(options.board) if isinstance(options.board, str) else options.board
    file = open_model(options.model)
    given = (
        options.input_layer,
        options.input_layer_shape,
        options.input_layer_value_range,
        options.input_layer_value_files,
    )
    layers = parse_input_layers(file, *given)
    if board is None:
        result = benchmark_here(file, options, layers)
        unused = [f"--{name} has no effect without --board." for name in options.board_flags or ()]
    else:
        result, unused = benchmark_on_board(board, file, options, layers if any(given) else ()), []
    has_delegate = options.external_delegate_path or result.delegated_nodes
    if options.external_delegate_options and not has_delegate:
        unused.append("--external_delegate_options has no effect: no delegate was loaded.")
    result = replace(result, notes=(*result.notes, *unused))
    if options.require_full_delegation and not result.delegated_nodes == result.total_nodes == 1:
        raise CheckFailed(
            f"{file.name}: Disallowed CPU fallback detected. {result.delegated_nodes} of its "
            f"{result.total_nodes} nodes are NPU graphs.",
            result,
        )
    files: dict[Path, bytes | str] = {Path(csv): profile_csv(result)} if csv else {}
    write_files(files | ({Path(outputs): result.outputs} if outputs else {}))
    return result if trace is None else write_trace(result, trace)


def write_trace(result: BenchmarkResult, path: PathLike) -> BenchmarkResult:
    """Does nothing for a result that has no job profile."""
    if result.job_profile is None:
        return result
    write_file(path, perfetto_trace(result.job_profile))
    return replace(result, job_profile=replace(result.job_profile, trace=os.fspath(path)))
