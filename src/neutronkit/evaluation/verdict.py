"""Whether a quantized model is fit to ship: good, degraded, broken or unknown, and why.

The task's metric decides where there is one. Decibels only stand in for it, so on their own they
must be high before a model is called good.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from neutronkit.evaluation.agreement import GOOD_AGREEMENT
from neutronkit.evaluation.metric import Metric
from neutronkit.evaluation.results import Grade, OutputError, TaskResult
from neutronkit.evaluation.sqnr import IDENTICAL
from neutronkit.wording import counted

DEFAULT_MAX_DROP = 1.0
"""In points of a metric that labels give."""
FEWEST_SAMPLES = 16
_FEWEST_FOR_OUTPUTS = 8  # errors differ far less between samples than a metric does
_NEARLY = 3.0  # an interval that ends this many times too high still rules out a grave loss
_LEEWAY = 2.0  # how far a generous --max-drop can stretch what is called good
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
    """What the next step must address: loss, samples, task, labels, no labels, data or bound."""


def findings(
    outputs: Sequence[OutputError],
    task: TaskResult | None,
    metric: Metric | None,
    samples: int,
    max_drop: float | None = None,
    states: Collection[int] = (),
) -> list[Finding]:
    """The gravest first. Its grade is the verdict.

    Outputs that are `states` count only through what they do to the others, in closed loop.
    """
    if outputs and all(output.sqnr_db >= IDENTICAL for output in outputs):
        return [Finding("good", f"the outputs are identical on {counted(samples, 'sample')}.")]
    found: list[Finding] = []
    judged = {at: output for at, output in enumerate(outputs) if at not in states}
    judged = judged or dict(enumerate(outputs))
    unjudged = list(judged.values())
    if task and metric and not math.isnan(task.drop):
        samples = task.samples  # which leaves out those without a label
        found += _by_task(task, metric, max_drop)
        read = range(len(outputs)) if metric.outputs_read is None else metric.outputs_read
        unjudged = [output for at, output in judged.items() if at not in read]
        if (found[0].grade != "good" or not task.labelled) and metric.needs_clean_outputs:
            found += _noisy_answers([judged[at] for at in read if at in judged])
    elif task:
        reason = "the float model finds nothing in these samples, so there is nothing to compare."
        found.append(Finding("unknown", reason, "data"))
    found += map(_by_output, unjudged)
    fewest = FEWEST_SAMPLES if task else _FEWEST_FOR_OUTPUTS
    if samples < fewest and all(finding.grade == "good" for finding in found):
        reason = f"too few samples to tell: {samples}, where {fewest} is the least."
        found.append(Finding("unknown", reason, "samples"))
    return sorted(found, key=lambda finding: -_SEVERITY.index(finding.grade))


def allowed_drop(task: TaskResult, metric: Metric, max_drop: float | None) -> float:
    """The most that a good model loses."""
    if not task.in_points:
        return abs(task.float) * DEFAULT_MAX_DROP / 100 if max_drop is None else max_drop
    usual = DEFAULT_MAX_DROP if task.labelled else metric.usual_disagreement
    return usual if max_drop is None else min(max_drop, usual + _LEEWAY)


def describe_drop(task: TaskResult) -> str:
    low, high = (task.format(end) for end in task.drop_interval)
    if not task.labelled and task.in_points:
        change = f"{task.metric} is {task.format(task.int8)}"
    elif task.float == task.int8:
        change = f"{task.metric} stays at {task.format(task.int8)}"
    else:
        change = f"{task.metric} goes from {task.format(task.float)} to {task.format(task.int8)}"
    return f"{change}: a drop of {task.format(task.drop)} (95% interval {low} to {high})"


def _by_task(task: TaskResult, metric: Metric, max_drop: float | None) -> Iterator[Finding]:
    yield _by_drop(task, metric, max_drop)
    if alarm := metric.alarm(task.agreement):
        yield Finding("broken", alarm)
    if task.labels_unfit:
        reason = (
            "the float model itself scores little above chance on these labels, so its own "
            "answers stood in for them."
        )
        yield Finding("unknown", reason, "labels")


def _by_drop(task: TaskResult, metric: Metric, max_drop: float | None) -> Finding:
    allowed, (low, high) = allowed_drop(task, metric, max_drop), task.drop_interval
    drop = describe_drop(task)
    bound = f"the {'usual ' * (max_drop is None)}bound of {allowed:.3g}"
    samples = counted(task.samples, "sample")
    too_few = f"{samples} are too few to tell whether it is within {bound}"
    # Agreement with float is far steadier than accuracy, so it decides where labels are too few.
    disagreement = 100 - task.agreement.get("score", math.nan)
    agrees = disagreement <= metric.usual_disagreement
    disagrees = disagreement > metric.usual_disagreement + metric.doubtful_disagreement
    if _is_ruined(task, metric, allowed):
        return Finding("broken", f"{drop}.")
    if task.drop <= allowed:
        if high <= allowed:
            return Finding("good", f"{drop}, within {bound}.")
        if (agrees and task.labelled) or (high <= _NEARLY * allowed and not disagrees):
            unsure = f"But {samples} are too few to rule out a larger drop"
            return Finding("good", f"{drop}, within {bound}. {unsure}.", "samples")
        return Finding("unknown", f"{drop}. {too_few}.", "samples")
    if allowed != max_drop and not task.in_points and task.float == 0:
        return Finding("unknown", f"{drop}, and nothing says how much is too much.", "bound")
    if allowed != max_drop and task.in_points and not task.labelled and not disagrees:
        reason = f"{drop}. Some models lose accuracy with that much, and others none."
        return Finding("unknown", reason, "no labels")
    if low > 0 or disagreement > metric.usual_disagreement:
        unsure = f" But {samples} are too few to be sure." if low <= allowed else ""
        return Finding("degraded", f"{drop}, more than {bound}.{unsure}")
    return Finding("unknown", f"{drop}. {too_few}.", "samples")


def _is_ruined(task: TaskResult, metric: Metric, allowed: float) -> bool:
    if not task.in_points:  # a loss or a distance has no scale to take a share of
        return task.float > 0 and task.drop_interval[0] > max(_BROKEN_LOSS * task.float, allowed)
    share = _BROKEN_LOSS if task.labelled else metric.broken_disagreement / 100
    limit = share * (task.float - metric.chance)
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
        if output.agreement >= GOOD_AGREEMENT[output.kind]:
            return Finding("good", reason)
        return Finding("broken" if output.agreement < _BROKEN_AGREEMENT else "degraded", reason)
    figure = f"{name} has {output.sqnr_db:.1f} dB"
    if not output.sqnr_db >= _BROKEN_DB:
        return Finding("broken", f"{figure}: it is mostly noise.")
    if output.collapsed:
        reason = f"{figure}, but {len(output.collapsed):,} of its channels collapse into noise."
        return Finding("broken" if _loses_channels(output) else "degraded", reason)
    if output.sqnr_db < _DEGRADED_DB:
        return Finding("degraded", f"{figure}: the error is over a tenth of the signal.")
    if output.variation_db is not None and output.variation_db < _BROKEN_DB:
        reason = f"{figure}, but its error is about as large as what differs between samples."
        return Finding("unknown", reason, "task")
    if output.sqnr_db < _GOOD_DB:
        reason = f"{figure}, which suits some tasks and not others."
        return Finding("unknown", reason, "task")
    return Finding("good", f"{figure}, enough for any usual task, and no channel collapses.")


def _loses_channels(output: OutputError) -> bool:
    lost = [channel.axis for channel in output.collapsed if channel.sqnr_db < _LOST_DB]
    return any(lost.count(axis) >= _LOST_CHANNELS * output.shape[axis] for axis in set(lost))
