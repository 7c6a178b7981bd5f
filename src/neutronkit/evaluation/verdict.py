"""Whether a quantized model is fit to ship: good, degraded, broken or unknown, and why.

The task's metric decides where there is one. Decibels only stand in for it, so on their own they
must be high before a model is called good.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from neutronkit.evaluation.agreement import GOOD_AGREEMENT
from neutronkit.evaluation.metric import Metric
from neutronkit.evaluation.results import Grade, OutputError, TaskResult
from neutronkit.evaluation.sqnr import IDENTICAL
from neutronkit.wording import counted

DEFAULT_MAX_DROP = 1.0
"""In points of a metric that labels give."""
FEWEST_SAMPLES = 16
_BROKEN_LOSS = 1 / 3  # of what the float model scores above chance
_BROKEN_DB, _DEGRADED_DB, _GOOD_DB = 6.0, 20.0, 30.0
_AGREEING_DB = 12.0  # with less, answers that agree with float may do so by luck
_LOST_DB = 3.0
_LOST_CHANNELS = 1 / 6  # a row of box, score and class that loses one of them
_BROKEN_AGREEMENT = 0.5
_SEVERITY = ("good", "unknown", "degraded", "broken")


class Finding(NamedTuple):
    grade: Grade
    reason: str
    cause: str = "loss"
    """What the next step must address: loss, samples, task, labels, data or scale."""


def findings(
    outputs: Sequence[OutputError],
    task: TaskResult | None,
    metric: Metric | None,
    samples: int,
    max_drop: float | None = None,
) -> list[Finding]:
    """The gravest first. Its grade is the verdict."""
    if outputs and all(output.sqnr_db >= IDENTICAL for output in outputs):
        return [Finding("good", f"the outputs are identical on {counted(samples, 'sample')}.")]
    found: list[Finding] = []
    unjudged = outputs
    if task and metric and not math.isnan(task.drop):
        found += _by_task(task, metric, max_drop)
        read = range(len(outputs)) if metric.outputs_read is None else metric.outputs_read
        unjudged = [output for at, output in enumerate(outputs) if at not in read]
        if (found[0].grade != "good" or not task.labelled) and not metric.sparse:
            found += _noisy_answers([outputs[at] for at in read if outputs])
    elif task:
        reason = "the float model finds nothing in these samples, so there is nothing to compare."
        found.append(Finding("unknown", reason, "data"))
    found += map(_by_output, unjudged)
    if samples < FEWEST_SAMPLES and all(finding.grade == "good" for finding in found):
        reason = f"too few samples to tell: {samples}, where {FEWEST_SAMPLES} is the least."
        found.append(Finding("unknown", reason, "samples"))
    return sorted(found, key=lambda finding: -_SEVERITY.index(finding.grade))


def allowed_drop(task: TaskResult, metric: Metric, max_drop: float | None) -> float:
    if max_drop is not None:
        return max_drop
    if not task.in_points:
        return abs(task.float) * DEFAULT_MAX_DROP / 100
    return DEFAULT_MAX_DROP if task.labelled else metric.usual_disagreement


def describe_drop(task: TaskResult) -> str:
    low, high = (task.format(end) for end in task.drop_interval)
    if not task.labelled and task.in_points:
        change = f"{task.metric} is {task.format(task.int8)}"
    else:
        change = f"{task.metric} goes from {task.format(task.float)} to {task.format(task.int8)}"
    return f"{change}: a drop of {task.format(task.drop)} (95% interval {low} to {high})"


def _by_task(task: TaskResult, metric: Metric, max_drop: float | None) -> Iterator[Finding]:
    allowed, (low, high) = allowed_drop(task, metric, max_drop), task.drop_interval
    drop, bound = describe_drop(task), f"the {allowed:.3g} allowed"
    too_few = f"{counted(task.samples, 'sample')} are too few to tell whether it is within {bound}"
    fidelity = task.agreement.get("score", math.nan)
    if _is_ruined(task, metric):
        yield Finding("broken", f"{drop}.")
    elif task.drop > allowed and (low > 0 or 100 - fidelity > metric.usual_disagreement):
        unsure = f" But {too_few}." if low <= allowed else ""
        yield Finding("degraded", f"{drop}, more than {bound}.{unsure}")
    elif task.drop > allowed:
        yield Finding("unknown", f"{drop}. {too_few}.", "samples")
    elif high <= allowed:
        yield Finding("good", f"{drop}, within {bound}.")
    # Agreement with float is far steadier than accuracy, so it can vouch where labels are few.
    elif 100 - fidelity <= metric.usual_disagreement:
        vouched = f", but {metric.agreement_name} is {fidelity:.1f}" if task.labelled else ""
        yield Finding("good", f"{drop}. {too_few}{vouched}.", "samples")
    else:
        yield Finding("unknown", f"{drop}. {too_few}.", "samples")
    if alarm := metric.alarm(task.agreement):
        yield Finding("broken", alarm)
    if task.labels_unfit:
        reason = (
            "the float model itself scores no better than chance on these labels, so its own "
            "answers stood in for them."
        )
        yield Finding("unknown", reason, "labels")


def _is_ruined(task: TaskResult, metric: Metric) -> bool:
    if not task.in_points and task.float == 0:
        return False  # a distance from float has no scale of its own
    chance = metric.chance if task.in_points else 0.0
    share = _BROKEN_LOSS if task.labelled else metric.broken_disagreement / 100
    limit = share * abs(task.float - chance)
    return task.drop > limit and (task.drop_interval[0] > limit / 4 or task.int8 <= 0)


def _noisy_answers(outputs: Sequence[OutputError]) -> Iterator[Finding]:
    for output in outputs:
        if output.sqnr_db < _AGREEING_DB:
            grade: Grade = "broken" if output.sqnr_db < _LOST_DB else "degraded"
            yield Finding(grade, f"output {output.name!r} has only {output.sqnr_db:.1f} dB.")


def _by_output(output: OutputError) -> Finding:
    """For an output that no metric reads."""
    name = f"output {output.name!r}"
    if output.agreement is not None:
        what = "rows" if output.kind == "set" else "indices"
        reason = f"{output.agreement:.1%} of the {what} of {name} match the float model's."
        if output.agreement >= GOOD_AGREEMENT:
            return Finding("good", reason)
        return Finding("broken" if output.agreement < _BROKEN_AGREEMENT else "degraded", reason)
    figure = f"{name} has {output.sqnr_db:.1f} dB"
    if not output.sqnr_db >= _BROKEN_DB:
        return Finding("broken", f"{figure}: it is mostly noise.")
    if output.collapsed:
        reason = f"{figure}, but {len(output.collapsed):,} of its channels collapse into noise."
        return Finding("broken" if _loses_channels(output) else "degraded", reason, "scale")
    if output.sqnr_db < _DEGRADED_DB:
        return Finding("degraded", f"{figure}: the error is over a tenth of the signal.")
    if output.variation_db is not None and output.variation_db < _BROKEN_DB:
        reason = f"{figure}, but its error is about as large as what differs between samples."
        return Finding("degraded", reason)
    if output.sqnr_db < _GOOD_DB:
        reason = f"{figure}, which suits some tasks and not others, and no metric is known for it."
        return Finding("unknown", reason, "task")
    return Finding("good", f"{figure}, and no channel collapses. No task's metric was measured.")


def _loses_channels(output: OutputError) -> bool:
    lost = [channel.axis for channel in output.collapsed if channel.sqnr_db < _LOST_DB]
    return any(lost.count(axis) >= _LOST_CHANNELS * output.shape[axis] for axis in set(lost))
