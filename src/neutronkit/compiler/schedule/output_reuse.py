"""On Neutron-C, an output's memory serves as scratch until the output is first written."""

import itertools
from collections.abc import Sequence

from neutronkit.compiler.schedule.dataflow import Buffer
from neutronkit.compiler.schedule.packing import Request, lowest_gap, pack
from neutronkit.compiler.schedule.steps import Block, Timeline


def reuse_outputs(timeline: Timeline) -> None:
    """Move blocks out of the arena and into the outputs, if that makes the arena smaller."""
    in_arena = _by_memory_pressure(timeline)
    placements: dict[Buffer, dict[Block, int]] = {}
    for output, first_write in _first_writes(timeline).items():
        offsets = placements[output] = {}
        for block in in_arena:
            if block.last < first_write and _can_reuse_output(block, output):
                offset = _lowest_free_offset(block, offsets)
                if offset + block.size <= output.size:
                    offsets[block] = offset
        in_arena = [block for block in in_arena if block not in offsets]
    if not any(placements.values()):
        return
    addresses, memory = pack([Request(each.size, each.first, each.last) for each in in_arena])
    if memory >= timeline.memory:
        return
    for block, address in zip(in_arena, addresses, strict=True):
        block.address = address
    for output, offsets in placements.items():
        for block, offset in offsets.items():
            block.in_output, block.address = output, offset
    timeline.blocks = [block for block in timeline.blocks if block.in_output is None]
    timeline.memory = memory


def _by_memory_pressure(timeline: Timeline) -> Sequence[Block]:
    """Sort the blocks by the peak memory use while they are live, then by size, largest first."""
    changes = [0] * (len(timeline.steps) + 1)
    for block in timeline.blocks:
        changes[block.first] += block.size
        changes[block.last + 1] -= block.size
    in_use = list(itertools.accumulate(changes))
    return sorted(timeline.blocks, key=lambda b: (-max(in_use[b.first : b.last + 1]), -b.size))


def _first_writes(timeline: Timeline) -> dict[Buffer, int]:
    """The first step that touches each output."""
    steps: dict[Buffer, int] = {}
    for index, step in enumerate(timeline.steps):
        for access in step.task.accesses:
            if access.buffer.role == "output":
                steps.setdefault(access.buffer, index)
    return steps


def _can_reuse_output(block: Block, output: Buffer) -> bool:
    """The block must fit, and have no wider elements: an output is aligned only for its own."""
    fits = block.size <= output.size
    return fits and block.buffer.accesses[0].itemsize <= output.accesses[0].itemsize


def _lowest_free_offset(block: Block, offsets: dict[Block, int]) -> int:
    """The lowest offset at which `block` overlaps no placed block that is live at the same time."""
    taken = (
        (offset, offset + other.size)
        for other, offset in offsets.items()
        if other.first <= block.last and block.first <= other.last
    )
    return lowest_gap(sorted(taken), block.size)
