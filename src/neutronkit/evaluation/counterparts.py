"""Which tensor of a quantized model stands for which tensor of the float one."""

from collections import Counter
from difflib import SequenceMatcher

import numpy as np

from neutronkit.graph import Graph, Op, Tensor

EQUALIZED = "/equalized"
"""Ends the name of a tensor whose channels the quantizer has rescaled."""


def computed_floats(tensors: list[Tensor]) -> list[Tensor]:
    return [tensor for tensor in tensors if tensor.dtype == np.float32 and not tensor.is_constant]


def counterparts(reference: Graph, other: Graph) -> dict[Tensor, Tensor]:
    """By name where names survive, and otherwise by the order of alike operators."""
    written = [*other.inputs, *(tensor for op in other.ops for tensor in op.outputs)]
    wanted = computed_floats([*reference.inputs, *(t for op in reference.ops for t in op.outputs)])
    named = {tensor.name.removesuffix(EQUALIZED): tensor for tensor in written}
    repeats = Counter(tensor.name for tensor in wanted)
    pairs = {t: named[t.name] for t in wanted if t.name in named and repeats[t.name] == 1}
    # A rewritten model has lost many names too, but its order says nothing of the original's.
    is_rewritten = len(other.ops) > 2 * len(reference.ops) and len(pairs) > len(reference.inputs)
    if 2 * len(pairs) <= len(wanted) and not is_rewritten:
        pairs = dict(zip(reference.inputs, other.inputs, strict=False))
        pairs |= _by_order(reference, other)
    return {t: pairs[t] for t in wanted if t in pairs and t.size and pairs[t].shape == t.shape}


def _by_order(reference: Graph, other: Graph) -> dict[Tensor, Tensor]:
    def layers(graph: Graph) -> list[Op]:
        return [op for op in graph.ops if op.outputs and op.kind not in ("QUANTIZE", "DEQUANTIZE")]

    ours, theirs = layers(reference), layers(other)
    keys = [[(op.type_name, op.output.shape) for op in ops] for ops in (ours, theirs)]
    blocks = SequenceMatcher(None, keys[0], keys[1]).get_matching_blocks()
    return {ours[a + i].output: theirs[b + i].output for a, b, n in blocks for i in range(n)}
