"""The Extract stage: deciding what runs where, until every NPU graph has its program."""

from collections import Counter
from typing import NamedTuple

from neutronkit.compiler.options import CompileOptions, TypeFilter
from neutronkit.compiler.prepare import Prepared
from neutronkit.compiler.programs import Generator, NpuPart, Refused
from neutronkit.graph import Graph, Links, Op, kinds
from neutronkit.graph.faults import OperatorFault
from neutronkit.graph.partition import Phase, count_graphs, partition
from neutronkit.optimizer.scope import hidden
from neutronkit.targets.rules import Reason, rule_book, table_islands

_NOT_WORTH_IT = Reason(
    "an NPU graph must do work that is worth a hand-over",
    "only reshapes or index handling, next to CPU operators",
    "Nothing: it takes almost no time, and joins the NPU if its neighbours do.",
)
_INDEX_TYPES = ("int32", "int64")


class Extraction(NamedTuple):
    steps: list[NpuPart | Op]
    """What runs, in order: programs on the NPU and operators on the CPU."""
    refused: dict[Op, list[Reason]]

    @property
    def parts(self) -> list[NpuPart]:
        return [step for step in self.steps if isinstance(step, NpuPart)]


def extract(prepared: Prepared, options: CompileOptions) -> Extraction:
    return _Extractor(prepared, options).run()


class _Extractor:
    def __init__(self, prepared: Prepared, options: CompileOptions) -> None:
        self.graph, self.options = prepared.graph, options
        self.links = Links(self.graph)
        self.islands = {op: island for island in table_islands(self.graph) for op in island}
        self.generator = Generator(self.links, self.islands, options)
        self.user_ops = Counter(
            replacements[-1] for replacements in prepared.replacements.values() if replacements
        )
        self.refused = _check_rules(self.graph, options)
        for op, replacements in prepared.replacements.items():
            if reason := options.types.reason(op):
                self._refuse(
                    {
                        replacement: reason
                        for replacement in replacements
                        if replacement.name == op.name
                    }
                )

    def run(self) -> Extraction:
        """Each round that does not finish has moved an operator to the CPU."""
        while True:
            on_npu = {op for op in self.graph.ops if op not in self.refused}
            phases = partition(self.graph.ops, on_npu)
            if self._drop_trivial(on_npu) or self._drop_small([p for p in phases if p.on_npu]):
                continue
            try:
                steps = [step for phase in phases for step in self._steps(phase, len(on_npu))]
            except Refused as refusal:
                self._refuse(refusal.reasons)
            else:
                return Extraction(steps, self.refused)

    def _steps(self, phase: Phase, npu_ops: int) -> list[NpuPart] | list[Op]:
        if not phase.on_npu:
            return phase.ops
        # The effort is for the whole model, so each graph gets its share.
        effort = self.options.effort * (len(phase.ops) / npu_ops)
        return [self.generator.generate(phase.ops, effort)]

    def _refuse(self, reasons: dict[Op, Reason]) -> None:
        for op, reason in reasons.items():
            for member in self.islands.get(op, [op]):
                self.refused.setdefault(member, []).append(reason)

    def _drop_small(self, phases: list[Phase]) -> bool:
        least, before = self.options.min_ops_per_graph, len(self.refused)
        for phase in phases:
            if (count := max(1, sum(self.user_ops[op] for op in phase.ops))) < least:
                rule = f"an NPU graph must have at least {least} operators"
                reason = Reason(rule, f"a graph of {count}", "Lower --min-num-ops-per-graph.")
                self.refused |= {op: [reason] for op in phase.ops}
        return len(self.refused) > before

    def _drop_trivial(self, on_npu: set[Op]) -> bool:
        """Unless the user chose the types, spend no graph on work that costs the CPU nothing."""
        if not self.refused or self.options.types != TypeFilter():
            return False
        trivial = _isolated_trivial_ops(on_npu, self.links)
        ops = self.graph.ops
        if not trivial or count_graphs(ops, on_npu - trivial) == count_graphs(ops, on_npu):
            return False
        self.refused |= {op: [_NOT_WORTH_IT] for op in ops if op in trivial}
        return True


def _check_rules(graph: Graph, options: CompileOptions) -> dict[Op, list[Reason]]:
    book = rule_book(options.target, options.sdk_version)
    try:
        return book.check(graph)
    except OperatorFault:
        # Excluding an operator must also get the user past a rule that fails on it.
        excluded = {op for op in graph.ops if options.types.reason(op)}
        with hidden(excluded):
            return {op: why for op, why in book.check(graph).items() if op not in excluded}


def _isolated_trivial_ops(on_npu: set[Op], links: Links) -> set[Op]:
    """Reshapes and the handling of indices that are not attached to any real work on the NPU."""

    def is_trivial(op: Op) -> bool:
        tensors = (*op.inputs, *op.outputs)
        return op.kind in kinds.RESHAPES or all(t.dtype in _INDEX_TYPES for t in tensors)

    isolated = set(filter(is_trivial, on_npu))
    attached = list(on_npu - isolated)
    while attached:
        op = attached.pop()
        users = (user for tensor in op.outputs for user in links.users(tensor))
        neighbours = isolated.intersection((*map(links.producer, op.inputs), *users))
        isolated -= neighbours
        attached += neighbours
    return isolated
