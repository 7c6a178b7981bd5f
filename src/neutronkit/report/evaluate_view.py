"""What `neutronkit evaluate` prints. `build` and `tflite-quantizer` share its verdict."""

import math
from collections.abc import Iterator, Sequence

from neutronkit.evaluation.messages import describe_changes
from neutronkit.evaluation.results import EvaluateResult, Judged, LayerLoss, OutputError, TaskResult
from neutronkit.evaluation.sqnr import IDENTICAL
from neutronkit.report.console import note, say, table, warn
from neutronkit.wording import counted

_LAYERS_SHOWN = 10


def show_evaluation(result: EvaluateResult, *, every_layer: bool = False) -> None:
    say(*verdict_lines(result))
    if result.outputs:
        say(f"Compared on {counted(result.samples, 'sample')}:", *_outputs(result))
    if result.layers and not result.sqnr_db >= IDENTICAL:
        shown = result.layers if every_layer else result.layers[:_LAYERS_SHOWN]
        say("Layers that cause the loss, on the samples with the largest error:", *_layers(shown))
    note(result.notes)
    warn(result.warnings)


def verdict_lines(result: EvaluateResult) -> list[str]:
    return table([*verdict_rows(result), *metric_rows(result.task)], indent=0)


def verdict_rows(result: Judged) -> Iterator[tuple[str, str]]:
    """The verdict, the reasons that decide it, and the next step, each with its heading."""
    first, *others = result.verdict_reasons
    yield "Verdict", f"{result.verdict}: {first}"
    yield from (("", reason) for reason in others)
    yield "Next step", result.next_step


def metric_rows(task: TaskResult | None) -> Iterator[tuple[str, str]]:
    if task is None or math.isnan(task.drop):
        return
    if task.labelled:
        figures = {task.metric: (task.float, task.int8), **task.other_metrics}
        parts = [
            f"{name} float {task.format(before)}, INT8 {task.format(after)}"
            for name, (before, after) in figures.items()
        ]
        yield "Accuracy", f"{'; '.join(parts)}; on {counted(task.samples, 'labelled sample')}"
    if task.threshold is not None:
        yield "Threshold", f"an INT8 score above {task.threshold:.4g} is an anomaly"
    if agreement := describe_agreement(task):
        yield "Agreement", agreement


def describe_agreement(task: TaskResult) -> str:
    """How the answers compare with the reference model's, in the task's own words."""
    if task.name == "classify":
        return f"the same top-1 as float on {task.agreement['score']:.1f}% of the samples"
    if list(task.agreement) == ["score"]:
        score = task.format(task.agreement["score"])
        return f"{task.metric} is {score} with float's answers as labels" * task.labelled
    return describe_changes(task.agreement)


def _outputs(result: EvaluateResult) -> list[str]:
    rows = [("output", "against the reference", "largest error")]
    for output in result.outputs:
        largest = f"{output.max_error:.3g}" if output.kind == "values" else "-"
        rows.append((output.name, describe_output(output), largest))
    return table(rows, "<>>")


def describe_output(output: OutputError) -> str:
    if output.sqnr_db >= IDENTICAL:
        return "identical"
    if output.agreement is None:
        return f"SQNR {output.sqnr_db:.1f} dB"
    return f"{output.agreement:.1%} of the {'rows' if output.kind == 'set' else 'indices'} match"


def _layers(layers: Sequence[LayerLoss]) -> list[str]:
    rows = [
        (_share(x), _decibels(x.own_sqnr_db), _decibels(x.sqnr_db), x.type, x.name) for x in layers
    ]
    return table([("share of noise", "own SQNR", "SQNR so far", "type", "layer"), *rows], ">>>")


def _decibels(sqnr: float) -> str:
    if math.isnan(sqnr):
        return "-"
    return "identical" if sqnr >= IDENTICAL else f"{sqnr:.1f} dB"


def _share(layer: LayerLoss) -> str:
    return "-" if layer.share is None else f"{'about ' * layer.share_is_estimate}{layer.share:.1%}"
