"""The moves that fit ranges, weights and biases to the samples. No layer leaves the NPU."""

from collections.abc import Iterable

from neutronkit.quantizer.algorithms import Algorithm
from neutronkit.quantizer.algorithms.clipping import least_noise_ranges
from neutronkit.quantizer.algorithms.equalize import equalize
from neutronkit.quantizer.algorithms.fit import correct_biases, finish_biases, round_weights_to_data
from neutronkit.quantizer.algorithms.gates import find_gated
from neutronkit.quantizer.algorithms.inputs import standardize_inputs
from neutronkit.quantizer.algorithms.norms import equalize_up_to_norms
from neutronkit.quantizer.algorithms.pooling import rescale_pools
from neutronkit.quantizer.algorithms.statistics import Statistics, measure
from neutronkit.quantizer.calibrate.survey import Survey
from neutronkit.quantizer.given import keeps_given_weights
from neutronkit.quantizer.plan import Plan
from neutronkit.quantizer.results import Step
from neutronkit.quantizer.search.trials import Choice, Search

_INPUTS, _RANGES, _EQUALIZATION = "standardized inputs", "MSE ranges", "equalization"
_GATES, _BIASES, _ROUNDING = "more split gates", "bias correction", "weight rounding"
REFINEMENTS: dict[str, Algorithm] = {
    "a scale for each pool": rescale_pools,
    _RANGES: least_noise_ranges,
    _EQUALIZATION: equalize_up_to_norms,
    _BIASES: correct_biases,
    _ROUNDING: round_weights_to_data,
}
"""Those that every model gets. A poor one gets two more, which cost latency or a float input."""
_APPLIED_LAST = (_RANGES, _EQUALIZATION, _GATES, _BIASES, _ROUNDING)
_INCLUDES = {_EQUALIZATION: {_RANGES}, _GATES: {_RANGES, _EQUALIZATION}, _ROUNDING: {_BIASES}}
_GATE_ATTEMPTS, _GATE_MARGIN = 3, 0.9


class Refinement:
    def __init__(self, search: Search, survey: Survey | None = None) -> None:
        self._search, self._start, self._accepted = search, search.plan, False
        model, moments = search.judged_form(search.plan.graph), search.judge.reference.moments
        deviations = {model.main.outputs[at]: deviation for at, (_, deviation) in moments.items()}
        metric = search.goals.metric
        self.statistics = measure(model, search.plan, search.fitting, metric, deviations, survey)
        self._algorithms = dict(REFINEMENTS)
        self._results: dict[tuple[Plan, str], Plan] = {}
        self._choice = Choice(search, self._apply)

    def run(self) -> None:
        # Errors of the mean would hide what the other moves gain, so they go first.
        # Equalization chooses the ranges too, so those alone are a trial only where it loses.
        others = [name for name in REFINEMENTS if name not in _APPLIED_LAST]
        self._try([_BIASES, *others, _EQUALIZATION, _RANGES, _ROUNDING])
        # Equalization moves error from the activations into the weights, where rounding cancels it.
        self._try([_EQUALIZATION])

    def try_harder(self, *, everything: bool) -> None:
        """The costly moves. With `everything`, those that lost too: they may win after others."""
        search, costly = self._search, dict[str, Algorithm]()
        if everything and search.goals.float_layers:
            costly[_INPUTS] = standardize_inputs
        if find_gated(self._start):
            costly[_GATES] = self._with_more_gates
        self._algorithms = costly | self._algorithms
        # Each retry rounds all the weights again.
        self._try(self._algorithms if everything and not search.is_large else costly)

    @property
    def steps(self) -> tuple[Step, ...]:
        return self._choice.steps(accepted=self._accepted)

    def _with_more_gates(self, plan: Plan, statistics: Statistics) -> Plan:
        """A gate's price is only roughly known, so the forecast corrects how many are taken."""
        search = self._search
        ms = max(search.cost(plan).total_ms, 1e-6)
        spare = search.budget_ms / ms - 1
        for _ in range(_GATE_ATTEMPTS):
            found = equalize(plan, statistics, spare)
            if (needed := search.cost(found).total_ms) <= search.budget_ms or spare <= 0:
                break
            spare *= _GATE_MARGIN * (search.budget_ms - ms) / (needed - ms)
        return found

    def _try(self, names: Iterable[str]) -> None:
        search, choice, before = self._search, self._choice, self._choice.trial
        choice.toggle(
            (n for n in names if n in self._algorithms.keys() - choice.chosen), "Refining"
        )
        if choice.trial is None or choice.trial is before:
            return
        self._accepted = self._accepted or search.accept(choice.trial)
        if self._accepted:
            is_rounded = _ROUNDING in choice.chosen
            plan = choice.trial.plan
            search.take(choice.trial, plan if is_rounded else finish_biases(plan, self.statistics))

    def _apply(self, chosen: frozenset[str]) -> Plan:
        """In a fixed order, whatever the order in which they were chosen."""
        plan, chosen = self._start, chosen.difference(*(_INCLUDES.get(n, ()) for n in chosen))
        first = [name for name in self._algorithms if name not in _APPLIED_LAST]
        for name in (name for name in (*first, *_APPLIED_LAST) if name in chosen):
            if (plan, name) not in self._results:
                changed = self._algorithms[name](plan, self.statistics)
                is_allowed = keeps_given_weights(plan.graph, changed.graph)
                self._results[plan, name] = changed if is_allowed else plan
            plan = self._results[plan, name]
        return plan
