"""Embedding: one vector that stands for the sample."""

from dataclasses import replace

from neutronkit.evaluation.metric import Metric
from neutronkit.graph import Graph, Links, Op, Tensor
from neutronkit.tasks.heads.tail import origin_of
from neutronkit.tasks.portable.decoders import Embedder
from neutronkit.tasks.registry import Case, Kind, heeded_if
from neutronkit.tasks.scoring.embeddings import Cosine
from neutronkit.tasks.task import Task

USUAL_WIDTHS = (128, 192, 256, 384, 512, 576, 768, 960, 1024, 1280, 1536, 2048)
_NARROWEST = 16


def is_vector(tensor: Tensor) -> bool:
    is_real = tensor.is_float or tensor.is_quantized
    return is_real and tensor.rank > 0 and tensor.size == max(tensor.shape)


def recognise(graph: Graph, blank: Task, is_wanted: bool) -> Task | None:
    links = Links(graph)
    reals = [t for t in graph.outputs if (t.is_float or t.is_quantized) and t.size > 1]
    if not reals:
        return None
    output = next(filter(is_vector, reals), reals[0])
    last = origin_of(output, links)
    is_sure = is_wanted or (is_vector(output) and _normalizes(last, links))
    if not (is_sure or _could_be_features(graph, output, last)):
        return None
    decoder = Embedder(graph.outputs.index(output))
    return replace(blank, name="embed", is_guess=not is_sure, names=(), decoder=decoder)


def _normalizes(op: Op | None, links: Links) -> bool:
    """Whether the operator divides a vector by its length."""
    if op is None or op.kind not in ("DIV", "MUL"):
        return op is not None and op.kind == "L2_NORMALIZATION"
    return any(_is_a_root(tensor, links) for tensor in op.inputs)


def _is_a_root(tensor: Tensor, links: Links) -> bool:
    """Past a guard against zero, and a broadcast."""
    op = origin_of(tensor, links)
    while op is not None and op.kind in ("ADD", "BROADCAST_TO", "MAXIMUM", "TILE"):
        op = origin_of(op.inputs[0], links)
    return op is not None and op.kind in ("SQRT", "RSQRT")


def _could_be_features(graph: Graph, output: Tensor, last: Op | None) -> bool:
    if last is None or last.kind in ("LOGISTIC", "SOFTMAX") or output.size < _NARROWEST:
        return False
    if any(tensor.size == output.size for tensor in graph.inputs):
        return False
    if any(op.kind == "BATCH_MATMUL" for op in graph.ops):  # a transformer's hidden states
        return all(t.rank in (2, 3) and t.shape[-1] in USUAL_WIDTHS for t in graph.outputs)
    is_pooled = last.kind in ("AVERAGE_POOL_2D", "MEAN")
    is_alone = len(graph.outputs) == 1 and is_vector(output)
    return is_alone and (is_pooled or output.size in USUAL_WIDTHS)


def metric(case: Case) -> Metric:
    return heeded_if(case.is_trusted, Cosine(case.task, case.reference))


KIND = Kind(recognise, metric)
