"""What tflite-optimizer prints."""

from neutronkit.optimizer.result import OptimizeResult
from neutronkit.report.console import byte_size, note, say, table, warn
from neutronkit.wording import counted

_MOST_LISTED = 10


def show_optimization(result: OptimizeResult, output: str, *, verbose: bool) -> None:
    note((*result.notes, *(result.forecast.notes if result.forecast else ())))
    before, after = result.operators_before, result.operators
    say(
        f"Wrote {output}: {counted(sum(after.values()), 'operator')} "
        f"(from {sum(before.values()):,}), {byte_size(len(result.model))}."
    )
    counts = [(kind, before.get(kind, 0), "->", after.get(kind, 0)) for kind in before | after]
    if changed := [row for row in counts if row[1] != row[3]]:
        say(*table(changed, "<><>"))
    if verbose and result.rewrites:
        say("Rewrites:", *table(result.rewrites.items(), "<>"))
    if result.verified:
        sameness = "bit for bit the same" if result.exact else "the same up to rounding"
        say(f"On a random sample, the outputs are {sameness}.")
    if result.forecast:
        say(str(result.forecast))
    listed = result.cpu_operators[: None if verbose else _MOST_LISTED]
    for op in listed:
        say(*(f"{op.type} {op.name!r} stays on the CPU: {why}. {why.fix}" for why in op.reasons))
    if rest := len(result.cpu_operators) - len(listed):
        say(f"So do {rest:,} more. --verbose lists them all.")
    warn(result.warnings)
