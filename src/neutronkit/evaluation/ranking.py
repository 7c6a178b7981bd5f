"""Which layers cause the loss.

Each layer's own error is added to the float model, to see how much of it reaches the outputs. One
run for each layer would make that quadratic in the depth. So a large model's layers are tried in
groups, and the groups that matter most are halved for as long as a fixed number of runs lasts.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from neutronkit.datasets import Dataset, Sample
from neutronkit.evaluation.counterparts import counterparts
from neutronkit.evaluation.judge import Reference
from neutronkit.evaluation.layer_errors import LayerErrors, Visibility, layer_errors
from neutronkit.evaluation.metric import Metric
from neutronkit.evaluation.probe import fast_session
from neutronkit.evaluation.results import LayerLoss
from neutronkit.evaluation.sqnr import decibels
from neutronkit.evaluation.workload import affordable, effort
from neutronkit.graph import Array, Graph, Links, Model, Op, Tensor
from neutronkit.progress import task
from neutronkit.tflite import write_model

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

    `quick` takes a half or a quarter of the runs, so that more of its shares are estimates.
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
        injector = _Injector(errors, noisy, samples, metric)

        def effect(group: Group) -> float:
            advance(1)
            return injector.effect(group)

        effects = _search(noisy, loudness, effect, runs)
    return _ranked(reference.main, errors, effects, loudness)


def _budget(graph: Graph, layers: list[Tensor], quick: bool) -> tuple[int, int]:
    """How many runs on each sample, and how many samples."""
    each = (effort(graph) + _EFFORT_PER_OPERATOR * len(graph.ops)) * (3 if quick else 1)
    total, fewest = min(affordable(each), _MOST_RUNS), _RUNS[0] // (2 if quick else 1)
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


class _Injector:
    """The float model with one more input for each layer, which is added to that layer's output."""

    def __init__(
        self,
        errors: LayerErrors,
        layers: list[Tensor],
        samples: Sequence[Sample],
        metric: Metric | None,
    ) -> None:
        graph = errors.reference.main
        self._errors, self._samples = errors.own, samples
        injected = Model([_with_noise_inputs(graph, layers), *errors.reference.graphs[1:]])
        self._session = fast_session(write_model(injected))
        self._inputs = self._session.input_indices[: len(graph.inputs)]
        self._slots = dict(
            zip(layers, self._session.input_indices[len(graph.inputs) :], strict=True)
        )
        self._silence(layers)
        self._reference = Reference(graph, self._results(()), metric)

    def effect(self, group: Group) -> float:
        """The noise that these layers' errors cause, relative to the outputs' signal."""
        return sum(self._reference.score(self._results(group)).by_sample)

    def _results(self, group: Group) -> Iterator[tuple[Sample, list[Array]]]:
        for sample, errors in zip(self._samples, self._errors, strict=True):
            for tensor in group:
                self._session.interpreter.set_tensor(self._slots[tensor], errors[tensor].unpacked())
            yield sample, self._run(sample)
        self._silence(group)

    def _silence(self, layers: Sequence[Tensor]) -> None:
        for tensor in layers:
            self._session.interpreter.set_tensor(self._slots[tensor], np.zeros(tensor.shape, "f4"))

    def _run(self, sample: Sample) -> list[Array]:
        for index, array in zip(self._inputs, sample.arrays, strict=True):
            self._session.interpreter.set_tensor(index, array)
        self._session.reset()
        self._session.invoke()
        return [self._session.tensor(index) for index in self._session.output_indices]


def _with_noise_inputs(graph: Graph, layers: list[Tensor]) -> Graph:
    noises = {tensor: replace(tensor) for tensor in layers}
    noisy: dict[Tensor, Tensor] = {}
    ops = []
    for op in [None, *graph.ops]:
        if op is not None:
            ops.append(replace(op, inputs=[noisy.get(tensor, tensor) for tensor in op.inputs]))
        for tensor in op.outputs if op else graph.inputs:
            if tensor in noises:
                noisy[tensor] = replace(tensor)
                ops.append(Op("ADD", [tensor, noises[tensor]], [noisy[tensor]]))
    outputs = [noisy.get(tensor, tensor) for tensor in graph.outputs]
    return Graph([*graph.inputs, *noises.values()], outputs, ops)
