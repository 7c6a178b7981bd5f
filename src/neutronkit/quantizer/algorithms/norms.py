"""Letting equalization reach the inputs of layer normalizations that stay float.

A transformer's outliers sit in a few channels of exactly those tensors. A normalization cannot
take scaled channels, but one more float MUL ahead of it can scale them back.
"""

from dataclasses import replace

from neutronkit.graph import Builder, Graph, Op, Tensor
from neutronkit.quantizer.algorithms.equalize import equalize
from neutronkit.quantizer.algorithms.statistics import Statistics
from neutronkit.quantizer.options import FLOAT
from neutronkit.quantizer.patterns.norms import find_layer_norms
from neutronkit.quantizer.plan import Plan
from neutronkit.quantizer.precision import Override

_UNDOING = Override(FLOAT, "it undoes equalization ahead of a float layer normalization")


def equalize_up_to_norms(plan: Plan, statistics: Statistics) -> Plan:
    channels = statistics.noise
    readers = {
        op: norm.input
        for norm in find_layer_norms(plan.graph)
        if norm.input in channels and all(plan.precision(op) == FLOAT for op in norm.ops)
        for op in norm.ops
    }
    while True:
        graph, copies = _with_copies(plan.graph, readers)
        wider = replace(
            plan,
            graph=graph,
            observed=plan.observed | {copy: plan.observed[x] for x, copy in copies.items()},
            overrides=plan.overrides | dict.fromkeys(copies.values(), _UNDOING),
        )
        with_copies = channels | {copy: channels[x].unrounded() for x, copy in copies.items()}
        result = equalize(wider, replace(statistics, noise=with_copies))
        if result.gains.keys() >= copies.keys():
            return result if result.gains else plan
        readers = {op: x for op, x in readers.items() if x in result.gains}


def _with_copies(graph: Graph, readers: dict[Op, Tensor]) -> tuple[Graph, dict[Tensor, Tensor]]:
    """The graph in which these operators read their tensor through a multiplication by 1."""
    b, copies = Builder(), dict[Tensor, Tensor]()
    for op in graph.ops:
        x = readers.get(op)
        if x is None or x not in op.inputs:
            b.append(op)
            continue
        if x not in copies:
            b.source = x.name
            copies[x] = b.op("MUL", [x, b.constant(1.0)], name=f"{x.name}/restored")
        b.append(replace(op, inputs=[copies[x] if t is x else t for t in op.inputs]))
    return replace(graph, ops=b.graph.ops), copies
