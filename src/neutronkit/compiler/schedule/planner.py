"""OFast's choice of groups, and of the buffers that stay in the TCM.

A dynamic program walks the tasks. Its estimate counts the DMA's idle cycles as `credit`: time in
which the weights of later groups can be prefetched, as far as the TCM has room to hold them.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Set
from typing import NamedTuple

from neutronkit.compiler.schedule.cost import dma_cycles, dma_overhead, round_up
from neutronkit.compiler.schedule.dataflow import Buffer, Dataflow
from neutronkit.compiler.schedule.fusion import Cascade, cascades, paces
from neutronkit.compiler.schedule.groups import Group, TilingPlan, alignment, capacity
from neutronkit.compiler.schedule.tiling import Tiler
from neutronkit.targets import Target

Resident = frozenset[Buffer]

TRAFFIC_WEIGHT = 32
"""Even overlapped DMA costs power, and time on a CPU: this many of its cycles count as one."""


class SearchLimits(NamedTuple):
    """How widely to search."""

    states: int = 4
    """The most partial plans that are kept at each task."""
    patience: int = 2
    """How many finer tilings in a row may fail to improve before the search stops."""
    fusion_share: int = 6
    """Tasks are fused only where 1/this of the TCM or more passes between them."""
    longest: int = 10
    """The most tasks in a cascade. A limit keeps the search linear in the size of the network."""
    prunes: bool = True
    """Whether to skip spills, tilings and fusion that cannot pay. OOpt wants them as choices."""


class DmaDemand(NamedTuple):
    """A group's DMA cycles, given the buffers that are resident in the TCM."""

    tensors: int
    constants: int
    exposed: int
    """Cycles before the first tile and after the last, which cannot overlap with compute."""


class _Limits(NamedTuple):
    budget: int
    load_cycles: float
    """The most cycles that loading one tile of weights may take."""
    pinned: Resident
    """The buffers that are resident in every plan, unless they roll."""


class _State(NamedTuple):
    """A partial plan. `before` links it to the state that it extends."""

    score: int
    cycles: int
    credit: int
    group: Group | None = None
    kept: Resident = frozenset()
    """The resident buffers during `group`."""
    before: _State | None = None


class Planner:
    def __init__(self, flow: Dataflow, target: Target, search_limits: SearchLimits) -> None:
        self.flow, self.target, self.search_limits = flow, target, search_limits
        self.capacity = capacity(target)
        self.tilers = [Tiler(task, target) for task in flow.tasks]
        unit = alignment(target)
        self.sizes = {
            each: round_up(each.size, unit) for each in flow.buffers if each.may_be_resident
        }
        self.first_used: list[list[Buffer]] = [[] for _ in flow.tasks]
        for buffer, size in self.sizes.items():
            if size <= self.capacity:
                self.first_used[buffer.first].append(buffer)
        self.usable_credit = self._usable_credit()
        self.needs = self._untiled_demand()
        self.cascades: list[list[Cascade]] = [[] for _ in flow.tasks]
        for cascade in self._cascades():
            self.cascades[cascade.first].append(cascade)
        # Cached, as many candidates share one resident set, which is large in a wide network.
        self._bytes = functools.lru_cache(64)(lambda kept: sum(self.sizes[each] for each in kept))
        self._live_after = functools.lru_cache(64)(
            lambda kept, last: frozenset(each for each in kept if each.last > last)
        )

    def plan(self, budget: int, weight_share: int = 1) -> TilingPlan:
        """The best plan found. A group with resident buffers uses at most `budget` bytes.

        Weights that the DMA cannot keep up with come in tiles of at most 1/`weight_share` of the
        TCM. Small ones take more launches, but fit into gaps early and free their room soon.
        """
        count = len(self.flow.tasks)
        # For each position, the best state for each set of resident buffers that are still live.
        reached: list[dict[Resident, _State]] = [{} for _ in range(count + 1)]
        reached[0][frozenset()] = _State(0, 0, 0)
        pinned = self._pinned(budget) if self.search_limits.prunes else frozenset()
        for index in range(count):
            limits = _Limits(budget, self._longest_load(index, weight_share), pinned)
            for carried, state in self._pareto_states(reached[index]):
                for group, kept in self._candidates(index, carried, state, limits):
                    if (after := self._extend(state, kept, budget, group)) is not None:
                        best, key = reached[group.last + 1], self._live_after(kept, group.last)
                        if key not in best or after.score < best[key].score:
                            best[key] = after
            reached[index].clear()
        groups: list[Group] = []
        resident: set[Buffer] = set()
        state = reached[count][frozenset()]
        while state.group and state.before:
            groups.append(state.group)
            resident |= state.kept
            state = state.before
        return TilingPlan(tuple(reversed(groups)), frozenset(resident))

    def _untiled_demand(self) -> list[int]:
        """For each task, the TCM bytes needed to tile and spill nothing, and to prefetch freely."""
        changes = [0] * (len(self.tilers) + 1)
        for buffer, size in self.sizes.items():
            changes[buffer.first] += size
            changes[buffer.last + 1] -= size
        groups = [tiler.untiled() for tiler in self.tilers]
        next_weights = [group.constants.memory for group in groups[1:]] + [0]
        demand = []
        for group, live in zip(groups, itertools.accumulate(changes), strict=False):
            staged = group.constants.memory + sum(
                max(0, each.memory - self.sizes.get(buffer, 0))
                for buffer, each in group.traffic.items()
            )
            credit = int(self.usable_credit[group.last + 1] * self.target.dram_bytes_per_cycle)
            demand.append(live + staged + max(next_weights[group.last], credit))
        return demand

    def _pinned(self, budget: int) -> Resident:
        """The intermediate results that are never live while the TCM could be short of room."""
        tight_before = [0, *itertools.accumulate(need > budget for need in self.needs)]
        return frozenset(
            each
            for each in self.sizes
            if each.role == "internal" and tight_before[each.first] == tight_before[each.last + 1]
        )

    def _new_buffers(self, group: Group) -> list[Buffer]:
        """The buffers that `group` is the first to use, and that could be resident."""
        first_used = (buffer for task in group.tasks for buffer in self.first_used[task.index])
        return [buffer for buffer in first_used if buffer not in group.rings]

    def demand(self, group: Group, resident: Set[Buffer]) -> DmaDemand:
        constants, tensors, exposed = group.constants.cycles, 0, 0
        for buffer, traffic in group.traffic.items():
            if buffer not in resident:
                tensors += traffic.cycles
                exposed += self._exposed_cycles(group, buffer)
            elif buffer.role != "internal" and buffer.first >= group.first:
                constants += self._load_cycles(buffer)
        return DmaDemand(tensors, constants, exposed if group.overlaps else tensors)

    def _exposed_cycles(self, group: Group, buffer: Buffer) -> int:
        traffic = group.traffic[buffer]
        opens, closes = group.first == 0, group.last == len(self.flow.tasks) - 1
        if buffer.role != "internal":
            return traffic.head * opens + traffic.tail * closes
        # Between two tiled groups, the first tiles are usually stored before they are wanted.
        return (traffic.head + traffic.tail) // (1 if group.launches == 1 else 4)

    def _load_cycles(self, buffer: Buffer) -> int:
        return dma_overhead(self.target) + dma_cycles(buffer.size, buffer.size, self.target)

    def _longest_load(self, index: int, weight_share: int) -> float:
        if weight_share == 1 or not self.usable_credit[index]:
            return math.inf
        share = self.capacity / weight_share / self.target.dram_bytes_per_cycle
        return max(share, self.tilers[index].smallest().constants.head)

    def _candidates(
        self, index: int, carried: Resident, state: _State, limits: _Limits
    ) -> Iterator[tuple[Group, Resident]]:
        tiler = self.tilers[index]
        for kept in _resident_sets(carried, self.first_used[index], limits.pinned):
            score = functools.partial(self._score, state, kept, limits)
            if found := tiler.search(score, self.search_limits.patience, self.search_limits.prunes):
                yield min(found, key=found.__getitem__), kept
        for cascade in self.cascades[index]:
            for kept in _resident_sets(carried, self._new_buffers(cascade), limits.pinned):
                yield cascade, kept

    def _score(self, state: _State, kept: Resident, limits: _Limits, group: Group) -> int | None:
        if group.constants.head > limits.load_cycles:
            return None
        after = self._extend(state, kept, limits.budget, group)
        return None if after is None else after.score

    def _extend(self, state: _State, kept: Resident, budget: int, group: Group) -> _State | None:
        """The state after running `group`, or None if it does not fit the TCM."""
        used = self._bytes(kept) + group.staging_bytes(kept)
        if used > (budget if kept else self.capacity):
            return None
        rate = self.target.dram_bytes_per_cycle
        room = int((self.capacity - used) / rate)
        tensors, constants, exposed = self.demand(group, kept)
        credit = min(state.credit, room + int(group.constants.memory / rate))
        prefetched = min(credit, constants)
        if 0 < group.constants.head < prefetched < constants:
            prefetched -= (
                prefetched % group.constants.head
            )  # a tile that is partly loaded takes all its room
        exposed += max(0, (group.constants.head if group.overlaps else constants) - prefetched)
        last_tile = group.compute // group.launches
        cycles = max(group.compute + exposed, tensors + constants - prefetched + last_tile)
        credit = min(credit + cycles - tensors - constants, room)
        total = state.cycles + cycles + (tensors + constants) // TRAFFIC_WEIGHT
        # Credit is discounted, because later groups may have no room to use it.
        score = total - min(credit, self.usable_credit[group.last + 1]) * 7 // 8
        return _State(score, total, credit, group, kept, state)

    def _pareto_states(self, states: dict[Resident, _State]) -> list[tuple[Resident, _State]]:
        """The Pareto-optimal states by score and memory. The first keeps the least resident."""
        front: list[tuple[Resident, _State]] = []
        for carried in sorted(states, key=self._bytes):
            if not front or states[carried].score <= front[-1][1].score:
                front.append((carried, states[carried]))
        last, count = len(front) - 1, self.search_limits.states
        return front if last < count else [front[i * last // (count - 1)] for i in range(count)]

    def _usable_credit(self) -> list[int]:
        """For each task, the most credit that prefetching the weights from there on can use."""
        usable_credit = [0]
        for tiler in reversed(self.tilers):
            task = tiler.untiled()
            spare = max(0, self.capacity - sum(each.memory for each in task.traffic.values()))
            passed_on = min(usable_credit[-1], int(spare / self.target.dram_bytes_per_cycle))
            usable_credit.append(max(0, task.constants.cycles + passed_on - task.compute))
        return usable_credit[::-1]

    def _cascades(self) -> Iterator[Cascade]:
        first = 0
        live_bytes = 0
        for task in self.flow.tasks:
            if live_bytes * self.search_limits.fusion_share < self.capacity:
                first = task.index
            else:
                yield from self._cascades_between(first, task.index)
            for buffer in dict.fromkeys(access.buffer for access in task.accesses):
                if buffer.role == "internal":
                    live_bytes += buffer.size * (buffer.first == task.index)
                    live_bytes -= buffer.size * (buffer.last == task.index)

    def _cascades_between(self, first: int, last: int) -> Iterator[Cascade]:
        tasks = self.flow.tasks[max(first, last + 1 - self.search_limits.longest) : last + 1]
        needs = self.needs[tasks[0].index : last + 1]
        if self.search_limits.prunes and max(needs) <= self.capacity:
            return
        misses, longest = 0, None
        for pace in paces(tasks[-1]):
            if found := list(cascades(tasks, pace, self.capacity, self.target)):
                yield from found
                misses += self._is_thin_enough(found[-1], longest)
                longest = found[-1]
            if misses >= self.search_limits.patience:
                return

    def _is_thin_enough(self, cascade: Cascade, taller: Cascade | None) -> bool:
        """Whether thinner stripes would only add launches."""
        used = cascade.staging_bytes(frozenset())
        if used * 4 < self.capacity * 3:
            return True
        # Operands that every stripe needs whole, such as attention's keys, never get smaller.
        if not self.search_limits.prunes or taller is None or taller.first != cascade.first:
            return False
        return (taller.staging_bytes(frozenset()) - used) * 32 < self.capacity


def _resident_sets(carried: Resident, new: list[Buffer], pinned: Resident) -> list[Resident]:
    """The resident sets to try: with all of the new buffers, or with only the pinned ones."""
    most, least = carried.union(new), carried | pinned.intersection(new)
    return [most] if most == least else [most, least]
