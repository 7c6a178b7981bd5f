"""The error at each layer of a quantized model.

A layer's own error is what the quantized layer gives, less what the float layer gives on the same
inputs. Every tensor of a large model does not fit in memory twice, so one probe is open at a time.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from neutronkit.evaluation.counterparts import EQUALIZED, computed_floats
from neutronkit.evaluation.pair import pair_ports
from neutronkit.evaluation.probe import Probe
from neutronkit.evaluation.sqnr import difference, energy, real_values, stored_values
from neutronkit.evaluation.workload import in_parts
from neutronkit.graph import Array, Graph, Model, Tensor, remove_dead_ops

_PART_BYTES = 48_000_000
_LARGEST = 1e38  # a mask's error must still fit float32

Inputs = Sequence[Array]
Bounds = Mapping[Tensor, tuple[float, float]]
Visibility = Callable[[Graph, Bounds], tuple[Graph, Bounds]]
"""Given the ranges seen, the graph to compare with and the bounds outside which errors vanish."""


class Packed(NamedTuple):
    """An error in 16 bits, which is plenty and halves the memory."""

    steps: Array
    scale: float

    @staticmethod
    def of(error: Array) -> "Packed":
        error = np.clip(error, -_LARGEST, _LARGEST)
        scale = float(np.abs(error).max()) / 32767 or 1.0
        return Packed(np.asarray(np.rint(error / scale), np.int16), scale)

    def unpacked(self) -> Array:
        return np.asarray(self.steps * np.float32(self.scale), np.float32)


@dataclass(frozen=True)
class LayerErrors:
    reference: Model
    """The float model as it was compared, which may have milder masks."""
    energies: dict[Tensor, Array]
    """Of each layer's signal, its whole error and its own error."""
    own: list[dict[Tensor, Packed]]
    """For each sample, each layer's own error."""


def layer_errors(
    reference: Model,
    other: Model,
    pairs: dict[Tensor, Tensor],
    samples: Sequence[Inputs],
    visibility: Visibility,
) -> LayerErrors:
    """`pairs` has the quantized model's tensor for each tensor of the float one."""
    ports = other.main.inputs
    order = pair_ports(ports, reference.main.inputs, "inputs", "the two models")
    fed = [
        [s[at].reshape(port.shape) for at, port in zip(order, ports, strict=True)] for s in samples
    ]
    quantized = _QuantizedValues(other, pairs, fed)
    graph, visible = visibility(reference.main, _survey(reference, quantized, samples))
    reference = reference.with_main(graph)

    def compared(tensor: Tensor, exact: Array, sample: int) -> tuple[Array, Array]:
        values = [exact, quantized.real(tensor, sample)]
        if tensor in visible:
            values = [np.clip(value, *visible[tensor]) for value in values]
        return difference(*values)

    energies = {tensor: np.zeros(3) for tensor in pairs}
    for sample, tensor, exact in _probed(reference, list(pairs), samples):
        energies[tensor][:2] += [energy(part) for part in compared(tensor, exact, sample)]
    own: list[dict[Tensor, Packed]] = [{} for _ in samples]
    for sample, tensor, alone in _each_layer_alone(reference, quantized, samples):
        error = compared(tensor, alone, sample)[1]
        energies[tensor][2] += energy(error)
        own[sample][tensor] = Packed.of(error)
    return LayerErrors(reference, energies, own)


class _QuantizedValues:
    """The quantized model's tensors on every sample, kept as the integers that they are."""

    def __init__(
        self, model: Model, pairs: dict[Tensor, Tensor], samples: Sequence[Inputs]
    ) -> None:
        probe = Probe(model, list(pairs.values()))
        self.pairs = pairs
        self.gains: dict[Tensor, Array] = {}
        self._stored = [dict(probe.run(stored_values(model.main.inputs, s))) for s in samples]

    def real(self, tensor: Tensor, sample: int) -> Array:
        twin = self.pairs[tensor]
        values = real_values(twin, self._stored[sample][twin])
        return np.asarray(values / self.gains[tensor] if tensor in self.gains else values, "f4")


def _probed(
    model: Model, tensors: list[Tensor], samples: Sequence[Inputs]
) -> Iterator[tuple[int, Tensor, Array]]:
    probe = Probe(model, tensors)
    for sample, inputs in enumerate(samples):
        for tensor, values in probe.run(inputs):
            yield sample, tensor, values


def _survey(reference: Model, quantized: _QuantizedValues, samples: Sequence[Inputs]) -> Bounds:
    """The float tensors' ranges. On the way, find the gains of equalized channels."""
    seen: dict[Tensor, tuple[float, float]] = {}
    sums: dict[Tensor, Array] = {}
    tensors = computed_floats(reference.main.tensors())
    for sample, tensor, exact in _probed(reference, tensors, samples):
        low, high = float(exact.min()), float(exact.max())
        if not np.isfinite(high - low):
            low, high = np.nan_to_num(np.array([low, high], np.float32)).tolist()
        before = seen.get(tensor, (low, high))
        seen[tensor] = min(low, before[0]), max(high, before[1])
        if tensor in quantized.pairs and quantized.pairs[tensor].name.endswith(EQUALIZED):
            both = np.stack([quantized.real(tensor, sample) * exact, exact * exact])
            sums[tensor] = sums.get(tensor, 0) + both.reshape(2, -1, exact.shape[-1]).sum(1)
    for tensor, (cross, square) in sums.items():
        gain = np.divide(cross, square, out=np.ones_like(cross), where=square > 0)
        # The input of a HARD_SWISH that was taken apart is a sixth as large as its output.
        quantized.gains[tensor] = np.maximum(gain, 1 / 6).astype(np.float32)
    return seen


def _each_layer_alone(
    reference: Model, quantized: _QuantizedValues, samples: Sequence[Inputs]
) -> Iterator[tuple[int, Tensor, Array]]:
    """What each float layer gives when it reads the quantized model's values."""
    graph = reference.main
    fed = {tensor: replace(tensor) for tensor in quantized.pairs}
    ops = [replace(op, inputs=[fed.get(t, t) for t in op.inputs]) for op in graph.ops]
    written = [tensor for tensor in fed if tensor not in graph.inputs]
    for part in in_parts(written, lambda tensor: tensor.nbytes, _PART_BYTES):
        cut = Graph([], part, ops)
        remove_dead_ops(cut)
        read = {tensor for op in cut.ops for tensor in op.inputs}
        needed = [tensor for tensor in fed if fed[tensor] in read]
        cut.inputs = [*graph.inputs, *(fed[tensor] for tensor in needed)]
        probe = Probe(Model([cut, *reference.graphs[1:]]), part)
        for sample, inputs in enumerate(samples):
            values = [quantized.real(tensor, sample) for tensor in needed]
            yield from ((sample, *result) for result in probe.run([*inputs, *values]))
    for sample, inputs in enumerate(samples):
        yield from ((sample, t, x) for t, x in zip(graph.inputs, inputs, strict=True) if t in fed)
