"""Fitting each layer, in order, to what the quantized layers before it really deliver."""

from dataclasses import dataclass, replace

import numpy as np

from neutronkit.evaluation.sampling import spread
from neutronkit.evaluation.sqnr import stored_values
from neutronkit.evaluation.workload import effort
from neutronkit.graph import Array, Op, Quant, Tensor
from neutronkit.progress import track
from neutronkit.quantizer.algorithms.matrices import (
    from_matrices,
    patches,
    positions,
    weight_matrices,
)
from neutronkit.quantizer.algorithms.rounding import round_with_feedback
from neutronkit.quantizer.algorithms.statistics import Statistics
from neutronkit.quantizer.algorithms.stream import Stream, can_stream, last_reads, peak_bytes
from neutronkit.quantizer.calibrate.ranges import Range, covered_by
from neutronkit.quantizer.emit.graph import Emitter
from neutronkit.quantizer.emit.weights import (
    Layer,
    bias_of,
    channel_axis,
    has_weights,
    least_weight_scales,
    nearest_layer,
    stored_bounds,
    weight_quant,
    weight_type,
)
from neutronkit.quantizer.given import given_weight_scales
from neutronkit.quantizer.options import FLOAT
from neutronkit.quantizer.plan import Plan
from neutronkit.tflite.quant_rules import QUANT_RULES

_BIAS_EFFORT = 6e9
_FEWEST_BIAS_SAMPLES = 24
_MEMORY = 1_500_000_000
_ROUNDING_POSITIONS = 16384
_BIAS_POSITIONS = 2048
_LEAST_DOUBT = 0.002
_WIDTH = 384  # a layer that reads more values at each position gets fewer positions
_STRETCHES = np.linspace(1, 1.25, 24)


@dataclass(frozen=True)
class _Evidence:
    """One layer at some output positions. Arrays are [group, position, column or channel]."""

    inputs: Array
    """What the quantized network feeds it, in real numbers."""
    targets: Array
    """What the float network computes there, before the activation."""
    counts: Array
    """How much each target matters: one that a ReLU hides matters little."""

    def mean(self, values: Array) -> Array:
        return np.asarray((values * self.counts).sum(1) / self.counts.sum(1))


def correct_biases(plan: Plan, statistics: Statistics) -> Plan:
    """Give each layer the float model's mean output. It is quick, as it uses few samples."""
    count = max(int(_BIAS_EFFORT / effort(plan.graph)), _FEWEST_BIAS_SAMPLES)
    return _fit_layers(plan, statistics, count, reround=False)


def round_weights_to_data(plan: Plan, statistics: Statistics) -> Plan:
    """Round each weight so that it makes up for the others, and correct every bias."""
    if not any(map(has_weights, plan.graph.ops)):
        return plan
    return _fit_layers(plan, statistics, len(statistics.samples), reround=True)


def _fit_layers(plan: Plan, statistics: Statistics, count: int, *, reround: bool) -> Plan:
    if not can_stream(plan.graph):
        return plan
    # Both networks run side by side, and the quantized one takes a quarter as much again.
    count = min(count, max(1, int(_MEMORY / (1.25 * peak_bytes(plan.graph)))))
    model, samples = statistics.model, [list(s.arrays) for s in spread(statistics.samples, count)]
    emitter, layers = Emitter(plan), {}
    exact = Stream(model, plan.graph.inputs, samples)
    rough = Stream(model, emitter.inputs, [stored_values(emitter.inputs, s) for s in samples])
    rng, ran = np.random.default_rng(0), 0

    def catch_up() -> None:
        nonlocal ran
        for built in emitter.ops[ran:]:
            rough.run(built)
        ran = len(emitter.ops)

    label = "Rounding weights" if reround else "Correcting biases"
    for op, done in track(last_reads(plan.graph).items(), label):
        layer = None
        if has_weights(op) and plan.precision(op) != FLOAT:
            at = QUANT_RULES[op.kind].data
            source, ends = emitter.operand(op, at), emitter.ends(op)
            catch_up()
            wanted = _ROUNDING_POSITIONS if reround else _BIAS_POSITIONS
            places = _places(op, len(samples), wanted, rng)
            span = covered_by(ends[1], plan.precision(op))
            evidence = _evidence(op, exact.values[op.inputs[at]], rough, source, places, span)
            if np.isfinite(evidence.targets).all():
                layer = layers[op.output] = _fitted(op, plan, ends, evidence, reround)
        emitter.add(op, layer)
        catch_up()
        exact.run(op)
        exact.drop(done)
        rough.drop(form for tensor in done for form in emitter.forms(tensor))
    return replace(plan, layers=layers)


def _places(op: Op, samples: int, wanted: int, rng: np.random.Generator) -> Array:
    """Output positions for each sample: all of them, or a random choice."""
    groups, _, columns = weight_matrices(op).shape
    # A covariance needs a few positions for each column, however wide the layer is.
    total = max(wanted * _WIDTH // max(_WIDTH, groups * columns), min(wanted, 4 * columns))
    each = -(-total // samples)
    if each >= positions(op):
        return np.tile(np.arange(positions(op)), (samples, 1))
    return np.sort([rng.choice(positions(op), each, replace=False) for _ in range(samples)])


def _evidence(
    op: Op, exact: list[Array], rough: Stream, source: Tensor, places: Array, span: Range
) -> _Evidence:
    assert source.quant is not None
    inputs = patches(op, rough.values[source], places, source.quant.zero_point)
    inputs -= source.quant.zero_point
    inputs *= source.quant.scale
    matrices = weight_matrices(op)
    bias = bias_of(op).reshape(len(matrices), 1, -1)
    targets = patches(op, exact, places, 0.0) @ matrices.transpose(0, 2, 1) + bias
    seen = (targets > span.low) & (targets < span.high)
    return _Evidence(inputs, targets, seen + np.float32(0.02))


def _fitted(
    op: Op, plan: Plan, ends: tuple[Quant, Quant], evidence: _Evidence, reround: bool
) -> Layer:
    scheme, dtype = plan.options.scheme, plan.precision(op)
    if reround and given_weight_scales(op) is None:
        layer = _rerounded(op, plan, ends, evidence)
    else:
        layer = nearest_layer(op, scheme, dtype, *ends)
    weights = weight_matrices(op, layer.quant.dequantize(layer.weights))
    bias = evidence.mean(evidence.targets - evidence.inputs @ weights.transpose(0, 2, 1))
    return replace(layer, bias=bias.reshape(-1))


def _rerounded(op: Op, plan: Plan, ends: tuple[Quant, Quant], evidence: _Evidence) -> Layer:
    scheme, axis = plan.options.scheme, channel_axis(op)
    ideal, covariance = weight_matrices(op), _covariance(evidence)
    least = least_weight_scales(bias_of(op), plan.precision(op), *ends)
    quant = weight_quant(QUANT_RULES[op.kind].weights_of(op).value, axis, least, scheme)
    zero_point, (low, high) = quant.zero_points[0], stored_bounds(weight_type(scheme))
    bounds = (low - zero_point, high - zero_point)
    groups, rows, columns = ideal.shape
    scales = np.resize(np.array(quant.scales, np.float32), (groups, rows, 1))
    if scheme.per_channel and columns <= 64:
        # With so few weights, some scale a little coarser fits them all much better.
        tried = (scales[:, :, None] * _STRETCHES[:, None]).astype(np.float32)
        steps = (ideal[:, :, None] / tried).reshape(groups, -1, columns)
        errors = steps - round_with_feedback(steps, covariance, bounds)
        costs = ((errors @ covariance) * errors).sum(-1).reshape(groups, rows, -1) * _STRETCHES**2
        scales = np.take_along_axis(tried[..., 0], costs.argmin(-1)[..., None], -1)
        quant = Quant.of(scales, 0, axis)
    stored = round_with_feedback(ideal / scales, covariance, bounds) + zero_point
    return Layer(from_matrices(op, stored).astype(weight_type(scheme)), quant, bias_of(op))


def _covariance(evidence: _Evidence) -> Array:
    """Of the inputs, as [group, column, column]. Their mean is for the bias to deal with."""
    counts = evidence.counts.mean(2, keepdims=True)
    counts /= counts.sum(1, keepdims=True)
    centred = evidence.inputs - counts.transpose(0, 2, 1) @ evidence.inputs
    centred *= np.sqrt(counts)
    covariance = (centred.transpose(0, 2, 1) @ centred).astype(np.float64)
    # The fewer positions there are for each column, the less their correlations can be trusted.
    doubt = _LEAST_DOUBT + np.minimum(centred.shape[2] * np.square(counts).sum(1), 1) ** 2
    variances = np.einsum("gii->gi", covariance)
    variances += doubt * (variances + 0.1 * variances.mean(1, keepdims=True)) + 1e-30
    return np.asarray(covariance)
