"""The Optimize stage, and the map from the user's operators to those that replace them."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from neutronkit.compiler.options import CompileOptions
from neutronkit.errors import NeutronKitError
from neutronkit.graph import Graph, InvalidGraph, Links, Op, remove_dead_ops, verify
from neutronkit.optimizer import optimize
from neutronkit.optimizer.scope import close_batch, hidden
from neutronkit.targets.rules.run_time_shapes import fix_shapes


class Prepared(NamedTuple):
    graph: Graph
    replacements: dict[Op, list[Op]]
    """For each of the user's operators, those of `graph` that do its work."""


def prepare(source: Graph, name: str, options: CompileOptions) -> Prepared:
    """Optimize a copy of `source`, after giving each of its operators a name of its own."""
    _name_uniquely(source)
    graph = source.copy()
    copies = dict(zip(source.tensors(), graph.tensors(), strict=True))
    close_batch(graph)
    fix_shapes(graph)
    try:
        verify(graph, shapes=False)  # the true sizes may be beyond the limits
    except InvalidGraph as error:
        raise NeutronKitError(f"{name}: invalid TFLite model: {error}.") from error
    remove_dead_ops(graph)
    excluded = [op for op in graph.ops if options.types.reason(op)]
    # NXP's compiler would get the file as it is, so its rules must see it so too.
    if options.sdk_version is None:
        with hidden(excluded):
            optimize(graph, exact=True)

    named: dict[str, list[Op]] = defaultdict(list)
    for op in graph.ops:
        named[op.name].append(op)
    links = Links(graph)
    replacements = {
        op: named[op.name]
        or [replacement for tensor in op.outputs if (replacement := links.producer(copies[tensor]))]
        for op in source.ops
    }
    _attribute_folded_ops(source, replacements, set(excluded))
    return Prepared(graph, replacements)


def _name_uniquely(graph: Graph) -> None:
    taken: set[str] = set()
    for index, op in enumerate(graph.ops):
        name = op.name
        while name in taken:
            name = f"{name} (operator {index})"
        op.source = name
        taken.add(name)


def _attribute_folded_ops(
    source: Graph, replacements: dict[Op, list[Op]], excluded: set[Op]
) -> None:
    """Count an operator that was folded away with the one after it, or else the one before."""

    def nearest_replacement(neighbours: Iterable[Op | None]) -> list[Op]:
        candidates = (
            replacement for other in neighbours if other for replacement in replacements[other]
        )
        return next(
            ([replacement] for replacement in candidates if replacement not in excluded), []
        )

    links = Links(source)
    for op in reversed(source.ops):
        replacements[op] = replacements[op] or nearest_replacement(
            user for t in op.outputs for user in links.users(t)
        )
    for op in source.ops:
        replacements[op] = replacements[op] or nearest_replacement(map(links.producer, op.inputs))
