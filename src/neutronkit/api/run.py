"""neutronkit.run"""

import os
from dataclasses import replace
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO

from neutronkit.api.as_built import open_as_built
from neutronkit.api.run_options import ON_A_BOARD, RunOptions
from neutronkit.api.run_plan import plan_for_board, source_of
from neutronkit.api.shared_options import takes
from neutronkit.board.runner import run_on_board
from neutronkit.datasets import random_dataset
from neutronkit.errors import NeutronKitError
from neutronkit.files import Outputs, PathLike, check_outputs, protects_inputs
from neutronkit.graph import Array
from neutronkit.options import options_of
from neutronkit.progress import task
from neutronkit.report.trace import perfetto_trace
from neutronkit.runtime.model_file import open_model
from neutronkit.runtime.runner import RunResult, open_session, run_samples

_MOST_BYTES_IN_MEMORY = 8 << 20


@task("Running")
@protects_inputs
@takes(RunOptions)
def run(options: RunOptions) -> RunResult:
    """Run a model on samples: NPU graphs in our delegate, the rest in TFLite's reference kernels.

    With `board`, the board's own TFLite runs it, and NXP's delegate runs what NXP compiled.
    With `keep_outputs`, the result holds every sample's arrays.
    """
    dataset, compare, board, trace = options.dataset, options.compare, options.board, options.trace
    if (dataset is None) == (options.random_samples is None):
        raise NeutronKitError("give either a data set (--dataset) or --use-random-data.")
    file = open_model(options.model)
    original = None
    if compare is not None and compare is not False:
        original = source_of(file) if compare is True else open_model(compare)
    if board is None:
        for item in options_of(options):
            if item.group == ON_A_BOARD and getattr(options, item.name) != item.default:
                raise NeutronKitError(f"{item.flag} is about a board, so it needs --board HOST.")
        neutron, checked = options.use_neutron_runtime, original is not None
        session = open_session(file, neutron, options.target, options.num_threads, checked)
        inputs = session.inputs
    elif trace is not None:
        raise NeutronKitError("--trace times the jobs on this machine. Leave out --board.")
    else:
        plan = plan_for_board(board, file, original, options)
        inputs = plan.model.model.main.inputs
    if dataset is None:
        samples = random_dataset(inputs, options.random_samples or 0)
    else:
        samples = open_as_built(dataset, file.model, inputs, options.preprocessing, options.labels)

    paths = _result_paths(options.output, file.stem, len(samples))
    if board is None and trace is None and paths and file.wants_profile(False):
        trace = paths[0].with_name(f"{file.stem}_trace.json")
    check_outputs([*paths[:1], trace], [options.model, compare, dataset])

    kept: list[tuple[Array, ...]] = []
    with Outputs() as files, SpooledTemporaryFile(_MOST_BYTES_IN_MEMORY) as pending:
        writer = _ResultWriter(files, paths, len(samples), pending)

        def on_outputs(outputs: list[Array]) -> None:
            writer.add(outputs)
            if options.keep_outputs:
                kept.append(tuple(outputs))

        if board is None:
            result = run_samples(
                file,
                session,
                samples,
                on_outputs,
                original=original,
                reset_state=options.reset_state,
                trace=trace is not None,
            )
        else:
            result = run_on_board(plan, samples, on_outputs)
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

    def __init__(self, files: Outputs, paths: list[Path], samples: int, pending: IO[bytes]) -> None:
        self._files, self._paths = files, iter(paths)
        self._samples_per_file = samples // len(paths) if paths else 0
        self._pending, self._count = pending, 0

    def add(self, outputs: list[Array]) -> None:
        if self._samples_per_file:
            self._pending.write(b"".join(array.tobytes() for array in outputs))
            self._count += 1
            if self._count % self._samples_per_file == 0:
                self._pending.seek(0)
                self._files.write(next(self._paths), self._pending)
                self._pending.seek(0)
                self._pending.truncate()
