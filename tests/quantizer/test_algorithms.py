"""What each refinement is for, on a small model that needs it."""

import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest

import neutronkit
from neutronkit.datasets import open_dataset
from neutronkit.evaluation.metric import Sensitivity
from neutronkit.quantizer.algorithms import equalize
from neutronkit.quantizer.algorithms.clipping import least_noise_ranges
from neutronkit.quantizer.algorithms.fit import correct_biases
from neutronkit.quantizer.algorithms.statistics import measure
from neutronkit.quantizer.calibrate.calibration import calibration_from
from neutronkit.quantizer.calibrate.profiler import profile_model
from neutronkit.quantizer.emit.graph import emit
from neutronkit.quantizer.emit.weights import bias_of
from neutronkit.quantizer.float_model import load_float_model
from neutronkit.quantizer.options import Options
from neutronkit.quantizer.planning import make_plan
from neutronkit.tflite import write_model
from support.float_models import (
    FloatBuilder,
    fidelity,
    operators,
    samples_for,
    small_cnn,
)

GATED = {
    "silu": lambda b, x: b.apply("MUL", x, b.apply("LOGISTIC", x)),
    "hard swish": lambda b, x: b.op("HARD_SWISH", [x]),
}


def first_plan(source, samples):
    calibration = calibration_from(source, [profile_model(source, samples).profile])
    return make_plan(source.graph, calibration.histograms, Options())


def kept(result):
    return [step.name for step in result.steps if step.kept]


def test_a_silus_input_spends_no_integers_where_its_gate_is_shut():
    b = FloatBuilder()
    x = b.layer("CONV_2D", b.input("x", (1, 8, 8, 1)), [[[[1.0]]], [[[10.0]]]], [0, -60])
    model = b.model(GATED["silu"](b, x))
    samples = samples_for(model)
    quantized = neutronkit.quantize(model, dataset=samples).model
    assert operators(quantized)[0].output.quant.scale < 11 / 255
    assert fidelity(model, quantized, samples) > 30


@pytest.mark.parametrize("activation", GATED)
def test_equalization_passes_through_a_gate(activation, monkeypatch):
    monkeypatch.setattr(equalize, "_MOST_GATE_COST", 1)  # one operator is much in so small a model
    b, gains = FloatBuilder(), np.array([30, *[0.5] * 7])
    x = GATED[activation](b, b.conv(b.input("x", (1, 8, 8, 3)), 8, gains=gains))
    model = b.model(b.conv(b.depthwise(x, gains=1 / gains), 4))
    samples, unseen = samples_for(model, 32), samples_for(model, 16, seed=1)
    plain, refined = (neutronkit.quantize(model, dataset=samples, refine=r) for r in (False, True))
    assert len(operators(refined.model)) == len(operators(plain.model)) + 1
    assert fidelity(model, refined.model, unseen) > fidelity(model, plain.model, unseen) + 15
    layers = neutronkit.evaluate(model, refined.model, unseen).layers
    assert min(layer.sqnr_db for layer in layers) > 10  # it sees through the gains


@pytest.mark.parametrize("size", [1e-4, 1e-7])
def test_a_channel_that_training_all_but_removed_sets_no_range(size):
    b = FloatBuilder()
    x = b.conv(b.input("x", (1, 8, 8, 3)), 8, gains=[size, *[1] * 7])
    model = b.model(b.conv(x, 4))
    source, samples = load_float_model(model), samples_for(model)
    dataset = open_dataset(samples, source.graph.inputs)
    plain = first_plan(source, dataset)
    narrowed = least_noise_ranges(plain, measure(source.model, plain, dataset))
    before, after = (
        fidelity(model, write_model(source.model.with_main(emit(plan))), samples)
        for plan in (plain, narrowed)
    )
    assert after > before - 0.5


def test_biases_do_not_follow_the_chance_errors_of_a_few_samples():
    """Each sample is flat, so its rounding error is one number, and their mean is chance."""
    b = FloatBuilder()
    x = b.input("x", (1, 16, 200))
    source = load_float_model(
        b.model(b.layer("FULLY_CONNECTED", x, np.eye(200), np.zeros(200), keep_num_dims=True))
    )
    values = b.rng.uniform(-1, 1, (8, 1, 200)).repeat(16, axis=1)
    dataset = open_dataset(values, source.graph.inputs)
    plan = first_plan(source, dataset)
    (layer,) = correct_biases(plan, measure(source.model, plan, dataset)).layers.values()
    moved = layer.bias - bias_of(source.graph.ops[0])
    chance = 2 / 255 / np.sqrt(12 * len(values))
    assert moved.std() < 0.75 * chance


class LeftHalf(Sensitivity):
    """Stands for a detector's, to which most of the output is background."""

    def importance(self, outputs, sample):
        return [np.broadcast_to((np.arange(8) < 4)[:, None], outputs[0].shape).astype("f4")]


def test_statistics_weigh_what_the_task_uses():
    b = FloatBuilder()
    x = b.conv(b.input("x", (1, 8, 8, 4)), 8, kernel=1, name="inner")
    source = load_float_model(b.model(b.conv(x, 4, kernel=1)))
    inner = source.graph.ops[0].output
    samples = open_dataset(b.rng.normal(size=(8, 8, 8, 4)), source.graph.inputs)
    plan = first_plan(source, samples)

    def share_of_left_half(metric):
        targets = measure(source.model, plan, samples, metric).targets[inner]
        left = sum(part.weights[part.places % 8 < 4].sum() for part in targets)
        return left / sum(part.weights.sum() for part in targets)

    assert share_of_left_half(None) == pytest.approx(0.5, abs=0.05)
    assert share_of_left_half(SimpleNamespace(sensitivity=LeftHalf())) > 0.8


@pytest.mark.parametrize(("count", "seed"), [(2, 0), (2, 1), (5, 0), (12, 2)])
def test_refinement_does_no_harm_with_few_samples(count, seed):
    b = FloatBuilder(seed)
    even = b.model(b.dense(b.dense(b.input("x", (1, 24)), 32, act="RELU"), 8))
    for model in (even, small_cnn(seed)):
        samples, unseen = samples_for(model, count, seed=seed), samples_for(model, 64, seed=9)
        plain, refined = (
            neutronkit.quantize(model, dataset=samples, refine=r).model for r in (False, True)
        )
        assert fidelity(model, refined, unseen) > fidelity(model, plain, unseen) - 0.5


def test_a_wide_layer_needs_no_matrix_of_its_width_squared():
    b, width = FloatBuilder(), 8000
    model = b.model(b.dense(b.input("x", (1, width)), 4))
    samples = samples_for(model, 16)
    tracemalloc.start()
    try:
        result = neutronkit.quantize(model, dataset=samples, refine=True)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert "weight rounding" in [step.name for step in result.steps]
    assert peak < 4 * width**2


def test_the_short_side_of_a_lopsided_tensor_is_kept():
    b = FloatBuilder()
    x = b.op("GELU", [b.apply("MUL", b.input("x", (1, 64, 8)), 1.0)], name="gelu")
    source = load_float_model(b.model(b.dense(x, 4)))
    values = b.rng.normal(-0.7, 0.5, (16, 64, 8))
    values[:, 0] = 17
    samples = open_dataset(values, source.graph.inputs)
    plan = first_plan(source, samples)
    plan = least_noise_ranges(plan, measure(source.model, plan, samples))
    assert plan.ranges[source.graph.ops[1].output].low < -0.16
