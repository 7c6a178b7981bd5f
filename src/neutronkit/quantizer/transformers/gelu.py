"""GELU, spelled with operators that NXP's compiler maps: x * sigmoid(b * x * (x * x + c))."""

import math
from collections.abc import Mapping

import numpy as np

from neutronkit.graph import Graph, Op, Tensor
from neutronkit.quantizer.calibrate.ranges import Range
from neutronkit.quantizer.transformers.draft import Draft, Pin, resolve

# b and c. The tanh form is exactly this formula. The other pair is within 0.0003 of the erf form.
_TANH_FORM = (2 * math.sqrt(2 / math.pi) * 0.044715, 1 / 0.044715)
_ERF_FORM = (0.069425, 23.0501)
_SATURATION = 3.0  # beyond this the gate is 0 or 1 in 8 bits
_MAX_LOGIT = 6.5


def is_gelu(op: Op) -> bool:
    return op.kind == "GELU" and op.output.dtype == np.float32


def spell_gelu(graph: Graph, pins: dict[Tensor, Pin]) -> Graph:
    d = Draft(graph, pins)
    for op in graph.ops:
        if is_gelu(op):
            d.source = op.name
            d.write(_gelu(d, op), op.output)
            if op.output not in pins:
                d.unclipped(op.output)  # its small negative values are most of them
        else:
            d.append(op)
    return d.done()


def _gelu(d: Draft, op: Op) -> Tensor:
    x = op.inputs[0]
    b, c = _TANH_FORM if op.options["approximate"] else _ERF_FORM
    if d.links.only_user(x) and d.links.producer(x):
        earlier = d.pins.get(x)

        def visible(seen: Mapping[Tensor, Range]) -> Range:
            span = seen[x] if earlier is None else resolve(earlier, seen)
            return span.within(Range(-_SATURATION - 0.2, math.inf))

        d.pinned(x, visible)
    square = d.pinned(d.apply("MUL", x, x), Range(0.0, _SATURATION**2))
    slope = d.pinned(d.apply("ADD", square, c), Range(0.0, _SATURATION**2 + c))
    cubic = d.pinned(d.apply("MUL", x, slope), Range(-_MAX_LOGIT / b, _MAX_LOGIT / b))
    logit = d.pinned(d.apply("MUL", cubic, b), Range(-_MAX_LOGIT, _MAX_LOGIT))
    return d.apply("MUL", x, d.pinned(d.apply("LOGISTIC", logit), Range(0.0, 1.0)))
