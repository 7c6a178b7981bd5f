"""CP-SAT chooses the addresses of some blocks, and the ticks in which their transfers run.

A block is a rectangle of steps by addresses, and no two may overlap. A transfer stretches its
block's rectangle to the first tick that loads a part of it, or the last that stores one.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from ortools.sat.python import cp_model

from neutronkit.compiler.schedule.cost import dma_overhead
from neutronkit.compiler.schedule.groups import alignment, capacity
from neutronkit.compiler.schedule.optimal.solver import Linear
from neutronkit.compiler.schedule.steps import Block, Piece, Timeline, Transfer
from neutronkit.compiler.schedule.timing import dependencies, furthest
from neutronkit.targets import Target

_SCALE = 4096
"""Times are in these parts of a cycle, since a byte takes less than one."""
_Slot = tuple[int, int]


class TimingModel:
    """`free` are the blocks to decide on. They all live within `steps`."""

    def __init__(
        self, timeline: Timeline, target: Target, steps: range, free: Sequence[Block]
    ) -> None:
        self.timeline, self.steps = timeline, steps
        self.unit, self.overhead = alignment(target), dma_overhead(target)
        self.units = capacity(target) // self.unit
        self.model = cp_model.CpModel()
        self.addresses = {block: self._address(block) for block in free}
        self.amounts: dict[Transfer, dict[_Slot, cp_model.IntVar]] = {}
        moving = {each.block: each for each in timeline.transfers if each.block in self.addresses}
        self.fixed = timeline.dma_loads(target)
        for transfer in moving.values():
            for step, side, units in transfer.pieces:
                self.fixed[step, side] -= self.overhead + transfer.cycles_for(units)
        self.loads: dict[_Slot, list[Linear]] = defaultdict(list)
        self.hinted: Counter[_Slot] = Counter()
        limits = self._limits(moving)
        live_ranges = {block: self._transfer(each, limits[each]) for block, each in moving.items()}
        self._forbid_overlaps(live_ranges)
        self.model.minimize(sum(self._stall(*slot) for slot in self.loads))

    def apply(self, solver: cp_model.CpSolver) -> Callable[[], None]:
        """Apply the solution to the timeline, and return a function that undoes it."""
        blocks = [(block, replace(block)) for block in self.addresses]
        pieces = [(transfer, transfer.pieces) for transfer in self.amounts]
        for block, address in self.addresses.items():
            block.address = solver.value(address) * self.unit
        for transfer, amounts in self.amounts.items():
            chosen = (Piece(*slot, solver.value(units)) for slot, units in amounts.items())
            transfer.pieces = sorted(piece for piece in chosen if piece.units)
            if transfer.is_store:
                transfer.block.last = transfer.pieces[-1].step
            else:
                transfer.block.first = transfer.pieces[0].step

        def undo() -> None:
            for block, old in blocks:
                block.address, block.first, block.last = old.address, old.first, old.last
            for transfer, old_pieces in pieces:
                transfer.pieces = old_pieces

        return undo

    def _variable(self, low: int, high: int, hint: int) -> cp_model.IntVar:
        variable = self.model.new_int_var(low, high, "")
        self.model.add_hint(variable, hint)
        return variable

    def _address(self, block: Block) -> cp_model.IntVar:
        return self._variable(0, self.units - block.size // self.unit, block.address // self.unit)

    def _limits(self, moving: dict[Block, Transfer]) -> dict[Transfer, int]:
        """The furthest step for each transfer. A store that a read waits for may not end later."""
        limits = {
            each: min(max(furthest(each, self.timeline), self.steps[0]), self.steps[-1])
            for each in moving.values()
        }
        for write, read in dependencies(self.timeline):
            if write.transfer in limits:
                limits[write.transfer] = write.finish
            if read.transfer in limits:
                limits[read.transfer] = max(limits[read.transfer], write.finish + 1)
        return limits

    def _transfer(self, transfer: Transfer, limit: int) -> cp_model.IntervalVar:
        """Spread a transfer over the ticks up to `limit`, and return its block's live range."""
        model, block, own = self.model, transfer.block, transfer.step
        side = 1 if transfer.is_store else -1
        now = {(step, where): units for step, where, units in transfer.pieces}
        reached = block.last - own if transfer.is_store else own - block.first
        reach = self._variable(0, abs(limit - own), reached)
        slots = [(step, 0) for step in range(own + side, limit + side, side)]
        amounts = self.amounts[transfer] = {}
        for slot in [(own, side), *(s for s in slots if s in now or self._idle(s[0]) > 0)]:
            units = amounts[slot] = self._variable(0, transfer.units, now.get(slot, 0))
            runs = self._variable(0, 1, slot in now)
            model.add(units <= transfer.units * runs)
            model.add(reach >= abs(slot[0] - own) * runs)
            per_unit = -(-transfer.cycles * _SCALE // transfer.units)
            self.loads[slot].append(units * per_unit + runs * self.overhead * _SCALE)
            self.hinted[slot] += (
                now.get(slot, 0) * per_unit + (slot in now) * self.overhead * _SCALE
            )
        model.add(sum(amounts.values()) == transfer.units)
        if transfer.is_store:
            return model.new_interval_var(
                block.first, reach + own + 1 - block.first, reach + own + 1, ""
            )
        return model.new_interval_var(own - reach, reach + block.last + 1 - own, block.last + 1, "")

    def _idle(self, step: int) -> int:
        return self.timeline.steps[step].cycles - self.fixed[step, 0]

    def _stall(self, step: int, side: int) -> Linear:
        """The time by which the undecided transfers delay a tick."""
        idle = 0 if side else max(0, self._idle(step)) * _SCALE
        stall = self._variable(0, 1 << 50, max(0, self.hinted[step, side] - idle))
        self.model.add(stall >= sum(self.loads[step, side]) - idle)
        return stall

    def _forbid_overlaps(self, live_ranges: dict[Block, cp_model.IntervalVar]) -> None:
        interval = self.model.new_fixed_size_interval_var
        times, places = [], []
        for block in self.timeline.blocks:
            if block.first <= self.steps[-1] and block.last >= self.steps[0]:
                fixed = block not in live_ranges
                times.append(
                    interval(block.first, block.last + 1 - block.first, "")
                    if fixed
                    else live_ranges[block]
                )
                address = self.addresses.get(block, block.address // self.unit)
                places.append(interval(address, block.size // self.unit, ""))
        self.model.add_no_overlap_2d(times, places)
