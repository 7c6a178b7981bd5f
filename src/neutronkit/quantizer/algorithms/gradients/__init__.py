"""Back-propagation through a float graph, to learn how much an error in each tensor matters.

Nothing is trained with these gradients, so an approximate rule will do for a rare operator.
"""

import math
from collections.abc import Iterator

import numpy as np

from neutronkit.evaluation.sqnr import energy
from neutronkit.graph import Array, Graph, Op, Tensor
from neutronkit.graph.ops import operands
from neutronkit.quantizer.algorithms.gradients.rules import RULES, rejoined, unclamped
from neutronkit.quantizer.calibrate.saturation import CLAMPS
from neutronkit.quantizer.calibrate.scan import Values
from neutronkit.quantizer.float_model import computed


def backward(
    graph: Graph, values: Values, seeds: dict[Tensor, Array], rng: np.random.Generator
) -> Iterator[tuple[Tensor, Array]]:
    """Each operator's outputs with their gradients, last first. `seeds` has the model outputs'."""
    gradients = dict(seeds)
    for op in reversed(graph.ops):
        found = {tensor: gradients.pop(tensor) for tensor in op.outputs if tensor in gradients}
        yield from found.items()
        sources = [t for t in computed(op.inputs) if t in values and t not in graph.inputs]
        if not sources:
            continue
        with np.errstate(all="ignore"):
            for tensor, gradient in _of_inputs(op, sources, values, found, rng):
                earlier = gradients.get(tensor)
                gradients[tensor] = gradient if earlier is None else earlier + gradient


def _of_inputs(
    op: Op, sources: list[Tensor], values: Values, found: Values, rng: np.random.Generator
) -> Iterator[tuple[Tensor, Array]]:
    if not found:
        return
    tensors = [t for t in (*op.inputs, *op.outputs) if not t.is_constant]
    as_declared = all(t in values and values[t].shape == t.shape for t in tensors)
    if as_declared and op.kind in ("SPLIT", "SPLIT_V", "UNPACK"):
        parts = [found.get(t, np.zeros(t.shape, np.float32)) for t in op.outputs]
        yield sources[0], rejoined(op, sources[0], parts)
    elif as_declared and _has_rule(op):
        gradient = found[op.output]
        if op.activation != "NONE":
            gradient = gradient * unclamped(op.activation, values[op.output])
        for at, tensor in enumerate(op.inputs):
            if tensor in sources:
                yield tensor, RULES[op.kind](op, at, values, gradient)
    else:
        # Suppose that a relative error in an input gives the same relative error in the outputs.
        effect = sum(_mean_square(g) * _mean_square(values[t]) * g.size for t, g in found.items())
        for tensor in sources:
            value = values[tensor]
            size = math.sqrt(effect / (_mean_square(value) * value.size or math.inf))
            yield tensor, size * rng.standard_normal(value.shape, np.float32)


def _has_rule(op: Op) -> bool:
    known = op.kind in RULES and op.activation in ("NONE", *CLAMPS)
    if op.kind == "GATHER":
        return known and not op.options.get("batch_dims")
    return known and all(tensor.is_constant for tensor in operands.parameters(op))


def _mean_square(values: Array) -> float:
    return energy(np.nan_to_num(values, posinf=0, neginf=0)) / (values.size or 1)
