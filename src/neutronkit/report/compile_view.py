"""What neutron-compiler prints."""

from collections import defaultdict
from collections.abc import Iterator

from neutronkit.compiler.result import CompileResult, CpuOperator
from neutronkit.report.console import byte_size, note, say, warn
from neutronkit.report.statistics import graph_statistics, overall_statistics
from neutronkit.targets.micro import tensor_arena_bytes
from neutronkit.wording import counted

_NAMES_SHOWN = 3


def show_compilation(result: CompileResult, statistics: bool, verbose: bool) -> None:
    for graph in result.graphs if statistics else ():
        say(*graph_statistics(graph, result._stages.target), "")
    say(*overall_statistics(result), "")
    if result.cpu_operators:
        say("On the CPU:", *_cpu_lines(result.cpu_operators, verbose), "")
    say(_offload_line(result), _latency_line(result))
    if result.forecast:
        say(str(result.forecast))
    if result._stages.target.is_mcu:
        arena = byte_size(tensor_arena_bytes([result._stages.source]))
        say(
            "The sizes above are for our microcode. In TFLite Micro, the input model needs a "
            f"tensor arena of about {arena}."
        )
    if result.files:
        say(f"Wrote {', '.join(map(str, result.files))}")
    note((*result.notes, *(result.forecast.notes if result.forecast else ())))
    warn(result.warnings)


def _offload_line(result: CompileResult) -> str:
    counts = result.operators
    return (
        f"{counts.npu} of {counted(counts.total, 'operator')} on the {result.target} NPU, "
        f"in {counted(len(result.graphs), 'graph')}."
    )


def latency(result: CompileResult) -> str:
    return (
        f"{result.total_ms:.3f} ms (NPU {result.npu_ms:.3f}, CPU {result.cpu_ms:.3f}, "
        f"hand-overs {result.handover_ms:.3f})"
    )


def _latency_line(result: CompileResult) -> str:
    return (
        f"Estimated latency: {latency(result)}; "
        f"the CPU alone would take {result.cpu_only_ms:.3f} ms."
    )


def _about(ms: float) -> str:
    return f"about {ms:.3f} ms" if ms >= 0.001 else "under 0.001 ms"


def _cpu_lines(operators: tuple[CpuOperator, ...], verbose: bool) -> Iterator[str]:
    """Operators of one type that break the same rules share an entry. The costliest come first."""
    alike: dict[object, list[CpuOperator]] = defaultdict(list)
    for operator in operators:
        alike[operator.type, *(reason.rule for reason in operator.reasons)].append(operator)
    for group in sorted(alike.values(), key=lambda group: -sum(each.ms for each in group)):
        shown = group if verbose else group[:_NAMES_SHOWN]
        for operator in shown:
            yield f"  {operator.type} {operator.name!r} ({_about(operator.ms)})"
            yield from (f"    {reason}." for reason in operator.reasons)
        if rest := group[len(shown) :]:
            ms = sum(operator.ms for operator in rest)
            yield f"  and {len(rest)} more like these ({_about(ms)}); --verbose lists them"
        yield from (f"    Fix: {fix}" for fix in dict.fromkeys(r.fix for r in group[0].reasons))
