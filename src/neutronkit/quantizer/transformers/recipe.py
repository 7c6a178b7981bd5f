"""Applying a choice of rewrites to a graph."""

from dataclasses import dataclass
from enum import Enum

from neutronkit.datasets import Dataset
from neutronkit.graph import Graph, Model, Tensor
from neutronkit.graph.macs import multiply_accumulates
from neutronkit.quantizer.transformers.attention import Attention, find_attention
from neutronkit.quantizer.transformers.draft import Pin
from neutronkit.quantizer.transformers.gelu import spell_gelu
from neutronkit.quantizer.transformers.heads import rewrite_attention
from neutronkit.quantizer.transformers.measure import Measurements, measure
from neutronkit.quantizer.transformers.neurons import FeedForward, find_feed_forwards, split_neurons
from neutronkit.quantizer.transformers.norms import Norm, find_norms
from neutronkit.quantizer.transformers.rotation import rewrite_streams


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
    def of(graph: Graph) -> "Blocks":
        return Blocks(graph, find_attention(graph), find_norms(graph), find_feed_forwards(graph))

    def measure(self, model: Model, samples: Dataset) -> Measurements:
        hidden = [tensor for block in self.feed_forwards for tensor in block.tensors]
        return measure(model.with_main(self.graph), samples, self.attention, self.norms, hidden)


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
    rotate, scale = Rewrite.ROTATION in chosen, Rewrite.TOKEN_SCALES in chosen
    graph = rewrite_streams(
        graph,
        blocks.norms,
        measured,
        pins,
        rotate=rotate,
        scale_tokens=scale,
        compensate=Rewrite.COMPENSATION in chosen,
    )
    graph = spell_gelu(graph, pins)
    return Candidate(graph, {tensor: pins[tensor] for tensor in graph.tensors() if tensor in pins})


def multiplications(graph: Graph) -> int:
    """In layers, matrix products and elementwise products."""
    return sum(op.output.size if op.kind == "MUL" else multiply_accumulates(op) for op in graph.ops)
