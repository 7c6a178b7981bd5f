"""The finished program, with the figures that explain it."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal

from neutronkit.compiler.layers import Kernel, Layer, Network
from neutronkit.compiler.schedule.cost import Bound, least_cycles, setup_cycles
from neutronkit.compiler.schedule.dataflow import ROWS, Dataflow
from neutronkit.compiler.schedule.emit import Emitter
from neutronkit.compiler.schedule.result import Allocation, LayerCost, Schedule, TickCost
from neutronkit.compiler.schedule.steps import Launch, Timeline
from neutronkit.microcode import DMA, Copy, Job, Program, Space, encode, graph_op
from neutronkit.targets import Target

_Ticks = dict[tuple[int, int], list[tuple[int, Job]]]


def finish(
    network: Network, flow: Dataflow, timeline: Timeline, bound: Bound, target: Target, probes: bool
) -> Schedule:
    emitter = Emitter(timeline, target)
    ticks = emitter.ticks()
    costs = tuple(_tick_costs(ticks, timeline, target))
    cycles = sum(tick.cycles for tick in costs)
    allocations = tuple(_allocations(ticks, timeline))
    program = Program(
        target=target.name,
        ticks=tuple(tuple(job for _, job in jobs) for jobs in ticks.values()),
        constants=emitter.constants,
        tcm_bytes=target.tcm_bytes if target.has_tcm else 0,
        scratch_bytes=emitter.scratch_bytes,
        input_bytes=tuple(tensor.nbytes for tensor in network.inputs),
        output_bytes=tuple(tensor.nbytes for tensor in network.outputs),
        state_bytes=tuple(tensor.nbytes for tensor in network.states),
        cores=target.cores,
        estimated_cycles=cycles,
    )
    layer_map = graph_op.LayerMap(
        layers=tuple(
            graph_op.LayerRecord(
                task.layer.name, task.layer.kind, _result_name(task.layer, network)
            )
            for task in flow.tasks
        ),
        job_layers=tuple(task for jobs in ticks.values() for task, _ in jobs),
        probes=tuple(_probes(ticks, emitter, network)) if probes else (),
    )
    return Schedule(
        program=encode(program),
        layer_map=layer_map,
        cycles=cycles,
        least_kernel_cycles=bound.kernels,
        least_dram_cycles=bound.dram,
        constant_bytes=len(emitter.constants),
        tcm_bytes=_peak(allocations) if target.has_tcm else 0,
        scratch_bytes=emitter.scratch_bytes,
        read_bytes=sum(tick.read_bytes for tick in costs),
        written_bytes=sum(tick.written_bytes for tick in costs),
        ticks=costs,
        layers=tuple(_layer_costs(flow, timeline, ticks, costs, target)),
        allocations=allocations,
    )


def _dram_bytes(job: Job) -> tuple[int, int]:
    """What a job reads from DRAM, and what it writes there."""
    if job.engine != DMA or not isinstance(job, Copy):
        return 0, 0
    size = job.output.nbytes
    return size * (job.input.space != Space.TCM), size * (job.output.space != Space.TCM)


def _tick_costs(ticks: _Ticks, timeline: Timeline, target: Target) -> Iterator[TickCost]:
    loads = timeline.dma_loads(target)
    start = 0
    for (at, side), jobs in ticks.items():
        step = timeline.steps[at]
        moved = [_dram_bytes(job) for _, job in jobs if job.engine == DMA]
        cost = TickCost(
            start=start,
            compute_cycles=0 if side or step.task.on_dma else step.cycles,
            dma_cycles=loads[at, side],
            layer=step.task.index,
            compute_jobs=len(jobs) - len(moved),
            dma_jobs=len(moved),
            read_bytes=sum(read for read, _ in moved),
            written_bytes=sum(written for _, written in moved),
        )
        start += cost.cycles
        yield cost


def _layer_costs(
    flow: Dataflow, timeline: Timeline, ticks: _Ticks, costs: Sequence[TickCost], target: Target
) -> Iterator[LayerCost]:
    cycles: Counter[int] = Counter()
    compute: Counter[int] = Counter()
    moved: Counter[int] = Counter()
    for cost, jobs in zip(costs, ticks.values(), strict=True):
        cycles[cost.layer] += cost.cycles
        compute[cost.layer] += cost.compute_cycles
        for served, job in jobs:
            moved[served] += sum(_dram_bytes(job))
    tiles = Counter(step.task.index for step in timeline.steps)
    groups = {step.task.index: step.group for step in timeline.steps}
    for index, task in enumerate(flow.tasks):
        launching = 0 if task.on_dma else tiles[index] * target.job_overhead_cycles
        launching += setup_cycles(task, target)
        shares: dict[Literal["compute", "dram", "overhead"], float] = {
            "compute": compute[index] - launching,
            "dram": cycles[index] - compute[index],
            "overhead": launching,
        }
        yield LayerCost(
            name=task.layer.name,
            kind=task.layer.kind,
            origin=task.layer.origin,
            cycles=cycles[index],
            compute_cycles=compute[index],
            least_cycles=least_cycles(task, target),
            macs=math.prod(task.shape) * task.work.taps * task.work.depth * task.is_kernel,
            tiles=tiles[index],
            dram_bytes=moved[index],
            group=groups[index],
            bound=max(shares, key=shares.__getitem__),
        )


def _allocations(ticks: _Ticks, timeline: Timeline) -> Iterator[Allocation]:
    numbers = {key: number for number, key in enumerate(ticks)}
    for block in timeline.blocks:
        yield Allocation(
            name=block.buffer.name,
            kind="constant" if block.buffer.role == "constant" else block.kind,
            address=block.address,
            size=block.size,
            first_tick=numbers.get((block.first, -1), numbers[block.first, 0]),
            last_tick=numbers.get((block.last, 1), numbers[block.last, 0]),
        )


def _peak(allocations: Sequence[Allocation]) -> int:
    changes = [(each.first_tick, each.size) for each in allocations]
    changes += [(each.last_tick + 1, -each.size) for each in allocations]
    return max(itertools.accumulate(change for _, change in sorted(changes)), default=0)


def _result_name(layer: Layer, network: Network) -> str:
    if not isinstance(layer, Kernel):
        return ""
    tensor = layer.outputs[0].view.tensor
    return tensor.name if tensor in network.named else ""


def _probes(ticks: _Ticks, emitter: Emitter, network: Network) -> Iterator[graph_op.Probe]:
    for number, (at, side) in enumerate(ticks):
        step = emitter.timeline.steps[at]
        layer = step.task.layer
        if not side and isinstance(layer, Kernel) and _result_name(layer, network):
            yield from _step_probes(number, step, layer, emitter)


def _step_probes(
    tick: int, step: Launch, layer: Kernel, emitter: Emitter
) -> Iterator[graph_op.Probe]:
    access, block = step.task.accesses[len(layer.inputs)], step.blocks[len(layer.inputs)]
    if block is None:
        return  # The result went straight to one of the program's outputs.
    view, size = layer.outputs[0].view, access.itemsize
    region = access.region(step.box)
    placed = emitter.place(access, region, block)
    start, stop = region[ROWS]
    wrap = start + placed.ring_rows - placed.ring_start
    for rows in [(start, wrap), (wrap, stop)] if placed.ring_rows else [(start, stop)]:
        part = (region[0], rows, *region[ROWS + 1 :])
        placed = emitter.place(access, part, block)
        offset = sum(first * stride for (first, _), stride in zip(part, view.strides, strict=True))
        yield graph_op.Probe(
            layer=step.task.index,
            tick=tick,
            space=int(placed.space),
            address=placed.address,
            shape=(*placed.shape, size),
            strides=(*placed.strides, 1),
            offset=(view.offset + offset) * size,
            tensor_strides=(*(stride * size for stride in view.strides), 1),
            slot=placed.slot,
        )
