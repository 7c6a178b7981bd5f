"""Softmaxes so long that their probabilities fall below one step.

An INT8 SOFTMAX always writes steps of 1/256. In float its result can take a finer scale, and where
even that loses too much, the sum that it weights stays float as well.
"""

from collections.abc import Mapping

import numpy as np

from neutronkit.graph import Graph, Links, Op, Tensor
from neutronkit.quantizer.calibrate.histogram import Histogram
from neutronkit.quantizer.calibrate.saturation import selects
from neutronkit.quantizer.patterns.tolerance import LAYERS
from neutronkit.quantizer.patterns.unrounded import Unrounded

_SHORT = 64
_POOR_DB = 20.0
_MOST_LOST = 0.08  # of a row's total of 1
_POINTS_PER_BIN = 4


def keep_long_softmaxes(
    graph: Graph, histograms: Mapping[Tensor, Histogram], levels: int
) -> Unrounded:
    links, found = Links(graph), Unrounded()
    for op in graph.ops:
        if op.kind != "SOFTMAX" or op.output not in histograms or op.output.rank == 0:
            continue
        seen, length = histograms[op.output], op.output.shape[-1]
        readers, weighted = _readers(links, op)
        # Rows with less than a step for each element are the ones that lose much of their total.
        is_summed = length > levels + 1 and any(r.kind in (*LAYERS, "SUM", "MEAN") for r in readers)
        if length <= _SHORT or not _is_too_coarse(seen, length, 1 / (levels + 1), is_summed):
            continue
        reason = f"a softmax over {length:,} values has probabilities that one step rounds to 0"
        found.keep(op, reason)
        if _is_too_coarse(seen, length, seen.high / levels, is_summed):
            found.tensors |= dict.fromkeys(weighted, reason)
            for reader in readers:
                found.keep(reader, reason)
    return found


def _readers(links: Links, softmax: Op) -> tuple[list[Op], list[Tensor]]:
    """The operators up to those that add the probabilities up, and the tensors between them."""
    readers, tensors = dict[Op, None](), [softmax.output]
    for tensor in tensors:
        for user in links.users(tensor):
            if user not in readers and user.outputs:
                readers[user] = None
                keeps_size = user.output.size >= tensor.size
                tensors += user.outputs * (keeps_size and (selects(user) or user.kind == "MUL"))
    return list(readers), tensors


def _is_too_coarse(seen: Histogram, length: int, step: float, is_summed: bool) -> bool:
    if not seen.counts.any():
        return seen.high < 4 * step or (is_summed and seen.high < 32 * step)
    bins = len(seen.counts) * _POINTS_PER_BIN
    values = seen.low + (np.arange(bins) + 0.5) / bins * (seen.high - seen.low)
    counts = np.repeat(seen.counts / seen.counts.sum() * length / _POINTS_PER_BIN, _POINTS_PER_BIN)
    # The first bin holds whatever the others lack of a row's total.
    first, others = slice(_POINTS_PER_BIN), slice(_POINTS_PER_BIN, None)
    if counts[0]:
        mean = (1 - values[others] @ counts[others]) / counts[first].sum()
        values[first] = np.clip(mean, seen.low, values[first][-1])
    errors = np.round(values / step) * step - values
    is_noisy = errors**2 @ counts > values**2 @ counts * 10 ** (-_POOR_DB / 10)
    return bool(is_noisy or (is_summed and abs(errors @ counts) > _MOST_LOST))
