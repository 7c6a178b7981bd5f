"""Keras files, SavedModels and frozen graphs, with real TensorFlow."""

import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import neutronkit
from neutronkit.converter import tensorflow_import
from neutronkit.converter.tensorflow_import import PYTHON_VARIABLE
from neutronkit.graph import Builder, Model
from neutronkit.tflite import Session, read_model, write_model

MAKE_MODELS = """
import keras, numpy as np, tensorflow as tf
from keras import layers

keras.utils.set_random_seed(0)
z, a = keras.Input((8, 8, 3), name="z"), keras.Input((4, 5), name="a")
image = layers.ReLU()(layers.BatchNormalization()(layers.Conv2D(4, 3, dilation_rate=2)(z)))
sequence = layers.LSTM(3)(layers.LayerNormalization()(a))
model = keras.Model(
    [z, a],
    [layers.Dense(3, name="y2")(layers.Flatten()(image)), layers.Dense(3, name="y10")(sequence)],
)
model.save("two.keras")
sample = [np.random.rand(1, 8, 8, 3).astype("f4"), np.random.rand(1, 4, 5).astype("f4")]
np.savez("two.npz", *sample, *model(sample))

tokens = keras.Input((6,), dtype="int32")
x = layers.Embedding(2, 4, mask_zero=True)(tokens)
x = layers.Bidirectional(layers.GRU(3, return_sequences=True))(x)
keras.Model(tokens, layers.SimpleRNN(2)(x)).save("masked.keras")

frame = keras.Input(batch_shape=(1, 1, 3), name="z")
other = keras.Input(batch_shape=(1, 2), name="a")
state = layers.GRU(4, stateful=True)(frame)
results = [layers.Dense(3, name="y")(state), layers.Dense(1, name="b")(other)]
model = keras.Model([frame, other], results)
model.save("stateful.keras")
frames = np.random.rand(5, 1, 1, 3).astype("f4")
np.savez("stateful.npz", frames, [model([x, np.ones((1, 2), "f4")])[0] for x in frames])

module = tf.Module()
module.weights = tf.Variable(tf.reshape(tf.range(6.0), (1, 1, 3, 2)))
spec = tf.TensorSpec((None, None, None, 3), name="image")
function = tf.function(lambda image: {"map": tf.nn.conv2d(image, module.weights, 1, "SAME")})
tf.saved_model.save(module, "saved", signatures=function.get_concrete_function(spec))

v1 = tf.compat.v1
v1.disable_control_flow_v2()
with tf.Graph().as_default() as graph:
    x = v1.placeholder("float32", (None, 3), name="x")
    is_training, labels = v1.placeholder("bool", (), "is_training"), v1.placeholder("float32")
    hidden = tf.matmul(x, tf.reshape(tf.range(6.0), (3, 2)), name="hidden")
    y = tf.identity(v1.cond(is_training, lambda: 0 * hidden, lambda: hidden + 1), name="y")
    tf.reduce_sum(y - labels, name="loss")
tf.io.write_graph(graph, ".", "training.pb", as_text=False)
part = v1.graph_util.extract_sub_graph(graph.as_graph_def(), ["hidden"])
tf.io.write_graph(part, ".", "frozen", as_text=False)
"""


@pytest.fixture(scope="module")
def tensorflow(tf219, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(PYTHON_VARIABLE, tf219)
        # Most of the time goes into compiling TensorFlow's modules, so do that only once.
        patch.setenv("PYTHONPYCACHEPREFIX", str(tmp_path_factory.mktemp("bytecode")))
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
        yield tf219


@pytest.fixture(scope="module")
def models(tensorflow, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tensorflow")
    subprocess.run([tensorflow, "-c", MAKE_MODELS], cwd=folder, check=True, capture_output=True)
    return folder


def test_a_keras_model_keeps_its_names_order_and_values(tensorflow, models):
    result = neutronkit.convert(models / "two.keras")
    assert [port.name for port in (*result.inputs, *result.outputs)] == ["z", "a", "y2", "y10"]
    assert result.verified_against.startswith("TensorFlow")
    assert "WHILE" not in result.operators
    assert not any(tensor.open_axes for tensor in read_model(result.model).main.tensors())
    z, a, *expected = np.load(models / "two.npz").values()
    np.testing.assert_allclose(Session(result.model).run([z, a]), expected, atol=1e-5)


def test_masked_and_bidirectional_layers_are_unrolled(tensorflow, models):
    result = neutronkit.convert(models / "masked.keras")
    assert result.verified_against.startswith("TensorFlow")
    assert "WHILE" not in result.operators


def test_a_stateful_model_keeps_its_state_from_frame_to_frame(tensorflow, models):
    result = neutronkit.convert(models / "stateful.keras")
    assert [port.name for port in (*result.inputs, *result.outputs)] == ["z", "a", "y", "b"]
    frames, expected = np.load(models / "stateful.npz").values()
    session, other = Session(result.model), np.ones((1, 2), np.float32)
    np.testing.assert_allclose([session.run([x, other])[0] for x in frames], expected, atol=1e-5)


def test_a_saved_model_asks_for_its_open_axes(tensorflow, models, cli, tmp_path):
    command = ("neutronkit", "convert", models / "saved", "-o", tmp_path / "m.tflite")
    refused = cli(*command)
    assert (refused.code, "--set-input-shape 'image:(1,?,?,3)'" in refused.err) == (2, True)
    assert cli(*command, "-m", "image:(1,2,2,3)").code == 0
    (y,) = Session((tmp_path / "m.tflite").read_bytes()).run([np.ones((1, 2, 2, 3), np.float32)])
    assert y[0, 0, 0].tolist() == [6, 9]


def test_a_frozen_graph_shows_its_own_inputs_and_outputs(tensorflow, models):
    result = neutronkit.convert(models / "frozen")
    assert [port.name for port in (*result.inputs, *result.outputs)] == ["x", "hidden"]
    assert Session(result.model).run([np.ones((1, 3), np.float32)])[0].tolist() == [[6, 9]]
    with pytest.raises(neutronkit.NeutronKitError, match="frozen graph"):
        read_model(models / "frozen")


def test_what_training_left_in_a_frozen_graph_is_cut_off(tensorflow, models):
    with pytest.raises(neutronkit.NeutronKitError, match="--set-input-value is_training:0"):
        neutronkit.convert(models / "training.pb", outputs=["y"])
    result = neutronkit.convert(
        models / "training.pb", inputs=["hidden"], outputs=["y"], input_values={"is_training": 0}
    )
    assert Session(result.model).run([np.float32([[2, 5]])])[0].tolist() == [[3, 6]]


def test_a_keras_2_file_gives_the_published_model(tensorflow, corpus):
    ours = neutronkit.convert(corpus / "keras" / "vww.h5").model
    published = (corpus / "tflite" / "vww_float.tflite").read_bytes()
    sample = [np.random.default_rng(0).random((1, 96, 96, 3), np.float32)]
    np.testing.assert_allclose(Session(ours).run(sample), Session(published).run(sample), atol=1e-4)


def test_the_error_is_relative_to_the_output(tmp_path):
    b = Builder()
    graph = b.finish(b.op("NEG", [b.input("x", [2])]))
    np.savez(tmp_path / "sample.npz", np.float32([1e6, 1]), np.float32([-1e6 - 1, -1]))
    error = tensorflow_import._verify(write_model(graph), Model([graph]), tmp_path)
    assert error == pytest.approx(1e-6, rel=1e-3)


def test_other_archives_are_refused(tmp_path):
    path = tmp_path / "model.zip"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("notes.txt", "")
    with pytest.raises(neutronkit.NeutronKitError, match="not a Keras model"):
        neutronkit.convert(path)
    with pytest.raises(neutronkit.NeutronKitError, match="truncated"):
        neutronkit.convert(path.read_bytes()[:40])


def test_without_tensorflow_it_says_how_to_install_it(cli, tmp_path, monkeypatch):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    monkeypatch.setenv(
        PYTHON_VARIABLE, str(next(filter(Path.is_file, tmp_path.glob("bare/*/python*"))))
    )
    (tmp_path / "m.h5").write_bytes(b"\x89HDF\r\n\x1a\n" + bytes(100))
    done = cli("neutronkit", "convert", tmp_path / "m.h5", "-o", tmp_path / "m.tflite")
    assert (done.code, "pip install 'neutronkit[tensorflow]'" in done.err) == (2, True)
