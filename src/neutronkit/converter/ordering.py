"""Which nodes a model's outputs need, and in what order."""

import heapq
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter

import onnx

from neutronkit.converter.node import Node
from neutronkit.errors import NeutronKitError


def bodies(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    return (attribute.g for attribute in node.attribute if attribute.HasField("g"))


def with_inner_nodes(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    """The nodes, and those in their bodies at any depth."""
    pending = list(nodes)
    while pending:
        yield (node := pending.pop())
        pending += (child for body in bodies(node) for child in body.node)


def reads(node: onnx.NodeProto) -> list[str]:
    """The node's inputs, and the outer values that its bodies use."""
    names, inner, pending = list(node.input), {""}, list(bodies(node))
    while pending:
        body = pending.pop()
        inner.update([info.name for info in body.input], [t.name for t in body.initializer])
        names += (info.name for info in body.output)
        for child in body.node:
            names += child.input
            inner.update(child.output)
            pending += bodies(child)
    inner.difference_update(filter(None, node.input))
    return [name for name in names if name not in inner]


def needed_nodes(
    nodes: Sequence[onnx.NodeProto], given: Collection[str], outputs: Sequence[str]
) -> list[onnx.NodeProto]:
    """The nodes between `given` and `outputs`, in the file's order as far as that can run."""
    writers = _writers(nodes)
    waits_for: dict[int, set[int]] = {}
    pending: list[tuple[str, int | None]] = [(name, None) for name in outputs]
    while pending:
        name, reader = pending.pop()
        if name in given:
            continue
        if name not in writers:
            who = "the model's outputs list" if reader is None else f"{_spell(nodes[reader])} reads"
            raise NeutronKitError(f"{who} {name!r}, which nothing writes. Export the model again.")
        writer = writers[name]
        if reader is not None:
            waits_for[reader].add(writer)
        if writer not in waits_for:
            waits_for[writer] = set()
            pending += ((read, writer) for read in reads(nodes[writer]))
    return [nodes[index] for index in _sorted(waits_for, nodes)]


def _writers(nodes: Sequence[onnx.NodeProto]) -> dict[str, int]:
    writers: dict[str, int] = {}
    for index, node in enumerate(nodes):
        for name in filter(None, node.output):
            if writers.setdefault(name, index) != index:
                raise NeutronKitError(
                    f"{_spell(nodes[writers[name]])} and {_spell(node)} both write {name!r}. "
                    "Export the model again."
                )
    return writers


def _sorted(waits_for: dict[int, set[int]], nodes: Sequence[onnx.NodeProto]) -> list[int]:
    readers = defaultdict(list)
    for reader, writers in waits_for.items():
        for writer in writers:
            readers[writer].append(reader)
    ready, order = sorted(index for index, writers in waits_for.items() if not writers), []
    while ready:
        order.append(done := heapq.heappop(ready))
        for reader in readers[done]:
            waits_for[reader].remove(done)
            if not waits_for[reader]:
                heapq.heappush(ready, reader)
    if len(order) < len(waits_for):
        index, seen = min(index for index, writers in waits_for.items() if writers), set()
        while index not in seen:
            seen.add(index)
            index = min(waits_for[index])
        raise NeutronKitError(
            f"the graph has a cycle: {_spell(nodes[index])} depends on its own result. "
            "Export the model again, with any state as an input and an output."
        )
    return order


def _spell(node: onnx.NodeProto) -> str:
    return str(Node(node, {}))


def with_kinds_together(
    nodes: Sequence[onnx.NodeProto], kinds: Collection[str]
) -> Iterator[list[onnx.NodeProto]]:
    """Sorted nodes one by one, but those of these kinds in groups that are mutually independent."""
    depths: dict[str, int] = {}  # how many such nodes a value has come through
    ranked = []
    for node in nodes:
        is_wanted = node.op_type in kinds and not node.domain
        depth = max((depths.get(name, 0) for name in reads(node)), default=0)
        depths |= dict.fromkeys(filter(None, node.output), depth + is_wanted)
        ranked.append(((depth, is_wanted), node))
    for (_, is_wanted), alike in groupby(sorted(ranked, key=itemgetter(0)), itemgetter(0)):
        group = [node for _, node in alike]
        yield from [group] if is_wanted else ([node] for node in group)
