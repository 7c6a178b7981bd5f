"""Tensors that cannot take a plain INT8 range. ONNX Runtime or the float model is the judge."""

from functools import partial

import numpy as np
import pytest

import neutronkit
from neutronkit.errors import NeutronKitError
from neutronkit.optimizer import optimize
from neutronkit.quantizer.float_model import load_float_model
from neutronkit.quantizer.patterns.norms import find_layer_norms, find_norms
from neutronkit.tflite import read_model, write_model
from support import hazard_graphs as hazards
from support.float_models import FloatBuilder, fidelity, operators, outputs_of, samples_for, sqnr
from support.hazard_graphs import build_with
from support.onnx_models import OnnxBuilder, run_onnx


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
        (hazards.long_softmax, 4),  # the softmax, its sum, and two layers that the search adds
        (hazards.sampled_picture, 30),
        *((partial(hazards.spectrum, compression=name), 9) for name in hazards.COMPRESSIONS),
    ],
)
def test_a_hazard_is_handled_by_default(hazard, most_float):
    outcome = build_with([hazard], refine=False)
    assert outcome.sqnr_db > 23 and len(float_types(outcome)) <= most_float
    assert not any("NaN" in warning for warning in outcome.result.warnings)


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


def pytorch(b, x, axes):
    d = b.apply("SUB", x, b.mean(x, *axes))
    root = b.apply("SQRT", b.apply("ADD", b.mean(b.apply("POW", d, 2.0), *axes), 0.25))
    return b.apply("DIV", d, root)


def keras(b, x, axes):
    mean = b.mean(x, *axes)
    variance = b.mean(b.apply("SQUARED_DIFFERENCE", x, mean), *axes)
    return b.apply("MUL", b.apply("SUB", x, mean), b.apply("RSQRT", b.apply("ADD", variance, 0.25)))


def flax(b, x, axes):
    mean = b.mean(x, *axes)
    moments = b.apply("SUB", b.mean(b.apply("SQUARE", x), *axes), b.apply("SQUARE", mean))
    factor = b.apply("RSQRT", b.apply("ADD", b.apply("RELU", moments), 0.25))
    return b.apply("MUL", factor, b.apply("SUB", x, mean))


def unbiased(b, x, axes):
    d = b.apply("SUB", x, b.mean(x, *axes))
    variance = b.apply("MUL", b.mean(b.apply("MUL", d, d), *axes), 1.2)
    return b.apply("DIV", d, b.apply("ADD", b.apply("SQRT", variance), 0.1))


def no_root(b, x, axes):
    return b.apply("DIV", x, b.apply("ADD", b.mean(b.apply("MUL", x, x), *axes), 0.25))


@pytest.mark.parametrize("axes", [(3,), (1, 2), (1, 2, 3)])
@pytest.mark.parametrize("spelling", [pytorch, keras, flax, unbiased, no_root])
def test_the_formula_that_is_read_gives_the_models_output(spelling, axes):
    b = FloatBuilder()
    model = b.model(spelling(b, b.input("x", (1, 4, 4, 4)), axes))
    (norm,) = find_norms(load_float_model(model).graph)
    samples = samples_for(model, 1)
    x = samples["x"].reshape(1, 4, 4, 4)
    d = x - x.mean(norm.axes, keepdims=True) * norm.centres
    total = norm.gain * (d**2).mean(norm.axes, keepdims=True) + norm.epsilon
    expected = outputs_of(model, samples)[0].reshape(x.shape)
    np.testing.assert_allclose(d / (total**norm.power + norm.root_offset), expected, atol=1e-5)


def test_dividing_by_the_size_of_another_tensor_has_no_formula():
    b = FloatBuilder()
    x, y = b.input("x", (1, 4, 4)), b.input("y", (1, 4, 4))
    graph = b.finish(b.apply("MUL", y, b.apply("RSQRT", b.mean(b.apply("MUL", x, x), 2))))
    assert len(list(find_layer_norms(graph))) == 1 and not find_norms(graph)


@pytest.mark.parametrize("axes", [(1, 2, 3), (1, 2)])
@pytest.mark.parametrize("loudest", [1, 3])
def test_sparse_features_over_their_mean_square(axes, loudest):
    b, rng = FloatBuilder(), np.random.default_rng(0)
    x = b.layer(
        "CONV_2D", b.input("x", (1, 24, 24, 1)), b.rng.uniform(0.5, 1, (8, 1, 1, 1)), [0] * 8
    )
    model = b.model(b.apply("DIV", x, b.mean(b.apply("MUL", x, x), *axes)))
    values = rng.normal(0, 0.05, (48, 1, 24, 24, 1))
    values[:, :, 5, 7] = 1
    values = np.float32(values * rng.uniform(1, loudest, (48, 1, 1, 1, 1)))
    result = neutronkit.quantize(model, dataset={"x": values[:40]})
    assert not result.exceptions
    assert fidelity(model, result.model, {"x": values[40:]}) > 18


@pytest.mark.parametrize("shape", [(1, 12, 5, 5), (3, 12, 5, 5)])
def test_normalizing_a_pooled_vector_needs_no_division(shape):
    m = OnnxBuilder(opset=17)
    x = m.input(shape, name="x")
    pooled = m.ReduceMean(m.Conv(x, m.random(12, 12, 1, 1)), axes=[2, 3], keepdims=0)
    length = m.Clip(m.ReduceL2(pooled, axes=[1]), np.float32(1e-12))
    model = m.model(m.Div(pooled, m.Expand(length, list(shape[:2]))))
    converted = neutronkit.convert(model.SerializeToString()).model
    graph = read_model(converted).main
    assert not {"DIV", "SQRT", "TILE"} & graph.type_counts().keys()
    value = np.ones(shape, np.float32) * m.random(shape[0], 12, 1, 1)
    stored = value if graph.inputs[0].shape == shape else value.transpose(0, 2, 3, 1)
    (found,) = outputs_of(converted, {"x": stored[None].copy()})
    np.testing.assert_allclose(found[0], run_onnx(model, {"x": value})[0], atol=1e-5)


def test_a_length_that_is_transposed_on_its_way_needs_no_division():
    b = FloatBuilder()
    x = b.input("x", (2, 3, 4, 8))
    squares = b.op("SUM", [b.apply("MUL", x, x), b.ints([3])], keep_dims=True)
    length = b.transpose(b.apply("MAXIMUM", b.apply("SQRT", squares), 1e-12), (0, 2, 1, 3))
    tiled = b.op("TILE", [length, b.ints([1, 1, 1, 8])])
    graph = b.finish(b.apply("DIV", b.transpose(x, (0, 2, 1, 3)), tiled))
    model = write_model(graph)
    optimize(graph, exact=False)
    assert not {"DIV", "SQRT", "TILE"} & graph.type_counts().keys()
    assert fidelity(model, write_model(graph), samples_for(model, 2)) > 100
