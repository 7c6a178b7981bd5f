"""neutronkit.benchmark"""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from neutronkit.board.benchmark import benchmark_on_board
from neutronkit.board.ssh import Board
from neutronkit.errors import CheckFailed, NeutronKitError
from neutronkit.files import (
    PathLike,
    Source,
    check_outputs,
    protects_inputs,
    write_file,
    write_files,
)
from neutronkit.report.profile_csv import profile_csv
from neutronkit.report.trace import perfetto_trace
from neutronkit.runtime.benchmark import benchmark_here
from neutronkit.runtime.input_layers import parse_input_layers
from neutronkit.runtime.model_file import open_model
from neutronkit.runtime.timings import BenchmarkResult, Settings


@protects_inputs
def benchmark(
    model: Source,
    *,
    external_delegate_path: PathLike | None = None,
    enable_op_profiling: bool = False,
    num_threads: int = 1,
    num_runs: int = 50,
    warmup_runs: int = 1,
    min_secs: float = 1.0,
    max_secs: float = 150.0,
    use_xnnpack: bool = True,
    board: str | Board | None = None,
    trace: PathLike | None = None,
    external_delegate_options: str | Mapping[str, object] = "",
    warmup_min_secs: float | None = None,
    run_delay: float = 0.0,
    run_frequency: float = 0.0,
    input_layer: str = "",
    input_layer_shape: str = "",
    input_layer_value_range: str = "",
    input_layer_value_files: str = "",
    require_full_delegation: bool = False,
    profiling_output_csv_file: PathLike | None = None,
    output_filepath: PathLike | None = None,
    board_flags: Mapping[str, object] | None = None,
) -> BenchmarkResult:
    """Time a model, by default on random input. The options are those of TFLite's benchmark_model.

    Args:
        model: A .tflite model, compiled or not.
        external_delegate_path: By default, the delegate that fits the model.
        board: A host, as ssh knows it, on which to run the board's own benchmark_model.
        trace: A file for a Perfetto trace of the model's jobs on this machine.
        external_delegate_options: A mapping, or TFLite's "key:value;key:value".
        input_layer, input_layer_shape, input_layer_value_range, input_layer_value_files: In
            TFLite's syntax. Like every file here, the values' files are on this machine.
        profiling_output_csv_file: A file for the time of each node and of each type.
        output_filepath: A file for the last run's raw outputs.
        board_flags: Further flags for the board's tool, such as {"allow_fp16": True}.

    Raises:
        CheckFailed: `require_full_delegation` is set, and the model is not one NPU graph.
    """
    settings = Settings(
        num_threads=num_threads,
        num_runs=num_runs,
        warmup_runs=warmup_runs,
        min_secs=min_secs,
        max_secs=max_secs,
        use_xnnpack=use_xnnpack,
        enable_op_profiling=enable_op_profiling or profiling_output_csv_file is not None,
        warmup_min_secs=warmup_min_secs,
        run_delay=max(run_delay, 0),  # TFLite takes -1 for none
        run_frequency=max(run_frequency, 0),
        delegate_options=_delegate_options(external_delegate_options),
        keep_outputs=output_filepath is not None,
        board_flags=board_flags or {},
    )
    check_outputs([trace, profiling_output_csv_file, output_filepath], [model])
    if board is not None and trace is not None:
        raise NeutronKitError("--trace times the jobs on this machine. Leave out --board.")
    board = Board(board) if isinstance(board, str) else board
    file = open_model(model)
    given = input_layer, input_layer_shape, input_layer_value_range, input_layer_value_files
    layers = parse_input_layers(file, *given)
    if board is None:
        result = benchmark_here(file, settings, layers, external_delegate_path, trace is not None)
        unused = [f"--{name} has no effect without --board." for name in settings.board_flags]
    else:
        delegate = os.fspath(external_delegate_path) if external_delegate_path else None
        result = benchmark_on_board(board, file, settings, delegate, layers if any(given) else ())
        unused = []
    if settings.delegate_options and not (external_delegate_path or result.delegated_nodes):
        unused.append("--external_delegate_options has no effect: no delegate was loaded.")
    result = replace(result, notes=(*result.notes, *unused))
    if require_full_delegation and not result.delegated_nodes == result.total_nodes == 1:
        raise CheckFailed(
            f"{file.name}: Disallowed CPU fallback detected. {result.delegated_nodes} of its "
            f"{result.total_nodes} nodes are NPU graphs.",
            result,
        )
    files: dict[Path, bytes | str] = {}
    if profiling_output_csv_file is not None:
        files[Path(profiling_output_csv_file)] = profile_csv(result)
    if output_filepath is not None:
        files[Path(output_filepath)] = result.outputs
    write_files(files)
    return result if trace is None else write_trace(result, trace)


def _delegate_options(options: str | Mapping[str, object]) -> dict[str, str]:
    if not isinstance(options, str):
        options = ";".join(f"{key}:{value}" for key, value in options.items())
    items = [item for item in options.split(";") if item]
    if not all(re.fullmatch("[^:]+:[^:]+", item) for item in items):
        raise NeutronKitError(
            f"--external_delegate_options needs KEY:VALUE;KEY:VALUE, not {options!r}."
        )
    return dict(item.split(":") for item in items)


def write_trace(result: BenchmarkResult, path: PathLike) -> BenchmarkResult:
    """Does nothing for a result that has no job profile."""
    if result.job_profile is None:
        return result
    write_file(path, perfetto_trace(result.job_profile))
    return replace(result, job_profile=replace(result.job_profile, trace=os.fspath(path)))
