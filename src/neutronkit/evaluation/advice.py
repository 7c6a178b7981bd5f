"""The one next step after a verdict. It never repeats what this run has already done."""

import math
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from neutronkit.evaluation.metric import Metric
from neutronkit.evaluation.results import EvaluateResult, LayerLoss
from neutronkit.evaluation.verdict import FEWEST_SAMPLES, Finding, allowed_drop
from neutronkit.graph import kinds

_DOMINANT_SHARE = 0.3
_ADVISED_DB = 30.0
_MOST_TIMES = 10


@dataclass(frozen=True, kw_only=True)
class Attempt:
    """How the judged model was made, and what was asked of it."""

    command: Literal["build", "tflite-quantizer", "evaluate"] = "evaluate"
    refined: bool = False
    mixed_precision: bool = False
    has_vendor_compiler: bool = False
    for_mcu: bool = False
    cut_with: str | None = None
    """The --task that would move the decoding out of the graph, if it is still in there."""
    coarse_layers: tuple[str, ...] = ()
    """Those that give a detector's boxes in too few bits, if they are not float yet."""
    input_misfit: str | None = None
    """How the samples differ from those that the model was calibrated on, if they plainly do."""
    overflow: str | None = None
    """Which output loses most by leaving its calibrated range, if any does."""
    max_drop: float | None = None
    min_sqnr: float | None = None


def next_step(
    finding: Finding, attempt: Attempt, result: EvaluateResult, metric: Metric | None
) -> str:
    task = result.task
    if attempt.min_sqnr is not None and result.sqnr_db < attempt.min_sqnr:
        if task and finding.grade == "good":
            return f"Gate on {task.metric} with --max-drop, in place of --min-sqnr."
        return _remedy(attempt, result, metric)
    if finding.grade == "good" and finding.cause != "samples":
        if attempt.command == "build" and not attempt.has_vendor_compiler:
            return "Compile it with NXP's SDK, for the real NPU."
        if attempt.for_mcu:
            return "Put it in your firmware, and compare a few results with the INT8 model's."
        return "Check it on the board, with `neutron-runner --board HOST --compare`."
    if finding.cause == "bound":
        return "Say how far your metric may fall, with `max_drop=`."
    if finding.cause == "samples":
        times = _more_samples(result, metric, attempt)
        return f"To be sure, give --dataset about {times} times as many samples."
    if finding.cause == "task":
        return (
            "Judge it by its task: name one with --task, or give your own function as `metric=` "
            "in Python."
        )
    if finding.cause == "labels":
        return "Check the image flags and the order of the classes (--labels) against training."
    if finding.cause == "no labels":
        return "Give --dataset samples with labels, to measure the real drop."
    if finding.cause == "data":
        return "Check the image flags against training, and use samples that show what it detects."
    return _remedy(attempt, result, metric)


def _remedy(attempt: Attempt, result: EvaluateResult, metric: Metric | None) -> str:
    again = "Build again" if attempt.command == "build" else "Run `neutronkit build`"
    if attempt.input_misfit:
        return f"Prepare the samples as they were for calibration: {attempt.input_misfit}."
    if attempt.cut_with:
        return f"{again} with --task {attempt.cut_with}, which moves the decoding out of INT8."
    if attempt.coarse_layers:
        flags = shlex.join(["--keep-float", *attempt.coarse_layers, "--output-type", "FLOAT32"])
        return f"{again} with `{flags}`: 8 bits are too few for boxes that have no anchors."
    if attempt.overflow:
        return f"Calibrate on more samples, with the extreme ones: {attempt.overflow}."
    if not attempt.refined and attempt.command == "build":
        return "Build again without --no-refine."
    if not attempt.refined and attempt.command == "tflite-quantizer":
        return "Quantize again with --refine."
    if attempt.mixed_precision:
        return _last_resort(result.layers)
    bound = _bound(attempt, result, metric)
    if attempt.command == "tflite-quantizer":
        return f"Quantize again with {bound}, which widens the layers that lose most."
    return f"{again} with --mixed-precision {bound}, which widens the layers that lose most."


def _bound(attempt: Attempt, result: EvaluateResult, metric: Metric | None) -> str:
    """One that the model misses now, or the search would have nothing to do."""
    task = result.task
    if task and attempt.max_drop is not None and task.drop > attempt.max_drop:
        return f"--max-drop {attempt.max_drop:g}"
    if attempt.min_sqnr is not None and result.sqnr_db < attempt.min_sqnr:
        return f"--min-sqnr {attempt.min_sqnr:g}"
    if (
        task
        and metric
        and metric.outputs_read != ()
        and task.in_points
        and task.drop > allowed_drop(task, metric, None)
    ):
        return f"--max-drop {allowed_drop(task, metric, None):g}"
    # Collapsed channels hide behind a high figure, so the bound must lie well above it.
    above = 0 if math.isnan(result.sqnr_db) else 10 * math.ceil(result.sqnr_db / 10 + 1)
    return f"--min-sqnr {max(above, _ADVISED_DB):g}"


def _last_resort(layers: Sequence[LayerLoss]) -> str:
    # A reshape rounds nothing: its share is that of rewritten layers, which have no counterpart.
    rounds = bool(layers) and layers[0].position >= 0 and layers[0].type not in kinds.RESHAPES
    if rounds and (layers[0].share or 0) >= _DOMINANT_SHARE:
        return (
            f"Add --keep-float {layers[0].name!r}: that layer causes {layers[0].share:.0%} of "
            "the noise."
        )
    return "Ask for a tighter --max-drop or --min-sqnr, so that more layers are widened."


def _more_samples(result: EvaluateResult, metric: Metric | None, attempt: Attempt) -> int:
    """An interval narrows with the root of the number of samples."""
    factor, task = 2 * FEWEST_SAMPLES / result.samples, result.task
    if task and metric and (bound := allowed_drop(task, metric, attempt.max_drop)) > 0:
        margin = max(abs(bound - task.drop), bound / 2)
        factor = max(factor, min(((task.drop_interval[1] - task.drop) / margin) ** 2, _MOST_TIMES))
    return max(math.ceil(factor), 2)
