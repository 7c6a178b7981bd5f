"""Trying each refinement in turn, and keeping those that help on held-out samples."""

from dataclasses import dataclass

from neutronkit.datasets import Dataset
from neutronkit.errors import NeutronKitError
from neutronkit.evaluation.judge import Judge
from neutronkit.evaluation.metric import Metric
from neutronkit.graph import Model
from neutronkit.quantizer.algorithms import Algorithm
from neutronkit.quantizer.algorithms.clipping import least_noise_ranges
from neutronkit.quantizer.algorithms.dither import dither_sigmoids
from neutronkit.quantizer.algorithms.fit import correct_biases, finish_biases, round_weights_to_data
from neutronkit.quantizer.algorithms.inputs import fit_input_grids
from neutronkit.quantizer.algorithms.logits import centre_logits
from neutronkit.quantizer.algorithms.norms import equalize_up_to_norms
from neutronkit.quantizer.algorithms.pooling import rescale_pools
from neutronkit.quantizer.algorithms.statistics import Statistics, measure
from neutronkit.quantizer.algorithms.stream import can_stream
from neutronkit.quantizer.given import keeps_given_weights
from neutronkit.quantizer.plan import Plan
from neutronkit.quantizer.results import Step
from neutronkit.quantizer.search.trials import Trials

MAX_SAMPLES = 256
"""More would add time and memory, and little else."""
_HELD_OUT = 4  # one sample in this many
_EQUALIZATION, _ROUNDING = "equalization", "weight rounding"
ALGORITHMS: dict[str, Algorithm] = {
    "a scale for each pool": rescale_pools,
    "input grid": fit_input_grids,
    "MSE ranges": least_noise_ranges,
    _EQUALIZATION: equalize_up_to_norms,
}
_NOT_FITTED = (
    "biases and weights were not fitted: the model has resource variables or sizes that depend on "
    "the data, so it cannot run layer by layer."
)


@dataclass(frozen=True)
class Refined:
    plan: Plan
    steps: tuple[Step, ...]
    judge: Judge
    """It has the held-out samples."""
    statistics: Statistics
    notes: tuple[str, ...]


def refine(model: Model, plan: Plan, dataset: Dataset, metric: Metric | None) -> Refined:
    if len(dataset) < 2:
        raise NeutronKitError(
            "--refine holds samples out to judge by, so it needs at least 2. Give it 100 or more."
        )
    fitting, held_out = dataset.split(max(min(2, len(dataset) // 2), len(dataset) // _HELD_OUT))
    trials = Trials(model, plan, held_out, metric)
    notes = []
    centred = centre_logits(plan, model.with_main(trials.judged_form(plan.graph)), fitting)
    if _applies(plan, centred) and trials.propose("centred logits", centred):
        plan = centred
    dithered = dither_sigmoids(plan)
    if _applies(plan, dithered) and trials.propose("dithered sigmoid", dithered):
        plan = dithered
    statistics = measure(model.with_main(trials.judged_form(plan.graph)), plan, fitting, metric)
    # Errors of the mean would hide what the other steps gain, so each is judged without them.
    corrected = correct_biases(plan, statistics)
    corrects = corrected is not plan and trials.propose("bias correction", corrected)
    passed_over = None
    for name, algorithm in ALGORITHMS.items():
        changed = algorithm(plan, statistics)
        if not _applies(plan, changed):
            continue
        if trials.propose(name, correct_biases(changed, statistics) if corrects else changed):
            plan = changed
        elif name == _EQUALIZATION:
            passed_over = changed
    if (rounded := round_weights_to_data(plan, statistics)) is not plan:
        # It corrects the biases too, on more samples than the trials so far could afford.
        helps = trials.propose(_ROUNDING, rounded, is_rival=corrects)
        if passed_over and helps:
            # It moves error from the activations into the weights, where rounding cancels it.
            rival = round_weights_to_data(passed_over, statistics)
            trials.propose(_EQUALIZATION, rival, is_rival=True)
    if not can_stream(plan.graph):
        notes.append(_NOT_FITTED)
    steps = tuple(trials.steps.values())
    is_rounded = any(step.kept for step in steps if step.name == _ROUNDING)
    best = trials.best if is_rounded else finish_biases(trials.best, statistics)
    return Refined(best, steps, trials.exact_judge(), statistics, tuple(notes))


def _applies(plan: Plan, changed: Plan) -> bool:
    return changed is not plan and keeps_given_weights(plan.graph, changed.graph)
