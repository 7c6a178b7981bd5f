import json

import numpy as np
import pytest
from PIL import Image

import neutronkit
from neutronkit import NeutronKitError, Predictor, tasks
from neutronkit.tflite import read_model, write_model
from support import heads
from support.heads import finished

(PHOTO,) = heads.photos()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.tflite").write_bytes(finished("yolov8"))
    for name in ("photos/a.png", "photos/more/a.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.fromarray(PHOTO).save(name)
    return tmp_path


def test_the_command(folder, cli):
    done = cli(
        "neutronkit", "predict", "m.tflite", "photos", "--output", "seen", "--json", "a.json"
    )
    assert done.code == 0 and "photos/a.png: " in done.out and "cat" in done.out
    first, second = json.loads((folder / "a.json").read_text())["images"]
    assert first["file"] == "photos/a.png" and first["detections"] == second["detections"]
    assert list(first["detections"][0]) == ["box", "score", "class", "name"]
    assert sorted(path.name for path in (folder / "seen").iterdir()) == ["a.png", "a_2.png"]
    assert (np.asarray(Image.open("seen/a.png")) != PHOTO).any()


def test_boxes_are_in_the_photos_own_pixels():
    """Twice the size, and narrower than the input, so that it gets bars at the sides."""
    model = finished("yolov8", quantize=False)
    photo = PHOTO[:, 16:80].repeat(2, axis=0).repeat(2, axis=1)
    halved = Image.fromarray(photo).resize((64, 64), Image.Resampling.BILINEAR)
    placed = np.pad(halved, [(0, 0), (16, 16), (0, 0)], constant_values=114)
    found, in_input = neutronkit.predict(model, [photo, placed]).results
    assert len(found) > 3
    expected = np.clip(2 * (in_input.boxes - (16, 0, 16, 0)), 0, 128)
    np.testing.assert_allclose(found.boxes, expected, atol=1e-3)


@pytest.mark.parametrize("name", ["yolov5", "unknown"])
def test_float_int8_and_compiled_models_agree(name):
    compiled = neutronkit.compile(finished(name))
    assert compiled.offload_percent == 100
    (expected,) = neutronkit.predict(finished(name, False, cut=False), PHOTO).results
    for model in (finished(name, False), finished(name), compiled.model):
        (found,) = neutronkit.predict(model, PHOTO, iou=1.0).results
        for box, kind in zip(expected.boxes[:5], expected.classes, strict=False):
            assert np.abs(found.boxes[found.classes == kind] - box).max(axis=1).min() < 3


def test_a_model_without_metadata_says_what_is_assumed():
    result = neutronkit.predict(write_model(heads.float_model("yolox")), PHOTO)
    assert "BGR, p, letterboxed to 96x64 with 114" in result.notes[-1]
    assert result.images[0]["detections"][0]["name"].startswith("class ")


def test_a_familys_own_confidence_yields_to_the_users():
    model, photo = write_model(heads.float_model("fastestdet")), heads.photos()[0]
    usual, own, low = (
        neutronkit.Predictor(model, confidence=x)(photo).scores for x in (None, 0.65, 0.25)
    )
    assert usual.tolist() == own.tolist() and len(low) > len(usual)


def test_thresholds_and_labels():
    usual, sure, loose = (
        neutronkit.predict(finished("yolov8"), PHOTO, labels=["x", "y", "z"], **options)
        for options in ({}, {"confidence": 0.5}, {"iou": 0.9})
    )
    assert 0 < len(sure.results[0]) < len(usual.results[0]) < len(loose.results[0])
    assert sure.results[0].scores.min() > 0.5
    assert {entry["name"] for entry in usual.images[0]["detections"]} <= set("xyz")


def test_labels_may_list_the_background_but_must_fit():
    plain = neutronkit.predict(finished("ssd"), PHOTO, labels=["x", "y", "z"])
    listed = neutronkit.predict(finished("ssd"), PHOTO, labels=["BACKGROUND", "x", "y", "z"])
    assert listed.images == plain.images
    with pytest.raises(NeutronKitError, match=r"4 names, and .* has 3 classes"):
        neutronkit.predict(finished("ssd"), PHOTO, labels=["w", "x", "y", "z"])


def test_a_damaged_photo_among_others_is_skipped(folder):
    (folder / "photos/b.jpg").write_bytes(b"no photo")
    result = neutronkit.predict("m.tflite", "photos")
    assert len(result.images) == 2 and "photos/b.jpg" in result.warnings[0]
    with pytest.raises(NeutronKitError, match=r"b\.jpg: this is not an image"):
        neutronkit.predict("m.tflite", "photos/b.jpg")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["photos/a.png", "--output", "photos"], "would replace an input"),
        (["photos", "--json", "photos/more/a.png"], "would replace an input"),
        (["gone.jpg"], "no such file"),
        (["photos", "--confidence", "25"], "from 0 to 1"),
    ],
)
def test_bad_input(folder, cli, words, message):
    done = cli("neutronkit", "predict", "m.tflite", *words)
    assert done.code == 2 and message in done.err
    for path in folder.glob("photos/**/*.png"):
        np.testing.assert_array_equal(Image.open(path), PHOTO)


def test_other_models_are_sent_to_the_right_command():
    with pytest.raises(NeutronKitError, match="neutronkit build"):
        neutronkit.predict(heads.yolov8().onnx.SerializeToString(), PHOTO)
    m = heads.OnnxBuilder()
    table = heads.converted(m.model(m.MatMul(m.input((1, 8)), m.random(8, 3))))
    with pytest.raises(NeutronKitError, match="shape"):
        neutronkit.predict(write_model(table), PHOTO)
    stated = write_model(tasks.attach(table, tasks.recognise(table)))
    assert tasks.read_task(read_model(stated)).image is None and tasks.app_files(stated) == {}


def test_a_predictor_loads_its_model_once(folder):
    predictor = Predictor("m.tflite", confidence=0.3)
    (expected,) = neutronkit.predict("m.tflite", PHOTO, confidence=0.3).results
    (folder / "m.tflite").unlink()
    assert len(expected) > 3 and predictor.names[0] == "cat"
    np.testing.assert_array_equal(predictor(PHOTO).boxes, expected.boxes)
    np.testing.assert_array_equal(predictor.predict("photos").results[1].boxes, expected.boxes)
