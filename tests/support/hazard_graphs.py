"""Seeded ONNX models with tensors that a plain INT8 range ruins, and what becomes of them.

Each hazard takes a sequence of features and gives another. `HANDLED` has those that the quantizer
must get right by default, and `UNHANDLED` those of which it need only warn.
"""

from dataclasses import dataclass

import numpy as np
import onnxruntime

import neutronkit
from neutronkit.evaluation.sqnr import real_values, stored_values
from neutronkit.tflite import Session
from support.float_models import sqnr
from support.onnx_models import OnnxBuilder

TOKENS, WIDTH = 16, 16
LOWEST = float(np.finfo(np.float32).min)
CAUSAL = np.tril(np.ones((TOKENS, TOKENS), np.float32))


class HazardGraph:
    def __init__(self, seed):
        self.m, self.rng, self._draws = OnnxBuilder(20, seed), np.random.default_rng(seed), {}

    def choice(self, items):
        return items[self.rng.integers(len(items))]

    def input(self, shape, draw):
        """`draw(rng, shape)` makes the samples."""
        name = self.m.input(shape)
        self._draws[name] = (draw, shape)
        return name

    def features(self):
        return self.input((1, TOKENS, WIDTH), lambda rng, shape: rng.normal(size=shape))

    def dense(self, x, width, units=WIDTH, gain=1.0):
        weights = self.m.random(width, units) * np.float32(gain / np.sqrt(width))
        return self.m.Add(self.m.MatMul(x, weights), self.m.random(units) * np.float32(0.1))

    def as_picture(self, x):
        return self.m.Reshape(self.m.Transpose(x, perm=[0, 2, 1]), [1, WIDTH, 4, 4])

    def as_sequence(self, picture):
        return self.m.Transpose(self.m.Reshape(picture, [1, WIDTH, TOKENS]), perm=[0, 2, 1])

    def samples(self, count, seed):
        rng = np.random.default_rng(seed)
        return {
            name: np.float32([draw(rng, shape) for _ in range(count)])
            for name, (draw, shape) in self._draws.items()
        }


def padding(rng, shape):
    return (np.arange(TOKENS) < rng.integers(3, TOKENS + 1)).reshape(shape)


def _hidden(m, keep):
    return m.Sub(1.0, keep)


def _without_largest(m, scores):
    return m.Sub(scores, m.ReduceMax(scores, [-1]))


MASKS = {
    "added": lambda m, s, keep: m.Add(s, m.Mul(_hidden(m, keep), -1e4)),
    "subtracted": lambda m, s, keep: m.Sub(s, m.Mul(_hidden(m, keep), 1e9)),
    "minus one": lambda m, s, keep: m.Add(s, m.Mul(m.Sub(keep, 1.0), 1e30)),
    "cancelling": lambda m, s, keep: m.Add(s, m.Sub(m.Mul(keep, 1e4), 1e4)),
    "multiplied": lambda m, s, keep: m.Add(m.Mul(s, keep), m.Mul(_hidden(m, keep), LOWEST)),
    "selected": lambda m, s, keep: m.Where(m.Equal(keep, 0.0), -np.inf, s),
    "selected, then added": lambda m, s, keep: m.Add(s, m.Where(m.Less(keep, 0.5), LOWEST, 0.0)),
    "logarithm": lambda m, s, keep: m.Add(s, m.Log(keep)),
    "minimum": lambda m, s, keep: m.Min(s, m.Mul(m.Sub(m.Mul(keep, 2.0), 1.0), 1e9)),
    "clamped": lambda m, s, keep: m.Max(m.Add(s, m.Mul(_hidden(m, keep), LOWEST)), LOWEST),
    "causal too": lambda m, s, keep: m.Add(s, m.Mul(_hidden(m, m.Mul(keep, CAUSAL)), LOWEST)),
    "shifted": lambda m, s, keep: _without_largest(m, m.Add(s, m.Mul(_hidden(m, keep), -1e9))),
}


def _attention(g, x, mask):
    m = g.m
    keys = m.Transpose(g.dense(x, WIDTH), perm=[0, 2, 1])
    scores = mask(m.MatMul(g.dense(x, WIDTH, gain=0.3), keys))
    return m.MatMul(m.Softmax(scores), g.dense(x, WIDTH))


def masked_attention(g, x, spelling=None):
    keep, mask = g.input((1, 1, TOKENS), padding), MASKS[spelling or g.choice(list(MASKS))]
    return _attention(g, x, lambda scores: mask(g.m, scores, keep))


def infinite_samples(g, x):
    bias = g.input((1, 1, TOKENS), lambda rng, shape: np.where(padding(rng, shape), 0, -np.inf))
    return _attention(g, x, lambda scores: g.m.Add(scores, bias))


def masked_maximum(g, x):
    hidden = g.m.Mul(_hidden(g.m, g.input((1, TOKENS, 1), padding)), 1e9)
    return g.m.Add(x, g.m.ReduceMax(g.m.Sub(g.dense(x, WIDTH), hidden), [1]))


def float_ids(g, x):
    size = g.choice([7, 300, 5000])
    ids = g.input((1, TOKENS), lambda rng, shape: rng.integers(0, size, shape))
    return g.m.Add(x, g.m.Gather(g.m.random(size, WIDTH), g.m.Cast(ids, to=7)))


def sampled_picture(g, x):
    m, side = g.m, g.choice([96, 200])
    picture = g.input((1, WIDTH, 2, side), lambda rng, shape: rng.normal(size=shape))
    flow = m.Mul(m.Reshape(g.dense(x, WIDTH, 2), [1, 4, 4, 2]), 0.3 / side)
    grid = m.Add(flow, np.float32(g.rng.uniform(-0.9, 0.9, (1, 4, 4, 2))))
    return g.as_sequence(m.GridSample(picture, grid, padding_mode=g.choice(["zeros", "border"])))


def timestep(g, x):
    angles = g.m.Mul(
        g.input((1, 1, 1), lambda rng, shape: rng.integers(0, 1000, shape)),
        np.geomspace(1, 1e-3, WIDTH, dtype=np.float32),
    )
    return g.m.Add(x, g.m.Sin(angles))


COMPRESSIONS = {
    "log": lambda m, power: m.Mul(m.Log(m.Add(power, 1e-7)), 0.25),
    "log of the magnitude": lambda m, power: m.Mul(m.Log(m.Max(m.Sqrt(power), 1e-5)), 0.5),
    "root": lambda m, power: m.Pow(m.Add(power, 1e-9), 0.1),
}


def spectrum(g, x, compression=None):
    def tones(rng, shape):
        phases = np.outer(rng.uniform(0.1, 1, 3), np.arange(shape[-1]))
        wave = np.sin(phases).sum(0) + 0.003 * rng.normal(size=shape)
        return wave * 10 ** rng.uniform(-2, 0)

    m, wave = g.m, g.input((1, 1, 64 * TOKENS), tones)
    angles = np.outer(np.arange(1, 1 + WIDTH), np.arange(64))[:, None] * 2 * np.pi / 64
    parts = [np.float32(f(angles) * np.hanning(64)) for f in (np.cos, np.sin)]
    power = m.Add(*(m.Pow(m.Conv(wave, part, strides=[64]), 2.0) for part in parts))
    levels = COMPRESSIONS[compression or g.choice(list(COMPRESSIONS))](m, power)
    return m.Add(m.Mul(x, 0.1), m.Transpose(levels, perm=[0, 2, 1]))


def long_softmax(g, x):
    m, length = g.m, g.choice([600, 3000])
    scores = g.dense(x, WIDTH, length, gain=g.choice([0.5, 1.5]))
    return m.Mul(m.MatMul(m.Softmax(scores), m.random(length, WIDTH)), 10.0)


def spatial_norm(g, x, groups=None):
    """Its channels, or its groups, differ tenfold in size."""
    m, groups = g.m, groups or g.choice([WIDTH, 4])
    gains = np.repeat(np.geomspace(0.1, 1, groups), WIDTH // groups)[:, None, None, None]
    picture = m.Conv(g.as_picture(x), np.float32(m.random(WIDTH, WIDTH, 1, 1) * gains))
    ones = np.ones(groups, np.float32)
    normalized = m.InstanceNormalization(m.Reshape(picture, [1, groups, -1]), ones, 0 * ones)
    gamma = np.float32(g.rng.uniform(0.5, 1.5, (WIDTH, 1, 1)))
    return g.as_sequence(m.Mul(m.Reshape(normalized, [1, WIDTH, 4, 4]), gamma))


def outlier_channel(g, x):
    gains = np.float32([g.choice([100, 3000]), *[1] * (WIDTH - 1)])
    return g.m.Tanh(g.m.Mul(g.m.Abs(g.m.Mul(x, gains)), 1 / gains))


def large_offset(g, x):
    shifted = g.m.Abs(g.m.Add(x, g.choice([150.0, 4000.0])))
    return g.m.Sub(shifted, g.m.ReduceMean(shifted, [1]))


def exponential(g, x):
    powers = g.m.Exp(g.dense(x, WIDTH, gain=4))
    return g.m.Div(powers, g.m.Add(powers, g.m.Exp(x)))


def plain_layer(g, x):
    return g.m.Add(x, g.m.Relu(g.dense(x, WIDTH)))


HANDLED = [
    *(masked_attention, infinite_samples, masked_maximum, float_ids, sampled_picture),
    *(timestep, spectrum, long_softmax, spatial_norm),
]
UNHANDLED = [outlier_channel, large_offset, exponential]


@dataclass(frozen=True)
class Outcome:
    hazards: list[str]
    sqnr_db: float
    """Against ONNX Runtime, on samples that the build did not see."""
    result: neutronkit.BuildResult

    @property
    def is_good(self):
        return self.sqnr_db >= 18  # a verdict's 20 dB, less what other samples may differ by

    @property
    def says_so(self):
        return self.result.verdict in ("degraded", "broken")


def random_hazards(seed):
    g = HazardGraph(seed)
    hazards = [g.choice(HANDLED), g.choice([*HANDLED, *UNHANDLED * 2, plain_layer, plain_layer])]
    return [hazards[at] for at in g.rng.permutation(2)]


def built(*arguments, **options):
    """The result of a build, also if it fails as broken."""
    try:
        return neutronkit.build(*arguments, **options)
    except neutronkit.CheckFailed as failure:
        return failure.result


def build_with(hazards, seed=0, **options):
    g = HazardGraph(seed)
    x = g.features()
    for hazard in hazards:
        x = hazard(g, g.dense(x, WIDTH))
    model = g.m.model(g.dense(x, WIDTH, 8)).SerializeToString()
    result = built(model, g.samples(100, seed), **options)
    original, int8 = onnxruntime.InferenceSession(model), Session(result.int8_model)
    ports = neutronkit.convert(model, keep_io_format=False, verify=False).inputs
    unseen, expected, found = g.samples(24, seed + 1), [], []
    for at in range(24):
        feed = {name: arrays[at] for name, arrays in unseen.items()}
        arrays = [np.ascontiguousarray(feed[port.name].transpose(port.order)) for port in ports]
        expected += original.run(None, feed)
        found.append(real_values(int8.outputs[0], int8.run(stored_values(int8.inputs, arrays))[0]))
    names = [getattr(hazard, "__name__", "") for hazard in hazards]
    return Outcome(names, sqnr(np.stack(expected), np.stack(found)), result)
