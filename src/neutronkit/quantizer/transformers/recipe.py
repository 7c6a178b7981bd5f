"""Applying a choice of rewrites to a graph."""

from collections import Counter
from dataclasses import dataclass, replace
from enum import Enum

from neutronkit.datasets import Dataset
from neutronkit.graph import Graph, Model, Tensor, rewrite
from neutronkit.graph.macs import multiply_accumulates
from neutronkit.optimizer import optimize
from neutronkit.optimizer.attention import join_columns, put_probabilities_first
from neutronkit.quantizer.patterns.norms import Norm, find_layer_norms
from neutronkit.quantizer.transformers.attention import Attention, find_attention
from neutronkit.quantizer.transformers.casts import without_casts
from neutronkit.quantizer.transformers.draft import Pin
from neutronkit.quantizer.transformers.gelu import is_gelu, spell_gelu
from neutronkit.quantizer.transformers.heads import rewrite_attention
from neutronkit.quantizer.transformers.measure import Measurements, measure
from neutronkit.quantizer.transformers.neurons import FeedForward, find_feed_forwards, split_neurons
from neutronkit.quantizer.transformers.norms import find_token_norms
from neutronkit.quantizer.transformers.rotation import StreamRewrites, rewrite_streams
from neutronkit.targets.rules.run_time_shapes import run_time_shaped


class Rewrite(Enum):
    """Those that can be left out. The others put operators on the NPU."""

    ROTATION = "rotated residual stream"
    TOKEN_SCALES = "a scale for each token"
    COMPENSATION = "compensated residual sums"
    NEURONS = "large neurons apart"
    BALANCE = "balanced queries, keys and values"
    PROBABILITIES = "small probabilities apart"


@dataclass(frozen=True)
class Blocks:
    """What was recognised in a graph."""

    graph: Graph
    attention: list[Attention]
    norms: list[Norm]
    feed_forwards: list[FeedForward]

    @staticmethod
    def of(graph: Graph) -> "Blocks | None":
        """None if there is nothing to rewrite."""
        norms, attention = find_token_norms(graph), find_attention(graph)
        if len(norms) + len(attention) < _possible_blocks(graph):
            simplified = _simplified(graph)
            found = find_token_norms(simplified), find_attention(simplified)
            if len(found[0]) + len(found[1]) > len(norms) + len(attention):
                graph, (norms, attention) = simplified, found
        if not (attention or norms or any(map(is_gelu, graph.ops))) or run_time_shaped(graph):
            return None
        return Blocks(graph, attention, norms, find_feed_forwards(graph))

    def allows(self, rewrite: Rewrite) -> bool:
        if rewrite in (Rewrite.BALANCE, Rewrite.PROBABILITIES):
            return bool(self.attention)
        return bool(self.feed_forwards if rewrite is Rewrite.NEURONS else self.norms)

    def measure(self, model: Model, samples: Dataset) -> Measurements:
        hidden = [tensor for block in self.feed_forwards for tensor in block.tensors]
        hidden += (norm.output for norm in self.norms)
        return measure(model.with_main(self.graph), samples, self.attention, self.norms, hidden)


def _possible_blocks(graph: Graph) -> int:
    """How many norms and attention blocks there may be, in any spelling."""
    counts = Counter(op.kind for op in graph.ops)
    return len(list(find_layer_norms(graph))) + min(counts["SOFTMAX"], counts["BATCH_MATMUL"] // 2)


def _simplified(graph: Graph) -> Graph:
    """A copy in the spelling that the matchers know, with the same inputs and outputs."""
    copy = graph.copy()
    optimize(copy, exact=False)
    if rewrite(copy, [join_columns, put_probabilities_first], shapes=False):
        optimize(copy, exact=False)
    ports = dict(zip((*copy.inputs, *copy.outputs), (*graph.inputs, *graph.outputs), strict=True))
    for op in copy.ops:
        op.inputs = [ports.get(tensor, tensor) for tensor in op.inputs]
        op.outputs = [ports.get(tensor, tensor) for tensor in op.outputs]
    return replace(graph, ops=copy.ops)


@dataclass(frozen=True)
class Candidate:
    graph: Graph
    pins: dict[Tensor, Pin]


def rewritten(blocks: Blocks, measured: Measurements, chosen: frozenset[Rewrite]) -> Candidate:
    """The streams come after the blocks, as their basis goes into the blocks' new weights."""
    graph, pins = blocks.graph, dict[Tensor, Pin]()
    if Rewrite.NEURONS in chosen:
        graph = split_neurons(graph, blocks.feed_forwards, measured, pins)
    balance, split = Rewrite.BALANCE in chosen, Rewrite.PROBABILITIES in chosen
    graph = rewrite_attention(graph, blocks.attention, measured, pins, balance=balance, split=split)
    for_streams = StreamRewrites(
        rotate=Rewrite.ROTATION in chosen,
        scale_tokens=Rewrite.TOKEN_SCALES in chosen,
        compensate=Rewrite.COMPENSATION in chosen,
    )
    graph = rewrite_streams(graph, blocks.norms, measured, pins, for_streams)
    graph = without_casts(spell_gelu(graph, pins))
    return Candidate(graph, {tensor: pins[tensor] for tensor in graph.tensors() if tensor in pins})


def multiplications(graph: Graph) -> int:
    """In layers, matrix products and elementwise products."""
    return sum(op.output.size if op.kind == "MUL" else multiply_accumulates(op) for op in graph.ops)
