"""neutronkit.run"""

import os
from dataclasses import replace
from pathlib import Path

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
    compare: Source | None = None,
    output: PathLike | None = None,
    keep_outputs: bool = True,
    random_samples: int | None = None,
    preprocessing: Preprocessing | None = None,
    labels: Labels | None = None,
    reset_state: bool = False,
    num_threads: int = 1,
    trace: PathLike | None = None,
) -> RunResult:
    """Run a model on samples: NPU graphs in our delegate, the rest in TFLite's reference kernels.

    Args:
        model: A .tflite model, compiled or not.
        dataset: The samples. Without any, give `random_samples`.
        use_neutron_runtime: Whether to load the delegate. By default, if the model is compiled.
        target: If given, the model must have been compiled for it.
        compare: The model that the compiler was given. The verdict is in `.comparison`.
        output: An existing folder, for a file `<stem>_results_<n>.bin` of raw outputs for each
            sample, or one file for them all.
        keep_outputs: Whether the result holds every sample's arrays.
        reset_state: Clear state, such as an LSTM's, before each sample.
        trace: A file for a Perfetto trace of the last sample's jobs. A model that was compiled
            for profiling writes `<stem>_trace.json` beside its results by default.
    """
    if (dataset is None) == (random_samples is None):
        raise NeutronKitError("give either a data set (--dataset) or --use-random-data.")
    check_threads(num_threads)
    file = open_model(model)
    original = None if compare is None else open_model(compare)
    session = open_session(file, use_neutron_runtime, target, num_threads, original is not None)
    if dataset is None:
        samples = random_dataset(session.inputs, random_samples or 0)
    else:
        samples = open_dataset(dataset, session.inputs, preprocessing, labels=labels)

    paths = _result_paths(output, file.stem, len(samples))
    if trace is None and paths and file.wants_profile(False):
        trace = paths[0].with_name(f"{file.stem}_trace.json")
    check_outputs([*paths[:1], trace], [model, compare, dataset])

    kept: list[tuple[Array, ...]] = []
    with Outputs() as files:
        writer = _ResultWriter(files, paths, len(samples))

        def on_outputs(outputs: list[Array]) -> None:
            writer.add(outputs)
            if keep_outputs:
                kept.append(tuple(outputs))

        result = run_samples(
            file,
            session,
            samples,
            on_outputs,
            original=original,
            reset_state=reset_state,
            trace=trace is not None,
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
