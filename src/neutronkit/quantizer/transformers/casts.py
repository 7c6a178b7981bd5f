"""Token ids and masks, kept on the CPU until they are looked up.

NXP's compiler takes CAST. One that stands between a model's input and an operator on the CPU would
be an NPU graph of its own, which costs a hand-over and saves nothing.
"""

from dataclasses import replace

import numpy as np

from neutronkit.graph import Graph, Op, Tensor
from neutronkit.quantizer.transformers.draft import Draft


def without_casts(graph: Graph) -> Graph:
    d = Draft(graph, {})
    wide: dict[Tensor, Tensor] = {}  # the int64 form of int32 indices
    for op in graph.ops:
        d.source, x = op.name, op.input(0)
        if op.kind == "CAST" and x.dtype.kind == "i" and op.output.dtype == bool:
            d.write(d.op("NOT_EQUAL", [x, d.constant(0, x.dtype)]), op.output)
        elif op.kind == "GATHER" and op.inputs[1] in wide:
            d.append(replace(op, inputs=[x, wide[op.inputs[1]]]))
        else:
            d.append(op)
            if _narrows(op):
                wide[op.output] = x
            elif op.kind == "FLOOR_MOD" and x in wide and op.inputs[1].is_constant:
                wide[op.output] = d.like(op, [wide[x], d.constant(op.inputs[1].value, np.int64)])
    return d.done()


def _narrows(op: Op) -> bool:
    return op.kind == "CAST" and (op.inputs[0].dtype, op.output.dtype) == (np.int64, np.int32)
