"""A build in a few lines, short enough to paste."""

import shlex
from collections import Counter
from collections.abc import Iterator

from neutronkit.graph import Port
from neutronkit.report.benchmark_view import headline
from neutronkit.report.build_record import BuildResult
from neutronkit.report.compile_view import latency
from neutronkit.report.console import byte_size, table
from neutronkit.report.inspect_view import origin
from neutronkit.wording import counted

_Rows = Iterator[tuple[str, str]]
_SHOWN = 3


def summary(result: BuildResult) -> list[str]:
    rows = [
        *_accuracy(result),
        *_kept_float(result),
        *_offload(result),
        *_cost(result),
        *_ports("Input", result.inputs),
        *_ports("Output", result.outputs),
        *_verdicts(result),
        *(("Note", note) for note in result.notes),
        *(("Warning", warning) for warning in result.warnings),
    ]
    return [f"{result.source} ({result.source_kind}) for {result.compilation.target}", *table(rows)]


def _accuracy(result: BuildResult) -> _Rows:
    evaluation, samples = result.evaluation, result.samples
    if evaluation is None:
        figure = "" if result.accuracy is None else f"INT8 {result.accuracy:.1%}; "
        yield "Accuracy", f"{figure}not compared with float, as the model came quantized"
        return
    if evaluation.reference_accuracy is not None:
        yield "Accuracy", f"float {evaluation.reference_accuracy:.1%}, INT8 {result.accuracy:.1%}"
    worst = min(evaluation.outputs, key=lambda output: output.sqnr_db)
    text = f"SQNR {worst.sqnr_db:.1f} dB"
    if len(evaluation.outputs) > 1:
        text += f" at the worst output, {worst.name!r}"
    elif worst.top1_agreement is not None:
        text += f", same top-1 on {worst.top1_agreement:.1%}"
    yield "Against float", text
    yield "Samples", f"{samples.calibration} calibrated, and {samples.evaluation} others evaluated"


def _kept_float(result: BuildResult) -> _Rows:
    exceptions = result.quantization.exceptions if result.quantization else ()
    counts = Counter(operator.reason for operator in exceptions)
    for reason, count in counts.most_common(_SHOWN):
        first = next(operator for operator in exceptions if operator.reason == reason)
        others = f" and {count - 1} more" if count > 1 else ""
        yield "Not INT8", f"{first.type} {first.name!r}{others}: {reason}"


def _offload(result: BuildResult) -> _Rows:
    compiled = result.compilation
    share = f"{compiled.operators.npu} of {counted(compiled.operators.total, 'operator')}"
    yield "Offload", f"{share} on the NPU, in {counted(len(compiled.graphs), 'graph')}"
    costliest = sorted(compiled.cpu_operators, key=lambda operator: -operator.ms)
    for operator in costliest[:_SHOWN]:
        yield "On the CPU", f"{operator.type} {operator.name!r}: {operator.reasons[0]}"
    if len(costliest) > _SHOWN:
        yield "", f"and {len(costliest) - _SHOWN} more; the report has each, with its fix"


def _cost(result: BuildResult) -> _Rows:
    compiled, memory = result.compilation, result.compilation.memory
    yield "Latency", f"estimated {latency(compiled)}"
    sizes = {"model": memory.model_bytes, "arena": memory.arena_bytes, "TCM": memory.tcm_bytes}
    yield "Memory", ", ".join(f"{name} {byte_size(size)}" for name, size in sizes.items() if size)


def _ports(role: str, ports: tuple[Port, ...]) -> _Rows:
    for port in ports:
        scale = f", scale {port.scale:.6g}, zero point {port.zero_point}" if port.scale else ""
        yield role, f"{port.name}: {port.type}{list(port.shape)}{scale}"


def _verdicts(result: BuildResult) -> _Rows:
    check = result.verification
    verdict = "yes" if check.bit_exact else "NO"
    yield (
        "Bit-exact",
        f"{verdict}, against LiteRT's reference on {counted(check.samples, 'sample')}",
    )
    if vendor := result.vendor:
        left = counted(vendor.cpu_operator_count, "operator")
        yield "Vendor model", f"{origin(vendor.summary)}, with {left} on the CPU"
    if result.benchmark:
        yield "Board", headline(result.benchmark)


def next_steps(result: BuildResult) -> list[str]:
    """Where the files are, and the command to run next."""
    if result.folder is None:
        return []
    path = {role: shlex.quote(str(result.folder / name)) for role, name in result.files.items()}
    if result.failed_checks:
        return [f"No model was written. See {path['report']}"]
    rows = [
        (path["int8_model"], "standard TFLite, for NXP's compiler and the real NPU"),
        (path["compiled_model"], "our microcode, which our delegate runs on a CPU"),
        *([(path["vendor_model"], "what the vendor's compiler made")] if result.vendor else []),
        (path["report"], "the report"),
    ]
    graph = path.get("vendor_model", path["compiled_model"])
    board = result.deployment.host if result.deployment else "HOST" if result.vendor else ""
    command = f"benchmark_model --graph {graph} --enable_op_profiling=true"
    return ["Wrote", *table(rows), f"Next: {command}" + (f" --board {board}" if board else "")]
