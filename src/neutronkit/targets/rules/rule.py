"""One definition of a rule gives its check, its message and its row in the documentation."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Literal

from neutronkit.errors import FORESEEN, NeutronKitError
from neutronkit.graph import Op
from neutronkit.graph.faults import OperatorFault
from neutronkit.graph.ops import require_known

Finder = Callable[[Op], str | None]
"""Returns what an operator has that breaks a rule, or None if the rule holds."""

Evidence = Literal["seen", "documented", "inferred"]
"""What a rule of NXP's rests on, for one SDK version and architecture.

Seen: a real output of that compiler shows it. Documented: NXP states it. Inferred: it is carried
over from another version or architecture.
"""

EVERY_KIND: tuple[str, ...] = ()


@dataclass(frozen=True)
class Reason:
    """Why an operator runs on the CPU."""

    rule: str
    found: str
    fix: str
    inferred: bool = False
    """The rule is NXP's, but is not known to hold for this SDK version or architecture."""
    evidence: Evidence | None = None
    """None for a rule that is not NXP's."""

    def __str__(self) -> str:
        return f"{self.rule}, found {self.found}"


@dataclass(frozen=True)
class Rule:
    kinds: Collection[str]
    text: str
    find: Finder
    fix: str
    decisive: bool = False
    """If this one is broken, the rules after it have nothing useful to add."""
    authority: str = ""
    """Whose rule it is, if it is not ours."""
    evidence: Evidence | None = None

    def __post_init__(self) -> None:
        require_known(self.kinds, f"the rule {self.text!r}")

    def __str__(self) -> str:
        if not self.authority:
            return self.text
        return f"{self.authority} ({self.evidence}): {self.text}"

    def covers(self, kind: str) -> bool:
        return not self.kinds or kind in self.kinds

    def check(self, op: Op) -> Reason | None:
        try:
            found = self.find(op) if self.covers(op.kind) else None
        except FORESEEN:
            raise
        except Exception as error:
            raise OperatorFault(f"the mapping rule {self.text!r}", [op], error) from error
        return None if found is None else self.broken_by(found)

    def broken_by(self, found: str) -> Reason:
        return Reason(str(self), found, self.fix, self.evidence == "inferred", self.evidence)


def at_most(
    kinds: Collection[str], what: str, limit: int, measure: Callable[[Op], int], fix: str
) -> Rule:
    def find(op: Op) -> str | None:
        return str(measure(op)) if measure(op) > limit else None

    return Rule(kinds, f"{what} must be at most {limit}", find, fix)


class Unmappable(NeutronKitError):
    """An operator that the rules let through cannot be compiled after all."""

    def __init__(self, op: Op, reason: Reason) -> None:
        super().__init__(f"{op.type_name} {op.name!r}: {reason}. {reason.fix}")
        self.op, self.reason = op, reason
