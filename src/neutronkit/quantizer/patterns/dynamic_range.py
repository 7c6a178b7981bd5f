"""Tensors whose small values matter as much as their large ones, such as a power spectrum.

A logarithm, a root or a division magnifies the values that INT8 rounds to 0.
"""

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

import numpy as np

from neutronkit.graph import Array, Graph, Op, Tensor
from neutronkit.quantizer.calibrate.histogram import Histogram
from neutronkit.quantizer.calibrate.ranges import HUGE, Ranges
from neutronkit.quantizer.patterns.arithmetic import exponent
from neutronkit.quantizer.patterns.norms import find_layer_norms
from neutronkit.quantizer.patterns.tolerance import Need, keep_upstream
from neutronkit.quantizer.patterns.unrounded import Unrounded

_POOR_DB, _ENOUGH_DB = 24.0, 33.0
_TABLE_LEVELS = 512  # the 16-bit LOG and RSQRT interpolate in a table of this size
_POINTS = 2048
_HALVINGS = 64


class _Curve(NamedTuple):
    """A steep function, with values that stand for all that it was seen to read."""

    source: Tensor
    function: Callable[[Array], Array]
    values: Array
    name: str


def keep_small_values(
    graph: Graph,
    histograms: Mapping[Tensor, Histogram],
    ranges: Ranges,
    levels: int,
    settled: Collection[Tensor],
) -> Unrounded:
    """`settled` has the tensors that another pattern has made safe."""
    found, needs = Unrounded(), dict[Tensor, Need]()
    in_norms = {op for norm in find_layer_norms(graph) for op in norm.ops}
    for op in graph.ops:
        is_open = op not in in_norms and not any(t in settled for t in (*op.inputs, *op.outputs))
        if not is_open or not (curve := _curve(op, histograms)):
            continue
        step = ranges[curve.source].width / min(levels, _TABLE_LEVELS)
        if not step or _sqnr(curve, step) >= _POOR_DB:
            continue
        steps = step / 2.0 ** np.arange(_HALVINGS)
        tolerance = next((s for s in steps if _sqnr(curve, s) >= _ENOUGH_DB), steps[-1])
        reason = f"{curve.name} needs the small values that one scale rounds to 0"
        found.keep(op, reason)
        needs[curve.source] = Need(float(tolerance), reason)
        if op.kind == "DIV" and op.inputs[0] in ranges:  # small divisors have small dividends
            needs[op.inputs[0]] = Need(float(tolerance) * ranges[op.output].magnitude, reason)
    return found | keep_upstream(graph, ranges, levels, needs)


def _curve(op: Op, histograms: Mapping[Tensor, Histogram]) -> _Curve | None:
    """The output's histogram resolves the small inputs, which the input's has in its first bin."""
    source, power = op.input(1 if op.kind == "DIV" else 0), exponent(op)
    if source not in histograms or op.output not in histograms:
        return None
    seen, result = histograms[source], histograms[op.output]
    if seen.low < 0 or seen.low == seen.high or max(-result.low, result.high, seen.high) >= HUGE:
        return None
    if op.kind == "LOG":
        return _Curve(source, np.log, np.exp(_spread(result)), "a logarithm")
    if op.kind == "DIV" and seen.low > 0:
        return _Curve(source, np.reciprocal, _spread(seen), "a division")
    if power and power < 1:
        return _Curve(source, lambda x: x**power, _spread(result) ** (1 / power), "a root")
    return None


def _spread(seen: Histogram) -> Array:
    """Values at evenly spaced ranks."""
    ranks = (np.arange(_POINTS) + 0.5) / _POINTS
    if not seen.counts.any():
        return np.asarray(seen.low + ranks * (seen.high - seen.low))
    cumulative = np.concatenate([[0.0], np.cumsum(seen.counts)])
    return np.asarray(np.interp(ranks * cumulative[-1], cumulative, seen.edges))


def _sqnr(curve: _Curve, step: float) -> float:
    """Of the function's result, when its input is rounded. The result's own range limits it."""
    exact = curve.function(curve.values)
    rounded = np.maximum(np.round(curve.values / step) * step, curve.values.min())
    noise = np.mean(np.square(curve.function(rounded) - exact))
    # A logarithm's mean says nothing: it depends on the input's unit.
    signal = max(float(np.var(exact)), 1.0) if curve.function is np.log else np.mean(exact**2)
    return float(10 * np.log10(signal / noise)) if noise else np.inf
