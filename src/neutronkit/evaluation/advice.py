"""The one next step after a verdict. It never repeats what this run has already done."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from neutronkit.evaluation.messages import FINDINGS, describe_remedy
from neutronkit.evaluation.results import EvaluateResult, Remedy
from neutronkit.evaluation.verdict import FEWEST_SAMPLES, GOOD_DB
from neutronkit.targets import Target

Options = Mapping[str, Any]
"""The running command's options, by their Python names. Advice names no others as flags."""

_MOST_TIMES = 10


def choose_remedy(result: EvaluateResult, options: Options, suspects: Sequence[Remedy]) -> Remedy:
    """`suspects` are remedies for likely causes of a loss. They go before more precision."""
    gravest = result.findings[0]
    kind, min_sqnr = FINDINGS[gravest.kind][1], options.get("min_sqnr")
    if min_sqnr is not None and result.sqnr_db < min_sqnr:
        if result.task and gravest.grade == "good":
            return Remedy("gate_on_metric", {"metric": result.task.metric})
    elif kind == "more_samples":
        return Remedy(kind, {"times": _times_as_many(result)})
    elif kind:
        return Remedy(kind, {"subject": gravest.subject} if gravest.subject else {})
    elif gravest.grade == "good":
        if not options.get("vendor_compiler", True):
            return Remedy("vendor_compiler")
        is_mcu = isinstance(target := options.get("target"), Target) and target.is_mcu
        return Remedy("check_in_firmware" if is_mcu else "check_on_board")
    return suspects[0] if suspects else _more_precision(result, options)


def with_remedy(result: EvaluateResult, remedy: Remedy) -> EvaluateResult:
    return replace(result, remedy=remedy, next_step=describe_remedy(remedy))


def stopped_by_budget(result: EvaluateResult, needs_ms: float) -> EvaluateResult:
    """For a search whose next move would have taken so long."""
    is_last_resort = result.remedy == Remedy("retrain")
    return with_remedy(result, Remedy("more_time", {"ms": needs_ms})) if is_last_resort else result


def _more_precision(result: EvaluateResult, options: Options) -> Remedy:
    if "refine" not in options:
        return Remedy("build")
    is_build = "mixed_precision" in options
    if not options["refine"]:
        return Remedy("allow_refine" if is_build else "refine")
    if is_build and options["mixed_precision"] is False:
        return Remedy("allow_float")
    if not is_build and (options["max_drop"], options["min_sqnr"]) == (None, None):
        return Remedy("gate", {"gate": _gate(result)})
    fixed = [f"--{port}-type" for port in ("input", "output") if options.get(f"{port}_type")]
    return Remedy("free_ports", {"flags": " and ".join(fixed)}) if fixed else Remedy("retrain")


def _gate(result: EvaluateResult) -> str:
    """One that the model misses now, or the search would have nothing to do."""
    if (
        (bound := result.findings[0].figures.get("bound"))
        and result.task
        and not result.task.is_ratio
    ):
        return f"--max-drop {bound:.3g}"
    # Collapsed channels hide behind a high figure, so the bound must lie well above it.
    above = 0 if math.isnan(result.sqnr_db) else 10 * math.ceil(result.sqnr_db / 10 + 1)
    return f"--min-sqnr {max(above, GOOD_DB):g}"


def _times_as_many(result: EvaluateResult) -> int:
    """An interval narrows with the root of the number of samples."""
    factor, task = 2 * FEWEST_SAMPLES / result.samples, result.task
    if task and (bound := result.findings[0].figures.get("bound")):
        margin = max(abs(bound - task.drop), bound / 2)
        factor = max(factor, min(((task.drop_interval[1] - task.drop) / margin) ** 2, _MOST_TIMES))
    return max(math.ceil(factor), 2)
