"""neutronkit.benchmark"""

import os
from dataclasses import replace

from neutronkit.board.benchmark import benchmark_on_board
from neutronkit.board.ssh import Board
from neutronkit.errors import NeutronKitError
from neutronkit.files import PathLike, Source, check_outputs, protects_inputs, write_file
from neutronkit.report.trace import perfetto_trace
from neutronkit.runtime.benchmark import benchmark_here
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
) -> BenchmarkResult:
    """Time a model on random input. The options are those of TFLite's benchmark_model.

    Args:
        model: A .tflite model, compiled or not.
        external_delegate_path: By default, the delegate that fits the model.
        board: A host, as ssh knows it, on which to run the board's own benchmark_model.
        trace: A file for a Perfetto trace of the model's jobs on this machine.
    """
    settings = Settings(
        num_threads=num_threads,
        num_runs=num_runs,
        warmup_runs=warmup_runs,
        min_secs=min_secs,
        max_secs=max_secs,
        use_xnnpack=use_xnnpack,
        enable_op_profiling=enable_op_profiling,
    )
    check_outputs([trace], [model])
    if board is None:
        file = open_model(model)
        result = benchmark_here(file, settings, external_delegate_path, trace is not None)
        return result if trace is None else write_trace(result, trace)
    if trace is not None:
        raise NeutronKitError("--trace times the jobs on this machine. Leave out --board.")
    board = Board(board) if isinstance(board, str) else board
    delegate = os.fspath(external_delegate_path) if external_delegate_path else None
    return benchmark_on_board(board, open_model(model), settings, delegate)


def write_trace(result: BenchmarkResult, path: PathLike) -> BenchmarkResult:
    """Does nothing for a result that has no job profile."""
    if result.job_profile is None:
        return result
    write_file(path, perfetto_trace(result.job_profile))
    return replace(result, job_profile=replace(result.job_profile, trace=os.fspath(path)))
