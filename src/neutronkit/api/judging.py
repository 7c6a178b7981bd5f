"""Judging one model against another in memory, for `evaluate`, `quantize` and `build`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from neutronkit import tasks
from neutronkit.datasets import Dataset
from neutronkit.errors import NeutronKitError
from neutronkit.evaluation.advice import Attempt
from neutronkit.evaluation.assessment import assess
from neutronkit.evaluation.closed_loop import with_states
from neutronkit.evaluation.comparison import Pair, compare, matching_order
from neutronkit.evaluation.examples import worst_examples
from neutronkit.evaluation.metric import Metric
from neutronkit.evaluation.output_kinds import output_groups
from neutronkit.evaluation.probe import fast_session
from neutronkit.evaluation.ranking import rank_layers
from neutronkit.evaluation.results import EvaluateResult, LayerLoss
from neutronkit.graph import Array, Model
from neutronkit.quantizer.calibrate.visible import visible_ranges
from neutronkit.quantizer.patterns.mask_paths import with_finite_masks
from neutronkit.tasks.scoring import choose_metric, reads_both
from neutronkit.tflite import Session, write_model


@dataclass(frozen=True)
class Subject:
    """One of the two models."""

    name: str
    model: Model
    task: tasks.Task
    session: Session

    @staticmethod
    def of(name: str, model: Model, task: tasks.Task) -> "Subject":
        return Subject(name, model, task, fast_session(write_model(model), name))


def evaluate_graphs(
    reference: Model,
    model: Model,
    samples: Dataset,
    *,
    name: str,
    task: tasks.Task | None = None,
    reference_task: tasks.Task | None = None,
    metric: Metric | None = None,
    attempt: Attempt | None = None,
    layers: bool = True,
    examples: bool = False,
) -> EvaluateResult:
    """`evaluate` for models in memory. To rank layers, the reference must be plain float32.

    `task` reads `model`, and also the reference unless that has a `reference_task` of its own.
    `metric` is what `tasks.scoring.choose_metric` gave.
    """
    if task is None:
        task = tasks.recognise(reference)
        metric = metric or choose_metric(task, reference.main.outputs, samples)
    original = Subject.of(name, reference, reference_task or task)
    other = Subject.of("its quantized form", model, task)
    return judge(
        original, other, samples, metric, attempt or Attempt(), layers=layers, examples=examples
    )


def judge(
    reference: Subject,
    other: Subject,
    samples: Dataset,
    metric: Metric | None,
    attempt: Attempt,
    *,
    layers: bool,
    examples: bool = False,
) -> EvaluateResult:
    pair, graph = _pair(reference, other, metric), reference.model.main
    samples = with_states(reference.model, with_finite_masks(samples, graph), reference.session)
    classifies = reference.task.gives is tasks.Classes or bool(metric and metric.task == "classify")
    comparison = compare(pair, samples, output_groups(graph), metric, classifies=classifies)
    ranked: Sequence[LayerLoss] = ()
    notes = []
    is_heeded = metric is not None and metric.outputs_read != ()
    if reference.task.is_guess and reference.task.gives is not tasks.Outputs and not is_heeded:
        flag = f"--task {reference.task.name}"
        notes.append(f"the outputs' shapes would suit {flag}. If that is the task, name it.")
    if layers:
        try:
            ranking = rank_layers(
                reference.model,
                other.model,
                samples,
                comparison.losses,
                visible_ranges,
                metric,
                quick=attempt.command == "build",
            )
            ranked = list(ranking.values())
        except NeutronKitError as error:
            notes.append(f"layers are not ranked: {error}")
    if coarse := tasks.coarse_layers(graph, reference.task):
        is_done = any(t.is_float for t in other.model.main.outputs if t.name == coarse[-1])
        attempt = replace(attempt, coarse_layers=() if is_done else tuple(coarse))
    elif other.task.has_head and other.task.gives is tasks.Detections:
        attempt = replace(attempt, cut_with=other.task.name)
    result = assess(comparison, samples, metric, ranked, attempt)
    if examples and metric:
        result = replace(result, examples=worst_examples(pair, samples, comparison.losses, metric))
    return replace(result, notes=(*result.notes, *notes))


def _pair(reference: Subject, other: Subject, metric: Metric | None) -> Pair:
    sessions, names = (reference.session, other.session), f"{reference.name} and {other.name}"
    if matching_order(sessions[0].outputs, sessions[1].outputs) is not None:
        return Pair(*sessions, names)
    if reads_both(metric):
        return Pair(*sessions, names, same_outputs=False)
    if other.task.gives is tasks.Outputs and other.task is not reference.task:

        def through_tail(outputs: list[Array]) -> list[Array]:
            whole = other.task.decode(outputs)
            assert isinstance(whole, tasks.Outputs)
            return list(whole.arrays)

        return Pair(*sessions, names, tail=through_tail)
    return Pair(*sessions, names)
