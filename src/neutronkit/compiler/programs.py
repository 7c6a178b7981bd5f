"""The Generate stage for one group of operators, and finding the operators that make it fail."""

import bisect
from collections.abc import Mapping
from typing import NamedTuple

from neutronkit.compiler.layers import Network
from neutronkit.compiler.lower import lower
from neutronkit.compiler.options import CompileOptions
from neutronkit.compiler.schedule import LayerError, Level, Schedule, schedule
from neutronkit.errors import InternalError
from neutronkit.graph import Links, Op
from neutronkit.graph.faults import OperatorFault
from neutronkit.graph.links import subgraph
from neutronkit.microcode import decode
from neutronkit.microcode.hazards import find_hazards
from neutronkit.targets.rules import Reason, Unmappable

_STAGE = "code generation"


class NpuPart(NamedTuple):
    """Operators that became one program."""

    ops: list[Op]
    network: Network
    schedule: Schedule


class Refused(Exception):
    """These operators must move to the CPU before the rest can be compiled."""

    def __init__(self, reasons: dict[Op, Reason]) -> None:
        self.reasons = reasons


class Generator:
    """`islands` gives, for each operator of an Interpolator table, all of that table's."""

    def __init__(
        self, links: Links, islands: Mapping[Op, list[Op]], options: CompileOptions
    ) -> None:
        self._links, self._islands, self._options = links, islands, options
        self._done: dict[tuple[Op, ...], NpuPart] = {}

    def generate(self, ops: list[Op], effort: float) -> NpuPart:
        """Raises Refused if some operators cannot map after all, or InternalError for our fault."""
        key = tuple(ops)
        if key not in self._done:
            outcome = self._attempt(ops, self._options.level, effort)
            if isinstance(outcome, Unmappable | LayerError):
                raise Refused(self._refusals(ops, outcome))
            if isinstance(outcome, Exception):
                raise self._fault(ops, outcome) from outcome
            self._done[key] = outcome
        return self._done[key]

    def _attempt(self, ops: list[Op], level: Level, effort: float) -> NpuPart | Exception:
        options = self._options
        try:
            graph = subgraph(ops, self._links)
            network = lower(graph, options.reference, save_memory=not options.target.has_tcm)
            plan = schedule(
                network, options.target, level=level, effort=effort, probes=options.keep_graphs
            )
        except (MemoryError, ImportError):
            raise  # the machine is at fault, not an operator
        except Exception as error:  # `generate` turns it into a refusal or an internal error
            return error
        return NpuPart(ops, network, plan)

    def _failures_alone(self, ops: list[Op]) -> dict[Op, Exception]:
        """Compile each operator, or each table, by itself. That finds all that fail at once."""
        units = (unit for op in ops if (unit := self._unit(op))[0] is op)
        outcomes = ((unit[0], self._attempt(unit, "OFast", 0)) for unit in units)
        return {op: outcome for op, outcome in outcomes if isinstance(outcome, Exception)}

    def _unit(self, op: Op) -> list[Op]:
        return self._islands.get(op, [op])

    def _refusals(self, ops: list[Op], error: Unmappable | LayerError) -> dict[Op, Reason]:
        failures = self._failures_alone(ops)
        for op, cause in failures.items():
            if _is_fault(cause):
                raise OperatorFault(_STAGE, [op], cause) from cause
        named = error.layer.origin if isinstance(error, LayerError) else error.op
        failures = failures or {next((op for op in ops if op is named), ops[0]): error}
        return {op: _reason(cause) for op, cause in failures.items()}

    def _fault(self, ops: list[Op], error: Exception) -> InternalError:
        """The error for an unforeseen exception, with the operators that cause it."""

        def fails_up_to(last: int) -> bool:
            members = {member for op in ops[: last + 1] for member in self._unit(op)}
            return _is_fault(self._attempt([op for op in ops if op in members], "OFast", 0))

        if culprits := [op for op, cause in self._failures_alone(ops).items() if _is_fault(cause)]:
            return OperatorFault(_STAGE, culprits, error)
        if self._options.level == "OOpt" and not fails_up_to(len(ops) - 1):
            place = f"in OOpt's search, in the graph from {ops[0].type_name} {ops[0].name!r} on"
            return InternalError(place, error, "To go on, use --optimization-level OFast.")
        # They fail only together, so name the last of the shortest run that does.
        last = bisect.bisect_left(range(len(ops) - 1), True, key=fails_up_to)
        return OperatorFault(_STAGE, [ops[last]], error)


def check_hazards(part: NpuPart) -> None:
    """Raise an internal error if the finished program breaks a rule of the machine."""
    plan = part.schedule
    if hazards := find_hazards(decode(plan.program)):
        # An output that nothing wrote is only noticed after the last tick.
        tick = plan.ticks[min(hazards[0].tick, len(plan.ticks) - 1)] if plan.ticks else None
        origin = tick and plan.layers[tick.layer].origin
        op = next((op for op in part.ops if op is origin), part.ops[-1])
        raise OperatorFault("the hazard check", [op], f"the program is unsafe at {hazards[0]}")


def _is_fault(outcome: NpuPart | Exception) -> bool:
    return not isinstance(outcome, NpuPart | Unmappable | LayerError)


def _reason(error: Exception) -> Reason:
    if isinstance(error, LayerError):
        return Reason(error.rule, error.found, error.fix)
    assert isinstance(error, Unmappable)
    return error.reason
