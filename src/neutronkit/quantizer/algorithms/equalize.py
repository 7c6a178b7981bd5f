"""Equalization: scaling narrow channels up, so that each uses all of its tensor's integers."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from neutronkit.evaluation.workload import effort
from neutronkit.graph import ABSENT, Array, Op, Tensor
from neutronkit.quantizer.algorithms.channels import FIXED, absorbed_input, number_channels
from neutronkit.quantizer.algorithms.clipping import (
    FreeRange,
    Gains,
    best_span,
    free_ranges,
    with_ranges,
)
from neutronkit.quantizer.algorithms.gates import Gated, find_gated, with_split_gates, without_gates
from neutronkit.quantizer.algorithms.matrices import (
    by_column,
    from_matrices,
    groups,
    weight_matrices,
)
from neutronkit.quantizer.algorithms.statistics import Statistics
from neutronkit.quantizer.calibrate.ranges import EVERYTHING, Range
from neutronkit.quantizer.calibrate.saturation import selects
from neutronkit.quantizer.emit.weights import has_weights
from neutronkit.quantizer.float_model import computed, real
from neutronkit.quantizer.plan import Plan
from neutronkit.tflite.quant_rules import QUANT_RULES

_GAINS = np.geomspace(1, 64, 49)[:, None]
_ROUNDS = 3
# Weight errors count for this much less, as rounding with feedback cancels most of them.
_WEIGHT_DISCOUNT = 8.0
_GATE_EFFORT = 15  # what a split gate costs for each element, in multiplications
_MOST_GATE_COST = 0.06  # of the whole model's latency, roughly
_GATE_PRICE = 6.0  # each percent more latency must remove this many percent of the noise


def equalize(plan: Plan, statistics: Statistics, spare: float | None = None) -> Plan:
    """`spare` is a share of the latency to spend on splitting gates, however little each gains."""
    free = free_ranges(plan, statistics)
    terms = (_MOST_GATE_COST, _GATE_PRICE) if spare is None else (spare, 0.0)
    gated = _worth_splitting(plan, free, *terms)
    # Once a gate is apart, its input's range may pass the point where the gate is flat.
    opened = {each.input for each in gated}
    free = [[replace(m, limits=EVERYTHING) if m.tensor in opened else m for m in g] for g in free]
    gains: dict[Tensor, Array] = {}
    for of_gates in (False, True):
        if numbers := _numbers(plan, free, gated, of_gates):
            gains |= _best_gains(plan, statistics, free, numbers, gains)
    if not gains:
        return plan
    gated = [each for each in gated if each.input in gains]
    plan = with_ranges(replace(plan, gains=gains), free)
    sixths = [each.input for each in gated if each.logistic is None]
    gains = gains | {x: gains[x] / np.float32(6) for x in sixths}
    observed = plan.observed | {x: Range(*(end / 6 for end in plan.observed[x])) for x in sixths}
    graph = replace(plan.graph, ops=[_scaled(op, gains) for op in plan.graph.ops])
    return with_split_gates(replace(plan, graph=graph, observed=observed, gains=gains), gated)


def _numbers(
    plan: Plan, free: Sequence[Sequence[FreeRange]], gated: list[Gated], of_gates: bool = False
) -> dict[Tensor, Array]:
    """The numbers of the channels of each tensor in which some may be scaled."""
    measured = {
        member.tensor
        for members in free
        for member in members
        if member.noise.importance.shape == member.tensor.shape[-1:]
    }
    measured |= {t for op in plan.graph.ops if selects(op) for t in computed(op.outputs) if t.rank}
    graph = without_gates(plan.graph, gated)
    numbers = number_channels(graph, measured - set(plan.pinned), of_gates=of_gates)
    return {tensor: row for tensor, row in numbers.items() if row.max() != FIXED}


def _worth_splitting(
    plan: Plan, free: Sequence[Sequence[FreeRange]], left: float, least_worth: float
) -> list[Gated]:
    """The activations whose channels are so uneven that one more layer pays."""
    gated = find_gated(plan)
    if not gated:
        return []
    scalable, now, at_best = _numbers(plan, free, gated), {}, {}
    for members in free:
        span = best_span(members, {}, plan.levels)
        for member in members:
            now[member.tensor] = member.cost(span, 1.0, plan.levels).sum()
            gained = member.cost(span, _GAINS / 2, plan.levels).min(0).sum()
            at_best[member.tensor] = gained if member.tensor in scalable else now[member.tensor]
    total, whole = sum(filter(np.isfinite, at_best.values())), effort(plan.graph)

    def price(each: Gated) -> float:
        """An NPU takes a time for each operator, as well as for each element."""
        return 1 / len(plan.graph.ops) + _GATE_EFFORT * each.input.size / whole

    def worth(each: Gated) -> float:
        saved = sum(now[t] - at_best[t] for t in (each.input, each.product.output) if t in now)
        return float(saved / (total or np.inf) / price(each))

    ranked = sorted((each for each in gated if worth(each) > least_worth), key=worth, reverse=True)
    chosen = []
    for each in ranked:
        if price(each) <= left:
            chosen.append(each)
            left -= price(each)
    return chosen


def _best_gains(
    plan: Plan,
    statistics: Statistics,
    free: Sequence[Sequence[FreeRange]],
    numbers: dict[Tensor, Array],
    before: Gains,
) -> dict[Tensor, Array]:
    """On top of the gains from `before`. Gains and ranges are improved in turn."""
    free = [members for members in free if any(m.tensor in numbers for m in members)]
    gain = np.ones(1 + max(row.max() for row in numbers.values()))
    spans = [
        best_span(members, before, plan.levels)
        if before
        else _first_span(members, numbers, plan.levels)
        for members in free
    ]
    for _ in range(_ROUNDS):
        costs = _weight_noise(plan, statistics, numbers, gain, before)[:, None] * _GAINS.T**2
        for members, span in zip(free, spans, strict=True):
            for member in members:
                if member.tensor in numbers:
                    cost = member.cost(span, _GAINS * before.get(member.tensor, 1), plan.levels)
                    np.add.at(costs, numbers[member.tensor], cost.T)
        # A channel that was never seen alive costs nothing anywhere, and so keeps a gain of 1.
        gain = _GAINS[costs.argmin(1), 0]
        gain[FIXED] = 1
        gains = {tensor: gain[row] * before.get(tensor, 1) for tensor, row in numbers.items()}
        spans = [best_span(members, {**before, **gains}, plan.levels) for members in free]
    return {tensor: row.astype(np.float32) for tensor, row in gains.items() if row.max() > 1}


def _first_span(members: Sequence[FreeRange], numbers: dict[Tensor, Array], levels: int) -> Array:
    """The range that would be best if each channel could take any gain.

    One channel may make a range lopsided. Its short side then grows, so that the others fit.
    """
    peaks = np.max([member.noise.peaks.max(1) for member in members], axis=0)
    limits = np.max([np.abs(member.limits) for member in members], axis=0)
    sides = np.geomspace(peaks.min(), peaks.max(), 6) if peaks.all() else [0.0]
    spans = [np.minimum(1.25 * np.maximum(peaks, side), limits) for side in sides]

    def cost(span: Array) -> float:
        return sum(
            m.cost(span, _GAINS[::2] if m.tensor in numbers else _GAINS[:1], levels).min(0).sum()
            for m in members
        )

    return np.asarray(min(spans, key=cost))


def _weight_noise(
    plan: Plan, statistics: Statistics, numbers: dict[Tensor, Array], gain: Array, before: Gains
) -> Array:
    """For each channel number, the noise from rounding the weights that read it, at a gain of 1.

    A gain g shrinks those weights, which then round more coarsely beside the others of their
    filter. That multiplies this noise by g^2.
    """
    noise = np.zeros(len(gain))
    for op in plan.graph.ops:
        source = absorbed_input(op)
        if source not in numbers or not has_weights(op) or groups(op) == source.shape[-1]:
            continue
        if op.output not in statistics.noise or op.output not in statistics.targets:
            continue
        row, matrices = numbers[source], weight_matrices(op)
        earlier = before.get(source, np.ones(1))
        steps = np.abs(matrices / by_column(op, (gain[row] * earlier).astype("f4"))).max(-1) / 127
        importance = np.resize(statistics.noise[op.output].importance, steps.shape)
        by_group = (importance * np.square(steps)).sum(1) / 12
        taps = matrices.shape[-1] * groups(op) // len(row)
        power = np.mean([part.input_power for part in statistics.targets[op.output]], axis=0)
        power = power * earlier**2
        np.add.at(noise, row, np.repeat(by_group, len(row) // groups(op)) * taps * power)
    return noise / _WEIGHT_DISCOUNT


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
