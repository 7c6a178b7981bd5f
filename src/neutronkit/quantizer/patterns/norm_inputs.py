"""Evening out the channels that an instance normalization reads.

It removes each channel's mean and size, so the layer before it may choose both freely. Each
channel is centred, and grows until it fills the tensor's range. Epsilon grows with it.
"""

from collections.abc import Set
from dataclasses import replace

import numpy as np

from neutronkit.datasets import Dataset, Sample
from neutronkit.evaluation.sampling import is_finite, spread
from neutronkit.graph import Array, Builder, Graph, Links, Model, Op, Tensor, remove_dead_ops
from neutronkit.graph.ops import Role, operands
from neutronkit.quantizer.calibrate.histogram import Histogram
from neutronkit.quantizer.calibrate.ranges import extremes
from neutronkit.quantizer.calibrate.scan import Values, scan
from neutronkit.quantizer.emit.weights import bias_of, channel_axis, has_weights
from neutronkit.quantizer.options import FLOAT, Options
from neutronkit.quantizer.patterns.norm_passes import find_spatial_norms
from neutronkit.quantizer.patterns.norms import Norm
from neutronkit.quantizer.precision import asked_for

_MOST_SAMPLES = 128
_HEADROOM = 1.1
_CROPS = ("SLICE", "STRIDED_SLICE")


def even_instance_norms(
    model: Model, histograms: dict[Tensor, Histogram], samples: Dataset, options: Options
) -> tuple[Graph, dict[Tensor, Histogram]]:
    """An equal float graph, and the profile with the extremes of its new tensors."""
    graph, links = model.main, Links(model.main)
    norms = find_spatial_norms(graph, extremes(histograms))
    spared = asked_for(graph, options).keys()
    layers = {n.product: (n, found) for n in norms if (found := _layer_of(n, links, spared))}
    if not layers:
        return graph, histograms
    watched = [ops[-1].output for _, ops in layers.values()]

    def summarize(_at: int, _sample: Sample, values: Values) -> list[Array]:
        rows = (values[tensor].reshape(-1, tensor.shape[-1]) for tensor in watched)
        return [np.stack([x.min(0), x.max(0), x.mean(0), x.var(0)]) for x in rows]

    usable = filter(is_finite, spread(samples, _MOST_SAMPLES))
    moments = dict(
        zip(layers, zip(*scan(model, watched, usable, summarize), strict=True), strict=False)
    )
    writer = _Writer(graph)
    for op in graph.ops:
        if op in moments and np.isfinite(moments[op]).all():
            writer.add_evened(*layers[op], np.stack(moments[op], 1).astype(np.float64))
        else:
            writer.append(op)
    remove_dead_ops(writer.graph)
    return writer.graph, histograms | writer.histograms


def _layer_of(norm: Norm, links: Links, spared: Set[Op]) -> list[Op]:
    """The layer that only this normalization reads, with the crop after it if there is one."""
    if (
        norm.power != 0.5
        or not norm.centring
        or norm.centring.inputs[1].size != norm.deviation.shape[-1]
    ):
        return []
    x = norm.centring.inputs[0]
    ops = [*filter(None, [links.producer(x)])]
    if ops and ops[0].kind in _CROPS and links.only_user(whole := ops[0].inputs[0]):
        ops[:0] = filter(None, [links.producer(whole)] * (whole.shape[-1] == x.shape[-1]))
    if not ops or not has_weights(ops[0]) or ops[0].activation != "NONE":
        return []
    is_trained = operands.weights(ops[0]).grid is not None  # its scales were given, and must stay
    inside = _operators_between(x, norm.product, links)
    return ops if inside and spared.isdisjoint([*ops, *inside]) and not is_trained else []


def _operators_between(x: Tensor, product: Op, links: Links) -> list[Op]:
    """Empty unless everything that is computed from `x` passes through `product`."""
    tensors, ops = [x], {product: None}
    for tensor in tensors:
        users = [op for op in links.users(tensor) if op not in ops]
        if links.is_output(tensor) or any(map(has_weights, users)):
            return []
        ops |= dict.fromkeys(users)
        tensors += (result for op in users for result in op.outputs)
    return list(ops)


class _Writer(Builder):
    def __init__(self, original: Graph) -> None:
        super().__init__(replace(original, ops=list(original.ops)))  # reserves its names
        self.graph.ops = []
        self.histograms: dict[Tensor, Histogram] = {}

    def add_evened(self, norm: Norm, ops: list[Op], moments: Array) -> None:
        """`moments` has the minima, maxima, means and variances, by sample and by channel."""
        lows, highs, means, variances = moments
        centres, peaks = (lows.min(0) + highs.max(0)) / 2, (highs.max(0) - lows.min(0)) / 2
        # A channel that epsilon dwarfs adds next to nothing to the result, and need not grow.
        sizes = np.maximum(peaks, np.sqrt(np.max(norm.epsilon) / norm.gain) + 1e-6 * peaks.max())
        gains = sizes.max() / sizes if sizes.all() else np.ones_like(sizes)
        x = self._scaled_layer(ops, gains, centres, (moments[:2] - centres) * gains)

        self.source, axes = norm.product.name, self.ints(norm.axes)
        deviations, variances = (moments[:2] - means) * gains, variances * gains**2
        epsilon = self.constant(norm.epsilon * gains**2 / norm.gain, FLOAT)
        mean = self._seen(self.op("MEAN", [x, axes], keep_dims=True), (means - centres) * gains)
        deviation = self._seen(self.op("SUB", [x, mean]), deviations)
        squares = self._seen(self.op("MUL", [deviation, deviation]), deviations**2)
        variance = self._seen(self.op("MEAN", [squares, axes], keep_dims=True), variances)
        total = variances + epsilon.value
        if norm.gain != 1:
            epsilon = self.constant(epsilon.value * norm.gain, FLOAT)
            variance = self.op("MUL", [variance, self.constant(norm.gain, FLOAT)])
            self._seen(variance, variances * norm.gain)
        total = np.maximum(total * norm.gain, np.finfo(FLOAT).tiny)
        summed = self._seen(self.op("ADD", [variance, epsilon]), total)
        scale = self._seen(self.op("RSQRT", [summed]), total**-0.5)
        self.append(replace(norm.product, kind="MUL", inputs=[deviation, scale]))

    def _scaled_layer(self, ops: list[Op], gains: Array, centres: Array, values: Array) -> Tensor:
        """The same operators, now giving (output - centres) * gains."""
        layer, weights = ops[0], operands.weights(ops[0])
        shape = [-1 if axis == channel_axis(layer) else 1 for axis in range(weights.rank)]
        scaled = replace(weights, data=(weights.value * gains.reshape(shape)).astype(FLOAT))
        inputs = [scaled if x is weights else x for x in layer.inputs]
        self.source = layer.name
        bias = self.constant((bias_of(layer) - centres) * gains, FLOAT)
        inputs[operands.position(layer, Role.BIAS) :] = [bias]
        for op in ops:
            result = self._seen(replace(op.output, name=f"{op.output.name}/evened"), values)
            self.append(replace(op, inputs=inputs, outputs=[result]))
            inputs = [result, *ops[-1].inputs[1:]]
        return result

    def _seen(self, tensor: Tensor, values: Array) -> Tensor:
        low, high = float(values.min()), float(values.max())
        ends = min(low, low * _HEADROOM), max(high, high * _HEADROOM)
        self.histograms[tensor] = Histogram(*ends, np.zeros(1))
        return tensor
