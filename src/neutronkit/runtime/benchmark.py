"""Timing a model on this machine."""

import os
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from neutronkit.errors import NeutronKitError
from neutronkit.files import PathLike
from neutronkit.runtime import nxp_files
from neutronkit.runtime.benchmark_settings import Settings
from neutronkit.runtime.input_layers import InputLayer
from neutronkit.runtime.job_profile import JobProfile, JobProfiler
from neutronkit.runtime.libraries import delegate_path
from neutronkit.runtime.model_file import ModelFile
from neutronkit.runtime.node_timer import NodeTimer
from neutronkit.runtime.sessions import DelegatedSession
from neutronkit.runtime.timings import (
    BenchmarkResult,
    Executor,
    NodeTime,
    Timings,
    by_type,
    costliest_on_cpu,
    offload_warnings,
)
from neutronkit.tflite import Session, load_delegate

_BRIEF_RUNS, _BRIEF_SECONDS = 10, 0.5


def benchmark_here(
    model: ModelFile, settings: Settings, layers: Sequence[InputLayer]
) -> BenchmarkResult:
    library = _fitting_delegate(model, settings.external_delegate_path)
    kernels = {program.kernels for program in model.validate()}
    session = _warm_session(model, settings, layers, library)
    times = _repeat(session.interpreter.invoke, settings)
    indices = session.output_indices if settings.output_filepath else []
    outputs = b"".join(session.tensor(index).tobytes() for index in indices)
    del session

    nodes: list[NodeTime] = []
    settings = replace(settings, run_delay=0, run_frequency=0, warmup_min_secs=0)
    if settings.enable_op_profiling or settings.profiling_output_csv_file:
        nodes = _time_nodes(model, settings, layers, library)
    elif model.cpu_ops:  # just long enough to name the costliest
        brief = replace(settings, num_runs=_BRIEF_RUNS, min_secs=0, max_secs=_BRIEF_SECONDS)
        nodes = _time_nodes(model, brief, layers, library)

    delegated, profiles_jobs = model.graph_count, model.wants_profile(settings.trace is not None)
    executor: Executor = "software" if model.graphs else "npu" if delegated else "cpu"
    return BenchmarkResult(
        executor=executor,
        host="",
        delegated_nodes=delegated,
        total_nodes=len(model.model.main.ops),
        timings=Timings.of(times),
        node_types=by_type(nodes),
        costliest_cpu_operators=costliest_on_cpu(nodes),
        nodes=tuple(nodes),
        outputs=outputs,
        job_profile=_profile_jobs(model, settings, layers) if profiles_jobs else None,
        notes=tuple(f"The executor used its {name} kernels." for name in kernels),
        warnings=offload_warnings(model.name, delegated, by_type(nodes)),
    )


def _fitting_delegate(model: ModelFile, given: PathLike | None) -> PathLike | None:
    if not given:
        model.refuse_if_nxp()
        return delegate_path() if model.graphs else None
    name = os.path.basename(given)
    advice = "Leave out --external_delegate_path, or give it $(neutronkit delegate-path)."
    if model.graphs and name == nxp_files.DELEGATE_FILE:
        raise NeutronKitError(
            f"{model.name}: NXP's delegate cannot run a model that neutronkit compiled. {advice}"
        )
    if name != nxp_files.DELEGATE_FILE:
        model.refuse_if_nxp()
    if name != os.fspath(given) and not os.path.isfile(given):
        raise NeutronKitError(f"{os.fspath(given)}: no such delegate library. {advice}")
    return given


def _warm_session(
    model: ModelFile,
    settings: Settings,
    layers: Sequence[InputLayer],
    library: PathLike | None,
    timer: NodeTimer | None = None,
) -> Session:
    options = dict(re.findall("([^;]+):([^;]+)", str(settings.external_delegate_options)))
    delegates: list[Any] = [load_delegate(library, options)] if library else []
    session = Session(
        model.data,
        "xnnpack" if settings.use_xnnpack else "builtin",
        threads=settings.num_threads,
        delegates=[*delegates, timer.delegate] if timer else delegates,
        name=model.name,
        # Otherwise XNNPACK's operators would share one node, and one time.
        experimental_disable_delegate_node_fusion=timer is not None,
    )
    _warm_up(session, layers, settings.warmup_runs, settings.warmup_min_secs or 0)
    return session


def _warm_up(session: Session, layers: Sequence[InputLayer], runs: int, seconds: float) -> None:
    session.resize([layer.tensor.shape for layer in layers])
    session.feed([layer.values() for layer in layers])
    end = time.perf_counter() + seconds
    for _ in range(max(runs, 1)):  # the first run explains a failure; timed runs skip that cost
        session.invoke()
    while time.perf_counter() < end:
        session.invoke()


def _repeat(invoke: Callable[[], None], settings: Settings) -> list[float]:
    """Microseconds for each run: num_runs of them and at least min_secs, up to max_secs."""
    times: list[float] = []
    began = time.perf_counter()
    while True:
        start = time.perf_counter()
        invoke()
        end = time.perf_counter()
        times.append((end - start) * 1e6)
        enough = len(times) >= settings.num_runs and end - began >= settings.min_secs
        if enough or end - began > settings.max_secs:
            return times
        if settings.run_frequency > 0:
            time.sleep(max(0, began + len(times) / settings.run_frequency - end))
        elif settings.run_delay > 0:
            time.sleep(settings.run_delay)


def _time_nodes(
    model: ModelFile, settings: Settings, layers: Sequence[InputLayer], library: PathLike | None
) -> list[NodeTime]:
    timer = NodeTimer()
    session = _warm_session(model, settings, layers, library, timer)
    timer.start()
    runs = len(_repeat(session.invoke, settings))
    return timer.read(model.model.main.ops, runs)


def _profile_jobs(model: ModelFile, settings: Settings, layers: Sequence[InputLayer]) -> JobProfile:
    session = DelegatedSession(model, threads=settings.num_threads)
    _warm_up(session, layers, 1, 0)
    profiler = JobProfiler(session)
    for _ in range(_BRIEF_RUNS):
        session.invoke()
        profiler.collect()
    return profiler.profile()
