"""What NXP's compiler is expected to make of a model, and how long that would take to run.

The field names are the keys of `forecast` in build.json.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from neutronkit.graph import Graph, Links, Op
from neutronkit.targets import timing
from neutronkit.targets.rules import Reason, rule_book, vendor
from neutronkit.targets.rules.operands import WEIGHTED, weights
from neutronkit.targets.rules.vendor.evidence import (
    BUILDS_OF_1_2_0,
    FIRST_BUILD,
    LAST_BUILD,
    SDK_1_2_0,
)
from neutronkit.targets.sdk import NEWEST_SDK, Sdk, SdkSource, spell_release, unseen_note
from neutronkit.targets.target import Target
from neutronkit.wording import counted, some

_ATTENTION = ("BATCH_MATMUL", "SOFTMAX")


@dataclass(frozen=True)
class ForecastOperator:
    name: str
    """The node of the user's model."""
    type: str
    ms: float
    reasons: tuple[Reason, ...]


@dataclass(frozen=True, kw_only=True)
class Forecast:
    """Where NXP's compiler puts a model's operators. Every time is an estimate."""

    source: Literal["forecast", "vendor"]
    """Whether the operators and graphs are forecast, or read from what NXP's compiler wrote."""
    target: str
    sdk_version: str
    sdk_source: SdkSource

    operators: int
    """How many the INT8 model has."""
    offload_percent: float
    cpu_operators: tuple[ForecastOperator, ...]
    added_operators: tuple[ForecastOperator, ...] = ()
    """What the compiler is expected to add on the CPU, mostly to pad or trim channels."""
    graphs: int
    unproven: dict[str, int]
    """The types that are counted on the NPU by inference alone, and how many of each."""

    npu_ms: float
    cpu_ms: float
    handover_ms: float
    total_ms: float

    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    def __str__(self) -> str:
        what = "Forecast for" if self.source == "forecast" else "Result of"
        added = f" and {len(self.added_operators)} that it adds" if self.added_operators else ""
        return (
            f"{what} NXP's SDK {self.sdk_version} on {self.target}: "
            f"{counted(len(self.cpu_operators), 'operator')} on the CPU{added}, "
            f"{counted(self.graphs, 'NPU graph')}, an estimated {self.total_ms:.3g} ms."
        )


def forecast(
    graph: Graph, target: Target, sdk_version: str | None = None, sdk_source: SdkSource = "flag"
) -> Forecast:
    """Forecast for `graph` as it is, in time linear in its size. Fit it to the SDK first."""
    if sdk_version is None:
        sdk_version, sdk_source = NEWEST_SDK, "newest known"
    sdk = Sdk.parse(sdk_version)
    refused = rule_book(target, sdk_version).check(graph)
    on_npu = [op for op in graph.ops if op not in refused]
    unproven = Counter(filter(None, (_unproven_form(op, sdk, target) for op in on_npu)))
    kept = list(vendor.as_written(graph, refused, sdk, target))
    added = list(vendor.added_operators(graph, refused, sdk, target))
    result = account(
        graph,
        target,
        on_npu=on_npu,
        cpu_operators=[cpu_operator(op, op.name, why, target) for op, why in kept],
        added_operators=[cpu_operator(op, op.name, why, target) for op, why in added],
        graphs=len(vendor.npu_graphs(graph, refused)),
        sdk_version=sdk_version,
        sdk_source=sdk_source,
    )
    result = replace(result, unproven=dict(unproven.most_common()))
    notes = [*_notes(result, sdk, target)]
    if "BATCH_MATMUL" in unproven:
        notes.append(_without_attention(graph, refused, result, target))
    return replace(result, notes=tuple(notes))


def cpu_operator(op: Op, name: str, reasons: Sequence[Reason], target: Target) -> ForecastOperator:
    return ForecastOperator(name, op.type_name, timing.cpu_ms(op, target), tuple(reasons))


def account(
    graph: Graph,
    target: Target,
    *,
    on_npu: Sequence[Op],
    cpu_operators: Sequence[ForecastOperator],
    added_operators: Sequence[ForecastOperator] = (),
    graphs: int,
    sdk_version: str,
    sdk_source: SdkSource,
    source: Literal["forecast", "vendor"] = "forecast",
) -> Forecast:
    """Add up the shares and the times of a placement, whether forecast or real."""
    links = Links(graph)
    npu_ms = sum((timing.npu_ms(op, links, target) for op in on_npu), 0.0)
    cpu_ms = sum((operator.ms for operator in (*cpu_operators, *added_operators)), 0.0)
    handover_ms = graphs * target.handover_us / 1000
    result = Forecast(
        source=source,
        target=target.name,
        sdk_version=spell_release(Sdk.parse(sdk_version).release),
        sdk_source=sdk_source,
        operators=len(graph.ops),
        offload_percent=100 * len(on_npu) / len(graph.ops) if graph.ops else 0.0,
        cpu_operators=tuple(cpu_operators),
        added_operators=tuple(added_operators),
        graphs=graphs,
        unproven={},
        npu_ms=npu_ms,
        cpu_ms=cpu_ms,
        handover_ms=handover_ms,
        total_ms=npu_ms + cpu_ms + handover_ms,
    )
    return replace(result, warnings=tuple(_warnings(result)))


def _unproven_form(op: Op, sdk: Sdk, target: Target) -> str | None:
    """What to call an operator that is counted on the NPU by inference alone."""
    if op.kind == "DEQUANTIZE":
        return None
    if op.output.is_float:  # an activation for the Interpolator, of which only EXP was seen
        return None if op.kind == "EXP" and not target.has_tcm else f"float {op.kind}"
    if op.kind in WEIGHTED and weights(op).dtype == np.uint8 and not target.has_tcm:
        return f"uint8 {op.kind}"
    return op.kind if vendor.kind_evidence(op.kind, sdk.release, target) == "inferred" else None


def _without_attention(
    graph: Graph, refused: Mapping[Op, object], result: Forecast, target: Target
) -> str:
    """What it would cost if the inference is wrong. A transformer's speed hangs on it."""
    links = Links(graph)
    moved = [op for op in graph.ops if op.kind in _ATTENTION and op not in refused]
    graphs = len(vendor.npu_graphs(graph, {*refused, *moved}))
    ms = result.total_ms + (graphs - result.graphs) * target.handover_us / 1000
    ms += sum(timing.cpu_ms(op, target) - timing.npu_ms(op, links, target) for op in moved)
    return (
        f"if {' and '.join(sorted({op.kind for op in moved}))} should stay on the CPU, expect "
        f"{counted(graphs, 'NPU graph')} and an estimated {ms:.3g} ms."
    )


def _notes(result: Forecast, sdk: Sdk, target: Target) -> Iterator[str]:
    if note := unseen_note(sdk):
        yield note
    if sdk.release == SDK_1_2_0 and sdk.build not in BUILDS_OF_1_2_0 and not target.has_tcm:
        yield (
            f"the builds of SDK 1.2.0 differ, and the forecast is for the latest known, "
            f"{LAST_BUILD}. For an earlier one, give the version as NXP's compiler prints it, "
            f"such as 1.2.0+0X{FIRST_BUILD}."
        )
    if result.unproven:
        yield (
            f"the forecast counts {some(list(result.unproven), 8)} on the NPU by inference: no "
            f"real output or document shows that for SDK {result.sdk_version} on {result.target}."
        )


def _warnings(result: Forecast) -> Iterator[str]:
    leaves = "left" if result.source == "vendor" else "is forecast to leave"
    count = counted(len(result.cpu_operators), "operator")
    if result.cpu_operators and not result.graphs:
        yield f"NXP's compiler {leaves} the whole model on the CPU."
    elif result.cpu_operators and result.cpu_ms > result.total_ms / 2:
        worst = max(result.cpu_operators, key=lambda operator: operator.ms)
        yield (
            f"NXP's compiler {leaves} {count} on the CPU, for an estimated "
            f"{result.cpu_ms / result.total_ms:.0%} of the time. The slowest is {worst.type} "
            f"{worst.name!r}, at {worst.ms:.3g} ms."
        )
