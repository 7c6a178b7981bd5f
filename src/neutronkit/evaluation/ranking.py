"""Which layers cause the loss.

Each layer's own error is added to the float model, to see how much of it reaches the outputs. One
run for each layer would make that quadratic in the depth. So a large model's layers are tried in
groups, and the groups that matter most are halved for as long as a fixed number of runs lasts.
"""

from collections.abc import Callable, Sequence

import numpy as np

from neutronkit.datasets import Dataset
from neutronkit.evaluation.counterparts import counterparts
from neutronkit.evaluation.injection import Injector
from neutronkit.evaluation.judge import Reference, Results
from neutronkit.evaluation.layer_errors import LayerErrors, Visibility, layer_errors
from neutronkit.evaluation.metric import Metric
from neutronkit.evaluation.results import LayerLoss
from neutronkit.evaluation.sqnr import decibels
from neutronkit.evaluation.workload import affordable, effort
from neutronkit.graph import Graph, Links, Model, Tensor
from neutronkit.progress import task

_EFFORT_PER_OPERATOR = 100_000  # calling a small kernel costs more than its multiplications
_MEMORY = 200_000_000  # for the errors that are kept, at 3 bytes an element
_RUNS = (24, 96)  # on each sample
_MOST_RUNS = 480  # over all the samples
_SURVEY_RUNS = 8  # what finding the layers' errors is worth, for the progress shown
_SAMPLES = (1, 24)
_ENOUGH_SAMPLES = 4

Group = tuple[Tensor, ...]


def rank_layers(
    reference: Model,
    other: Model,
    dataset: Dataset,
    losses: Sequence[float],
    visibility: Visibility,
    metric: Metric | None = None,
    *,
    quick: bool = False,
) -> dict[Tensor, LayerLoss]:
    """Worst first. `losses` has each sample's error: the worst samples are the ones examined.

    `quick` takes a third to a half of the runs, so that more of its shares are estimates.
    """
    pairs = counterparts(reference.main, other.main)
    if not pairs:
        return {}
    runs, count = _budget(reference.main, list(pairs), quick)
    worst = sorted(at for at in np.argsort(losses)[-count:].tolist() if losses[at] >= 0)
    samples = list(dataset.subset(worst))
    with task("Ranking layers", runs + _SURVEY_RUNS) as advance:
        errors = layer_errors(reference, other, pairs, [s.arrays for s in samples], visibility)
        advance(_SURVEY_RUNS)
        loudness = {t: own / (signal or 1) for t, (signal, _, own) in errors.energies.items()}
        noisy = [tensor for tensor in pairs if loudness[tensor] > 0]
        injector = Injector(errors.reference, set(noisy), [s.arrays for s in samples])

        def results(group: Group) -> Results:
            for at, (sample, own) in enumerate(zip(samples, errors.own, strict=True)):
                yield sample, injector.outputs(at, {t: own[t].unpacked() for t in group})

        exact = Reference(errors.reference.main, results(()), metric)

        def effect(group: Group) -> float:
            """The noise that these layers' errors cause, relative to the outputs' signal."""
            advance(1)
            return sum(exact.score(results(group)).by_sample)

        effects = _search(noisy, loudness, effect, runs)
    return _ranked(reference.main, errors, effects, loudness)


def _budget(graph: Graph, layers: list[Tensor], quick: bool) -> tuple[int, int]:
    """How many runs on each sample, and how many samples."""
    each = (effort(graph) + _EFFORT_PER_OPERATOR * len(graph.ops)) * (3 if quick else 1)
    total = min(affordable(each), _MOST_RUNS // (3 if quick else 1))
    fewest = _RUNS[0] // (2 if quick else 1)
    runs = min(max(total // _ENOUGH_SAMPLES, fewest), _RUNS[1], len(layers))
    fitting = _MEMORY // (3 * sum(tensor.size for tensor in layers))
    return runs, max(min(total // runs, fitting, _SAMPLES[1]), _SAMPLES[0])


def _search(
    layers: list[Tensor], loudness: dict[Tensor, float], effect: Callable[[Group], float], runs: int
) -> dict[Group, float]:
    """Groups that cover all the layers, each with its measured effect."""
    if len(layers) <= runs:
        return {(layer,): effect((layer,)) for layer in layers}
    size = -(-len(layers) // (runs // 3))
    groups = [tuple(layers[start : start + size]) for start in range(0, len(layers), size)]
    effects = {group: effect(group) for group in groups}
    for _ in range((runs - len(groups)) // 2):
        largest = max((group for group in effects if len(group) > 1), key=effects.__getitem__)
        del effects[largest]
        effects |= {half: effect(half) for half in _halves(largest, loudness)}
    return effects


def _halves(group: Group, loudness: dict[Tensor, float]) -> tuple[Group, Group]:
    """Each has half of the error, so that a layer which stands out is alone at once."""
    ordered = sorted(group, key=loudness.__getitem__, reverse=True)
    running = np.cumsum([loudness[tensor] for tensor in ordered])
    count = max(1, int(np.searchsorted(running, running[-1] / 2, side="right")))
    return tuple(ordered[:count]), tuple(ordered[count:])


def _ranked(
    graph: Graph, errors: LayerErrors, effects: dict[Group, float], loudness: dict[Tensor, float]
) -> dict[Tensor, LayerLoss]:
    whole = sum(effects.values()) or 1.0
    shares: dict[Tensor, float] = {}
    for group, effect in effects.items():
        together = sum(loudness[tensor] for tensor in group)
        shares |= {tensor: effect / whole * loudness[tensor] / together for tensor in group}
    estimated = {tensor for group in effects if len(group) > 1 for tensor in group}
    links, positions = Links(graph), {op: at for at, op in enumerate(graph.ops)}
    ranking = {}
    for tensor, (signal, error, own) in errors.energies.items():
        op = links.producer(tensor)
        ranking[tensor] = LayerLoss(
            tensor.name,
            op.type_name if op else "INPUT",
            positions[op] if op else -1,
            decibels(signal, error),
            decibels(signal, own),
            float(shares.get(tensor, 0.0)),
            share_is_estimate=tensor in estimated,
        )
    return dict(sorted(ranking.items(), key=lambda e: (-(e[1].share or 0), e[1].own_sqnr_db)))
