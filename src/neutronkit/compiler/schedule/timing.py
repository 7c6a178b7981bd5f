"""When each DMA job runs.

Every block starts with an address, and is live only in the steps that use it. Each transfer is
then spread over the DMA's idle time in nearby steps, as far as some address is free throughout.
The block's own address is always among the choices, so this cannot fail: at worst the transfer
gets a tick to itself.
"""

from __future__ import annotations

import bisect
import copy
import functools
import operator
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from neutronkit.compiler.layers import Span
from neutronkit.compiler.schedule.cost import dma_overhead
from neutronkit.compiler.schedule.dataflow import Buffer
from neutronkit.compiler.schedule.groups import alignment, capacity
from neutronkit.compiler.schedule.steps import Block, Piece, Timeline, Transfer
from neutronkit.targets import Target

MAX_TENSOR_DISTANCE = 24
"""The most steps between a tensor's transfer and the step that it serves."""
MAX_CONSTANT_DISTANCE = 256
CACHE_LINE = 64


class DramAccess(NamedTuple):
    step: int
    span: Span
    transfer: Transfer | None
    """None for a copy that the step makes itself."""

    @property
    def finish(self) -> int:
        """The step by which a write is complete."""
        return self.transfer.block.last if self.transfer else self.step


def time_transfers(timeline: Timeline, target: Target) -> None:
    """Give every transfer its pieces, and its block a final address and live range."""
    timer = _Timer(timeline, target)
    deadlines: dict[Transfer, int] = {}
    sources: dict[Transfer, list[DramAccess]] = defaultdict(list)
    for write, read in dependencies(timeline):
        if write.transfer:
            deadlines.setdefault(write.transfer, read.step - 1)
        if read.transfer:
            sources[read.transfer].append(write)
    for store in (each for each in timeline.transfers if each.is_store):
        latest = min(furthest(store, timeline), deadlines.get(store, len(timeline.steps)))
        timer.spread(store, range(store.step + 1, latest + 1))
    # Weights can be loaded long before their use, so tensors get the nearby idle time first.
    loads = [each for each in timeline.transfers if not each.is_store]
    for load in (each for each in reversed(loads) if each.access.buffer.role != "constant"):
        ready = (write.finish + 1 for write in sources.get(load, ()))
        earliest = max(furthest(load, timeline), max(ready, default=0))
        timer.spread(load, range(load.step - 1, earliest - 1, -1))
    weights = [each for each in loads if each.access.buffer.role == "constant"]
    _time_weights(weights, timer, timeline, target)


def _time_weights(loads: list[Transfer], timer: _Timer, timeline: Timeline, target: Target) -> None:
    """Load weights as late or as early as they can come, whichever stalls less.

    Late holds the least memory. Early fills the TCM before layers that the DMA cannot keep up with.
    """

    def places() -> list[tuple[list[Piece], int, int]]:
        return [(load.pieces, load.block.address, load.block.first) for load in loads]

    def restore(saved: list[tuple[list[Piece], int, int]]) -> None:
        for load, place in zip(loads, saved, strict=True):
            load.pieces, load.block.address, load.block.first = place

    untimed, early_timer = places(), copy.deepcopy(timer)
    for load in reversed(loads):
        timer.spread(load, range(load.step - 1, furthest(load, timeline) - 1, -1))
    late, late_cycles = places(), timeline.cycles(target)

    restore(untimed)
    earliest = 0
    for load in loads:
        earliest = max(earliest, furthest(load, timeline))
        early_timer.spread(load, range(load.step - 1, earliest - 1, -1), furthest_first=True)
        earliest = load.pieces[-1].step
    if late_cycles <= timeline.cycles(target):
        restore(late)


def furthest(transfer: Transfer, timeline: Timeline) -> int:
    """A load's earliest step, or a store's latest, without regard to dependencies."""
    role = transfer.access.buffer.role
    if transfer.is_store:
        # A state may be written again, so its stores keep their order by not waiting.
        return min(transfer.step + MAX_TENSOR_DISTANCE * (role != "state"), len(timeline.steps) - 1)
    return max(
        0, transfer.step - (MAX_CONSTANT_DISTANCE if role == "constant" else MAX_TENSOR_DISTANCE)
    )


def dependencies(timeline: Timeline) -> Iterator[tuple[DramAccess, DramAccess]]:
    """Pairs of a DRAM write and a later read of it, so close that timing could swap them."""
    writes: dict[Buffer, list[DramAccess]] = defaultdict(list)
    for buffer, is_write, access in sorted(
        _dram_accesses(timeline), key=lambda e: (e[2].step, e[1])
    ):
        if is_write:
            writes[buffer].append(access)
            continue
        for write in reversed(writes[buffer]):
            if write.step < access.step - 2 * MAX_TENSOR_DISTANCE:
                break
            if write.span[0] < access.span[1] and access.span[0] < write.span[1]:
                yield write, access


def _dram_accesses(timeline: Timeline) -> Iterator[tuple[Buffer, bool, DramAccess]]:
    for transfer in timeline.transfers:
        access = transfer.access
        span = access.byte_range(transfer.region)
        yield access.buffer, access.writes, DramAccess(transfer.step, span, transfer)
    for index, step in enumerate(timeline.steps):
        for access, block in zip(step.task.accesses, step.blocks, strict=True):
            if block is None:
                span = access.byte_range(access.region(step.box))
                yield access.buffer, access.writes, DramAccess(index, span, None)


class _Timer:
    """Each step's use of the TCM is an integer, with one bit for each unit of memory."""

    def __init__(self, timeline: Timeline, target: Target) -> None:
        self.unit, self.overhead = alignment(target), dma_overhead(target)
        self.all_units = (1 << capacity(target) // self.unit) - 1
        self.idle = [0 if step.task.on_dma else step.cycles for step in timeline.steps]
        self.taken = [0] * len(timeline.steps)
        for block in timeline.blocks:
            self._toggle(block)

    def spread(self, transfer: Transfer, steps: range, furthest_first: bool = False) -> None:
        """Split a transfer over the idle time of `steps`, which are given nearest first."""
        block = transfer.block
        self._toggle(block)
        pieces, left = [], transfer.units
        own = functools.reduce(operator.or_, self.taken[block.first : block.last + 1])
        chosen = self._free_starts(own, block.size)
        room = self._taken_up_to(own, steps)
        for step, taken in self._furthest_first(room, block.size) if furthest_first else room:
            if units := self._units_that_fit(transfer, left, step, eager=step == steps[0]):
                if not (starts := self._free_starts(taken, block.size)):
                    break
                pieces.append(Piece(step, 0, units))
                left, chosen = left - units, chosen & starts
            if not left:
                break
        if pieces:
            nearest = -1 if furthest_first else 0
            pieces[nearest] = pieces[nearest]._replace(units=pieces[nearest].units + left)
            for step, _, units in pieces:
                self.idle[step] -= self.overhead + transfer.cycles_for(units)
        transfer.pieces = sorted(pieces) or [Piece(transfer.step, steps.step, transfer.units)]
        block.first = min(block.first, transfer.pieces[0].step)
        block.last = max(block.last, transfer.pieces[-1].step)
        # Weights gather at the top, out of the way of the tensors.
        if block.buffer.role == "constant":
            block.address = (chosen.bit_length() - 1) * self.unit
        elif not chosen >> block.address // self.unit & 1:
            block.address = ((chosen & -chosen).bit_length() - 1) * self.unit
        self._toggle(block)

    def _taken_up_to(self, taken: int, steps: range) -> Iterator[tuple[int, int]]:
        """Each step, with the memory that is taken in it or in any step that came before."""
        for step in steps:
            taken |= self.taken[step]
            yield step, taken

    def _furthest_first(self, room: Iterator[tuple[int, int]], size: int) -> list[tuple[int, int]]:
        """Those steps in reverse, from the furthest up to which `size` bytes stay free."""
        steps = list(room)
        end = bisect.bisect_left(steps, True, key=lambda each: not self._free_starts(each[1], size))
        return steps[:end][::-1]

    def _units_that_fit(self, transfer: Transfer, left: int, step: int, eager: bool) -> int:
        """How many units fit into a step's idle time. 0 if that is not worth a DMA job."""
        spare = self.idle[step] - self.overhead
        units = spare * transfer.units // transfer.cycles
        if units >= left:
            return left
        if units > CACHE_LINE:
            units -= units % CACHE_LINE
        if eager and self.idle[step] > 0:
            return max(units, 1)
        return units if spare >= self.overhead else 0

    def _free_starts(self, taken: int, size: int) -> int:
        """The bit mask of the addresses at which `size` free bytes begin."""
        starts, length, wanted = self.all_units & ~taken, 1, size // self.unit
        while length < wanted and starts:
            shift = min(length, wanted - length)
            starts &= starts >> shift
            length += shift
        return starts

    def _toggle(self, block: Block) -> None:
        """Mark a block's memory as taken, or as free again."""
        units = ((1 << block.size // self.unit) - 1) << block.address // self.unit
        for step in range(block.first, block.last + 1):
            self.taken[step] ^= units
