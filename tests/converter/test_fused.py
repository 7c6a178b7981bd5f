"""ONNX Runtime's own operators, against ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import pytest

import neutronkit
from neutronkit.converter.lowerings.quantized import WIDENED
from neutronkit.tflite import Session
from support.onnx_models import OnnxBuilder, check_conversion

MS = {"domain": "com.microsoft"}


@pytest.fixture
def m():
    return OnnxBuilder()


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [("Relu", []), ("Clip", [-0.5, 1.5]), ("LeakyRelu", [0.3]), ("HardSigmoid", [0.3, 0.4])],
)
def test_a_convolution_with_its_shortcut_and_activation(m, activation, parameters):
    x = m.input((1, 4, 5, 6))
    attributes = {"activation_params": parameters} if parameters else {}
    weights = m.random(4, 4, 3, 3) / 6
    y = m.FusedConv(
        x, weights, m.random(4), x, activation=activation, pads=[1] * 4, **attributes, **MS
    )
    result = m.check(y, keep_io_format=False)
    assert result.inputs[0].layout == "NHWC"
    assert "TRANSPOSE" not in result.operators


def test_products(m):
    x, w, stacked = m.input((3, 5)), m.random(4, 5), m.input((3, 2, 5))
    m.check(
        m.FusedGemm(
            x, w, m.random(4), transB=1, activation="LeakyRelu", activation_alpha=0.2, **MS
        ),
        m.FusedGemm(x, w.T, activation="Tanh", **MS),
        m.FusedMatMul(x, x, transA=1, alpha=0.5, **MS),
        m.FusedMatMul(stacked, stacked, transBatchA=1, transBatchB=1, transB=1, **MS),
    )


def test_activations(m):
    x, bias = m.input((1, 3, 8)), m.random(8)
    m.check(m.QuickGelu(x, **MS), m.BiasGelu(x, bias, **MS), m.FastGelu(x, bias, **MS))


def test_normalizations(m):
    x, skip, (scale, offset, bias) = m.input((2, 3, 8)), m.input((2, 3, 8)), m.random(3, 8)
    y, _, _, total = m.SkipLayerNormalization(x, skip, scale, offset, bias, outputs=4, **MS)
    rms = m.SkipSimplifiedLayerNormalization(x, skip, scale, epsilon=0.1, **MS)
    m.check(y, total, rms, m.SimplifiedLayerNormalization(x, scale, epsilon=0.1))


def test_group_norm_with_swish_equals_its_parts(m):
    """ONNX Runtime has this operator only for GPUs."""
    x, (scale, offset) = m.input((1, 3, 5, 8)), m.random(2, 8)
    fused = m.GroupNorm(x, scale, offset, groups=2, activation=1, **MS)
    converted = neutronkit.convert(m.model(fused).SerializeToString(), verify=False).model
    sample = m.random(1, 3, 5, 8)
    groups = sample.reshape(15, 2, 4)
    centred = groups - groups.mean((0, 2), keepdims=True)
    y = (centred / np.sqrt(groups.var((0, 2), keepdims=True) + 1e-5)).reshape(sample.shape)
    y = y * scale + offset
    (actual,) = Session(converted).run([sample])
    np.testing.assert_allclose(actual, y / (1 + np.exp(-y)), atol=1e-5)


@pytest.mark.parametrize(
    "mask", [None, [3, 5], [4, 5, 1, 0], [[1, 1, 0, 1, 0], [1] * 5], [np.tri(5), np.tri(5).T]]
)
@pytest.mark.parametrize("causal", [0, 1])
def test_attention(m, mask, causal):
    x = m.input((2, 5, 6))
    feed = {} if mask is None else {"mask": np.int32(mask)}
    given = m.input(feed["mask"].shape, np.int32, "mask") if feed else None
    attributes = {"num_heads": 2, "unidirectional": causal, "qkv_hidden_sizes": [8, 8, 4]}
    y = m.Attention(x, m.random(6, 20) / 2, m.random(20), given, **attributes, **MS)
    # A query that sees no key has scores near -10000, where float32 is coarse.
    check_conversion(m.model(y), feed, tolerance=2e-3)


def test_attention_with_a_past(m):
    x, past, bias = m.input((1, 2, 8)), m.input((2, 1, 2, 3, 4)), m.random(24)
    attributes = {"num_heads": 2, "unidirectional": 1, "outputs": 2}
    m.check(*m.Attention(x, m.random(8, 24) / 3, bias, None, past, **attributes, **MS))


def test_multi_head_attention(m):
    query, key, value = m.input((1, 3, 8)), m.input((1, 5, 8)), m.input((1, 5, 4))
    mask, bias = np.int32([[1, 1, 0, 1, 0]]), m.random(1, 2, 3, 5)
    m.check(m.MultiHeadAttention(query, key, value, m.random(20), mask, bias, num_heads=2, **MS))


@pytest.mark.parametrize("places", [[2], [[4, 0, 1]]])
def test_rotary_embedding(m, places):
    x, (cosines, sines) = m.input((1, 3, 8)), m.random(2, 6, 2)
    m.check(m.RotaryEmbedding(x, places, cosines, sines, interleaved=1, **MS))


def test_embeddings(m):
    feed = {"words": [[7, 0, 3, 3]], "segments": [[0, 0, 1, 1]], "mask": [[1, 1, 1, 0]]}
    words, segments, mask = (m.input((1, 4), np.int32, name) for name in feed)
    tables = (m.random(rows, 8) for rows in (9, 6, 2))
    outputs = m.EmbedLayerNormalization(
        words, segments, *tables, *m.random(2, 8), mask, outputs=2, **MS
    )
    m.check(*outputs, feed={name: np.int32(value) for name, value in feed.items()})


def test_quantized_embeddings(m):
    words = m.input((1, 4), np.int32, "words")
    table, places, scale, offset = (
        m.rng.integers(0, 256, shape, np.uint8) for shape in ((9, 8), (6, 8), 8, 8)
    )
    scales = [np.float32(0.01), np.float32(0.02), None, np.float32(0.01), np.float32(0.03)]
    zeros = [np.uint8(120), np.uint8(128), None, np.uint8(0), np.uint8(99)]
    inputs = (words, None, table, places, None, scale, offset, None, *scales, *zeros)
    y, _ = m.QEmbedLayerNormalization(*inputs, outputs=2, **MS)
    m.check(y, feed={"words": np.int32([[7, 0, 3, 3]])})


@pytest.mark.parametrize("with_zeros", [False, True])
def test_four_bit_weights(m, with_zeros):
    packed = m.rng.integers(0, 256, (5, 3, 8), np.uint8)
    zeros = m.rng.integers(0, 256, (5, 2), np.uint8) if with_zeros else None
    sizes = {"K": 40, "N": 5, "bits": 4, "block_size": 16}
    m.check(m.MatMulNBits(m.input((2, 40)), packed, m.random(5, 3), zeros, **sizes, **MS))


def test_products_with_scales_computed_at_run_time(m):
    x, weights = m.input((2, 3, 8)), m.rng.integers(-60, 60, (8, 24), np.int8)
    scales, zeros, bias = np.abs(m.random(24)) / 99, np.zeros(24, np.int8), m.random(24)
    stored, scale, zero = m.DynamicQuantizeLinear(x, outputs=3)
    m.check(
        m.DynamicQuantizeMatMul(x, weights, scales, zeros, bias, **MS),
        m.MatMulIntegerToFloat(stored, weights, scale, scales, zero, zeros, bias, **MS),
        m.QAttention(stored, weights, bias, scale, scales, None, zero, zeros, num_heads=2, **MS),
    )


def test_what_the_optimizer_really_writes(m, tmp_path):
    c = m.Clip(m.conv(m.input((1, 3, 6, 6)), 4, 3), 0.0, 6.0)
    rows = m.Reshape(m.Mul(c, m.Sigmoid(m.Mul(c, 1.702))), [1, 4, 16])
    scores = m.Div(m.MatMul(rows, m.Transpose(rows, perm=[0, 2, 1])), 4.0)
    y = m.Relu(m.Gemm(m.Flatten(scores), m.random(16, 3), m.random(3)))
    settings = onnxruntime.SessionOptions()
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    settings.optimized_model_filepath = str(tmp_path / "fused.onnx")
    onnxruntime.InferenceSession(m.model(y).SerializeToString(), settings)
    kinds = {node.op_type for node in onnx.load(tmp_path / "fused.onnx").graph.node}
    assert {"FusedConv", "FusedGemm", "FusedMatMul", "QuickGelu"} <= kinds
    check_conversion(tmp_path / "fused.onnx")


def test_weights_of_four_bits_get_a_note():
    m = OnnxBuilder()
    packed, scales = m.rng.integers(0, 256, (3, 1, 8), np.uint8), np.ones(3, np.float32)
    sizes = {"K": 16, "N": 3, "bits": 4, "block_size": 16}
    y = m.MatMulNBits(m.input((1, 16)), packed, scales, domain="com.microsoft", **sizes)
    assert neutronkit.convert(m.model(y).SerializeToString()).notes == (WIDENED,)
