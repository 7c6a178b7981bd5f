"""Indices and coordinates that a model holds in float.

One step of an INT8 tensor may be many pixels, and an index that is rounded to 2.98 becomes 2.
"""

import numpy as np

from neutronkit.graph import Graph, Links, Op, Tensor, kinds
from neutronkit.graph.ops import Role, Trait, definition, operands
from neutronkit.quantizer.calibrate.ranges import ZERO, Ranges
from neutronkit.quantizer.calibrate.saturation import selects
from neutronkit.quantizer.float_model import computed, computes_in_float
from neutronkit.quantizer.patterns.tolerance import (
    LAYERS,
    PIXEL_TOLERANCE,
    ROUNDING,
    Need,
    keep_upstream,
)
from neutronkit.quantizer.patterns.unrounded import Unrounded

_INDEX = "it computes with an index, which must stay exact"
_COORDINATE = "it computes an index or a coordinate, for which 8 bits are too coarse"
_PHASE = "it computes an angle, for which 8 bits are too coarse"
_MOST_TURNS = 10  # a learned feature with fewer is an activation's input, and no phase
_MOST_GROWTH = 64  # an index that is broadcast further has become a feature map


def keep_indices(graph: Graph, ranges: Ranges, levels: int) -> Unrounded:
    links, exact = Links(graph), _discrete(graph, ranges)
    found, needs = _found_positions(graph), dict[Tensor, Need]()
    for op in graph.ops:
        if reason := _why_precise(op, links, ranges, exact):
            needs |= dict.fromkeys(computed(op.inputs), Need(PIXEL_TOLERANCE, reason))
            found.keep(op, reason)
    found |= keep_upstream(graph, ranges, levels, needs, exact)
    for op in graph.ops:  # such as the distance from the pixel before, and a test for the border
        sources = computed(op.inputs)
        is_close = op.kind in ("SUB", *kinds.COMPARISONS) and any(
            x in found.tensors for x in sources
        )
        if is_close and all(x in found.tensors or x in needs or x in exact for x in sources):
            found.keep(op, _COORDINATE)
    return found


def _why_precise(op: Op, links: Links, ranges: Ranges, exact: set[Tensor]) -> str | None:
    """Why an operator needs its inputs to a fraction of 1, if it does."""
    sources = computed(op.inputs)
    width = max((ranges.get(x, ZERO).width for x in sources), default=0.0)
    if not sources:
        return None
    if op.kind == "CAST" and op.output.dtype in (np.int32, np.int64):
        return _COORDINATE if sources[0] in exact or links.users(op.output) else None
    if op.kind in ("FLOOR_DIV", "FLOOR_MOD"):
        return _COORDINATE
    if op.kind in ROUNDING:
        takes_fraction = any(
            set(user.inputs) == {*sources, op.output} for user in links.users(op.output)
        )
        return _COORDINATE if takes_fraction else None
    if op.kind in kinds.COMPARISONS:
        return _INDEX if exact.issuperset(sources) and width > 2 and width != 255 else None
    return _PHASE if op.kind in ("SIN", "COS") and width > 2 * np.pi * _MOST_TURNS else None


def _discrete(graph: Graph, ranges: Ranges) -> set[Tensor]:
    """Whole numbers, and whatever is computed from those alone without a layer."""
    found = {t for t in computed(graph.inputs) if all(end % 1 == 0 for end in ranges.get(t, ZERO))}
    for op in graph.ops:
        if op.kind in ROUNDING or (op.kind not in LAYERS and found.issuperset(computed(op.inputs))):
            found.update(computed(op.outputs))
    return found


def _found_positions(graph: Graph) -> Unrounded:
    """The arithmetic that turns the result of an ARG_MAX or a top-k into the model's outputs."""
    positions: set[Tensor] = set()
    for op in graph.ops:
        if Trait.FINDS_INDEX in definition(op.kind).traits or op.kind in ("TOPK_V2", "WHERE"):
            positions.add(op.outputs[-1])
        elif _passes_position(op, positions):
            positions.update(tensor for tensor in op.outputs if tensor.dtype != bool)
    found, wanted = Unrounded(), positions.intersection(graph.outputs)
    for op in reversed(graph.ops):
        if not wanted.isdisjoint(op.outputs) and not positions.isdisjoint(op.inputs):
            wanted |= positions.intersection(op.inputs)
            if computes_in_float(op):
                found.keep(op, _INDEX)
    found.tensors = {tensor: _INDEX for tensor in computed(graph.tensors()) if tensor in wanted}
    return found


def _passes_position(op: Op, positions: set[Tensor]) -> bool:
    sources = [x for x in op.inputs if x in positions]
    if not sources or not op.outputs:
        return False
    if sources == [operands.operand(op, Role.INDICES)]:
        table = operands.data(op)  # of coordinates, and not of features
        return table.is_constant and table.is_float and not (table.value % 0.5).any()
    is_elementwise = op.kind in (*kinds.UNARY, *kinds.BINARY, "CAST") or selects(op)
    return is_elementwise and op.output.size <= _MOST_GROWTH * max(x.size for x in sources)
