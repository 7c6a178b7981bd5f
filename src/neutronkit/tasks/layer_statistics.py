"""What a model's first layers show of the pixels that it was trained on.

Batch normalization, folded or not, leaves each channel a bias that cancels its mean over the
training data. Pixels of another offset or scale push the channels' means apart, layer after layer.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from neutronkit.evaluation.probe import Probe
from neutronkit.graph import Array, Graph, Model, Op, Tensor

_WEIGHTED = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")
_LAYERS, _FEWEST_CHANNELS = 12, 64
_MOST_ROWS = 1000  # of one layer's output, for one sample
_DEAD = 0.02  # of the usual deviation; training leaves some channels unused
# On pixels of -1 to 1, the first layer's variance over its bias was above 0.01 in 19 trained
# models that take small values, and below 0.001 in 3 that take 0 to 255.
_STARVED = 0.003
# Small pixels shrink every mean, and large ones widen every deviation. This share of a channel's
# unit is its deviation in the form at hand, and the rest is common to the forms.
_OWN_SHARE = 0.25
_CONTROL = 0.02
_USUAL_OFFSET = 0.3  # deviations; smaller offsets count about alike


class Moments(NamedTuple):
    """Of each channel of one layer, before its activation function."""

    mean: Array
    deviation: Array


class FirstLayers:
    """The start of a model, up to its last watched layer."""

    def __init__(self, model: Model) -> None:
        graph = model.main
        layers = [op for op in graph.ops if _has_bias(op)][:_LAYERS]
        linear = [_without_activation(op) for op in layers]
        watched = [op.output for op in linear]
        before = graph.ops[: graph.ops.index(layers[-1])] if layers else []
        start = Graph(graph.inputs, watched, [*before, *linear])
        self._probe = Probe(Model([start, *model.graphs[1:]]), watched) if layers else None

    def moments(self, samples: Iterable[Sequence[Array]]) -> list[Moments]:
        if self._probe is None:
            return []
        rows = [[_some_rows(x) for _, x in self._probe.run(fed, copy=False)] for fed in samples]
        tables = (np.nan_to_num(np.concatenate(layer)) for layer in zip(*rows, strict=True))
        return [Moments(table.mean(0, np.float64), table.std(0, np.float64)) for table in tables]


def is_starved(layers: Sequence[Moments]) -> bool:
    """Whether the pixels barely move the first layer, as it expects far larger ones."""
    if not layers:
        return False
    mean, deviation = layers[0]
    live = deviation > _DEAD * deviation.max()
    ratios = deviation[live] ** 2 / (np.abs(mean[live]) + 1e-9)
    return bool(live.any() and np.median(ratios) < _STARVED)


def misfits(by_form: Sequence[Sequence[Moments]], own_share: float = _OWN_SHARE) -> Array:
    """For each form, the log of how far apart a layer's channels lie. Only differences count."""
    if sum(len(layer.mean) for layer in by_form[0]) < _FEWEST_CHANNELS:
        return np.zeros(len(by_form))
    by_layer = []
    for layer in zip(*by_form, strict=True):
        means, deviations = np.array(layer).transpose(1, 0, 2)
        logs = np.log(deviations + 1e-9)
        common = logs.mean(axis=0)
        live = common > np.log(_DEAD) + np.median(common)
        offsets = (means / np.exp(common + own_share * (logs - common)))[:, live]
        offsets -= np.median(offsets, axis=1, keepdims=True)
        by_layer.append(np.log(_USUAL_OFFSET + np.abs(offsets)).mean(axis=1))
    return np.asarray(np.mean(by_layer, axis=0))


def is_normalized(best: Sequence[Moments], halved: Sequence[Moments]) -> bool:
    """Whether `misfits` means anything. Without normalization, smaller pixels always fit better.

    So the best form must beat itself at half the size, even where its deviations count for less.
    """
    whole, half = misfits([best, halved], _OWN_SHARE / 2)
    return bool(half - whole >= _CONTROL)


def _has_bias(op: Op) -> bool:
    return op.kind in _WEIGHTED and len(op.inputs) > 2 and op.output.is_float


def _without_activation(op: Op) -> Op:
    output = Tensor(f"{op.output.name}/linear", op.output.shape, op.output.dtype)
    options = {**op.options, "fused_activation_function": "NONE"}
    return replace(op, options=options, outputs=[output])


def _some_rows(values: Array) -> Array:
    rows = values.reshape(-1, values.shape[-1])
    # An odd step, so that the rows do not all come from a few columns of the picture.
    return rows[:: len(rows) // _MOST_ROWS | 1].copy()
