"""Comparing a compiled model with the one that it came from, down to the layer."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from neutronkit.datasets import Dataset
from neutronkit.errors import NeutronKitError
from neutronkit.graph import Array, Op, Tensor
from neutronkit.microcode.box import Box
from neutronkit.microcode.graph_op import LayerMap, Probe
from neutronkit.runtime.driver import LoadedProgram
from neutronkit.runtime.model_file import ModelFile
from neutronkit.runtime.sessions import STALE_BYTE, DelegatedSession
from neutronkit.tflite import InterpreterError, Session


@dataclass(frozen=True)
class Difference:
    """How a tensor differs from the reference's."""

    name: str
    differing: int
    elements: int
    max_difference: float
    """In stored values."""


@dataclass(frozen=True)
class Comparison:
    """The reference is the original model in LiteRT's reference kernels."""

    bit_exact: bool
    samples: int
    differing_samples: int = 0
    first_sample: str = ""
    """The first sample that differs. The rest is about that sample."""
    outputs: tuple[Difference, ...] = ()
    first_layer: Difference | None = None
    """None if only the outputs could be seen, as without --keep-graphs."""
    first_layer_type: str = ""


@dataclass(frozen=True)
class NamedOperator:
    name: str
    type: str


@dataclass(frozen=True)
class BoardComparison(Comparison):
    """Here a sample differs only if it does so by more than a chip's rounding explains."""

    within_rounding: bool = True
    max_steps: float = 0.0
    """The largest difference in any sample, in steps of the output's scale."""
    suspects: tuple[NamedOperator, ...] = ()
    """The operators among which the fault lies. They end in `first_layer`."""


class Comparer:
    """Runs the original beside the model under test. Call `check` for each sample in order."""

    def __init__(self, model: ModelFile, original: ModelFile, reset_state: bool) -> None:
        check_comparable(model, original)
        self._model, self._original, self._reset_state = model, original, reset_state
        self._reference = Session(original.data, name=original.name)
        self._differences: list[tuple[Difference, ...]] = []

    def check(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        if self._reset_state:
            self._reference.reset()
        triples = zip(self._reference.outputs, outputs, self._reference.run(inputs), strict=True)
        found = (difference(tensor.name, actual, wanted) for tensor, actual, wanted in triples)
        self._differences.append(tuple(filter(None, found)))

    def result(self, dataset: Dataset) -> Comparison:
        differing = [index for index, found in enumerate(self._differences) if found]
        if not differing:
            return Comparison(True, len(dataset))
        first = differing[0]
        needs_history = self._original.has_state and not self._reset_state
        replay = dataset.subset(range(0 if needs_history else first, first + 1))
        op, layer = _first_differing_layer(self._model, self._original, replay) or (None, None)
        return Comparison(
            bit_exact=False,
            samples=len(dataset),
            differing_samples=len(differing),
            first_sample=dataset[first].name,
            outputs=self._differences[first],
            first_layer=layer,
            first_layer_type=op.type_name if op else "",
        )


def check_comparable(model: ModelFile, original: ModelFile, by_name: bool = False) -> None:
    if original.graph_count:
        raise NeutronKitError(
            f"{original.name}: this model is compiled. Compare with the INT8 model that "
            "the compiler was given."
        )
    for end in ("inputs", "outputs"):
        ours, theirs = (getattr(file.model.main, end) for file in (model, original))
        ours = [ours[at] for at in matching_order(theirs, ours)] if by_name else ours
        if [(t.size, t.dtype) for t in ours] != [(t.size, t.dtype) for t in theirs]:
            raise NeutronKitError(
                f"{original.name}: its {end} are {theirs}, but {model.name} has {ours}. "
                "Compare with the INT8 model that the compiler was given."
            )


def matching_order(wanted: Sequence[Tensor], given: Sequence[Tensor]) -> list[int]:
    """Where each wanted tensor is among those given: by name if all match, or else by position."""
    places = {tensor.name: at for at, tensor in enumerate(given)}
    if len(wanted) == len(given) and sorted(places) == sorted(tensor.name for tensor in wanted):
        return [places[tensor.name] for tensor in wanted]
    return list(range(len(given)))


def difference(name: str, actual: Array, wanted: Array) -> Difference | None:
    if actual.tobytes() == wanted.tobytes():
        return None
    if actual.size != wanted.size:
        return Difference(name, wanted.size, wanted.size, np.inf)
    actual, wanted = actual.reshape(-1), wanted.reshape(-1)
    bits = f"V{wanted.itemsize}"  # so that a NaN equals itself
    unequal = actual.view(bits) != wanted.view(bits)
    gap = np.abs(actual[unequal].astype(np.float64) - wanted[unequal]).max()
    return Difference(name, int(unequal.sum()), wanted.size, float(gap))


def _first_differing_layer(
    model: ModelFile, original: ModelFile, replay: Dataset
) -> tuple[Op, Difference] | None:
    """Run the samples again, and look at the last one's every layer."""
    if not all(model.layer_map(graph).probes for graph in model.graphs):
        return None
    reference = Session(original.data, keep_tensors=True, name=original.name)
    session = DelegatedSession(model, keep_tensors=True, fill_memory=STALE_BYTE)
    *history, inputs = (sample.arrays for sample in replay)
    for earlier in history:
        reference.run(earlier)
        session.run(earlier)
    reference.run(inputs)
    expected = _results_by_name(original, reference)
    actual = _results_inside_graphs(session, inputs, expected) | _results_by_name(model, session)
    for op in original.model.main.ops:
        for name in (tensor.name for tensor in op.outputs):
            if name not in expected or name not in actual:
                continue
            seen, wanted = actual[name], expected[name]
            comparable = (seen.size, seen.dtype) == (wanted.size, wanted.dtype)
            if comparable and (found := difference(name, seen, wanted)):
                return op, found
    return None


def _results_by_name(model: ModelFile, session: Session) -> dict[str, Array]:
    results = {}
    for tensor in uniquely_named(t for op in model.model.main.ops for t in op.outputs):
        with suppress(InterpreterError):  # empty and unused tensors have no memory
            results[tensor.name] = session.tensor(model.indices[tensor])
    return results


def uniquely_named(tensors: Iterable[Tensor]) -> list[Tensor]:
    listed = list(tensors)
    counts = Counter(tensor.name for tensor in listed)
    return [tensor for tensor in listed if counts[tensor.name] == 1]


def _results_inside_graphs(
    session: DelegatedSession, inputs: Sequence[Array], expected: dict[str, Array]
) -> dict[str, Array]:
    """Run once, and copy each piece of each layer out of the NPU's memory as it is finished."""
    results: dict[str, Array] = {}

    def on_tick(program: LoadedProgram, due: dict[int, list[tuple[str, Probe]]], tick: int) -> None:
        for name, probe in due.get(tick, ()):
            # Start from the reference, so that elements that are never computed do not differ.
            if name not in results:
                results[name] = expected[name].reshape(-1).copy()
            _copy_piece(probe, program.memory(probe.space, probe.slot), results[name])

    with ExitStack() as stack:
        for graph in session.file.graphs:
            program = session.loaded(graph)
            due = _probes_by_tick(session.file.layer_map(graph), expected)
            stack.enter_context(program.watching(partial(on_tick, program, due)))
        session.run(inputs)
    return results


def _probes_by_tick(
    layer_map: LayerMap, expected: dict[str, Array]
) -> dict[int, list[tuple[str, Probe]]]:
    names = dict(enumerate(layer.tensor for layer in layer_map.layers))
    due = defaultdict(list)
    for probe in layer_map.probes:
        if (name := names.get(probe.layer, "")) and name in expected:
            due[probe.tick].append((name, probe))
    return due


def _copy_piece(probe: Probe, memory: memoryview, tensor: Array) -> None:
    source = Box(probe.address, probe.shape, probe.strides)
    place = Box(probe.offset, probe.shape, probe.tensor_strides)
    # A piece does not fit a tensor that only shares its name, or if the layer map is damaged.
    if source.fits(len(memory), tensor.nbytes) and place.fits(tensor.nbytes, tensor.nbytes):
        place.of(tensor.view(np.uint8))[...] = source.of(np.frombuffer(memory, np.uint8))
