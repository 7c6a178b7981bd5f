"""Whether a quantized model is fit to ship: good, degraded, broken or unknown, and why.

The task's metric decides where there is one. Decibels only stand in for it, so on their own they
must be high before a model is called good.
"""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from neutronkit.evaluation.agreement import GOOD_AGREEMENT
from neutronkit.evaluation.comparison import Comparison
from neutronkit.evaluation.metric import Bounds, Metric
from neutronkit.evaluation.results import EvaluateResult, Finding, Grade, OutputError, TaskResult
from neutronkit.evaluation.sqnr import IDENTICAL

FEWEST_SAMPLES = 16
_FEWEST_FOR_OUTPUTS = 8  # errors differ far less between samples than a metric does
GRAVE = 3.0  # an interval that ends within this many bounds rules out a grave loss
_MOST_AT_RISK = 1.5  # in bounds; MobileNets that had more lost 1.5 to 3 points
_LEEWAY = 2.0  # the points by which a generous --max-drop can stretch what is called good
_BROKEN_LOSS = 1 / 3  # of what the float model scores above chance
_BROKEN_DB, _DEGRADED_DB, GOOD_DB = 12.0, 20.0, 30.0
_DEGRADED_CHANNEL_DB, _GOOD_CHANNEL_DB = 14.0, 20.0  # errors of a fifth and a tenth
_VARYING_DB = 6.0
_STEADY_DB = 12.0  # the output varies between samples by under a quarter of its size
_AGREEING_DB = 12.0  # with less, answers that agree with float may do so by luck
_LOST_DB = 3.0
_LOST_CHANNELS = 1 / 6  # a row of box, score and class that loses one of them
_BROKEN_AGREEMENT = 0.5
RISK_FACTOR = 4
"""A sample is at risk if so many times its error would change its answer."""
_FLOAT_IS_UNFIT = (
    "float_at_chance",
    "float_is_constant",
    "float_misses_targets",
    "float_no_better_than_mean",
)
_SEVERITY = ("good", "unknown", "degraded", "broken")


def findings(
    comparison: Comparison, metric: Metric | None, max_drop: float | None, others: Sequence[Finding]
) -> list[Finding]:
    """The gravest first. Its grade is the verdict. `others` come from outside the comparison."""
    outputs, task, samples = comparison.outputs, comparison.task, comparison.samples
    found = list(others)
    judged = {at: output for at, output in enumerate(outputs) if at not in comparison.states}
    judged = judged or dict(enumerate(outputs))
    if judged and all(output.is_constant for output in judged.values()):
        found.append(Finding("float_is_constant", "unknown"))
    elif judged and all(output.sqnr_db >= IDENTICAL for output in outputs):
        by_task = _by_task(comparison, task, metric, max_drop) if task and metric else []
        found += [finding for finding in by_task if finding.kind in _FLOAT_IS_UNFIT]
        return [*found, Finding("identical", "good", {"samples": samples})]
    read: Collection[int] = ()
    if task and metric:
        found += [x for x in _by_task(comparison, task, metric, max_drop) if x not in found]
    if task and metric and not math.isnan(task.drop):
        samples = task.samples  # which leaves out those without a label
        read = judged if metric.outputs_read is None else metric.outputs_read
        is_proved = task.labelled and all(finding.grade == "good" for finding in found)
        if metric.bounds.needs_clean_outputs and not is_proved:
            found += _noisy_answers([judged[at] for at in read if at in judged])
    unread = [_by_output(output) for at, output in judged.items() if at not in read]
    unread.sort(key=lambda finding: -finding.excess)
    found += [x for x in unread if x.grade != "good"] or unread[:1]  # of sound ones, the worst
    fewest = FEWEST_SAMPLES if task else _FEWEST_FOR_OUTPUTS
    if samples < fewest and all(finding.grade == "good" for finding in found):
        found.append(Finding("too_few_samples", "unknown", {"samples": samples, "fewest": fewest}))
    return sorted(found, key=lambda finding: -_SEVERITY.index(finding.grade))


def blames_quantization(result: EvaluateResult) -> bool:
    """Whether the model misses a bound that less rounding error could meet."""
    return any(finding.excess > 1 for finding in result.findings)


def allowed_drop(task: TaskResult, bounds: Bounds, max_drop: float | None = None) -> float:
    """The most that a good model loses."""
    if bounds.against_float and not task.labelled:
        usual = abs(task.float - bounds.against_float[0])
        max_drop = None if task.is_ratio else max_drop
    else:
        usual = abs(task.float) / 100 if bounds.drop is None else bounds.drop
    if max_drop is None:
        return usual
    return min(max_drop, usual + _LEEWAY) if task.in_points else max_drop


def _by_task(
    comparison: Comparison, task: TaskResult, metric: Metric, max_drop: float | None
) -> list[Finding]:
    if math.isnan(task.drop):
        return [Finding("nothing_found", "unknown")]
    found = [_by_drop(task, metric.bounds, max_drop), *comparison.task_findings]
    if task.labels_unfit and all(finding.kind != "float_is_constant" for finding in found):
        found.append(Finding("float_at_chance", "unknown"))
    if metric.outputs_read == ():  # a task that is only guessed must not fail a build
        return [replace(x, grade="degraded") if x.grade == "broken" else x for x in found]
    return found


def _by_drop(task: TaskResult, bounds: Bounds, max_drop: float | None) -> Finding:
    allowed, (low, high) = allowed_drop(task, bounds, max_drop), task.drop_interval

    def excess(drop: float) -> float:
        if task.is_ratio:
            return float(10 ** ((drop - allowed) / 20))
        return max(drop - 1e-9, 0) / (allowed or 1e-9)

    figures = {"bound": allowed, "samples": task.samples}
    finding = partial(Finding, figures=figures, excess=excess(task.drop))
    # Agreement with float is far steadier than accuracy, so it decides where labels are too few.
    missed = _agreement_bounds_missed(task, bounds)
    at_risk = drop_at_risk(task.agreement, task.samples)
    if _is_ruined(task, bounds, allowed, missed):
        return finding("ruined", "broken")
    if excess(task.drop) <= 1:
        at_most = min(high, at_risk)
        # On few samples the labels can be lucky, and the answers at risk show it.
        is_steady = excess(task.agreement.get("at_risk", 0) / RISK_FACTOR) <= _MOST_AT_RISK
        if high <= allowed or (excess(at_most) <= GRAVE and is_steady and (missed or 0) < 2):
            return finding(_what_is_shown(task, bounds, allowed), "good")
    elif allowed != max_drop and allowed == 0:
        return finding("no_bound", "unknown")
    elif allowed != max_drop and not task.labelled and missed == 1:
        return finding("doubtful_agreement", "unknown")
    elif low > allowed:
        return finding("beyond_bound", "degraded")
    else:
        # Labels can be unlucky too: a few near ties may all fall the wrong way.
        by_labels = low > 0 and excess(task.drop) > 2 and excess(at_risk) > 1
        # Without labels, agreement is the drop itself, so it is no second witness.
        if by_labels or ((missed or 0) > 1 and (task.labelled or low > 0)):
            return finding("likely_beyond_bound", "degraded")
    return finding("uncertain_drop", "unknown")


def _what_is_shown(task: TaskResult, bounds: Bounds, allowed: float) -> str:
    """A good model's finding. It says whether the samples prove the bound or only suggest it."""
    high = task.drop_interval[1]
    stands_in = bounds.against_float and bounds.drop is not None and not task.labelled
    if stands_in and (task.is_ratio or high > (bounds.drop or 0)):
        return "agrees_with_float"
    return "within_bound" if high <= allowed else "likely_within_bound"


def drop_at_risk(changes: Mapping[str, float], samples: int) -> float:
    """The most that is likely lost. More answers are at risk than change, so few samples tell."""
    return (changes.get("at_risk", math.inf) + 300 / samples) / RISK_FACTOR


def _agreement_bounds_missed(task: TaskResult, bounds: Bounds) -> int | None:
    """How many of `Bounds.against_float` the model misses, from 0 to 3."""
    score, sign = task.agreement.get("score", math.nan), 1 if task.higher_is_better else -1
    if bounds.against_float is None or math.isnan(score):
        return None
    return sum(sign * score < sign * bound - 1e-9 for bound in bounds.against_float)


def _is_ruined(task: TaskResult, bounds: Bounds, allowed: float, missed: int | None) -> bool:
    low = task.drop_interval[0]
    if bounds.against_float and not task.labelled:
        return missed == 3 and low > allowed
    if bounds.chance is None:  # a loss or a distance has no scale to take a share of
        limit = task.float * (_BROKEN_LOSS if task.higher_is_better else 1)
        return task.float > 0 and low > max(limit, GRAVE * allowed)
    limit = max(_BROKEN_LOSS * abs(task.float - bounds.chance), allowed)
    return task.drop > limit and (low > limit / 4 or task.drop >= 3 * limit)


def _times_short(decibels: float, bound: float) -> float:
    return float(10 ** ((bound - decibels) / 20))


def _noisy_answers(outputs: Sequence[OutputError]) -> Iterator[Finding]:
    for output in outputs:
        if (db := output.sqnr_db) < _AGREEING_DB:
            grade: Grade = "broken" if db < _LOST_DB else "degraded"
            excess = _times_short(db, _AGREEING_DB)
            yield Finding("noisy_answers", grade, {"db": db}, output.name, excess)


def _by_output(output: OutputError) -> Finding:
    """For an output that no metric reads."""
    if (share := output.agreement) is not None:
        excess = (1 - share) / (1 - GOOD_AGREEMENT[output.kind])
        grade: Grade = "broken" if share < _BROKEN_AGREEMENT else "degraded"
        grade = "good" if share >= GOOD_AGREEMENT[output.kind] else grade
        return Finding(f"matching_{output.kind}", grade, {"share": share}, output.name, excess)
    db, collapsed = output.sqnr_db, output.collapsed
    channel_db = IDENTICAL if output.channel_db is None else output.channel_db
    excess = max(
        _times_short(db, GOOD_DB),
        _times_short(channel_db, _GOOD_CHANNEL_DB),
        *(_times_short(channel.sqnr_db, _DEGRADED_CHANNEL_DB) for channel in collapsed),
    )
    figures = {"db": db, "collapsed": len(collapsed), "error": _times_short(channel_db, 0)}
    finding = partial(Finding, figures=figures, subject=output.name, excess=excess)
    if not db >= _BROKEN_DB:
        return finding("mostly_noise", "broken")
    variation_db = IDENTICAL if output.variation_db is None else output.variation_db
    if db >= GOOD_DB and variation_db < min(_DEGRADED_DB, db - _STEADY_DB) and excess > 1:
        # The samples may hardly move the model, and then its channels' deviations say little.
        return finding("little_variation", "unknown")
    if collapsed:
        lost = sum(channel.sqnr_db < _LOST_DB for channel in collapsed)
        grade = "broken" if lost >= _LOST_CHANNELS * output.channels else "degraded"
        return finding("collapsed_channels" if output.channels > 1 else "noisy_channel", grade)
    if db < _DEGRADED_DB:
        return finding("noisy_output", "degraded")
    if channel_db < _DEGRADED_CHANNEL_DB:
        return finding("noisy_channel", "degraded")
    if variation_db < _VARYING_DB:
        return finding("lost_variation", "unknown")
    if db >= GOOD_DB and excess > 1:
        return finding("noisy_channel", "unknown")
    return finding("fair_output", "unknown") if excess > 1 else finding("clean_output", "good")
