"""What is asked for beyond the vendor's quantizer, and the searches that deliver it."""

import math
from dataclasses import dataclass, replace

from neutronkit.datasets import Dataset
from neutronkit.errors import CheckFailed
from neutronkit.evaluation.judge import Judge
from neutronkit.evaluation.metric import Metric
from neutronkit.graph import Graph
from neutronkit.quantizer import summary
from neutronkit.quantizer.emit.graph import emit
from neutronkit.quantizer.float_model import FloatModel
from neutronkit.quantizer.patterns.concatenation import with_float_tails
from neutronkit.quantizer.plan import Plan
from neutronkit.quantizer.results import Candidate, NpuCost, Step
from neutronkit.quantizer.search.moves import Cost
from neutronkit.quantizer.search.refine import refine
from neutronkit.quantizer.search.widen import Bound, Search
from neutronkit.targets import Target
from neutronkit.targets.forecast import forecast


@dataclass(frozen=True, kw_only=True)
class Goals:
    refine: bool
    target: Target
    metric: Metric | None = None
    """What refinement and the precision search judge by. None means decibels alone."""
    min_sqnr: float | None = None
    max_drop: float | None = None
    """Layers are widened until these bounds hold. `max_drop` needs a metric."""
    held_out: Dataset | None = None
    """Samples that did not calibrate, on which the bounds must hold."""
    cost: Cost | None = None
    """By default, the newest SDK's forecast for the graph as it is."""
    use_int16: bool = False
    """Whether a widened layer may be INT16. No known SDK takes that type."""

    @property
    def bound(self) -> Bound | None:
        asked = self.min_sqnr is not None or self.max_drop is not None
        return Bound(self.min_sqnr, self.max_drop) if asked else None


@dataclass(frozen=True)
class Outcome:
    plan: Plan
    steps: tuple[Step, ...] = ()
    sqnr_db: float | None = None
    npu_cost: NpuCost | None = None
    tried: tuple[Candidate, ...] = ()
    notes: tuple[str, ...] = ()


def pursue(goals: Goals, source: FloatModel, plan: Plan, samples: Dataset) -> Outcome:
    """`samples` are those that calibrated."""
    outcome, starts, judges = Outcome(plan), [plan], []
    statistics = None
    if goals.refine:
        plain = with_float_tails(plan)
        refined = refine(source.model, plain, samples, goals.metric)
        sqnr = refined.judge.score(emit(refined.plan), with_card=False).worst
        sqnr_db = None if math.isnan(sqnr) else sqnr
        outcome = Outcome(refined.plan, refined.steps, sqnr_db, notes=refined.notes)
        # An equalized RELU6 is not quite the original even in float, which may cost the bound.
        starts, judges = [refined.plan, plain], [refined.judge]
        statistics = refined.statistics
    if goals.bound is None:
        return outcome
    if goals.held_out is not None:
        judges = [Judge(source.model, goals.held_out, goals.metric)]
    judges.append(Judge(source.model, samples, goals.metric))

    def cost(graph: Graph) -> float:
        return goals.cost(graph) if goals.cost else forecast(graph, goals.target).total_ms

    for start in dict.fromkeys(starts):
        search = Search(start, judges, goals.bound, cost, statistics)
        if search.holds_already(len(judges) if goals.held_out is None else 1):
            found = start, search.candidates()
        elif widened := search.widened(source.model, samples, goals.metric, goals.use_int16):
            found = widened
        else:
            continue
        return _widened(outcome, start, *found, goals)
    raise CheckFailed(
        f"{source.name}: {goals.bound} is out of reach, even with every layer in float. Ask for "
        "less, or leave out --input-type and --output-type, whose rounding counts."
    )


def _widened(
    outcome: Outcome, start: Plan, plan: Plan, tried: tuple[Candidate, ...], goals: Goals
) -> Outcome:
    steps, notes = outcome.steps, outcome.notes
    if steps and start is not outcome.plan:
        steps, notes = tuple(replace(step, kept=False) for step in steps), ()
    if plan is not start and goals.held_out is not None:
        notes += (
            "the widened layers were chosen so that the bound holds on the samples that evaluate, "
            "and on those that calibrate. Confirm it on others, with `neutronkit evaluate`.",
        )
    sqnr_db = next(candidate.sqnr_db for candidate in tried if candidate.chosen)
    npu_cost = summary.npu_cost(emit(start), emit(plan), goals.target)
    return Outcome(plan, steps, sqnr_db, npu_cost, tried, notes)
