"""Where the axes of an ONNX value lie in the buffer that holds it.

An axis is a sequence of runs, outermost first. NCHW kept as NHWC has one run for each axis. After a
Flatten, one axis has two: the channels, with stride 1, and then the pixels. So both Transpose and
nearly every Reshape only change the description, and sizes never decide which axis is which.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

from neutronkit.graph import Shape

Order = tuple[int, ...]
"""Stored axis i holds ONNX axis order[i]."""


class StridedRun(NamedTuple):
    size: int
    stride: int

    @property
    def extent(self) -> int:
        return self.size * self.stride


@dataclass(frozen=True)
class Layout:
    axes: tuple[tuple[StridedRun, ...], ...]
    """An axis of size 1 has one run, whose stride only says where it would best be stored."""

    @staticmethod
    def dense(shape: Sequence[int]) -> Layout:
        return _shared(tuple((run,) for run in dense_runs(shape)))

    @cached_property
    def shape(self) -> Shape:
        return tuple(math.prod(run.size for run in axis) for axis in self.axes)

    @cached_property
    def order(self) -> Order:
        """The axes from outermost to innermost."""

        def depth(axis: int) -> tuple[int, bool]:
            return -min(run.stride for run in self.axes[axis]), self.shape[axis] == 1

        return tuple(sorted(range(len(self.axes)), key=depth))

    @cached_property
    def runs(self) -> tuple[StridedRun, ...]:
        """The fewest runs that visit the elements in ONNX's order. One, if nothing need move."""
        return _joined(run for axis in self.axes for run in axis)

    @property
    def is_tidy(self) -> bool:
        """Whether the buffer is a plain transposition of the value."""
        return all(len(axis) == 1 for axis in self.axes)

    def stored_runs(self, axes: Iterable[int]) -> tuple[StridedRun, ...]:
        """The fewest runs that cover some axes, in the buffer's order."""
        runs = (run for axis in axes for run in self.axes[axis])
        return _joined(sorted(runs, key=lambda run: -run.stride))

    def transpose(self, order: Sequence[int]) -> Layout:
        return _shared(tuple(self.axes[axis] for axis in order))

    def reshape(self, shape: Sequence[int]) -> Layout | None:
        """None if an axis would end part of the way through a run."""
        pending = list(self.runs[::-1])
        axes: list[list[StridedRun]] = []
        for size in shape:
            axes.append([])
            while size > 1:
                run = pending.pop()
                if run.size % size == 0 and run.size > size:
                    pending.append(StridedRun(run.size // size, run.stride))
                    run = StridedRun(size, run.extent // size)
                elif size % run.size:
                    return None
                axes[-1].append(run)
                size //= run.size
        return Layout(tuple(tuple(runs) or (_unit(axes, at),) for at, runs in enumerate(axes)))

    def resized(self, axis: int, size: int) -> Layout:
        """The layout after an operator gives one axis another size, where its last run lay."""
        old = self.axes[axis]
        inner = min(old, key=lambda run: run.stride)

        def moved(run: StridedRun) -> StridedRun:
            passed = math.prod(gone.size for gone in old if gone.extent <= run.stride)
            return StridedRun(
                run.size, run.stride // passed * (size if inner.extent <= run.stride else 1)
            )

        axes = [tuple(map(moved, runs)) for runs in self.axes]
        axes[axis] = (StridedRun(size, inner.stride),)
        return Layout(tuple(_joined(runs) or runs for runs in axes))


_shared = lru_cache(4096)(Layout)
"""A model has few different layouts, so each works out its properties once."""


def dense_runs(shape: Sequence[int]) -> list[StridedRun]:
    return [StridedRun(size, math.prod(shape[axis + 1 :])) for axis, size in enumerate(shape)]


def dims_holding(runs: Iterable[StridedRun], shape: Shape) -> list[int] | None:
    """The dimensions of a stored shape that make up exactly these runs, in the runs' order."""
    dims: list[int] = []
    stored = dense_runs(shape)
    for run in runs:
        inside = [
            at
            for at, dim in enumerate(stored)
            if dim.size > 1 and run.stride <= dim.stride and dim.extent <= run.extent
        ]
        if math.prod(shape[at] for at in inside) != run.size:
            return None
        dims += inside
    return dims


def cut_at_dims(run: StridedRun, shape: Shape) -> list[tuple[int, StridedRun]] | None:
    """A run in pieces, each with the dimension of the stored shape that it lies in."""
    pieces = []
    for at, dim in enumerate(dense_runs(shape)):
        stride, extent = max(run.stride, dim.stride), min(run.extent, dim.extent)
        if stride < extent:
            if extent % stride or stride % dim.stride or dim.extent % extent:
                return None
            pieces.append((at, StridedRun(extent // stride, stride)))
    return pieces if math.prod(piece.size for _, piece in pieces) == run.size else None


def storage_order(runs: Sequence[StridedRun]) -> Order:
    """Positions in `runs`, from the outermost run to the innermost."""
    return Layout(tuple((run,) for run in runs)).order


def channels_last(rank: int) -> Order:
    return (0, *range(2, rank), 1)


def _joined(runs: Iterable[StridedRun]) -> tuple[StridedRun, ...]:
    joined: list[StridedRun] = []
    for run in runs:
        if run.size > 1 and joined and joined[-1].stride == run.extent:
            joined[-1] = StridedRun(joined[-1].size * run.size, run.stride)
        elif run.size > 1:
            joined.append(run)
    return tuple(joined)


def _unit(axes: list[list[StridedRun]], at: int) -> StridedRun:
    """A place for a new axis of size 1: outermost if it leads, or else beside its neighbour."""
    before, after = ([run for axis in side for run in axis] for side in (axes[:at], axes[at:]))
    if not before:
        return StridedRun(1, math.prod(run.size for run in after))
    return StridedRun(1, after[0].extent if after else before[-1].stride)
