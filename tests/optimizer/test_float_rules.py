"""Each rewrite of float graphs, checked for its values and for what it leaves."""

import itertools
import math

import numpy as np
import pytest

from neutronkit.graph import ABSENT
from support.rewriting import FloatBuilder, counts, kinds, optimized

LOWEST = float(np.finfo(np.float32).min)


@pytest.fixture
def b():
    return FloatBuilder()


def transposed_conv(b, x):
    inputs = [b.ints([1, 10, 12, 4]), b.random(4, 2, 2, 4), x]
    return b.op("TRANSPOSE_CONV", inputs, stride_h=2, stride_w=2)


@pytest.mark.parametrize(
    "layer",
    [
        lambda b, x: b.conv(x, 4),
        FloatBuilder.depthwise,
        lambda b, x: b.fully_connected(x, 4),
        lambda b, x: b.op("BATCH_MATMUL", [x, b.random(4, 4)]),
        transposed_conv,
    ],
)
def test_batch_norm_and_clip_fold_into_the_layer(b, layer):
    y = b.apply("SUB", layer(b, b.input("x", (1, 5, 6, 4))), b.random(4))
    y = b.apply("ADD", b.random(1, 1, 4), b.apply("DIV", y, b.constant([1.0, 2.0, -3.0, 0.5])))
    y = b.apply("MINIMUM", b.apply("MAXIMUM", y, 0), 6)
    (op,) = optimized(b.finish(y)).ops
    assert op.activation == "RELU6"


def test_a_fused_layer_keeps_its_source(b):
    b.source = "stem"
    y = b.conv(b.input("x", (1, 5, 5, 3)), 4)
    b.source = "norm"
    (op,) = optimized(b.finish(b.op("RELU", [b.apply("MUL", y, 2)]))).ops
    assert op.source == "stem"


@pytest.mark.parametrize(("padding", "left"), [("VALID", []), ("SAME", ["MUL", "ADD"])])
def test_input_normalization_folds_only_without_padding(b, padding, left):
    y = b.apply("ADD", b.apply("MUL", b.input("x", (1, 6, 6, 3)), b.random(3)), b.random(3))
    assert kinds(optimized(b.finish(b.conv(y, 4, padding=padding)))) == [*left, "CONV_2D"]


def test_a_result_that_is_also_an_output_is_not_folded(b):
    y = b.conv(b.input("x", (1, 5, 5, 3)), 4)
    assert kinds(optimized(b.finish(y, b.apply("MUL", y, 2)))) == ["CONV_2D", "MUL"]


def test_shared_weights_stay_intact(b):
    x, weights = b.input("x", (2, 3)), b.random(4, 3)
    first, second = (b.op("FULLY_CONNECTED", [y, weights, ABSENT]) for y in (x, b.op("ABS", [x])))
    assert "MUL" not in kinds(optimized(b.finish(b.apply("MUL", first, 3), second)))


def tanh_gelu(b, x, cubic=0.044715):
    inner = b.apply("ADD", x, b.apply("MUL", b.apply("POW", x, 3), cubic))
    tanh = b.op("TANH", [b.apply("MUL", inner, math.sqrt(2 / math.pi))])
    return b.apply("MUL", b.apply("MUL", 0.5, x), b.apply("ADD", 1, tanh))


def relu6_swish(b, x, top=6):
    gate = b.apply("MINIMUM", b.op("RELU", [b.apply("ADD", x, 3)]), top)
    return b.apply("DIV", b.apply("MUL", x, gate), 6)


def gated_swish(b, x, slope=1 / 6):
    return b.apply("MUL", b.op("RELU_0_TO_1", [b.apply("ADD", b.apply("MUL", x, slope), 0.5)]), x)


def tensorflow_1_prelu(b, x):
    negative = b.op("MUL", [b.op("SUB", [x, b.op("ABS", [x])]), b.random(8)])
    return b.op("ADD", [b.op("RELU", [x]), b.apply("MUL", negative, 0.5)])


def keras_prelu(b, x):
    negative = b.op("MUL", [b.op("RELU", [b.op("NEG", [x])]), b.random(1, 8)])
    return b.op("SUB", [b.op("RELU", [x]), negative])


@pytest.mark.parametrize("shape", [(5,), (1, 1, 5), (1, 1, 1, 5)])
def test_slopes_get_the_rank_that_tensorflow_demands(b, shape):
    y = b.op("PRELU", [b.input("x", (1, 3, 4, 5)), b.random(*shape)])
    assert optimized(b.finish(y)).ops[0].inputs[1].shape == (1, 1, 5)


def test_a_formula_that_is_prelu_in_only_some_channels_stays(b):
    x = b.input("x", (9, 4))
    gains = b.constant(np.float32([1, 1, 1, 2]))
    positive = b.op("MUL", [b.op("RELU", [x]), gains])
    y = b.op("ADD", [positive, b.op("MUL", [b.apply("MINIMUM", x, 0), b.random(4)])])
    assert "PRELU" not in kinds(optimized(b.finish(y)))


@pytest.mark.parametrize(
    ("formula", "kind"),
    [
        (tanh_gelu, "GELU"),
        (relu6_swish, "HARD_SWISH"),
        (gated_swish, "HARD_SWISH"),
        (lambda b, x: b.apply("MAXIMUM", x, b.apply("MUL", x, 0.1)), "LEAKY_RELU"),
        (tensorflow_1_prelu, "PRELU"),
        (keras_prelu, "PRELU"),
    ],
)
def test_formulas_are_recognised(b, formula, kind):
    y = formula(b, b.fully_connected(b.input("x", (9, 8)), 8))
    result = optimized(b.finish(b.fully_connected(y, 3)))
    assert kinds(result) == ["FULLY_CONNECTED", kind, "FULLY_CONNECTED"]


@pytest.mark.parametrize(
    "formula",
    [
        lambda b, x: tanh_gelu(b, x, cubic=0.05),
        lambda b, x: relu6_swish(b, x, top=50),
        lambda b, x: gated_swish(b, x, slope=0.2),
    ],
)
def test_similar_formulas_are_left(b, formula):
    result = optimized(b.finish(formula(b, b.input("x", (9, 8)))))
    assert {"GELU", "HARD_SWISH"}.isdisjoint(kinds(result))


def onnx_layer_norm(b, x):
    d = b.apply("SUB", x, b.mean(x))
    spread = b.op("SQRT", [b.apply("ADD", b.mean(b.apply("POW", d, 2)), 1e-5)])
    return b.apply("ADD", b.apply("MUL", b.apply("DIV", d, spread), b.random(8)), b.random(8))


def keras_layer_norm(b, x):
    mean = b.apply("MUL", b.op("SUM", [x, b.ints([2])], keep_dims=True), 1 / 8)
    variance = b.mean(b.op("SQUARED_DIFFERENCE", [x, mean]))
    scale = b.apply("MUL", b.op("RSQRT", [b.apply("ADD", variance, 1e-3)]), b.random(8))
    shift = b.apply("SUB", b.random(8), b.apply("MUL", mean, scale))
    return b.apply("ADD", b.apply("MUL", x, scale), shift)


def torch_layer_norm(b, x):
    def restored(statistic):
        return b.reshape(statistic, (1, 5, 1))

    mean = b.op("MEAN", [x, b.ints([0, 2])])
    variance = b.op("MEAN", [b.op("SQUARED_DIFFERENCE", [x, restored(mean)]), b.ints([0, 2])])
    scale = b.op("RSQRT", [b.apply("ADD", variance, 1e-6)])
    shift = b.apply("SUB", 0, b.apply("MUL", scale, mean))
    y = b.apply("ADD", b.apply("MUL", x, restored(scale)), restored(shift))
    return b.apply("ADD", b.apply("MUL", y, b.random(8)), b.random(8))


@pytest.mark.parametrize("spelling", [onnx_layer_norm, keras_layer_norm, torch_layer_norm])
def test_layer_norm_has_one_form(b, spelling):
    y = spelling(b, b.input("x", (1, 5, 8)))
    result = optimized(b.finish(b.fully_connected(y, 3), b.fully_connected(y, 4)))
    norm = ["MEAN", "SUB", "MUL", "MEAN", "ADD", "RSQRT", "MUL"]
    assert kinds(result) == [*norm, "FULLY_CONNECTED", "FULLY_CONNECTED"]


@pytest.mark.parametrize("shift_axis", [1, 2])
def test_softmax_is_recognised_along_any_axis(b, shift_axis):
    x = b.input("x", (1, 4, 4, 5))
    largest = b.op("REDUCE_MAX", [x, b.ints([shift_axis])], keep_dims=True)
    powers = b.op("EXP", [b.apply("SUB", x, largest)])
    found = kinds(optimized(b.finish(b.op("DIV", [powers, b.op("SUM", [powers, b.ints([1])])]))))
    assert found[-3:] == ["TRANSPOSE", "SOFTMAX", "TRANSPOSE"]
    assert ("SUB" in found) == (shift_axis != 1)


@pytest.mark.parametrize(
    ("size", "stride", "pads", "folds"),
    [(8, 1, (1, 1), True), (8, 2, (0, 1), True), (7, 2, (1, 1), True), (8, 2, (1, 1), False)],
)
def test_padding_folds_where_same_has_the_same_windows(b, size, stride, pads, folds):
    padded = b.op("PAD", [b.input("x", (1, size, size, 2)), b.ints([(0, 0), pads, pads, (0, 0)])])
    assert ("PAD" not in kinds(optimized(b.finish(b.conv(padded, 3, 3, stride))))) == folds


@pytest.mark.parametrize("rectified", [False, True])
def test_max_pool_needs_no_lowest_float(rectified):
    for stride, before, after in itertools.product((1, 2), range(3), range(3)):
        b = FloatBuilder()
        x = b.apply("SUB", b.input("x", (1, 8, 7, 2)), 1)
        x = b.op("RELU", [x]) if rectified else x
        pads = b.ints([(0, 0), (before, after), (after, before), (0, 0)])
        window = {"filter_height": 3, "filter_width": 3, "stride_h": stride, "stride_w": stride}
        y = b.op("MAX_POOL_2D", [b.apply("PADV2", x, pads, LOWEST)], **window)
        assert "PADV2" not in kinds(optimized(b.finish(y)))


def test_space_to_batch_becomes_dilation(b):
    blocks = b.ints([2, 3])
    y = b.op("SPACE_TO_BATCH_ND", [b.input("x", (1, 7, 8, 2)), blocks, b.ints([(2, 3), (3, 4)])])
    y = b.op("BATCH_TO_SPACE_ND", [b.depthwise(y), blocks, b.ints([(0, 1), (0, 1)])])
    (op,) = optimized(b.finish(b.apply("ADD", y, b.random(2)))).ops
    assert (op.options["dilation_w_factor"], op.options["padding"]) == (3, "SAME")


def test_half_precision_weights_are_widened(b):
    weights = b.op("DEQUANTIZE", [b.constant(b.rng.normal(size=(4, 3)), np.float16)])
    y = b.op("FULLY_CONNECTED", [b.input("x", (2, 3)), weights, ABSENT])
    assert kinds(optimized(b.finish(y))) == ["FULLY_CONNECTED"]


def test_constants_fold_through_any_operator(b):
    table = b.op("SOFTMAX", [b.op("TILE", [b.random(1, 3), b.ints([2, 1])])])
    result = optimized(b.finish(b.apply("ADD", b.input("x", (2, 3)), table), table))
    assert sorted(kinds(result)) == ["ADD", "RESHAPE"]


def test_equal_operators_merge_and_different_ones_do_not(b):
    x = b.input("x", (2, 3))
    parts = [b.op("TANH", [b.apply("MUL", x, factor)]) for factor in (2, 2, 3)]
    assert counts(optimized(b.finish(b.concatenation(parts, 0))))["TANH"] == 2


def attention(b, x, mask=None):
    def heads(order):
        return b.transpose(b.reshape(b.fully_connected(x, 12), (2, 5, 3, 4)), order)

    keys = b.transpose(heads((0, 2, 1, 3)), (0, 1, 3, 2))
    scores = b.apply("DIV", b.op("BATCH_MATMUL", [heads((0, 2, 1, 3)), keys]), 2)
    weights = b.op("SOFTMAX", [mask(scores) if mask else scores])
    y = b.op("BATCH_MATMUL", [weights, heads((0, 2, 1, 3))])
    return b.fully_connected(b.reshape(b.transpose(y, (0, 2, 1, 3)), (2, 5, 12)), 12)


def test_attention_needs_three_transposes_and_no_scaling(b):
    found = counts(optimized(b.finish(attention(b, b.input("x", (2, 5, 12))))))
    assert (found["TRANSPOSE"], found["MUL"], found["FULLY_CONNECTED"]) == (3, 0, 3)
