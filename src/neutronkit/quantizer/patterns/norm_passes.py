"""Instance and group normalizations, spelled so that each step survives 8 bits.

Variances differ widely between channels and samples, and on one scale the small ones round to 0.
So a rough pass first divides by sqrt(variance + floor). That brings the variances close together,
and the exact pass after it cancels its error. The floor exceeds what rounding can take from a
variance, so a rough result is never larger than the exact one. Every new range thus follows from
the profile of the original.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from neutronkit.graph import Array, Builder, Graph, Links, Op, Tensor, kinds, remove_dead_ops
from neutronkit.quantizer.calibrate.ranges import Range, Ranges
from neutronkit.quantizer.float_model import computed
from neutronkit.quantizer.patterns.norms import Norm, find_norms

_LEVELS = 255
_FLOOR_STEPS = 4  # of the variance
_ENOUGH_FLOORS = 4  # a variance this far above the floor needs no rough pass
_MOST_PASSES = 2
_HEADROOM = 1.15
# Other samples' variances may lie this many times below and above those in the profile.
_VARIANCE_MARGIN_LOW, _VARIANCE_MARGIN_HIGH = 4.0, 1.4
_NEGLIGIBLE = 0.01
_WIDEST_SCALE = 64.0  # largest over smallest factor that one INT8 tensor may hold
_WIDEST_GAIN = 4.0  # the same for learned gains that are multiplied into that tensor
_PEAKED = 12.0  # with values this many deviations out, typical squares get under two steps
_MAX_CHANNEL_TO_GROUP = 16  # how far one channel's variance is taken to exceed its group's


@dataclass(frozen=True)
class Respelled:
    graph: Graph
    ranges: Ranges
    """For tensors that hold the values of an original one, in another shape."""
    pinned: Ranges
    """For the steps inside the normalizations."""


def find_spatial_norms(graph: Graph, ranges: Ranges) -> Iterator[Norm]:
    """Instance and group normalizations: those that average over positions.

    Also all that divide by the variance itself, for which there is no other rewrite.
    """
    for norm in find_norms(graph):
        tensors = (norm.deviation, norm.mean_square, norm.output)
        if (norm.is_over_channels and norm.power == 0.5) or not all(
            t in ranges and t.rank == norm.output.rank for t in tensors
        ):
            continue
        # A small offset of the root acts as epsilon wherever INT8 can resolve the deviation.
        least = max(
            max(ranges[norm.mean_square].low, 0) ** 0.5, ranges[norm.deviation].width / _LEVELS
        )
        if abs(norm.root_offset) <= _NEGLIGIBLE * least:
            yield replace(norm, epsilon=norm.epsilon + norm.root_offset**2, root_offset=0.0)


def respell_spatial_norms(graph: Graph, ranges: Ranges, spared: set[Op]) -> Respelled:
    """Those that are safe as they are, and those with a `spared` operator, stay."""
    norms = {n.product: n for n in find_spatial_norms(graph, ranges) if spared.isdisjoint(n.ops)}
    if not norms:
        return Respelled(graph, {}, {})
    writer = _Writer(graph, ranges, spared)
    for op in graph.ops:
        writer.add(op, norms.get(op))
    remove_dead_ops(writer.graph)
    return Respelled(writer.graph, writer.ungrouped_ranges, writer.pinned)


@dataclass(frozen=True, eq=False)
class _Bounds:
    """The ranges before a pass, which divides `values` by the square root of `total`."""

    values: Range
    variance: Range
    total: Range
    """gain * variance + epsilon"""
    gain: Array
    epsilon: Array

    @staticmethod
    def of(norm: Norm, ranges: Ranges) -> "_Bounds":
        values, seen = ranges[norm.deviation], ranges[norm.mean_square]
        # A deviation below one step of its own tensor is lost, whatever the passes do.
        low = max(seen.low / _VARIANCE_MARGIN_LOW, (values.width / _LEVELS) ** 2)
        high, epsilon = max(seen.high * _VARIANCE_MARGIN_HIGH, low), norm.epsilon
        total = Range(norm.gain * low + epsilon.min(), norm.gain * high + epsilon.max())
        return _Bounds(values, Range(low, high), total, np.array(norm.gain), epsilon)

    @property
    def floor(self) -> float:
        """Rounding takes at most a quarter of a step from a mean of squares."""
        step = self.values.magnitude**2 / _LEVELS / (_LEVELS**0.5 if self.is_peaked else 1)
        return max(float(self.gain.max()) * step / 4, _FLOOR_STEPS * self.total.high / _LEVELS)

    @property
    def is_peaked(self) -> bool:
        return self.values.magnitude**2 > _PEAKED**2 * self.variance.high

    @property
    def is_fragile(self) -> bool:
        return self.total.low < _ENOUGH_FLOORS * self.floor

    def after_rough_pass(self, normalized: Range) -> "_Bounds":
        """Dividing by sqrt(total + floor) leaves a total that is again linear in the variance."""
        low, high = (end / (end + self.floor) for end in self.total)
        share = self.epsilon / (self.epsilon + self.floor)
        variance = Range(0.0, high * _HEADROOM / float(self.gain.min()))
        total = Range(low, high * _HEADROOM)
        return _Bounds(normalized, variance, total, self.gain * (1 - share), share)


def _has_one_group(norm: Norm) -> bool:
    """XNNPACK's INT8 MEAN is wrong over thousands of adjacent values, so it too takes two steps."""
    shape = norm.deviation.shape
    return (
        len(shape) > 2
        and shape[-1] > 1
        and norm.mean_square.size == shape[0]
        and 0 not in norm.axes
    )


class _Writer(Builder):
    """Copies a graph. Group norms lose their reshape to groups, which the NPU may not take."""

    def __init__(self, original: Graph, ranges: Ranges, spared: set[Op]) -> None:
        super().__init__(replace(original, ops=list(original.ops)))  # reserves its names
        self.graph.ops = []
        self._links, self._ranges, self._spared = Links(original), ranges, spared
        self._ungrouped: dict[Tensor, Tensor] = {}  # of grouped tensors, with the channels whole
        self._written: set[Tensor] = set()
        self.ungrouped_ranges: Ranges = {}
        self.pinned: Ranges = {}

    def add(self, op: Op, norm: Norm | None) -> None:
        self.source = op.name
        if norm and self._write_norm(norm):
            return
        if op.outputs and op.output in self._written:
            return
        if op not in self._spared and self._can_ungroup(op):
            inputs = [self._ungrouped.get(x) or self._ungrouped_constant(x, op) for x in op.inputs]
            self._finish(op, inputs, self._ungrouped[computed(op.inputs)[0]].shape)
        else:
            self.append(op)

    def _write_norm(self, norm: Norm) -> bool:
        bounds, whole = _Bounds.of(norm, self._ranges), self._whole_input(norm)
        is_plain = norm.product.kind == "MUL" and self._links.made_by(norm.mean_square, "MEAN")
        if not bounds.values.width or (is_plain and not whole and not bounds.is_fragile):
            return False
        x = main = self._centred(norm, whole) if whole else norm.deviation
        normalized, scales, applied = self._normalized_range(norm), list[Tensor](), list[Tensor]()
        for _ in range(_MOST_PASSES):
            if not bounds.is_fragile:
                break
            scales.append(self._inverse_root(norm, x, bounds, bounds.floor))
            x = self._pin(self.op("MUL", [x, scales[-1]], name=f"{self.source}/rough"), normalized)
            # Each rounding of the whole tensor adds noise. So the scales are multiplied with each
            # other instead, unless their product would span too much for 8 bits.
            if bounds.total.high > _WIDEST_SCALE**2 * bounds.total.low:
                main, scales, applied = x, [], applied + scales
            bounds = bounds.after_rough_pass(normalized)
        scale = self._inverse_root(norm, x, bounds, 0.0)
        for other in scales:
            span = Range(0.0, self.pinned[scale].high * self.pinned[other].high)
            scale = self._pin(self.op("MUL", [scale, other]), span)
        if norm.power == 1:  # by the root twice, as its square would span too much for 8 bits
            main = self._pin(self.op("MUL", [main, scale]), normalized)
            for factor in applied:
                main = self._pin(self.op("MUL", [main, factor]), self._ranges[norm.output])
        self._apply(norm.product, main, scale)
        return True

    def _apply(self, product: Op, x: Tensor, scale: Tensor) -> None:
        """The learned gain joins the scale too, which saves another rounding."""
        learned = self._links.only_user(product.output) if product.activation == "NONE" else None
        if learned and learned.kind == "MUL" and learned.inputs[1].is_constant:
            gain = learned.inputs[1]
            if x.shape != product.output.shape and math.prod(gain.shape[:-2]) == 1:
                gain = self._ungrouped_constant(gain, product)
            is_even = gain.value.min() > gain.value.max() / _WIDEST_GAIN > 0
            if is_even and gain.shape == scale.shape[-1:] and learned not in self._spared:
                span = Range(0.0, self.pinned[scale].high * float(gain.value.max()))
                product, scale = learned, self._pin(self.op("MUL", [scale, gain]), span)
                self._written.add(learned.output)
        self._finish(replace(product, kind="MUL"), [x, scale], x.shape)

    def _normalized_range(self, norm: Norm) -> Range:
        """A fused activation hides part of the result's range. The deviation's shape tells it."""
        seen, deviation = self._ranges[norm.product.output], self._ranges[norm.deviation]
        if norm.power == 1:  # the geometric mean of the input and the output
            low, high = (math.sqrt(max(a * b, 0.0)) for a, b in zip(seen, deviation, strict=True))
            seen = Range(-low if seen.low < 0 else 0.0, high)
        if norm.product.activation != "NONE":
            peak = seen.high if norm.product.activation == "RELU" else max(seen.high, _PEAKED)
            skew = max(1.0, -deviation.low / deviation.high) if deviation.high > 0 else 1.0
            seen = Range(-peak * skew * _HEADROOM, peak)
        return seen

    def _inverse_root(self, norm: Norm, x: Tensor, bounds: _Bounds, floor: float) -> Tensor:
        """1 / sqrt(total + floor)"""
        variance, high = self._variance(norm, x, bounds), bounds.variance.high
        if not np.allclose(bounds.gain, 1, rtol=1e-4):
            variance = self.op("MUL", [variance, self.constant(bounds.gain, np.float32)])
            self._pin(variance, Range(0.0, high * float(bounds.gain.max())))
        offset = self.constant(np.maximum(bounds.epsilon + floor, 1e-12 * high), np.float32)
        total = self._pin(self.op("ADD", [variance, offset]), Range(0.0, bounds.total.high + floor))
        return self._pin(self.op("RSQRT", [total]), Range(0.0, (bounds.total.low + floor) ** -0.5))

    def _variance(self, norm: Norm, x: Tensor, bounds: _Bounds) -> Tensor:
        peak, span = bounds.values.magnitude**2, Range(0.0, bounds.variance.high)
        parts = [self._pin(self.op("MUL", [x, x]), Range(0.0, peak))]
        if bounds.is_peaked:  # the many small squares get fine steps, and the few large ones coarse
            small = Range(0.0, peak / _LEVELS**0.5)
            limit = self.constant(small.high, np.float32)
            excess = self.op("SUB", [parts[0], limit], fused_activation_function="RELU")
            capped = self.op("MINIMUM", [self._pin(self.op("MUL", [x, x]), small), limit])
            parts = [self._pin(capped, small), self._pin(excess, Range(0.0, peak))]
        means = [self._mean(norm, part, span) for part in parts]
        return self._pin(self.op("ADD", means), span) if bounds.is_peaked else means[0]

    def _mean(self, norm: Norm, x: Tensor, span: Range) -> Tensor:
        """A group's mean is that of its channels' means, which a small layer takes."""
        if x.shape == norm.deviation.shape and not _has_one_group(norm):
            return self._pin(self.op("MEAN", [x, self.ints(norm.axes)], keep_dims=True), span)
        groups, size = (1, x.shape[-1]) if _has_one_group(norm) else norm.deviation.shape[-2:]
        means = self.op("MEAN", [x, self.ints(range(1, x.rank - 1))], keep_dims=True)
        if size == 1:
            return self._pin(means, span)
        widest = Range(0.0, span.high * min(size, _MAX_CHANNEL_TO_GROUP))
        self._pin(means, self._ranges.get(x, widest))
        matrix = np.kron(np.eye(groups), np.full((size, size), 1 / size))
        weights = self.constant(matrix[:, None, None] if x.rank == 4 else matrix, np.float32)
        inputs = [means, weights, self.constant(np.zeros(groups * size), np.float32)]
        if x.rank == 4:
            return self._pin(self.op("CONV_2D", inputs), span)
        return self._pin(self.op("FULLY_CONNECTED", inputs, keep_num_dims=True), span)

    def _whole_input(self, norm: Norm) -> Tensor | None:
        """For a group norm, its input before the channels were reshaped to groups."""
        if norm.centring and _has_one_group(norm):
            return norm.centring.inputs[0]
        shape = norm.deviation.shape
        reshape = norm.centring and self._links.made_by(norm.centring.inputs[0], "RESHAPE")
        if not reshape or len(shape) < 3:
            return None
        x, (groups, size) = reshape.inputs[0], shape[-2:]
        # Some exporters drop a batch of 1 as they reshape.
        batch = () if x.shape[:1] == (1,) else x.shape[:1]
        by_group = (*batch, *[1] * (len(shape) - 2 - len(batch)), groups, 1)
        fits = x.rank > 2 and x.shape[-1] == groups * size and norm.mean_square.shape == by_group
        keeps_batch = shape[: len(batch)] == batch
        return x if fits and keeps_batch and x in self._ranges and x.shape != shape else None

    def _centred(self, norm: Norm, x: Tensor) -> Tensor:
        assert norm.centring is not None
        seen = self._ranges[norm.centring.inputs[1]]
        margin = (seen.high - seen.low) / 2
        mean = self._mean(norm, x, Range(seen.low - margin, seen.high + margin))
        deviation = self.op("SUB", [x, mean], name=f"{norm.deviation.name}/whole")
        self.ungrouped_ranges[deviation] = self._ranges[norm.deviation]
        return deviation

    def _can_ungroup(self, op: Op) -> bool:
        """Whether it is a scale, a shift or an activation that follows a group norm."""
        sources = [x for x in op.inputs if not x.is_constant]
        if op.kind not in (*kinds.UNARY, *kinds.BINARY) or op.output not in self._ranges:
            return False
        fits = all(math.prod(x.shape[:-2]) == 1 for x in op.inputs if x.is_constant)
        shapes = {self._ungrouped[x].shape if x in self._ungrouped else None for x in sources}
        return fits and len(shapes) == 1 and None not in shapes

    def _ungrouped_constant(self, constant: Tensor, op: Op) -> Tensor:
        if constant.size == 1:
            return self.constant(constant.value.reshape(()))
        by_group = constant.value.reshape(constant.shape[-2:])
        return self.constant(np.broadcast_to(by_group, op.output.shape[-2:]).flatten())

    def _finish(self, op: Op, inputs: list[Tensor], shape: tuple[int, ...]) -> None:
        """Let `op` work on these inputs, which may have another shape than its output."""
        original = result = op.output
        if shape != original.shape:
            back = self._links.only_user(original)
            if back and back.kind == "RESHAPE" and back.output.shape == shape:
                result = back.output
                self._written.add(result)
            else:
                result = replace(
                    original, name=self.unique_name(f"{original.name}/whole"), shape=shape
                )
                self.ungrouped_ranges[result] = self._ranges[original]
            self._ungrouped[original] = result
        self.append(replace(op, inputs=inputs, outputs=[result]))
        if result is not original:
            self.append(Op("RESHAPE", [result, self.ints(original.shape)], [original], {}, op.name))

    def _pin(self, tensor: Tensor, span: Range) -> Tensor:
        self.pinned[tensor] = span
        return tensor
