"""neutronkit.evaluate"""

from dataclasses import replace

from neutronkit.api.any_model import open_pair
from neutronkit.datasets import Data, Dataset, Preprocessing, open_dataset
from neutronkit.errors import CheckFailed, NeutronKitError
from neutronkit.evaluation.comparison import Comparison, compare
from neutronkit.evaluation.probe import fast_session
from neutronkit.evaluation.ranking import rank_layers
from neutronkit.evaluation.results import EvaluateResult
from neutronkit.files import Source
from neutronkit.graph import Model
from neutronkit.quantizer.calibrate.visible import visible_ranges
from neutronkit.quantizer.float_model import load_float_model
from neutronkit.tflite import read_model, write_model
from neutronkit.wording import some


def evaluate(
    reference: Source,
    model: Source,
    dataset: Data,
    *,
    preprocessing: Preprocessing | None = None,
    layers: bool = True,
    min_sqnr: float | None = None,
) -> EvaluateResult:
    """Run two models on the same samples, and measure how far the second is from the first.

    Args:
        reference: Usually the float model. Either model may be TFLite, compiled by `compile`, or
            anything that `convert` takes.
        model: The model to judge.
        dataset: Samples, best others than those that calibrated. With labels, accuracy is given.
        preprocessing: How images become samples.
        layers: Rank the layers by the loss that they cause. This needs a float reference.
        min_sqnr: The decibels that every output must have.

    Raises:
        CheckFailed: An output is below `min_sqnr`. Its `result` has the figures.
    """
    first, second = open_pair(reference, model)
    samples = open_dataset(dataset, first.session.inputs, preprocessing)
    names = f"{first.file.name} and {second.file.name}"
    comparison = compare(first.session, second.session, samples, names)
    result = _result(comparison, samples, (*first.notes, *second.notes))
    if layers and (first.is_compiled or second.is_compiled):
        note = "a compiled model hides its layers. To rank them, give the model that was compiled."
        result = replace(result, notes=(*result.notes, note))
    elif layers and first.is_quantized:
        result = replace(result, notes=(*result.notes, "ranking layers needs a float reference."))
    elif layers:
        try:
            models = load_float_model(first.file).model, read_model(second.file)
            result = _with_layers(result, *models, samples, comparison)
        except NeutronKitError as error:
            result = replace(result, notes=(*result.notes, f"layers are not ranked: {error}"))
    if min_sqnr is not None and not result.sqnr_db >= min_sqnr:
        worst = min(result.outputs, key=lambda output: output.sqnr_db)
        raise CheckFailed(
            f"{second.file.name}: output {worst.name!r} has an SQNR of {worst.sqnr_db:.1f} dB, "
            f"below the {min_sqnr:g} dB asked for. Quantize with --refine or --min-sqnr.",
            result,
        )
    return result


def evaluate_graphs(
    reference: Model, model: Model, samples: Dataset, *, name: str, layers: bool = True
) -> EvaluateResult:
    """`evaluate` for models in memory. To rank layers, the reference must be plain float32."""
    sessions = [fast_session(write_model(each), name) for each in (reference, model)]
    comparison = compare(sessions[0], sessions[1], samples, f"{name} and its quantized form")
    result = _result(comparison, samples, ())
    return _with_layers(result, reference, model, samples, comparison) if layers else result


def _result(comparison: Comparison, samples: Dataset, notes: tuple[str, ...]) -> EvaluateResult:
    accuracies = comparison.accuracies or (None, None)
    return EvaluateResult(
        sum(loss >= 0 for loss in comparison.losses),
        min(output.sqnr_db for output in comparison.outputs),
        comparison.outputs,
        reference_accuracy=accuracies[0],
        accuracy=accuracies[1],
        layers=(),
        notes=(*notes, *samples.notes),
        warnings=(*samples.warnings, *comparison.warnings, *_collapses(comparison)),
    )


def _with_layers(
    result: EvaluateResult, reference: Model, model: Model, samples: Dataset, comparison: Comparison
) -> EvaluateResult:
    try:
        ranking = rank_layers(reference, model, samples, comparison.losses, visible_ranges)
    except NeutronKitError as error:
        return replace(result, notes=(*result.notes, f"layers are not ranked: {error}"))
    return replace(result, layers=tuple(ranking.values()))


def _collapses(comparison: Comparison) -> list[str]:
    warnings = []
    for output in comparison.outputs:
        for axis in sorted({channel.axis for channel in output.collapsed}):
            lost = [f"{c.index} ({c.sqnr_db:.0f} dB)" for c in output.collapsed if c.axis == axis]
            warnings.append(
                f"output {output.name!r} has channels that collapse, on axis {axis}: {some(lost)}. "
                "They are small beside the others with which they share a scale: quantize with "
                "--refine, or keep the last layers float."
            )
    return warnings
