"""From a comparison of two models to the result that the user sees."""

import math
from collections.abc import Sequence
from dataclasses import replace

from neutronkit.datasets import Dataset
from neutronkit.evaluation.advice import Attempt, next_step
from neutronkit.evaluation.comparison import Comparison
from neutronkit.evaluation.metric import Metric
from neutronkit.evaluation.results import EvaluateResult, LayerLoss, OutputError
from neutronkit.evaluation.sqnr import IDENTICAL
from neutronkit.evaluation.verdict import findings
from neutronkit.wording import some


def assess(
    comparison: Comparison,
    samples: Dataset,
    metric: Metric | None,
    layers: Sequence[LayerLoss],
    attempt: Attempt,
) -> EvaluateResult:
    card, outputs = comparison.card, comparison.outputs
    count = sum(loss >= 0 for loss in comparison.losses)
    task = card.result() if card else None
    if task and metric and metric.rests_on_labels and task.labels_unfit:
        task = metric = None
        outputs = tuple(replace(output, top1_agreement=None) for output in outputs)
    states = {state.output for state in samples.states}
    found = findings(outputs, task, metric, count, attempt.max_drop, states)
    grade = found[0].grade
    result = EvaluateResult(
        count,
        _worst_sqnr(outputs),
        outputs,
        reference_accuracy=None,
        accuracy=None,
        layers=tuple(layers),
        notes=samples.notes,
        # Channels that a good model's task never needed are no cause for alarm.
        warnings=(
            *samples.warnings,
            *comparison.warnings,
            *_collapses(outputs) * (grade != "good"),
        ),
        verdict=grade,
        verdict_reasons=tuple(finding.reason for finding in found),
        task=task,
    )
    if card and task and task.name == "classify" and (points := card.against_labels):
        # Rounding takes back what going through points has added in the last bits.
        before, after = (round(x / 100 * card.labelled) / card.labelled for x in points)
        result = replace(result, reference_accuracy=before, accuracy=after)
    attempt = replace(attempt, overflow=comparison.overflow)
    return replace(result, next_step=next_step(found[0], attempt, result, metric))


def _worst_sqnr(outputs: Sequence[OutputError]) -> float:
    measured = [output.sqnr_db for output in outputs if not math.isnan(output.sqnr_db)]
    worst = min(measured, default=math.nan)
    return math.nan if worst >= IDENTICAL and len(measured) < len(outputs) else worst


def _collapses(outputs: Sequence[OutputError]) -> list[str]:
    warnings = []
    for output in outputs:
        for axis in sorted({channel.axis for channel in output.collapsed}):
            lost = [f"{c.index} ({c.sqnr_db:.0f} dB)" for c in output.collapsed if c.axis == axis]
            warnings.append(
                f"output {output.name!r} has channels that collapse, on axis {axis}: {some(lost)}. "
                "They are small beside the others with which they share a scale."
            )
    return warnings
