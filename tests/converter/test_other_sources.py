"""Files that are not quite what they declare."""

import numpy as np
import onnx

import neutronkit
from neutronkit.graph import Quant
from neutronkit.tflite import read_model
from support.float_models import FloatBuilder, fidelity, samples_for


def test_int8_weights_alone_make_no_quantized_model():
    b = FloatBuilder()
    weights = b.constant(b.rng.integers(-127, 128, (6, 16), np.int8), quant=Quant.of(0.01))
    x = b.layer("FULLY_CONNECTED", b.input("x", (1, 16)), weights)
    hybrid = b.model(b.op("MAXIMUM", [x, b.op("MUL", [x, b.constant(np.float32(0.2))])]))
    samples = samples_for(hybrid)
    result = neutronkit.build(hybrid, samples, refine=False)
    assert (result.source_kind, result.forecast.cpu_operators) == ("float TFLite", ())
    assert read_model(result.int8_model).main.computes_quantized()
    assert fidelity(hybrid, result.int8_model, samples) > 30
    assert "LEAKY_RELU" in read_model(result.int8_model).main.type_counts()


def test_the_batch_normalization_of_mxnet_is_verified():
    model = onnx.parser.parse_model("""
        <ir_version: 4, opset_import: ["": 8]>
        net (float[1, 2, 3, 3] x) => (float[1, 2, 3, 3] y)
        <float[2] scale = {2, 3}, float[2] shift = {1, 0}, float[2] variance = {4, 9}>
        { y = BatchNormalization <spatial = 0> (x, scale, shift, shift, variance) }
    """)
    assert neutronkit.convert(model.SerializeToString()).verified_against.startswith("ONNX Runtime")
