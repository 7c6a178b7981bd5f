"""Which layers cause the loss.

A layer's own error is what the quantized layer gives, less what the float layer gives on the same
inputs. That error alone is then added to the float model, to see how much reaches the outputs.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from neutronkit.datasets import Dataset
from neutronkit.evaluation.counterparts import EQUALIZED, computed_floats, counterparts
from neutronkit.evaluation.probe import Probe, fast_session
from neutronkit.evaluation.results import LayerLoss
from neutronkit.evaluation.sqnr import decibels, difference, energy, real_values, stored_values
from neutronkit.evaluation.workload import effort
from neutronkit.graph import Array, Builder, Graph, Links, Model, Tensor
from neutronkit.progress import track
from neutronkit.tflite import write_model

_EFFORT = 3e11  # a few seconds of one core
_SAMPLES = (2, 24)
_FEWEST_SUSPECTS = 16

Values = dict[Tensor, Array]
Bounds = Mapping[Tensor, tuple[float, float]]
Visibility = Callable[[Graph, Bounds], tuple[Graph, Bounds]]
"""Given the ranges seen, the graph to compare with and the bounds outside which errors vanish."""


def rank_layers(
    reference: Model,
    other: Model,
    dataset: Dataset,
    losses: Sequence[float],
    visibility: Visibility,
) -> dict[Tensor, LayerLoss]:
    """Worst first. `losses` has each sample's error: the worst samples are the ones examined."""
    pairs = counterparts(reference.main, other.main)
    if not pairs:
        return {}
    runs = int(_EFFORT / effort(reference.main))
    count = min(max(runs // len(pairs), _SAMPLES[0]), _SAMPLES[1])
    worst = sorted(at for at in np.argsort(losses)[-count:].tolist() if losses[at] >= 0)
    samples = [sample.arrays for sample in dataset.subset(worst)]
    twins = _Twins(reference, other, pairs, samples, visibility)
    # For each tensor: its signal, its error, its own error, and what that does to the outputs.
    totals = {tensor: np.zeros(4) for tensor in pairs}
    injector = None
    for arrays in track(samples, "Ranking layers"):
        own = {}
        for tensor, exact, error, own_error in twins.errors(arrays):
            own[tensor] = own_error
            totals[tensor][:3] += energy(exact), energy(error), energy(own[tensor])
        if injector is None:
            sqnr = {tensor: decibels(*totals[tensor][[0, 2]]) for tensor in pairs}
            suspects = sorted(pairs, key=sqnr.__getitem__)[: max(runs // count, _FEWEST_SUSPECTS)]
            injector = _Injector(twins.reference, suspects)
        for tensor, noise in injector.effects(arrays, own):
            totals[tensor][3] += noise
    return _ranked(reference.main, totals, set(suspects))


def _ranked(
    graph: Graph, totals: dict[Tensor, Array], suspects: set[Tensor]
) -> dict[Tensor, LayerLoss]:
    links, positions = Links(graph), {op: at for at, op in enumerate(graph.ops)}
    whole = sum(total[3] for total in totals.values()) or 1.0
    ranking = {}
    for tensor, (signal, error, own, effect) in totals.items():
        op = links.producer(tensor)
        ranking[tensor] = LayerLoss(
            tensor.name,
            op.type_name if op else "INPUT",
            positions[op] if op else -1,
            decibels(signal, error),
            decibels(signal, own),
            float(effect / whole) if tensor in suspects else None,
        )
    return dict(sorted(ranking.items(), key=lambda e: (-(e[1].share or 0), e[1].own_sqnr_db)))


class _Twins:
    """The two models, and a third in which each float layer reads the quantized model's values."""

    def __init__(
        self,
        reference: Model,
        other: Model,
        pairs: dict[Tensor, Tensor],
        samples: Sequence[Sequence[Array]],
        visibility: Visibility,
    ) -> None:
        self._pairs, self._other_inputs = pairs, other.main.inputs
        self._other = Probe(other, list(pairs.values()))
        self._gains: Values = {}
        seen = self._survey(reference, samples)
        graph, self._visible = visibility(reference.main, seen)
        self.reference = reference.with_main(graph)
        self._exact = Probe(self.reference, list(pairs))
        fed = {tensor: replace(tensor) for tensor in pairs}
        ops = [replace(op, inputs=[fed.get(t, t) for t in op.inputs]) for op in graph.ops]
        cut = Graph([*graph.inputs, *fed.values()], graph.outputs, ops)
        self._local = Probe(reference.with_main(cut), list(pairs))

    def _survey(self, reference: Model, samples: Sequence[Sequence[Array]]) -> Bounds:
        """The float tensors' ranges. On the way, find the gains of equalized channels."""
        probe = Probe(reference, computed_floats(reference.main.tensors()))
        seen: dict[Tensor, tuple[float, float]] = {}
        sums: Values = defaultdict(lambda: np.zeros(1))
        for arrays in samples:
            found = self._found(arrays)
            for tensor, exact in probe.run(arrays):
                low, high = np.nan_to_num([exact.min(), exact.max()]).tolist()
                before = seen.get(tensor, (low, high))
                seen[tensor] = min(low, before[0]), max(high, before[1])
                if tensor in found and self._pairs[tensor].name.endswith(EQUALIZED):
                    both = np.stack([found[tensor] * exact, exact * exact])
                    sums[tensor] = sums[tensor] + both.reshape(2, -1, exact.shape[-1]).sum(1)
        for tensor, (cross, square) in sums.items():
            gain = np.divide(cross, square, out=np.ones_like(cross), where=square > 0)
            self._gains[tensor] = np.maximum(gain, 1).astype(np.float32)
        return seen

    def _found(self, arrays: Sequence[Array]) -> Values:
        stored = dict(self._other.run(stored_values(self._other_inputs, arrays)))
        return {
            tensor: np.asarray(real_values(twin, stored[twin]) / self._gains.get(tensor, 1), "f4")
            for tensor, twin in self._pairs.items()
        }

    def errors(self, arrays: Sequence[Array]) -> Iterator[tuple[Tensor, Array, Array, Array]]:
        """Each tensor with its float value, its whole error and its own error."""
        found = self._found(arrays)
        local = self._local.run([*arrays, *found.values()])
        for (tensor, exact), (_, alone) in zip(self._exact.run(arrays), local, strict=True):
            values = [exact, alone, found[tensor]]
            if tensor in self._visible:
                values = [np.clip(value, *self._visible[tensor]) for value in values]
            signal, error = difference(values[0], values[2])
            yield tensor, signal, error, difference(*values[1:])[1].astype(np.float32)


class _Injector:
    """The float model with one more input for each suspect, which is added to it."""

    def __init__(self, reference: Model, suspects: list[Tensor]) -> None:
        graph, b = reference.main, Builder()
        noises = {tensor: replace(tensor) for tensor in suspects}
        noisy: dict[Tensor, Tensor] = {}
        for op in [None, *graph.ops]:
            if op is not None:
                b.append(replace(op, inputs=[noisy.get(tensor, tensor) for tensor in op.inputs]))
            for tensor in op.outputs if op else graph.inputs:
                if tensor in noises:
                    noisy[tensor] = b.op("ADD", [tensor, noises[tensor]])
        outputs = [noisy.get(tensor, tensor) for tensor in graph.outputs]
        injected = Graph([*graph.inputs, *noises.values()], outputs, b.graph.ops)
        self._session = fast_session(write_model(Model([injected, *reference.graphs[1:]])))
        self._slots = dict(
            zip(suspects, self._session.input_indices[len(graph.inputs) :], strict=True)
        )

    def effects(self, arrays: Sequence[Array], errors: Values) -> Iterator[tuple[Tensor, float]]:
        """The noise that each suspect's error causes, relative to each output, and summed."""
        self._session.feed([*arrays, *(np.zeros_like(errors[tensor]) for tensor in self._slots)])
        clean = self._outputs()
        for tensor, slot in self._slots.items():
            if errors[tensor].any():
                self._session.interpreter.set_tensor(slot, errors[tensor])
                pairs = [difference(*pair) for pair in zip(clean, self._outputs(), strict=True)]
                self._session.interpreter.set_tensor(slot, np.zeros_like(errors[tensor]))
                yield tensor, sum(energy(error) / (energy(signal) or 1) for signal, error in pairs)

    def _outputs(self) -> list[Array]:
        self._session.reset()
        self._session.invoke()
        return [self._session.tensor(index) for index in self._session.output_indices]
