"""From a timeline to the jobs of a program."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import cast

from neutronkit import microcode
from neutronkit.compiler.layers import Box, Kernel, Shape, Tile
from neutronkit.compiler.schedule.cost import core_boxes, round_up
from neutronkit.compiler.schedule.dataflow import ROWS, Access, Buffer, Role, shape_of
from neutronkit.compiler.schedule.packing import Request, pack
from neutronkit.compiler.schedule.steps import Block, Launch, Timeline, Transfer
from neutronkit.microcode import DMA, Job, Space, View
from neutronkit.microcode.view import Dims
from neutronkit.targets import Target

DRAM_ALIGNMENT = 64

_SPACES: dict[Role, Space] = {
    "input": Space.INPUT,
    "state": Space.STATE,
    "output": Space.OUTPUT,
    "constant": Space.CONSTANT,
    "internal": Space.SCRATCH,
}


class Emitter:
    def __init__(self, timeline: Timeline, target: Target) -> None:
        self.timeline, self.target = timeline, target
        self.local = Space.TCM if target.has_tcm else Space.SCRATCH
        self.addresses: dict[Buffer, int] = {}
        live_ranges = self._dram_live_ranges()
        self.constants = self._join(each for each in live_ranges if each.role == "constant")
        spilled = [buffer for buffer in live_ranges if buffer.role == "internal"]
        addresses, size = pack(
            [Request(round_up(each.size, DRAM_ALIGNMENT), *live_ranges[each]) for each in spilled]
        )
        self.addresses.update(zip(spilled, addresses, strict=True))
        self.scratch_bytes = size if target.has_tcm else timeline.memory

    def ticks(self) -> dict[tuple[int, int], list[tuple[int, Job]]]:
        """Each tick's jobs, keyed by step and side. A job comes with the index of its task."""
        ticks: dict[tuple[int, int], list[tuple[int, Job]]] = defaultdict(list)
        for index, step in enumerate(self.timeline.steps):
            ticks[index, 0] += ((step.task.index, job) for job in self._step_jobs(step))
        for transfer in self.timeline.transfers:
            start = 0
            for at, side, units in transfer.pieces:
                job = self._transfer_job(transfer, start, start + units)
                ticks[at, side].append((transfer.access.task, job))
                start += units
        return dict(sorted(ticks.items()))

    def place(self, access: Access, region: Box, block: Block | None) -> View:
        """Where a region of an operand lies: in its block, or without one in its buffer."""
        if block is not None and block.kind == "tile":
            return self._in_tile(access, region, block.region, block)
        buffer = access.buffer
        shape, strides = _dims(shape_of(region)), _dims(access.strides)
        offset = access.offset + _offset(region, strides)
        if block is None:
            address = self.addresses.get(buffer, 0) + offset
            return View(
                _SPACES[buffer.role], address, shape, strides, access.element, slot=buffer.index
            )
        space, slot = (Space.OUTPUT, block.in_output.index) if block.in_output else (self.local, 0)
        if not block.ring_rows:
            return View(space, block.address + offset, shape, strides, access.element, slot=slot)
        row, within = divmod(offset, strides[ROWS])
        row, address = row % block.ring_rows, block.address + within
        if row + shape[ROWS] <= block.ring_rows:
            address += row * strides[ROWS]
            return View(space, address, shape, strides, access.element, slot=slot)
        return View(space, address, shape, strides, access.element, block.ring_rows, row, slot=slot)

    def _in_tile(self, access: Access, region: Box, held: Box, block: Block) -> View:
        strides = _dims(access.packed_strides(shape_of(held)))
        address = block.address + _offset(region, strides) - _offset(held, strides)
        return View(self.local, address, _dims(shape_of(region)), strides, access.element)

    def _step_jobs(self, step: Launch) -> Iterator[Job]:
        task = step.task
        if task.on_dma:
            yield self._job(step, step.box, DMA)
            return
        for core, part in enumerate(core_boxes(task, shape_of(step.box), self.target)):
            spans = zip(step.box, part, strict=True)
            yield self._job(step, tuple((at + a, at + b) for (at, _), (a, b) in spans), core)

    def _job(self, step: Launch, box: Box, engine: int) -> Job:
        layer, accesses = step.task.layer, step.task.accesses
        regions = [access.region(box) for access in accesses]
        views = list(map(self.place, accesses, regions, step.blocks))
        if not isinstance(layer, Kernel):
            return microcode.Copy(input=views[0], output=views[1], engine=engine)
        count = len(layer.inputs)
        job = layer.job(Tile(box, views[:count], views[count:], regions[:count]))
        job.engine = engine
        return job

    def _transfer_job(self, transfer: Transfer, start: int, stop: int) -> Job:
        access = transfer.access
        held = tuple(
            (at, at + size) for (at, _), size in zip(transfer.region, transfer.shape, strict=True)
        )
        at = held[transfer.axis][0]
        region = (*held[: transfer.axis], (at + start, at + stop), *held[transfer.axis + 1 :])
        in_dram, in_tcm = (
            self.place(access, region, None),
            self._in_tile(access, region, held, transfer.block),
        )
        source, destination = (in_tcm, in_dram) if transfer.is_store else (in_dram, in_tcm)
        return microcode.Copy(input=source, output=destination, engine=DMA)

    def _join(self, constants: Iterable[Buffer]) -> bytes:
        """The constants' bytes, each at an aligned address."""
        pieces: list[bytes] = []
        end = 0
        for buffer in constants:
            start = self.addresses[buffer] = round_up(end, DRAM_ALIGNMENT)
            pieces += bytes(start - end), buffer.data
            end = start + len(buffer.data)
        return b"".join(pieces)

    def _dram_live_ranges(self) -> dict[Buffer, tuple[int, int]]:
        """The first and last step at which each buffer is used outside the TCM."""
        steps: dict[Buffer, list[int]] = defaultdict(list)
        for transfer in self.timeline.transfers:
            steps[transfer.access.buffer] += (piece.step for piece in transfer.pieces)
        for index, step in enumerate(self.timeline.steps):
            for access, block in zip(step.task.accesses, step.blocks, strict=True):
                if block is None:
                    steps[access.buffer].append(index)
        return {buffer: (min(used), max(used)) for buffer, used in steps.items()}


def _dims(values: Shape) -> Dims:
    return cast("Dims", values)


def _offset(region: Box, strides: Shape) -> int:
    (n, _), (y, _), (x, _), (c, _) = region
    return n * strides[0] + y * strides[1] + x * strides[2] + c * strides[3]
