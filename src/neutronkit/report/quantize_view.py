"""What tflite-profiler and tflite-quantizer print."""

import math
from collections import defaultdict
from collections.abc import Sequence

from neutronkit.graph import Port
from neutronkit.quantizer.results import (
    Candidate,
    InputRange,
    OtherPrecision,
    ProfileResult,
    QuantizeResult,
    Step,
    TransformerRewrites,
)
from neutronkit.report.console import byte_size, note, say, table, warn
from neutronkit.report.evaluate_view import verdict_lines
from neutronkit.wording import counted, some


def show_profile(result: ProfileResult, output: str) -> None:
    note(result.notes)
    say(
        f"Wrote {output}: {counted(result.tensors, 'tensor')}, "
        f"profiled on {counted(result.samples, 'sample')}.",
        *_calibration(result.inputs),
    )
    warn(result.warnings)


def show_quantized(result: QuantizeResult, output: str, *, every_operator: bool = False) -> None:
    note(result.notes)
    if result.evaluation:
        say(*verdict_lines(result.evaluation))
    total = result.quantized_operators + len(result.exceptions)
    say(
        f"Wrote {output} ({byte_size(len(result.model))}): {result.quantized_operators:,} of "
        f"{counted(total, 'operator')} in {result.variable_type}.",
        *_calibration(result.calibration),
        *table([*_ports("input", result.inputs), *_ports("output", result.outputs)]),
        *_exceptions(result.exceptions, total if every_operator else 5),
    )
    if rewrites := result.transformer:
        say(f"Transformer: {describe_rewrites(rewrites)}.")
        if rewrites.steps:
            say("What each rewrite gains, on held-out samples:", *_steps(rewrites.steps))
    if result.steps:
        say("Refinement, on held-out samples:", *_steps(result.steps))
    if result.sqnr_db is not None:
        say(f"SQNR of the worst output: {result.sqnr_db:.1f} dB.")
    if len(result.tried) > 1:
        say(f"Mending: {describe_search(result.tried)}")
    warn(result.warnings)


def describe_search(tried: Sequence[Candidate]) -> str:
    chosen = next(candidate for candidate in tried if candidate.chosen)
    if chosen is tried[0]:
        return f"nothing helped, of {counted(len(tried) - 1, 'choice')} tried."
    return f"{chosen.label}; an estimated {chosen.ms:.3g} ms, from {tried[0].ms:.3g}."


def describe_rewrites(rewrites: TransformerRewrites) -> str:
    return (
        f"{counted(rewrites.attention_blocks, 'attention block')} and "
        f"{counted(rewrites.norms, 'norm')} rewritten for INT8 and checked in float, with "
        f"{rewrites.added_multiplications_percent:.1f}% more multiplications"
    )


def _steps(steps: Sequence[Step]) -> list[str]:
    def row(step: Step) -> tuple[str, str, str]:
        if math.isnan(step.gain_db):
            return step.name, "", "kept without a trial, as it costs little"
        return step.name, f"{step.gain_db:+.1f} dB", "" if step.kept else "dropped"

    return table(list(map(row, steps)), "<>")


def _calibration(inputs: Sequence[InputRange]) -> list[str]:
    return [f"Calibration range of {seen.name}: {seen.min:g} to {seen.max:g}" for seen in inputs]


def _ports(role: str, ports: Sequence[Port]) -> list[tuple[str, ...]]:
    return [
        (
            role,
            port.name,
            f"{port.type}{list(port.shape)}",
            "" if port.scale is None else f"scale {port.scale:.6g}, zero point {port.zero_point}",
        )
        for port in ports
    ]


def _exceptions(operators: Sequence[OtherPrecision], shown: int) -> list[str]:
    names = defaultdict(list)
    for op in operators:
        names[op.precision, op.type, op.reason].append(op.name)
    lines = [
        f"  {len(group)} {kind} in {precision} ({reason}): {some(group, shown)}"
        for (precision, kind, reason), group in names.items()
    ]
    return ["Kept in float or in higher precision:", *lines] if lines else []
