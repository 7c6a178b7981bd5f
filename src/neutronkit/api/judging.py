"""Judging one model against another in memory, for `evaluate`, `quantize` and `build`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from neutronkit import tasks
from neutronkit.cache import remembered
from neutronkit.datasets import Dataset
from neutronkit.errors import NeutronKitError
from neutronkit.evaluation.advice import Options
from neutronkit.evaluation.answers import Answers, is_worth_keeping
from neutronkit.evaluation.assessment import assess
from neutronkit.evaluation.closed_loop import with_states
from neutronkit.evaluation.comparison import Comparison, compare
from neutronkit.evaluation.input_fit import input_misfit
from neutronkit.evaluation.metric import Metric
from neutronkit.evaluation.pair import Pair, matching_order
from neutronkit.evaluation.probe import fast_session
from neutronkit.evaluation.ranking import rank_layers
from neutronkit.evaluation.results import EvaluateResult, Finding, LayerLoss, Remedy
from neutronkit.evaluation.workload import sessions_that_fit, threads_each
from neutronkit.graph import Array, Model
from neutronkit.quantizer.calibrate.visible import visible_ranges
from neutronkit.quantizer.patterns.mask_paths import with_finite_masks
from neutronkit.tasks.scoring import choose_metric, reads_both
from neutronkit.tasks.scoring.examples import worst_examples
from neutronkit.tflite import Session, write_model


@dataclass(frozen=True)
class Subject:
    """One of the two models."""

    name: str
    model: Model
    task: tasks.Task
    session: Session
    answers: Answers | None = None

    @staticmethod
    def of(name: str, model: Model, task: tasks.Task, threads: int = 1) -> "Subject":
        return Subject(name, model, task, fast_session(write_model(model), name, threads=threads))


def evaluate_graphs(
    reference: Model,
    model: Model,
    samples: Dataset,
    *,
    name: str,
    task: tasks.Task | None = None,
    reference_task: tasks.Task | None = None,
    metric: Metric | None = None,
    options: Options | None = None,
    layers: bool = True,
    examples: bool = False,
    answers: Answers | None = None,
) -> EvaluateResult:
    """`evaluate` for models in memory. To rank layers, the reference must be plain float32.

    `task` reads `model`, and also the reference unless that has a `reference_task` of its own.
    `metric` is what `tasks.scoring.choose_metric` gave. `answers` keeps the reference's outputs
    from one call to the next.
    """
    if task is None:
        task = tasks.recognise(reference)
        metric = metric or choose_metric(task, reference.main.outputs, samples)
    threads = threads_each(reference.main, sessions_that_fit(reference.main, samples))
    original = Subject.of(name, reference, reference_task or task, threads)
    if is_worth_keeping(reference.main):
        original = replace(original, answers=answers)
    other = Subject.of("its quantized form", model, task, threads)
    return judge(original, other, samples, metric, options or {}, layers=layers, examples=examples)


def judge(
    reference: Subject,
    other: Subject,
    samples: Dataset,
    metric: Metric | None,
    options: Options,
    *,
    layers: bool,
    examples: bool = False,
) -> EvaluateResult:
    pair, graph = _pair(reference, other, metric), reference.model.main
    samples = with_states(reference.model, with_finite_masks(samples, graph), reference.session)

    def measure() -> tuple[Comparison, tuple[LayerLoss, ...], list[str]]:
        found = compare(pair, samples, graph, metric)
        if not layers:
            return found, (), []
        models, quick = (reference.model, other.model), "refine" in options
        try:
            ranks = rank_layers(*models, samples, found.losses, visible_ranges, metric, quick=quick)
        except NeutronKitError as error:
            return found, (), [f"layers are not ranked: {error}"]
        return found, tuple(ranks.values()), []

    key = write_model(other.model), len(samples), layers
    comparison, ranked, notes = remembered("comparison", key, measure)
    notes = [*samples.notes, *notes]
    is_heeded = metric is not None and metric.outputs_read != ()
    if reference.task.is_guess and reference.task.gives is not tasks.Outputs and not is_heeded:
        flag = f"--task {reference.task.name}"
        flag += " or --task regress" * (reference.task.gives is tasks.Classes)
        notes.append(
            f"the outputs' shapes would suit {flag}. Name the task to judge by its metric."
        )
    suspects = [comparison.overflow]
    if other.task.has_head and other.task.gives is tasks.Detections:
        suspects.insert(0, Remedy("cut_head", {"task": other.task.name}))
    if "refine" not in options:  # the model was calibrated elsewhere
        suspects.insert(0, input_misfit(samples, reference.session.inputs, other.session.inputs))
    result = assess(
        comparison,
        metric,
        ranked,
        options,
        [*filter(None, suspects)],
        [*_doubts(reference.task)],
    )
    if examples and metric:
        drawn = worst_examples(pair, samples, comparison.losses, reference.task, other.task, metric)
        result = replace(result, examples=drawn)
    return replace(result, notes=tuple(notes), warnings=(*samples.warnings, *comparison.warnings))


def _doubts(task: tasks.Task) -> Iterator[Finding]:
    """What no comparison of two models can settle."""
    if forms := task.preprocessing_doubts:
        subject = " or ".join(f"`{flags}`" for flags in forms)
        yield Finding("unclear_preprocessing", "unknown", subject=subject)
    if task.is_unconfirmed:
        yield Finding("unconfirmed_head", "unknown")


def _pair(reference: Subject, other: Subject, metric: Metric | None) -> Pair:
    sessions, names = (reference.session, other.session), f"{reference.name} and {other.name}"
    pair = partial(Pair, *sessions, names, answers=reference.answers)
    if matching_order(sessions[0].outputs, sessions[1].outputs) is not None:
        return pair()
    if reads_both(metric):
        return pair(same_outputs=False)
    if other.task.gives is tasks.Outputs and other.task is not reference.task:

        def through_tail(outputs: list[Array]) -> list[Array]:
            whole = other.task.decode(outputs)
            assert isinstance(whole, tasks.Outputs)
            return list(whole.arrays)

        return pair(tail=through_tail)
    return pair()
