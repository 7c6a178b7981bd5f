"""neutronkit.evaluate"""

from dataclasses import replace

from neutronkit.api.any_model import Runnable, open_pair
from neutronkit.api.judging import Subject, judge
from neutronkit.api.preparation import prepare
from neutronkit.api.shared_options import takes
from neutronkit.api.step_options import EvaluateOptions
from neutronkit.errors import CheckFailed, NeutronKitError
from neutronkit.evaluation.gates import failed_gates
from neutronkit.evaluation.pair import matching_order
from neutronkit.evaluation.results import EvaluateResult
from neutronkit.graph import Model
from neutronkit.graph.states import AskedStates, recorded_states, settle_states, states_of
from neutronkit.progress import task
from neutronkit.quantizer.float_model import load_float_model
from neutronkit.tflite import read_model


@task("Evaluating")
@takes(EvaluateOptions)
def evaluate(options: EvaluateOptions) -> EvaluateResult:
    """Run two models on the same samples, and judge the second by how far it is from the first.

    Either may be TFLite, compiled by `compile`, or anything that `convert` takes. The second's
    decoding may be cut out, although the reference is whole. The samples are best others than
    those that calibrated.

    Raises:
        CheckFailed: The model fails `min_sqnr` or `max_drop`. Its `result` has the figures.
    """
    if options.dataset is None:
        raise NeutronKitError("two models are compared on samples. Add --dataset DIR.")
    first, second = open_pair(options.reference, options.model, options.states)
    obstacle = _why_not_ranked(first, second) if options.layers else None
    float_form = None
    if options.layers and not obstacle:
        float_form, obstacle = _float_form(first)
    reference, model = float_form or read_model(first.file), read_model(second.file)
    notes = [*first.notes, *second.notes, *filter(None, [obstacle])]
    notes += settle_states(reference, _states_of_either(options.states, reference, model))
    job = prepare(reference, options.dataset, options, twin=model)
    original = Subject(first.file.name, reference, job.reference_task, first.session)
    if job.reference is not reference:  # it was made to take a camera's bytes, as the other does
        original = Subject.of(first.file.name, job.reference, job.reference_task)
    other = Subject(second.file.name, model, job.task, second.session)
    assert job.samples is not None
    samples = job.samples.for_evaluation()
    samples = replace(samples, warnings=(*samples.warnings, *_unequal_states(original, other)))
    result = judge(
        original, other, samples, job.metric, vars(options), layers=float_form is not None
    )
    result = replace(result, notes=(*notes, *job.notes, *result.notes))
    if failed := failed_gates(result, min_sqnr=options.min_sqnr, max_drop=options.max_drop):
        raise CheckFailed(f"{second.file.name}: {' '.join(failed)} {result.next_step}", result)
    return result


def _states_of_either(asked: AskedStates, reference: Model, other: Model) -> AskedStates:
    """A quantized model's record stands in for what the user told the quantizer."""
    names = {tensor.name for tensor in (*reference.main.inputs, *reference.main.outputs)}
    recorded = recorded_states(other) if asked is None else None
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
