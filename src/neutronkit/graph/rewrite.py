"""The driver that applies rewrite rules to a graph until none matches.

A rule looks at one operator. It builds a replacement for that operator's outputs and returns it,
or returns why it declined. The driver rewires users, keeps output names and drops dead operators.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from neutronkit.errors import FORESEEN
from neutronkit.graph.builder import Builder
from neutronkit.graph.faults import OperatorFault
from neutronkit.graph.ir import Graph, Op, Tensor
from neutronkit.graph.kinds import has_side_effects
from neutronkit.graph.links import Links, remove_dead_ops
from neutronkit.graph.ops import require_known
from neutronkit.graph.skips import current_log
from neutronkit.graph.verify import verify

_MAX_REWRITES_PER_OP = 200  # only rules that undo each other come near this
_DISABLED = "NEUTRONKIT_SKIP_REWRITES"
"""An environment variable: the names of rules to leave out, with commas between them."""


@dataclass(frozen=True)
class Skip:
    """A rule declines. Whatever it built so far is dropped."""

    reason: str


class Editor(Builder, Links):
    """What a rule works with: it looks around through Links, and builds through Builder.

    New operators take the matched one's place, so they may read only what exists before it.
    """

    def __init__(self, graph: Graph) -> None:
        Builder.__init__(self, graph)
        Links.__init__(self, graph)
        self.built: list[Op] = []

    def append(self, op: Op) -> None:
        self.built.append(op)


Replacement = Tensor | Sequence[Tensor] | Skip


@dataclass(frozen=True)
class Rule:
    name: str
    kinds: tuple[str, ...]
    """The operators that it looks at. None at all means every operator."""
    apply: Callable[[Editor, Op], Replacement]

    def __post_init__(self) -> None:
        require_known(self.kinds, f"the rewrite {self.name}")


def rewrites(*kinds: str) -> Callable[[Callable[[Editor, Op], Replacement]], Rule]:
    """Make a function a rule for operators of these kinds.

    A newly built result takes over the old tensor, with its name and quantization.
    """
    return lambda function: Rule(function.__name__, kinds, function)


def rewrite(graph: Graph, rules: Iterable[Rule], *, shapes: bool = True) -> Counter[str]:
    """Rewrite `graph` in place, verify it, and return how often each rule applied.

    Earlier rules go first. Each sweep is linear, and a change flows downstream within one sweep.
    """
    remove_dead_ops(graph)
    disabled = os.environ.get(_DISABLED, "").replace(",", " ").split()
    driver = _Driver(graph, [rule for rule in rules if rule.name not in disabled])
    while driver.sweep():
        pass
    verify(graph, shapes=shapes)
    return driver.applied


def _fault(rule: Rule, op: Op, cause: Exception | str) -> OperatorFault:
    remedy = f"To go on without this rewrite, set {_DISABLED}={rule.name} in the environment."
    return OperatorFault(f"the rewrite {rule.name}", [op], cause, remedy)


class _Driver:
    def __init__(self, graph: Graph, rules: list[Rule]) -> None:
        self.graph, self.editor = graph, Editor(graph)
        self.applied: Counter[str] = Counter()
        self.budget = _MAX_REWRITES_PER_OP * (len(graph.ops) + 50)
        self.live = set(graph.ops)
        self.skips = current_log.get()
        general = [rule for rule in rules if not rule.kinds]
        self.rules: dict[str, list[Rule]] = defaultdict(lambda: general)
        for kind in {kind for rule in rules for kind in rule.kinds}:
            self.rules[kind] = [rule for rule in rules if not rule.kinds or kind in rule.kinds]

    def sweep(self) -> bool:
        before = self.applied.total()
        pending, done = self.graph.ops[::-1], []
        while pending:
            op = pending.pop()
            if op not in self.live:
                continue
            if any(self._apply(rule, op) for rule in self.rules[op.kind]):
                pending += self.editor.built[::-1]
            else:
                done.append(op)
        self.graph.ops = [op for op in done if op in self.live]
        return self.applied.total() > before

    def _apply(self, rule: Rule, op: Op) -> bool:
        editor = self.editor
        editor.built, editor.source = [], op.name
        try:
            result = rule.apply(editor, op)
        except FORESEEN:
            raise
        except Exception as error:
            raise _fault(rule, op, error) from error
        if isinstance(result, Skip):
            if self.skips:
                self.skips.skipped(op, rule.name, result.reason)
            return False
        results = [result] if isinstance(result, Tensor) else list(result)
        if op.kind == "RESHAPE" and self._needs_copy(op.output, results[0]):
            return False  # this RESHAPE is that copy
        for old, new in zip(op.outputs, results, strict=True):
            if (old.shape, old.dtype) != (new.shape, new.dtype):
                raise _fault(rule, op, f"it replaced {old} with {new}")
        self._replace(op, results)
        self.applied[rule.name] += 1
        if self.applied.total() > self.budget:
            raise _fault(rule, op, "it never settles")
        return True

    def _needs_copy(self, old: Tensor, new: Tensor) -> bool:
        """A graph output needs an operator of its own to write it."""
        editor = self.editor
        written = editor.producer(new) or any(new in op.outputs for op in editor.built)
        return editor.is_output(old) and (not written or editor.is_output(new))

    def _replace(self, op: Op, results: list[Tensor]) -> None:
        editor = self.editor
        self._remove(op)
        for built in editor.built:
            self._add(built)
        fresh = {tensor for built in editor.built for tensor in built.outputs}
        for index, old in enumerate(op.outputs):
            new = results[index]
            if self._needs_copy(old, new):
                new = editor.op("RESHAPE", [new, editor.ints(new.shape)])
                self._add(editor.built[-1])
            if new in fresh or editor.is_output(old):
                self._substitute(new, old)
                results = [old if result is new else result for result in results]
            else:
                self._substitute(old, new)
        self._drop_unused([*map(editor.producer, op.inputs), *editor.built])

    def _add(self, op: Op) -> None:
        self.live.add(op)
        self.editor.link(op)

    def _remove(self, op: Op) -> None:
        self.live.remove(op)
        self.editor.unlink(op)
        if self.skips:
            self.skips.removed(op)

    def _substitute(self, old: Tensor, new: Tensor) -> None:
        """Put `new` wherever an operator reads or writes `old`."""
        for op in [*self.editor.users(old), self.editor.producer(old)]:
            if op is not None:
                self.editor.unlink(op)
                op.inputs = [new if tensor is old else tensor for tensor in op.inputs]
                op.outputs = [new if tensor is old else tensor for tensor in op.outputs]
                self.editor.link(op)

    def _drop_unused(self, suspects: list[Op | None]) -> None:
        while suspects:
            op = suspects.pop()
            if op is None or op not in self.live or has_side_effects(op):
                continue
            if not any(map(self.editor.is_used, op.outputs)):
                self._remove(op)
                suspects += map(self.editor.producer, op.inputs)
                op.inputs = []  # the sweep's lists still hold the op, but not its weights
