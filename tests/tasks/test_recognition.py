"""Tasks without boxes, what exporters state, and our own metadata."""

import io
import json
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from neutronkit import NeutronKitError, Preprocessing, tasks
from neutronkit.tflite import read_model, write_model
from support import heads
from support.heads import converted, decoded, float_model, samples
from support.onnx_models import run_onnx

SAMPLE = samples()
STORED = Path(__file__).parent / "task_format_1.json"


def pooled(m):
    return m.Flatten(m.GlobalAveragePool(m.maps[8]))


def dense(m, width):
    return m.Gemm(pooled(m), m.random(8, width), m.random(width))


def upsampled(m, planes):
    return m.Resize(m.head(8, planes), None, [1.0, 1.0, 8.0, 8.0], mode="linear")


def as_pytorch_normalizes(m):
    x = dense(m, 20)
    return m.Div(x, m.Expand(m.Clip(m.ReduceL2(x, axes=[1]), 1e-12), [1, 20]))


def built(ending):
    m = heads.Net()
    graph = m.model(ending(m))
    return converted(graph), run_onnx(graph, {"images": SAMPLE.transpose(0, 3, 1, 2).copy()})[0]


@pytest.mark.parametrize(
    ("ending", "name", "is_guess"),
    [
        (lambda m: m.Softmax(dense(m, 128)), "classify", False),
        (lambda m: m.LogSoftmax(dense(m, 5)), "classify", False),
        (lambda m: dense(m, 10), "classify", True),
        (lambda m: dense(m, 128), "embed", True),
        (lambda m: m.LpNormalization(dense(m, 20)), "embed", False),
        (as_pytorch_normalizes, "embed", False),
        (lambda m: upsampled(m, 5), "segment", True),
        (lambda m: m.ArgMax(upsampled(m, 5), axis=1), "segment", False),
        (lambda m: m.Sigmoid(upsampled(m, 1)), "segment", True),
        (lambda m: upsampled(m, 3), "unknown", False),
        (lambda m: m.head(16, 40), "unknown", False),
        (lambda m: m.Relu(dense(m, 4)), "unknown", False),
    ],
)
def test_the_task_follows_from_the_graph(ending, name, is_guess):
    task = tasks.recognise(built(ending)[0])
    assert (task.name, task.is_guess) == (name, is_guess)


@pytest.mark.parametrize("seed", range(12))
def test_an_arbitrary_tail_is_cut_without_changing_its_outputs(seed):
    m = heads.Net()
    maps, steps = [m.head(8, 6), m.head(16, 6)], m.rng.integers(5, size=4)
    x = m.Concat(*[m.Reshape(each, [1, 6, -1]) for each in maps], axis=2)
    for step in steps:
        x = [m.Sigmoid, m.Softmax, m.Abs, m.Transpose, lambda x: m.Mul(x, m.part(x, 0, 1))][step](x)
    graph = m.model(m.Exp(m.Tanh(x)))
    model = converted(graph)
    task = tasks.recognise(model)
    cut = tasks.cut(model, replace(task, has_head=True))
    (found,) = decoded(cut.model, cut.task, SAMPLE).arrays
    (expected,) = run_onnx(graph, {"images": SAMPLE.transpose(0, 3, 1, 2).copy()})
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_logits_become_probabilities():
    model, logits = built(lambda m: dense(m, 10))
    found = decoded(model, tasks.recognise(model, "classify"), SAMPLE)
    np.testing.assert_allclose(found.scores, heads.softmax(logits[0]), atol=1e-5)
    model, share = built(lambda m: m.Sigmoid(dense(m, 1)))
    found = decoded(model, tasks.recognise(model), SAMPLE)
    np.testing.assert_allclose(found.scores, [1 - share.item(), share.item()], atol=1e-5)


@pytest.mark.parametrize("ends_in_argmax", [True, False])
def test_a_segmentation_is_enlarged_on_the_host(ends_in_argmax):
    model, output = built(
        lambda m: m.ArgMax(upsampled(m, 5), axis=1) if ends_in_argmax else upsampled(m, 5)
    )
    expected = output[0, 0] if ends_in_argmax else output[0].argmax(axis=0)
    task = tasks.recognise(model, "segment")
    cut = tasks.cut(model, task)
    assert [tensor.shape for tensor in cut.model.main.outputs] == [(1, 8, 12, 5)]
    for found in (decoded(model, task, SAMPLE), decoded(cut.model, cut.task, SAMPLE)):
        assert (found.classes == expected).mean() > 0.999


def test_a_class_map_leaves_out_the_bars_of_a_letterbox():
    model, output = built(lambda m: upsampled(m, 5))
    task = replace(tasks.recognise(model), preprocessing=Preprocessing(resize="letterbox"))
    found = task.decode([output.transpose(0, 2, 3, 1)], photo=(192, 64))
    np.testing.assert_array_equal(found.classes[::2, ::2], output[0].argmax(axis=0)[16:48])


def test_heatmaps_give_their_peaks():
    model, maps = built(lambda m: m.head(8, 4))
    (points,) = decoded(model, tasks.recognise(model, "pose"), SAMPLE).keypoints
    for (x, y, score), heatmap in zip(points, maps[0], strict=True):
        assert heatmap[int(y // 8), int(x // 8)] == heatmap.max() == pytest.approx(score, abs=1e-4)


def test_a_task_that_does_not_fit_is_refused():
    model, _ = built(lambda m: m.Softmax(dense(m, 5)))
    for wanted in ("detect", "segment", "pose"):
        with pytest.raises(NeutronKitError, match=r"gives \[1, 5\]. Use --task classify"):
            tasks.recognise(model, wanted)
    assert tasks.recognise(model, "none").name == "unknown"


def zipped(name, text):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(name, text)
    return file.getvalue()


@pytest.mark.parametrize(
    ("properties", "attachment"),
    [
        ({"names": "{0: 'cat', 1: 'dog', 2: \"l'eau\"}"}, b""),
        ({"names": "['cat', 'dog', \"l'eau\"]"}, b""),
        ({}, zipped("metadata.json", json.dumps({"names": {0: "cat", 1: "dog", 2: "l'eau"}}))),
        ({}, zipped("temp_meta.txt", str({"names": {0: "cat", 1: "dog", 2: "l'eau"}}))),
        ({}, zipped("labels.txt", "\ufeffcat\r\ndog\r\nl'eau\r\n")),
        ({}, zipped("labelmap.txt", "???\ncat\ndog\nl'eau")),
    ],
    ids=["onnx dict", "onnx list", "json", "python", "lines", "lines with background"],
)
def test_class_names_carry_over(properties, attachment):
    graph = heads.yolov8().onnx
    heads.onnx.helper.set_model_props(graph, properties)
    model = converted(graph)
    model.attachment = attachment
    assert tasks.recognise(model).names == ("cat", "dog", "l'eau")


@pytest.mark.parametrize(
    "names", ["", "{0: open('x')}", "[" * 9999, "7", "{'a': 1}", "['too', 'few']"]
)
def test_names_that_make_no_sense_are_ignored(names):
    model = float_model("yolov8").copy()
    model.metadata["onnx_metadata"] = json.dumps({"names": names}).encode()
    model.attachment = b"PK\x03\x04 no archive"
    assert tasks.recognise(model).names == ()


def test_tflites_own_metadata_gives_the_preprocessing(corpus):
    task = tasks.recognise(read_model(corpus / "tasks/deeplabv3_257_float.tflite"))
    assert (task.name, task.names[15]) == ("segment", "person")
    assert str(task.image) == "RGB, (p - 127.5) / 127.5, resized to 257x257"


def test_a_quantized_input_implies_its_preprocessing():
    model = heads.quantized(built(lambda m: dense(m, 10))[0], samples(4) * 2 - 1)
    assert tasks.recognise(model).image.mean == (127.5,) * 3


@pytest.mark.parametrize(
    ("normalized", "std"),
    [
        (lambda m, x: m.Div(m.Sub(x, np.full((3, 1, 1), 0.45, np.float32)), 0.22), 255),
        (lambda m, x: m.Add(m.Mul(x, 1 / 127.5), -1.0), 1),
    ],
)
def test_a_graph_that_normalizes_its_input_is_given_plain_pixels(normalized, std):
    m = heads.OnnxBuilder()
    x = m.Conv(normalized(m, m.input((1, 3, 8, 8))), m.random(2, 3, 3, 3), pads=[1] * 4)
    task = tasks.recognise(converted(m.model(x)))
    usual = task.preprocessing.filled_from(Preprocessing(mean=127, std=128))
    assert (usual.mean, usual.std) == (0, std)


def stored_model():
    model = float_model("yolov8 pose")
    how = Preprocessing(mean=(1, 2, 3), std=60, color="bgr", resize="letterbox", pad_value=7)
    cut = tasks.cut(
        model, replace(tasks.recognise(model), names=("a", "b", "c"), preprocessing=how)
    )
    return tasks.attach(cut.model, cut.task), cut.task


def test_the_file_carries_its_task():
    model, task = stored_model()
    again = tasks.recognise(read_model(write_model(model)))
    assert (again.name, again.names, again.image) == ("pose", ("a", "b", "c"), task.image)
    assert again.decoder == task.decoder
    assert tasks.cut(model, again) is None


def test_the_first_format_still_opens():
    model, task = stored_model()
    model.metadata["neutronkit_task"] = STORED.read_bytes()
    stored = tasks.read_task(model)
    assert str(stored.image) == "BGR, (p - [1, 2, 3]) / 60, letterboxed to 96x64 with 7"
    found, expected = (decoded(model, each, SAMPLE) for each in (stored, task))
    assert len(found) > 3
    np.testing.assert_allclose(found.boxes, expected.boxes, atol=0.01)
    np.testing.assert_allclose(found.keypoints, expected.keypoints, atol=0.01)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'"format_version":1', b'"format_version":3', "format version is 3"),
        (b'"needs_nms"', b'"later":1,"needs_nms"', "unknown field 'later'"),
        (b'"Detector"', b'"Later"', "unknown kind 'Later'"),
        (b'"needs_nms":true', b'"needs_nms":"yes"', "needs_nms is missing"),
        (b'"row_step":3', b'"row_step":300', "does not fit its outputs"),
        (b'"output":1,', b'"output":77,', "does not fit its outputs"),
        (b"}", b"", "cannot read the task"),
    ],
)
def test_damaged_metadata_is_named(old, new, message):
    model, _ = stored_model()
    model.metadata["neutronkit_task"] = STORED.read_bytes().replace(old, new)
    with pytest.raises(NeutronKitError, match=message):
        tasks.read_task(model)


@pytest.mark.parametrize("name", ["yolov5", "yolov8 segment"])
def test_values_outside_the_useful_ranges_change_no_detection(name):
    cut = tasks.cut(float_model(name), tasks.recognise(float_model(name)))
    outputs = [3 * output for output in heads.stored_outputs(cut.model, SAMPLE)[0]]
    ranges = cut.task.useful_ranges()
    clipped = [np.clip(x, *ranges.get(at, (-np.inf, np.inf))) for at, x in enumerate(outputs)]
    assert any((a != b).any() for a, b in zip(outputs, clipped, strict=True))
    every = replace(tasks.FOR_MAP, iou=1.0, limit=9999)
    found, expected = (cut.task.decode(each, thresholds=every) for each in (clipped, outputs))
    np.testing.assert_allclose(found.scores, expected.scores, atol=1e-3)


def test_only_the_values_of_likely_objects_are_important():
    cut = tasks.cut(float_model("yolov8"), tasks.recognise(float_model("yolov8")))
    outputs = heads.stored_outputs(cut.model, SAMPLE)[0]
    boxes, scores = outputs[:2]
    for logits in outputs[1::2]:
        logits[...] = -9
    scores[0, 2, 5, 1] = 0
    weights = cut.task.importance(outputs)
    assert weights[1][0, 2, 5, 1] == pytest.approx(0.25**2)
    assert np.argwhere(weights[0].any(axis=-1)).tolist() == [[0, 2, 5]]
    assert weights[0].shape == boxes.shape and not any(each.any() for each in weights[2:])
