"""A group is a run of tasks that is tiled as one. A plan is a sequence of groups."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from neutronkit.compiler.layers import Box, Shape
from neutronkit.compiler.schedule.cost import ceil_div, dma_cycles, dma_overhead, round_up
from neutronkit.compiler.schedule.dataflow import Access, Buffer, Task
from neutronkit.targets import Target


def alignment(target: Target) -> int:
    """Allocations come in units of this: whole cache lines, unless memory is scarce."""
    if target.tcm_bytes < 32 * 1024:
        return 16
    return round_up(ceil_div(target.tcm_bytes, 8192), 64)


def capacity(target: Target) -> int:
    return target.tcm_bytes - target.tcm_bytes % alignment(target)


class Traffic(NamedTuple):
    """The TCM bytes and DMA cycles needed to stream a buffer a tile at a time."""

    memory: int = 0
    cycles: int = 0
    head: int = 0
    """The cycles to load the first tile, before which the group cannot start."""
    tail: int = 0
    """The cycles to store the last tile, after the group has finished."""

    def plus(self, other: Traffic) -> Traffic:
        return Traffic(
            self.memory + other.memory,
            self.cycles + other.cycles,
            self.head + other.head,
            self.tail + other.tail,
        )


def traffic_of(
    access: Access, largest: Shape, elements: int, count: int, slots: int, target: Target
) -> Traffic:
    """The traffic of `count` tiles, with `elements` in all, that rotate through `slots` buffers."""
    size = math.prod(largest) * access.itemsize
    run, overhead = access.run_bytes(largest), dma_overhead(target)
    edge = overhead + dma_cycles(size, run, target)
    return Traffic(
        memory=round_up(size, alignment(target)) * min(slots, count),
        cycles=count * overhead + dma_cycles(elements * access.itemsize, run, target),
        head=0 if access.writes else edge,
        tail=edge if access.writes else 0,
    )


@dataclass(eq=False, kw_only=True)
class Group(ABC):
    tasks: Sequence[Task]
    compute: int
    """The cycles of all its launches."""
    launches: int
    constants: Traffic
    """The traffic of the constants that only one task reads."""
    traffic: dict[Buffer, Traffic]
    """The traffic of each other buffer, if it is not resident in the TCM."""
    rings: dict[Buffer, int]
    """The rolling buffers, and how many rows each holds."""
    ring_bytes: int = 0
    slots: int = 1
    """The tiles of an operand that the TCM holds at once."""
    overlaps: bool = True
    """Whether the DMA can work on one tile while the cores work on another."""

    @property
    def first(self) -> int:
        return self.tasks[0].index

    @property
    def last(self) -> int:
        return self.tasks[-1].index

    @abstractmethod
    def launch_order(self) -> Iterator[tuple[Task, Box]]: ...

    def staging_bytes(self, resident: Set[Buffer]) -> int:
        """The TCM that the group needs besides the resident buffers."""
        staged = sum(each.memory for buffer, each in self.traffic.items() if buffer not in resident)
        return self.ring_bytes + self.constants.memory + staged


def is_single_use_constant(buffer: Buffer) -> bool:
    """Whether it is a constant that only one task reads, and so is never worth keeping."""
    return buffer.role == "constant" and not buffer.may_be_resident


@dataclass(frozen=True)
class TilingPlan:
    groups: tuple[Group, ...]
    resident: frozenset[Buffer]
    """The buffers that stay whole in the TCM, or on Neutron-C in the arena."""
    in_place_results: Mapping[Buffer, Buffer] = field(default_factory=dict)
    """For each result that is computed in place, the operand that it overwrites."""


@lru_cache(maxsize=1024)
def tile_sizes(size: int, granule: int, *preferred: int) -> tuple[int, ...]:
    """Tile sizes that cut `size` about evenly, largest first. Multiples of `preferred` win."""
    sizes = {size: None}
    parts = 2
    while (part := round_up(ceil_div(size, parts), granule)) > granule:
        unit = max((unit for unit in preferred if unit <= part), default=granule)
        sizes[min(size, round_up(part, unit))] = None
        parts += max(1, 1 << (parts.bit_length() - 2))
    sizes[min(size, granule)] = None
    return tuple(sizes)
