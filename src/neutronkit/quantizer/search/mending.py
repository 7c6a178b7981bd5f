"""Going on with the search for as long as the verdict or a bound asks for more."""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from neutronkit.evaluation.advice import stopped_by_budget
from neutronkit.evaluation.gates import failed_gates
from neutronkit.evaluation.results import EvaluateResult
from neutronkit.evaluation.verdict import blames_quantization
from neutronkit.progress import task
from neutronkit.quantizer.algorithms.fit import correct_biases_again
from neutronkit.quantizer.emit.graph import finished_model
from neutronkit.quantizer.plan import Plan
from neutronkit.quantizer.ports import with_headroom
from neutronkit.quantizer.results import Candidate
from neutronkit.quantizer.search.float_layers import FloatLayers, with_floats
from neutronkit.quantizer.search.goals import Goals
from neutronkit.quantizer.search.refinements import Refinement
from neutronkit.quantizer.search.trials import Search, Trial
from neutronkit.targets.forecast import Forecast
from neutronkit.wording import counted

_NONE = (False, 0)  # no shortfall
_SEVERITY = {"degraded": 1, "broken": 2}
_MARGIN_DB = 0.5  # other kernels, and other samples, round differently
# A task's metric moves in jumps, so among many trials one meets a bound by luck. A trial counts
# only if the error, which moves smoothly, falls too.
_LEAST_GAIN_DB = 0.5
_LIKELY_MOVES = 2
_NOISY_DB, _HALVED_DB = 20.0, 6.0
_DOMINANT_SHARE, _CLEAR_GAIN_DB = 0.3, 1.5
_CLIPPED_DB = 3.0
_HOPELESS_EXCESS = 2.0
_NOT_INDEPENDENT = (
    "the samples that evaluate also decided how far the model was mended, so its figures may be a "
    "little too good. Confirm them on others, with `neutronkit evaluate`."
)


@dataclass(frozen=True)
class Mended:
    plan: Plan
    evaluation: EvaluateResult | None = None
    tried: tuple[Candidate, ...] = ()
    needs_ms: float | None = None
    notes: tuple[str, ...] = ()


def is_poor(result: EvaluateResult) -> bool:
    return result.verdict in _SEVERITY and blames_quantization(result)


def _loses(result: EvaluateResult) -> bool:
    """Whether the metric surely fell, and by more than its bound as far as the samples tell."""
    is_over = any(found.excess > 1 and "bound" in found.figures for found in result.findings)
    return is_over and result.task is not None and result.task.drop_interval[0] > 0


def excess(result: EvaluateResult) -> float:
    """The worst loss, as a multiple of its bound."""
    return max((finding.excess for finding in result.findings), default=0.0)


class Mending:
    """The search's own samples order the moves. The caller's verdict says when to stop."""

    def __init__(self, search: Search, refinement: Refinement | None, goals: Goals) -> None:
        assert goals.evaluate is not None
        self._search, self._refinement, self._evaluate = search, refinement, goals.evaluate
        self._goals, self._results = goals, dict[Trial, EvaluateResult]()
        self._detailed: set[Trial] = set()
        self._needs_ms: float | None = None

    def run(self, first: EvaluateResult) -> Mended:
        """`first` is the verdict on the search's plan."""
        search, falls_short = self._search, self._shortfall(first) != _NONE
        is_doubtful, has_weak_layer = self._is_doubtful(first), self._has_weak_layer(first)
        if not (falls_short or is_doubtful or has_weak_layer):
            return Mended(search.plan, first)
        best = start = search.best
        self._results[start], self._detailed = first, {start}
        with task("Mending"):
            if falls_short or is_doubtful:
                if self._refinement:
                    self._refinement.try_harder(everything=falls_short)
                best = self._with_headroom(search.best)
            if self._goals.float_layers and (falls_short or has_weak_layer):
                floats = self._with_float_layers(best)
                best = floats if self._is_worth(floats, best) else best
            final = self._result(best, in_detail=True)
        tried = tuple(self._candidate(trial, best) for trial in self._results)
        needs_ms = self._needs_ms if self._shortfall(final) != _NONE else None
        final = stopped_by_budget(final, needs_ms) if needs_ms else final
        return Mended(best.plan, final, tried, needs_ms, (_NOT_INDEPENDENT,) * (best is not start))

    def _with_headroom(self, start: Trial) -> Trial:
        """Only the verdict can judge this move, as the search's own samples set the ranges."""
        if self._suffices(start) and not self._wants_more(self._result(start)):
            return start
        if self._search.is_large and self._result(start).sqnr_db > start.score.worst - _CLIPPED_DB:
            return start  # the verdict's samples fare no worse, so they are not clipped
        wider = self._search.trial(with_headroom(start.plan))
        return wider if excess(self._result(wider)) < excess(self._result(start)) / 2 else start

    def _with_float_layers(self, start: Trial) -> Trial:
        if self._suffices(start) and not self._wants_more(self._result(start)):
            return start
        search, layers = self._search, FloatLayers(self._search, start)
        may_split = self._goals.has_bound or self._is_broken()
        # The verdict's ranking lacks the tensors of a rewrite, but has those at the model's ends.
        ranked = self._first.layers if search.is_large and not may_split else ()
        sets = [frozenset(), *layers.in_order(ranked, may_split=may_split)]
        clear = [start]
        self._needs_ms = layers.needs_ms

        @cache
        def trial(count: int) -> Trial | None:
            """With the first so many moves. None if that is over the budget."""
            plan = with_floats(start.plan, sets[count])
            if count and not self._allows(cost := search.cost(plan), start.cost):
                needed = max(cost.total_ms, search.budget_ms)
                self._needs_ms = min(self._needs_ms or needed, needed)
                return None
            if not count:
                return start
            found = search.trial(plan if layers.are_last(sets[count]) else self._refitted(plan))
            clear.extend([found] * gains(found, _LEAST_GAIN_DB))
            return found

        def gains(found: Trial, least_db: float, over: Trial = start) -> bool:
            return found.score.typical >= over.score.typical + least_db

        def ends(count: int) -> bool:
            if (found := trial(count)) is None:
                return True
            is_hopeless = search.is_large and not may_split and self._is_hopeless(found, start)
            return found in clear and not is_hopeless and self._suffices(found)

        count = _first(ends, len(sets))
        if count == len(sets) or (best := trial(count)) is None:
            return self._least_short(start, clear)
        # Short of good, one more move may keep the NPU's graphs, and make it good or cut a loss.
        more = self._wants_more(self._result(best)) and count + 1 < len(sets) and trial(count + 1)
        if more and more.cost.graphs == best.cost.graphs and search.prefers(more, best):
            is_real = gains(more, _CLEAR_GAIN_DB, best) and self._suffices(more)
            at_port = more.plan.float_ports != best.plan.float_ports
            is_good = is_real and self._result(more).verdict == "good"
            if (is_real and _loses(self._result(best))) or (is_good and at_port):
                return more
        return best

    def _is_hopeless(self, trial: Trial, start: Trial) -> bool:
        """Whether it is far from its bounds even if the loss falls as fast as the noise power."""
        gain_db = trial.score.typical - start.score.typical
        return bool(excess(self._result(start)) / 10 ** (gain_db / 10) > _HOPELESS_EXCESS)

    def _least_short(self, start: Trial, trials: list[Trial]) -> Trial:
        """One that was not evaluated falls as short as `start`."""

        def shortfall(trial: Trial) -> tuple[bool, int]:
            return self._shortfall(self._results.get(trial) or self._result(start))

        return min(trials, key=lambda trial: (shortfall(trial), -trial.merit))

    def _allows(self, cost: Forecast, before: Forecast) -> bool:
        """Unasked, only a broken model gets more NPU graphs, or none if the CPU is no slower."""
        least_offload = min(self._goals.min_offload or 0, before.offload_percent)
        if cost.total_ms > self._search.budget_ms or cost.offload_percent < least_offload:
            return False
        leaves = cost.graphs == 0 < before.graphs
        if self._is_broken():
            return self._goals.has_bound or not leaves or cost.total_ms <= before.total_ms
        return self._goals.has_bound or (cost.graphs <= before.graphs and not leaves)

    @property
    def _first(self) -> EvaluateResult:
        return next(iter(self._results.values()))

    def _is_broken(self) -> bool:
        return self._first.verdict == "broken"

    def _is_worth(self, floats: Trial, start: Trial) -> bool:
        """Unasked, float layers must make the model good, or cut a loss that is certain."""
        before = self._result(start)
        after = self._result(floats, in_detail=_loses(before))  # it will then be the final one
        cuts_loss = _loses(before) or before.sqnr_db < min(_NOISY_DB, after.sqnr_db - _HALVED_DB)
        is_needed = self._goals.has_bound or self._is_broken()
        return is_needed or after.verdict == "good" or cuts_loss

    def _refitted(self, plan: Plan) -> Plan:
        return correct_biases_again(plan, self._refinement.statistics) if self._refinement else plan

    def _result(self, trial: Trial, *, in_detail: bool = False) -> EvaluateResult:
        if trial not in (self._detailed if in_detail else self._results):
            model = finished_model(self._search.model, trial.plan)
            self._results[trial] = self._evaluate(model, in_detail)
            self._detailed.update([trial] * in_detail)
        return self._results[trial]

    def _suffices(self, trial: Trial) -> bool:
        is_first = trial is next(iter(self._results))
        return self._shortfall(self._result(trial), 0 if is_first else _MARGIN_DB) == _NONE

    def _shortfall(self, result: EvaluateResult, margin_db: float = 0) -> tuple[bool, int]:
        """Whether it misses a bound, and how poor its verdict is if that is ours to mend."""
        goals = self._goals
        min_sqnr = None if goals.min_sqnr is None else goals.min_sqnr + margin_db
        misses = bool(failed_gates(result, min_sqnr=min_sqnr, max_drop=goals.max_drop))
        return misses, _SEVERITY.get(result.verdict, 0) * (misses or self._wants_more(result))

    def _wants_more(self, result: EvaluateResult) -> bool:
        """A user who gives --max-drop has said how much loss is good enough."""
        return self._goals.mend and self._goals.max_drop is None and blames_quantization(result)

    def _is_doubtful(self, result: EvaluateResult) -> bool:
        """Too few samples to tell, but signs of a loss. That is worth the moves on the NPU."""
        has_signs = result.sqnr_db < _NOISY_DB or (result.task and blames_quantization(result))
        return self._goals.mend and result.verdict == "unknown" and bool(has_signs)

    def _has_weak_layer(self, result: EvaluateResult) -> bool:
        """Whether one float layer might make it good, or cut a real loss."""
        share = (result.layers[0].share or 0) if result.layers else 0
        might_help = _loses(result) or excess(result) ** 2 * (1 - share) <= 1
        return self._wants_more(result) and share >= _DOMINANT_SHARE and might_help

    def _candidate(self, trial: Trial, best: Trial) -> Candidate:
        result, start = self._results[trial], next(iter(self._results))
        count = len(trial.plan.overrides) - len(start.plan.overrides)
        drop = result.task.drop if result.task and self._goals.min_sqnr is None else None
        sqnr = None if math.isnan(result.sqnr_db) else result.sqnr_db
        label = "unmended" if trial is start else "mended with no float layer"
        label = f"{counted(count, 'operator')} made float" if count else label
        return Candidate(label, count, trial.cost.total_ms, drop, sqnr, chosen=trial is best)


def _first(holds: Callable[[int], bool], count: int) -> int:
    """The first index that holds, or `count`. It is likely to be small, or else there is none."""
    for at in range(min(count, _LIKELY_MOVES + 1)):
        if holds(at):
            return at
    if count <= _LIKELY_MOVES + 1 or not holds(count - 1):
        return count
    return bisect_left(range(count - 1), True, _LIKELY_MOVES + 1, key=holds)
