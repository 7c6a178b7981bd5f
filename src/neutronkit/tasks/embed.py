"""Embedding: one vector that stands for the sample."""

from dataclasses import replace

from neutronkit.evaluation.metric import Metric
from neutronkit.frontends.text import role_of
from neutronkit.graph import Graph, Links, Op, Tensor
from neutronkit.tasks.heads.tail import origin_of
from neutronkit.tasks.portable.decoders import Embedder
from neutronkit.tasks.registry import Case, Kind, heeded_if
from neutronkit.tasks.scoring.embeddings import Cosine
from neutronkit.tasks.task import Task

USUAL_WIDTHS = (128, 192, 256, 384, 512, 576, 768, 960, 1024, 1280, 1536, 2048)
_NARROWEST = 16
_PICTURE_RANK = 4
_HIDDEN_STATE, _POOLS_BY_MEAN = "last_hidden_state", "pooling_mode_mean_tokens"


def is_vector(tensor: Tensor) -> bool:
    is_real = tensor.is_float or tensor.is_quantized
    return is_real and tensor.rank > 0 and tensor.size == max(tensor.shape)


def recognise(graph: Graph, blank: Task, is_wanted: bool) -> Task | None:
    links = Links(graph)
    reals = [t for t in graph.outputs if (t.is_float or t.is_quantized) and t.size > 1]
    if not reals:
        return None
    output = next(filter(is_vector, reals), reals[0])
    is_normalized = is_vector(output) and _normalizes(origin_of(output, links), links)
    states = [t for t in reals if t.rank == 3 and t.shape[0] == 1 and not is_vector(t)]
    is_transformer = states and any(op.kind == "BATCH_MATMUL" for op in graph.ops)
    # A sentence's or a picture's tokens are usually pooled. A sound's frames are read one by one,
    # and their mean would hide the error in each.
    is_usually_pooled = any(t.rank == _PICTURE_RANK or _holds_ids(t) for t in graph.inputs)
    is_named = _POOLS_BY_MEAN in blank.stated.settings or (
        is_usually_pooled and any(_HIDDEN_STATE in t.name for t in states)
    )
    is_sure = is_wanted or is_normalized or bool(is_transformer and is_named)
    if not (is_sure or _could_be_features(graph, output, origin_of(output, links))):
        return None
    decoder = Embedder(graph.outputs.index(output))
    # BERT's own pooled output is for its classifier, so for text the hidden states count.
    is_pooled = is_vector(output) and (blank.size or "pooler" not in output.name)
    if is_transformer and not is_pooled:
        decoder = _pooler(graph, states[0], blank)
    return replace(blank, name="embed", is_guess=not is_sure, names=(), decoder=decoder)


def _holds_ids(tensor: Tensor) -> bool:
    return not (tensor.is_float or tensor.is_quantized) and role_of(tensor.name) == "ids"


def _pooler(graph: Graph, states: Tensor, blank: Task) -> Embedder:
    """As sentence-transformers' config says. Else a picture's class token, or the mean."""
    at, settings = graph.outputs.index(states), blank.stated.settings
    has_class_token = blank.size is not None and states.shape[1] % 2 == 1
    if settings.get("pooling_mode_cls_token", has_class_token):
        return Embedder(at, "first")
    masks = (
        i
        for i, t in enumerate(graph.inputs)
        if role_of(t.name) == "mask" and t.size == states.shape[1]
    )
    return Embedder(at, "mean", next(masks, None))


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
    found, width = (
        Cosine(case.task, case.reference),
        case.outputs[case.task.outputs_read[0]].shape[-1:],
    )
    # Hidden states beside a pooled vector are not what the user reads.
    found.outputs_read = [at for at, t in enumerate(case.outputs) if t.shape[-1:] == width]
    return heeded_if(case.is_trusted, found)


KIND = Kind(recognise, metric)
