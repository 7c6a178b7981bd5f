"""A model that takes a camera's bytes gives what it gave for the preprocessed picture."""

from dataclasses import replace

import numpy as np
import pytest

import neutronkit
from neutronkit import NeutronKitError, Preprocessing, tasks
from neutronkit.frontends.base import Input
from neutronkit.tflite import Session, write_model
from support import heads
from support.onnx_models import OnnxBuilder

IMAGENET = Preprocessing(mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))
PHOTOS = heads.photos(4, size=(12, 10))
# The preprocessing, the first layer's padding, and the layers that a float model gains.
CASES = [
    (Preprocessing(), 1, 0),
    (Preprocessing(color="bgr"), 2, 0),
    (Preprocessing(color="grey"), 1, 0),
    (replace(IMAGENET, color="bgr"), 0, 0),
    (IMAGENET, 1, 1),
    (Preprocessing(mean=127.5, std=127.5, color="bgr"), 2, 1),
]


def network(how, pad, channels_first=False):
    m = OnnxBuilder()
    x = m.Relu(m.conv(m.input((1, 3, 10, 12)), 6, 3, pads=[pad] * 4))
    model = heads.converted(m.model(m.conv(x, 4)), keep_io_format=channels_first)
    task = replace(tasks.recognise(model), preprocessing=how)
    ports = [Input("x", task.image_shape, np.dtype(np.float32))]
    return model, task, np.concatenate([task.image.prepare(photo, ports)[0] for photo in PHOTOS])


def layers(model):
    return model.main.type_counts()["CONV_2D"]


@pytest.mark.parametrize("channels_first", [False, True])
@pytest.mark.parametrize(("how", "pad", "added"), CASES)
def test_float(how, pad, added, channels_first):
    model, task, inputs = network(how, pad, channels_first)
    changed, new_task = tasks.take_camera_bytes(model, task)
    assert layers(changed) == layers(model) + added
    assert str(new_task.image) == "RGB, p, resized to 12x10" and new_task.folded == how
    (found,) = Session(write_model(changed)).run([PHOTOS[:1].astype(np.float32)])
    (expected,) = Session(write_model(model)).run([inputs[:1]])
    # A grey picture was rounded to 8 bits, and no longer is.
    np.testing.assert_allclose(found, expected, atol=1e-2 if how.color == "grey" else 1e-4)


@pytest.mark.parametrize("input_type", ["int8", "uint8", "float32"])
@pytest.mark.parametrize(("how", "pad", "_"), CASES)
def test_quantized(how, pad, _, input_type):
    model, task, inputs = network(how, pad)
    model = heads.quantized(model, inputs, input_type=input_type)
    changed, _ = tasks.take_camera_bytes(model, task)
    (port,) = changed.main.inputs
    assert (port.dtype, port.quant.scale, port.quant.zero_point) == (np.uint8, 1, 0)
    (expected,), _ = heads.stored_outputs(model, inputs[:1])
    (found,) = Session(write_model(changed), "builtin").run([PHOTOS[:1]])
    is_exact = how.std == 255 and how.color != "grey"
    assert (layers(changed) == layers(model)) == is_exact
    assert np.abs(found.astype(int) - expected).max() <= (0 if is_exact else 2)


def test_the_added_layer_reaches_the_npu():
    model, task, inputs = network(IMAGENET, 1)
    changed, _ = tasks.take_camera_bytes(heads.quantized(model, inputs), task)
    assert neutronkit.compile(write_model(changed)).offload_percent == 100


def test_a_model_without_a_picture_is_refused():
    m = OnnxBuilder()
    model = heads.converted(m.model(m.MatMul(m.input((1, 8)), m.random(8, 3))))
    with pytest.raises(NeutronKitError, match="takes a picture"):
        tasks.take_camera_bytes(model, tasks.recognise(model))
