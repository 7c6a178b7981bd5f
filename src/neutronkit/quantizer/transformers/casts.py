"""Token ids and masks, kept on the CPU until they are looked up.

NXP's compiler takes CAST. One that stands between a model's input and an operator on the CPU would
be an NPU graph of its own, which costs a hand-over and saves nothing.
"""

from dataclasses import replace

import numpy as np

from neutronkit.graph import Graph, Tensor
from neutronkit.quantizer.transformers.draft import Draft

_ARITHMETIC = ("ADD", "SUB", "FLOOR_MOD")


def without_casts(graph: Graph) -> Graph:
    """Indices stay in the integer type that they had. GATHER takes either."""
    d = Draft(graph, {})
    uncast: dict[Tensor, Tensor] = {}
    for op in graph.ops:
        d.source, x, other = op.name, op.input(0), op.input(1)
        if op.kind == "CAST" and _is_index(x) and op.output.dtype == bool:
            d.write(d.op("NOT_EQUAL", [x, d.constant(0, x.dtype)]), op.output)
        elif op.kind == "GATHER" and other in uncast:
            d.append(replace(op, inputs=[x, uncast[other]]))
        else:
            d.append(op)
            if op.kind == "CAST" and _is_index(x) and _is_index(op.output):
                uncast[op.output] = uncast.get(x, x)
            elif op.kind in _ARITHMETIC and x in uncast and other.is_constant:
                constant = d.constant(other.value, uncast[x].dtype)
                uncast[op.output] = d.like(op, [uncast[x], constant])
    return d.done()


def _is_index(tensor: Tensor) -> bool:
    return tensor.dtype in (np.int32, np.int64)
