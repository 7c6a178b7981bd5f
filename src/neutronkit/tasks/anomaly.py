"""Anomaly detection: an autoencoder's error in rebuilding its input, or a model's own score."""

import math
from collections.abc import Sequence
from dataclasses import replace

from neutronkit.datasets import Sample
from neutronkit.errors import NeutronKitError
from neutronkit.evaluation.metric import Metric, Outputs
from neutronkit.graph import Graph, Shape
from neutronkit.tasks.portable.anomaly import Anomaly, AnomalyScorer
from neutronkit.tasks.registry import Case, Kind, heeded_if
from neutronkit.tasks.scoring.auc import AUC, Scored, best_threshold
from neutronkit.tasks.task import Task

_BOTTLENECK = 0.5  # of the input's size


def recognise(graph: Graph, blank: Task, is_wanted: bool) -> Task | None:
    reals = [at for at, t in enumerate(graph.outputs) if t.is_float or t.is_quantized]
    copies = [at for at in reals if _is_alike(graph.outputs[at].shape, graph.inputs[0].shape)]
    is_plain = len(graph.inputs) == len(graph.outputs) == 1 and blank.image_shape is None
    if not reals or not (is_wanted or (copies and is_plain and _has_bottleneck(graph))):
        return None
    scalars = [at for at in reals if graph.outputs[at].size == 1]
    output = (scalars or copies or reals)[0]
    decoder = AnomalyScorer(output, reconstructs=not scalars and bool(copies))
    return replace(blank, name="anomaly", is_guess=not is_wanted, names=(), decoder=decoder)


def _is_alike(output: Shape, fed: Shape) -> bool:
    """Whether the two hold as many values, in the same order."""
    sides = [[size for size in shape if size != 1] for shape in (output, fed)]
    is_flattened = min(map(len, sides)) == 1 and math.prod(output) == math.prod(fed)
    return sides[0] == sides[1] or is_flattened


def _has_bottleneck(graph: Graph) -> bool:
    """Whether, after some operator, all that is still needed is far smaller than the input."""
    needed = set(graph.outputs)
    for op in reversed(graph.ops):
        needed = needed - set(op.outputs) | {t for t in op.inputs if not t.is_constant}
        if sum(tensor.size for tensor in needed) <= _BOTTLENECK * graph.inputs[0].size:
            return True
    return False


class AnomalyAUC(AUC):
    task = "anomaly"

    def __init__(self, task: Task, *, has_labels: bool) -> None:
        def score(outputs: Outputs, sample: Sample) -> float:
            result = task.decode(outputs, inputs=sample.arrays)
            assert isinstance(result, Anomaly)
            return result.score

        super().__init__(score, has_labels=has_labels)
        self.outputs_read = task.outputs_read

    def other_figures(self, records: Sequence[Scored]) -> dict[str, float]:
        return {"threshold": best_threshold(records)}


def metric(case: Case) -> Metric:
    decoder = case.task.decoder
    if case.task.folded and isinstance(decoder, AnomalyScorer) and decoder.reconstructs:
        raise NeutronKitError(
            "an autoencoder's score compares its output with its input, so it cannot take a "
            "camera's bytes. Build it without `--camera-input`."
        )
    has_labels = len(_labels(case)) > 1
    return heeded_if(case.is_trusted, AnomalyAUC(case.task, has_labels=has_labels))


def metric_from_labels(case: Case) -> Metric | None:
    """Two classes, and an output that is shaped like the input."""
    fed = case.samples[0].arrays
    is_copy = len(fed) == len(case.outputs) == 1 and _is_alike(case.outputs[0].shape, fed[0].shape)
    if not is_copy or fed[0].size <= 2 or case.task.folded or _labels(case) != {0, 1}:
        return None
    found = AnomalyAUC(replace(case.task, decoder=AnomalyScorer(0, True)), has_labels=True)
    found.bounds = replace(found.bounds, needs_labels=True)
    return found


def _labels(case: Case) -> set[int]:
    return {label for label in case.samples.labels if label is not None}


def with_threshold(task: Task, threshold: float | None) -> Task:
    """Rounding raises every score, so the threshold must come from the model that ships."""
    if threshold is None or not isinstance(task.decoder, AnomalyScorer):
        return task
    return replace(task, decoder=replace(task.decoder, threshold=threshold))


KIND = Kind(recognise, metric, metric_from_labels, target="anomaly")
