"""Recognising a classifier."""

from dataclasses import replace

from neutronkit.graph import Graph, Links, Op, Tensor
from neutronkit.tasks.embed import USUAL_WIDTHS, is_vector
from neutronkit.tasks.heads.tail import origin_of
from neutronkit.tasks.portable.decoders import Classifier
from neutronkit.tasks.task import Task

_IMAGENET = (1000, 1001)


def recognise(graph: Graph, blank: Task, is_wanted: bool) -> Task | None:
    links = Links(graph)
    vectors = {at: origin_of(t, links) for at, t in enumerate(graph.outputs) if is_vector(t)}
    softmaxes = [at for at, op in vectors.items() if op and op.kind in ("SOFTMAX", "LOG_SOFTMAX")]
    if not vectors:
        return None
    at = next(iter(softmaxes or vectors))
    output, last = graph.outputs[at], vectors[at]
    is_sure = is_wanted or len(softmaxes) == 1 or len(blank.names) == output.size
    if not (is_sure or _could_be_scores(graph, output, last, blank)):
        return None
    activation = "softmax" if output.size > 1 else "sigmoid"
    if last and last.kind in ("SOFTMAX", "LOGISTIC"):
        activation = "none"
    return replace(blank, name="classify", is_guess=not is_sure, decoder=Classifier(at, activation))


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
