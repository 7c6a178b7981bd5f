"""Builds that are spoiled by degrees, each with its verdict on few samples and its loss on many."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

import neutronkit
from neutronkit import tasks
from neutronkit.api.judging import evaluate_graphs
from neutronkit.datasets import Dataset, Objects, Sample
from neutronkit.datasets.annotations import ClassMask, Signal
from neutronkit.datasets.dataset import Frame, Origin
from neutronkit.frontends.audio import parse_features
from neutronkit.graph import kinds
from neutronkit.tasks.portable.text import LineReader
from neutronkit.tasks.scoring import choose_metric
from neutronkit.tflite import read_model, write_model
from support import heads
from support.float_models import FloatBuilder, outputs_of

_TARGETS = {"label", "numbers", "mask", "objects", "signal", "text"}


@dataclass(frozen=True)
class Problem:
    model: bytes
    task: str
    draw: Callable
    """From a generator and a count to inputs, and for each the fields of its label."""
    figures: Callable | None
    """From outputs, inputs and labels to figures that fall, in multiples of their bounds.

    None means the task's own metric, which other tests hold to an outside reference.
    """
    label_kind: str = "class"
    sizes: tuple[int, ...] = (32, 100, 300)
    many: int = 4000
    fields: dict = field(default_factory=dict)
    """Of the task, beyond what its graph shows."""


class Outcome(NamedTuple):
    problem: str
    spoiler: str
    samples: int
    labelled: bool
    verdict: str
    kind: str
    loss: float
    """The true one, in bounds."""


def fitted(b, x, targets, classifies=False):
    """Two random layers, and a last one that is trained."""
    tensor = b.input("x", (1, x.shape[1]))
    for width in (96, 64):
        weights, bias = (
            b.rng.normal(0, x.shape[1] ** -0.5, (width, x.shape[1])),
            np.full(width, 0.5),
        )
        tensor = b.layer("FULLY_CONNECTED", tensor, weights, bias, act="RELU")
        x = np.maximum(x @ weights.T + bias, 0)
    mean = x.mean(0)
    inverse = np.linalg.solve((x - mean).T @ (x - mean) + 20 * np.eye(64), (x - mean).T)
    weights, bias = np.zeros((64, targets.shape[1])), np.zeros(targets.shape[1])
    for _ in range(60 if classifies else 1):  # Böhning's bound for a softmax, or least squares
        answers = (x - mean) @ weights + bias
        errors = 2 * (targets - heads.softmax(answers)) if classifies else targets - answers
        weights, bias = weights + inverse @ errors, bias + errors.mean(0)
    tensor = b.layer("FULLY_CONNECTED", tensor, weights.T, bias - mean @ weights)
    return b.model(b.op("SOFTMAX", [tensor]) if classifies else tensor)


def classifier(shares, apart):
    b = FloatBuilder()
    centres = b.rng.normal(0, apart, (len(shares), 16))

    def draw(rng, count):
        y = rng.choice(len(shares), count, p=shares)
        return centres[y] + rng.normal(size=(count, 16)), [{"label": int(c)} for c in y]

    def figures(outputs, x, labels):
        y = np.array([label["label"] for label in labels])
        right = outputs[0][:, 0].argmax(1) == y
        return [right.mean() / 0.01, *(right[y == c].mean() / 0.1 for c in range(len(shares)))]

    x, labels = draw(b.rng, 3000)
    targets = np.eye(len(shares))[[label["label"] for label in labels]]
    return Problem(fitted(b, x, targets, classifies=True), "classify", draw, figures)


def regression(units):
    b = FloatBuilder()
    mix = b.rng.normal(0, 0.3, (8, len(units)))

    def draw(rng, count):
        x = rng.normal(size=(count, 8))
        y = (np.tanh(x @ mix) + rng.normal(1, 0.1, (count, len(units)))) * units
        return x, [{"numbers": row} for row in y]

    def figures(outputs, x, labels):
        y = np.array([label["numbers"] for label in labels])
        return -np.sqrt(np.square(outputs[0][:, 0] - y).mean(0)) / (0.02 * y.std(0))

    x, labels = draw(b.rng, 3000)
    model = fitted(b, x, np.array([label["numbers"] for label in labels]))
    return Problem(model, "regress", draw, figures, "numbers")


def autoencoder():
    b = FloatBuilder()
    basis = np.linalg.qr(b.rng.normal(size=(32, 4)))[0]
    code = b.layer("FULLY_CONNECTED", b.input("x", (1, 32)), basis.T, np.zeros(4))

    def draw(rng, count):
        y = rng.random(count) < 0.3
        rest = rng.normal(size=(count, 32)) * np.where(y, 0.075, 0.06)[:, None]
        return rng.normal(size=(count, 4)) @ basis.T + rest, [{"label": int(c)} for c in y]

    def figures(outputs, x, labels):
        y = np.array([label["label"] for label in labels], bool)
        scores = np.square(outputs[0][:, 0] - x).mean(1)
        return [np.mean(scores[y, None] > scores[~y]) / 0.01]

    model = b.model(b.layer("FULLY_CONNECTED", code, basis, np.zeros(32)))
    return Problem(model, "anomaly", draw, figures)


def embedder():
    b = FloatBuilder()
    model = b.model(b.dense(b.dense(b.input("x", (1, 16)), 64, act="RELU"), 128))

    def figures(outputs, x, labels):
        exact, found = outputs_of(model, {"x": x[:, None]})[0][:, 0], outputs[0][:, 0]
        lengths = np.linalg.norm(exact, axis=1) * np.linalg.norm(found, axis=1)
        return [np.mean((exact * found).sum(1) / lengths) / 0.01]

    return Problem(
        model, "embed", lambda rng, n: (rng.normal(size=(n, 16)), [{}] * n), figures, many=1000
    )


def segmenter():
    """Four colours in noisy patches. The model smooths, and takes the nearest colour."""
    colours = np.r_[np.eye(3), [[0.3] * 3]]
    model = _smoother(FloatBuilder(), colours, -np.square(colours).sum(1) / 2)

    def draw(rng, count):
        masks = rng.choice(4, (count, 4, 4), p=[0.1, 0.1, 0.05, 0.75]).repeat(8, 1).repeat(8, 2)
        labels = [{"mask": ClassMask(Path(), mask.copy)} for mask in masks]
        return colours[masks] + rng.normal(0, 0.3, (count, 32, 32, 3)), labels

    def figures(outputs, x, labels):
        true, said = (
            np.array([label["mask"].read() for label in labels]),
            outputs[0][:, 0].argmax(-1),
        )
        ious = [
            ((true == c) & (said == c)).sum() / ((true == c) | (said == c)).sum() for c in range(4)
        ]
        return [np.mean(ious) / 0.01]

    return Problem(model, "segment", draw, figures, "class_mask", (24, 64), 400)


def detector(family, task):
    """Its labels are its own surest boxes, moved a little."""
    file = heads.finished(family, quantize=False)
    model = read_model(file)
    found = tasks.recognise(model)

    def draw(rng, count):
        x, labels = heads.samples(count, rng.integers(1 << 30)), []
        for outputs in zip(*outputs_of(file, {"x": x[:, None]}, "xnnpack"), strict=True):
            seen = found.decode(outputs, thresholds=tasks.Thresholds(confidence=0.01, limit=6))
            boxes = seen.boxes + rng.normal(0, 1, seen.boxes.shape)
            points = None if seen.keypoints is None else seen.keypoints * [1, 1, 0] + [1, 0, 2]
            areas = np.prod(boxes[:, 2:] - boxes[:, :2], axis=1)
            objects = Objects(boxes, seen.classes, np.zeros(len(seen), bool), areas, points)
            labels.append({"objects": objects})
        return x, labels

    return Problem(file, task, draw, None, "boxes", (24, 48), 250)


def _smoother(b, gains, bias):
    blur = np.outer([1, 2, 1], [1, 2, 1])[None, :, :, None] / 16 * np.eye(3)[:, None, None]
    x = b.layer("CONV_2D", b.input("x", (1, 32, 32, 3)), blur, np.zeros(3), padding="SAME")
    return b.model(b.layer("CONV_2D", x, gains[:, None, None], bias))


def _patches(rng, count):
    clean = rng.uniform(0.2, 0.8, (count, 2, 2, 3)).repeat(16, 1).repeat(16, 2)
    return clean + rng.normal(0, 0.05, clean.shape), clean


def restorer():
    def draw(rng, count):
        noisy, clean = _patches(rng, count)
        return noisy, [{"signal": Signal("", picture.copy)} for picture in clean]

    def figures(outputs, x, labels):
        errors = outputs[0][:, 0].clip(0, 1) - [label["signal"].read() for label in labels]
        return [np.mean(-10 * np.log10(np.square(errors).mean((1, 2, 3)))) / 0.2]

    model = _smoother(FloatBuilder(), np.eye(3), np.zeros(3))
    return Problem(model, "restore", draw, figures, "signal", (16, 48), 300)


def depth():
    gains = np.array([[6.0, 3, 1]])

    def draw(rng, count):
        noisy, clean = _patches(rng, count)
        return noisy, [{"signal": Signal("", (picture @ gains.T + 1).copy)} for picture in clean]

    def figures(outputs, x, labels):
        ratios = outputs[0][:, 0] / [label["signal"].read() for label in labels]
        return [-np.abs(ratios - 1).mean() / 0.01]

    return Problem(
        _smoother(FloatBuilder(), gains, [1]), "depth", draw, figures, "signal", (16, 48), 300
    )


def reader():
    """A line holds 6 of 10 glyphs, each followed by a blank."""
    b = FloatBuilder()
    glyphs = b.rng.normal(0, 0.22, (11, 16, 4, 1))
    x = b.input("x", (1, 16, 48, 1))
    x = b.layer(
        "CONV_2D", x, glyphs, -np.square(glyphs).sum((1, 2, 3)) / 2, padding="VALID", stride_w=4
    )

    def draw(rng, count):
        steps = rng.integers(1, 11, (count, 12)) * (np.arange(12) % 2 == 0)
        lines = glyphs[steps].transpose(0, 2, 1, 3, 4).reshape(count, 16, 48, 1)
        labels = [{"text": "".join(map(str, row[::2] - 1))} for row in steps]
        return lines + rng.normal(0, 0.4, lines.shape), labels

    decoder = LineReader(0, characters=tuple("0123456789"))
    model = b.model(b.reshape(x, (1, 12, 11)))
    return Problem(model, "ocr", draw, None, "text", many=1000, fields={"decoder": decoder})


def denoiser():
    """It keeps the frequencies that stand above the noise."""
    b, how = FloatBuilder(), parse_features("stft:rate=2000,window=64,hop=32").fitted((1, 33))
    x = b.layer("FULLY_CONNECTED", b.input("x", (1, 33)), 4 * np.eye(33), np.full(33, -5))

    def draw(rng, count):
        pitches = rng.uniform(0.3, 2.5, count // 10 + 2).repeat(320)
        clean = 0.3 * np.sin(np.cumsum(pitches))
        noisy = clean + rng.normal(0, 0.1, len(clean))
        parts = zip(range(count), noisy.reshape(-1, 32), clean.reshape(-1, 32), strict=False)
        labels = [
            {"frame": Frame(0, at, ()), "sound": sound, "signal": Signal("", wanted.copy)}
            for at, sound, wanted in parts
        ]
        return np.array(list(how.inputs([noisy])))[:count], labels

    model = b.model(b.op("LOGISTIC", [x]))
    return Problem(model, "denoise", draw, None, "signal", (200, 600), 3000, {"front_end": how})


PROBLEMS = {
    "easy classes": lambda: classifier([0.1] * 10, 1.5),
    "hard classes": lambda: classifier([0.1] * 10, 0.7),
    "a rare class": lambda: classifier([0.96, 0.04], 1.5),
    "one number": lambda: regression([40.0]),
    "three numbers": lambda: regression([1.0, 2.0, 5.0]),
    "autoencoder": autoencoder,
    "embedder": embedder,
    "segmenter": segmenter,
    "detector": lambda: detector("yolov8", "detect"),
    "pose": lambda: detector("yolov8 pose", "pose"),
    "restorer": restorer,
    "depth": depth,
    "reader": reader,
    "denoiser": denoiser,
}


def _layers(model):
    return [op for op in model.main.ops if op.kind in kinds.WEIGHTED]


def noisy_weights(build, degree, rng):
    model = build(1)
    for op in _layers(model):
        weights = op.inputs[1].data + rng.normal(0, 25 * degree, op.inputs[1].shape)
        op.inputs[1].data = weights.round().clip(-127, 127).astype(np.int8)
    return model


def shifted_channel(build, degree, rng):
    model = build(1)
    x, weights, bias = (op := _layers(model)[-1]).inputs
    steps = op.output.quant.scale / x.quant.scale / np.resize(weights.quant.scales, bias.size)
    shift = (
        rng.choice([-80, 80]) * degree * steps * (np.arange(bias.size) == rng.integers(bias.size))
    )
    bias.data = (bias.data + shift).astype(np.int32)
    return model


SPOILERS = {
    "noisy weights": noisy_weights,
    "a shifted channel": shifted_channel,
    "narrow ranges": lambda build, degree, rng: build(1 - 0.8 * degree),
    "wide ranges": lambda build, degree, rng: build(1 + 30 * degree),
}


def _prepared(problem, x, labels):
    samples = [
        Sample(str(at), (row[None].astype(np.float32),), **label)
        for at, (row, label) in enumerate(zip(x, labels, strict=True))
    ]
    kinds = frozenset([problem.label_kind] if _TARGETS & set(labels[0]) else [])
    origins = [Origin(label=sample.label) for sample in samples]
    loaders = [functools.partial(replace, sample) for sample in samples]
    dataset, reference = (
        Dataset(loaders, label_kinds=kinds, origins=origins),
        read_model(problem.model),
    )
    task = replace(tasks.recognise(reference, problem.task), **problem.fields)
    metric = choose_metric(task, reference.main.outputs, dataset, named=problem.task)
    return reference, dataset, task, metric


def _judge(problem, model, x, labels):
    reference, samples, task, metric = _prepared(problem, x, labels)
    return evaluate_graphs(
        reference, model, samples, name="", task=task, metric=metric, layers=False
    )


def _own_figure(problem, outputs, x, labels):
    _, samples, _, metric = _prepared(problem, x, labels)
    pairs = zip(zip(*outputs, strict=True), samples, strict=True)
    records = [metric.record(metric.answer(row, s), metric.truth(s)) for row, s in pairs]
    figure = metric.summary(records)(np.ones(len(x))) / metric.bounds.drop
    return [figure if metric.higher_is_better else -figure]


def audit(name, builds, seed=0, many=None):
    """Each build is judged once, on samples of its own. A third of them have no labels."""
    problem, rng = PROBLEMS[name](), np.random.default_rng(seed)
    calibration = problem.draw(rng, 64)[0].astype(np.float32)
    others, truths = problem.draw(rng, many or problem.many)
    others = others.astype(np.float32)

    @functools.cache
    def quantized(spread):
        if spread == 1:
            return neutronkit.quantize(problem.model, dataset=calibration, refine=True).model
        profile = neutronkit.profile(problem.model, calibration * spread)
        return neutronkit.quantize(problem.model, profile).model

    def build(spread):
        return read_model(quantized(spread))

    def figures(file):
        outputs = outputs_of(file, {"x": others[:, None]}, "xnnpack")
        measure = problem.figures or functools.partial(_own_figure, problem)
        return np.array(measure(outputs, others, truths))

    before = figures(problem.model)
    for at in range(builds):
        spoiler = list(SPOILERS)[at % len(SPOILERS)]
        model = SPOILERS[spoiler](build, np.exp(rng.uniform(np.log(0.02), 0)), rng)
        x, labels = problem.draw(rng, rng.choice(problem.sizes))
        labelled = at % 3 > 0
        if not labelled:
            labels = [{key: label[key] for key in label.keys() - _TARGETS} for label in labels]
        result = _judge(problem, model, x, labels)
        loss = (before - figures(write_model(model))).max()
        kind = result.findings[0].kind
        yield Outcome(name, spoiler, len(x), labelled, result.verdict, kind, float(loss))


def missed(outcomes):
    return [x for x in outcomes if x.loss > 3 and x.verdict == "good"]


def false_alarms(outcomes):
    return [x for x in outcomes if x.loss <= 1 and x.verdict in ("degraded", "broken")]
