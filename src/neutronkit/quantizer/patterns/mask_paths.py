"""The operators that pass a mask's extreme values on, and those that make them vanish."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from neutronkit.datasets import Dataset, Sample
from neutronkit.graph import Graph, Links, Op, Tensor
from neutronkit.quantizer.calibrate.saturation import selects
from neutronkit.quantizer.float_model import computed
from neutronkit.quantizer.patterns.arithmetic import as_affine

MILDEST_MASK = 49.0
"""A score that is lowered by this much is masked. Some models use only -50."""
SOFTMAXES = ("SOFTMAX", "LOG_SOFTMAX")
SATURATING = ("EXP", "LOGISTIC", "TANH")
_LARGEST_WINS = ("ARG_MAX", "MAX_POOL_2D", "REDUCE_MAX", "TOPK_V2")
_SMALLEST_WINS = ("ARG_MIN", "REDUCE_MIN")


class Side(NamedTuple):
    """A tensor and the end at which it holds masked values: `sign * value` is very negative."""

    tensor: Tensor
    sign: int


def absorbed_side(op: Op) -> Side | None:
    """The input whose masked values do not show in this operator's result."""
    if op.kind in (*SOFTMAXES, *SATURATING, *_LARGEST_WINS):
        return Side(op.inputs[0], -1 if op.options.get("beta", 1) < 0 else 1)
    return Side(op.inputs[0], -1) if op.kind in _SMALLEST_WINS else None


def may_hold_masks(graph: Graph) -> set[Tensor]:
    """The tensors in which an infinity does no harm, by the graph's structure alone."""
    links, harmless = Links(graph), set[Tensor]()

    def tolerates(op: Op) -> bool:
        passes = op.kind in ("ADD", "SUB") or selects(op) or as_affine(op) is not None
        return absorbed_side(op) is not None or (passes and harmless.issuperset(op.outputs))

    for tensor in reversed(computed(graph.tensors())):
        users = links.users(tensor)
        if users and not links.is_output(tensor) and all(map(tolerates, users)):
            harmless.add(tensor)
    return harmless


def with_finite_masks(dataset: Dataset, graph: Graph) -> Dataset:
    """Give mask inputs the lowest float in place of -inf, so that their samples count as sound."""
    harmless = may_hold_masks(graph)
    masks = [tensor in harmless for tensor in graph.inputs]

    def finite(sample: Sample) -> Sample:
        pairs = zip(sample.arrays, masks, strict=True)
        arrays = (np.nan_to_num(array, nan=np.nan) if mask else array for array, mask in pairs)
        return replace(sample, arrays=tuple(arrays))

    return dataset.mapped(finite) if any(masks) else dataset
