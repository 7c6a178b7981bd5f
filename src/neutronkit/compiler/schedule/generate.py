"""The steps of the Generate stage, in order."""

import math
from collections.abc import Iterable, Iterator

from neutronkit.compiler.layers import Kernel, Layer, Network
from neutronkit.compiler.schedule.arena import plan_arena
from neutronkit.compiler.schedule.cost import Bound, lower_bound
from neutronkit.compiler.schedule.dataflow import Dataflow, build_dataflow
from neutronkit.compiler.schedule.groups import TilingPlan, alignment, capacity
from neutronkit.compiler.schedule.ordering import low_memory_order
from neutronkit.compiler.schedule.output_reuse import reuse_outputs
from neutronkit.compiler.schedule.planner import Planner, SearchLimits
from neutronkit.compiler.schedule.result import DEFAULT_EFFORT, LayerError, Level, Schedule
from neutronkit.compiler.schedule.steps import Timeline, lay_out
from neutronkit.compiler.schedule.summary import finish
from neutronkit.compiler.schedule.tiling import Tiler
from neutronkit.compiler.schedule.timing import time_transfers
from neutronkit.targets import Target

_MAX_SPLITS = 8
"""How many times in a row a layer that does not fit the TCM may be split."""
_TOLERATED_STALL_SHARE = 0.02
"""If the cores wait for more than this share of their work, smaller tiles of weights are tried."""
_FINE_WEIGHT_SHARE = 8


def schedule(
    network: Network,
    target: Target,
    *,
    level: Level = "OFast",
    effort: float = DEFAULT_EFFORT,
    probes: bool = False,
) -> Schedule:
    """Compile one NPU graph. Raises LayerError if a layer cannot be made to fit the TCM."""
    layers = list(_split_to_fit(network.layers, target))
    flow = build_dataflow(layers, network, target)
    bound = lower_bound(flow, target)
    if layers != list(network.layers):
        # How to split a reduction is a choice of this schedule, and must not raise the bound.
        unsplit = lower_bound(build_dataflow(network.layers, network, target), target)
        bound = Bound(*map(min, bound, unsplit))
    # OR-Tools is imported only for OOpt: that takes longer than all of OFast.
    if target.has_tcm:
        plan, timeline = _plan_quickly(flow, target)
        if level == "OOpt":
            from neutronkit.compiler.schedule.optimal.search import improve

            timeline = improve(flow, target, plan, timeline, effort)
    else:
        flow, timeline = _smallest_arena(flow, target)
        if level == "OOpt":
            from neutronkit.compiler.schedule.optimal.arena_model import repack

            repack(timeline, target, effort)
    return finish(network, flow, timeline, bound, target, probes)


def _smallest_arena(flow: Dataflow, target: Target) -> tuple[Dataflow, Timeline]:
    orders = filter(None, (flow, low_memory_order(flow)))
    attempts = [(each, lay_out(plan_arena(each, target), target)) for each in orders]
    for _, timeline in attempts:
        reuse_outputs(timeline)
    return min(attempts, key=lambda attempt: attempt[1].memory)


def _plan_quickly(flow: Dataflow, target: Target) -> tuple[TilingPlan, Timeline]:
    planner = Planner(flow, target, SearchLimits())
    attempts = [_timed_plan(planner, weight_share=1)]
    _, timeline = attempts[0]
    busy = sum(step.cycles for step in timeline.steps)
    if timeline.cycles(target) > busy * (1 + _TOLERATED_STALL_SHARE):
        attempts.append(_timed_plan(planner, _FINE_WEIGHT_SHARE))
    return min(attempts, key=lambda attempt: attempt[1].cycles(target))


def _timed_plan(planner: Planner, weight_share: int) -> tuple[TilingPlan, Timeline]:
    target = planner.target
    budget = capacity(target)
    while True:
        plan = planner.plan(budget, weight_share)
        timeline = lay_out(plan, target)
        if timeline.memory <= capacity(target):
            time_transfers(timeline, target)
            return plan, timeline
        # Fragmentation made it too large. A plan with no resident buffer always fits.
        budget = budget * 7 // 8


def _split_to_fit(layers: Iterable[Layer], target: Target, splits: int = 0) -> Iterator[Layer]:
    """Yield the layers, replacing each whose smallest tile exceeds the TCM with smaller ones."""
    for layer in layers:
        needed = _smallest_tile_bytes(layer, target)
        if needed <= capacity(target):
            yield layer
        elif isinstance(layer, Kernel) and layer.smaller and splits < _MAX_SPLITS:
            yield from _split_to_fit(layer.smaller(capacity(target) // 2), target, splits + 1)
        else:
            raise LayerError(
                layer,
                rule=f"its smallest tile must fit the TCM's {target.tcm_bytes:,} bytes",
                found=f"{needed:,} bytes",
                fix="Shorten the axis that it reduces, or choose a target with a larger TCM.",
            )


def _smallest_tile_bytes(layer: Layer, target: Target) -> int:
    """The TCM bytes that the layer's smallest tile needs, or an upper bound if that fits."""
    if not target.has_tcm or not isinstance(layer, Kernel):
        return 0
    operands = *layer.inputs, *layer.outputs
    sizes = (math.prod(each.view.shape) * each.view.tensor.dtype.itemsize for each in operands)
    rough = sum(sizes) + len(operands) * alignment(target)
    if rough <= capacity(target):
        return rough
    alone = build_dataflow([layer], Network([layer], (), ()), target)
    tilings = (Tiler(task, target).smallest() for task in alone.tasks)
    return max((tiling.staging_bytes(frozenset()) for tiling in tilings), default=0)
