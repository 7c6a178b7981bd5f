"""Classification: a score for each class."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from neutronkit.datasets import Sample
from neutronkit.evaluation.metric import Metric, Outputs
from neutronkit.graph import Array, Graph, Links, Op, Tensor
from neutronkit.tasks.embed import USUAL_WIDTHS, is_vector
from neutronkit.tasks.heads.tail import origin_of
from neutronkit.tasks.portable.decoders import Classifier
from neutronkit.tasks.registry import Case, Kind
from neutronkit.tasks.scoring.classes import Top1
from neutronkit.tasks.task import Task

_IMAGENET = (1000, 1001)


def recognise(graph: Graph, blank: Task, is_wanted: bool) -> Task | None:
    links = Links(graph)
    vectors = {at: origin_of(t, links) for at, t in enumerate(graph.outputs) if is_vector(t)}
    softmaxes = [at for at, op in vectors.items() if op and op.kind in ("SOFTMAX", "LOG_SOFTMAX")]
    if not vectors:
        return None
    at = _scores_among(graph.outputs, softmaxes or list(vectors), len(blank.names))
    output, last = graph.outputs[at], vectors[at]
    is_sure = is_wanted or len(softmaxes) == 1 or len(blank.names) == output.size
    is_sure |= len(graph.outputs) == 1 and output.size in _IMAGENET and blank.size is not None
    if not (is_sure or _could_be_scores(graph, output, last, blank)):
        return None
    activation = "softmax" if output.size > 1 else "sigmoid"
    if last and last.kind in ("SOFTMAX", "LOGISTIC"):
        activation = "none"
    return replace(blank, name="classify", is_guess=not is_sure, decoder=Classifier(at, activation))


def _scores_among(outputs: Sequence[Tensor], places: Sequence[int], classes: int) -> int:
    """Of several heads, the one with a score for each class, or else the first with several."""
    return min(places, key=lambda at: (outputs[at].size != classes, outputs[at].size == 1))


def _could_be_scores(graph: Graph, output: Tensor, last: Op | None, blank: Task) -> bool:
    """Bare logits look like a regression or an embedding, so only the usual shapes count."""
    if len(graph.outputs) > 1 or last is None or output.size in USUAL_WIDTHS:
        return False
    if output.size in _IMAGENET:
        return True
    if any(tensor.size == output.size for tensor in graph.inputs):
        return False  # an autoencoder, or a filter
    if last.kind == "LOGISTIC":
        return blank.image_shape is not None and output.rank == 2
    is_linear = last.kind in ("FULLY_CONNECTED", "CONV_2D", "MEAN") and last.activation == "NONE"
    return is_linear and output.rank == 2 and output.size > 1


class DecodedTop1(Top1):
    """For the user's own decoder, whose scores are not simply an output."""

    def __init__(self, task: Task, outputs: Sequence[Tensor]) -> None:
        self._task = task
        scores = self._scores([np.zeros(t.shape, np.float32) for t in outputs])
        plain = replace(task, decoder=Classifier(0, "none"))
        super().__init__(plain, [Tensor("scores", scores.shape, scores.dtype)])
        self.outputs_read = None

    def answer(self, outputs: Outputs, sample: Sample) -> Array:
        return super().answer([self._scores(outputs)], sample)

    def _scores(self, outputs: Outputs) -> Array:
        return np.asarray(vars(self._task.decode(outputs))["scores"])


def metric(case: Case) -> Metric | None:
    if not isinstance(case.task.decoder, Classifier):
        return DecodedTop1(case.task, case.outputs)
    is_imagenet = case.outputs[case.task.outputs_read[0]].size in _IMAGENET
    is_likely = case.is_trusted or case.task.names or is_imagenet
    return Top1(case.task, case.outputs) if is_likely else None


def metric_from_labels(case: Case) -> Metric | None:
    has_labels = "class" in case.samples.label_kinds or case.samples[0].label is not None
    flat = [at for at, t in enumerate(case.outputs) if sum(size > 1 for size in t.shape) <= 1]
    if not has_labels or 0 not in flat:
        return None
    classes = len(case.task.names) or len({origin.label for origin in case.samples.origins})
    return Top1(case.task, case.outputs, _scores_among(case.outputs, flat, classes))


KIND = Kind(recognise, metric, metric_from_labels)
