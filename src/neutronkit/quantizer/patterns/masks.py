"""Attention masks, brought down to the size of the scores that they hide.

A mask adds -10000 or the lowest float to some inputs of a SOFTMAX. On that scale every true score
would be 0. Any value far enough below the lowest score hides them just as well.
"""

from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from neutronkit.graph import Graph, Links, Op, Tensor
from neutronkit.quantizer.calibrate.ranges import NOTHING, ZERO, Range, Ranges
from neutronkit.quantizer.calibrate.saturation import selects
from neutronkit.quantizer.float_model import real

_MASKING = 99.0  # the mildest mask in use is -100
_MARGIN = 10.0  # exp(-10) is a hundredth of an INT8 probability's step
_MAX_DEPTH = 32


class _Carrier(NamedTuple):
    """A tensor on the way from a mask to a SOFTMAX."""

    unmasked: Range
    gain: float = 1.0
    """What its values are multiplied by on the rest of the way."""


_Traced = tuple[Range, dict[Tensor, _Carrier]]


def bound_masks(graph: Graph, ranges: Ranges) -> tuple[Graph, Ranges]:
    """The graph with milder masks, and the ranges of the tensors that carry them."""
    walk = _Walk(graph, ranges)
    depths: dict[Tensor, float] = {}  # how far below its true values each carrier must reach
    sums: Ranges = {}
    for op in graph.ops:
        if op.kind != "SOFTMAX" or op.inputs[0] not in ranges:
            continue
        scores, carriers = walk.unmasked(op.inputs[0], 0)
        if scores.low == scores.high:
            continue  # what looked like a mask is the scores themselves
        for tensor, (span, gain) in carriers.items():
            margin = _MARGIN / (abs(op.options["beta"]) or 1.0) / gain
            depths[tensor] = max(
                depths.get(tensor, 0.0), (scores.high - scores.low) / gain + margin
            )
            if span.width * gain >= scores.width / 2:
                sums[tensor] = Range(span.low - margin, span.high)  # it holds the scores too
    pinned = {
        tensor: sums.get(tensor, Range(-depth, max(ranges[tensor].high, 0.0)))
        for tensor, depth in depths.items()
        if not tensor.is_constant
    }
    ops = [_milder(op, depths, ranges) for op in graph.ops]
    return replace(graph, ops=ops), pinned


def _milder(op: Op, depths: dict[Tensor, float], ranges: Ranges) -> Op:
    if not op.outputs or op.output not in depths:
        return op
    depth = depths[op.output]
    others = [ranges[tensor] for tensor in op.inputs if tensor in ranges]
    if op.kind == "MUL":
        depth /= others[0].magnitude or 1.0
        bounds = Range(-depth, depth)
    else:
        lowest = min((span.low for span in others if span.low > -_MASKING), default=0.0)
        bounds = Range(min(lowest, 0.0) - depth, np.inf)
    inputs = [
        replace(t, data=np.clip(t.value, *bounds)) if t.is_constant and t in depths else t
        for t in op.inputs
    ]
    return replace(op, inputs=inputs)


class _Walk:
    """Follows a SOFTMAX's input back to the constants or model inputs that mask it."""

    def __init__(self, graph: Graph, ranges: Ranges) -> None:
        self._links, self._ranges = Links(graph), ranges
        self._known: dict[Tensor, _Traced] = {}

    def unmasked(self, tensor: Tensor, depth: int) -> _Traced:
        """The range of the values that are not masked, and every carrier of a mask up to here."""
        if tensor not in self._known:
            span, carriers = self._trace(tensor, depth)
            self._known[tensor] = span, (carriers | {tensor: _Carrier(span)} if carriers else {})
        return self._known[tensor]

    def _trace(self, tensor: Tensor, depth: int) -> _Traced:
        is_mask = {tensor: _Carrier(ZERO)}
        if tensor.is_constant:
            kept = tensor.value[tensor.value > -_MASKING]
            return Range.of(kept), is_mask if kept.size < tensor.size else {}
        seen, op = self._ranges.get(tensor, ZERO), self._links.producer(tensor)
        if op is None:
            return (ZERO, is_mask) if seen.low <= -_MASKING and seen.high == 0 else (seen, {})
        if depth > _MAX_DEPTH:
            return seen, {}
        if op.kind in ("MUL", "DIV"):
            span, carriers = self._through_factor(op, depth)
        elif op.kind == "ADD" or selects(op):
            span, carriers = self._through_parts(op, depth)
        else:
            return seen, {}
        return (span, carriers) if carriers else (seen, {})

    def _through_factor(self, op: Op, depth: int) -> _Traced:
        x, constant = (
            op.inputs[::-1] if op.kind == "MUL" and op.inputs[0].is_constant else op.inputs
        )
        if x not in self._ranges or not constant.is_constant or np.ptp(constant.value) != 0:
            return ZERO, {}
        factor = float(constant.value.flat[0])
        is_switch = set(self._ranges[x]) <= {-1, 0, 1} and self._ranges[op.output].high <= 0
        if op.kind == "MUL" and abs(factor) >= _MASKING and is_switch:
            return ZERO, {constant: _Carrier(ZERO)}
        if not factor > 0:
            return ZERO, {}
        factor = factor if op.kind == "MUL" else 1 / factor
        span, carriers = self.unmasked(x, depth + 1)
        scaled = {
            t: carrier._replace(gain=carrier.gain * factor) for t, carrier in carriers.items()
        }
        return Range(span.low * factor, span.high * factor), scaled

    def _through_parts(self, op: Op, depth: int) -> _Traced:
        parts = [self.unmasked(part, depth + 1) for part in real(op.inputs)]
        carriers = {tensor: carrier for _, found in parts for tensor, carrier in found.items()}
        spans = [span for span, _ in parts]
        if op.kind == "ADD":
            return Range(sum(s.low for s in spans), sum(s.high for s in spans)), carriers
        return reduce(Range.union, spans, NOTHING), carriers
