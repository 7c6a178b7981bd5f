"""Choosing the axis order of whole regions, so that the transposes around them cancel.

A region is a connected set of operators that work in any axis order. Exporters that think in NCHW
leave such regions between their convolutions, with a TRANSPOSE on every edge.
"""

from collections import defaultdict
from dataclasses import dataclass

from neutronkit.graph import (
    Editor,
    Graph,
    Links,
    Op,
    Replacement,
    Rule,
    Skip,
    Tensor,
    inverse,
    rewrite,
)
from neutronkit.graph.ops.operands import data_inputs
from neutronkit.optimizer.axes import LAST_AXES, rank_of, restate, working_axes
from neutronkit.optimizer.matching import like, order_of, padded_shape, reshaped
from neutronkit.optimizer.moves import chains_to, shuffle_of
from neutronkit.optimizer.shuffle import Shuffle

Order = tuple[int, ...]


@dataclass(frozen=True)
class _Region:
    ops: set[Op]
    rank: int
    inputs: list[Tensor]
    outputs: list[Tensor]


def choose_layouts(graph: Graph, exact: bool) -> int:
    """Reorder each region for which that saves transposes, and return how many there were.

    This adds transposes on the regions' edges, for the rules about moves to cancel.
    """
    if not any(op.kind == "TRANSPOSE" for op in graph.ops):
        return 0
    links = Links(graph)
    orders: dict[Op, Order] = {}
    count = 0
    for region in _regions(graph, links, exact):
        savings = {order: _saving(links, region, order) for order in _candidates(links, region)}
        if savings and max(savings.values()) > 0:
            orders |= dict.fromkeys(region.ops, max(savings, key=savings.__getitem__))
            count += 1

    def reorder(editor: Editor, op: Op) -> Replacement:
        if op not in orders:
            return Skip("its order stays")
        order = orders[op]
        data = [_transposed(editor, tensor, order) for tensor in data_inputs(op)]
        return [editor.transpose(y, inverse(order)) for y in restate(editor, op, data, order)]

    if orders:
        rewrite(graph, [Rule("reorder", (), reorder)], shapes=False)
    return count


def _transposed(editor: Editor, x: Tensor, order: Order) -> Tensor:
    shape = padded_shape(x, len(order))
    if x.data is None:
        return editor.transpose(reshaped(editor, x, shape), order)
    return like(editor, x, x.data.reshape(shape).transpose(order))


def _is_order_free(op: Op, exact: bool) -> bool:
    if op.kind in LAST_AXES or working_axes(op, exact) is None:
        return False
    return all(output.rank == rank_of(op) > 1 for output in op.outputs)


def _regions(graph: Graph, links: Links, exact: bool) -> list[_Region]:
    free = [op for op in graph.ops if _is_order_free(op, exact)]
    touching: dict[Tensor, list[Op]] = defaultdict(list)
    for op in free:
        for tensor in (*data_inputs(op), *op.outputs):
            if not tensor.is_constant and tensor.rank == op.output.rank:
                touching[tensor].append(op)
    regions, seen = [], set()
    for first in free:
        if first in seen:
            continue
        members = [first]
        seen.add(first)
        for op in members:  # grows as we go
            for tensor in (*data_inputs(op), *op.outputs):
                neighbours = touching.pop(tensor, []) if tensor.rank == op.output.rank else []
                members += [other for other in dict.fromkeys(neighbours) if other not in seen]
                seen.update(neighbours)
        regions.append(_region(links, members))
    return regions


def _region(links: Links, members: list[Op]) -> _Region:
    ops = set(members)
    read = dict.fromkeys(x for op in members for x in data_inputs(op) if not x.is_constant)
    written = [y for op in members for y in op.outputs]
    return _Region(
        ops,
        members[0].output.rank,
        [x for x in read if links.producer(x) not in ops],
        [y for y in written if links.is_output(y) or not ops.issuperset(links.users(y))],
    )


def _candidates(links: Links, region: _Region) -> list[Order]:
    """The orders that would cancel a TRANSPOSE on the region's edge."""
    before = [op for x in region.inputs if (op := links.made_by(x, "TRANSPOSE"))]
    after = [op for y in region.outputs for op in links.users(y) if op.kind == "TRANSPOSE"]
    orders = [*(inverse(order_of(op)) for op in before), *map(order_of, after)]
    return list(dict.fromkeys(tuple(order) for order in orders if len(order) == region.rank))


def _saving(links: Links, region: _Region, order: Order) -> int:
    return sum(_saving_before(links, region, x, order) for x in region.inputs) + sum(
        _saving_after(links, region, y, order) for y in region.outputs
    )


def _saving_before(links: Links, region: _Region, x: Tensor, order: Order) -> int:
    added = Shuffle.of(padded_shape(x, region.rank), order)
    if not added.moves_data:
        return 0
    only_here = not links.is_output(x) and region.ops.issuperset(links.users(x))
    best = -1
    for chain in chains_to(links, x):
        if (both := chain.shuffle.then(added)) is not None:
            removed = sum(step.kind == "TRANSPOSE" for step in chain.private) if only_here else 0
            best = max(best, removed - both.moves_data)
    return best


def _saving_after(links: Links, region: _Region, y: Tensor, order: Order) -> int:
    added = Shuffle.of(y.shape, order).inverse()
    if not added.moves_data:
        return 0
    cancelled, still_needed = 0, links.is_output(y)
    for user in links.users(y):
        if user.kind == "TRANSPOSE" and (both := added.then(shuffle_of(user))) is not None:
            cancelled += not both.moves_data
        elif user not in region.ops:
            still_needed = True
    return cancelled - still_needed
