"""Fitting each layer, in order, to what the quantized layers before it really deliver."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from neutronkit.evaluation.injection import can_stream
from neutronkit.evaluation.sqnr import stored_values
from neutronkit.evaluation.workload import effort
from neutronkit.graph import Array, Op, Quant
from neutronkit.progress import track
from neutronkit.quantizer.algorithms.matrices import from_matrices, groups, patches, weight_matrices
from neutronkit.quantizer.algorithms.rounding import round_with_feedback
from neutronkit.quantizer.algorithms.statistics import Statistics
from neutronkit.quantizer.algorithms.stream import Stream, last_reads, peak_bytes
from neutronkit.quantizer.algorithms.targets import Targets
from neutronkit.quantizer.calibrate.ranges import Range, covered_by
from neutronkit.quantizer.calibrate.saturation import CLAMPS
from neutronkit.quantizer.emit.graph import Emitter
from neutronkit.quantizer.emit.weights import (
    LayerWeights,
    bias_of,
    channel_axis,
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
_FEWEST_BIAS_SAMPLES = 8
_MEMORY = 400_000_000
_BLOCKS = (512, 1152)
"""How many columns share a covariance: about one for each position, and within these bounds. So
memory is linear in a layer's width."""
_LEAST_DOUBT = 0.002
_FEW_COLUMNS = 64
_STRETCHES = np.linspace(1, 1.25, 24)
_LEAST_SLOPE = 0.01


@dataclass(frozen=True)
class _Evidence:
    """One layer at some output positions. Arrays are [group, position, column or channel]."""

    inputs: Array
    """What the quantized network feeds it, in real numbers."""
    targets: Array
    """What the float network computes there."""
    weights: Array
    """How much each target matters. One that a ReLU or the range cuts off does not."""
    samples: int
    """The positions are those of this many samples, one after the other."""

    def errors(self, matrices: Array) -> Array:
        """What a layer with these weights and no bias falls short by."""
        return np.asarray(self.targets - self.inputs @ matrices.transpose(0, 2, 1))

    def clear_mean(self, errors: Array) -> Array:
        """Each channel's mean error, less the share of it that chance explains.

        The errors within a sample go together, so chance shows in how the samples differ.
        """
        by_sample = (len(errors), self.samples, -1, errors.shape[2])
        totals = self.weights.sum(1, keepdims=True) + 1e-30
        parts = (errors * self.weights).reshape(by_sample).sum(2) / totals
        shares = self.weights.reshape(by_sample).sum(2) / totals
        mean = parts.sum(1)
        spread = np.square(parts - shares * mean[:, None]).sum(1)
        variance = spread / np.maximum(1 - np.square(shares).sum(1), 1e-3)
        return np.asarray(mean * np.maximum(1 - variance / (np.square(mean) + 1e-30), 0))

    @cached_property
    def mean_input(self) -> Array:
        """As [group, 1, column]."""
        return np.asarray(self.shares.transpose(0, 2, 1) @ self.inputs)

    @cached_property
    def shares(self) -> Array:
        """Each position's part of the whole weight, as [group, position, 1]."""
        weights = self.weights.sum(2, keepdims=True) + 1e-30
        return np.asarray(weights / weights.sum(1, keepdims=True))


def correct_biases(plan: Plan, statistics: Statistics) -> Plan:
    """Give each layer the float model's mean output. It is quick, as it uses few samples."""
    return _fit_layers(plan, statistics, _quick_count(plan), reround=False)


def finish_biases(plan: Plan, statistics: Statistics) -> Plan:
    """Redo a quick correction on all the samples. A detector's mAP shows the difference."""
    if not plan.layers or _quick_count(plan) >= len(statistics.samples):
        return plan
    return _fit_layers(plan, statistics, len(statistics.samples), reround=False)


def _quick_count(plan: Plan) -> int:
    return max(int(_BIAS_EFFORT / effort(plan.graph)), _FEWEST_BIAS_SAMPLES)


def correct_biases_again(plan: Plan, statistics: Statistics) -> Plan:
    """Once some layers are widened, those after them make up for errors that are gone."""
    if not plan.layers:
        return plan
    count = max(int(4 * _BIAS_EFFORT / effort(plan.graph)), 2 * _FEWEST_BIAS_SAMPLES)
    return _fit_layers(plan, statistics, count, reround=False)


def round_weights_to_data(plan: Plan, statistics: Statistics) -> Plan:
    """Round each weight so that it makes up for the others, and correct every bias."""
    return _fit_layers(plan, statistics, len(statistics.samples), reround=True)


def _fit_layers(plan: Plan, statistics: Statistics, count: int, *, reround: bool) -> Plan:
    if not statistics.targets or not can_stream(plan.graph):
        return plan
    affordable = int(
        4 * _MEMORY / peak_bytes(plan.graph) / plan.options.scheme.variable_type.itemsize
    )
    count = max(1, min(count, affordable, len(statistics.samples)))
    chosen = np.linspace(0, len(statistics.samples) - 1, count).astype(int).tolist()
    emitter, layers = Emitter(plan), {}
    samples = (stored_values(emitter.inputs, s.arrays) for s in statistics.samples.subset(chosen))
    stream, ran = Stream(statistics.model, emitter.inputs, samples), 0
    live = set(plan.graph.inputs)
    label = "Rounding weights" if reround else "Correcting biases"
    for op, done in track(last_reads(plan.graph).items(), label):
        layer = None
        if op.output in statistics.targets and plan.precision(op) != FLOAT:
            source, ends = emitter.operand(op, QUANT_RULES[op.kind].data), emitter.ends(op)
            stream.run(emitter.ops[ran:], {form for t in live for form in emitter.forms(t)})
            ran = len(emitter.ops)
            targets = [statistics.targets[op.output][at] for at in chosen]
            evidence = _evidence(op, plan, ends, stream.values(source), targets)
            if np.isfinite(evidence.targets).all():
                layer = layers[op.output] = _fitted(op, plan, ends, evidence, reround)
        emitter.add(op, layer)
        live = live.union(op.outputs).difference(done)
    return replace(plan, layers=layers)


def _evidence(
    op: Op, plan: Plan, ends: tuple[Quant, Quant], stored: list[Array], targets: list[Targets]
) -> _Evidence:
    source, result = ends
    inputs = patches(op, stored, np.stack([part.places for part in targets]), source.zero_point)
    inputs -= source.zero_point
    inputs *= source.scale
    values = np.concatenate([part.values() for part in targets])
    weights = np.concatenate([part.weights for part in targets])
    clamp = CLAMPS.get(op.activation, Range(-np.inf, np.inf))
    seen = (values > clamp.low) & (values < clamp.high)
    values *= plan.gains.get(op.output, 1)
    low, high = covered_by(result, plan.precision(op))
    seen &= (values > low) & (values < high)
    counts = seen * (weights / (weights.max() or 1)).astype(np.float32)[:, None]
    # An error where a SiLU is flat, or in a channel that is idle there, must not move the bias.
    counts *= np.concatenate([part.slopes() for part in targets], dtype=np.float32) + _LEAST_SLOPE

    def by_group(rows: Array) -> Array:
        return np.ascontiguousarray(rows.reshape(len(rows), groups(op), -1).swapaxes(0, 1))

    return _Evidence(inputs, by_group(values), by_group(counts), len(targets))


def _fitted(
    op: Op, plan: Plan, ends: tuple[Quant, Quant], evidence: _Evidence, reround: bool
) -> LayerWeights:
    if reround and given_weight_scales(op) is None:
        layer = _rerounded(op, plan, ends, evidence)
    else:
        known = plan.layers.get(op.output)
        layer = known or nearest_layer(op, plan.options.scheme, plan.precision(op), *ends)
    ideal, rounded = weight_matrices(op), weight_matrices(op, layer.quant.dequantize(layer.weights))
    # What rounding takes from the mean output is certain. What earlier layers do to it is not.
    lost = evidence.mean_input @ (ideal - rounded).swapaxes(1, 2)
    bias = bias_of(op).reshape(lost.shape) + lost
    errors = evidence.errors(rounded) - bias
    return replace(layer, bias=bias.reshape(-1) + evidence.clear_mean(errors).reshape(-1))


def _rerounded(op: Op, plan: Plan, ends: tuple[Quant, Quant], evidence: _Evidence) -> LayerWeights:
    scheme, axis, ideal = plan.options.scheme, channel_axis(op), weight_matrices(op)
    least = least_weight_scales(bias_of(op), plan.precision(op), *ends)
    quant = weight_quant(QUANT_RULES[op.kind].weights_of(op).value, axis, least, scheme)
    zero_point, (low, high) = quant.zero_points[0], stored_bounds(weight_type(scheme))
    bounds = (low - zero_point, high - zero_point)
    count, rows, columns = ideal.shape
    scales = np.resize(np.array(quant.scales, np.float32), (count, rows, 1))
    stored = np.empty(ideal.shape, weight_type(scheme))
    widest = min(max(evidence.inputs.shape[1], _BLOCKS[0]), _BLOCKS[1])
    width = math.ceil(columns / math.ceil(columns / widest))
    for block in (slice(start, start + width) for start in range(0, columns, width)):
        covariance = _covariance(evidence, block)
        if scheme.per_channel and columns <= _FEW_COLUMNS:
            scales = _stretched(scales, ideal, covariance, bounds)
            quant = Quant.of(scales, 0, axis)
        steps = round_with_feedback(ideal[..., block] / scales, covariance, bounds)
        stored[..., block] = steps + zero_point
    return LayerWeights(from_matrices(op, stored), quant, bias_of(op))


def _stretched(scales: Array, ideal: Array, covariance: Array, bounds: tuple[int, int]) -> Array:
    """For a filter with few weights, some scale a little coarser fits them all much better."""
    count, rows, columns = ideal.shape
    tried = (scales[:, :, None] * _STRETCHES[:, None]).astype(np.float32)
    steps = (ideal[:, :, None] / tried).reshape(count, -1, columns)
    errors = steps - round_with_feedback(steps, covariance, bounds)
    costs = ((errors @ covariance) * errors).sum(-1).reshape(count, rows, -1) * _STRETCHES**2
    return np.take_along_axis(tried[..., 0], costs.argmin(-1)[..., None], -1)


def _covariance(evidence: _Evidence, block: slice) -> Array:
    """Of some inputs, as [group, column, column]. Their mean is for the bias to deal with."""
    inputs, shares = evidence.inputs[..., block], evidence.shares
    centred = inputs - evidence.mean_input[..., block]
    centred *= np.sqrt(shares)
    covariance = (centred.transpose(0, 2, 1) @ centred).astype(np.float64)
    # The fewer positions there are for each column, the less their correlations can be trusted.
    doubt = _LEAST_DOUBT + np.minimum(centred.shape[2] * np.square(shares).sum(1), 1) ** 2
    variances = np.einsum("gii->gi", covariance)
    variances += doubt * (variances + 0.1 * variances.mean(1, keepdims=True)) + 1e-30
    return np.asarray(covariance)
