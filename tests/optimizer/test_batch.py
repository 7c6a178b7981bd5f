"""A fixed batch becomes a batch of one."""

import numpy as np
import onnxruntime
import pytest

import neutronkit
from neutronkit.optimizer.batch import with_batch_of_one
from neutronkit.tflite import Session, read_model, write_model
from support.onnx_models import OnnxBuilder


def detector(m, x):
    x = m.ConvTranspose(m.conv(x, 4, 3), m.random(4, 6, 2, 2), strides=[2, 2])
    rows = m.Reshape(x, [2, 2, 3, -1])
    boxes = m.Slice(m.Reshape(m.Softmax(rows, axis=2), [2, 6, -1]), [0], [2], [1])
    return m.Add(boxes, np.repeat(m.random(1, 2, 64), 2, axis=0))


def attention(m, x):
    """As nn.MultiheadAttention is exported: the batch shares an inner axis with the heads."""
    token = np.repeat(m.random(1, 1, 36), 2, axis=0)
    tokens = m.Transpose(m.Concat(token, m.Reshape(x, [2, 2, 36]), axis=1), perm=[1, 0, 2])
    heads = m.Transpose(m.Reshape(tokens, [3, 4, 18]), perm=[1, 0, 2])
    mixed = m.MatMul(m.Softmax(m.MatMul(heads, m.Transpose(heads, perm=[0, 2, 1]))), heads)
    rows = m.MatMul(m.Reshape(m.Transpose(mixed, perm=[1, 0, 2]), [6, 36]), m.random(36, 5))
    return m.Gather(m.Reshape(rows, [3, 2, 5]), np.int64(0))


def source_of(network):
    m = OnnxBuilder()
    return m.model(network(m, m.input((2, 2, 6, 6)))).SerializeToString()


@pytest.mark.parametrize("network", [detector, attention])
def test_each_sample_gets_what_it_got_in_the_batch(network):
    source, x = source_of(network), np.random.default_rng(0).random((2, 2, 6, 6), np.float32)
    single, notes = with_batch_of_one(read_model(neutronkit.convert(source).model))
    (expected,) = onnxruntime.InferenceSession(source).run(None, {"x": x})
    session = Session(write_model(single))
    actual = np.concatenate([session.run([row[None]])[0] for row in x])
    np.testing.assert_allclose(actual, expected, atol=1e-4, strict=True)
    assert notes
    assert neutronkit.evaluate(source, write_model(single), x, layers=False).sqnr_db > 80


@pytest.mark.parametrize(
    "network",
    [
        lambda m, x: m.Sub(x, m.ReduceMean(x, axes=[0])),
        lambda m, x: m.Softmax(x, axis=0),
        lambda m, x: m.Mul(x, m.random(2, 1, 1, 1)),
    ],
)
def test_a_first_axis_whose_rows_differ_in_meaning_stays(network):
    model = read_model(neutronkit.convert(source_of(network)).model)
    assert with_batch_of_one(model) == (model, [])
