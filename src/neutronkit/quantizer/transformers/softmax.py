"""Softmax and its product with the values, in steps that each survive 8 bits.

An INT8 SOFTMAX writes steps of 1/256, and the NPU's matrix product takes only half of those. Among
hundreds of keys, most probabilities would round to 0. So each is split into a small part, with
fine steps, and the excess, and the two products are added. The rows are normalized only roughly
before that, and exactly after it, by the sum of the probabilities as they were stored.
"""

import math

from neutronkit.graph import Tensor
from neutronkit.quantizer.calibrate.ranges import Range
from neutronkit.quantizer.transformers.draft import Draft

_LEVELS = 127  # of a positive tensor whose zero point is 0
_SHORT, _LONG = 32, 300  # keys
_TAIL = 1 / 510  # a smaller exponential rounds to 0
_HEADROOM = 1.1  # the rough normalization is rougher in INT8 than calibration sees it
_SUMS = Range(0.0, 1.6)
_UNIT = Range(0.0, 1.0)


def visible_depth(keys: int, split: bool) -> float:
    """How far below the largest a score can be, and still count."""
    return 0.5 - math.log((_small(keys) if split else 1) / _LEVELS / 2)


def _small(keys: int) -> float:
    """The largest probability that takes fine steps."""
    return min(0.8 / math.sqrt(keys), 0.25)


def weighted_values(d: Draft, distances: Tensor, values: Tensor, split: bool) -> Tensor:
    """softmax(distances) @ values, where the largest distance in each row is 0."""
    keys = distances.shape[-1]
    # On the same grid, this shift rounds a whole row alike, which the last step undoes.
    logs = d.apply("SUB", distances, _rough_log_sum(d, distances))
    d.pinned(logs, Range(-visible_depth(keys, split), 0.0))
    parts = [d.pinned(d.apply("EXP", logs), _UNIT)]
    if split:
        small = _small(keys)
        excess = d.op("SUB", [parts[0], d.floats(small)], fused_activation_function="RELU")
        parts = [_exp_up_to(d, logs, small), d.pinned(excess, Range(0.0, 1 - small))]
    products = [d.unclipped(d.op("BATCH_MATMUL", [part, values])) for part in parts]
    sums = d.total([d.pinned(d.reduce("SUM", part), _SUMS) for part in parts])
    root = d.pinned(d.apply("RSQRT", d.pinned(sums, _SUMS)), Range(0.0, 1.5))
    inverse = d.pinned(d.apply("MUL", root, root), Range(0.0, 2.25))
    return d.apply("MUL", d.unclipped(d.total(products)), inverse)


def _exp_up_to(d: Draft, x: Tensor, limit: float) -> Tensor:
    span = Range(0.0, limit)
    return d.pinned(d.apply("MINIMUM", d.pinned(d.apply("EXP", x), span), limit), span)


def _rough_log_sum(d: Draft, distances: Tensor) -> Tensor:
    """A row's sum lies between 1 and its length, which is too wide for one 8-bit tensor."""
    keys = distances.shape[-1]
    powers = d.pinned(d.apply("EXP", distances), _UNIT)
    logs, everything = Range(0.0, math.log(keys + 1)), Range(0.0, float(keys))
    if keys <= _SHORT:
        return d.pinned(d.apply("LOG", d.pinned(d.reduce("SUM", powers), everything)), logs)
    knee = math.sqrt(keys)
    summed = [powers, _exp_up_to(d, distances, _TAIL)] if keys > _LONG else [powers]
    below = Range(0.0, knee)
    low = d.pinned(d.total([d.pinned(d.reduce("SUM", x), below) for x in summed]), below)
    low = d.pinned(d.apply("MINIMUM", low, knee), below)
    high = d.pinned(d.reduce("MEAN", powers), _UNIT)
    high = d.pinned(d.apply("MAXIMUM", high, 1 / knee), _UNIT)
    # min(sum, knee) * max(sum, knee) / knee is the sum.
    low_log = d.pinned(d.apply("LOG", low), logs)
    high_log = d.pinned(d.apply("LOG", high), Range(-math.log(knee), 0.0))
    half = math.log(knee)
    both = d.pinned(d.apply("ADD", low_log, high_log), Range(-half, half))
    return d.pinned(d.apply("ADD", both, half), logs)
