"""What a user can ask of the compiler."""

import difflib
import math
from collections.abc import Iterable
from dataclasses import dataclass

from neutronkit.compiler.schedule.result import DEFAULT_EFFORT, Level
from neutronkit.errors import NeutronKitError
from neutronkit.graph import Graph, Op
from neutronkit.microcode.graph_op import Profiling
from neutronkit.targets import Target
from neutronkit.targets.rules import Reason
from neutronkit.tflite.schema import KIND_CODES

LEVELS: tuple[Level, ...] = ("OFast", "OOpt")
REFERENCES = ("litert", "tflite-2.19")


@dataclass(frozen=True)
class TypeFilter:
    """The operator types that the user allows on the NPU."""

    include: frozenset[str] = frozenset()
    """If empty, every type."""
    exclude: frozenset[str] = frozenset()

    @staticmethod
    def of(include: Iterable[str], exclude: Iterable[str], graph: Graph) -> "TypeFilter":
        known = {*KIND_CODES, *(op.type_name for op in graph.ops)}
        chosen = TypeFilter(_type_names(include, known), _type_names(exclude, known))
        if both := sorted(chosen.include & chosen.exclude):
            raise NeutronKitError(f"{both[0]} is both included and excluded. Choose one.")
        return chosen

    def reason(self, op: Op) -> Reason | None:
        if op.type_name in self.exclude:
            rule = "the type must not be in --exclude-operator-types"
            return Reason(rule, op.type_name, "Take it out of that list.")
        if self.include and op.type_name not in self.include:
            rule = "the type must be in --include-operator-types"
            return Reason(rule, op.type_name, "Add it to that list.")
        return None


@dataclass(frozen=True, kw_only=True)
class CompileOptions:
    target: Target
    level: Level = "OFast"
    effort: float = DEFAULT_EFFORT
    reference: str = "litert"
    sdk_version: str | None = None
    types: TypeFilter = TypeFilter()
    min_ops_per_graph: int = 1
    keep_graphs: bool = False
    profiling: Profiling = "off"
    check_hazards: bool = False

    def __post_init__(self) -> None:
        if not (math.isfinite(self.effort) and self.effort >= 0):
            raise NeutronKitError(f"the effort must be a number from 0 up, not {self.effort}.")


def _type_names(words: Iterable[str], known: set[str]) -> frozenset[str]:
    """Names in any letter case, given one by one or joined by commas."""
    spelled = {name.upper(): name for name in known}
    text = words if isinstance(words, str) else ",".join(words)
    names = text.upper().replace(",", " ").split()
    for name in names:
        if name not in spelled:
            close = difflib.get_close_matches(name, spelled, n=1)
            hint = f"The nearest is {spelled[close[0]]}; see" if close else "See"
            raise NeutronKitError(
                f"unknown operator type {name}. {hint} neutron-compiler --show-operator-types."
            )
    return frozenset(spelled[name] for name in names)
