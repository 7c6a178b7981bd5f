"""What compiling gives back. The field names are the keys of `neutron-compiler --json`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from neutronkit.compiler.extract import Extraction
from neutronkit.compiler.prepare import Prepared
from neutronkit.graph import Graph
from neutronkit.targets import Target
from neutronkit.targets.rules import Reason

if TYPE_CHECKING:
    from neutronkit.targets.forecast import Forecast


@dataclass(frozen=True)
class OperatorCounts:
    """Counted on the input model. An operator that was fused into another runs where that does."""

    npu: int
    cpu: int
    total: int


@dataclass(frozen=True)
class CpuOperator:
    name: str
    type: str
    index: int
    """Its position in the input model."""
    reasons: tuple[Reason, ...]
    ms: float


@dataclass(frozen=True, kw_only=True)
class NpuGraph:
    """One NeutronKitGraph operator."""

    name: str
    operators: int
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    cycles: int
    lower_bound_cycles: int
    ms: float
    macs: int
    ticks: int
    tiles: int
    input_bytes: int
    output_bytes: int
    microcode_bytes: int
    weight_bytes: int
    scratch_bytes: int
    tcm_bytes: int
    dram_read_bytes: int
    dram_written_bytes: int


@dataclass(frozen=True)
class Memory:
    model_bytes: int
    arena_bytes: int
    """The most that tensors and scratch need at once, without the interpreter's own records."""
    tcm_bytes: int


@dataclass(frozen=True)
class Stages:
    """The model at each stage, for our own views. It is no part of the public interface."""

    name: str
    target: Target
    source: Graph
    prepared: Prepared
    extraction: Extraction
    compiled: Graph


@dataclass(frozen=True, kw_only=True)
class CompileResult:
    """A compiled model. Every figure in cycles or milliseconds is an estimate."""

    model: bytes = field(repr=False)
    target: str
    optimization_level: str
    reference: str
    sdk_version: str | None

    operators: OperatorCounts
    offload_percent: float
    graphs: tuple[NpuGraph, ...]
    cpu_operators: tuple[CpuOperator, ...]

    cycles: int
    lower_bound_cycles: int
    npu_ms: float
    cpu_ms: float
    handover_ms: float
    total_ms: float
    cpu_only_ms: float
    """The input model, with no NPU at all."""
    memory: Memory

    forecast: "Forecast | None" = None
    """With an SDK version, what NXP's compiler is expected to make of the input as it is."""
    files: tuple[Path, ...] = ()
    """What was written."""
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    _stages: Stages = field(repr=False, compare=False)
