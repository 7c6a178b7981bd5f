"""The known answers of c/self_test.c.

They are for made-up signals, which cost no flash and show nobody's data. Of several, the two are
taken whose answers differ most, measured against how much rounding can move those answers.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from neutronkit.frontends.audio import AudioFeatures
from neutronkit.frontends.base import Input
from neutronkit.graph import Array, Graph, Links, Tensor
from neutronkit.graph.states import State
from neutronkit.tflite import Kernels, Session

_SEEDS = range(1, 17)
_MOST_CHECKS = 16
_RUNS_WITH_STATE = 8
_NUDGED_SHARE = 0.1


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


def make_self_test(
    model: bytes,
    graph: Graph,
    states: Sequence[State],
    has_state: bool,
    sound: AudioFeatures | None,
) -> SelfTest:
    runs, taken = _RUNS_WITH_STATE if has_state else 1, {state.input for state in states}
    ranges = {at: _range(t, graph) for at, t in enumerate(graph.inputs) if at not in taken}
    rng = np.random.default_rng(0)

    def feeds(seed: int) -> Array:
        """A row for each run, with the real values of the fed inputs end to end."""
        if sound:
            count = sound.samples + (runs - 1) * sound.stride * sound.hop - sound.pad
            return np.array(list(sound.inputs([signal(seed, count) / 32768]))[:runs])
        centre, reach = per_element
        return np.asarray(
            centre + reach * signal(seed, runs * len(reach)).reshape(runs, -1) / 32768
        )

    def answer(rows: Array, kernels: Kernels) -> Array:
        session = Session(model, kernels)  # a new one, as resource variables have no reset
        inputs = [_stored(tensor, np.zeros(tensor.size)) for tensor in graph.inputs]
        for row in rows:
            for at, values in zip(ranges, np.split(row, np.cumsum(sizes)), strict=False):
                inputs[at] = _stored(graph.inputs[at], values)
            outputs = list(map(_real, graph.outputs, session.run(inputs)))
            for state in states:
                inputs[state.input] = _stored(graph.inputs[state.input], outputs[state.output])
        return np.asarray(np.nan_to_num(np.concatenate(outputs)))

    sizes = [graph.inputs[at].size for at in ranges]
    per_element = np.repeat(list(ranges.values()), sizes, axis=0).T
    answers, spreads = [], []
    for rows in map(feeds, _SEEDS):
        answers.append(answer(rows, "reference"))
        nudges = rng.choice((-1, 1), (2, *rows.shape)) * (
            rng.random((2, *rows.shape)) < _NUDGED_SHARE
        )
        others = [answer(rows + nudge * per_element[1] / 128, "builtin") for nudge in nudges]
        spreads.append(np.abs(others - answers[-1]).max(axis=0))
    return _best_pair(np.array(answers), np.array(spreads), graph.outputs, runs, ranges)


def _best_pair(
    answers: Array,
    spreads: Array,
    outputs: Sequence[Tensor],
    runs: int,
    ranges: dict[int, tuple[float, float]],
) -> SelfTest:
    sizes = [tensor.size for tensor in outputs]
    starts = np.cumsum([0, *sizes[:-1]])
    largest = np.maximum.reduceat(np.abs(answers).max(axis=0), starts)
    steps = [
        t.quant.scale if t.quant else top / 128 for t, top in zip(outputs, largest, strict=True)
    ]
    slacks = 2 * np.maximum.reduceat(spreads, starts, axis=1) + 4 * np.maximum(steps, 1e-9)

    def contrast(pair: tuple[int, int]) -> tuple[Array, Array]:
        slack = np.repeat(slacks[list(pair)].max(axis=0), sizes)
        return np.abs(answers[pair[0]] - answers[pair[1]]) / slack, slack

    a, b = max(itertools.combinations(range(len(answers)), 2), key=lambda p: contrast(p)[0].max())
    ratios, slack = contrast((a, b))
    checks = []
    for at in np.argsort(-ratios, kind="stable")[:_MOST_CHECKS]:
        output = int(np.searchsorted(starts, at, "right")) - 1
        expected = float(answers[a, at]), float(answers[b, at])
        checks.append(Check(output, int(at - starts[output]), expected, float(slack[at])))
    return SelfTest((_SEEDS[a], _SEEDS[b]), runs, ranges, checks, bool(ratios.max() > 2))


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


def as_input(tensor: Tensor) -> Input:
    quant = tensor.quant if tensor.is_quantized else None
    pair = (quant.scale, quant.zero_point) if quant else None
    return Input(tensor.name, tensor.shape, tensor.dtype, pair)


def _stored(tensor: Tensor, real: Array) -> Array:
    return as_input(tensor).stored(real.astype(np.float32).reshape(tensor.shape))


def _real(tensor: Tensor, stored: Array) -> Array:
    real = tensor.quant.dequantize(stored) if tensor.quant and tensor.is_quantized else stored
    return np.ravel(real).astype(np.float64)
