"""Tensors that cannot take a plain INT8 range. ONNX Runtime or the float model is the judge."""

from functools import partial

import numpy as np
import pytest

import neutronkit
from neutronkit.errors import NeutronKitError
from support import hazard_graphs as hazards
from support.float_models import FloatBuilder, fidelity, operators, outputs_of, samples_for, sqnr
from support.hazard_graphs import build_with


def float_types(outcome):
    return [op.type for op in outcome.result.quantization.exceptions]


@pytest.mark.parametrize("spelling", hazards.MASKS)
def test_masks_in_any_spelling(spelling):
    outcome = build_with([partial(hazards.masked_attention, spelling=spelling)], refine=False)
    assert outcome.sqnr_db > 25
    assert float_types(outcome) == (["MUL", "ADD"] if spelling == "minimum" else [])
    assert not any("NaN" in warning for warning in outcome.result.warnings)


@pytest.mark.parametrize(
    ("hazard", "most_float"),
    [
        (hazards.infinite_samples, 0),
        (hazards.masked_maximum, 0),
        (hazards.float_ids, 1),
        (hazards.timestep, 2),
        (hazards.long_softmax, 2),
        (hazards.sampled_picture, 30),
        *((partial(hazards.spectrum, compression=name), 9) for name in hazards.COMPRESSIONS),
    ],
)
def test_a_hazard_is_handled_by_default(hazard, most_float):
    outcome = build_with([hazard], refine=False)
    assert outcome.sqnr_db > 23 and len(float_types(outcome)) <= most_float
    assert outcome.result.evaluation.samples == 20


@pytest.mark.parametrize(("groups", "refine", "least"), [(16, True, 25), (4, False, 18)])
def test_spatial_norms_are_one_graph(groups, refine, least):
    outcome = build_with([partial(hazards.spatial_norm, groups=groups)], refine=refine)
    assert outcome.sqnr_db > least and not float_types(outcome)
    assert outcome.result.compilation.offload_percent == 100
    assert (outcome.result.forecast.graphs, outcome.result.forecast.cpu_operators) == (1, ())


@pytest.mark.parametrize("groups", [1, 4, 16])
def test_a_group_norm_as_keras_writes_it(groups):
    b = FloatBuilder()
    x = b.reshape(b.conv(b.input("x", (1, 6, 5, 3)), 16), (6, 5, groups, 16 // groups))
    centred = b.apply("SUB", x, b.mean(x, 0, 1, 3))
    variance = b.apply("ADD", b.mean(b.apply("MUL", centred, centred), 0, 1, 3), 1e-3)
    y = b.apply("MUL", centred, b.apply("RSQRT", variance))
    y = b.apply("ADD", y, b.random(1, 1, groups, 16 // groups))
    model = b.model(b.conv(b.reshape(y, (1, 6, 5, 16)), 4))
    samples = samples_for(model, 24)
    result = neutronkit.quantize(model, dataset=samples)
    assert fidelity(model, result.model, samples) > 27
    assert not result.exceptions and not operators(result.model, "RESHAPE")


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_random_hazard_graph_is_good_or_says_that_it_is_not(seed):
    outcome = build_with(hazards.random_hazards(seed), seed, refine=False)
    assert outcome.is_good or outcome.says_so


def test_long_attention_is_not_traded_for_the_npu():
    b = FloatBuilder()
    queries, tokens = b.input("queries", (1, 8, 8)), b.input("tokens", (1, 1024, 8))
    scores = b.op("BATCH_MATMUL", [b.dense(queries, 8), b.dense(tokens, 8)], adj_y=True)
    weights = b.op("SOFTMAX", [b.apply("MUL", scores, 0.3)])
    model = b.model(b.dense(b.op("BATCH_MATMUL", [weights, b.dense(tokens, 8)]), 8))
    rng = np.random.default_rng(0)
    samples = {k: np.float32(rng.normal(size=x.shape)) for k, x in samples_for(model, 12).items()}
    result = neutronkit.quantize(model, dataset=samples)
    assert fidelity(model, result.model, samples, ["builtin"]) > 24


def masked_scores(*, softmax):
    b = FloatBuilder()
    scores, keep = b.dense(b.input("x", (4, 8)), 8), b.input("keep", (1, 8))
    masked = b.apply("ADD", scores, b.apply("MUL", b.apply("SUB", keep, 1.0), 1e4))
    model = b.model(b.op("SOFTMAX", [masked]) if softmax else masked)
    samples = samples_for(model, 24)
    samples["keep"] = np.float32((samples["keep"] > -0.3) | (np.arange(8) == 0))
    return model, samples


def test_a_mask_works_although_no_sample_was_padded():
    model, padded = masked_scores(softmax=True)
    result = neutronkit.quantize(model, dataset=padded | {"keep": np.ones_like(padded["keep"])})
    assert fidelity(model, result.model, padded) > 28


def test_masked_scores_that_are_an_output_stay_float():
    model, samples = masked_scores(softmax=False)
    result = neutronkit.quantize(model, dataset=samples)
    (expected,), (found,) = (outputs_of(m, samples) for m in (model, result.model))
    assert sqnr(expected[expected > -100], found[expected > -100]) > 30
    (warning, *_) = neutronkit.quantize(model, dataset=samples, output_type="INT8").warnings
    assert "Leave --output-type out" in warning


def test_a_mask_that_was_folded_into_a_bias():
    b = FloatBuilder()
    scores = b.layer("FULLY_CONNECTED", b.input("x", (1, 8)), b.random(4, 8), [0, -1e9, 0, 0])
    model = b.model(b.op("SOFTMAX", [scores]))
    samples = samples_for(model, 24)
    assert fidelity(model, neutronkit.quantize(model, dataset=samples).model, samples) > 28


@pytest.mark.parametrize("last", ["LOGISTIC", "TANH", "SOFTMAX"])
def test_a_bias_that_only_centres_raw_features_is_no_mask(last):
    b = FloatBuilder()
    x = b.layer("FULLY_CONNECTED", b.input("x", (1, 2)), [[1.0, 0], [0, 1.0]], [-100, 0])
    model = b.model(b.op(last, [x], **({"beta": 1.0} if last == "SOFTMAX" else {})))
    samples = np.random.default_rng(0).normal([100, 0], 2, (64, 2)).astype(np.float32)
    quantized = neutronkit.quantize(model, dataset=samples).model
    assert neutronkit.evaluate(model, quantized, samples).sqnr_db > 18


def test_key_points_stay_exact():
    b = FloatBuilder()
    index = b.op("CAST", [b.op("ARG_MAX", [b.input("x", (3, 2304)), b.ints(1)])], dtype=np.float32)
    row = b.apply("FLOOR", b.apply("DIV", index, 48.0))
    model = b.model(b.concatenation([row, b.apply("SUB", index, b.apply("MUL", row, 48.0))], 0))
    peaks = np.random.default_rng(0).integers(0, 2304, (24, 3, 1))
    samples = {"x": np.float32(np.arange(2304) == peaks)}
    result = neutronkit.quantize(model, dataset=samples)
    np.testing.assert_array_equal(outputs_of(result.model, samples), outputs_of(model, samples))
    assert operators(result.model, "ARG_MAX")[0].inputs[0].dtype == np.int8


def test_ordinary_logarithms_and_confident_classifiers_stay_int8():
    b = FloatBuilder()
    x = b.input("x", (1, 16))
    classes = b.op("SOFTMAX", [b.apply("MUL", b.dense(x, 1000), 8.0)])
    model = b.model(classes, b.apply("LOG", b.apply("ADD", b.apply("ABS", x), 1.0)))
    assert not neutronkit.quantize(model, dataset=samples_for(model)).exceptions


def picture_model():
    b = FloatBuilder()
    return b.model(b.conv(b.input("image", (1, 8, 8, 3)), 4))


@pytest.mark.parametrize(
    ("pictures", "cause"),
    [
        (np.zeros((24, 8, 8, 3)), "blank picture"),
        (np.zeros((24, 8, 8, 3)) - [2.1, 2.0, 1.8], "blank picture"),
        (np.random.default_rng(0).random((24, 8, 8, 3)) * 2e-13, "a scale of 8e-16"),
        (np.random.default_rng(0).normal(size=(24, 8, 8, 3)) * 1e30, "bytes of another type"),
    ],
)
def test_calibration_that_cannot_be_real_is_an_error(pictures, cause):
    with pytest.raises(NeutronKitError, match=f"'image'.*{cause}"):
        neutronkit.quantize(picture_model(), dataset=np.float32(pictures))


def test_which_constant_inputs_may_stand_beside_a_real_one():
    b = FloatBuilder()
    x, keep, other = (b.input(name, (8, 8)) for name in ("x", "keep", "other"))
    types = b.op("GATHER", [b.random(2, 8), b.input("types", (8,), np.int32)])
    y = b.apply("ADD", b.apply("MUL", x, keep), b.apply("MUL", types, b.input("gain", (1,))))
    model = b.model(b.apply("ADD", y, b.dense(other, 8)))
    samples = samples_for(model)
    for name, value in {"keep": 1, "types": 0, "gain": 0.5}.items():
        samples[name][:] = value
    assert not neutronkit.quantize(model, dataset=samples).warnings
    samples["other"][:] = 0
    with pytest.raises(NeutronKitError, match=r"'other' is 0 throughout.*--state"):
        neutronkit.quantize(model, dataset=samples)
