"""Ranges that give up rare or unimportant values for a finer step."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from neutronkit.graph import Array, Links, Tensor
from neutronkit.quantizer.algorithms.channel_noise import ChannelNoise
from neutronkit.quantizer.algorithms.statistics import Statistics
from neutronkit.quantizer.calibrate.ranges import EVERYTHING, NOTHING, Range, Ranges
from neutronkit.quantizer.calibrate.saturation import narrowed, selects, shares_scale
from neutronkit.quantizer.float_model import computed, real
from neutronkit.quantizer.plan import Plan

_FACTORS = np.geomspace(1 / 16, 4, 49)
_SHORT_SIDE = 0.15
_NEGLIGIBLE = 12.0  # twice what an 8-bit probability can show

Gains = Mapping[Tensor, Array]


@dataclass(frozen=True, eq=False)
class FreeRange:
    """A tensor whose range is ours to choose."""

    tensor: Tensor
    noise: ChannelNoise
    least: Array
    """[side, channel]: how far below and above 0 the range must reach at least."""
    limits: Range
    """The range never passes these."""

    def cost(self, span: Array, gains: Array | float, levels: int) -> Array:
        """By channel. `span` is how far the range reaches below and above 0, as [side, ...]."""
        below, above = np.broadcast_arrays(span[0] / gains, span[1] / gains, self.least[0])[:2]
        short = (below < self.least[0] * 0.999) | (above < self.least[1] * 0.999)
        return np.where(short, np.inf, self.noise.cost(below, above, levels))


def least_noise_ranges(plan: Plan, statistics: Statistics) -> Plan:
    groups = free_ranges(plan, statistics)
    return with_ranges(plan, groups) if groups else plan


def free_ranges(plan: Plan, statistics: Statistics) -> list[list[FreeRange]]:
    """In groups that share a scale. Outputs are not free: users count on their whole range."""
    graph, links = plan.graph, Links(plan.graph)
    shown, groups = set(graph.outputs), dict[Tensor, list[Tensor]]()
    for op in reversed(graph.ops):
        if shares_scale(op) and not shown.isdisjoint(op.outputs):
            shown.update(op.inputs)
    for op in filter(shares_scale, graph.ops):
        parts = sorted(
            (groups.setdefault(t, [t]) for t in computed([*op.inputs, *op.outputs])), key=len
        )
        for part in parts[:-1]:
            if groups[part[0]] is not parts[-1]:
                parts[-1] += part
                groups.update(dict.fromkeys(part, parts[-1]))
    flat = narrowed(graph, dict.fromkeys(plan.observed, EVERYTHING), plan.precisions)
    found: dict[Tensor, list[FreeRange]] = {}
    for tensor, noise in statistics.noise.items():
        if tensor not in shown and tensor not in plan.pinned and tensor in flat:
            # Where a reader is flat, its gradient of 0 says nothing of the steep part nearer 0.
            kept = np.isfinite(flat[tensor]) | [math.isfinite(noise.bounds.low), False]
            # The short side of a lopsided channel, such as a SiLU's, is too fine for the bins.
            short = noise.peaks < _SHORT_SIDE * noise.peaks.sum(0)
            least = noise.peaks * (kept[:, None] | short)
            reader = links.only_user(tensor)
            if reader and reader.kind == "SOFTMAX" and reader.options["beta"] > 0:
                least = _least_logits(noise, tensor, reader.options["beta"])
            member = FreeRange(tensor, noise, least, noise.bounds)
            found.setdefault(groups.get(tensor, [tensor])[0], []).append(member)
    return list(found.values())


def _least_logits(noise: ChannelNoise, logits: Tensor, beta: float) -> Array:
    """A SOFTMAX needs the largest values of each row, and those not far below them."""
    depth = (_NEGLIGIBLE / 2 + math.log(logits.shape[-1])) / beta
    return np.stack([np.minimum(noise.peaks[0], depth), noise.peaks[1]])


def best_span(members: Sequence[FreeRange], gains: Gains, levels: int) -> Array:
    """How far below and above 0 the one range that serves them all best reaches."""
    scaled = [(member, gains.get(member.tensor, 1.0)) for member in members]
    peaks = np.max([(member.noise.peaks * gain).max(1) for member, gain in scaled], axis=0)
    limits = np.max([np.abs(member.limits) for member in members], axis=0)
    span = peaks.astype(np.float64)
    for side in (1, 0, 1) if peaks.all() else np.flatnonzero(peaks):
        spans = np.repeat(span[:, None, None], len(_FACTORS), 1)
        spans[side, :, 0] = np.minimum(peaks[side] * _FACTORS, limits[side])
        costs = sum(member.cost(spans, gain, levels).sum(-1) for member, gain in scaled)
        span = spans[:, np.argmin(costs), 0] if np.isfinite(costs).any() else span
    return np.asarray(span)


def with_ranges(plan: Plan, groups: Sequence[Sequence[FreeRange]]) -> Plan:
    """The plan with the best range for each group, under the plan's gains."""
    ranges: Ranges = {}
    for members in groups:
        shared = best_span(members, plan.gains, plan.levels)
        for member in members:
            # A much narrower member that has other readers will keep a scale of its own.
            own = best_span([member], plan.gains, plan.levels) if members[1:] else shared
            below, above = np.minimum(own, shared).tolist()
            ranges[member.tensor] = Range(-below, above)
    for op in filter(selects, plan.graph.ops):
        if any(tensor in ranges for tensor in op.inputs):
            spans = [
                Range.of(t.value) if t.is_constant else ranges.get(t, plan.observed[t])
                for t in real(op.inputs)
            ]
            moved = reduce(Range.union, spans, NOTHING)
            for tensor in set(computed(op.outputs)) - set(plan.graph.outputs):
                seen = Range(*np.multiply(plan.observed[tensor], 1.5).tolist())
                ranges[tensor] = (
                    moved if tensor in plan.gains else moved.within(seen.union(Range(0, 0)))
                )
    return replace(plan, observed=plan.observed | ranges)
