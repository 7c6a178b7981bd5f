"""Running a model on a data set, as neutron-runner does."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from neutronkit.advice import if_flag
from neutronkit.datasets import Dataset
from neutronkit.errors import NeutronKitError
from neutronkit.graph import Array
from neutronkit.progress import track
from neutronkit.runtime.compare import Comparer, Comparison, NamedOperator
from neutronkit.runtime.job_profile import JobProfile, JobProfiler
from neutronkit.runtime.model_file import ModelFile
from neutronkit.runtime.sessions import STALE_BYTE, DelegatedSession
from neutronkit.targets import TargetLike, load_target
from neutronkit.tflite import Session


@dataclass(frozen=True, kw_only=True)
class RunResult:
    samples: int
    neutron_runtime: bool
    """Whether our delegate ran, and not TFLite's reference kernels alone."""
    npu_graphs: int
    cpu_operators: tuple[NamedOperator, ...]
    """In Neutron mode, the operators that ran in TFLite's reference kernels."""
    outputs: tuple[tuple[Array, ...], ...] = field(default=(), repr=False)
    """For each sample, the model's outputs in order."""
    files: tuple[Path, ...] = ()
    comparison: Comparison | None = None
    job_profile: JobProfile | None = None
    """For a model that was compiled for profiling."""
    host: str = ""
    """The board, or "" for this machine."""
    on_npu: bool = False
    """Whether NXP's delegate ran the NPU graphs, on a board."""
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


def open_session(
    model: ModelFile, neutron: bool | None, target: TargetLike | None, threads: int, checked: bool
) -> Session:
    """Either mode runs CPU operators in the reference kernels. None picks the mode by the model."""
    model.refuse_if_nxp()
    if model.graphs and neutron is False:
        raise NeutronKitError(
            f"{model.name}: this model is compiled, so it needs --use-neutron-runtime=true. "
            "For the reference run, give the model that the compiler was given."
        )
    check_target(model, target)
    if not (neutron or model.graphs):
        return Session(model.data, name=model.name)
    return DelegatedSession(model, threads=threads, fill_memory=STALE_BYTE if checked else None)


def check_target(model: ModelFile, target: TargetLike | None) -> None:
    compiled_for = {program.target for program in model.validate()}
    # The name of a user's own target is enough, without its file.
    if target is None or (isinstance(target, str) and {target} == compiled_for):
        return
    wanted = load_target(target).name
    for actual in compiled_for - {wanted}:
        given = os.fspath(target) if isinstance(target, str | os.PathLike) else wanted
        raise NeutronKitError(
            f"{model.name}: this model was compiled for {actual}, not for {given}. "
            f"Pass --target {actual}, or compile it again with --target {given}."
        )


def state_notes(model: ModelFile, dataset: Dataset, reset_state: bool) -> list[str]:
    if model.has_state and not reset_state and len(dataset) > 1:
        see = if_flag("--reset-state", "; see --reset-state")
        return [f"The model's state carries over from sample to sample{see}."]
    return []


def run_samples(
    model: ModelFile,
    session: Session,
    dataset: Dataset,
    on_outputs: Callable[[list[Array]], None],
    *,
    original: ModelFile | None = None,
    reset_state: bool = False,
    trace: bool = False,
) -> RunResult:
    comparer = Comparer(model, original, reset_state) if original else None
    neutron = isinstance(session, DelegatedSession)
    profiler = None
    if model.wants_profile(trace) and isinstance(session, DelegatedSession):
        profiler = JobProfiler(session)

    for sample in track(dataset, "Running"):
        if reset_state:
            session.reset()
        outputs = session.run(sample.arrays)
        on_outputs(outputs)
        if profiler:
            profiler.collect()
        if comparer:
            comparer.check(sample.arrays, outputs)

    notes = [*dataset.notes, *state_notes(model, dataset, reset_state)]
    warnings = list(dataset.warnings)
    if neutron and not model.graphs:
        warnings.append(
            f"{model.name}: nothing was offloaded, as the model has no NPU graph. "
            "Run the model that neutron-compiler writes."
        )
    on_cpu = tuple(NamedOperator(op.name, op.type_name) for op in model.cpu_ops)
    return RunResult(
        samples=len(dataset),
        neutron_runtime=neutron,
        npu_graphs=len(model.graphs),
        cpu_operators=on_cpu if neutron else (),
        comparison=comparer.result(dataset) if comparer else None,
        job_profile=profiler.profile() if profiler else None,
        notes=tuple(notes),
        warnings=tuple(warnings),
    )
