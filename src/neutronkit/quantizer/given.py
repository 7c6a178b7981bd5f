"""Scales that a model brings along, from training or another quantizer, and which must be kept.

In a partly quantized graph, float operators lie between DEQUANTIZE and QUANTIZE, which state the
scales of the tensors beside them. Weights that were stored as integers remember their `grid`.
"""

import numpy as np

from neutronkit.graph import Graph, Links, Op, Quant, Tensor
from neutronkit.tflite.quant_rules import INT8, QUANT_RULES, DType

_OFF_GRID = 1e-3  # of a step: more than float32 rounds by


def given_scales(graph: Graph, links: Links) -> dict[Tensor, Tensor]:
    """For float activations, the integer tensor that each is converted from or to."""
    given = {}
    for op in graph.ops:
        if op.kind == "DEQUANTIZE" and _has_one_scale(op.inputs[0]):
            given[op.output] = op.inputs[0]
        elif op.kind == "QUANTIZE" and op.inputs[0].is_float and _has_one_scale(op.output):
            real = op.inputs[0]
            if links.only_user(real):  # another reader may need a wider range
                given.setdefault(real, op.output)
    return given


def _has_one_scale(tensor: Tensor) -> bool:
    return tensor.is_quantized and tensor.quant is not None and not tensor.quant.per_channel


def in_type(quant: Quant, stored: DType, wanted: DType) -> Quant | None:
    """The same real values in another type, if it has the same width."""
    if stored.itemsize != wanted.itemsize:
        return None
    offset = np.iinfo(wanted).min - np.iinfo(stored).min
    return Quant.of(quant.scales, np.add(quant.zero_points, offset), quant.axis)


def grid_of(stored: Tensor) -> Quant | None:
    """The parameters of stored weights as INT8, if its kernels can take them."""
    quant = stored.quant and in_type(stored.quant, stored.dtype, INT8)
    return quant if quant and not any(quant.zero_points) and min(quant.scales) > 0 else None


def given_weight_scales(op: Op) -> Quant | None:
    """The scales that a layer's weights came with, as long as the weights are unchanged."""
    rule = QUANT_RULES.get(op.kind)
    weights = rule.weights_of(op) if rule else None
    if rule is None or weights is None or (grid := weights.grid) is None or weights.data is None:
        return None
    if grid.per_channel and (grid.axis, len(grid.scales)) != (
        rule.channel_axis,
        weights.shape[rule.channel_axis or 0],
    ):
        return None
    shape = [-1 if axis == grid.axis else 1 for axis in range(weights.rank)]
    steps = weights.data / np.array(grid.scales, np.float32).reshape(shape)
    whole = np.clip(np.rint(steps), -128, 127)
    return grid if np.abs(steps - whole).max() < _OFF_GRID else None


def keeps_given_weights(before: Graph, after: Graph) -> bool:
    def count(graph: Graph) -> int:
        return sum(given_weight_scales(op) is not None for op in graph.ops)

    return before is after or count(after) >= count(before)
