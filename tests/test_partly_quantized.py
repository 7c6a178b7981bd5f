"""`build` takes quantized ONNX files that lack some scales, and keeps those that they have."""

import numpy as np
import onnx
import pytest
from onnxruntime import quantization

import neutronkit
from neutronkit.graph import Builder, Quant
from neutronkit.tflite import Session, read_model, write_model
from support.flow_b import float_ops, model_of, random_constants, small_cnn, sqnr
from support.onnx_models import OnnxBuilder, run_onnx

RNG = np.random.default_rng(0)
IMAGES = RNG.normal(size=(24, 1, 3, 12, 12)).astype(np.float32)
ROWS = RNG.normal(size=(24, 1, 16)).astype(np.float32)


def built(proto, samples, least_db=25, **options):
    """The INT8 graph, which must be all on the NPU and close to ONNX Runtime on a sample."""
    result = neutronkit.build(proto.SerializeToString(), samples, mixed_precision=False, **options)
    assert result.compilation.offload_percent == 100
    graph = read_model(result.int8_model).main
    (x,), (y,) = graph.inputs, graph.outputs
    sample = samples[0] if samples[0].shape == x.shape else np.moveaxis(samples[0], 1, -1).copy()
    stored = x.quant.quantize(sample, x.dtype) if sample.dtype.kind == "f" else sample
    actual = y.quant.dequantize(Session(result.int8_model).run([stored])[0])
    assert sqnr(run_onnx(proto, {"x": samples[0]})[0], actual) > least_db
    return graph


def test_trained_scales_of_weights_and_activations_are_kept():
    scales = np.linspace(0.004, 0.005, 8, dtype=np.float32)
    stored = RNG.integers(-90, 90, (8, 16), np.int8)  # so min and max would give other scales
    constants = random_constants(last=(4, 8)) | {
        "stored": stored,
        "scales": scales,
        "s": np.float32(0.03),
        "z": np.uint8(10),
    }
    body = """
        w = DequantizeLinear <axis = 0> (stored, scales) h = Gemm <transB = 1> (x, w) r = Relu(h)
        q = QuantizeLinear(r, s, z) d = DequantizeLinear(q, s, z) y = Gemm <transB = 1> (d, last)
    """
    first, last = built(model_of(body, {"x": ROWS[0]}, constants), ROWS).ops
    assert first.inputs[1].quant.scales == tuple(scales.tolist())
    assert np.array_equal(first.inputs[1].value, stored)
    assert first.output is last.inputs[0]
    assert first.output.quant == Quant.of(0.03, 10 - 128)


def test_weights_with_a_zero_point_are_rounded_again_with_a_note():
    constants = {
        "stored": RNG.integers(0, 256, (16, 4), np.uint8),
        "s": np.float32(0.01),
        "z": np.uint8(90),
    }
    proto = model_of(
        "w = DequantizeLinear(stored, s, z) y = MatMul(x, w)", {"x": ROWS[0]}, constants
    )
    rows = np.random.default_rng(0).normal(size=(200, 1, 16)).astype(np.float32)
    result = neutronkit.build(proto.SerializeToString(), rows, refine=False)
    assert "the weights of 'y' have a zero point" in " ".join(result.notes)
    assert (result.compilation.offload_percent, result.evaluation.sqnr_db > 25) == (100, True)


def test_without_samples_the_note_says_what_is_missing():
    constants = {"stored": np.ones((16, 4), np.int8), "s": np.float32(0.1)}
    proto = model_of("w = DequantizeLinear(stored, s) y = MatMul(x, w)", {"x": ROWS[0]}, constants)
    assert "--dataset" in " ".join(neutronkit.build(proto.SerializeToString()).notes)


@pytest.mark.parametrize(
    ("weight_type", "per_channel"),
    [(quantization.QuantType.QUInt8, False), (quantization.QuantType.QInt8, True)],
)
def test_dynamic_quantization_is_calibrated(tmp_path, weight_type, per_channel):
    kinds = ["MatMul", "Gemm"] + ["Conv"] * (not per_channel)  # its ConvInteger takes one scale
    quantization.quantize_dynamic(
        small_cnn(), tmp_path / "m.onnx", kinds, per_channel, weight_type=weight_type
    )
    proto = onnx.load(tmp_path / "m.onnx")
    assert "DynamicQuantizeLinear" in [node.op_type for node in proto.graph.node]
    assert len(built(proto, IMAGES, refine=False).ops) < 20


def test_a_dynamically_quantized_lstm(tmp_path):
    m = OnnxBuilder()
    y = m.LSTM(m.input((3, 1, 4)), m.random(1, 20, 4) / 2, m.random(1, 20, 5) / 2, hidden_size=5)
    model = onnx.shape_inference.infer_shapes(m.model(y))
    quantization.quantize_dynamic(model, tmp_path / "m.onnx")
    assert "DynamicQuantizeLSTM" in [
        node.op_type for node in onnx.load(tmp_path / "m.onnx").graph.node
    ]
    x = m.random(3, 1, 4)
    (actual,) = Session(neutronkit.convert(tmp_path / "m.onnx").model).run([x])
    assert sqnr(run_onnx(tmp_path / "m.onnx", {"x": x})[0], actual) > 30


def test_sixteen_bits_with_zero_points_keep_their_ranges():
    constants = {
        "stored": RNG.integers(-127, 127, (16, 8), np.int8),
        "w": np.float32(0.004),
        "s": np.float32(8 / 65535),
        "z": np.uint16(30000),
        "t": np.float32(2.5 / 65535),  # from -0.5 to 2, which clamps many of the results
        "u": np.uint16(13107),
    }
    body = """
        q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z) m = DequantizeLinear(stored, w)
        p = MatMul(d, m) r = QuantizeLinear(p, t, u) e = DequantizeLinear(r, t, u)
        h = HardSwish(e) v = QuantizeLinear(h, t, u) y = DequantizeLinear(v, t, u)
    """
    graph = built(model_of(body, {"x": ROWS[0]}, constants, opset=21), ROWS, least_db=70)
    assert graph.inputs[0].dtype == np.int16


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int16, bool])
def test_an_integer_input_is_cast_on_the_npu(dtype):
    samples = RNG.integers(0, 2 if dtype is bool else 120, (24, 1, 16)).astype(dtype)
    constants = random_constants(w=(16, 8)) | {"most": np.float32(120)}
    proto = model_of(
        "f = Cast <to = 1> (x) d = Div(f, most) y = MatMul(d, w)", {"x": samples[0]}, constants
    )
    assert built(proto, samples, refine=False).inputs[0].dtype == dtype


@pytest.mark.parametrize(
    "length",
    [
        "c = Clip(n, tiny) s = Shape(h) l = Expand(c, s)",
        "l = Add(n, tiny)",
        "c = Clip(n, tiny) k = ReduceL2 <axes = [1]> (x) m = Mul(c, k) l = Clip(m, tiny)",
    ],
)
def test_normalizing_a_vector_needs_no_division(length):
    constants = random_constants(w=(16, 32)) | {"tiny": np.float32(1e-12)}
    body = f"h = MatMul(x, w) n = ReduceL2 <axes = [1]> (h) {length} y = Div(h, l)"
    proto = model_of(body, {"x": ROWS[0]}, constants)
    built(proto, ROWS, refine=False)
    zeros = Session(neutronkit.convert(proto.SerializeToString()).model).run([0 * ROWS[0]])
    assert not zeros[0].any()


def test_per_channel_matrices_in_onnx_keep_their_scales():
    scales, x = np.geomspace(1e-4, 1e-2, 5, dtype=np.float32), RNG.normal(size=(2, 3, 8))
    constants = {"stored": RNG.integers(-127, 127, (2, 8, 5), np.int8), "scales": scales}
    constants |= {"s": np.float32(0.03), "z": np.int8(0)}
    body = """
        q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z)
        w = DequantizeLinear <axis = 2> (stored, scales) p = MatMul(d, w)
        r = QuantizeLinear(p, s, z) y = DequantizeLinear(r, s, z)
    """
    converted = neutronkit.convert(
        model_of(body, {"x": np.float32(x)}, constants).SerializeToString()
    )
    layers = [op for op in read_model(converted.model).main.ops if op.kind == "FULLY_CONNECTED"]
    assert [op.inputs[1].quant.scales for op in layers] == [tuple(scales.tolist())] * 2
    assert float_ops(converted.model) == []


@pytest.mark.parametrize(("shape", "adj_y"), [((8, 5), False), ((2, 5, 8), True)])
def test_per_channel_matrices_in_tflite_reach_the_npu(shape, adj_y):
    b = Builder()
    x = b.input("x", (2, 3, 8), np.int8)
    quant = Quant.of(np.geomspace(1e-3, 1e-2, 5), 0, len(shape) - 1 - adj_y)
    weights = b.constant(RNG.integers(-127, 127, shape, np.int8), quant=quant)
    x.quant = Quant.of(0.02, 3)
    y = b.op("BATCH_MATMUL", [x, weights], quant=Quant.of(0.1), adj_y=adj_y)
    model = write_model(b.finish(y))
    compiled = neutronkit.compile(model, target="imx95", run_after_generate=True)
    assert (compiled.offload_percent, "FULLY_CONNECTED" in compiled.warnings[0]) == (100, True)
    sample, real = RNG.integers(-128, 128, x.shape, np.int8), quant.dequantize(weights.value)
    expected = x.quant.dequantize(sample) @ (real.swapaxes(-1, -2) if adj_y else real)
    (actual,) = Session(neutronkit.optimize(model).model).run([sample])
    assert np.abs(actual * 0.1 - expected).max() <= 0.0501
