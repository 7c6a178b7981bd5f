"""The cycle model, and the bound that no schedule can beat under it.

The controller sets each layer up once, and launches one kernel a tick, which lasts as long as its
busiest core. One DMA engine works alongside. Cycles are whole numbers, so that no decision
depends on a rounding error.
"""

import itertools
import math
from functools import lru_cache
from typing import NamedTuple

from neutronkit.compiler.layers import SAME, Box, Shape, Work
from neutronkit.compiler.schedule.dataflow import CHANNELS, Access, Dataflow, Task
from neutronkit.targets import Target


def ceil_div(amount: int, unit: int) -> int:
    return -(-amount // unit)


def round_up(amount: int, unit: int) -> int:
    return ceil_div(amount, unit) * unit


def core_cycles(work: Work, shape: Shape, target: Target) -> float:
    """One core's cycles for a tile. Splitting the tile never lowers the total."""
    *image, channels = shape
    if work.depth > 1:
        # Each pipe holds one output channel, so a partial set of channels leaves pipes idle.
        channels = round_up(channels, target.pipes)
    pieces = 1 if target.has_tcm else work.columns
    passes = work.taps * pieces * ceil_div(work.depth, pieces * target.macs_per_pipe)
    products = math.prod(image) * channels * passes / (target.pipes * target.mac_efficiency)
    return products + math.prod(shape) * target.cycles_per_result


def setup_cycles(task: Task, target: Target) -> int:
    """The extra cycles of a task's first launch."""
    return 0 if task.on_dma else math.ceil(target.layer_overhead_cycles)


def launch_cycles(task: Task, shape: Shape, target: Target) -> int:
    """The time for one tile of a task, shared among the cores."""
    if task.on_dma:
        return dma_overhead(target) + copy_cycles(task, shape, target)
    busiest = _core_share(task, shape, target)
    return math.ceil(target.job_overhead_cycles + core_cycles(task.work, busiest, target))


def core_boxes(task: Task, shape: Shape, target: Target) -> list[Box]:
    """Split a tile into one part for each core that it can use."""
    return tiles(shape, _core_share(task, shape, target))


def _core_share(task: Task, shape: Shape, target: Target) -> Shape:
    """The part of a tile that the busiest core gets."""
    granules = task.granules
    if task.work.depth > 1:
        granules = (*granules[:CHANNELS], math.lcm(granules[CHANNELS], target.pipes))
    return _most_even_share(shape, granules, target.cores)


@lru_cache(maxsize=1 << 14)
def _most_even_share(shape: Shape, granules: Shape, cores: int) -> Shape:
    batches, rows, columns, channels = map(_shares, shape, granules, [cores] * 4)
    # A partial granule of channels takes as long as a whole one.
    padded = {count: round_up(size, granules[CHANNELS]) for count, size in channels.items()}
    grids = _grids(cores)
    loads = [batches[n] * rows[y] * columns[x] * padded[c] for n, y, x, c in grids]
    n, y, x, c = grids[loads.index(min(loads))]
    return batches[n], rows[y], columns[x], channels[c]


@lru_cache(maxsize=1 << 12)
def _shares(size: int, granule: int, cores: int) -> dict[int, int]:
    """For each number of cores that share an axis, the largest part."""
    return {k: min(size, round_up(ceil_div(size, k), granule)) for k in range(1, cores + 1)}


@lru_cache
def _grids(cores: int) -> list[Shape]:
    """The ways to spread cores over four axes: fewest first, then outer axes for long runs."""
    grids: list[Shape] = [()]
    for _ in range(4):
        grids = [(*grid, k) for grid in grids for k in range(cores // math.prod(grid), 0, -1)]
    return sorted(grids, key=math.prod)


def tiles(shape: Shape, tile: Shape, order: Shape = (0, 1, 2, 3)) -> list[Box]:
    """The boxes that cover `shape`, with the axes of `order` as loops from the outermost in."""
    spans = [
        [
            (start, min(start + tile[axis], shape[axis]))
            for start in range(0, shape[axis], tile[axis])
        ]
        for axis in order
    ]
    places = [order.index(axis) for axis in range(4)]
    return [tuple(box[place] for place in places) for box in itertools.product(*spans)]


def dma_cycles(size: int, run: int, target: Target) -> int:
    """The cycles to move `size` bytes, without the overhead. Each `run` takes at least one."""
    return max(math.ceil(size / target.dram_bytes_per_cycle), ceil_div(size, run))


def dma_overhead(target: Target) -> int:
    return math.ceil(target.dma_overhead_cycles)


def copy_cycles(task: Task, shape: Shape, target: Target) -> int:
    """The DMA cycles of a copy, which are the same within the TCM as from DRAM."""
    size = math.prod(shape) * task.accesses[0].itemsize
    run = min(access.run_bytes(shape) for access in task.accesses)
    return dma_cycles(size, run, target)


class Bound(NamedTuple):
    """The cores and the DMA each need this long, so no schedule is quicker than the larger."""

    kernels: int
    dram: int


def lower_bound(flow: Dataflow, target: Target) -> Bound:
    kernels = sum(least_cycles(task, target) for task in flow.tasks)
    return Bound(kernels, _least_dram_cycles(flow, target))


def least_cycles(task: Task, target: Target) -> int:
    """The cycles of one launch on perfectly balanced cores. A copy counts 0: it may be avoided."""
    if not task.is_kernel:
        return 0
    spread = core_cycles(task.work, task.shape, target) / target.cores
    return setup_cycles(task, target) + math.floor(target.job_overhead_cycles + spread)


def _least_dram_cycles(flow: Dataflow, target: Target) -> int:
    """The time to read each needed input and constant byte once, and write each output once."""
    if not target.has_tcm:
        return 0
    total = 0
    for buffer in flow.buffers:
        if buffer.role == "output":
            total += buffer.size
        elif buffer.role != "internal":
            total += max(_needed_bytes(each, flow.tasks[each.task]) for each in buffer.accesses)
    return math.floor(total / target.dram_bytes_per_cycle)


def _needed_bytes(access: Access, task: Task) -> int:
    """The operand's bytes that are read at all. A large stride skips some."""
    counts = []
    for axis, reach in enumerate(access.reaches):
        if reach is None:
            counts.append(access.shape[axis])
            continue
        size, granule = task.shape[reach.axis], task.granules[reach.axis]
        if reach == SAME[axis]:
            counts.append(min(size, access.shape[axis]))
            continue
        count = covered = 0
        for start in range(0, size, granule):
            low, high = access.span(axis, start, min(start + granule, size))
            count, covered = count + high - max(low, covered), high
        counts.append(count)
    return min(math.prod(access.stored(tuple(counts))) * access.itemsize, access.buffer.size)
