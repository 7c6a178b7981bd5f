"""With no flags, a model that would be poor is mended, as far as the latency budget allows."""

import re

import numpy as np
import pytest

import neutronkit
from neutronkit.quantizer.search import mending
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
    held = neutronkit.build(model, samples, **options)
    assert held.verdict != "good" and not held.quantization.exceptions
    (needed,) = re.findall(r"needs --max-latency (\S+)\.$", "\n".join(held.warnings), re.MULTILINE)
    mended = neutronkit.build(model, samples, max_latency=2 * float(needed), **options)
    assert mended.evaluation.sqnr_db > 20 and mended.forecast.total_ms <= 2 * float(needed)


def test_features_of_very_different_sizes():
    b, sizes = FloatBuilder(), np.geomspace(0.01, 1000, 8).astype(np.float32)
    x = b.apply("MUL", b.input("x", (1, 8)), 1 / sizes)
    model = b.model(b.dense(b.dense(b.dense(x, 32, act="RELU"), 32, act="RELU"), 4))
    samples, unseen = ({"x": samples_for(model, 200, seed=s)["x"] * sizes} for s in (0, 1))
    result = neutronkit.build(model, samples)
    assert fidelity(model, result.int8_model, unseen) > 25
    assert result.forecast.graphs == 1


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
