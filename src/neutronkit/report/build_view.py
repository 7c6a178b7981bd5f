"""A build in a few lines that fit a screen: the verdict, and one set of figures for the chip."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from neutronkit.graph import Port
from neutronkit.report.benchmark_view import headline
from neutronkit.report.build_record import BuildResult
from neutronkit.report.console import byte_size, table
from neutronkit.report.evaluate_view import describe_output, metric_rows, verdict_rows
from neutronkit.report.html import render_report
from neutronkit.report.html.tradeoff import Chart, Point, chart
from neutronkit.report.quantize_view import describe_rewrites, describe_search
from neutronkit.wording import counted, layer_name, shell_words

_Rows = Iterator[tuple[str, str]]
_SHOWN = 3
_PORTS_SHOWN = 4
_SDK_SOURCES = {
    "flag": "",
    "vendor compiler": " (the compiler's)",
    "board": " (the board's)",
    "newest known": " (the newest in a BSP)",
}


def summary(result: BuildResult, *, every_note: bool = False) -> list[str]:
    notes = [*result.notes, *result.forecast.notes]
    shown = notes if every_note or len(notes) <= _SHOWN else notes[: _SHOWN - 1]
    more = f"and {len(notes) - len(shown)} more, in the report or with --verbose"
    rows = [
        *verdict_rows(result),
        *_accuracy(result),
        *(("Chosen", choice) for choice in result.choices),
        *_rewrites(result),
        *_kept_float(result),
        *_vendor(result),
        *([("Board", headline(result.benchmark))] if result.benchmark else []),
        *_micro(result),
        *_inputs(result),
        *_ports("Output", result.outputs),
        *_bit_exact(result),
        *(("Note", note) for note in shown),
        *[("", more)] * (len(shown) < len(notes)),
        *(("Warning", warning) for warning in all_warnings(result)),
    ]
    return [f"{result.source} ({result.source_kind}) for {result.forecast.target}", *table(rows)]


def all_warnings(result: BuildResult) -> list[str]:
    micro = result.micro.warnings if result.micro else ()
    return list(dict.fromkeys([*result.warnings, *result.forecast.warnings, *micro]))


def html_report(result: BuildResult, pictures: str) -> str:
    return render_report(
        result.compilation,
        target=result._target,
        title=result.source,
        pictures=pictures,
        verdict=result,
        evaluation=result.evaluation,
        failed_checks=result.failed_checks,
        forecast=result.forecast,
        chart=_tradeoff(result),
        summary=summary(result, every_note=True),
    )


def _tradeoff(result: BuildResult) -> Chart | None:
    """What --mixed-precision tried, in the terms of the bound that it was given."""
    tried = result.quantization.tried if result.quantization else ()
    by_drop = any(candidate.drop is not None for candidate in tried)
    points = [
        Point(candidate.label, candidate.ms, value, candidate.chosen)
        for candidate in tried
        if (value := candidate.drop if by_drop else candidate.sqnr_db) is not None
    ]
    if len(points) < 2:
        return None
    bound = result.options.get("max_drop" if by_drop else "min_sqnr")
    title = f"Drop in {result.task.metric}" if by_drop and result.task else "SQNR, dB"
    return chart(
        points, title, bound if isinstance(bound, int | float) else None, rising=not by_drop
    )


def _accuracy(result: BuildResult) -> _Rows:
    evaluation, task, samples = result.evaluation, result.task, result.samples
    if evaluation is None:
        if task:
            where = counted(task.samples, "labelled sample")
            yield "Accuracy", f"{task.metric} INT8 {task.format(task.int8)}; on {where}"
        return
    yield from metric_rows(task)
    if evaluation.outputs and not task:
        worst = min(
            evaluation.outputs, key=lambda o: math.inf if math.isnan(o.sqnr_db) else o.sqnr_db
        )
        which = f" at the worst output, {worst.name!r}" if len(evaluation.outputs) > 1 else ""
        yield "Against float", describe_output(worst) + which
    yield "Samples", f"{samples.calibration} calibrated, and {samples.evaluation} others evaluated"


def _rewrites(result: BuildResult) -> _Rows:
    if result.quantization and result.quantization.transformer:
        yield "Transformer", describe_rewrites(result.quantization.transformer)


def _kept_float(result: BuildResult) -> _Rows:
    exceptions = result.quantization.exceptions if result.quantization else ()
    counts = Counter(operator.reason for operator in exceptions)
    for reason, count in counts.most_common(_SHOWN):
        first = next(operator for operator in exceptions if operator.reason == reason)
        others = f" and {count - 1} more" if count > 1 else ""
        yield "Not INT8", f"{first.type} {layer_name(first.name)}{others}: {reason}"
    if result.quantization and len(result.quantization.tried) > 1:
        yield "Mending", describe_search(result.quantization.tried)


def _vendor(result: BuildResult) -> _Rows:
    forecast = result.forecast
    on_npu = forecast.operators - len(forecast.cpu_operators)
    heading = "Result" if forecast.source == "vendor" else "Forecast"
    yield (
        heading,
        f"NXP's compiler, SDK {forecast.sdk_version}{_SDK_SOURCES[forecast.sdk_source]}: "
        f"{_offload(on_npu, forecast.operators, forecast.graphs)}",
    )
    # Float layers, and the conversions around them, have their own rows.
    floats = {op.name for op in result.quantization.exceptions} if result.quantization else set()
    conversions = ("QUANTIZE", "DEQUANTIZE") if floats else ()
    others = (
        x for x in forecast.cpu_operators if x.name not in floats and x.type not in conversions
    )
    costliest = sorted(others, key=lambda operator: -operator.ms)
    for operator in costliest[:_SHOWN]:
        why = f": {operator.reasons[0]}" if operator.reasons else ""
        yield "On the CPU", f"{operator.type} {layer_name(operator.name)}{why}"
    if len(costliest) > _SHOWN:
        yield "", f"and {len(costliest) - _SHOWN} more; the report has each, with its fix"
    yield (
        "Latency",
        f"estimated {forecast.total_ms:.3f} ms (NPU {forecast.npu_ms:.3f}, "
        f"CPU {forecast.cpu_ms:.3f}, hand-overs {forecast.handover_ms:.3f})",
    )


def _micro(result: BuildResult) -> _Rows:
    if micro := result.micro:
        file = "NXP's file" if micro.file == "vendor_model" else "the INT8 file"
        ram = f"about {byte_size(micro.ram_bytes)} of RAM (arena {byte_size(micro.arena_bytes)})"
        yield "Firmware", f"with {file}, {ram} and {byte_size(micro.flash_bytes)} of flash"


def _bit_exact(result: BuildResult) -> _Rows:
    if check := result.verification:
        against = f"against LiteRT's reference on {counted(check.samples, 'sample')}"
        yield (
            "Bit-exact",
            f"{'yes' if check.bit_exact else 'NO'}: our own compiler's model, {against}",
        )


def _offload(on_npu: int, total: int, graphs: int) -> str:
    return f"{on_npu} of {counted(total, 'operator')} on the NPU, in {counted(graphs, 'graph')}"


def _ports(role: str, ports: Sequence[Port]) -> _Rows:
    shown = ports if len(ports) <= _PORTS_SHOWN else ports[: _PORTS_SHOWN - 1]
    for port in shown:
        scale = f", scale {port.scale:.6g}, zero point {port.zero_point}" if port.scale else ""
        yield role, f"{port.name}: {port.type}{list(port.shape)}{scale}"
    if len(shown) < len(ports):
        yield "", f"and {len(ports) - len(shown)} more, which build.json lists"


def _inputs(result: BuildResult) -> _Rows:
    yield from _ports("Input", result.inputs)
    if ranges := result.samples.input_ranges[:_PORTS_SHOWN]:
        yield "Input range", ", ".join(f"{r.name}: {r.min:.4g} to {r.max:.4g}" for r in ranges)


def next_steps(result: BuildResult) -> list[str]:
    """Where the files are, and what to do with them."""
    if result.folder is None:
        return []
    path = {role: shell_words(str(result.folder / name)) for role, name in result.files.items()}
    if result.failed_checks:
        return [f"No model was written. See {path['report']}"]
    purposes = {
        "int8_model": "standard TFLite, for NXP's compiler and the real NPU",
        "head": "the decoding that was cut out, to run on the host",
        "vendor_model": "what NXP's compiler made, for the real NPU",
        "app": "a program for the board, with the model inside",
        "firmware": "C for an MCU, with the model inside",
        "report": "the report",
    }
    rows = [(path[role], purpose) for role, purpose in purposes.items() if role in path]
    return ["Wrote", *table(rows), f"Next: {_next_command(result, path)}"]


def _next_command(result: BuildResult, path: dict[str, str]) -> str:
    if not result.forecast.graphs:
        return (
            f"run {path['int8_model']} as it is. NXP's compiler would leave all of it on the CPU."
        )
    if result.vendor is None and "firmware" in path:
        return (
            f"{path['firmware']} runs on the MCU's CPU as it is. For the NPU, build again with "
            "--vendor-compiler and the folder of NXP's SDK, so that NXP's compiler runs."
        )
    if result.vendor is None:
        return (
            f"give {path['int8_model']} to NXP's compiler. To have build do that, add "
            "--vendor-compiler with the folder of NXP's SDK."
        )
    if "firmware" in path:
        return f"add {path['firmware']} to your project, as its README says."
    host = result.deployment.host if result.deployment else "HOST"
    graph = path["vendor_model"]
    return f"benchmark_model --graph {graph} --enable_op_profiling=true --board {host}"
