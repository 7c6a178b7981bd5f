"""Flow B, from a float ONNX model to a compiled one."""

import numpy as np
import onnx
import pytest

import neutronkit
from neutronkit.api.onnx2quant import onnx2quant
from neutronkit.tflite import Session
from support.flow_b import float_ops, model_of, random_constants, small_cnn, sqnr
from support.onnx_graphs import random_layout_graph
from support.onnx_models import run_onnx

RNG = np.random.default_rng(0)
CONSTANTS = random_constants(
    w=(8, 8, 1, 1), up=(8, 4, 2, 2), dense=(6, 6), six=(6,), eight=(8,), slopes=(8, 1, 1)
) | {
    "half": np.float32(0.5),
    "one": np.float32(1),
    "zero": np.float32(0),
    "three": np.float32(3),
    "top": np.float32(6),
    "root2": np.float32(2**0.5),
    "ones": np.ones(8, np.float32),
    "gamma": np.linspace(0.5, 1.5, 6, dtype=np.float32),
    "mask": np.float32([0, 0, -np.inf, 0, np.finfo(np.float32).min, 0]),
    "scales": np.float32([1, 1, 2, 2]),
}


def through_flow_b(proto, samples):
    quantized = onnx2quant(proto.SerializeToString(), samples).model
    onnx.checker.check_model(onnx.ModelProto.FromString(quantized), full_check=True)
    result = neutronkit.convert(quantized)
    sample = {name: array[0] for name, array in samples.items()}
    (actual,), (expected,) = Session(result.model).run([*sample.values()]), run_onnx(proto, sample)
    assert float_ops(result.model) == []
    assert sqnr(expected, actual) > 22
    return result


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ("a = Add(c, three) r = Clip(a, zero, top) m = Mul(c, r) y = Div(m, top)", "HARD_SWISH"),
        ("g = HardSigmoid <alpha = 0.16666667> (c) y = Mul(c, g)", "HARD_SWISH"),
        ("d = Div(c, root2) e = Erf(d) a = Add(e, one) m = Mul(c, a) y = Mul(m, half)", "GELU"),
        ("g = HardSigmoid(c) y = Mul(x, g)", "MUL"),
        ("y = LayerNormalization <axis = 1> (c, gamma, six)", "RSQRT"),
        ("r = Relu(c) y = BatchNormalization(r, ones, eight, eight, ones)", "DEPTHWISE_CONV_2D"),
        ("m = MatMul(c, dense) y = Add(six, m)", "FULLY_CONNECTED"),
        ("t = Transpose <perm = [0, 1, 3, 2]> (c) m = MatMul(c, t) y = Softmax(m)", "SOFTMAX"),
        ("y = ConvTranspose <strides = [2, 2]> (c, up)", "TRANSPOSE_CONV"),
        ("y = ConvTranspose <strides = [2, 2], group = 2> (c, up, eight)", "CONV_2D"),
        ("y = PRelu(c, slopes)", "PRELU"),
        ('y = Resize <mode = "linear"> (c, , scales)', "RESIZE_BILINEAR"),
        ("t = Tanh(c) y = Concat <axis = 1> (c, t, x)", "CONCATENATION"),
        ("m = Mul(x, half) g = Mul(m, gamma) y = Add(g, c)", "DEPTHWISE_CONV_2D"),
        ("m = Mul(c, gamma) a = Add(m, six) y = Mul(a, half)", "DEPTHWISE_CONV_2D"),
        ("m = Add(c, mask) y = Softmax(m)", "SOFTMAX"),
        ("a, b = Split <axis = 1> (c) y = Sub(a, b)", "SUB"),
    ],
)
def test_the_result_converts_to_int8_only(body, kind):
    samples = RNG.normal(size=(8, 1, 8, 5, 6)).astype(np.float32)
    proto = model_of(f"c = Conv(x, w, eight) {body}", {"x": samples[0]}, CONSTANTS)
    assert kind in through_flow_b(proto, {"x": samples}).operators


@pytest.mark.parametrize("seed", range(15))
def test_random_graphs_convert_as_onnx_runtime_computes_them(seed):
    quantized = onnx2quant(random_layout_graph(seed).SerializeToString(), None).model
    result = neutronkit.convert(quantized)
    assert (result.verified_against, result.warnings) == ("ONNX Runtime", ())
    assert "QUANTIZE" in result.operators


def test_a_run_time_filter_needs_no_second_rounding():
    samples = {
        "x": RNG.random((4, 1, 4, 8, 8), np.float32),
        "f": RNG.random((4, 4, 1, 3, 3), np.float32),
    }
    proto = model_of("y = Conv <group = 4> (x, f)", {k: v[0] for k, v in samples.items()}, {})
    assert not any("quantized again" in note for note in through_flow_b(proto, samples).notes)


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(small_cnn(), "m.onnx")
    (tmp_path / "in").mkdir()
    for index in range(4):
        np.save(f"in/{index}.npy", RNG.normal(size=(1, 3, 12, 12)).astype(np.float32))
    return tmp_path


@pytest.mark.parametrize("flags", [["-c", "x;in"], ["-u", "--no-per-channel", "-l"]])
def test_the_vendors_three_commands(cli, files, flags):
    assert cli("onnx2quant", "m.onnx", *flags).code == 0
    assert cli("onnx2tflite", "--qdq-aware-conversion", "-o", "q.tflite", "m_quant.onnx").code == 0
    compiled = neutronkit.compile("q.tflite", target="imx95", run_after_generate=True)
    assert {op.type for op in compiled.cpu_operators} <= {"QUANTIZE", "DEQUANTIZE"}


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ([], "either -c"),
        (["-c", "in"], "'x;samples/'"),
        (["-c", "image;in"], "no input 'image'. Give -c 'x;FOLDER'"),
        (["-c", "x;nowhere"], "nowhere"),
        (["-c", "x;in", "-m", "x:(1,3,9,9)"], "0.npy"),
    ],
)
def test_bad_usage_leaves_the_output(cli, files, flags, words):
    (files / "m_quant.onnx").write_bytes(b"old")
    done = cli("onnx2quant", "m.onnx", *flags)
    assert (done.code, (files / "m_quant.onnx").read_bytes()) == (2, b"old")
    assert words in done.err


def test_a_quantized_model_is_refused(cli, files):
    cli("onnx2quant", "m.onnx", "-u")
    assert "quantized already" in cli("onnx2quant", "m_quant.onnx", "-u").err


def test_text_direction_stays_within_a_point_of_float(corpus):
    data = np.load(corpus / "data" / "textdir_800.npz")
    images = (data["x"].repeat(3, 3).transpose(0, 3, 1, 2) / 127.5 - 1).astype(
        np.float32, order="C"
    )
    path, shapes = corpus / "onnx" / "ppocr_cls_mobilenetv3.onnx", {"x": (1, 3, 48, 192)}
    quantized = onnx2quant(path, {"x": images[:100]}, input_shapes=shapes).model

    def accuracy(model):
        session = Session(model, "xnnpack")
        return np.mean([session.run([image[None]])[0].argmax() for image in images] == data["y"])

    integer = neutronkit.convert(quantized).model
    assert float_ops(integer) == []
    assert accuracy(integer) >= accuracy(neutronkit.convert(path, input_shapes=shapes).model) - 0.01


@pytest.mark.parametrize("attributes", ["beta = 2.0", "alpha = 0.3, beta = -1.0, transB = 1"])
@pytest.mark.parametrize("addend", ["six", "x"])
def test_the_factors_of_a_gemm_count(attributes, addend):
    samples = RNG.normal(size=(8, 2, 6)).astype(np.float32)
    proto = model_of(f"y = Gemm <{attributes}> (x, dense, {addend})", {"x": samples[0]}, CONSTANTS)
    through_flow_b(proto, {"x": samples})


@pytest.mark.parametrize(
    ("masking", "hidden"),
    [
        ("a = Add(x, mask)", np.finfo(np.float32).min),
        ("c = Add(x, causal) k = Sub(one, mask) p = Mul(k, lowest) a = Add(c, p)", None),
    ],
)
def test_masks_do_not_set_the_scale_of_the_scores(masking, hidden):
    visible = np.arange(6) < RNG.integers(2, 7, (16, 1, 1))
    mask = visible if hidden is None else np.where(visible, 0, hidden)
    samples = {"x": RNG.normal(size=(16, 6, 6)).astype(np.float32), "mask": np.float32(mask)}
    constants = CONSTANTS | {
        "lowest": np.float32(-1e4),
        "causal": np.triu(np.full((6, 6), -np.inf, "f"), 1),
    }
    del constants["mask"]
    proto = model_of(f"{masking} y = Softmax(a)", {k: v[0] for k, v in samples.items()}, constants)
    through_flow_b(proto, samples)


@pytest.mark.parametrize("second", ["y", "x"])
def test_an_output_may_be_repeated_or_be_an_input(second):
    proto = model_of("y = MatMul(x, dense)", {"x": np.zeros((2, 6), np.float32)}, CONSTANTS)
    proto.graph.output.append(onnx.helper.make_tensor_value_info(second, 1, (2, 6)))
    quantized = onnx.load_from_string(onnx2quant(proto.SerializeToString(), None).model)
    onnx.checker.check_model(quantized, full_check=True)
    assert [info.name for info in quantized.graph.output] == ["y", second]
    assert len(neutronkit.convert(quantized.SerializeToString()).outputs) == 2


def test_a_half_precision_model_keeps_its_types():
    samples = RNG.normal(size=(8, 2, 6)).astype(np.float16)
    proto = model_of(
        "y = MatMul(x, dense)", {"x": samples[0]}, {"dense": np.float16(CONSTANTS["dense"])}
    )
    result = onnx2quant(proto.SerializeToString(), {"x": samples})
    (y,) = run_onnx(onnx.load_from_string(result.model), {"x": samples[0]})
    assert (y.dtype, result.sqnr_db > 30) == (np.float16, True)
    assert float_ops(neutronkit.convert(result.model).model) == []


def test_a_poor_result_is_measured_and_traced_to_the_users_node():
    samples = RNG.normal(size=(60, 2, 6)).astype(np.float32)
    body = "wide = Mul(x, gains) s = Slice(wide, i, j, i) y = Tanh(s)"
    constants = {"gains": np.float32([999, 1, 1, 1, 1, 1]), "i": np.int64([1]), "j": np.int64([6])}
    proto = model_of(body, {"x": samples[0]}, constants)
    result = onnx2quant(proto.SerializeToString(), {"x": samples})
    quantized = onnx.load_from_string(result.model)
    expected, actual = ([run_onnx(m, {"x": x})[0] for x in samples] for m in (proto, quantized))
    assert result.sqnr_db == pytest.approx(sqnr(np.array(expected), np.array(actual)), abs=1.5)
    assert "sets in at Mul 'wide'" in result.warnings[-1]


def test_a_model_with_fused_operators():
    samples = RNG.normal(size=(8, 1, 8, 5, 6)).astype(np.float32)
    body = 'y = com.microsoft.FusedConv <activation = "Relu"> (x, w, eight)'
    proto = model_of("y = Conv(x, w, eight)", {"x": samples[0]}, CONSTANTS)
    proto.graph.node[0].CopyFrom(onnx.parser.parse_node(body))
    proto.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    assert through_flow_b(proto, {"x": samples}).operators["CONV_2D"] == 1


def test_a_ranked_list_is_not_judged_by_its_order():
    samples = RNG.normal(size=(60, 400, 6)).astype(np.float32)
    body = """
        rows = MatMul(x, dense) best = ReduceMax <axes = [1], keepdims = 0> (rows)
        scores, places = TopK(best, k) y = Gather(rows, places)
    """
    proto = model_of(body, {"x": samples[0]}, CONSTANTS | {"k": np.int64([200])})
    result = onnx2quant(proto.SerializeToString(), {"x": samples})
    assert (result.sqnr_db > 25, result.warnings) == (True, ())
