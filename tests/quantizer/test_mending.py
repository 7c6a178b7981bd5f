"""With no flags, a model that would be poor is mended, as far as the latency budget allows."""

import numpy as np
import pytest

import neutronkit
from neutronkit.datasets import open_dataset, split_dataset
from neutronkit.quantizer.pipeline import Quantizer
from neutronkit.quantizer.search import float_layers, mending, trials
from neutronkit.tflite import read_model
from support import audit
from support import hazard_graphs as hazards
from support.float_models import FloatBuilder, fidelity, outputs_of, samples_for, small_cnn


def test_a_poor_model_is_mended_and_says_what_chose_it():
    unmended = hazards.build_with([hazards.large_offset], mixed_precision=False)
    assert not unmended.is_good and not unmended.result.quantization.exceptions
    mended = hazards.build_with([hazards.large_offset])
    found = mended.result.quantization
    assert mended.sqnr_db > 25 and 0 < len(found.exceptions) <= 4
    assert mended.result.forecast.total_ms <= found.max_latency
    assert any("samples that evaluate also decided" in note for note in found.notes)


def test_the_budget_holds_a_float_layer_back_and_says_what_it_needs():
    b = FloatBuilder()
    x = b.conv(b.input("x", (1, 48, 48, 3)), 32, act="RELU")
    x = b.conv(b.conv(x, 32, gains=[60, *[1] * 31]), 32, gains=0.1)
    weights = b.graph.ops[-1].inputs[1]
    weights.data = weights.value * np.float32([0, *[1] * 31])
    model, options = b.model(b.conv(x, 4)), {"refine": False}
    samples = samples_for(model, 40)
    held = hazards.built(model, samples, **options)
    assert held.verdict != "good" and not held.quantization.exceptions
    needed = held.quantization.needs_latency
    mended = neutronkit.build(model, samples, max_latency=2 * needed, **options)
    assert mended.evaluation.sqnr_db > 20 and mended.forecast.total_ms <= 2 * needed


def test_features_of_very_different_sizes():
    b, sizes = FloatBuilder(), np.geomspace(0.01, 1000, 8).astype(np.float32)
    x = b.apply("MUL", b.input("x", (1, 8)), 1 / sizes)
    model = b.model(b.dense(b.dense(b.dense(x, 32, act="RELU"), 32, act="RELU"), 4))
    samples, unseen = ({"x": samples_for(model, 200, seed=s)["x"] * sizes} for s in (0, 1))
    result = neutronkit.build(model, samples)
    assert fidelity(model, result.int8_model, unseen) > 25
    assert result.forecast.graphs == 1
    assert {op.type for op in result.quantization.exceptions} == {"SUB", "MUL"}


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
def test_sensor_channels_in_different_units(padding):
    b, sizes = FloatBuilder(), np.float32([1000, 1, 0.01])
    x = b.conv(b.reshape(b.input("x", (1, 32, 3)), (1, 4, 8, 3)), 16, act="RELU", padding=padding)
    weights = b.graph.ops[-1].inputs[1]
    weights.data = weights.value / sizes
    model = b.model(b.conv(x, 40))
    samples, unseen = ({"x": (samples_for(model, 60, seed=s)["x"] + 1) * sizes} for s in (0, 1))
    result = neutronkit.build(model, samples, task="none")
    assert fidelity(model, result.int8_model, unseen) > 25
    assert {op.type for op in result.quantization.exceptions} <= {"SUB", "MUL"}


def test_a_regression_is_not_clipped_just_past_the_calibrated_range():
    b = FloatBuilder()
    model = b.model(b.layer("FULLY_CONNECTED", b.input("x", (1, 4)), np.ones((1, 4)), [0]))
    samples = samples_for(model, 50)
    (port,) = neutronkit.quantize(model, dataset=samples, refine=True).outputs
    assert (127 - port.zero_point) * port.scale > 1.3 * samples["x"].sum(-1).max()


def test_gates_are_split_as_far_as_the_budget_reaches():
    b, gains = FloatBuilder(), np.array([100, *[0.5] * 15])
    x = b.input("x", (1, 16, 16, 3))
    for _ in range(3):
        x = b.depthwise(b.op("HARD_SWISH", [b.conv(x, 16, gains=gains)]), gains=1 / gains)
    model = b.model(b.conv(x, 40))
    result = neutronkit.build(model, samples_for(model, 40), task="none", mixed_precision=False)
    assert "more split gates" in [step.name for step in result.quantization.steps if step.kept]
    assert fidelity(model, result.int8_model, samples_for(model, 16, seed=1)) > 20
    assert result.forecast.graphs == 1 and not result.quantization.exceptions


def test_a_small_output_beside_a_large_one():
    b = FloatBuilder()
    x = b.dense(b.dense(b.input("x", (1, 8)), 32, act="RELU"), 32, act="RELU")
    weights = b.rng.normal(size=(3, 32)) * [[100], [1], [0.1]]
    model = b.model(b.layer("FULLY_CONNECTED", x, weights, [5000, 0, 0]))
    unseen = samples_for(model, 100, seed=1)
    result = neutronkit.build(model, samples_for(model, 200))
    expected, found = (outputs_of(each, unseen)[0] for each in (model, result.int8_model))
    assert ((found - expected).std(0) < 0.2 * expected.std(0)).all()
    assert len(result.quantization.exceptions) == 1
    held = hazards.built(model, samples_for(model, 200), min_offload=100)
    assert held.forecast.offload_percent == 100 and held.verdict != "good"


def test_a_good_model_is_evaluated_once_and_left_alone(monkeypatch):
    monkeypatch.delattr(mending.Mending, "_with_float_layers")
    result = neutronkit.build(small_cnn(), samples_for(small_cnn(), 100))
    assert result.evaluation.sqnr_db > 20 and not result.quantization.tried


@pytest.mark.parametrize("refine", [False, True])
def test_the_vendors_quantizer_mends_nothing_unasked(refine):
    b = FloatBuilder()
    model = b.model(b.apply("SUB", b.apply("ADD", b.dense(b.input("x", (1, 8)), 8), 500.0), 500.0))
    result = neutronkit.quantize(model, dataset=samples_for(model, 24), refine=refine)
    assert not result.exceptions and any("quantized model is" in text for text in result.warnings)


def test_one_wild_sample_is_left_out_of_calibration():
    model = small_cnn()
    samples = samples_for(model, 60)
    (values,) = samples.values()
    dataset = open_dataset(samples, read_model(model).main.inputs)
    values[int(split_dataset(dataset).calibration[3].name.rstrip("]").split("[")[-1])] *= 3000
    result = neutronkit.build(model, samples, task="none", mixed_precision=False)
    assert any("calibration left out" in note for note in result.quantization.notes)
    assert fidelity(model, result.int8_model, samples_for(model, 16, seed=1)) > 25


def test_an_autoencoder_gets_headroom_for_new_samples():
    problem = audit.autoencoder()
    x, labels = problem.draw(np.random.default_rng(0), 1000)
    samples = {"x": x.astype("f4"), "y": np.array([each["label"] for each in labels])}
    result = neutronkit.build(problem.model, samples, task="anomaly", calibration_samples=32)
    assert result.quantization.tried[0].drop > 1.5 and result.task.drop < 0.75
    assert not result.quantization.exceptions


def test_a_rebuild_with_another_gate_searches_only_if_the_model_fails_it(monkeypatch):
    model = small_cnn()
    samples = samples_for(model, 40)
    usual = neutronkit.build(model, samples)
    more = usual.evaluation.sqnr_db + 3
    uncached = neutronkit.build(model, samples, min_sqnr=more, cache=False)
    assert neutronkit.build(model, samples, min_sqnr=more).int8_model == uncached.int8_model
    monkeypatch.delattr(Quantizer, "_profiled")
    assert neutronkit.build(model, samples, min_sqnr=10).int8_model == usual.int8_model


@pytest.mark.parametrize("target", ["imx95", "imxrt700"])
def test_the_budget_counts_from_the_latency_that_the_build_states(target):
    b = FloatBuilder()
    x = b.conv(b.input("x", (1, 32, 32, 8)), 32)
    model = b.model(b.conv(b.op("PRELU", [x, b.random(1, 1, 32, spread=0.3)]), 40))
    result = neutronkit.build(model, samples_for(model, 24), target=target, refine=False)
    ms = result.forecast.total_ms
    assert result.quantization.max_latency == pytest.approx(max(1.25 * ms, ms + 0.5), rel=0.02)


@pytest.mark.parametrize("is_large", [False, True])
def test_a_last_layer_is_mended_although_a_worse_one_would_split_the_graph(is_large, monkeypatch):
    monkeypatch.setattr(trials, "_QUICK_RUNS", 10**9 * is_large)
    monkeypatch.setattr(float_layers, "_LEAST_PRICE", 10)  # a hand-over is little in a slow model
    monkeypatch.setattr(mending, "_loses", lambda result: True)  # as a detector's mAP would show
    b = FloatBuilder()
    x = b.dense(b.input("x", (1, 8)), 32, act="RELU")
    x = b.layer("FULLY_CONNECTED", x, b.rng.normal(size=(32, 32)) / 6, [25, *[0] * 31])
    x = b.layer("FULLY_CONNECTED", x, np.diag([0.0, *[1] * 31]), [0] * 32)
    model = b.model(b.layer("FULLY_CONNECTED", x, b.rng.normal(size=(3, 32)) / 6, [15, 0, 0]))
    result = neutronkit.build(model, samples_for(model, 60), task="none", refine=False)
    assert result.forecast.graphs == 1
    assert len(result.quantization.exceptions) == 1
    assert result.outputs[0].type == "float32"
