"""neutronkit.quantize"""

from collections.abc import Sequence
from dataclasses import replace

from neutronkit.api.judging import evaluate_graphs
from neutronkit.api.preparation import prepare
from neutronkit.api.shared_options import takes
from neutronkit.api.step_options import QuantizeOptions
from neutronkit.datasets import Dataset, random_dataset, split_dataset
from neutronkit.errors import CheckFailed, NeutronKitError
from neutronkit.evaluation.answers import Answers
from neutronkit.evaluation.gates import failed_gates
from neutronkit.evaluation.results import EvaluateResult
from neutronkit.files import (
    Loaded,
    Source,
    check_outputs,
    protects_inputs,
    read_source,
    write_file,
)
from neutronkit.graph import Graph, Model
from neutronkit.graph.states import settle_states
from neutronkit.progress import task
from neutronkit.quantizer.calibrate.profile_file import Profile, read_profile
from neutronkit.quantizer.float_model import load_float_model
from neutronkit.quantizer.options import Options, make_scheme, port_type
from neutronkit.quantizer.pipeline import Goals, quantize_model
from neutronkit.quantizer.results import ProfileResult, QuantizeResult
from neutronkit.targets import load_target
from neutronkit.tflite import Session
from neutronkit.tflite.privacy import remove_private_text

ProfileLike = Source | ProfileResult

_CHECKED_SAMPLES, _CHECKED_FRAMES = 24, 512


@protects_inputs
@takes(QuantizeOptions)
@task("Quantizing")
def quantize(asked: QuantizeOptions) -> QuantizeResult:
    """Quantize a float TFLite model to a standard one that TFLite 2.19 and LiteRT run.

    A setting that is None takes the vendor's default, or else the one value that TFLite runs
    with `variable_type`. FP16 and hybrid models count as float.

    Raises:
        CheckFailed: The model cannot meet `min_sqnr` or `max_drop`. Nothing is written.
    """
    options, notes = _settings(asked)
    given = _profiles(asked.profile)
    for_verdict = {"--task": asked.task, "a metric": asked.metric, "--labels": asked.labels}
    judging = [
        flag for flag, x in (for_verdict | {"--max-drop": asked.max_drop}).items() if x is not None
    ]
    measuring = (
        ["--refine"] * asked.refine + ["--min-sqnr"] * (asked.min_sqnr is not None) + judging
    )
    _check_samples(bool(given), asked.dataset is not None, measuring)
    check_outputs([asked.output], [asked.model, asked.dataset, *given])
    target, source = load_target(asked.target), load_float_model(asked.model)
    remove_private_text(source.model)
    notes += settle_states(source.model, asked.states)
    job = prepare(source.model, asked.dataset, asked)
    calibration, held_out = job.samples and job.samples.for_calibration(), None
    if job.samples and judging:
        split = split_dataset(job.samples, most_calibration=len(job.samples))
        calibration, held_out = split.calibration, split.evaluation
        notes += [f"{len(calibration):,} samples calibrate, and {len(held_out):,} judge."]
        notes += split.notes
    samples = calibration if measuring or not given else None
    if calibration and samples is None:
        notes.append(
            "beside a profile, the data set is not used to calibrate. It checks the result."
        )
    judged, answers = held_out or calibration, Answers()

    def evaluate(model: Model, samples: Dataset) -> EvaluateResult:
        return evaluate_graphs(
            source.model,
            model,
            samples,
            name=source.name,
            task=job.task,
            metric=job.metric,
            options=vars(asked) | {"target": target},
            layers=False,
            answers=answers,
        )

    is_judged = bool(held_out) or asked.min_sqnr is not None
    goals = Goals(
        target=target,
        refine=asked.refine,
        metric=job.metric if measuring else None,
        evaluate=(lambda model, _: evaluate(model, judged)) if judged and is_judged else None,
        min_sqnr=asked.min_sqnr,
        max_drop=asked.max_drop,
        max_latency=asked.max_latency,
    )
    profiles = list(map(_read, given))
    quantized = quantize_model(source, samples, options, goals, profiles, [*notes, *job.notes])
    result, evaluation = quantized.result, quantized.result.evaluation
    if not held_out:  # the samples that calibrated give no verdict
        result = replace(result, evaluation=None)
    if evaluation:
        if failed := failed_gates(evaluation, min_sqnr=asked.min_sqnr, max_drop=asked.max_drop):
            raise CheckFailed(f"{source.name}: {' '.join(failed)} {evaluation.next_step}", result)
    elif judged:
        # A stream's errors build up, so its frames are taken in one piece.
        frames = judged.subset(range(min(_CHECKED_FRAMES, len(judged))))
        few = frames if judged.states else judged.at_most(_CHECKED_SAMPLES)
        if (check := evaluate(quantized.model, few)).verdict in ("degraded", "broken"):
            problem = f"the quantized model is {check.verdict}: {check.verdict_reasons[0]}"
            result = replace(result, warnings=(*result.warnings, f"{problem} {check.next_step}"))
    if asked.run_after:
        _run_once(result.model, quantized.model.main)
    if asked.output is not None:
        write_file(asked.output, result.model)
    return result


def _settings(asked: QuantizeOptions) -> tuple[Options, list[str]]:
    scheme, notes = make_scheme(
        asked.variable_type,
        variable_schema=asked.variable_schema,
        constant_type=asked.constant_type,
        bias_type=asked.bias_type,
        constant_granularity=asked.constant_granularity,
        constant_schema=asked.constant_schema,
    )
    if asked.percentile != QuantizeOptions.percentile and asked.calibration_method != "Percentile":
        notes.append(
            "--quantization-percentile-val needs --quantization-calibration-method Percentile."
        )
    options = Options(
        scheme,
        asked.calibration_method,
        asked.percentile,
        tuple(asked.except_types),
        tuple(asked.keep_float),
        port_type(asked.input_type, "input type"),
        port_type(asked.output_type, "output type"),
        rewrite_transformers=asked.rewrite_transformers,
    )
    return options, notes


def _profiles(given: ProfileLike | Sequence[ProfileLike] | None) -> Sequence[ProfileLike]:
    if isinstance(given, Sequence) and not isinstance(given, str | bytes | bytearray):
        return given
    return [] if given is None else [given]


def _check_samples(profiled: bool, sampled: bool, measuring: Sequence[str]) -> None:
    if measuring and not sampled:
        raise NeutronKitError(f"{measuring[0]} measures the model on samples. Add --dataset DIR.")
    if not sampled and not profiled:
        raise NeutronKitError(
            "quantizing needs the ranges of the model's tensors. Give --profile, with the file "
            "that tflite-profiler wrote, or --dataset DIR."
        )


def _read(profile: ProfileLike) -> Profile:
    if isinstance(profile, ProfileResult):
        return read_profile(Loaded("the profile", profile.profile))
    return read_profile(read_source(profile, "profile"))


def _run_once(model: bytes, graph: Graph) -> None:
    session = Session(model, "builtin", name="the quantized model")
    session.run(random_dataset(graph.inputs, 1)[0].arrays)
