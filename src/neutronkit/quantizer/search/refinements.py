"""The moves that fit ranges, weights and biases to the samples. All stay on the NPU."""

from neutronkit.quantizer.algorithms import Algorithm
from neutronkit.quantizer.algorithms.clipping import least_noise_ranges
from neutronkit.quantizer.algorithms.fit import correct_biases, finish_biases, round_weights_to_data
from neutronkit.quantizer.algorithms.inputs import fit_input_grids
from neutronkit.quantizer.algorithms.norms import equalize_up_to_norms
from neutronkit.quantizer.algorithms.pooling import rescale_pools
from neutronkit.quantizer.algorithms.statistics import measure
from neutronkit.quantizer.given import keeps_given_weights
from neutronkit.quantizer.plan import Plan
from neutronkit.quantizer.results import Step
from neutronkit.quantizer.search.trials import Choice, Search

_EQUALIZATION, _BIASES, _ROUNDING = "equalization", "bias correction", "weight rounding"
REFINEMENTS: dict[str, Algorithm] = {
    "a scale for each pool": rescale_pools,
    "input grid": fit_input_grids,
    "MSE ranges": least_noise_ranges,
    _EQUALIZATION: equalize_up_to_norms,
    _BIASES: correct_biases,
    _ROUNDING: round_weights_to_data,
}
"""In the order in which they apply, whatever the order in which they are tried."""


class Refinement:
    def __init__(self, search: Search) -> None:
        self._search, self._start, self._accepted = search, search.plan, False
        model = search.judged_form(search.plan.graph)
        self.statistics = measure(model, search.plan, search.fitting, search.goals.metric)
        self._results: dict[tuple[Plan, str], Plan] = {}
        self._choice = Choice(search, self._apply)

    def run(self) -> None:
        # Errors of the mean would hide what the other moves gain, so they go first.
        self._try([_BIASES, *(name for name in REFINEMENTS if name != _BIASES)])
        # Equalization moves error from the activations into the weights, where rounding cancels it.
        self.retry([_EQUALIZATION])

    def retry(self, names: list[str] | None = None) -> None:
        """Moves interact, so one that lost may win after the others."""
        self._try([name for name in names or REFINEMENTS if name not in self._choice.chosen])

    @property
    def steps(self) -> tuple[Step, ...]:
        return self._choice.steps(accepted=self._accepted)

    def _try(self, names: list[str]) -> None:
        search, choice, before = self._search, self._choice, self._choice.trial
        choice.toggle((name for name in names if name in REFINEMENTS), "Refining")
        if choice.trial is None or choice.trial is before:
            return
        self._accepted = self._accepted or search.accept(choice.trial)
        if self._accepted:
            plan, is_rounded = choice.trial.plan, _ROUNDING in choice.chosen
            search.plan = plan if is_rounded else finish_biases(plan, self.statistics)

    def _apply(self, chosen: frozenset[str]) -> Plan:
        plan = self._start
        if _ROUNDING in chosen:  # it corrects the biases too, on more samples
            chosen -= {_BIASES}
        for name in (name for name in REFINEMENTS if name in chosen):
            if (plan, name) not in self._results:
                changed = REFINEMENTS[name](plan, self.statistics)
                is_allowed = keeps_given_weights(plan.graph, changed.graph)
                self._results[plan, name] = changed if is_allowed else plan
            plan = self._results[plan, name]
        return plan
