"""What a benchmark finds, here or on a board."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from neutronkit.runtime.job_profile import JobProfile
from neutronkit.runtime.nxp_files import COMPILE_FOR_NPU

Executor = Literal["npu", "software", "cpu"]
"""Who ran the NPU graphs: the real NPU, our software executor, or nobody."""

DELEGATE_NODE = "NeutronDelegate"
"""The type of an NPU graph's node in our tables. Scripts written for NXP's tools look for it."""


@dataclass(frozen=True)
class Timings:
    """The times of whole inferences."""

    count: int
    first_us: float
    last_us: float
    min_us: float
    max_us: float
    avg_us: float
    std_us: float

    @staticmethod
    def of(times_us: Sequence[float]) -> "Timings":
        ends = times_us[0], times_us[-1], min(times_us), max(times_us)
        return Timings(len(times_us), *ends, float(np.mean(times_us)), float(np.std(times_us)))


@dataclass(frozen=True)
class NodeTime:
    type: str
    name: str
    avg_ms: float

    @property
    def is_npu_graph(self) -> bool:
        return self.type.startswith("Neutron")


@dataclass(frozen=True)
class NodeTypeTime:
    """A row of the summary by node type."""

    type: str
    count: int
    avg_ms: float
    percent: float


@dataclass(frozen=True, kw_only=True)
class BenchmarkResult:
    executor: Executor
    host: str
    """The board, or "" for this machine."""
    delegated_nodes: int
    total_nodes: int
    timings: Timings
    node_types: tuple[NodeTypeTime, ...]
    """Costliest first."""
    costliest_cpu_operators: tuple[NodeTime, ...]
    job_profile: JobProfile | None = None
    """For a model that was compiled for profiling."""
    nodes: tuple[NodeTime, ...] = field(default=(), repr=False)
    """In the order in which they ran."""
    outputs: bytes = field(default=b"", repr=False)
    """The last run's, one after another, if they were asked for."""
    board_log: str = field(default="", repr=False)
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    avg_ms: float = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "avg_ms", self.timings.avg_us / 1000)  # a field, so JSON has it


def by_type(nodes: Sequence[NodeTime]) -> tuple[NodeTypeTime, ...]:
    counts = Counter(node.type for node in nodes)
    times = dict.fromkeys(counts, 0.0)
    for node in nodes:
        times[node.type] += node.avg_ms
    total = sum(times.values()) or 1.0
    rows = [NodeTypeTime(name, counts[name], ms, 100 * ms / total) for name, ms in times.items()]
    return tuple(sorted(rows, key=lambda row: -row.avg_ms))


def costliest_on_cpu(nodes: Iterable[NodeTime], count: int = 5) -> tuple[NodeTime, ...]:
    on_cpu = [node for node in nodes if not node.is_npu_graph]
    return tuple(sorted(on_cpu, key=lambda node: -node.avg_ms)[:count])


def offload_warnings(name: str, delegated: int, rows: Sequence[NodeTypeTime]) -> tuple[str, ...]:
    if not delegated:
        return (
            f"{name}: nothing was offloaded, so this is the time of TFLite's CPU kernels. "
            f"{COMPILE_FOR_NPU}",
        )
    on_cpu = sum(row.percent for row in rows if not row.type.startswith("Neutron"))
    if on_cpu <= 50:
        return ()
    return (
        f"{name}: CPU operators take {on_cpu:.0f}% of the time. `neutronkit build` gives the "
        "reason for each, and a fix.",
    )
