"""neutronkit.quantize"""

from collections.abc import Sequence
from dataclasses import replace

from neutronkit.api.gates import check_min_sqnr
from neutronkit.api.latency import forecast_latency
from neutronkit.api.quantize_task import Judging, TaskRequest
from neutronkit.api.remedies import Run, remedy_warnings, self_check
from neutronkit.datasets import Data, Dataset, Labels, Preprocessing, random_dataset
from neutronkit.errors import CheckFailed, NeutronKitError
from neutronkit.evaluation.advice import Attempt
from neutronkit.evaluation.gates import check_max_drop, failed_gates
from neutronkit.evaluation.metric import Metric, MetricFunction
from neutronkit.files import (
    Loaded,
    PathLike,
    Source,
    check_outputs,
    protects_inputs,
    read_source,
    write_file,
)
from neutronkit.graph import Graph
from neutronkit.graph.states import AskedStates, settle_states
from neutronkit.quantizer.calibrate.profile_file import Profile, read_profile
from neutronkit.quantizer.float_model import load_float_model
from neutronkit.quantizer.options import DEFAULT_PERCENTILE, Options, make_scheme, port_type
from neutronkit.quantizer.pipeline import Goals, quantize_model
from neutronkit.quantizer.results import ProfileResult, QuantizeResult
from neutronkit.targets import TargetLike, load_target
from neutronkit.tflite import Session
from neutronkit.wording import as_words, choice

ProfileLike = Source | ProfileResult


@protects_inputs
def quantize(
    model: Source,
    profile: ProfileLike | Sequence[ProfileLike] | None = None,
    *,
    output: PathLike | None = None,
    dataset: Data | None = None,
    preprocessing: Preprocessing | None = None,
    refine: bool = False,
    min_sqnr: float | None = None,
    target: TargetLike = "imx95",
    variable_type: str = "INT8",
    variable_schema: str | None = None,
    constant_type: str | None = None,
    bias_type: str | None = None,
    constant_granularity: str | None = None,
    constant_schema: str | None = None,
    calibration_method: str = "MinMax",
    percentile: float = DEFAULT_PERCENTILE,
    except_types: str | Sequence[str] = (),
    keep_float: str | Sequence[str] = (),
    input_type: str | None = None,
    output_type: str | None = None,
    rewrite_transformers: bool = True,
    run_after: bool = False,
    task: str | None = None,
    metric: Metric | MetricFunction | None = None,
    max_drop: float | None = None,
    labels: Labels | None = None,
    states: AskedStates = None,
) -> QuantizeResult:
    """Quantize a float TFLite model to a standard one that TFLite 2.19 and LiteRT run.

    A setting that is None takes the vendor's default, or else the one value that TFLite runs
    with `variable_type`.

    Args:
        model: A path, or the file's bytes. FP16 and hybrid models count as float.
        profile: What `profile` wrote or returned, or several of those to merge. Without one,
            `dataset` is profiled.
        output: Where to write the model.
        dataset: Samples, in any form that `profile` takes. `refine` and the bounds need them.
            With `task`, `metric`, `max_drop` or `labels`, some are held out to give a verdict.
        preprocessing: How images become samples.
        refine: Fit the model to the samples. Its format stays the same, but an output that joins
            very different ranges becomes float unless `output_type` is given.
        min_sqnr: Widen a few layers until every output has this many decibels.
        target: The chip by whose forecast latency the layers to widen are chosen.
        variable_type: Of activations: INT8, UINT8 or INT16.
        variable_schema: Asymmetric or Symmetric.
        constant_type: Of weights: INT8 or UINT8.
        bias_type: INT32 or INT64.
        constant_granularity: PCQ (a scale per channel) or PTQ (one per tensor).
        constant_schema: Symmetric or Asymmetric.
        calibration_method: MinMax, Percentile or MSE.
        percentile: For Percentile: the share of values, in percent, not cut off at either end.
        except_types: Operator types that stay float, such as "ADD" or "layernorm".
        keep_float: Operators that stay float, by their output's name. `*` matches anything.
        input_type: INT8, UINT8, INT16 or FLOAT32. By default the variable type.
        output_type: Likewise.
        rewrite_transformers: Given samples, first rewrite a transformer into an equal model that
            survives INT8.
        run_after: Run the result once, on a dummy input.
        task: classify, detect, segment, pose, embed or none. It sets the metric, and by default
            it is recognised. The model is not cut: `build` does that.
        metric: Your own, in place of the task's, as for `evaluate`.
        max_drop: Make a few layers float until the metric falls by at most this much.
        labels: Class names in the model's order, or a file with one on each line.
        states: A streaming model's outputs that are fed back, by the name of their input. By
            default they are paired by name and shape. `dataset` then holds recordings.

    Raises:
        CheckFailed: The model cannot meet `min_sqnr` or `max_drop`. Nothing is written.
    """
    scheme, notes = make_scheme(
        variable_type,
        variable_schema=variable_schema,
        constant_type=constant_type,
        bias_type=bias_type,
        constant_granularity=constant_granularity,
        constant_schema=constant_schema,
    )
    options = Options(
        scheme,
        choice(calibration_method, "calibration method", ("MinMax", "Percentile", "MSE")),
        _percentile(percentile),
        tuple(w for words in as_words(except_types) for w in words.replace(",", " ").split()),
        as_words(keep_float),
        port_type(input_type, "input type"),
        port_type(output_type, "output type"),
        rewrite_transformers=rewrite_transformers,
    )
    given = _profiles(profile)
    request = TaskRequest(task, metric, max_drop, labels)
    check_min_sqnr(min_sqnr)
    check_max_drop(max_drop)
    measuring = ["--refine"] * refine + ["--min-sqnr"] * (min_sqnr is not None) + request.flags
    _check_samples(bool(given), dataset is not None, measuring)
    check_outputs([output], [model, dataset, *given])
    chip, source = load_target(target), load_float_model(model)
    notes += settle_states(source.model, states)
    samples: Dataset | None = None
    judging: Judging | None = None
    if dataset is not None:
        judging = request.prepare(source.model, dataset, preprocessing, names_states=bool(states))
        samples = judging.calibration if measuring or not given else None
        notes += judging.notes
    if dataset is not None and samples is None:
        notes.append(
            "beside a profile, the data set is not used to calibrate. It checks the result."
        )
    goals = Goals(
        refine=refine,
        target=chip,
        metric=judging.metric if judging and measuring else None,
        min_sqnr=min_sqnr,
        max_drop=max_drop,
        held_out=judging.held_out if judging else None,
        cost=forecast_latency(chip),
        use_int16=not request.flags,
    )
    quantized = quantize_model(source, samples, options, goals, list(map(_read, given)), notes)
    result = quantized.result
    if judging:
        result = _judged(Run("tflite-quantizer", source, samples, goals, quantized), judging)
    if run_after:
        _run_once(result.model, quantized.model.main)
    if output is not None:
        write_file(output, result.model)
    return result


def _judged(run: Run, judging: Judging) -> QuantizeResult:
    """With a verdict if one was asked for, and in any case with a warning if it is poor."""
    result, goals = run.quantized.result, run.goals
    attempt = Attempt(
        command="tflite-quantizer",
        refined=goals.refine,
        mixed_precision=goals.bound is not None,
        max_drop=goals.max_drop,
        min_sqnr=goals.min_sqnr,
    )
    evaluate = judging.evaluator(run.source, attempt)
    if not judging.held_out:
        warnings = () if goals.bound else self_check(run, judging.calibration, evaluate)
        return replace(result, warnings=(*result.warnings, *warnings))
    evaluation = evaluate(run.quantized.model, judging.held_out, False)
    warnings = remedy_warnings(run, evaluation, judging.held_out, evaluate)
    result = replace(result, evaluation=evaluation, warnings=(*result.warnings, *warnings))
    if failed := failed_gates(evaluation, min_sqnr=goals.min_sqnr, max_drop=goals.max_drop):
        raise CheckFailed(f"{run.source.name}: {' '.join(failed)} {evaluation.next_step}", result)
    return result


def _profiles(given: ProfileLike | Sequence[ProfileLike] | None) -> Sequence[ProfileLike]:
    if isinstance(given, Sequence) and not isinstance(given, str | bytes | bytearray):
        return given
    return [] if given is None else [given]


def _percentile(value: float) -> float:
    if not 50 < value <= 100:
        raise NeutronKitError(
            f"the percentile must be above 50 and at most 100, not {value:g}. "
            f"It is in percent, as in {DEFAULT_PERCENTILE}."
        )
    return value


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
