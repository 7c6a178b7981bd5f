"""From a comparison of two models to the result that the user sees."""

import math
from collections.abc import Sequence
from dataclasses import replace

from neutronkit.evaluation.advice import Options, choose_remedy, with_remedy
from neutronkit.evaluation.comparison import Comparison
from neutronkit.evaluation.messages import describe_finding
from neutronkit.evaluation.results import EvaluateResult, LayerLoss, OutputError, Remedy
from neutronkit.evaluation.sqnr import IDENTICAL


def assess(
    comparison: Comparison,
    layers: Sequence[LayerLoss],
    options: Options,
    suspects: Sequence[Remedy],
) -> EvaluateResult:
    card, outputs, task = comparison.card, list(comparison.outputs()), None
    before = after = None
    if card:
        task = card.result()
    if card and task and task.name == "classify":
        if labelled := len(card.against_labels[0]):
            # Rounding takes back what going through points has added in the last bits.
            hits = (round(x / 100 * labelled) for x in card.figures(card.against_labels))
            before, after = (count / labelled for count in hits)
        for at in card.metric.outputs_read or () if outputs else ():
            outputs[at] = replace(outputs[at], top1_agreement=task.agreement["score"] / 100)
    found = comparison.findings(task, options.get("max_drop"))
    result = EvaluateResult(
        comparison.samples,
        _worst_sqnr(outputs),
        tuple(outputs),
        reference_accuracy=before,
        accuracy=after,
        layers=tuple(layers),
        verdict=found[0].grade,
        verdict_reasons=tuple(describe_finding(finding, task) for finding in found),
        findings=tuple(found),
        task=task,
    )
    return with_remedy(result, choose_remedy(result, options, suspects))


def _worst_sqnr(outputs: Sequence[OutputError]) -> float:
    measured = [output.sqnr_db for output in outputs if not math.isnan(output.sqnr_db)]
    worst = min(measured, default=math.nan)
    return math.nan if worst >= IDENTICAL and len(measured) < len(outputs) else worst
