"""The scheduler's view of a network: tasks, and the buffers that they access, in bytes."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from neutronkit.compiler.layers import (
    SAME,
    Box,
    Copy,
    Kernel,
    Layer,
    Network,
    Reach,
    Shape,
    Span,
    View,
    Work,
    dense_strides,
)
from neutronkit.compiler.schedule.aliasing import merge_axes, remove_copies
from neutronkit.graph import Tensor
from neutronkit.microcode import Element
from neutronkit.targets import Target

ROWS = 1
CHANNELS = 3
SHORTEST_BURST = 16
"""A copy in shorter runs of bytes than this is quicker on the cores than on the DMA."""

Role = Literal["input", "state", "output", "constant", "internal"]


@dataclass(eq=False)
class Buffer:
    """Storage that one tensor, or several that alias each other, live in."""

    name: str
    size: int
    role: Role
    index: int = 0
    """Its place among the program's inputs, states or outputs."""
    data: bytes = field(default=b"", repr=False)
    accesses: list[Access] = field(default_factory=list, repr=False)

    @property
    def first(self) -> int:
        return self.accesses[0].task

    @property
    def last(self) -> int:
        return self.accesses[-1].task

    @property
    def may_be_resident(self) -> bool:
        """Whether it can be worth keeping whole in the TCM."""
        shared = self.role in ("constant", "input") and self.first < self.last
        return self.role == "internal" or shared

    @cached_property
    def pitch(self) -> int:
        """The bytes per row, if every access goes through the rows in order. Otherwise 0."""
        pitch = self.accesses[0].strides[ROWS]
        return pitch if all(access.follows_rows(pitch) for access in self.accesses) else 0


@dataclass(eq=False)
class Access:
    """An operand of a task. Offset and strides are in bytes."""

    task: int
    buffer: Buffer
    writes: bool
    offset: int
    shape: Shape
    strides: Shape
    element: Element
    itemsize: int
    reaches: tuple[Reach | None, ...]
    order: Shape = (0, 1, 2, 3)
    """The axes of a tile's copy in the TCM, from the outermost in."""

    def span(self, axis: int, start: int, stop: int) -> Span:
        """The operand's indices along `axis` that the task's indices `start` to `stop` need."""
        reach, size = self.reaches[axis], self.shape[axis]
        if reach is None:
            return 0, size
        low, high = reach(start, stop)
        if 0 <= low < high <= size:
            return low, high
        low = min(max(low, 0), size - 1)
        return low, max(min(high, size), low + 1)

    def region(self, box: Box) -> Box:
        return tuple(
            self.span(axis, *box[reach.axis]) if reach else (0, self.shape[axis])
            for axis, reach in enumerate(self.reaches)
        )

    def stored(self, shape: Shape) -> Shape:
        """The shape of a tile's copy, which holds a repeated element only once."""
        if all(self.strides):
            return shape
        return tuple(size if step else 1 for size, step in zip(shape, self.strides, strict=True))

    def packed_strides(self, shape: Shape) -> Shape:
        """The strides of a tile's copy."""
        stored = self.stored(shape)
        dense = dense_strides(tuple(stored[axis] for axis in self.order), self.itemsize)
        return tuple(
            dense[self.order.index(axis)] if stored[axis] == shape[axis] else 0 for axis in range(4)
        )

    def run_bytes(self, shape: Shape) -> int:
        """The length of the contiguous runs of bytes that a tile occupies in the buffer."""
        run = self.itemsize
        for axis in reversed(self.order):
            if shape[axis] > 1 and self.strides[axis] not in (0, run):
                break
            run *= shape[axis]
        return run

    def byte_range(self, region: Box) -> Span:
        low = high = self.offset
        for (start, stop), stride in zip(region, self.strides, strict=True):
            ends = start * stride, (stop - 1) * stride
            low, high = low + min(ends), high + max(ends)
        return low, high + self.itemsize

    def follows_rows(self, pitch: int) -> bool:
        reach = self.reaches[ROWS]
        if pitch <= 0 or self.shape[0] > 1 or self.strides[ROWS] != pitch:
            return False
        low, high = self.byte_range(((0, 1), (0, 1), *whole(self.shape[2:])))
        return reach is not None and reach.axis == ROWS and low // pitch == (high - 1) // pitch


@dataclass(eq=False)
class Task:
    """A layer as the scheduler sees it, in four axes. Copies that became addressing have none."""

    index: int
    layer: Layer
    shape: Shape
    granules: Shape
    work: Work
    accesses: list[Access]
    """Inputs, then outputs."""
    on_dma: bool = False
    """A copy that the DMA makes straight from source to destination."""

    @property
    def is_kernel(self) -> bool:
        return isinstance(self.layer, Kernel)


class Dataflow(NamedTuple):
    tasks: list[Task]
    buffers: list[Buffer]


def whole(shape: Shape) -> Box:
    return tuple((0, size) for size in shape)


def shape_of(box: Box) -> Shape:
    return tuple([stop - start for start, stop in box])


def build_dataflow(layers: Sequence[Layer], network: Network, target: Target) -> Dataflow:
    builder = _Builder(network, target)
    for layer, uses in remove_copies(layers, network).items():
        views = [use.view for use in uses]
        if isinstance(layer, Kernel):
            builder.add_kernel(layer, views)
        else:
            for source, destination in _in_four_axes(*views):
                builder.add_copy(layer, source, destination)
    buffers = dict.fromkeys(access.buffer for task in builder.tasks for access in task.accesses)
    return Dataflow(builder.tasks, list(buffers))


class _Builder:
    def __init__(self, network: Network, target: Target) -> None:
        self.target = target
        self.tasks: list[Task] = []
        self.constants: dict[bytes, Buffer] = {}
        ports: dict[Role, Sequence[Tensor]] = {
            "output": network.outputs,
            "state": network.states,
            "input": network.inputs,
        }
        self.buffers = {
            tensor: Buffer(tensor.name, tensor.nbytes, role, index)
            for role, tensors in ports.items()
            for index, tensor in enumerate(tensors)
        }

    def add_kernel(self, kernel: Kernel, views: list[View]) -> None:
        operands = (*kernel.inputs, *kernel.outputs)
        accesses = [
            self._access(view, operand.reaches, writes=index >= len(kernel.inputs))
            for index, (view, operand) in enumerate(zip(views, operands, strict=True))
        ]
        granules = tuple(map(min, kernel.granules, kernel.shape))
        self.tasks.append(
            Task(len(self.tasks), kernel, kernel.shape, granules, kernel.work, accesses)
        )

    def add_copy(self, copy: Copy, source: View, destination: View) -> None:
        accesses = [
            self._access(source, SAME, writes=False),
            self._access(destination, SAME, writes=True),
        ]
        shape = source.shape
        burst = min(SHORTEST_BURST, math.prod(shape))
        on_dma = self.target.has_tcm and all(each.run_bytes(shape) >= burst for each in accesses)
        if not on_dma:
            # Tiles keep their buffer's axis order, so that the cores do the shuffling.
            for access in accesses:
                access.order = _outermost_first(access.strides)
        work = Work(taps=accesses[0].itemsize)
        self.tasks.append(Task(len(self.tasks), copy, shape, (1, 1, 1, 1), work, accesses, on_dma))

    def _access(self, view: View, reaches: tuple[Reach | None, ...], writes: bool) -> Access:
        buffer, itemsize = self._buffer(view.tensor), view.tensor.dtype.itemsize
        strides = tuple(stride * itemsize for stride in view.strides)
        offset, element = view.offset * itemsize, Element.of(view.tensor.dtype)
        access = Access(
            len(self.tasks), buffer, writes, offset, view.shape, strides, element, itemsize, reaches
        )
        buffer.accesses.append(access)
        return access

    def _buffer(self, tensor: Tensor) -> Buffer:
        if tensor not in self.buffers:
            buffer = Buffer(tensor.name, tensor.nbytes, "internal")
            if tensor.data is not None:
                buffer.role, buffer.data = "constant", tensor.data.tobytes()
                buffer = self.constants.setdefault(buffer.data, buffer)
            self.buffers[tensor] = buffer
        return self.buffers[tensor]


def _outermost_first(strides: Shape) -> Shape:
    return tuple(sorted(range(len(strides)), key=lambda axis: -abs(strides[axis])))


def _in_four_axes(*views: View) -> Iterator[list[View]]:
    """Reshape a copy's views to four axes, with rows second. More axes give several copies."""
    shape = views[0].shape
    if 0 in shape:
        return
    if len(shape) == 4 and shape[0] == 1 and shape[CHANNELS] > 1:
        yield list(views)
        return
    merged = merge_axes(*views)
    shape = merged[0].shape
    by_size = sorted(range(len(shape)), key=shape.__getitem__)
    looped, kept = by_size[:-4], sorted(by_size[-4:])
    places = {0: (), 1: (3,), 2: (1, 3), 3: (1, 2, 3), 4: (0, 1, 2, 3)}[len(kept)]
    axes = dict(zip(places, kept, strict=True))
    for indices in itertools.product(*(range(shape[axis]) for axis in looped)):
        yield [
            View(
                view.tensor,
                tuple(shape[axes[place]] if place in axes else 1 for place in range(4)),
                tuple(view.strides[axes[place]] if place in axes else 1 for place in range(4)),
                view.offset
                + sum(i * view.strides[axis] for i, axis in zip(indices, looped, strict=True)),
            )
            for view in merged
        ]
