"""Letting equalization pass through SiLU and HARD_SWISH.

Both are x times a gate, and only the gate needs x at its true size. So one more small layer can
scale the channels back for the gate alone, while x and the product keep their gains.
"""

from dataclasses import dataclass, replace

import numpy as np

from neutronkit.graph import Builder, Graph, Links, Op, Tensor
from neutronkit.quantizer.calibrate.ranges import Range
from neutronkit.quantizer.calibrate.saturation import silu_gate
from neutronkit.quantizer.emit.weights import has_weights
from neutronkit.quantizer.options import FLOAT
from neutronkit.quantizer.plan import Plan


@dataclass(frozen=True, eq=False)
class Gated:
    """An activation that follows a layer with weights."""

    input: Tensor
    product: Op
    """The MUL of a SiLU, or the HARD_SWISH."""
    logistic: Op | None


def find_gated(plan: Plan) -> list[Gated]:
    if not plan.options.scheme.per_channel or plan.options.scheme.variable_type.itemsize > 1:
        return []  # one scale could not undo the gains exactly, and 16 bits have no need of them
    links, found = Links(plan.graph), []
    for op in plan.graph.ops:
        logistic = silu_gate(op, links)
        if op.kind != "HARD_SWISH" and not logistic:
            continue
        x, parts = (logistic or op).inputs[0], {op, logistic or op}
        layer = links.producer(x)
        if layer is None or not has_weights(layer) or layer.activation != "NONE":
            continue
        alone = set(links.users(x)) == parts and not links.is_output(x)
        quantized = all(plan.precision(part) != FLOAT for part in (layer, *parts))
        if alone and quantized and x.rank == 4 and x.shape[0] == 1:
            found.append(Gated(x, op, logistic))
    return found


def without_gates(graph: Graph, gated: list[Gated]) -> Graph:
    """The graph as equalization may see it, with a RELU standing for each of these activations."""
    relus = {each.product: Op("RELU", [each.input], each.product.outputs) for each in gated}
    logistics = {each.logistic for each in gated}
    return replace(graph, ops=[relus.get(op, op) for op in graph.ops if op not in logistics])


def with_split_gates(plan: Plan, gated: list[Gated]) -> Plan:
    """Give each activation a gate that undoes its input's gains."""
    observed, replaced = dict(plan.observed), dict[Tensor, list[Op]]()
    for each in gated:
        b, x = Builder(), each.input
        b.source = each.product.name
        weights = b.constant((1 / plan.gains[x]).reshape(1, 1, 1, -1).astype(np.float32))
        bias = b.constant(np.full(x.shape[-1], 0 if each.logistic else 3, np.float32))
        restored = b.op(
            "DEPTHWISE_CONV_2D",
            [x, weights, bias],
            name=f"{x.name}/gate",
            padding="VALID",
            depth_multiplier=1,
            fused_activation_function="NONE" if each.logistic else "RELU6",
        )
        if each.logistic:
            observed[restored] = Range(-6.5, 6.5)
            replaced[each.logistic.output] = [
                *b.graph.ops,
                replace(each.logistic, inputs=[restored]),
            ]
        else:
            # The gate is 6 times too large, so x was made that much smaller than the product.
            observed[restored] = Range(0.0, 6.0)
            b.op("MUL", [x, restored])
            b.graph.ops[-1].outputs = each.product.outputs
            replaced[each.product.output] = b.graph.ops
    ops = [new for op in plan.graph.ops for new in (op.outputs and replaced.get(op.output)) or [op]]
    return replace(plan, graph=replace(plan.graph, ops=ops), observed=observed)
