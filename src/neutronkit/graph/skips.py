"""A record of why rewrites were skipped, for --verbose."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from neutronkit.graph.ir import Op
from neutronkit.graph.ops import OPERATORS


class SkipLog:
    """Each rule's latest reason, for the operators that no rewrite has replaced or removed."""

    def __init__(self) -> None:
        self._reasons: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)

    def skipped(self, op: Op, rule: str, reason: str) -> None:
        if op.kind in OPERATORS:  # the others are hidden from the rules, or unknown to them
            self._reasons[op.type_name, op.name][rule] = reason

    def removed(self, op: Op) -> None:
        self._reasons.pop((op.type_name, op.name), None)

    def by_reason(self) -> dict[tuple[str, str], list[str]]:
        """For each rule and reason, the operators that it was given for."""
        operators = defaultdict(list)
        for (kind, name), reasons in self._reasons.items():
            for rule, reason in reasons.items():
                operators[rule, reason].append(f"{kind} {name!r}")
        return dict(sorted(operators.items()))


current_log: ContextVar[SkipLog | None] = ContextVar("skipped rewrites", default=None)


@contextmanager
def recording_skips() -> Iterator[SkipLog]:
    log = SkipLog()
    token = current_log.set(log)
    try:
        yield log
    finally:
        current_log.reset(token)
