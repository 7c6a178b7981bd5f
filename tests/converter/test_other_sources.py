"""Files that look like one kind of model, and are another."""

import numpy as np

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
