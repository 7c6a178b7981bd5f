"""MediaPipe's own operators. XNNPACK, which knows the transposed convolution, is the reference."""

import struct

import numpy as np
import pytest

import neutronkit
from neutronkit.graph import Builder, Op, Tensor
from neutronkit.tflite import Session, read_model, write_model

SAME, VALID = 1, 2


def custom_model(code, size, options):
    rng, b = np.random.default_rng(0), Builder()
    x = b.input("x", (1, 4, 6, 3))
    weights, bias = (b.constant(rng.normal(size=s).astype("f4")) for s in ((5, 3, 4, 3), (5,)))
    y = Tensor("y", (1, *size, 5), x.dtype)
    packed = struct.pack("<3i", *options)
    b.append(Op("CUSTOM", [x, weights, bias], [y], custom_code=code, custom_options=packed))
    b.graph.outputs = [y]
    return write_model(b.graph)


SAMPLES = np.random.default_rng(1).uniform(-1, 1, (32, 4, 6, 3)).astype("f4")


@pytest.mark.parametrize(
    ("size", "options"),
    [((8, 12), (SAME, 2, 2)), ((8, 18), (SAME, 3, 2)), ((9, 19), (VALID, 3, 2))],
)
def test_the_transposed_convolution_becomes_the_builtin_one(size, options):
    model = custom_model("Convolution2DTransposeBias", size, options)
    (expected,) = Session(model, "xnnpack").run([SAMPLES[:1]])
    (found,) = Session(neutronkit.optimize(model).model, "reference").run([SAMPLES[:1]])
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("command", ["build", "quantize"])
def test_it_is_quantized(command):
    model = custom_model("Convolution2DTransposeBias", (8, 12), (SAME, 2, 2))
    result = getattr(neutronkit, command)(model, dataset=SAMPLES)
    graph = read_model(result.int8_model if command == "build" else result.model).main
    assert [(op.kind, op.output.dtype) for op in graph.ops] == [("TRANSPOSE_CONV", np.int8)]


def test_an_operator_without_a_kernel_is_refused_by_name():
    with pytest.raises(neutronkit.NeutronKitError, match="custom operator MaxUnpooling2D"):
        neutronkit.build(custom_model("MaxUnpooling2D", (8, 12), (SAME, 2, 2)), SAMPLES)
