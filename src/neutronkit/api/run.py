"""neutronkit.run"""

import os
from dataclasses import replace
from pathlib import Path

from neutronkit.api.run_plan import plan_for_board, source_of
from neutronkit.board.runner import run_on_board
from neutronkit.board.ssh import Board
from neutronkit.datasets import Data, Labels, Preprocessing, open_dataset, random_dataset
from neutronkit.errors import NeutronKitError
from neutronkit.files import Outputs, PathLike, Source, check_outputs, protects_inputs
from neutronkit.graph import Array
from neutronkit.report.trace import perfetto_trace
from neutronkit.runtime.model_file import open_model
from neutronkit.runtime.runner import RunResult, open_session, run_samples
from neutronkit.runtime.timings import check_threads
from neutronkit.targets import TargetLike


@protects_inputs
def run(
    model: Source,
    dataset: Data | None = None,
    *,
    use_neutron_runtime: bool | None = None,
    target: TargetLike | None = None,
    compare: Source | bool | None = None,
    output: PathLike | None = None,
    keep_outputs: bool = True,
    random_samples: int | None = None,
    preprocessing: Preprocessing | None = None,
    labels: Labels | None = None,
    reset_state: bool = False,
    num_threads: int = 1,
    trace: PathLike | None = None,
    board: str | Board | None = None,
    vendor_compiler: PathLike | None = None,
    tolerance: float | None = None,
    each_layer: bool = False,
    external_delegate_path: PathLike | None = None,
) -> RunResult:
    """Run a model on samples: NPU graphs in our delegate, the rest in TFLite's reference kernels.

    With `board`, the board's own TFLite runs it, and NXP's delegate runs what NXP compiled.

    Args:
        model: A .tflite model, compiled or not.
        dataset: The samples. Without any, give `random_samples`.
        use_neutron_runtime: Whether to load the delegate. By default, if the model is compiled.
        target: If given, the model must have been compiled for it.
        compare: The model that the compiler was given, or True for the one that lies beside
            `model`. See `.comparison.bit_exact`, or for a board `.comparison.within_rounding`.
        output: An existing folder, for a file `<stem>_results_<n>.bin` of raw outputs for each
            sample, or one file for them all.
        keep_outputs: Whether the result holds every sample's arrays.
        reset_state: Clear state, such as an LSTM's, before each sample.
        trace: A file for a Perfetto trace of the last sample's jobs. A model that was compiled
            for profiling writes `<stem>_trace.json` beside its results by default.
        board: A host, as ssh knows it.
        vendor_compiler: NXP's compiler, or "auto". With it, a wrong layer inside an NPU graph can
            be found, and a `model` that is not compiled yet is compiled first.
        tolerance: The most steps by which a board's output may differ. By default, twice what
            rounding is measured to do to this model.
        each_layer: Also compile and check every layer alone on the board, for one sample.
        external_delegate_path: A path on the board, instead of the delegate that fits the model.
    """
    if (dataset is None) == (random_samples is None):
        raise NeutronKitError("give either a data set (--dataset) or --use-random-data.")
    check_threads(num_threads)
    file = open_model(model)
    original = None
    if compare is not None and compare is not False:
        original = source_of(file) if compare is True else open_model(compare)
    if board is None:
        for_a_board = {
            "--vendor-compiler": vendor_compiler,
            "--tolerance": tolerance,
            "--each-layer": each_layer or None,
            "--external-delegate-path": external_delegate_path,
        }
        if given := [flag for flag, value in for_a_board.items() if value is not None]:
            raise NeutronKitError(f"{given[0]} is about a board, so it needs --board HOST.")
        session = open_session(file, use_neutron_runtime, target, num_threads, original is not None)
        inputs = session.inputs
    elif trace is not None:
        raise NeutronKitError("--trace times the jobs on this machine. Leave out --board.")
    else:
        plan = plan_for_board(
            Board(board) if isinstance(board, str) else board,
            file,
            original,
            use_neutron_runtime=use_neutron_runtime,
            target=target,
            vendor_compiler=vendor_compiler,
            tolerance=tolerance,
            each_layer=each_layer,
            delegate=external_delegate_path,
        )
        inputs = plan.model.model.main.inputs
    if dataset is None:
        samples = random_dataset(inputs, random_samples or 0)
    else:
        samples = open_dataset(dataset, inputs, preprocessing, labels=labels)

    paths = _result_paths(output, file.stem, len(samples))
    if board is None and trace is None and paths and file.wants_profile(False):
        trace = paths[0].with_name(f"{file.stem}_trace.json")
    check_outputs([*paths[:1], trace], [model, compare, dataset])

    kept: list[tuple[Array, ...]] = []
    with Outputs() as files:
        writer = _ResultWriter(files, paths, len(samples))

        def on_outputs(outputs: list[Array]) -> None:
            writer.add(outputs)
            if keep_outputs:
                kept.append(tuple(outputs))

        if board is None:
            result = run_samples(
                file,
                session,
                samples,
                on_outputs,
                original=original,
                reset_state=reset_state,
                trace=trace is not None,
            )
        else:
            result = run_on_board(
                plan, samples, on_outputs, threads=num_threads, reset_state=reset_state
            )
        if trace is not None and result.job_profile:
            files.write(trace, perfetto_trace(result.job_profile))
            result = replace(result, job_profile=replace(result.job_profile, trace=str(trace)))
    return replace(result, outputs=tuple(kept), files=tuple(paths))


def _result_paths(output: PathLike | None, stem: str, samples: int) -> list[Path]:
    if output is None:
        return []
    if os.path.isdir(output):
        return [Path(output, f"{stem}_results_{index}.bin") for index in range(samples)]
    if os.fspath(output).endswith(("/", os.sep)):
        raise NeutronKitError(f"{os.fspath(output)}: no such folder. Create it.")
    return [Path(output)]


class _ResultWriter:
    """Shares the samples' raw outputs evenly among the paths: one sample each, or all in one."""

    def __init__(self, files: Outputs, paths: list[Path], samples: int) -> None:
        self._files, self._paths = files, iter(paths)
        self._samples_per_file = samples // len(paths) if paths else 0
        self._pending: list[bytes] = []

    def add(self, outputs: list[Array]) -> None:
        if self._samples_per_file:
            self._pending.append(b"".join(array.tobytes() for array in outputs))
            if len(self._pending) == self._samples_per_file:
                self._files.write(next(self._paths), b"".join(self._pending))
                self._pending.clear()
