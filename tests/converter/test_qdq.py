"""Quantized ONNX models, made by ONNX Runtime's quantizer or by hand, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from onnxruntime import quantization

import neutronkit
from neutronkit.converter.qdq import layers
from neutronkit.tflite import Session, read_model
from support.board_reference import run_in_tflite_219
from support.flow_b import float_ops, model_of, small_cnn, sqnr
from support.onnx_models import run_onnx

INT8, UINT8 = quantization.QuantType.QInt8, quantization.QuantType.QUInt8
RNG = np.random.default_rng(0)


def agreement(proto, converted, sample, kernels="reference"):
    actual = Session(converted, kernels).run(list(sample.values()))
    return min(map(sqnr, run_onnx(proto, sample), actual))


class Reader:
    def __init__(self, samples):
        self.feeds = iter([{"x": sample} for sample in samples])

    def get_next(self):
        return next(self.feeds, None)


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
@pytest.mark.parametrize(
    ("activations", "weights", "per_channel"),
    [(INT8, INT8, True), (INT8, INT8, False), (UINT8, INT8, True), (UINT8, UINT8, False)],
)
def test_onnx_runtimes_models_become_integer_models(
    form, activations, weights, per_channel, tmp_path
):
    samples = np.random.default_rng(1).normal(size=(8, 1, 3, 12, 12)).astype(np.float32)
    quantization.quantize_static(
        small_cnn(),
        tmp_path / "q.onnx",
        Reader(samples),
        quantization.QuantFormat[form],
        per_channel=per_channel,
        activation_type=activations,
        weight_type=weights,
    )
    result = neutronkit.convert(tmp_path / "q.onnx")
    assert result.verified_against
    assert float_ops(result.model) == []
    for kernels in ("reference", "xnnpack"):
        assert (
            agreement(onnx.load(tmp_path / "q.onnx"), result.model, {"x": samples[0]}, kernels) > 28
        )


def pair(name, source, scale, zero="i8"):
    return f"""
        {name}_s = Constant <value = float {{{scale}}}> ()
        {name}_q = QuantizeLinear({source}, {name}_s, {zero})
        {name} = DequantizeLinear({name}_q, {name}_s, {zero})"""


CONSTANTS = {
    "i8": np.int8(0),
    "u8": np.uint8(0),
    "mid": np.uint8(120),
    "w": RNG.integers(-127, 128, (4, 3, 3, 3), np.int8),
    "w_s": np.float32([0.001, 0.002, 0.003, 0.004]),
    "w_z": np.zeros(4, np.int8),
    "w_uneven": np.int8([3, -7, 0, 20]),
    "w_float": RNG.normal(0, 0.2, (4, 3, 3, 3)).astype(np.float32),
    "four": np.float32([0.5, -1.5, 2, 1]),
    "uneven": np.float32([1e-9, -0.01, 30]),
    "small": np.float32([1, 1e-3, 0.1]),
    "positive": np.float32([0.5, 1.5, 2, 1]),
}
X = {"x": RNG.normal(size=(1, 3, 8, 8)).astype(np.float32)}
WEIGHTS = "k = DequantizeLinear <axis = 0> (w, w_s, w_z)"


def converted(body, sample=X, **options):
    proto = model_of(body, sample, CONSTANTS)
    result = neutronkit.convert(proto.SerializeToString(), **options)
    assert agreement(proto, result.model, sample) > 28
    return result


def test_the_boards_tflite_runs_them(tf219):
    layer = f"{pair('a', 'x', 0.03, 'mid')} {WEIGHTS} c = Conv(a, k) {pair('b', 'c', 0.05)}"
    bodies = ["m = Softmax(b)", "m = BatchNormalization(b, four, four, four, positive)"]
    models = [converted(f"{layer} {body} {pair('y', 'm', 0.004, 'u8')}").model for body in bodies]
    results = run_in_tflite_219(tf219, [(model, [[X["x"]]]) for model in models])
    for model, ((on_board,),) in zip(models, results, strict=True):
        np.testing.assert_allclose(on_board, Session(model).run([X["x"]])[0], atol=0.005)


def test_trained_scales_are_kept():
    body = f"{pair('a', 'x', 0.03, 'mid')} {WEIGHTS} c = Conv(a, k, four) r = Relu(c)"
    graph = read_model(converted(body + pair("y", "r", 0.02, "u8")).model).main
    (conv,) = (op for op in graph.ops if op.kind == "CONV_2D")
    x, weights, _ = conv.inputs
    assert (x.dtype, x.quant.scale, x.quant.zero_point) == (np.int8, np.float32(0.03), -8)
    assert (conv.output.quant.scale, conv.output.quant.zero_point) == (np.float32(0.02), -128)
    assert weights.quant.scales == tuple(CONSTANTS["w_s"])
    np.testing.assert_array_equal(weights.value, CONSTANTS["w"].transpose(0, 2, 3, 1))


@pytest.mark.parametrize(
    "middle",
    [
        f"{WEIGHTS} c = Conv(a, k) m = BatchNormalization(c, four, four, four, positive)",
        "k = DequantizeLinear <axis = 0> (w, w_s, w_uneven) m = Conv(a, k)",
        f"{WEIGHTS} m = Conv <pads = [1, 1, 1, 1], strides = [2, 2]> (a, k)",
        "m = MaxPool <kernel_shape = [3, 3], pads = [1, 1, 1, 1], strides = [2, 2]> (a)",
        "m = AveragePool <kernel_shape = [3, 3], pads = [1, 1, 1, 1], strides = [2, 2]> (a)",
        "m = AveragePool <kernel_shape = [3, 3], pads = [1, 1, 1, 1], count_include_pad = 1> (a)",
        "m = BatchNormalization(a, uneven, uneven, uneven, small)",
        "m = HardSigmoid(a)",
        "m = HardSwish(a)",
        "m = Tanh(a)",
        "m = Softmax <axis = 1> (a)",
        "m = MatMul(a, a)",
        "m = Neg(a)",
        f"{pair('b', 'x', 0.05)} m = Concat <axis = 1> (a, b)",
    ],
)
def test_a_node_between_pairs_runs_on_integers(middle):
    scale = 0.1 if "MatMul" in middle or "Conv" in middle else 0.01
    assert (
        float_ops(converted(pair("a", "x", 0.03) + f" {middle}" + pair("y", "m", scale)).model)
        == []
    )


@pytest.mark.parametrize(
    ("body", "island"),
    [
        ("m = Conv(a, w_float)" + pair("y", "m", 0.05), ["CONV_2D"]),
        (f"{WEIGHTS} y = Conv(a, k)", ["CONV_2D"]),
        ("m = Sin(a)" + pair("y", "m", 0.01), ["SIN"]),
        ("m = Sigmoid(a)" + pair("y", "m", 0.0005, "u8"), ["LOGISTIC"]),
        ("y = Add(a, x)", ["ADD"]),
    ],
)
def test_float_islands_stay_float(body, island):
    result = converted(f"{pair('a', 'x', 0.03)} {body}", keep_io_format=True)
    assert [kind for kind in float_ops(result.model) if kind != "TRANSPOSE"] == island
    assert any("stay float" in note for note in result.notes)


def test_a_filter_that_is_computed_at_run_time_becomes_symmetric():
    sample = {"x": RNG.random((1, 4, 8, 8), np.float32), "f": RNG.random((4, 1, 3, 3), np.float32)}
    body = (
        pair("a", "x", 0.004, "u8") + pair("k", "f", 0.004, "u8") + " m = Conv <group = 4> (a, k)"
    )
    result = converted(body + pair("y", "m", 0.02, "u8"), sample)
    assert float_ops(result.model) == []
    assert any("computed at run time" in note for note in result.notes)


def test_integer_inputs_and_outputs_keep_their_type():
    body = f"""s = Constant <value = float {{0.02}}> () a = DequantizeLinear(x, s, mid)
        {WEIGHTS} m = Conv(a, k) y = QuantizeLinear(m, s, mid)"""
    result = converted(body, {"x": RNG.integers(0, 256, (1, 3, 8, 8), np.uint8)})
    assert [port.type for port in (*result.inputs, *result.outputs)] == ["uint8", "uint8"]
    assert float_ops(result.model) == []


@pytest.mark.parametrize(
    ("between", "added"),
    [("Cast <to = 2> (q)", set()), ("Clip(q, mid)", set()), ("Clip(q, , mid)", {"MINIMUM"})],
)
def test_what_exporters_put_inside_a_pair(between, added):
    body = f"""{pair("a", "x", 0.03)} {WEIGHTS} c = Conv(a, k)
        s = Constant <value = float {{0.02}}> ()
        q = QuantizeLinear(c, s, mid) n = {between} y = DequantizeLinear(n, s, mid)"""
    assert (
        set(converted(body).operators) == {"QUANTIZE", "TRANSPOSE", "CONV_2D", "DEQUANTIZE"} | added
    )


def test_stored_numbers_can_be_used_as_numbers():
    body = """s = Constant <value = float {0.02}> () q = QuantizeLinear(x, s, mid)
        p = Constant <value = int64[8] {0, 0, 1, 1, 0, 0, 1, 1}> () padded = Pad(q, p)
        y = Cast <to = 1> (padded)"""
    converted(body)


def test_without_qdq_awareness_the_pairs_stay():
    body = pair("a", "x", 0.03) + f" {WEIGHTS} m = Conv(a, k)" + pair("y", "m", 0.05)
    assert "CONV_2D" in float_ops(converted(body, qdq_aware=False).model)


def test_a_wrong_integer_layer_is_caught(monkeypatch):
    right = layers.kernel_bias

    def without_bias(*arguments):
        bias = right(*arguments)
        bias.data = np.zeros_like(bias.data)
        return bias

    monkeypatch.setattr(layers, "kernel_bias", without_bias)
    with pytest.raises(neutronkit.CheckFailed, match="first node that differs"):
        converted(pair("a", "x", 0.03) + f" {WEIGHTS} m = Conv(a, k, four)" + pair("y", "m", 0.05))


@pytest.mark.parametrize("form", ["qdq", "qoperator"])
def test_published_models(corpus, form):
    result = neutronkit.convert(corpus / "onnx" / f"micro_kws_{form}.onnx")
    assert (result.verified_against, float_ops(result.model)) == ("ONNX Runtime", [])


@pytest.mark.parametrize("scale", [0.01, 0.6, 1])
@pytest.mark.parametrize("alpha", [0.2, 1 / 6, -0.3])
def test_hard_sigmoid_is_within_a_step_at_any_input_scale(scale, alpha):
    x = np.arange(-128, 128, dtype=np.float32) * np.float32(scale)
    body = f"""
        q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z)
        h = HardSigmoid <alpha = {alpha}> (d)
        r = QuantizeLinear(h, t, u) y = DequantizeLinear(r, t, u)
    """
    parameters = {
        "s": np.float32(scale),
        "z": np.int8(0),
        "t": np.float32(1 / 255),
        "u": np.int8(-128),
    }
    proto = model_of(body, {"x": x}, parameters)
    converted = neutronkit.convert(proto.SerializeToString()).model
    assert float_ops(converted) == []
    errors = Session(converted).run([x])[0] - run_onnx(proto, {"x": x})[0]
    assert np.abs(errors).max() < 1.01 / 255


def test_a_sum_whose_scales_would_abort_litert_stays_float():
    body = """
        q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z)
        p = QuantizeLinear(mask, huge, top) m = DequantizeLinear(p, huge, top)
        a = Add(d, m) r = QuantizeLinear(a, s, z) y = DequantizeLinear(r, s, z)
    """
    sample = {"x": np.float32([1, 2]), "mask": np.float32([0, -3e38])}
    parameters = {
        "s": np.float32(0.5),
        "z": np.int8(0),
        "huge": np.float32(1.3e36),
        "top": np.int8(127),
    }
    converted = neutronkit.convert(model_of(body, sample, parameters).SerializeToString()).model
    assert float_ops(converted) == ["ADD"]
    assert Session(converted).run([*sample.values()])[0].tolist() == [1, -64]
