"""Splitting outlier neurons off a feed-forward block, so that they do not set its scale.

The block keeps all its neurons, clipped at the level that most stay under. What the largest have
beyond that goes through a narrow second block with coarser steps, and perhaps a third. Those give
exactly 0 for most tokens, so their steps do no harm.
"""

from dataclasses import dataclass

import numpy as np

from neutronkit.graph import Array, Graph, Links, Op, Tensor, kinds
from neutronkit.quantizer.calibrate.ranges import Range
from neutronkit.quantizer.transformers.draft import Dense, Draft, Pin
from neutronkit.quantizer.transformers.measure import Measurements
from neutronkit.quantizer.transformers.tracing import rows_and_columns, trace

_LANES = 16  # the NPU works on this many channels at once
_NEURONS_PER_OUTLIER = 24  # one neuron in so many is computed again
_MIN_GAINS = 1.3, 3.0  # how much finer a second and a third block must make the steps
_NO_LIMIT = 1e9
_MOST_OPERATORS = 8


@dataclass(frozen=True)
class FeedForward:
    layers: dict[Tensor, Dense]
    """What gives each input of the activation. A gated block has two."""
    activation: list[Op]
    down: Dense

    @property
    def tensors(self) -> list[Tensor]:
        """All that have a channel for each neuron."""
        return [*self.layers, *(op.output for op in self.activation)]


def find_feed_forwards(graph: Graph) -> list[FeedForward]:
    links = Links(graph)
    layers = (Dense.of(op) for op in graph.ops if op.kind == "FULLY_CONNECTED")
    return [found for down in layers if down and (found := _feed_forward(links, down))]


def _feed_forward(links: Links, down: Dense) -> FeedForward | None:
    hidden = down.input
    block = FeedForward({}, [], down)

    def visit(tensor: Tensor) -> bool:
        op = links.producer(tensor)
        if tensor in block.tensors or (tensor.is_constant and tensor.size == 1):
            return True
        if op is None or tensor.shape != hidden.shape or len(block.activation) > _MOST_OPERATORS:
            return False
        if op.kind in kinds.UNARY or op.kind == "MUL":
            found = all(map(visit, op.inputs))
            block.activation.append(op)
            return found
        if layer := _layer_behind(links, tensor):
            block.layers[tensor] = layer
        return layer is not None

    widens = down.weights.shape[1] == hidden.shape[-1] > max(len(down.weights), 2 * _LANES)
    if not widens or down.op.activation != "NONE" or not visit(hidden):
        return None
    inside = {*block.activation, down.op}
    private = (inside.issuperset(links.users(t)) and not links.is_output(t) for t in block.tensors)
    return block if all(private) else None


def _layer_behind(links: Links, tensor: Tensor) -> Dense | None:
    """The rows of a layer that give this tensor. One layer may give both halves of a gate."""
    traced = trace(links, tensor)
    layer, (term, *others) = Dense.of(links.producer(traced.source)), traced.terms
    if layer is None or others or (term.factors != 1).any():
        return None
    picked = rows_and_columns(term.places.reshape(-1, tensor.shape[-1]), len(layer.weights))
    tokens = np.arange(traced.source.size // len(layer.weights))
    if picked is None or not np.array_equal(picked[0], tokens):
        return None
    if traced.source is tensor:
        return layer
    return Dense(layer.op, layer.weights[picked[1]], layer.bias[picked[1]])


def split_neurons(
    graph: Graph, found: list[FeedForward], measured: Measurements, pins: dict[Tensor, Pin]
) -> Graph:
    d = Draft(graph, pins)
    blocks = {block.down.op: block for block in found}
    for op in graph.ops:
        if op in blocks and len(tiers := _tiers(_peaks(blocks[op], measured))) > 1:
            d.source = op.name
            parts = [_tier(d, blocks[op], measured, tiers, at) for at in range(len(tiers))]
            d.write(d.total(parts), op.output)
        else:
            d.append(op)
    return d.done()


def _peaks(block: FeedForward, measured: Measurements) -> Array:
    lows, highs = measured.extremes[block.down.input]
    return np.asarray(np.maximum(-lows, highs))


def _tiers(peaks: Array) -> list[Array]:
    """The neurons of each block. Each has the largest of the one before."""
    order = np.argsort(-peaks, kind="stable")
    second = -(-len(peaks) // (_NEURONS_PER_OUTLIER * _LANES)) * _LANES
    tiers = [np.arange(len(peaks))]
    for count, ratio in zip((second, _LANES // 2), _MIN_GAINS, strict=True):
        if peaks[order[0]] > ratio * peaks[order[count]] > 0:
            tiers.append(np.sort(order[:count]))
    return tiers


def _tier(
    d: Draft, block: FeedForward, measured: Measurements, tiers: list[Array], at: int
) -> Tensor:
    """What one block adds to the output."""
    neurons, hidden, peaks = tiers[at], block.down.input, _peaks(block, measured)
    is_last = at == len(tiers) - 1
    own = neurons if is_last else np.setdiff1d(neurons, tiers[at + 1])
    copies = _activation(d, block, neurons)
    for tensor, copy in copies.items():
        lows, highs = measured.extremes[tensor]
        d.pinned(copy, Range(float(lows[own].min()), float(highs[own].max())))
        if is_last:
            d.unclipped(copy)
    x, lowest = copies[hidden], float(measured.extremes[hidden][0][neurons].min())

    def clipped(x: Tensor, limits: Array | float) -> Tensor:
        pin = d.pins[x]
        x = d.pinned(d.apply("MINIMUM", x, limits), pin)
        return d.pinned(d.apply("MAXIMUM", x, -limits), pin) if lowest < -np.min(limits) else x

    if not is_last:
        limit = float(peaks[own].max())
        d.pinned(x, Range(max(lowest, -limit), limit))
        x = clipped(x, np.where(np.isin(neurons, own), _NO_LIMIT, limit))
    d.source, bias = block.down.op.name, block.down.bias
    if at:
        below = float(peaks[np.setdiff1d(tiers[at - 1], neurons)].max())
        x, bias = d.unclipped(d.apply("SUB", x, clipped(x, below))), np.zeros_like(bias)
    result = d.dense(x, block.down.weights[:, neurons], bias)
    return d.unclipped(result) if at else result


def _activation(d: Draft, block: FeedForward, neurons: Array) -> dict[Tensor, Tensor]:
    """A copy of each of the block's tensors, for some of its neurons."""
    copies = {}
    for tensor, layer in block.layers.items():
        d.source = layer.op.name
        x = d.dense(layer.input, layer.weights[neurons], layer.bias[neurons], layer.op.activation)
        copies[tensor] = d.reshape(x, (*tensor.shape[:-1], len(neurons)))
    for op in block.activation:
        d.source = op.name
        copies[op.output] = d.like(op, [copies.get(tensor, tensor) for tensor in op.inputs])
    return copies
