"""Depth, restoration, reading and finding text, and pooled embeddings."""

import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from neutronkit import NeutronKitError, Preprocessing, tasks
from neutronkit.api.preparation import prepare
from neutronkit.api.shared_options import TaskOptions
from neutronkit.datasets import Sample
from neutronkit.datasets.annotations import Signal
from neutronkit.evaluation.scorecard import Scorecard
from neutronkit.frontends.image import Placement
from neutronkit.tasks.depth import DepthError
from neutronkit.tasks.ocr import edit_distance
from neutronkit.tasks.portable.fields import Tensors
from neutronkit.tasks.portable.text import TextFinder
from neutronkit.tasks.restore import ssim
from neutronkit.tflite import Session, read_model, write_model
from support import heads
from support.onnx_models import OnnxBuilder

cv2 = pytest.importorskip("cv2")
UNIT = Preprocessing(std=255)
RANDOM = np.random.default_rng(0)


def scored(job):
    """The float model's figure against the labels, its other figures, and its last result."""
    session, metric, records = Session(write_model(job.model)), job.metric, []
    for sample in job.samples:
        outputs = session.run(sample.arrays)
        records.append(metric.record(metric.answer(outputs, sample), metric.truth(sample)))
    figure = metric.summary(records)(np.ones(len(records)))
    return figure, metric.other_figures(records), job.task.decode(outputs)


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


def depth_model():
    m = OnnxBuilder()
    weights = np.float32([4, 0, 0]).reshape(1, 3, 1, 1)
    return heads.converted(
        m.model(m.Relu(m.Conv(m.input((1, 3, 16, 24)), weights, np.float32([1]))))
    )


@pytest.mark.parametrize(
    ("given", "label", "error", "figure"),
    [
        (lambda d: 1.1 * d, lambda d: d, 10, "delta-1"),
        (lambda d: 1.1 * d, lambda d: 1000 * d, 10, "delta-1"),
        (lambda d: 40 * d, lambda d: d, 0, "delta-1 aligned"),
        (lambda d: 70 / d - 5, lambda d: d * (d < 4), 0, "delta-1 aligned"),
    ],
    ids=["metres", "millimetres", "relative", "inverse, with holes"],
)
def test_depth_is_aligned_only_if_the_model_is_relative(given, label, error, figure):
    depth = np.random.default_rng(0).uniform(1, 5, (16, 24, 1))
    metric = DepthError(tasks.recognise(depth_model(), "depth"))
    sample = Sample("a", (), signal=Signal("a", lambda: label(depth)))
    records = [metric.record(metric.answer([given(depth)[None]], sample), metric.truth(sample))]
    assert metric.summary(records)(np.ones(1)) == pytest.approx(error, abs=1e-6)
    assert metric.other_figures(records) == {figure: 100, "delta-1 aligned": 100}


def test_depth_labels_settle_the_task_and_meet_the_map_inside_a_letterbox(tmp_path):
    for at, pixels in enumerate(heads.photos(3, size=(16, 16))):
        save(tmp_path / f"images/{at}.png", pixels)
        save(tmp_path / f"depth/{at}.png", np.uint16(1000 + pixels[..., 0] / 255 * 4000))
    assert tasks.recognise(depth_model()).is_guess
    how = Preprocessing(std=255, resize="letterbox")
    job = prepare(depth_model(), tmp_path, TaskOptions(preprocessing=how))
    assert job.task.name == "depth" and job.task.is_sure and scored(job)[0] < 0.1


@pytest.mark.parametrize(
    ("stated", "name", "resize"),
    [("depth", "depth", "stretch"), ("semantic", "segment", "letterbox")],
)
def test_ultralytics_metadata_is_believed(stated, name, resize):
    model = depth_model()
    model.metadata["onnx_metadata"] = json.dumps({"author": "Ultralytics", "task": stated}).encode()
    task = tasks.recognise(model)
    assert (task.name, task.is_sure, task.image.resize) == (name, True, resize)


def enlarger(gain=1):
    """Repeats each pixel twice each way."""
    m, weights = OnnxBuilder(), np.tile(np.eye(3, dtype=np.float32), (4, 1))[..., None, None]
    return heads.converted(
        m.model(m.DepthToSpace(m.Conv(m.input((1, 3, 16, 24)), gain * weights), blocksize=2))
    )


@pytest.mark.parametrize("gain", [1, 255], ids=["as the input", "in pixels"])
def test_a_large_photo_is_its_own_label_in_super_resolution(tmp_path, gain):
    large = cv2.resize(heads.photos(size=(9, 6))[0], (48, 32))
    save(tmp_path / "a.png", large)
    job = prepare(enlarger(gain), tmp_path, TaskOptions(preprocessing=UNIT))
    small = np.asarray(Image.fromarray(large).resize((24, 16), Image.Resampling.BILINEAR))
    expected = small.repeat(2, 0).repeat(2, 1)
    psnr, _, result = scored(job)
    assert job.task.name == "restore" and job.task.is_sure
    assert psnr == pytest.approx(cv2.PSNR(expected, large), abs=0.01)
    np.testing.assert_array_equal(tasks.draw(large, result), expected)


def test_photos_are_not_cropped_because_their_middle_is_easier_to_restore(tmp_path):
    for at, pixels in enumerate(heads.photos(8, size=(144, 32))):
        pixels[:, 48:96] = 30 * at
        save(tmp_path / f"{at}.png", pixels)
    m, weights = OnnxBuilder(), np.tile(np.eye(3, dtype=np.float32), (4, 1))[..., None, None]
    positive = m.Relu(m.Conv(m.input((1, 3, 16, 24)), weights))
    model = heads.converted(m.model(m.DepthToSpace(positive, blocksize=2)))
    assert (
        str(prepare(model, tmp_path, TaskOptions()).task.image) == "RGB, p / 255, resized to 24x16"
    )


def test_ssim_is_that_of_its_definition():
    x, y = (cv2.blur(pixels, (3, 3)) for pixels in heads.photos(2, size=(12, 9)))
    y, values = x // 2 + y // 2, []
    for row, column, channel in np.ndindex(3, 6, 3):
        a, b = (p[row : row + 7, column : column + 7, channel].ravel() * 1.0 for p in (x, y))
        (va, cov), (_, vb) = np.cov(a, b)
        light = (2 * a.mean() * b.mean() + 2.55**2) / (a.mean() ** 2 + b.mean() ** 2 + 2.55**2)
        values.append(light * (2 * cov + 7.65**2) / (va + vb + 7.65**2))
    assert ssim(x, y) == pytest.approx(np.mean(values), abs=1e-4)


def line_reader(classes_first=False, characters=None):
    """Each column of 4 pixels is a step, and its grey level over 20 is its class, of 12."""
    m, levels = OnnxBuilder(), np.arange(12, dtype=np.float32) * 20 / 255
    steps = m.AveragePool(m.input((1, 1, 4, 64)), kernel_shape=[4, 4], strides=[4, 4])
    logits = m.Reshape(
        m.Conv(steps, 900 * levels.reshape(12, 1, 1, 1), -450 * levels**2), [1, 12, 16]
    )
    graph = m.model(logits if classes_first else m.Softmax(m.Transpose(logits, perm=[0, 2, 1])))
    if characters:
        graph.metadata_props.add(key="character", value="\n".join(characters))
    return heads.converted(graph)


def save_line(folder, name, classes, blank, text):
    steps = np.full(16, blank)
    steps[: len(classes)] = classes
    save(folder / f"{name}.png", np.tile(np.uint8(20 * steps).repeat(4), (4, 1)))
    (folder / f"{name}.txt").write_text(text)


@pytest.mark.parametrize(("blank", "classes_first"), [(0, False), (11, True)])
def test_a_line_is_read_wherever_its_blank_and_its_classes_lie(tmp_path, blank, classes_first):
    first = int(blank == 0)
    save_line(tmp_path, "a", [first + 1, first + 1, first + 2], blank, "13")
    save_line(tmp_path, "b", [first, blank, first, first + 7], blank, "007")
    options = TaskOptions(task="ocr", labels=list("0123456789X"), preprocessing=UNIT)
    job = prepare(line_reader(classes_first), tmp_path, options)
    error, others, last = scored(job)
    assert (error, others, last.text) == (20, {"exact lines": 50}, "007")
    again = tasks.read_task(read_model(write_model(tasks.attach(job.model, job.task))))
    assert again.decoder == job.task.decoder
    with pytest.raises(NeutronKitError, match="3 characters"):
        prepare(line_reader(), tmp_path, replace(options, labels=list("abc")))


def test_the_models_own_characters_make_it_sure_and_lack_the_space():
    task = tasks.recognise(line_reader(characters="abcdefghij"))
    steps = np.eye(12, dtype=np.float32)[[1, 0, 11, 10, *[0] * 12]][None]
    assert task.is_sure and task.decode([steps]).to_json(()) == {"text": "a j", "score": 1}
    assert tasks.recognise(line_reader()).decode([steps]).text == "<1><11><10>"


def test_edit_distance():
    assert [edit_distance(*p) for p in [("kitten", "sitting"), ("", "ab"), ("ab", "ba")]] == [
        3,
        2,
        2,
    ]


def regions(plane, **options):
    whole = Placement.whole(plane.shape[::-1])
    return TextFinder(0, **options).decode(Tensors([plane], None), whole, tasks.Thresholds())


def test_text_regions_are_opencvs_components():
    plane = np.float32(cv2.blur(np.random.default_rng(0).random((90, 120)), (7, 5)) > 0.55)
    sides = cv2.connectedComponentsWithStats(np.uint8(plane))[2][1:, 2:4]
    assert len(regions(plane)) == (sides.min(axis=1) >= 3).sum() > 10
    assert not len(regions(0 * plane))


def test_a_slanted_line_is_grown_as_dbnet_does():
    plane = np.zeros((100, 200), np.float32)
    cv2.fillPoly(plane, [np.int32(np.rint(cv2.boxPoints(((100, 50), (120, 10), 20))))], 0.9)
    (x, y), size, _ = cv2.minAreaRect(np.argwhere(plane)[:, ::-1].astype(np.float32))
    grown = np.array(sorted(size, reverse=True)) + 1.5 * np.prod(size) / np.sum(size)
    (found,) = regions(plane).rotated
    np.testing.assert_allclose(found[:4], [x + 0.5, y + 0.5, *grown], atol=1.5)
    assert np.degrees(found[4]) == pytest.approx(20, abs=1)


def test_a_probability_map_gives_boxes_only_on_request():
    m = OnnxBuilder()
    model = heads.converted(m.model(m.Sigmoid(m.conv(m.input((1, 3, 16, 24)), 1))))
    assert tasks.recognise(model).name == "segment"
    assert isinstance(tasks.recognise(model, "detect").decoder, TextFinder)


@pytest.mark.parametrize("takes_first", [False, True])
def test_hidden_states_are_pooled(tmp_path, takes_first):
    m = OnnxBuilder()
    x, mask = m.input((1, 6, 128)), m.input((1, 6), name="attention_mask")
    weights = m.Softmax(m.Add(m.MatMul(x, m.Transpose(x, perm=[0, 2, 1])), mask))
    model = heads.converted(m.model(m.MatMul(weights, x)), keep_io_format=True)
    (tmp_path / "1_Pooling").mkdir()
    config = {"pooling_mode_cls_token": takes_first, "pooling_mode_mean_tokens": not takes_first}
    (tmp_path / "1_Pooling/config.json").write_text(json.dumps(config))
    task, states = tasks.recognise(model, path=tmp_path), RANDOM.normal(size=(1, 6, 128))
    found = task.decode([states], inputs=[states, np.array([[1, 1, 1, 1, 0, 0]])])
    assert task.is_sure
    np.testing.assert_allclose(found.vector, states[0, : 1 if takes_first else 4].mean(axis=0))


def findings(job):
    session, card = Session(write_model(job.model)), Scorecard(job.metric)
    for sample in job.samples:
        card.add(sample, *[session.run(sample.arrays)] * 2)
    return [finding.kind for finding in job.metric.findings(card)]


@pytest.mark.parametrize("works", [True, False])
@pytest.mark.parametrize("task", ["depth", "restore"])
def test_a_float_model_must_beat_a_flat_picture(tmp_path, task, works):
    for at, pixels in enumerate(heads.photos(3, size=(24, 16))):
        save(tmp_path / f"images/{at}.png", pixels)
        depth = np.uint16(1000 + pixels[..., 0] / 255 * 4000)
        label = depth if task == "depth" else pixels
        folder = "depth" if task == "depth" else "clean"
        save(tmp_path / f"{folder}/{at}.png", label if works else label[::-1].copy())
    model = depth_model() if task == "depth" else pointwise(0.9 * np.eye(3), [0.05] * 3)
    job = prepare(model, tmp_path, TaskOptions(task=task, preprocessing=UNIT))
    assert findings(job) == ([] if works else ["float_no_better_than_mean"])


def pointwise(weights, bias, ending="Identity"):
    m = OnnxBuilder()
    x = m.Conv(m.input((1, 3, 16, 24)), np.float32(weights)[..., None, None], np.float32(bias))
    return heads.converted(m.model(getattr(m, ending)(x)))


def lines(steps):
    return np.float32(np.tile(np.repeat(steps, 4) * 20 / 255, (8, 4, 1))[..., None])


PIXELS = np.random.default_rng(0).random((8, 16, 24, 3), np.float32)
PLANES = np.random.default_rng(0).normal(size=(5, 3))


@pytest.mark.parametrize(
    ("model", "samples", "guess", "holds"),
    [
        (line_reader, lines([3, 0, 0, 5] * 4), "ocr", True),
        (line_reader, lines([3, 4, 6, 5] * 4), "ocr", False),
        (line_reader, lines([3.5, 0.48, 0.48, 5.5] * 4), "ocr", False),
        (lambda: pointwise(20 * PLANES, -10 * PLANES.sum(1)), PIXELS, "segment", True),
        (lambda: pointwise(PLANES / 4, np.zeros(5)), PIXELS, "segment", False),
        (lambda: pointwise([[4, 0, 0]], [1], "Relu"), PIXELS, "depth", True),
        (lambda: pointwise([[4, 0, 0]], [-3], "Relu"), PIXELS, "depth", False),
        (lambda: pointwise(0.9 * np.eye(3), [0.1] * 3), PIXELS, "restore", True),
        (lambda: pointwise([[1, -1, 0]] * 3, [0.1] * 3), PIXELS, "restore", False),
    ],
)
def test_a_guess_from_shapes_needs_the_samples_to_bear_it_out(model, samples, guess, holds):
    assert tasks.recognise(model()).name == guess
    job = prepare(model(), samples, TaskOptions())
    assert job.task.name == (guess if holds else "unknown")
    assert (job.metric is not None) == holds
    assert prepare(model(), samples, TaskOptions(task=guess)).task.name == guess
