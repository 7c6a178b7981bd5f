"""The known answers of c/self_test.c.

They are for made-up signals, which cost no flash and show nobody's data. Of several, the two are
taken whose answers differ most, measured against how much rounding can move those answers.
"""

import itertools
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from neutronkit.cache import remembered
from neutronkit.datasets.input_types import as_input
from neutronkit.errors import NeutronKitError
from neutronkit.frontends.audio import AudioFeatures
from neutronkit.graph import Array, Graph, Links, Model, Tensor
from neutronkit.graph.states import states_of
from neutronkit.progress import track
from neutronkit.targets.micro import resource_variables
from neutronkit.tflite import InterpreterError, Kernels, Session

_SEEDS = range(1, 17)
_MOST_CHECKS, _MOST_CONSIDERED = 16, 4096
_HUGE = 1e30
_RUNS_WITH_STATE = 8
_NUDGED = 0.05  # of the input, in each direction


@dataclass(frozen=True)
class Check:
    output: int
    index: int
    expected: tuple[float, float]
    slack: float


@dataclass(frozen=True)
class SelfTest:
    seeds: tuple[int, int]
    runs: int
    ranges: dict[int, tuple[float, float]]
    """The centre and reach of the signal, for each input that is fed."""
    checks: list[Check]
    tells_apart: bool
    """Whether no one answer passes for both signals."""


def signal(seed: int, count: int) -> Array:
    """As in the C."""
    i, mix = np.arange(count, dtype=np.uint32), seed * 2654435761 % 2**32
    saw = (i * np.uint32((mix >> 19) + 1) & 0xFFFF).astype(np.int64) - 32768
    noise = ((i + np.uint32(seed)) * (i + 1) * np.uint32(2654435761) >> 16).astype(np.int64) - 32768
    level = (mix >> 12 & 7) * 8192 - 28672
    return np.asarray(np.trunc((saw * (mix >> 4 & 7) + noise * (mix >> 8 & 3) + level * 6) / 16))


class _Trials:
    """Runs the model on a signal, as the firmware would."""

    def __init__(self, data: bytes, model: Model, sound: AudioFeatures | None) -> None:
        self._data, self._graph, self._sound = data, model.main, sound
        self._states, self._sessions = states_of(model), dict[Kernels, Session]()
        self.runs = _RUNS_WITH_STATE if _has_state(model) else 1
        fed = set(range(len(model.main.inputs))) - {state.input for state in self._states}
        self.ranges = {at: _range(model.main.inputs[at], model.main) for at in sorted(fed)}
        self._sizes = [model.main.inputs[at].size for at in self.ranges]
        self._centre, self._reach = np.repeat(list(self.ranges.values()), self._sizes, axis=0).T

    def measure(self, seed: int) -> tuple[Array, Array]:
        """The answer, and how far other kernels and an input that is a step off move it."""
        rows, rng = self._feeds(seed), np.random.default_rng(seed)
        answer, shares = self._answer(rows, "reference"), (_NUDGED, 1 - 2 * _NUDGED, _NUDGED)
        nudges = rng.choice((-1, 0, 1), (2, *rows.shape), p=shares) * self._reach / 128
        others = [self._answer(rows + nudge, "builtin") for nudge in nudges]
        return answer, np.abs(others - answer).max(axis=0)

    def _feeds(self, seed: int) -> Array:
        """A row for each run, with the real values of the fed inputs end to end."""
        if sound := self._sound:
            count = sound.samples + (self.runs - 1) * sound.stride * sound.hop - sound.pad
            return np.array(list(sound.inputs([signal(seed, count) / 32768]))[: self.runs])
        values = signal(seed, self.runs * len(self._reach)).reshape(self.runs, -1)
        return np.asarray(self._centre + self._reach * values / 32768)

    def _answer(self, rows: Array, kernels: Kernels) -> Array:
        graph = self._graph
        if self.runs > 1 or kernels not in self._sessions:  # resource variables have no reset
            self._sessions[kernels] = Session(self._data, kernels)
        session = self._sessions[kernels]
        inputs = [_stored(tensor, np.zeros(tensor.size)) for tensor in graph.inputs]
        for row in rows:
            for at, values in zip(self.ranges, np.split(row, np.cumsum(self._sizes)), strict=False):
                inputs[at] = _stored(graph.inputs[at], values)
            outputs = list(map(_real, graph.outputs, session.run(inputs)))
            for state in self._states:
                inputs[state.input] = _stored(graph.inputs[state.input], outputs[state.output])
        if [values.size for values in outputs] != [tensor.size for tensor in graph.outputs]:
            raise NeutronKitError("the model's file does not state the shapes of its outputs.")
        picked = np.concatenate([values[:: _spacing(values.size)] for values in outputs])
        return np.asarray(np.clip(np.nan_to_num(picked), -_HUGE, _HUGE))


def make_self_test(data: bytes, model: Model, sound: AudioFeatures | None) -> SelfTest:
    return remembered("self-test", (data, sound), partial(_make_self_test, data, model, sound))


def _make_self_test(data: bytes, model: Model, sound: AudioFeatures | None) -> SelfTest:
    trials, answers, spreads = _Trials(data, model, sound), {}, {}
    for seed in track(_SEEDS, "Making the firmware's self-test"):
        with suppress(InterpreterError):  # some kernels refuse a zero, or a negative number
            answers[seed], spreads[seed] = trials.measure(seed)
    if len(answers) < 2:
        raise NeutronKitError("the model fails on made-up inputs, so it can have no self-test.")
    outputs = model.main.outputs
    places = [(at, i) for at, t in enumerate(outputs) for i in range(0, t.size, _spacing(t.size))]
    owners = np.array([at for at, _ in places])

    def largest_of_its_output(values: Array) -> Array:
        return np.take([values[owners == at].max() for at in range(len(outputs))], owners)

    scales = np.array([t.quant.scale if t.quant else 0 for t in outputs])[owners]
    largest = largest_of_its_output(np.abs(list(answers.values())).max(axis=0))
    steps = np.where(scales > 0, scales, np.maximum(largest / 128, 1e-9))
    slacks = {seed: 2 * largest_of_its_output(each) + 4 * steps for seed, each in spreads.items()}

    def contrast(a: int, b: int) -> Array:
        return np.asarray(np.abs(answers[a] - answers[b]) / np.maximum(slacks[a], slacks[b]))

    a, b = max(itertools.combinations(answers, 2), key=lambda pair: contrast(*pair).max())
    checks = [
        Check(*places[int(at)], (answers[a][at], answers[b][at]), max(slacks[a][at], slacks[b][at]))
        for at in np.argsort(-contrast(a, b), kind="stable")[:_MOST_CHECKS]
    ]
    return SelfTest((a, b), trials.runs, trials.ranges, checks, bool(contrast(a, b).max() > 2))


def _has_state(model: Model) -> bool:
    """Whether a run depends on those before it."""
    has_variables = any(tensor.is_variable for tensor in model.main.tensors())
    return bool(has_variables or states_of(model) or resource_variables(model.graphs))


def _spacing(size: int) -> int:
    """Between the elements of an output that are considered. It is odd, to meet every channel."""
    return size // _MOST_CONSIDERED | 1


def _range(tensor: Tensor, graph: Graph) -> tuple[float, float]:
    """What the input can hold, or the QUANTIZE after it."""
    user = Links(graph).only_user(tensor)
    if tensor.is_float and user is not None and user.kind == "QUANTIZE":
        tensor = user.output
    if not tensor.is_quantized or tensor.quant is None:
        return 0.0, float(tensor.is_float)  # plain integers may be indices
    limits = np.iinfo(tensor.dtype)
    low, high = tensor.quant.dequantize(np.array([limits.min, limits.max])).tolist()
    return (low + high) / 2, (high - low) / 2


def _stored(tensor: Tensor, real: Array) -> Array:
    return as_input(tensor).stored(real.astype(np.float32).reshape(tensor.shape))


def _real(tensor: Tensor, stored: Array) -> Array:
    real = tensor.quant.dequantize(stored) if tensor.quant and tensor.is_quantized else stored
    return np.ravel(real).astype(np.float64)
