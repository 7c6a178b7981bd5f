"""The figures under the verdict: the task's metric first, and decibels as the stand-in they are."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from neutronkit.evaluation.results import EvaluateResult, TaskResult
from neutronkit.report.evaluate_view import describe_agreement, describe_output
from neutronkit.wording import counted


class Figure(NamedTuple):
    name: str
    value: str
    unit: str
    detail: str


def accuracy_figures(result: EvaluateResult) -> Iterator[Figure]:
    task = result.task
    if task and not math.isnan(task.drop):
        yield from _task_figures(task)
    elif result.outputs:
        yield from _output_figures(result)


def _task_figures(task: TaskResult) -> Iterator[Figure]:
    against = "with labels" if task.labelled else "with float's answers as labels"
    figures = {
        task.metric: (task.float, task.int8),
        **(task.other_metrics if task.labelled else {}),
    }
    for name, (before, after) in figures.items():
        samples = f"on {counted(task.samples, 'sample')} {against}"
        yield Figure(
            name, task.format(after), f"INT8, from {task.format(before)} in float", samples
        )
    low, high = map(task.format, task.drop_interval)
    unit = "points" if task.in_points else ""
    yield Figure(
        f"Drop in {task.metric}", task.format(task.drop), unit, f"95% interval {low} to {high}"
    )
    if "score" in task.agreement and (task.labelled or "boxes_kept" in task.agreement):
        score = task.format(task.agreement["score"])
        yield Figure("Agreement with float", score, "of 100", describe_agreement(task))


def _output_figures(result: EvaluateResult) -> Iterator[Figure]:
    samples = f"on {counted(result.samples, 'sample')}"
    values = [output for output in result.outputs if output.kind == "values"]
    if values:
        worst = min(values, key=lambda output: output.sqnr_db)
        detail = f"{worst.name}, {samples}; a stand-in for the task's own metric"
        yield Figure("SQNR of the worst output", f"{worst.sqnr_db:.1f}", "dB", detail)
    for output in result.outputs:
        if output.agreement is not None:
            detail = f"{describe_output(output)}, {samples}"
            yield Figure(output.name, f"{output.agreement:.1%}", "", detail)
