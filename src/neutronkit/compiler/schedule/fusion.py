"""Depth-first fusion: tasks take turns on stripes of rows, and pass them in rolling buffers.

No row is computed twice. The last task sets the pace, and each earlier one keeps just far enough
ahead of its readers. A task's `progress` lists the rows that it has done after each stripe, from
the last stripe backwards, since earlier tasks may need more stripes to get ahead.
"""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from neutronkit.compiler.layers import Box, Slide, Span
from neutronkit.compiler.schedule.cost import ceil_div, launch_cycles, round_up, setup_cycles
from neutronkit.compiler.schedule.dataflow import ROWS, Access, Buffer, Task, shape_of, whole
from neutronkit.compiler.schedule.groups import (
    Group,
    Traffic,
    alignment,
    is_single_use_constant,
    tile_sizes,
    traffic_of,
)
from neutronkit.targets import Target


@dataclass(eq=False, kw_only=True)
class Cascade(Group):
    """A group of fused tasks."""

    progress: Sequence[list[int]]

    def launch_order(self) -> Iterator[tuple[Task, Box]]:
        for stripe in reversed(range(max(map(len, self.progress)) - 1)):
            for task, done in zip(self.tasks, self.progress, strict=True):
                if stripe + 1 < len(done) and done[stripe + 1] < done[stripe]:
                    yield task, _stripe(task, (done[stripe + 1], done[stripe]))


class Pace(NamedTuple):
    """The last task of a cascade computes `height` rows once in every `period` stripes.

    A period above 1 lets the taller maps before a stride go a row at a time too.
    """

    height: int
    period: int = 1


def paces(task: Task) -> list[Pace]:
    """The paces to try for the last task of a cascade, tallest stripes first."""
    heights = tile_sizes(task.shape[ROWS], task.granules[ROWS])[1:] if _may_fuse(task) else ()
    return [Pace(height) for height in heights]


def cascades(tasks: Sequence[Task], pace: Pace, room: int, target: Target) -> Iterator[Cascade]:
    """Yield longer and longer cascades that end with the last task, until `room` is exceeded."""
    builder = _Builder(tasks[-1], pace, target)
    for task in reversed(tasks):
        rings = len(builder.rings)
        if not builder.prepend(task) or builder.ring_bytes + builder.constants.memory > room:
            return
        if len(builder.rings) > rings and task is not tasks[-1]:
            yield builder.cascade()


def _may_fuse(task: Task) -> bool:
    return task.shape[0] == 1 and all(access.buffer.role != "state" for access in task.accesses)


def _stripe(task: Task, rows: Span) -> Box:
    return (0, 1), rows, *whole(task.shape[2:])


class _Builder:
    """Grows a cascade backwards from its last task, keeping its costs up to date."""

    def __init__(self, last: Task, pace: Pace, target: Target) -> None:
        self.pace, self.target = pace, target
        starts = reversed(range(0, last.shape[ROWS], pace.height))
        self.last_progress = [
            last.shape[ROWS],
            *(start for start in starts for _ in range(pace.period)),
        ]
        """The progress of the last task."""
        self.tasks: list[Task] = []
        self.progress: dict[int, list[int]] = {}
        self.members: dict[Buffer, list[Access]] = {}
        self.spans: dict[Access, list[Span]] = {}
        self.compute = self.launches = self.ring_bytes = 0
        self.constants = Traffic()
        self.traffic: dict[Buffer, Traffic] = {}
        self.rings: dict[Buffer, int] = {}

    def cascade(self) -> Cascade:
        return Cascade(
            tasks=tuple(self.tasks),
            progress=[self.progress[task.index] for task in self.tasks],
            compute=self.compute,
            launches=self.launches,
            constants=self.constants,
            traffic=dict(self.traffic),
            rings=dict(self.rings),
            ring_bytes=self.ring_bytes,
        )

    def prepend(self, task: Task) -> bool:
        demands = self._demands(task) if _may_fuse(task) else None
        if demands is None:
            return False
        done = self.progress[task.index] = self._progress(task, demands)
        self.tasks.insert(0, task)
        stripes = [(start, stop) for stop, start in itertools.pairwise(done) if start < stop]
        for rows, count in Counter(stop - start for start, stop in stripes).items():
            self.compute += count * launch_cycles(task, (1, rows, *task.shape[2:]), self.target)
        self.compute += setup_cycles(task, self.target)
        self.launches += len(stripes)
        for access in task.accesses:
            self._add(task, access, stripes)
        return True

    def _demands(self, task: Task) -> list[list[int]] | None:
        """The rows that each reader needs by each stripe, or None if one does not go row by row."""
        demands = []
        for written in (access for access in task.accesses if access.writes):
            buffer = written.buffer
            for reader in self.members.get(buffer, ()):
                if reader.writes:
                    continue
                if not buffer.pitch or written.reaches[ROWS] != Slide(ROWS):
                    return None
                shift = _first_row(written)
                demands.append([stop - shift for _, stop in self._row_spans(reader)])
        return demands

    def _progress(self, task: Task, demands: list[list[int]]) -> list[int]:
        rows, granule, total = task.shape[ROWS], task.granules[ROWS], self.last_progress[0]
        demands = demands or [[ceil_div(done * rows, total) for done in self.last_progress]]
        # A long first stripe would set the size of a ring, so it is spread over extra stripes.
        usual = ceil_div(self.pace.height * rows, self.pace.period * total)
        longest = round_up(usual + usual // 4, granule)
        done = [rows]
        for wanted in itertools.islice(itertools.zip_longest(*demands, fillvalue=0), 1, None):
            done.append(min(done[-1], round_up(max(*wanted, done[-1] - longest, 0), granule)))
        while done[-1]:
            done.append(round_up(max(done[-1] - longest, 0), granule))
        return done

    def _row_spans(self, access: Access) -> list[Span]:
        """For each stripe, the range of the buffer's rows that this access keeps live."""
        if access not in self.spans:
            done, shift = self.progress[access.task], _first_row(access)
            spans = self.spans[access] = []
            for stop, start in itertools.pairwise(done):
                low, high = access.span(ROWS, min(start, done[0] - 1), max(stop, 1))
                if start == stop:
                    high = access.span(ROWS, 0, stop)[1] if stop else -shift
                spans.append((low + shift, high + shift))
        return self.spans[access]

    def _add(self, task: Task, access: Access, stripes: list[Span]) -> None:
        buffer = access.buffer
        members = self.members.setdefault(buffer, [])
        members.append(access)
        if buffer.role == "internal" and len(members) == len(buffer.accesses) and buffer.pitch:
            self.traffic.pop(buffer, None)
            self.rings[buffer] = self._ring_rows(members)
            self.ring_bytes += round_up(self.rings[buffer] * buffer.pitch, alignment(self.target))
        elif self.target.has_tcm and not task.on_dma:
            staged = self._traffic(task, access, stripes)
            if is_single_use_constant(buffer):
                self.constants = self.constants.plus(staged)
            else:
                self.traffic[buffer] = staged.plus(self.traffic.get(buffer, Traffic()))

    def _ring_rows(self, accesses: list[Access]) -> int:
        lines = [self._row_spans(access) for access in accesses]
        stripes = max(map(len, lines))
        # Before its first stripe, an access keeps its first row live and needs no others.
        padded = (line + [(line[-1][0], 0)] * (stripes - len(line)) for line in lines)
        by_stripe: Iterator[tuple[Span, ...]] = zip(*padded, strict=True)
        return max(max(high for _, high in spans) - min(spans)[0] for spans in by_stripe)

    def _traffic(self, task: Task, access: Access, stripes: list[Span]) -> Traffic:
        shape = list(access.stored(shape_of(access.region(whole(task.shape)))))
        elements, count = math.prod(shape), 1
        for axis, reach in enumerate(access.reaches):
            if reach is not None and reach.axis == ROWS:
                count = len(stripes)
                if access.strides[axis]:
                    lengths = shape_of(tuple(access.span(axis, *rows) for rows in stripes))
                    elements = elements // shape[axis] * sum(lengths)
                    shape[axis] = max(lengths)
        # One slot is enough: it is refilled while the other tasks take their turns.
        return traffic_of(access, tuple(shape), elements, count, 1, self.target)


def _first_row(access: Access) -> int:
    return access.offset // access.buffer.pitch
