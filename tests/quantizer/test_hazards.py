"""Models in which one odd value spoils a scale in other quantizers."""

import numpy as np
import pytest

import neutronkit
from support.float_models import (
    KERNELS,
    FloatBuilder,
    detector_head,
    fidelity,
    operators,
    outputs_of,
    samples_for,
    sqnr,
)

LOWEST = float(np.finfo(np.float32).min)
MODES = [{}, {"refine": True}, {"variable_type": "INT16"}, {"variable_type": "UINT8"}]


def checked(model, least, samples=None, **settings):
    samples = samples or samples_for(model, 24)
    result = neutronkit.quantize(model, dataset=samples, **settings)
    assert fidelity(model, result.model, samples) > least
    return result


@pytest.mark.parametrize("settings", MODES)
def test_a_tiny_filter_keeps_its_bias(settings):
    b = FloatBuilder()
    weights = np.float32([[1e-9] * 3, [0.5, -0.3, 0.2]]).reshape(2, 1, 1, 3)
    checked(
        b.model(b.layer("CONV_2D", b.input("x", (1, 4, 4, 3)), weights, [1, 0])), 35, **settings
    )


@pytest.mark.parametrize("settings", MODES)
@pytest.mark.parametrize("act", ["NONE", "RELU"])
def test_dead_channels(settings, act):
    b = FloatBuilder()
    weights = b.random(1, 3, 3, 3).value * np.float32([0, 1e-20, 1])
    x = b.layer("DEPTHWISE_CONV_2D", b.input("x", (1, 6, 6, 3)), weights, [-1.2] * 3, act)
    checked(b.model(b.conv(x, 4, kernel=1)), 28, **settings)


@pytest.mark.parametrize("settings", MODES)
@pytest.mark.parametrize("bias", [-100.0, 1e-7])
def test_a_dead_tensor(settings, bias):
    b = FloatBuilder()
    x = b.input("x", (1, 4, 4, 3))
    dead = b.layer("CONV_2D", x, b.random(3, 1, 1, 3, spread=1e-9), [bias] * 3, "RELU")
    cancelled = b.apply("SUB", x, x)
    y = b.apply("ADD", b.apply("ADD", b.conv(dead, 3), b.apply("MUL", dead, x)), cancelled)
    checked(b.model(b.apply("ADD", y, x)), 30, **settings)


@pytest.mark.parametrize("settings", MODES)
def test_one_constant_in_three_roles(settings):
    b = FloatBuilder()
    x, shared = b.input("x", (1, 4, 4, 3)), b.random(3)
    large, small = (
        b.layer("CONV_2D", x, b.random(3, 1, 1, 3, spread=s), shared) for s in (50, 0.01)
    )
    checked(b.model(large, small, b.apply("ADD", x, shared)), 33, **settings)


def test_shared_weights_are_stored_once():
    b = FloatBuilder()
    x, weights = b.input("x", (1, 64)), b.random(64, 64, spread=0.1)
    for _ in range(5):
        x = b.layer("FULLY_CONNECTED", x, weights)
    layers = operators(checked(b.model(x), 25).model)
    assert len({op.inputs[1] for op in layers}) == 1


@pytest.mark.parametrize("settings", [*MODES, {"calibration_method": "Percentile"}])
@pytest.mark.parametrize("padding", [LOWEST, -np.inf, -1e4])
def test_padding_ahead_of_a_max_pool(padding, settings):
    b = FloatBuilder()
    x = b.layer("CONV_2D", b.input("x", (1, 8, 8, 3)), b.random(4, 1, 1, 3, spread=0.3), [-4] * 4)
    padded = b.apply("PADV2", x, b.ints([[0, 0], [1, 1], [1, 1], [0, 0]]), padding)
    result = checked(b.model(b.conv(b.pool("MAX_POOL_2D", padded, 3), 4)), 30, **settings)
    assert not result.exceptions and not result.warnings


def added(b, scores, keep, lowest):
    hidden = b.apply("SUB", 1.0, b.op("CAST", [keep], dtype=np.float32))
    return b.apply("ADD", scores, b.reshape(b.apply("MUL", hidden, lowest), (1, 1, 8)))


def selected(b, scores, keep, lowest):
    return b.apply("SELECT_V2", b.op("CAST", [keep], dtype=bool), scores, lowest)


def causal(b, scores, keep, lowest):
    return b.apply("ADD", scores, np.triu(np.full((8, 8), lowest), 1))


def scaled(b, scores, keep, lowest):
    return b.apply("MUL", added(b, b.apply("MUL", scores, 8.0), keep, lowest), 0.125)


def twice(b, scores, keep, lowest):
    return causal(b, added(b, scores, keep, lowest), keep, -1e4)


@pytest.mark.parametrize("settings", MODES[:3])
@pytest.mark.parametrize(
    ("mask", "lowest"),
    [
        (mask, lowest)
        for mask in (added, selected, causal, scaled, twice)
        for lowest in (LOWEST, -1e4)
    ]
    + [(selected, -np.inf), (causal, -np.inf)],
)
def test_attention_masks(mask, lowest, settings):
    b = FloatBuilder()
    x, keep = b.input("x", (1, 8, 6)), b.input("keep", (1, 8), np.int32)
    scores = b.op("BATCH_MATMUL", [b.dense(x, 4), b.dense(x, 4)], adj_y=True)
    model = b.model(b.op("SOFTMAX", [mask(b, scores, keep, lowest)]))
    samples = samples_for(model, 24)
    samples["keep"][..., 0] = 1
    result = checked(model, 23, samples, **settings)
    assert {op.type for op in result.exceptions} <= {"CAST"}
    hidden = outputs_of(model, samples)[0] == 0
    assert hidden.any() and outputs_of(result.model, samples)[0][hidden].max() < 1e-3


def test_a_mask_that_is_a_model_input():
    b = FloatBuilder()
    model = b.model(b.op("SOFTMAX", [b.apply("ADD", b.input("x", (4, 8)), b.input("m", (1, 8)))]))
    samples = samples_for(model, 24)
    samples["m"] = np.where(samples["m"] > 0.8, np.float32(-1e9), np.float32(0))
    samples["m"][..., 0] = 0
    checked(model, 28, samples)


@pytest.mark.parametrize("with_prior", [False, True])
def test_large_negative_scores_are_not_taken_for_a_mask(with_prior):
    b = FloatBuilder()
    scores = b.apply("MUL", b.apply("ABS", b.input("x", (16, 3))), -100.0)
    model = b.model(b.op("SOFTMAX", [b.apply("ADD", scores, [0, 1, 2]) if with_prior else scores]))
    checked(model, 18)


def test_an_infinity_that_reaches_arithmetic_stays_float():
    b = FloatBuilder()
    y = b.apply("DIV", 1.0, b.apply("ADD", b.input("x", (1, 4)), [3, -np.inf, 3, 3]))
    assert [op.type for op in checked(b.model(y), 30).exceptions] == ["ADD", "DIV"]


def test_boxes_beside_scores_stay_float_unless_the_outputs_type_is_given():
    model = detector_head()
    samples = samples_for(model, 24)
    profile = neutronkit.profile(model, samples)
    (warning,) = neutronkit.quantize(model, profile, output_type="INT8").warnings
    assert "'cat'" in warning and "Leave --output-type out" in warning
    fixed = neutronkit.quantize(model, profile)
    assert [op.name for op in fixed.exceptions] == ["cat"]
    assert not fixed.warnings


def test_refine_keeps_the_smallest_tail_float():
    model = detector_head()
    samples = samples_for(model, 24)
    result = neutronkit.quantize(model, dataset=samples, refine=True)
    assert [op.type for op in result.exceptions] == ["CONCATENATION"]
    assert [(port.name, port.shape, port.type) for port in result.outputs] == [
        ("out", (1, 6, 16), "float32"),
        ("fully_connected_2", (1, 16, 3), "int8"),
    ]
    for kernels in KERNELS:
        scores = (outputs_of(m, samples, kernels)[0][:, :, 4:] for m in (model, result.model))
        assert sqnr(*scores) > 35


def test_the_tail_ends_where_the_parts_are_cut_apart():
    result = checked(detector_head(cut_again=True), 33, refine=True)
    assert [op.type for op in result.exceptions] == ["CONCATENATION", "SLICE", "SLICE"]
    assert {port.type for port in result.outputs} == {"int8"}


def test_a_narrow_tensor_keeps_its_scale_for_its_other_readers():
    b = FloatBuilder()
    x = b.input("x", (1, 4, 4, 3))
    narrow, wide = b.conv(x, 4, gains=0.1), b.conv(x, 4)
    result = checked(b.model(b.concatenation([narrow, wide], 3), b.conv(narrow, 2, gains=9)), 33)
    (joined,) = operators(result.model, "CONCATENATION")
    assert len({tensor.quant for tensor in (*joined.inputs, joined.output)}) == 1
    assert len(operators(result.model, "QUANTIZE")) == 1


def token_with_outliers():
    """A layer normalization, in whose input one token has one huge channel."""
    b = FloatBuilder()
    weights = b.random(16, 16, spread=0.25).value.copy()
    weights[:, 0], weights[3] = 0, 150 * (np.arange(16) == 0)
    x = b.layer("FULLY_CONNECTED", b.input("x", (128, 16)), weights, [0] * 16, name="peaked")
    model = b.model(b.dense(b.layer_norm(x), 4))
    samples = samples_for(model, 24)
    samples["x"][:, :, 0] = np.arange(128) == 0
    return model, samples


def test_a_variance_that_would_round_to_zero_stays_float():
    model, samples = token_with_outliers()
    result = checked(model, 8, samples, rewrite_transformers=False)
    assert {"MEAN", "RSQRT"} <= {op.type for op in result.exceptions}
    unmeasured = neutronkit.quantize(model, neutronkit.profile(model, samples))
    assert "outliers set the scale of peaked" in unmeasured.warnings[0]


def test_refine_equalizes_the_input_of_a_float_normalization():
    model, samples = token_with_outliers()
    as_it_is = {"rewrite_transformers": False}
    plain = fidelity(model, checked(model, 8, samples, **as_it_is).model, samples)
    assert not checked(model, plain + 6, samples, refine=True, **as_it_is).warnings


def test_an_ordinary_normalization_is_quantized():
    b = FloatBuilder()
    assert not checked(b.model(b.layer_norm(b.dense(b.input("x", (8, 32)), 32))), 25).exceptions
