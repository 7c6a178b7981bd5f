"""Giving every step of a quantized recurrent layer the same scales, so that it can be a loop."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from neutronkit.graph import (
    ABSENT,
    Editor,
    Graph,
    Model,
    Op,
    Quant,
    Replacement,
    Skip,
    Tensor,
    kinds,
    rewrite,
    rewrites,
)
from neutronkit.graph.ops import Role, definition, operands
from neutronkit.graph.states import states_of
from neutronkit.optimizer.loops.rolling import roll_loops
from neutronkit.optimizer.loops.steps import Steps, find_steps
from neutronkit.optimizer.matching import same_encoding


def with_shared_step_scales(model: Model) -> Model:
    """Each tensor of a step gets the widest range of any step, which changes the results."""
    if not any(find_steps(model.main)):
        return model
    shared = model.copy()
    graph = shared.main
    loops = list(find_steps(graph))
    states = [(graph.inputs[i], graph.outputs[o]) for i, o in states_of(model)]
    fixed = {op.output for op in graph.ops if (q := definition(op.kind).quantization) and q.fixed}
    changed: set[Tensor] = set()
    for group in _groups(graph, loops, states):
        is_int8 = all(tensor.dtype == np.int8 and tensor.quant for tensor in group)
        if is_int8 and len({tensor.quant for tensor in group}) > 1 and fixed.isdisjoint(group):
            _set_scale(group, _widest(group))
            changed.update(group)
    twins = {op: same for steps in loops for same in zip(*steps, strict=True) for op in same}
    for op in graph.ops:
        layers = twins.get(op, (op,))
        is_first_layer = op.kind in kinds.WEIGHTED and op is layers[0]
        if is_first_layer and (op in twins or operands.data(op) in changed):
            _share_bias(layers)
    rewrite(graph, [_drop_idle_quantize], shapes=False)
    return shared if roll_loops(shared.copy()) else model


@rewrites("QUANTIZE")
def _drop_idle_quantize(editor: Editor, op: Op) -> Replacement:
    return op.inputs[0] if same_encoding(op.inputs[0], op.output) else Skip("it changes the scale")


def _groups(
    graph: Graph, loops: list[Steps], states: list[tuple[Tensor, Tensor]]
) -> list[list[Tensor]]:
    """Tensors that need one scale: across the steps, and across operators that only copy."""
    links: list[Sequence[Tensor]] = [*states]
    for same in (same for steps in loops for same in zip(*steps, strict=True)):
        links += zip(*(op.outputs for op in same), strict=True)
    in_steps = {tensor for tensors in links for tensor in tensors}
    joined = {x for op in graph.ops if op.kind in ("CONCATENATION", "PACK") for x in op.inputs}
    for op in graph.ops:
        if op.kind == "QUANTIZE" and op.inputs[0] in in_steps and op.output in joined:
            links.append([op.inputs[0], op.output])
        elif (rule := definition(op.kind).quantization) and rule.shares_scale and op.output.quant:
            links.append([t for t in (*op.inputs, *op.outputs) if t.quant == op.output.quant])
    group_of: dict[Tensor, list[Tensor]] = {}
    for tensors in links:
        groups = {id(g): g for g in (group_of.setdefault(t, [t]) for t in tensors)}
        largest, *others = sorted(groups.values(), key=len, reverse=True)
        for other in others:
            largest += other
            group_of |= dict.fromkeys(other, largest)
    return list({id(group): group for group in group_of.values()}.values())


def _widest(group: list[Tensor]) -> Quant:
    spans = np.array([tensor.quant.span(tensor.dtype) for tensor in group if tensor.quant])
    low, high = spans.min(), spans.max()
    scale = (high - low) / 255
    return Quant.of(scale, round(-128 - low / scale))


def _set_scale(group: list[Tensor], quant: Quant) -> None:
    for tensor in group:
        if tensor.data is not None and tensor.quant:
            tensor.data = quant.quantize(tensor.quant.dequantize(tensor.data), tensor.dtype)
        tensor.quant = quant


def _share_bias(layers: Sequence[Op]) -> None:
    """A bias is stored in units of the input's scale. Each step may have corrected its own."""
    biases = [operands.bias(op) for op in layers]
    x, weights = operands.data(layers[0]).quant, operands.weights(layers[0]).quant
    if biases[0] is ABSENT or not (x and weights and biases[0].quant):
        return
    real = np.mean([bias.quant.dequantize(bias.value) for bias in biases if bias.quant], axis=0)
    quant = Quant.of(np.multiply(weights.scales, x.scale))
    shared = replace(biases[0], quant=quant, data=quant.quantize(real, biases[0].dtype))
    for op in layers:
        op.inputs[operands.position(op, Role.BIAS)] = shared
