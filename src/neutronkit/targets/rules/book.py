"""Applying a set of rules to a graph."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial

from neutronkit.graph import Graph, Op, shape_problem
from neutronkit.targets.rules import exactness, loading, npu
from neutronkit.targets.rules.float_parts import with_fixes_for_float_parts
from neutronkit.targets.rules.islands import table_islands
from neutronkit.targets.rules.rule import Reason, Rule
from neutronkit.targets.rules.run_time_shapes import run_time_shaped
from neutronkit.targets.target import Target

Refusals = dict[Op, list[Reason]]


@dataclass(frozen=True)
class RuleBook:
    kinds: frozenset[str]
    """The operator types that can map."""
    rules: tuple[Rule, ...]
    find_islands: Callable[[Graph], list[list[Op]]] = table_islands
    """The runs of float operators that map as a table."""
    check_groups: Callable[[Graph, Refusals], Refusals] = lambda _graph, _refused: {}
    """The further operators that stay on the CPU because of their neighbours."""
    _by_kind: dict[str, list[Rule]] = field(default_factory=dict, init=False, compare=False)

    def check(self, graph: Graph) -> Refusals:
        """The operators that must run on the CPU, each with every reason for that."""
        tabulated = {op for island in self.find_islands(graph) for op in island}
        shapeless = run_time_shaped(graph)
        refused = {}
        for op in graph.ops:
            unknown = [tensor for tensor in (*op.inputs, *op.outputs) if tensor in shapeless]
            if unknown and (op.kind in npu.KINDS or op in tabulated):
                found = shape_problem(op) or f"{unknown[0].name!r} sized at run time"
                refused[op] = [npu.STATIC_SHAPES.broken_by(found)]
            elif op not in tabulated and (reasons := self.reasons(op)):
                refused[op] = reasons
        refused |= self.check_groups(graph, refused)
        in_order = {op: refused[op] for op in graph.ops if op in refused}
        return with_fixes_for_float_parts(graph, in_order)

    def texts(self, kind: str) -> list[str]:
        return [str(rule) for rule in self.rules if rule.covers(kind)]

    def reasons(self, op: Op) -> list[Reason]:
        """The rules that one operator breaks, whatever is around it."""
        if op.kind not in self._by_kind:
            self._by_kind[op.kind] = [rule for rule in self.rules if rule.covers(op.kind)]
        return _broken(self._by_kind[op.kind], op)


def rule_book(target: Target | None = None, sdk_version: str | None = None) -> RuleBook:
    """Our rules, which hold on every target, or NXP's for a target and a version of its SDK."""
    ours = (npu.STATIC_SHAPES, *npu.RULES, *exactness.RULES)
    if sdk_version is None or target is None:
        return RuleBook(npu.KINDS, ours)
    from neutronkit.targets.rules import vendor
    from neutronkit.targets.sdk import Sdk

    sdk = Sdk.parse(sdk_version)
    return RuleBook(
        npu.KINDS & vendor.mapped_kinds(sdk.release, target),
        # Ours are wider than NXP's, and they vouch for the types and constants that NXP's measure.
        (*ours, *vendor.operator_rules(sdk.release, target)),
        partial(vendor.interpolated_islands, target=target),
        partial(vendor.stranded_operators, sdk=sdk, target=target),
    )


def load_problems(graph: Graph) -> dict[Op, list[Reason]]:
    """The operators for which TFLite refuses to load the file."""
    return {op: reasons for op in graph.ops if (reasons := _broken(loading.RULES, op))}


def _broken(rules: Iterable[Rule], op: Op) -> list[Reason]:
    reasons = []
    for rule in rules:
        if reason := rule.check(op):
            reasons.append(reason)
            if rule.decisive:
                break
    return reasons
