"""Tensors that hold only two values, such as a padding mask and what is computed from it."""

import math
from collections.abc import Mapping

import numpy as np

from neutronkit.graph import Graph, Op, Tensor
from neutronkit.optimizer.matching import scalar
from neutronkit.quantizer.calibrate.histogram import Histogram
from neutronkit.quantizer.calibrate.ranges import Range, Ranges
from neutronkit.quantizer.calibrate.saturation import selects
from neutronkit.quantizer.float_model import computed, real
from neutronkit.quantizer.patterns.arithmetic import as_affine

BINARY = Range(0.0, 1.0)
_LARGEST = float(np.finfo(np.float32).max)


def find_switches(graph: Graph, histograms: Mapping[Tensor, Histogram]) -> Ranges:
    """Both values of each, even if calibration saw only one, as with sentences without padding."""
    levels = {t: BINARY for t in computed(graph.inputs) if _is_binary(histograms.get(t))}
    for op in graph.ops:
        if len(op.outputs) != 1 or (seen := histograms.get(op.output)) is None:
            continue
        if values := _values(op, levels):
            levels[op.output] = Range(min(values), max(values)).within(Range(-_LARGEST, _LARGEST))
        elif _is_binary(seen) and (op.kind == "CAST" or np.count_nonzero(seen.counts) == 2):
            levels[op.output] = BINARY
    return levels


def is_binary_constant(tensor: Tensor) -> bool:
    return tensor.is_constant and bool(((tensor.value == 0) | (tensor.value == 1)).all())


def _is_binary(seen: Histogram | None) -> bool:
    if seen is None or not {seen.low, seen.high} <= {0, 1}:
        return False
    return seen.low == seen.high or not seen.counts[1:-1].any()


def _values(op: Op, levels: Ranges) -> set[float]:
    """The output's two values, if they follow from those of the inputs."""
    if (affine := as_affine(op)) and affine.source in levels:
        values = {affine.gain * level + affine.offset for level in levels[affine.source]}
        return set() if any(map(math.isnan, values)) else values
    if op.kind == "LOG" and op.inputs[0] in levels and levels[op.inputs[0]].low >= 0:
        return {math.log(level) if level else -math.inf for level in levels[op.inputs[0]]}
    if op.kind == "MUL" and op.activation == "NONE":
        both = all(levels.get(x) == BINARY or is_binary_constant(x) for x in op.inputs)
        return set(BINARY) if both else set()
    if not selects(op):
        return set()
    values = {0.0} if op.kind == "PAD" else set()
    for source in real(op.inputs):
        if source in levels:
            values.update(levels[source])
        elif (number := scalar(source)) is not None:
            values.add(number)
        else:
            return set()
    return values if len(values) == 2 else set()
