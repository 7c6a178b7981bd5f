"""Masks, brought down to the size of the scores that they hide.

A mask puts -10000 or the lowest float in some inputs of a SOFTMAX or a maximum. On that scale every
true score would be 0. Any value far enough below the lowest score hides them just as well.

No spelling is matched. Each operator on the way is read as a sum of its inputs, or as a choice
among them. One pass forwards finds the range of the values that are not masked, and one pass
backwards finds the floor: how low a masked value must be in each tensor.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from neutronkit.graph import Array, Graph, Links, Op, Tensor, kinds
from neutronkit.graph.ops import operands
from neutronkit.optimizer.matching import scalar
from neutronkit.quantizer.calibrate.histogram import Histogram
from neutronkit.quantizer.calibrate.ranges import NOTHING, ZERO, Range, Ranges
from neutronkit.quantizer.calibrate.saturation import selects, silu_gate
from neutronkit.quantizer.emit.weights import bias_of, channel_axis, has_weights
from neutronkit.quantizer.float_model import real
from neutronkit.quantizer.patterns.arithmetic import as_affine
from neutronkit.quantizer.patterns.mask_paths import (
    MILDEST_MASK,
    SATURATING,
    SOFTMAXES,
    Side,
    absorbed_side,
)
from neutronkit.quantizer.patterns.switches import BINARY, find_switches, is_binary_constant
from neutronkit.quantizer.patterns.unrounded import Unrounded

_MARGIN = 10.0  # exp(-10) is a hundredth of an INT8 probability's step
_QUANTIZABLE = 1e4  # QUANTIZE does not overflow on this
_MAX_MASK_TO_SCORES = 16.0  # a mask this many times the scores leaves them under 4 bits
_VISIBLE = "its masked values show in the result, and would leave no steps for the others"
_COMPUTES = "it computes a mask from numbers that 8 bits cannot hold"


@dataclass(frozen=True)
class BoundMasks:
    graph: Graph
    """With smaller mask constants."""
    pinned: Ranges
    """The ranges of the tensors that carry them."""
    unrounded: Unrounded
    """Where a mask cannot be made smaller."""


class _Formula(NamedTuple):
    """How an operator's output follows from the inputs that may be masked."""

    terms: list[tuple[Tensor, float]]
    """Each input with its factor."""
    is_sum: bool
    """Otherwise each output element is one of the terms."""
    rest: Range
    """A further term, which is never masked."""


def bound_masks(graph: Graph, histograms: Mapping[Tensor, Histogram]) -> BoundMasks:
    masks = _Masks(graph, histograms)
    ops = [masks.with_smaller_masks(op) for op in graph.ops]
    return BoundMasks(replace(graph, ops=ops), masks.pinned(), masks.unrounded())


class _Masks:
    """Ranges and floors are those of `sign * value`, so that masked values are always low."""

    def __init__(self, graph: Graph, histograms: Mapping[Tensor, Histogram]) -> None:
        self._graph, self._links, self._histograms = graph, Links(graph), histograms
        self._switches = find_switches(graph, histograms)
        self._seen = {t: Range(h.low, h.high) for t, h in histograms.items()} | self._switches
        self._formulas: dict[Side, _Formula | None] = {}
        self._unmasked: dict[Side, Range] = {}  # only for the sides that are masked
        self._floors: dict[Side, float] = {}
        self._constant_floors: dict[Op, dict[Side, float]] = {}
        order = [t for t in real(graph.tensors()) if t.is_constant or t in self._seen]
        self._find_candidates(order)
        sides = [s for t in order for s in (Side(t, 1), Side(t, -1)) if s in self._formulas]
        for side in sides:
            if (span := self._unmasked_range(side)) is not None:
                self._unmasked[side] = span
        for side in reversed(sides):
            if side in self._unmasked and not side.tensor.is_constant:
                self._find_floor(side)
        self._switch_factors = dict(self._computed_switches())

    def pinned(self) -> Ranges:
        unswitched = {t: levels for t, levels in self._switches.items() if self._never_switched(t)}
        bounded = {side: self._floors[side] for side in self._floors if self._is_bounded(side)}
        ranges = {
            side.tensor: _scaled(Range(floor, max(self._unmasked[side].high, floor)), side.sign)
            for side, floor in bounded.items()
        }
        for op in self._graph.ops:  # the largest of a row that is all masked
            if op.kind == "REDUCE_MAX" and op.inputs[0] in ranges and self._only_shifts(op):
                ranges[op.output] = ranges[op.inputs[0]]
        return unswitched | ranges

    def with_smaller_masks(self, op: Op) -> Op:
        inputs = list(op.inputs)
        if op in self._switch_factors:
            factor = np.float32(self._switch_factors[op])
            inputs = [replace(x, data=x.value * factor) if _is_large(x) else x for x in inputs]
            return replace(op, inputs=inputs)
        for (tensor, sign), floor in self._constant_floors.get(op, {}).items():
            values = sign * tensor.value
            data = sign * np.where(is_masked(values), np.maximum(values, floor), values)
            twin = replace(tensor, data=np.asarray(data, tensor.dtype))
            inputs = [twin if x is tensor else x for x in inputs]
        return replace(op, inputs=inputs) if op in self._constant_floors else op

    def unrounded(self) -> Unrounded:
        found = Unrounded({op.output: _COMPUTES for op in self._switch_factors})
        for side in self._floors:
            tensor, op = side.tensor, self._links.producer(side.tensor)
            scores = self._unmasked[side]
            if scores.low >= scores.high:
                continue  # a mask alone has two values, which any scale can hold
            if self._is_visible(side, scores):
                found.tensors[tensor] = _VISIBLE
                for user in self._links.users(tensor):
                    found.keep(user, _VISIBLE)
            if op and any(self._is_visible(x, scores) for x in (side, *self._sources(side))):
                found.keep(op, _VISIBLE)
        return found

    def _is_visible(self, side: Side, scores: Range) -> bool:
        """Whether its masked values must stay as they are, although they dwarf these scores."""
        if side not in self._floors or self._is_bounded(side):
            return False
        return -self._range(side, masked=True).low > _MAX_MASK_TO_SCORES * scores.magnitude

    def _is_bounded(self, side: Side) -> bool:
        return math.isfinite(self._floors[side])

    def _never_switched(self, switch: Tensor) -> bool:
        """Whether calibration saw only one of its values."""
        return self._histograms[switch].low == self._histograms[switch].high

    def _computed_switches(self) -> Iterator[tuple[Op, float]]:
        """The operators of masks such as keep * 2e9 - 1e9, whose large numbers cancel.

        They stay float. Each comes with a factor for those numbers, as QUANTIZE overflows on them.
        """
        for side in filter(self._is_bounded, self._floors):
            tensor = side.tensor
            if tensor not in self._switches or not self._unmasked.keys().isdisjoint(
                self._sources(side)
            ):
                continue
            factor = min(_QUANTIZABLE / self._switches[tensor].magnitude, 1.0)
            while self._switches.get(tensor, ZERO).magnitude >= MILDEST_MASK:
                op = self._links.producer(tensor)
                if op is None or not (affine := as_affine(op)):
                    break
                yield op, factor
                tensor = affine.source

    # Which tensors to look at, and how each is computed

    def _find_candidates(self, order: list[Tensor]) -> None:
        wanted = {Side(tensor, sign) for tensor in self._graph.outputs for sign in (1, -1)}
        gates = {silu_gate(op, self._links) for op in self._graph.ops}  # activations hide no mask
        readers = (op for op in self._graph.ops if op not in gates)
        wanted.update(filter(None, map(absorbed_side, readers)))
        for tensor in reversed(order):
            op = self._links.producer(tensor)
            for side in {Side(tensor, 1), Side(tensor, -1)} & wanted:
                self._formulas[side] = self._formula(op, side.sign) if op else None
                wanted.update(self._sources(side))

    def _sources(self, side: Side) -> list[Side]:
        formula = self._formulas[side]
        return [_side(x, side.sign * gain) for x, gain in formula.terms] if formula else []

    def _formula(self, op: Op, sign: int) -> _Formula | None:
        if op.activation != "NONE" or absorbed_side(op):
            return None
        if op.kind in kinds.WEIGHTED and self._bias_masks(op, sign):
            # The mask hides the scores' lower end.
            high = abs(self._range(Side(op.output, sign)).high)
            return _Formula([(operands.bias(op), 1.0)], True, Range(-high, high))
        if op.kind in ("ADD", "SUB", "ADD_N"):
            return self._sum_formula(op)
        if op.kind == "MUL" and (formula := self._switched_formula(op)):
            return formula
        if (affine := as_affine(op)) and 0 < abs(affine.gain) < math.inf:
            return _Formula([(affine.source, affine.gain)], True, ZERO)
        if selects(op):
            rest = ZERO if op.kind == "PAD" else NOTHING
            return _Formula([(x, 1.0) for x in real(op.inputs)], False, rest)
        return None

    def _bias_masks(self, layer: Op, sign: int) -> bool:
        """Whether a mask was folded into its bias.

        A large bias may also just centre raw features, so the weights must be too weak to undo it.
        """
        if not has_weights(layer) or not operands.bias(layer).is_constant:
            return False
        bias = sign * bias_of(layer)
        if not (masked := is_masked(bias)).any():
            return False
        filters = np.moveaxis(operands.weights(layer).value, channel_axis(layer), 0)[masked]
        gains = np.abs(filters).reshape(len(filters), -1).sum(1)
        reach = gains * self._range(Side(operands.data(layer), 1)).magnitude
        return bool((reach < -bias[masked] / 2).all())

    def _sum_formula(self, op: Op) -> _Formula | None:
        if (affine := as_affine(op)) and abs(affine.offset) >= MILDEST_MASK:
            levels = self._switches.get(op.output)
            if levels is None or 0 not in levels:
                return None
            # In keep * 10000 - 10000, both numbers must shrink alike, so both get one floor.
            (constant,) = (x for x in op.inputs if x.is_constant)
            gain = affine.offset / float(constant.value.flat[0])
            return _Formula([(constant, gain), (affine.source, -affine.gain)], False, ZERO)
        if self._is_shift(op):
            largest = self._range(Side(op.inputs[1], 1)).high
            return _Formula([(op.inputs[0], 1.0)], True, Range(-largest, -largest))
        gains = [1.0, -1.0] if op.kind == "SUB" else [1.0] * len(op.inputs)
        return _Formula(list(zip(op.inputs, gains, strict=True)), True, ZERO)

    def _switched_formula(self, op: Op) -> _Formula | None:
        """A product with a switch is either 0 or the other factor."""
        for switch, other in (op.inputs, op.inputs[::-1]):
            levels = self._switches.get(switch)
            if levels is None and scalar(switch) is None and is_binary_constant(switch):
                levels = BINARY
            if levels and 0 in levels and 0 < levels.magnitude < MILDEST_MASK:
                return _Formula([(other, sum(levels))], False, ZERO)
        return None

    def _is_shift(self, op: Op) -> bool:
        """Whether it subtracts each row's largest value, as a stable softmax does."""
        largest = self._links.made_by(op.inputs[1], "REDUCE_MAX") if op.kind == "SUB" else None
        return largest is not None and largest.inputs[0] is op.inputs[0]

    def _only_shifts(self, largest: Op) -> bool:
        users = self._links.users(largest.output)
        return bool(users) and all(map(self._is_shift, users))

    # Forwards

    def _range(self, side: Side, *, masked: bool = False) -> Range:
        if not masked and side in self._unmasked:
            return self._unmasked[side]
        tensor = side.tensor
        span = Range.of(tensor.value) if tensor.is_constant else self._seen.get(tensor, ZERO)
        return _scaled(span, side.sign)

    def _unmasked_range(self, side: Side) -> Range | None:
        """None if this side has no masked values. NOTHING if it has no others."""
        tensor, formula = side.tensor, self._formulas[side]
        if tensor.is_constant:
            values = side.sign * tensor.value
            masked = is_masked(values)
            return (
                None if not masked.any() else NOTHING if masked.all() else Range.of(values[~masked])
            )
        op, seen = self._links.producer(tensor), self._range(side)
        if op is None:
            return self._unmasked_input(side)
        carried = [source in self._unmasked for source in self._sources(side)]
        raises = op.kind == ("MAXIMUM" if side.sign > 0 else "MINIMUM")
        if formula and any(carried):
            span = reduce(_sum if formula.is_sum else Range.union, self._parts(side, formula))
            if span.low > span.high and not formula.is_sum:
                return span
            if span.low <= span.high and (all(carried) or not raises or seen.low <= -MILDEST_MASK):
                return Range(span.low, max(min(span.high, seen.high), span.low))
        elif tensor in self._switches and seen.low <= -MILDEST_MASK < seen.high:
            return Range(seen.high, seen.high)
        return None

    def _parts(self, side: Side, formula: _Formula) -> list[Range]:
        pairs = zip(self._sources(side), formula.terms, strict=True)
        spans = [_scaled(self._range(source), abs(gain)) for source, (_, gain) in pairs]
        return [*spans, _scaled(formula.rest, side.sign)]

    def _unmasked_input(self, side: Side) -> Range | None:
        seen = self._histograms[side.tensor]
        if seen.low == seen.high == 0:
            return ZERO  # no sample was padded
        low, high = _scaled(Range(seen.low, seen.high), side.sign)
        has_gap = not seen.counts[len(seen.counts) // 4 : -len(seen.counts) // 4].any()
        if low > -MILDEST_MASK or _MAX_MASK_TO_SCORES * abs(high) > -low or not has_gap:
            return None
        return Range(-abs(high), high)  # the profile cannot tell where the true values begin

    # Backwards

    def _find_floor(self, side: Side) -> None:
        """Take the lowest floor that any reader needs, and derive its sources' floors from it."""
        users = self._links.users(side.tensor)
        floors = [
            self._floors.get(side, math.inf),
            *(self._floor_for_reader(op, side) for op in users),
        ]
        floor = -math.inf if self._links.is_output(side.tensor) else min(floors)
        self._floors[side] = floor = floor if math.isfinite(floor) else -math.inf
        formula, op = self._formulas[side], self._links.producer(side.tensor)
        if not formula or not op:
            return
        highs = [span.high for span in self._parts(side, formula)]
        for at, source in enumerate(self._sources(side)):
            others = sum(highs[:at] + highs[at + 1 :]) if formula.is_sum else 0.0
            needed = (floor - others) / abs(formula.terms[at][1])
            if source in self._unmasked and not source.tensor.is_constant:
                self._floors[source] = min(self._floors.get(source, math.inf), needed)
            elif source in self._unmasked and math.isfinite(needed):
                self._constant_floors.setdefault(op, {})[source] = needed

    def _floor_for_reader(self, op: Op, side: Side) -> float:
        """How low one reader needs masked values to be. At -inf it needs them unchanged."""
        if side == absorbed_side(op):
            return self._absorbing_floor(op, side)
        results = (Side(tensor, sign) for tensor in op.outputs for sign in (1, -1))
        if any(result in self._unmasked and side in self._sources(result) for result in results):
            return math.inf  # its floor is in `_floors` already
        thresholds = [scalar(x) for x in op.inputs if x is not side.tensor]
        compares = op.kind in kinds.COMPARISONS or op.output.dtype == bool
        ignores_size = compares and all(x is not None and abs(x) < _MARGIN for x in thresholds)
        return math.inf if ignores_size or op.kind == "SHAPE" else -math.inf

    def _absorbing_floor(self, op: Op, side: Side) -> float:
        scores = self._unmasked[side]
        if op.kind in SATURATING:
            return min(scores.low, 0.0) - _MARGIN
        if scores.low >= scores.high:
            return -math.inf  # what looked like a mask is the scores themselves
        if op.kind in SOFTMAXES:
            return scores.low - _MARGIN / (abs(op.options.get("beta", 1.0)) or 1.0)
        result = self._range(Side(op.output, side.sign), masked=True)
        if result.low < scores.low - MILDEST_MASK / 2 and not self._only_shifts(op):
            return -math.inf  # a masked value has won
        return scores.low - scores.width / 16


def is_masked(values: Array) -> Array:
    """The values beyond the first wide gap. A table that merely reaches far down has none."""
    for limit in (MILDEST_MASK, 999.0, 1e8):
        if not ((values > -limit) & (values < -limit / 2)).any():
            return values <= -limit
    return np.zeros(values.shape, bool)


def _is_large(tensor: Tensor) -> bool:
    return abs(scalar(tensor) or 0.0) >= MILDEST_MASK


def _side(tensor: Tensor, factor: float) -> Side:
    return Side(tensor, 1 if factor > 0 else -1)


def _scaled(span: Range, factor: float) -> Range:
    low, high = span.low * factor, span.high * factor
    return Range(low, high) if factor > 0 else Range(high, low)


def _sum(a: Range, b: Range) -> Range:
    return Range(a.low + b.low, a.high + b.high)
