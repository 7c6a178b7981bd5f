"""The accuracy gates, --max-drop and --min-sqnr. A broken model fails both."""

import math

from neutronkit.evaluation.agreement import GOOD_AGREEMENT
from neutronkit.evaluation.messages import describe_drop
from neutronkit.evaluation.results import EvaluateResult


def failed_gates(
    result: EvaluateResult, *, min_sqnr: float | None, max_drop: float | None
) -> list[str]:
    """A sentence for each gate that the model fails."""
    failed = []
    if max_drop is not None and (missed := _missed_drop(result, max_drop)):
        failed.append(missed)
    if min_sqnr is not None and (missed := _missed_sqnr(result, min_sqnr)):
        failed.append(missed)
    if not failed and result.verdict == "broken" and (min_sqnr, max_drop) != (None, None):
        failed.append(
            f"the model is broken, so it fails every accuracy gate: {result.verdict_reasons[0]}"
        )
    return failed


def _missed_drop(result: EvaluateResult, max_drop: float) -> str | None:
    task = result.task
    if task is None or math.isnan(task.drop):
        return f"--max-drop cannot be checked: {result.verdict_reasons[0]}"
    if task.is_ratio:
        return f"--max-drop cannot be checked, as a drop in {task.metric} needs targets."
    # Sums in another order differ in their last bits.
    if task.drop > max_drop + 1e-9:
        missed = f"{describe_drop(task)}, and --max-drop allows {max_drop:g}."
        if task.in_points and not task.labelled and task.name != "embed":
            missed += " Without labels every change counts as a loss, so the drop is overstated."
        return missed
    return None


def _missed_sqnr(result: EvaluateResult, min_sqnr: float) -> str | None:
    if not result.outputs:
        return "--min-sqnr cannot be checked, as the models' outputs differ. Use --max-drop."
    low = [o for o in result.outputs if o.kind == "values" and not o.sqnr_db >= min_sqnr]
    if low:
        worst = min(low, key=lambda output: output.sqnr_db)
        missed = (
            f"output {worst.name!r} has an SQNR of {worst.sqnr_db:.1f} dB, below the "
            f"{min_sqnr:g} dB that --min-sqnr asks for."
        )
        if result.task and result.verdict == "good":
            missed += f" By {result.task.metric} the model is good: gate on that, with --max-drop."
        return missed
    for output in result.outputs:
        if output.agreement is not None and output.agreement < GOOD_AGREEMENT[output.kind]:
            return (
                f"output {output.name!r} cannot be measured in decibels, so --min-sqnr asks that "
                f"{GOOD_AGREEMENT[output.kind]:.0%} of it match the float model's. "
                f"{output.agreement:.1%} does."
            )
    return None
