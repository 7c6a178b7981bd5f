"""Quantizing a build's model, and judging the result on samples that did not calibrate it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial

from neutronkit import tasks
from neutronkit.api.judging import evaluate_graphs
from neutronkit.api.preparation import Prepared
from neutronkit.api.recipe import Recipe
from neutronkit.api.samples import hash_samples
from neutronkit.api.stages.start import Start
from neutronkit.cache import remembered
from neutronkit.datasets import Dataset, input_ranges, random_dataset
from neutronkit.datasets.splitting import divide
from neutronkit.errors import NeutronKitError
from neutronkit.evaluation.advice import stopped_by_budget
from neutronkit.evaluation.answers import Answers
from neutronkit.evaluation.closed_loop import with_states
from neutronkit.evaluation.gates import failed_gates
from neutronkit.evaluation.results import EvaluateResult, Grade, TaskResult
from neutronkit.files import Loaded
from neutronkit.graph import Model
from neutronkit.optimizer.loops.scales import with_shared_step_scales
from neutronkit.quantizer import pipeline
from neutronkit.quantizer.calibrate.profile_file import write_profile
from neutronkit.quantizer.float_model import float_model
from neutronkit.quantizer.options import Options, port_type
from neutronkit.quantizer.pipeline import Goals, Quantizer
from neutronkit.quantizer.results import QuantizeResult
from neutronkit.report.build_record import Samples
from neutronkit.targets import Target
from neutronkit.tasks import anomaly
from neutronkit.tflite import write_model

_MOST_EVALUATED = 1000
_RANDOM_SAMPLES = 8


@dataclass(frozen=True)
class Judgement:
    verdict: Grade
    verdict_reasons: tuple[str, ...]
    next_step: str
    task: TaskResult | None = None


_CAME_QUANTIZED = Judgement(
    "unknown",
    ("the model came quantized, so there is no float model to compare it with.",),
    "Compare it with its float original: `neutronkit evaluate FLOAT INT8 --dataset`.",
)
_NEAR_CHANCE = Judgement(
    "broken",
    ("the model scores little above chance on these labels.", *_CAME_QUANTIZED.verdict_reasons),
    "Check the image flags and the order of the classes (--labels). If they are right, build from "
    "the float original.",
)


@dataclass(frozen=True, kw_only=True)
class Quantized:
    """A quantized model, and what is known of its accuracy."""

    model: Model
    data: bytes
    """The model as a file."""
    samples: Samples
    unseen: Dataset
    judgement: EvaluateResult | Judgement
    """An evaluation, if there is a float model to compare with."""
    quantization: QuantizeResult | None = None
    products: dict[str, bytes] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @property
    def evaluation(self) -> EvaluateResult | None:
        return self.judgement if isinstance(self.judgement, EvaluateResult) else None


def quantize_and_judge(
    start: Start, job: Prepared, recipe: Recipe, target: Target, sdk_version: str
) -> Quantized:
    if job.samples is None or len(job.samples) < 2:
        raise NeutronKitError(
            f"{start.name}: a float model needs samples to calibrate on, and others to be judged "
            "on. Give --dataset a folder of typical inputs: at least 2, and better 250 or more."
        )
    division = partial(divide, job.samples, recipe.calibration_samples, _MOST_EVALUATED)
    split = remembered("split", (), division).of(job.samples)
    float_file = Loaded(start.name, write_model(job.model))
    source = float_model(job.model, float_file)
    parts = (with_states(source.model, part) for part in (split.calibration, split.evaluation))
    split = replace(split, calibration=next(parts), evaluation=next(parts))
    is_comparable = job.reference_task is job.task
    reference = source.model if is_comparable else float_model(job.reference, float_file).model
    metric, answers = job.metric, Answers()

    def as_shipped(model: Model) -> Model:
        """On an MCU a recurrent layer's steps become a loop, for which they share their scales."""
        return with_shared_step_scales(model) if target.is_mcu else model

    def goals(min_sqnr: float | None, max_drop: float | None) -> Goals:
        def evaluate(model: Model, in_detail: bool) -> EvaluateResult:
            gates = {"min_sqnr": min_sqnr, "max_drop": max_drop}
            return evaluate_graphs(
                reference,
                as_shipped(model),
                split.evaluation,
                name=start.name,
                task=job.task,
                reference_task=job.reference_task,
                metric=metric,
                options=vars(recipe) | gates | {"target": target},
                layers=in_detail,
                examples=in_detail,
                answers=answers,
            )

        return Goals(
            target=target,
            sdk_version=sdk_version,
            refine=recipe.refine and len(split.calibration) > 1,  # one more must judge the fit
            metric=metric if is_comparable else None,
            evaluate=evaluate,
            mend=True,
            float_layers=recipe.mixed_precision,
            min_sqnr=min_sqnr,
            max_drop=max_drop,
            max_latency=recipe.max_latency,
        )

    quantizer = partial(Quantizer, source, split.calibration, _options(start, recipe))
    gated = replace(goals(recipe.min_sqnr, recipe.max_drop), min_offload=recipe.min_offload)
    quantized, evaluation = _searched(quantizer, goals(None, None), gated)
    model = as_shipped(quantized.model)
    if evaluation.task and evaluation.task.threshold is not None:
        model = tasks.attach(model, anomaly.with_threshold(job.task, evaluation.task.threshold))

    def described() -> Samples:
        counts = len(job.samples or ()), len(split.calibration), len(split.evaluation)
        ranges = input_ranges(split.calibration, source.graph.inputs)
        return Samples(*counts, hash_samples(split.calibration), ranges)

    return Quantized(
        model=model,
        data=quantized.result.model if model is quantized.model else write_model(model),
        samples=remembered("samples", (), described),
        unseen=split.evaluation,
        judgement=evaluation,
        quantization=quantized.result,
        products={"float_model": float_file.data, "profile": write_profile(quantized.profiles[0])},
        notes=split.notes,
    )


def _searched(
    quantizer: Callable[[Goals], Quantizer], usual: Goals, gated: Goals
) -> tuple[pipeline.Quantized, EvaluateResult]:
    """Gates have a say only if the usual model fails them, so most changes reuse that model."""
    bounds, fresh = (gated.min_sqnr, gated.max_drop), dict[object, EvaluateResult | None]()

    @cache
    def begun() -> tuple[Quantizer, pipeline.Quantized]:
        return (fitted := quantizer(usual)), fitted.finished(usual)

    def attempt(goals: Goals) -> tuple[pipeline.Quantized, EvaluateResult]:
        key = goals.min_sqnr, goals.max_drop

        def search() -> pipeline.Quantized:
            found = begun()[1] if goals is usual else begun()[0].finished(goals)
            fresh[key] = found.result.evaluation  # it holds the user's photos
            return replace(found, result=replace(found.result, evaluation=None))

        found = remembered("quantize", (key, goals.min_offload), search)
        assert gated.evaluate is not None
        evaluation = fresh.get(bounds) or gated.evaluate(found.model, True)
        needs_ms = found.result.needs_latency
        return found, stopped_by_budget(evaluation, needs_ms) if needs_ms else evaluation

    found, evaluation = attempt(usual)
    fails = failed_gates(evaluation, min_sqnr=gated.min_sqnr, max_drop=gated.max_drop)
    needs_more = bool(fails) and bounds != (None, None)
    if gated.min_offload and any(c.chosen and c.widened_operators for c in found.result.tried):
        needs_more |= gated.cost(found.model.main).offload_percent < gated.min_offload
    return attempt(gated) if needs_more else (found, evaluation)


def judge_as_given(start: Start, job: Prepared) -> Quantized:
    """A model that came quantized has no float original, so only labels can say anything."""
    inputs = job.model.main.inputs
    judged = Quantized(
        model=job.model,
        data=write_model(job.model),
        samples=Samples(0, 0, 0, None),
        unseen=random_dataset(inputs, _RANDOM_SAMPLES),
        judgement=_CAME_QUANTIZED,
    )
    if job.samples is None:
        return judged
    unseen = with_states(job.model, job.samples.for_evaluation().at_most(_MOST_EVALUATED))
    samples = Samples(len(job.samples), 0, 0, None, input_ranges(unseen, inputs))
    judged = replace(judged, unseen=unseen, samples=samples)
    if not (unseen.label_kinds or unseen[0].label is not None):
        return judged
    if (metric := job.metric) is None:
        return judged
    itself = evaluate_graphs(
        job.model, job.model, unseen, name=start.name, task=job.task, metric=metric, layers=False
    )
    judged = replace(judged, samples=replace(samples, evaluation=len(unseen)))
    if itself.task and itself.task.labels_unfit:
        return replace(judged, judgement=_NEAR_CHANCE)
    if itself.task and itself.task.labelled:
        return replace(judged, judgement=replace(_CAME_QUANTIZED, task=_without_float(itself.task)))
    return judged


def _without_float(task: TaskResult) -> TaskResult:
    unknown = math.nan
    others = {name: (unknown, int8) for name, (_, int8) in task.other_metrics.items()}
    return replace(
        task,
        float=unknown,
        drop=unknown,
        drop_interval=(unknown, unknown),
        other_metrics=others,
        agreement={},
    )


def _options(start: Start, recipe: Recipe) -> Options:
    return Options(
        scheme=start.scheme,
        keep_float=tuple(recipe.keep_float),
        rewrite_transformers=recipe.rewrite_transformers,
        input_type=port_type("UINT8" if recipe.camera_input else recipe.input_type, "input type"),
        output_type=port_type(recipe.output_type, "output type"),
        input_range=(0.0, 255.0) if recipe.camera_input else None,
    )
