"""Checks a program, byte by byte, against the rules of the machine.

It knows nothing of how programs are scheduled or allocated: it replays what each job reads and
writes on shadow memories.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from neutronkit.microcode.box import Box
from neutronkit.microcode.job import DMA, Access, Job
from neutronkit.microcode.opcodes import Conv, Copy, Depthwise, Fill, Pool
from neutronkit.microcode.program import Program, Tick
from neutronkit.microcode.view import Space, View

Kind = Literal[
    "conflict",  # two jobs of a tick share bytes, and one writes them
    "overlap",  # a job overwrites its own input
    "unwritten read",
    "unwritten output",
    "outside the TCM",
    "out of bounds",
    "read-only",
    "wrong engine",
]

_FILLED_BY_CALLER = (Space.CONSTANT, Space.INPUT, Space.STATE)
_READ_ONLY = (Space.CONSTANT, Space.INPUT)


@dataclass(frozen=True)
class Hazard:
    kind: Kind
    tick: int
    detail: str

    def __str__(self) -> str:
        return f"tick {self.tick}: {self.kind}: {self.detail}"


def find_hazards(program: Program) -> list[Hazard]:
    return list(_Replay(program).hazards())


def _boxes(view: View) -> list[Box]:
    """One box, or two if the rows wrap around a rolling buffer."""
    batch, rows, columns, channels = view.shape
    runs = [(0, rows)]
    if view.ring_rows:
        before_wrap = min(rows, view.ring_rows - view.ring_start)
        runs = [(view.ring_start, before_wrap), (0, rows - before_wrap)][: 1 + (rows > before_wrap)]
    strides = (*view.strides, 1)
    boxes = []
    for first, count in runs:
        sizes = (batch, count, columns, channels, view.element.size)
        # An axis without a stride repeats the same bytes.
        shape = tuple(n if stride else 1 for n, stride in zip(sizes, strides, strict=True))
        boxes.append(Box(view.address + first * view.strides[1], shape, strides))
    return boxes


class _Memory:
    def __init__(self, size: int, owner_type: np.dtype[Any], filled: bool) -> None:
        self.size = size
        self.filled = filled
        self.written = np.zeros(size, bool)
        #: During a tick, the number of the operand that writes each byte, from 1.
        self.writer = np.zeros(size, owner_type)


class _Use(NamedTuple):
    """One operand of one job."""

    position: int
    job: Job
    name: str
    access: Access
    view: View
    memory: _Memory
    boxes: list[Box]

    def __str__(self) -> str:
        return _describe(self.position, self.job, self.name, self.view)


def _describe(position: int, job: Job, name: str, view: View) -> str:
    place = f"{view.space.name.lower()}+{view.address:#x}"
    return f"the {name} of job {position} ({type(job).__name__}) at {place}"


class _Replay:
    def __init__(self, program: Program) -> None:
        self.program = program
        sizes = {
            Space.TCM: (program.tcm_bytes,),
            Space.SCRATCH: (program.scratch_bytes,),
            Space.CONSTANT: (len(program.constants),),
            Space.INPUT: program.input_bytes,
            Space.OUTPUT: program.output_bytes,
            Space.STATE: program.state_bytes,
        }
        operands = (sum(1 for job in tick for _ in job.operands()) for tick in program.ticks)
        owner_type = np.min_scalar_type(max(operands, default=0))
        self.memories = {
            (space, slot): _Memory(size, owner_type, space in _FILLED_BY_CALLER)
            for space, slots in sizes.items()
            for slot, size in enumerate(slots)
        }
        self.largest = max(memory.size for memory in self.memories.values())

    def hazards(self) -> Iterator[Hazard]:
        for number, tick in enumerate(self.program.ticks):
            for kind, detail in self._replay(tick):
                yield Hazard(kind, number, detail)
        for slot in range(len(self.program.output_bytes)):
            written = self.memories[Space.OUTPUT, slot].written
            if not written.all():
                detail = f"no job writes byte {np.argmin(written)} of output {slot}"
                yield Hazard("unwritten output", len(self.program.ticks), detail)

    def _replay(self, tick: Tick) -> Iterator[tuple[Kind, str]]:
        uses: list[_Use] = []
        for position, job in enumerate(tick):
            if problem := self._engine_problem(job):
                yield "wrong engine", f"job {position} ({type(job).__name__}) {problem}"
            for name, access, view in job.operands():
                memory, boxes = self.memories.get((view.space, view.slot)), _boxes(view)
                if memory is None or not all(box.fits(memory.size, self.largest) for box in boxes):
                    yield "out of bounds", _describe(position, job, name, view)
                else:
                    uses.append(_Use(position, job, name, access, view, memory, boxes))
        for use in uses:
            yield from self._check_alone(use)
        yield from _check_together(uses)

    def _engine_problem(self, job: Job) -> str | None:
        if job.engine != DMA:
            cores = self.program.cores
            return f"is on core {job.engine} of {cores}" if job.engine >= cores else None
        if not self.program.tcm_bytes:
            return "needs a data mover, which the chip lacks"
        return None if isinstance(job, Copy | Fill) else "computes on the data mover"

    def _check_alone(self, use: _Use) -> Iterator[tuple[Kind, str]]:
        if self.program.tcm_bytes and use.job.engine != DMA and use.view.space != Space.TCM:
            yield "outside the TCM", str(use)
        if Access.WRITE in use.access and use.view.space in _READ_ONLY:
            yield "read-only", str(use)
        needs_writer = Access.READ in use.access and not use.memory.filled
        if needs_writer and not all(box.of(use.memory.written).all() for box in use.boxes):
            yield "unwritten read", f"{use} has bytes that no earlier tick wrote"


def _check_together(uses: list[_Use]) -> Iterator[tuple[Kind, str]]:
    """Mark each written byte with its writer, and see who else touches a marked byte."""
    writes = [use for use in uses if Access.WRITE in use.access]
    reads = [use for use in uses if Access.WRITE not in use.access]
    for number, use in enumerate([*writes, *reads], 1):
        if use.view.space in _READ_ONLY:
            continue
        marks = [box.of(use.memory.writer) for box in use.boxes]
        writers = {int(n) for mark in marks if mark.any() for n in np.unique(mark)} - {0}
        for other in sorted(writers):
            writer = writes[other - 1]
            if writer.position != use.position:
                yield "conflict", f"{use} shares bytes with {writer}"
            elif not _is_in_place(use, writer):
                yield "overlap", f"{use} shares bytes with its {writer.name}"
        if number <= len(writes):
            for mark in marks:
                mark[...] = number
    for use in writes:
        for box in use.boxes:
            box.of(use.memory.writer)[...] = 0
            box.of(use.memory.written)[...] = True


def _is_in_place(read: _Use, write: _Use) -> bool:
    """Whether each element is read only for the result that replaces it."""
    slides_a_window = isinstance(read.job, Conv | Depthwise | Pool) and read.name != "partial"
    return _canonical(read.boxes) == _canonical(write.boxes) and not slides_a_window


def _canonical(boxes: list[Box]) -> list[tuple[int, list[tuple[int, int]]]]:
    """Boxes without the strides of their axes of size 1, which mean nothing."""
    return [
        (box.address, [axis for axis in zip(box.shape, box.strides, strict=True) if axis[0] != 1])
        for box in boxes
    ]
