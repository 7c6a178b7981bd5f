"""Cutting one task into tiles: by batches, rows, then columns, and across those by channels."""

import itertools
import math
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from neutronkit.compiler.layers import SAME, Box, Shape
from neutronkit.compiler.schedule.cost import (
    ceil_div,
    launch_cycles,
    least_cycles,
    setup_cycles,
    tiles,
)
from neutronkit.compiler.schedule.dataflow import CHANNELS, ROWS, Access, Buffer, Task
from neutronkit.compiler.schedule.groups import (
    Group,
    Traffic,
    is_single_use_constant,
    tile_sizes,
    traffic_of,
)
from neutronkit.targets import Target

CHANNELS_INSIDE = (0, 1, 2, 3)
"""Each piece of the input is loaded once, and the weights stream past it."""
CHANNELS_OUTSIDE = (3, 0, 1, 2)
"""Each piece of the weights is loaded once, and the input streams past it."""

Score = Callable[[Group], int | None]
"""Lower is better, and None means that the group does not fit."""
_HOPELESS = sys.maxsize
"""The score of a tiling that was skipped. Unlike None, it uses up the search's patience."""


@dataclass(eq=False, kw_only=True)
class Tiling(Group):
    """A group of one task, cut into tiles."""

    tile: Shape
    order: Shape

    def launch_order(self) -> Iterator[tuple[Task, Box]]:
        (task,) = self.tasks
        return ((task, box) for box in tiles(task.shape, self.tile, self.order))


class Tiler:
    """Makes the tilings of one task on demand, and remembers them."""

    def __init__(self, task: Task, target: Target) -> None:
        self.task, self.target = task, target
        self.made: dict[tuple[Shape, Shape, int], Tiling] = {}
        self._ideals: dict[int, Tiling] = {}
        self._extents: dict[tuple[Access, int, int], tuple[int, int]] = {}

    def untiled(self) -> Tiling:
        return self.tiling(self.task.shape)

    def smallest(self) -> Tiling:
        return self.tiling(self.task.granules, slots=1)

    def search(self, score: Score, patience: int, prunes: bool) -> dict[Tiling, int]:
        """Tilings that fit and their scores, from coarse to fine until `patience` are no better."""
        whole = score(self.untiled())
        if self.task.on_dma or (prunes and not self._may_beat(whole, 2, score)):
            return {} if whole is None else {self.untiled(): whole}
        if whole is None and score(self.smallest()) is None:
            return {}
        double = self._search(score, patience, prunes, slots=2)
        # Double buffering does not pay if it forces tiles so small that launches dominate.
        too_small = all(tiling.compute > 2 * self.untiled().compute for tiling in double)
        return double | (self._search(score, patience, prunes, slots=1) if too_small else {})

    def _may_beat(self, best: int | None, launches: int, score: Score) -> bool:
        """Whether so many launches would beat `best` on balanced cores, with nothing to stage."""
        if best is None:
            return True
        if launches not in self._ideals:
            whole = self.untiled()
            overhead = int((launches - 1) * self.target.job_overhead_cycles)
            self._ideals[launches] = replace(
                whole,
                compute=least_cycles(self.task, self.target) + overhead,
                launches=math.prod(self.task.shape),
                constants=Traffic(cycles=whole.constants.cycles),
                traffic={key: Traffic(cycles=each.cycles) for key, each in whole.traffic.items()},
            )
        bound = score(self._ideals[launches])
        return bound is not None and bound < best

    def _search(self, score: Score, patience: int, prunes: bool, slots: int) -> dict[Tiling, int]:
        found: dict[Tiling, int] = {}
        images = self._image_tiles

        def best_for(channels: int) -> int | None:
            return _best_score((try_tile((*image, channels)) for image in images), patience)

        def try_tile(tile: Shape) -> int | None:
            shape = self.task.shape
            launches = math.prod(map(ceil_div, shape, tile))
            if prunes and not self._may_beat(min(found.values(), default=None), launches, score):
                return _HOPELESS
            nested = tile[CHANNELS] < shape[CHANNELS] and tile[:CHANNELS] != shape[:CHANNELS]
            scores = []
            for order in (CHANNELS_INSIDE, CHANNELS_OUTSIDE)[: 1 + nested]:
                tiling = self.tiling(tile, order, slots)
                if (value := score(tiling)) is not None:
                    found[tiling] = value
                    scores.append(value)
            return min(scores, default=None)

        granule = self.task.granules[CHANNELS]
        block = math.lcm(granule, self.target.pipes)
        sizes = tile_sizes(self.task.shape[CHANNELS], granule, block, block * self.target.cores)
        _best_score(map(best_for, sizes), patience)
        return found

    @cached_property
    def _image_tiles(self) -> list[Shape]:
        shape, granules = self.task.shape, self.task.granules
        images: dict[Shape, None] = {}
        for axis in range(CHANNELS):
            even = granules[axis] * (self.target.cores if axis >= ROWS else 1)
            for size in tile_sizes(shape[axis], granules[axis], even):
                images[(*granules[:axis], size, *shape[axis + 1 : CHANNELS])] = None
        return list(images)

    def tiling(self, tile: Shape, order: Shape = CHANNELS_INSIDE, slots: int = 2) -> Tiling:
        key = tile, order, slots
        if key not in self.made:
            self.made[key] = self._tiling(*key)
        return self.made[key]

    def _tiling(self, tile: Shape, order: Shape, slots: int) -> Tiling:
        task = self.task
        counts = tuple(map(ceil_div, task.shape, tile))
        constants = Traffic()
        traffic: dict[Buffer, Traffic] = {}
        for access in task.accesses if self.target.has_tcm and not task.on_dma else ():
            staged = self._traffic(access, tile, order, counts, slots)
            if is_single_use_constant(access.buffer):
                constants = constants.plus(staged)
            else:
                traffic[access.buffer] = staged.plus(traffic.get(access.buffer, Traffic()))
        launches = math.prod(counts)
        return Tiling(
            tasks=(task,),
            compute=setup_cycles(task, self.target) + self._compute(tile),
            launches=launches,
            constants=constants,
            traffic=traffic,
            rings={},
            slots=slots,
            overlaps=slots > 1 or launches == 1,
            tile=tile,
            order=order,
        )

    def _compute(self, tile: Shape) -> int:
        kinds = [
            [(part, count) for part, count in ((size, total // size), (total % size, 1)) if part]
            for total, size in zip(self.task.shape, tile, strict=True)
        ]
        return sum(
            launch_cycles(self.task, tuple(part for part, _ in choice), self.target)
            * math.prod(count for _, count in choice)
            for choice in itertools.product(*kinds)
        )

    def _traffic(
        self, access: Access, tile: Shape, order: Shape, counts: Shape, slots: int
    ) -> Traffic:
        largest, total = [], []
        followed = set()
        for axis, reach in enumerate(access.reaches):
            extent = access.shape[axis], access.shape[axis]
            if reach is not None:
                extent = self._extent(access, axis, reach.axis, tile[reach.axis])
                if counts[reach.axis] > 1:
                    followed.add(reach.axis)
            largest.append(extent[0])
            total.append(extent[1] if access.strides[axis] else ceil_div(extent[1], extent[0]))
        # A tile is reloaded only by the loops down to the innermost one that indexes it.
        moving = order[: max((order.index(axis) + 1 for axis in followed), default=0)]
        count = math.prod(counts[axis] for axis in moving)
        repeats = math.prod(counts[axis] for axis in moving if axis not in followed)
        shape = access.stored(tuple(largest))
        return traffic_of(access, shape, math.prod(total) * repeats, count, slots, self.target)

    def _extent(self, access: Access, axis: int, followed: int, tile: int) -> tuple[int, int]:
        """Along one axis: the longest span that any tile needs, and the sum of all their spans."""
        key, size = (access, axis, tile), self.task.shape[followed]
        if access.reaches[axis] == SAME[followed] and access.shape[axis] == size:
            return min(tile, size), size
        if key not in self._extents:
            spans = (access.span(axis, at, min(at + tile, size)) for at in range(0, size, tile))
            lengths = [stop - start for start, stop in spans]
            self._extents[key] = max(lengths), sum(lengths)
        return self._extents[key]


def _best_score(scores: Iterator[int | None], patience: int) -> int | None:
    """The lowest score, stopping once `patience` scores in a row have not improved on it."""
    best, misses = None, 0
    for score in scores:
        if score is not None and (best is None or score < best):
            best, misses = score, 0
        elif best is not None and (misses := misses + 1) >= patience:
            break
    return best
