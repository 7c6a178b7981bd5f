"""From a plan to the steps that carry it out, with an initial address for everything in the TCM."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from neutronkit.compiler.layers import WHOLE, Box, Shape
from neutronkit.compiler.schedule.cost import (
    ceil_div,
    copy_cycles,
    dma_cycles,
    dma_overhead,
    launch_cycles,
    round_up,
    setup_cycles,
)
from neutronkit.compiler.schedule.dataflow import Access, Buffer, Task, shape_of, whole
from neutronkit.compiler.schedule.groups import Group, TilingPlan, alignment, capacity
from neutronkit.compiler.schedule.packing import Request, pack
from neutronkit.microcode import Element
from neutronkit.targets import Target

Kind = Literal["tensor", "rolling", "tile"]


@dataclass(eq=False)
class Block:
    """A piece of the TCM or the arena, in use from step `first` to step `last`."""

    buffer: Buffer
    kind: Kind
    size: int
    first: int
    last: int
    address: int = 0
    ring_rows: int = 0
    region: Box = ()
    """The part of its operand that a tile holds."""
    in_output: Buffer | None = None
    """The output whose memory it reuses, if any. It is then not in `Timeline.blocks`."""


class Piece(NamedTuple):
    """A part of a transfer, and when it is made: with a step, or alone before or after it."""

    step: int
    side: int
    """-1 before, 0 with, 1 after."""
    units: int


@dataclass(eq=False)
class Transfer:
    """The load that fills a block, or the store that empties it."""

    access: Access
    region: Box
    block: Block
    step: int
    """The step that waits for the load, or that the store waits for."""
    cycles: int
    """Without the overhead, which each piece pays."""
    axis: int
    units: int
    """Pieces are ranges of the `units` indices of this axis."""
    pieces: list[Piece] = field(default_factory=list)

    @property
    def is_store(self) -> bool:
        return self.access.writes

    @property
    def shape(self) -> Shape:
        return self.access.stored(shape_of(self.region))

    def cycles_for(self, units: int) -> int:
        return ceil_div(self.cycles * units, self.units)


@dataclass(eq=False)
class Launch:
    """One launch. An operand without a block is used where it lies in DRAM or flash."""

    task: Task
    group: int
    box: Box
    cycles: int
    blocks: list[Block | None]


@dataclass
class Timeline:
    """A schedule: the launches in order, their memory, and the transfers that feed them."""

    steps: list[Launch]
    blocks: list[Block]
    transfers: list[Transfer]
    memory: int
    """The highest address that the initial layout uses."""

    def dma_loads(self, target: Target) -> Counter[tuple[int, int]]:
        """The DMA's cycles by step and side."""
        loads: Counter[tuple[int, int]] = Counter()
        for index, step in enumerate(self.steps):
            loads[index, 0] = step.cycles * step.task.on_dma
        for transfer in self.transfers:
            for at, side, units in transfer.pieces:
                loads[at, side] += dma_overhead(target) + transfer.cycles_for(units)
        return loads

    def cycles(self, target: Target) -> int:
        return sum(
            load if side else max(load, self.steps[at].cycles)
            for (at, side), load in self.dma_loads(target).items()
        )


def lay_out(plan: TilingPlan, target: Target) -> Timeline:
    expander = _Expander(plan, target)
    for index, group in enumerate(plan.groups):
        expander.expand(index, group)
    return expander.finish()


class _Expander:
    """Turns each group of a plan into steps, and makes their blocks and transfers."""

    def __init__(self, plan: TilingPlan, target: Target) -> None:
        self.plan, self.target, self.unit = plan, target, alignment(target)
        self.steps: list[Launch] = []
        self.transfers: list[Transfer] = []
        self.buffer_blocks: dict[Buffer, Block] = {}
        self.tiles: dict[Access, list[Block]] = {}
        self.slots: list[list[Block]] = []
        """Lists of blocks that use one address, one after the other."""

    def expand(self, index: int, group: Group) -> None:
        setups = {task: setup_cycles(task, self.target) for task in group.tasks}
        for task, box in group.launch_order():
            blocks = [self._block(group, task, access, box) for access in task.accesses]
            for block in filter(None, blocks):
                block.last = len(self.steps)
            cycles = launch_cycles(task, shape_of(box), self.target) + setups.pop(task, 0)
            if task.on_dma and not any(blocks):
                cycles += copy_cycles(task, shape_of(box), self.target)  # out of DRAM and back in
            self.steps.append(Launch(task, index, box, cycles, blocks))
        for tiles in self.tiles.values():
            self.slots += (tiles[slot :: group.slots] for slot in range(len(tiles[: group.slots])))
        self.tiles = {}

    def finish(self) -> Timeline:
        slots = self.slots + [[block] for block in dict.fromkeys(self.buffer_blocks.values())]
        requests = [
            Request(
                max(block.size for block in slot),
                self.steps[slot[0].first].group,
                self.steps[slot[-1].last].group,
                may_move=slot[0].buffer.role == "constant",
            )
            for slot in slots
        ]
        addresses, memory = pack(requests, enough=capacity(self.target))
        for slot, address in zip(slots, addresses, strict=True):
            for block in slot:
                block.address = address
        blocks = [block for slot in slots for block in slot]
        return Timeline(self.steps, blocks, self.transfers, memory)

    def _block(self, group: Group, task: Task, access: Access, box: Box) -> Block | None:
        buffer = access.buffer
        if buffer in group.rings or buffer in self.plan.resident:
            if buffer in self.plan.in_place_results:
                self.buffer_blocks[buffer] = self.buffer_blocks[self.plan.in_place_results[buffer]]
            elif buffer not in self.buffer_blocks:
                self.buffer_blocks[buffer] = self._buffer_block(buffer, group.rings.get(buffer, 0))
            return self.buffer_blocks[buffer]
        if task.on_dma or not self.target.has_tcm:
            return None
        region = access.region(box)
        tiles = self.tiles.setdefault(access, [])
        if access.writes or not tiles or tiles[-1].region != region:
            size = math.prod(access.stored(shape_of(region))) * access.itemsize
            tiles.append(self._new_block(buffer, "tile", size))
            tiles[-1].region = region
            self._transfer(access, region, tiles[-1])
        return tiles[-1]

    def _buffer_block(self, buffer: Buffer, ring_rows: int) -> Block:
        if ring_rows:
            block = self._new_block(buffer, "rolling", ring_rows * buffer.pitch)
            block.ring_rows = ring_rows
            return block
        block = self._new_block(buffer, "tensor", buffer.size)
        if buffer.role != "internal":
            run = _contiguous_access(buffer.accesses[0], 0, buffer.size)
            self._transfer(run, whole(run.shape), block)
        return block

    def _new_block(self, buffer: Buffer, kind: Kind, size: int) -> Block:
        return Block(buffer, kind, round_up(size, self.unit), len(self.steps), len(self.steps))

    def _transfer(self, access: Access, region: Box, block: Block) -> None:
        shape = access.stored(shape_of(region))
        size = math.prod(shape) * access.itemsize
        cycles = dma_cycles(size, access.run_bytes(shape), self.target)
        if access.run_bytes(shape) == size:
            access = _contiguous_access(access, access.byte_range(region)[0], size)
            shape, region = access.shape, whole(access.shape)
        axis = next((axis for axis in access.order if shape[axis] > 1), 0)
        step = len(self.steps)
        self.transfers.append(Transfer(access, region, block, step, cycles, axis, shape[axis]))


def _contiguous_access(access: Access, offset: int, size: int) -> Access:
    """An access to contiguous bytes of the same buffer, which can be split anywhere."""
    shape, strides = (1, 1, 1, size), (size, size, size, 1)
    return Access(
        access.task, access.buffer, access.writes, offset, shape, strides, Element.INT8, 1, WHOLE
    )
