"""Large-neighbourhood search: CP-SAT solves random windows again where cycles are lost.

A proposal is kept only if the whole schedule, laid out and timed, takes fewer cycles with it. So
the result is never worse than the start.
"""

import bisect
import itertools
import random
from collections import defaultdict

from neutronkit import progress
from neutronkit.compiler.schedule.cost import least_cycles, lower_bound
from neutronkit.compiler.schedule.dataflow import Dataflow
from neutronkit.compiler.schedule.groups import TilingPlan, capacity
from neutronkit.compiler.schedule.optimal.plan_model import Choice, PlanModel
from neutronkit.compiler.schedule.optimal.solver import Budget
from neutronkit.compiler.schedule.optimal.timing_model import TimingModel
from neutronkit.compiler.schedule.planner import Planner, SearchLimits
from neutronkit.compiler.schedule.steps import Timeline, lay_out
from neutronkit.compiler.schedule.timing import time_transfers
from neutronkit.targets import Target

WIDE = SearchLimits(states=8, patience=4, fusion_share=24, longest=16, prunes=False)
RESTART_PLANS = (8, 12), (8, 1), (8, 6), (7, 1), (8, 16), (7, 8), (6, 1), (8, 4)
"""The eighths of the TCM that a whole plan may use, and how finely it cuts its weights."""
PLANNING_SHARE = 0.5
WINDOW_EFFORT = 0.3
PATIENCE = 60
"""A phase ends after this many windows in a row without a gain. A large effort allows more."""
# The effort of the work around the solver.
STEP_EFFORT = 1.5e-4
TASK_EFFORT = 0.03


def improve(
    flow: Dataflow, target: Target, plan: TilingPlan, timeline: Timeline, effort: float
) -> Timeline:
    with progress.task("Searching for a better schedule", effort) as advance:
        budget = Budget(effort, advance)
        search = _Search(flow, target, plan, timeline, budget)
        search.replan(reserve=effort * (1 - PLANNING_SHARE))
        search.retime()
        budget.spend(budget.left)
    return search.timeline


class _Search:
    def __init__(
        self, flow: Dataflow, target: Target, plan: TilingPlan, timeline: Timeline, budget: Budget
    ) -> None:
        self.flow, self.target, self.budget = flow, target, budget
        self.plan, self.timeline, self.cycles = plan, timeline, timeline.cycles(target)
        self.least = [least_cycles(task, target) for task in flow.tasks]
        self.bound = max(lower_bound(flow, target))
        # Only `random()` is promised to give the same numbers in every Python.
        self.uniform = random.Random(0).random
        self.misses, self.patience = 0, max(PATIENCE, budget.left)

    def replan(self, reserve: float) -> None:
        if not self._should_continue(reserve + TASK_EFFORT * len(self.flow.tasks)):
            return
        planner = Planner(self.flow, self.target, WIDE)
        for eighths, weight_share in RESTART_PLANS:
            if self._should_continue(reserve):
                self._try_plan(planner.plan(capacity(self.target) * eighths // 8, weight_share))
                self.budget.spend(TASK_EFFORT * len(self.flow.tasks) / 3)
        tried: dict[tuple[int, int], list[Choice]] = defaultdict(list)
        while self._should_continue(reserve):
            window = self._window(self._group_losses(), longest=6)
            model = PlanModel(planner, self.plan, window.start, window.stop)
            known = tried[self.plan.groups[window[0]].first, self.plan.groups[window[-1]].last]
            for choice in (model.current, *known):
                model.forbid(choice)
            self.misses += 1
            if solver := self.budget.solve(model.model, WINDOW_EFFORT):
                known.append(model.choice(solver))
                self._try_plan(model.plan_with(known[-1]))

    def retime(self) -> None:
        self.misses = 0
        while self._should_continue(0) and any(stalls := self._stalls()):
            steps = self._window(stalls, longest=64)
            inside = [b for b in self.timeline.blocks if b.first in steps and b.last in steps]
            free = sorted(inside, key=lambda _: self.uniform())[: 8 + self._random_below(24)]
            model = TimingModel(self.timeline, self.target, steps, free)
            self.misses += 1
            self.budget.spend(STEP_EFFORT * len(self.timeline.steps) / 2)
            if solver := self.budget.solve(model.model, WINDOW_EFFORT):
                undo = model.apply(solver)
                if not self._accepts(self.timeline):
                    undo()

    def _should_continue(self, reserve: float) -> bool:
        return (
            self.budget.left > reserve and self.misses < self.patience and self.cycles > self.bound
        )

    def _try_plan(self, plan: TilingPlan) -> None:
        timeline = lay_out(plan, self.target)
        self.budget.spend(STEP_EFFORT * len(timeline.steps))
        if timeline.memory <= capacity(self.target):
            time_transfers(timeline, self.target)
            if self._accepts(timeline):
                self.plan, self.timeline = plan, timeline

    def _accepts(self, timeline: Timeline) -> bool:
        cycles = timeline.cycles(self.target)
        if cycles >= self.cycles:
            return False
        self.cycles, self.misses = cycles, 0
        return True

    def _stalls(self) -> list[int]:
        """For each step, the cycles that the cores wait for the DMA."""
        steps = self.timeline.steps
        stalls = [0] * len(steps)
        for (at, side), load in self.timeline.dma_loads(self.target).items():
            stalls[at] += load if side else max(0, load - steps[at].cycles)
        return stalls

    def _group_losses(self) -> list[int]:
        losses = [1 - sum(self.least[g.first : g.last + 1]) for g in self.plan.groups]
        for step, stall in zip(self.timeline.steps, self._stalls(), strict=True):
            losses[step.group] += step.cycles + stall
        return losses

    def _window(self, losses: list[int], longest: int) -> range:
        """A random range around a position that is drawn in proportion to its loss."""
        mark = self._random_below(sum(losses))
        centre = bisect.bisect_right(list(itertools.accumulate(losses)), mark)
        length = longest // 4 + self._random_below(longest - longest // 4 + 1)
        # The cause of a stall usually lies before it.
        stop = min(len(losses), centre + 1 + self._random_below(length // 2 + 1))
        return range(max(0, min(centre, stop - length)), stop)

    def _random_below(self, limit: int) -> int:
        return int(self.uniform() * limit)
