"""CP-SAT chooses the tiling and fusion of some tasks, and which of their buffers stay in the TCM.

The estimate is the planner's, written as constraints. The groups around the window are part of the
model too, though fixed, since they share the TCM and the DMA's credit with it.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from ortools.sat.python import cp_model

from neutronkit.compiler.schedule.dataflow import Buffer
from neutronkit.compiler.schedule.groups import Group, TilingPlan
from neutronkit.compiler.schedule.optimal.solver import Linear
from neutronkit.compiler.schedule.planner import TRAFFIC_WEIGHT, Planner

CONTEXT = 6
"""The fixed groups on each side of a window."""
MAX_TILINGS = 10
MAX_PACES = 3

Choice = tuple[tuple[Group, ...], frozenset[Buffer]]
"""The groups of a window, and the resident ones among the buffers that it decides on."""


class PlanModel:
    def __init__(self, planner: Planner, plan: TilingPlan, start: int, stop: int) -> None:
        self.planner, self.plan = planner, plan
        self.before, self.after = plan.groups[:start], plan.groups[stop:]
        self.model = cp_model.CpModel()
        window = plan.groups[start:stop]
        context = *self.before[-CONTEXT:], *self.after[:CONTEXT]
        span = plan.groups[max(0, start - CONTEXT) : stop + CONTEXT]
        first, last = span[0].first, span[-1].last
        self.stays = {
            buffer: self.model.new_bool_var("")
            for index in range(first, window[-1].last + 1)
            for buffer in planner.first_used[index]
            if window[0].first <= buffer.last <= last
        }
        self.held = [b for b in plan.resident.difference(self.stays) if b.last >= first]
        self.runs = {group: self.model.new_bool_var("") for group in self._candidates(window)}
        # An upper bound for any useful group: all of these, with no DMA overlapped.
        self.longest = sum(each.compute + sum(planner.demand(each, frozenset())) for each in span)
        self.credits: dict[int, cp_model.IntVar] = defaultdict(self._cycles)
        self.waits: dict[int, cp_model.IntVar] = defaultdict(self._cycles)
        self.computes: list[Linear] = []
        self.model.add(self.credits[first] == 0)
        for index in range(window[0].first, window[-1].last + 1):
            covering = (run for each, run in self.runs.items() if each.first <= index <= each.last)
            self.model.add_exactly_one(covering)
        for group in (*context, *self.runs):
            self._add_group(group, [self.runs[group]] if group in self.runs else [])
        for buffer, stay in self.stays.items():
            self.model.add_hint(stay, buffer in plan.resident)
        self.model.minimize(sum(self.waits.values()) + sum(self.computes))
        self.current: Choice = window, plan.resident.intersection(self.stays)

    def forbid(self, choice: Choice) -> None:
        groups, resident = choice
        if all(group in self.runs for group in groups):
            same = [stay if buffer in resident else ~stay for buffer, stay in self.stays.items()]
            self.model.add_bool_or(~each for each in (*same, *(self.runs[g] for g in groups)))

    def choice(self, solver: cp_model.CpSolver) -> Choice:
        groups = [group for group, run in self.runs.items() if solver.value(run)]
        resident = frozenset(buffer for buffer, stay in self.stays.items() if solver.value(stay))
        return tuple(sorted(groups, key=lambda group: group.first)), resident

    def plan_with(self, choice: Choice) -> TilingPlan:
        groups, resident = choice
        kept = self.plan.resident.difference(self.stays)
        return TilingPlan((*self.before, *groups, *self.after), kept | resident)

    def _cycles(self) -> cp_model.IntVar:
        return self.model.new_int_var(0, TRAFFIC_WEIGHT * self.longest, "")

    def _candidates(self, window: Sequence[Group]) -> Iterable[Group]:
        candidates, capacity = dict.fromkeys(window), self.planner.capacity
        for index in range(window[0].first, window[-1].last + 1):
            tilings = self.planner.tilers[index].made.values()
            candidates.update(dict.fromkeys(_pareto_groups(tilings, capacity)[:MAX_TILINGS]))
            for last in range(index + 1, window[-1].last + 1):
                fused = (each for each in self.planner.cascades[index] if each.last == last)
                candidates.update(dict.fromkeys(_pareto_groups(fused, capacity)[:MAX_PACES]))
        return candidates

    def _add_group(self, group: Group, chosen: list[cp_model.IntVar]) -> None:
        planner = self.planner

        def require(condition: cp_model.BoundedLinearExpression | bool) -> None:
            self.model.add(condition).only_enforce_if(chosen)

        def alive(buffers: Iterable[Buffer]) -> list[Buffer]:
            return [b for b in buffers if b.first <= group.last and b.last >= group.first]

        # Start with no undecided buffer resident, and add the change that each one makes.
        held = frozenset(alive(self.held))
        base = planner.demand(group, held)
        used: Linear = group.staging_bytes(held) + sum(planner.sizes[b] for b in held)
        tensors: Linear = base.tensors
        constants: Linear = base.constants
        exposed: Linear = base.exposed
        for buffer in alive(self.stays):
            stay = self.stays[buffer]
            if buffer in group.rings:
                require(stay == 0)
                continue
            staged = group.traffic[buffer].memory if buffer in group.traffic else 0
            used += (planner.sizes[buffer] - staged) * stay
            changed = planner.demand(group, held | {buffer})
            tensors += (changed.tensors - base.tensors) * stay
            constants += (changed.constants - base.constants) * stay
            exposed += (changed.exposed - base.exposed) * stay

        # Credit is compared with memory in sixteenths of a byte a cycle.
        rate = max(1, round(16 * planner.target.dram_bytes_per_cycle))
        room, dma = 16 * (planner.capacity - used), tensors + constants
        credit, prefetched, cycles = self.credits[group.first], self._cycles(), self._cycles()
        head = group.constants.head if group.overlaps else constants
        require(prefetched <= credit)
        require(prefetched <= constants)
        require(prefetched * rate <= room + 16 * group.constants.memory)
        require(cycles >= group.compute + exposed)
        require(cycles >= group.compute + exposed + head - prefetched)
        require(cycles >= dma - prefetched + group.compute // group.launches)
        require(self.credits[group.last + 1] <= credit + cycles - dma)
        require(self.credits[group.last + 1] * rate <= room)
        # Compute is counted apart from the waits, which gives the solver a much better bound.
        require(self.waits[group.first] >= (cycles - group.compute) * TRAFFIC_WEIGHT + dma)
        self.computes += (run * group.compute * TRAFFIC_WEIGHT for run in chosen)


def _pareto_groups(groups: Iterable[Group], capacity: int) -> list[Group]:
    """The Pareto-optimal groups by compute, memory and traffic, quickest first."""

    def costs(group: Group) -> tuple[int, ...]:
        dma = group.constants.cycles + sum(each.cycles for each in group.traffic.values())
        return group.compute, group.staging_bytes(frozenset()), group.constants.memory, dma

    front: dict[Group, tuple[int, ...]] = {}
    for group in sorted(groups, key=costs):
        own = costs(group)
        dominated = any(all(map(int.__le__, other, own)) for other in front.values())
        if not dominated and group.ring_bytes + group.constants.memory <= capacity:
            front[group] = own
    return list(front)
