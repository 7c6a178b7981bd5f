"""neutronkit.evaluate"""

from dataclasses import replace
from functools import partial

from neutronkit import tasks
from neutronkit.api.any_model import Runnable, open_pair
from neutronkit.api.gates import check_min_sqnr
from neutronkit.api.judging import Subject, judge
from neutronkit.api.streaming import open_frames
from neutronkit.datasets import Data, Labels, Preprocessing, open_dataset
from neutronkit.errors import CheckFailed, NeutronKitError
from neutronkit.evaluation.advice import Attempt
from neutronkit.evaluation.comparison import matching_order
from neutronkit.evaluation.gates import check_max_drop, failed_gates
from neutronkit.evaluation.input_fit import input_misfit
from neutronkit.evaluation.metric import Metric, MetricFunction
from neutronkit.evaluation.results import EvaluateResult
from neutronkit.files import Source
from neutronkit.graph import Model
from neutronkit.graph.states import AskedStates, recorded_states, settle_states, states_of
from neutronkit.quantizer.float_model import load_float_model
from neutronkit.tasks.scoring import choose_metric, class_count
from neutronkit.tflite import read_model


def evaluate(
    reference: Source,
    model: Source,
    dataset: Data,
    *,
    preprocessing: Preprocessing | None = None,
    layers: bool = True,
    min_sqnr: float | None = None,
    task: str | None = None,
    metric: Metric | MetricFunction | None = None,
    max_drop: float | None = None,
    labels: Labels | None = None,
    states: AskedStates = None,
) -> EvaluateResult:
    """Run two models on the same samples, and judge the second by how far it is from the first.

    Args:
        reference: Usually the float model. Either model may be TFLite, compiled by `compile`, or
            anything that `convert` takes.
        model: The model to judge. Its decoding may be cut out, although the reference is whole.
        dataset: Samples, best others than those that calibrated. Without labels, the reference's
            answers stand in for them.
        preprocessing: How images become samples. What it leaves open is taken from a model that
            `build` wrote, or else from the model's family if `task` is named.
        layers: Rank the layers by the loss that they cause. This needs a float reference.
        min_sqnr: The decibels that every output must have.
        task: classify, detect, segment, pose, embed or none. By default it is recognised.
        metric: Your own, in place of the task's: `f(outputs, sample)` or
            `f(outputs, sample, reference_outputs)` gives one sample's score, where higher is
            better. For one that is not a mean over samples, subclass `Metric`.
        max_drop: The most that the metric may fall, in points or in the units of your own.
        labels: Class names in the model's order, or a file with one on each line.
        states: A streaming model's outputs that are fed back, by the name of their input. By
            default they are paired by name and shape. `dataset` then holds recordings.

    Raises:
        CheckFailed: The model fails `min_sqnr` or `max_drop`. Its `result` has the figures.
    """
    check_min_sqnr(min_sqnr)
    check_max_drop(max_drop)
    first, second = open_pair(reference, model, states)
    notes = [*first.notes, *second.notes]
    obstacle = _why_not_ranked(first, second) if layers else None
    float_form, obstacle = _float_form(first) if layers and not obstacle else (None, obstacle)
    original, other = _subjects(first, second, task, float_form)
    preprocessing = _preprocessing(preprocessing, original, other, named=task is not None)
    if (stored := tasks.read_task(other.model)) and stored.folded and not original.task.folded:
        original = _taking_camera_bytes(original, preprocessing)
        preprocessing = original.task.preprocessing
        notes.append(f"{original.name} was made to take camera bytes, as {other.name} does.")
    notes += settle_states(original.model, _states_of_either(states, original, other))
    opener = partial(
        open_dataset,
        preprocessing=preprocessing,
        labels=labels or _stored_names(original, other),
        class_count=class_count(original.task, original.model.main.outputs),
    )
    samples = open_frames(
        opener, dataset, original.model, named=bool(states), session=original.session
    ).for_evaluation()
    samples = replace(samples, warnings=(*samples.warnings, *_unequal_states(original, other)))
    chosen = choose_metric(
        other.task,
        original.model.main.outputs,
        samples,
        reference=original.task,
        own=metric,
        named=task,
        max_drop=max_drop,
    )
    misfit = input_misfit(samples, original.session.inputs, other.session.inputs)
    attempt = Attempt(input_misfit=misfit, max_drop=max_drop, min_sqnr=min_sqnr)
    result = judge(original, other, samples, chosen, attempt, layers=float_form is not None)
    result = replace(result, notes=(*notes, *filter(None, [obstacle]), *result.notes))
    if failed := failed_gates(result, min_sqnr=min_sqnr, max_drop=max_drop):
        raise CheckFailed(f"{second.file.name}: {' '.join(failed)} {result.next_step}", result)
    return result


def _states_of_either(asked: AskedStates, reference: Subject, other: Subject) -> AskedStates:
    """A quantized model's record stands in for what the user told the quantizer."""
    names = {
        tensor.name for tensor in (*reference.model.main.inputs, *reference.model.main.outputs)
    }
    recorded = recorded_states(other.model) if asked is None else None
    fits = recorded is not None and names.issuperset([*recorded, *recorded.values()])
    return recorded if fits else asked


def _unequal_states(reference: Subject, other: Subject) -> list[str]:
    inputs = matching_order(reference.session.inputs, other.session.inputs)
    outputs = matching_order(reference.session.outputs, other.session.outputs)
    pairs = (
        (other.session.inputs[inputs[state.input]], other.session.outputs[outputs[state.output]])
        for state in states_of(reference.model)
        if inputs and outputs
    )
    return [
        f"{other.name} stores {source.name!r} and {result.name!r} differently, so copying the "
        "state's bytes back is wrong. These figures convert it at each frame. Quantize again with "
        f"--state {source.name}:{result.name}."
        for source, result in pairs
        if (source.dtype, source.quant) != (result.dtype, result.quant)
    ]


def _why_not_ranked(first: Runnable, second: Runnable) -> str | None:
    if first.is_compiled or second.is_compiled:
        return "a compiled model hides its layers. To rank them, give the model that was compiled."
    return "ranking layers needs a float reference." if first.is_quantized else None


def _float_form(reference: Runnable) -> tuple[Model | None, str | None]:
    """The reference with plain float32 weights, as ranking needs it, or else why there is none."""
    try:
        return load_float_model(reference.file).model, None
    except NeutronKitError as error:
        return None, f"layers are not ranked: {error}"


def _subjects(
    first: Runnable, second: Runnable, wanted: str | None, float_form: Model | None
) -> tuple[Subject, Subject]:
    reference, model = float_form or read_model(first.file), read_model(second.file)
    task = other_task = tasks.recognise(reference, wanted)
    stored = tasks.read_task(model)
    if matching_order(first.session.outputs, second.session.outputs) is None:
        other_task = tasks.recognise(model, wanted)
        if (
            other_task.tail and other_task.gives is tasks.Detections
        ):  # an unknown head is only read as a detector's on request
            task = tasks.recognise(reference, other_task.name)
    elif stored and wanted is None and task.is_guess and not stored.is_guess:
        task = other_task = stored  # the user named it to `build`
    return (
        Subject(first.file.name, reference, task, first.session),
        Subject(second.file.name, model, other_task, second.session),
    )


def _preprocessing(
    given: Preprocessing | None, reference: Subject, other: Subject, *, named: bool
) -> Preprocessing | None:
    stored = tasks.read_task(reference.model) or tasks.read_task(other.model)
    usual = stored.preprocessing if stored else reference.task.preprocessing if named else None
    if stored and stored.folded and not reference.task.folded:
        usual = stored.folded
    return (given or Preprocessing()).filled_from(usual) if usual else given


def _stored_names(reference: Subject, other: Subject) -> tuple[str, ...] | None:
    stored = tasks.read_task(other.model)
    return (stored and stored.names) or reference.task.names or None


def _taking_camera_bytes(reference: Subject, preprocessing: Preprocessing | None) -> Subject:
    task = replace(reference.task, preprocessing=preprocessing)
    return Subject.of(reference.name, *tasks.take_camera_bytes(reference.model, task))
