"""The Optimize stage, and the trail from the user's operators to what became of them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from neutronkit.compiler.options import Options
from neutronkit.errors import NeutronKitError
from neutronkit.graph import Graph, InvalidGraph, Links, Op, remove_dead_ops, verify
from neutronkit.optimizer import optimize
from neutronkit.optimizer.scope import close_batch, hidden
from neutronkit.targets.rules.run_time_shapes import fix_shapes


@dataclass(frozen=True)
class Prepared:
    graph: Graph
    heirs: dict[Op, list[Op]]
    """For each of the user's operators, those of `graph` that do its work."""


def prepare(source: Graph, name: str, options: Options) -> Prepared:
    """Optimize a copy of `source`, after giving each of its operators a name of its own."""
    _name_uniquely(source)
    graph = source.copy()
    twins = dict(zip(source.tensors(), graph.tensors(), strict=True))
    close_batch(graph)
    fix_shapes(graph)
    try:
        verify(graph, shapes=False)  # the true sizes may be beyond the limits
    except InvalidGraph as error:
        raise NeutronKitError(f"{name}: invalid TFLite model: {error}.") from error
    remove_dead_ops(graph)
    untouchable = [op for op in graph.ops if options.types.reason(op)]
    # NXP's compiler would get the file as it is, so its rules must see it so too.
    if options.sdk_version is None:
        with hidden(untouchable):
            optimize(graph, exact=True)

    named: dict[str, list[Op]] = defaultdict(list)
    for op in graph.ops:
        named[op.name].append(op)
    links = Links(graph)
    heirs = {
        op: named[op.name]
        or [heir for tensor in op.outputs if (heir := links.producer(twins[tensor]))]
        for op in source.ops
    }
    _adopt_orphans(source, heirs, set(untouchable))
    return Prepared(graph, heirs)


def _name_uniquely(graph: Graph) -> None:
    taken: set[str] = set()
    for index, op in enumerate(graph.ops):
        name = op.name
        while name in taken:
            name = f"{name} (operator {index})"
        op.source = name
        taken.add(name)


def _adopt_orphans(source: Graph, heirs: dict[Op, list[Op]], untouched: set[Op]) -> None:
    """An operator that was folded away goes with the one after it, or else the one before."""

    def adopter(neighbours: Iterable[Op | None]) -> list[Op]:
        candidates = (heir for other in neighbours if other for heir in heirs[other])
        return next(([heir] for heir in candidates if heir not in untouched), [])

    links = Links(source)
    for op in reversed(source.ops):
        heirs[op] = heirs[op] or adopter(user for t in op.outputs for user in links.users(t))
    for op in source.ops:
        heirs[op] = heirs[op] or adopter(map(links.producer, op.inputs))
