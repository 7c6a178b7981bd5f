"""The part of each tensor's range in which an error can reach the outputs."""

import math
from collections.abc import Mapping

import numpy as np

from neutronkit.graph import Graph, Tensor
from neutronkit.quantizer.calibrate.histogram import Histogram
from neutronkit.quantizer.calibrate.ranges import Range, Ranges
from neutronkit.quantizer.calibrate.saturation import narrowed
from neutronkit.quantizer.patterns.masks import bound_masks


def visible_ranges(
    graph: Graph, extremes: Mapping[Tensor, tuple[float, float]]
) -> tuple[Graph, Ranges]:
    """The graph with milder masks, and the bounds of the tensors that the quantizer may clip.

    Ranking layers needs this, or it would blame a RELU's input for losing its negative values.
    """
    seen = {tensor: Range(*ends) for tensor, ends in extremes.items()}
    masks = bound_masks(graph, {t: Histogram(*span, np.zeros(0)) for t, span in seen.items()})
    graph, pinned = masks.graph, masks.pinned
    return graph, pinned | {
        tensor: Range(
            span.low if span.low > seen[tensor].low else -math.inf,
            span.high if span.high < seen[tensor].high else math.inf,
        )
        for tensor, span in narrowed(graph, seen, {}).items()
        if span != seen[tensor] and tensor not in pinned
    }
