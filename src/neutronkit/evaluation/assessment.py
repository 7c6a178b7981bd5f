"""From a comparison of two models to the result that the user sees."""

import math
from collections.abc import Sequence

from neutronkit.evaluation.advice import Options, choose_remedy, with_remedy
from neutronkit.evaluation.comparison import Comparison
from neutronkit.evaluation.messages import describe_finding
from neutronkit.evaluation.metric import Metric
from neutronkit.evaluation.results import EvaluateResult, Finding, LayerLoss, OutputError, Remedy
from neutronkit.evaluation.sqnr import IDENTICAL
from neutronkit.evaluation.verdict import findings


def assess(
    comparison: Comparison,
    metric: Metric | None,
    layers: Sequence[LayerLoss],
    options: Options,
    suspects: Sequence[Remedy],
    doubts: Sequence[Finding],
) -> EvaluateResult:
    task, outputs = comparison.task, comparison.outputs
    found = findings(comparison, metric, options.get("max_drop"), doubts)
    before, after = comparison.accuracies or (None, None)
    result = EvaluateResult(
        comparison.samples,
        _worst_sqnr(outputs),
        outputs,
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
