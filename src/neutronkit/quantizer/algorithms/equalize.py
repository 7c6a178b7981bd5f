"""Equalization: scaling narrow channels up, so that each uses all of its tensor's integers."""

from dataclasses import replace

import numpy as np

from neutronkit.graph import ABSENT, Array, Op, Tensor
from neutronkit.quantizer.algorithms.channels import FIXED, absorbed_input, number_channels
from neutronkit.quantizer.algorithms.matrices import (
    by_column,
    from_matrices,
    groups,
    weight_matrices,
)
from neutronkit.quantizer.algorithms.reach import channel_reaches, hard_bounds
from neutronkit.quantizer.algorithms.statistics import Statistics
from neutronkit.quantizer.calibrate.ranges import Range
from neutronkit.quantizer.emit.weights import has_weights
from neutronkit.quantizer.float_model import computed, real
from neutronkit.quantizer.plan import Plan
from neutronkit.tflite.quant_rules import QUANT_RULES

_MAX_GAIN = 64.0
# Weight errors count for this much less, as rounding with feedback cancels most of them.
_WEIGHT_DISCOUNT = 64.0


def equalize(plan: Plan, statistics: Statistics) -> Plan:
    numbers = number_channels(plan.graph, set(statistics.channels) - set(plan.pinned))
    numbers = {tensor: row for tensor, row in numbers.items() if row.max() != FIXED}
    bounds = hard_bounds(plan)
    reaches = {t: channel_reaches(statistics.channels[t], bounds[t], plan.levels) for t in numbers}
    room = np.full(1 + max((row.max() for row in numbers.values()), default=0), np.inf)
    for tensor, row in numbers.items():
        np.minimum.at(room, row, _room(*reaches[tensor], bounds[tensor]))
    # A channel that was never seen alive may yet come to life, at any size.
    room = np.where(np.isfinite(room), np.minimum(room, _MAX_GAIN), 1.0)
    room[FIXED] = 1
    gain = room
    for _ in range(3):
        gain = np.clip(_balanced_gains(plan, statistics, numbers, gain), 1, room)
    gains = {t: gain[row].astype(np.float32) for t, row in numbers.items() if gain[row].max() > 1}
    if not gains:
        return plan
    graph = replace(plan.graph, ops=[_scaled(op, gains) for op in plan.graph.ops])
    spans = {
        t: Range(-float(np.max(reaches[t][0] * g)), float(np.max(reaches[t][1] * g)))
        for t, g in gains.items()
    }
    return replace(plan, graph=graph, observed=plan.observed | spans, gains=gains)


def _room(below: Array, above: Array, bounds: Range) -> Array:
    """For each channel, the gain that takes it to an edge of the range that suits most channels.

    One outlier may make a range lopsided. Its short side then grows, so that the others fit.
    """
    alive, low, high = (below > 0) | (above > 0), below.max(), above.max()

    def gains(edges: Range) -> Array:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(alive, np.fmin(abs(edges.low) / below, edges.high / above), np.inf)

    def typical_step(edges: Range) -> float:
        return float(np.log(edges.width / np.minimum(gains(edges)[alive], _MAX_GAIN)).sum())

    sides = np.geomspace(min(low, high), max(low, high), 8) if low and high else [0.0]
    choices = [Range(-max(low, side), max(high, side)).within(bounds) for side in sides]
    return gains(min(choices, key=typical_step))


def _balanced_gains(
    plan: Plan, statistics: Statistics, numbers: dict[Tensor, Array], gain: Array
) -> Array:
    """The gains at which rounding a channel costs its readers as much as rounding its weights.

    A gain g divides the former noise by g^2. It shrinks the channel's weights too, which then
    round more coarsely beside the others of their filter: that multiplies the latter by g^2.
    """
    activation_noise, weight_noise = np.zeros(len(gain)), np.zeros(len(gain))
    for op in plan.graph.ops:
        source = absorbed_input(op)
        if source not in numbers or not has_weights(op) or groups(op) == source.shape[-1]:
            continue
        row, matrices = numbers[source], weight_matrices(op)
        steps = np.abs(matrices / by_column(op, gain[row].astype(np.float32))).max(-1) / 127
        squares = np.square(matrices).sum(1).reshape(groups(op), -1, len(row) // groups(op))
        taps, variance = squares.shape[1], statistics.channels[source].rows.var(0)
        of_activations = squares.sum(1).reshape(-1) * (plan.ranges[source].width / 255) ** 2
        of_weights = np.repeat(np.square(steps).sum(1), len(row) // groups(op)) * taps * variance
        total = of_activations.sum() or 1.0  # so that each reader counts alike
        np.add.at(activation_noise, row, of_activations / total)
        np.add.at(weight_noise, row, of_weights / total)
    ratio = np.full(len(gain), np.inf)
    np.divide(_WEIGHT_DISCOUNT * activation_noise, weight_noise, out=ratio, where=weight_noise > 0)
    return np.asarray(ratio**0.25)


def _scaled(op: Op, gains: dict[Tensor, Array]) -> Op:
    """The operator with constants that suit its tensors' gains."""
    if not any(tensor in gains for tensor in computed([*op.inputs, *op.outputs])):
        return op

    def gain_of(tensor: Tensor) -> Array:
        return gains.get(tensor, np.ones(tensor.shape[-1], np.float32))

    source, after = absorbed_input(op), gain_of(op.output)
    changed: dict[Tensor, Array] = {}
    if source and has_weights(op):
        rule = QUANT_RULES[op.kind]
        factors = after.reshape(groups(op), -1, 1) / by_column(op, gain_of(source))
        changed[rule.weights_of(op)] = from_matrices(op, weight_matrices(op) * factors)
        if (bias := rule.bias_of(op)) is not ABSENT:
            changed[bias] = bias.value * after
    elif op.kind in ("ADD", "SUB", "MUL"):
        factors = after / gain_of(source) if source else after
        changed = {t: t.value * factors for t in real(op.inputs) if t.is_constant}
    inputs = [
        replace(t, data=changed[t], shape=changed[t].shape) if t in changed else t
        for t in op.inputs
    ]
    return replace(op, inputs=inputs)
