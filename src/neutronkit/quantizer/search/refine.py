"""Trying each refinement in turn, and keeping those that help on held-out samples."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from neutronkit.datasets import Dataset
from neutronkit.errors import NeutronKitError
from neutronkit.evaluation.judge import Judge
from neutronkit.evaluation.sampling import spread
from neutronkit.evaluation.workload import effort
from neutronkit.graph import Model
from neutronkit.quantizer.algorithms.clipping import least_error_ranges
from neutronkit.quantizer.algorithms.fit import fit_layers
from neutronkit.quantizer.algorithms.norms import equalize_up_to_norms
from neutronkit.quantizer.algorithms.pooling import rescale_pools
from neutronkit.quantizer.algorithms.statistics import gather
from neutronkit.quantizer.algorithms.stream import can_stream, peak_bytes
from neutronkit.quantizer.emit.weights import has_weights
from neutronkit.quantizer.plan import Plan
from neutronkit.quantizer.results import Step
from neutronkit.quantizer.search.trials import Trials

MAX_SAMPLES = 256
"""More would add time and memory, and little else."""
_HELD_OUT = 4  # one sample in this many
_TRIAL_EFFORT = 6e9  # the biases of a trial are fitted to as many samples as this pays for
_FEWEST_TRIAL_SAMPLES = 24
_MEMORY = 1_500_000_000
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
    notes: tuple[str, ...]


def refine(model: Model, plan: Plan, dataset: Dataset) -> Refined:
    if len(dataset) < 2:
        raise NeutronKitError(
            "--refine holds samples out to judge by, so it needs at least 2. Give it 100 or more."
        )
    fitting, held_out = dataset.split(max(1, len(dataset) // _HELD_OUT))
    trials = Trials(model, plan, held_out)
    streams = can_stream(plan.graph)
    # Both networks run side by side, and the quantized one takes a quarter as much again.
    affordable = max(1, int(_MEMORY / (1.25 * peak_bytes(plan.graph))))
    some = max(int(_TRIAL_EFFORT / effort(plan.graph)), _FEWEST_TRIAL_SAMPLES)

    def fitted(unfitted: Plan, count: int, reround: bool = False) -> Plan:
        samples = [list(sample.arrays) for sample in spread(fitting, min(count, affordable))]
        return fit_layers(model, unfitted, samples, reround=reround) if streams else unfitted

    # Errors of the mean would hide what the other steps gain, so each is judged without them.
    corrects = trials.attempt("bias correction", fitted(plan, some))
    gathered = gather(model.with_main(plan.graph), plan.observed, fitting)
    # Where the profile saw far more than these samples show, its range stays.
    statistics = {t: seen for t, seen in gathered.items() if seen.accounts_for(plan.ranges[t])}
    steps: dict[str, Callable[[Plan], Plan]] = {
        "a scale for each pool": rescale_pools,
        "equalization": partial(equalize_up_to_norms, statistics=statistics),
        "MSE ranges": partial(least_error_ranges, statistics=statistics),
    }
    for name, step in steps.items():
        changed = step(plan)
        if changed is not plan:
            trial = fitted(changed, some) if corrects else changed
            plan = changed if trials.attempt(name, trial) else plan
    if streams and any(map(has_weights, plan.graph.ops)):
        trials.attempt("weight rounding", fitted(plan, len(fitting), reround=True))
    judge = Judge(model, held_out)
    return Refined(trials.best, tuple(trials.steps), judge, () if streams else (_NOT_FITTED,))
