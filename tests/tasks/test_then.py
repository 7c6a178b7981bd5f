"""A second model on each detection's crop."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import neutronkit
from neutronkit import NeutronKitError
from neutronkit.frontends.image import ImageFormat
from neutronkit.tasks.portable import crops
from neutronkit.tasks.portable.decoders import Embedder
from neutronkit.tasks.portable.results import Detections
from support import heads
from support.apps import run_app, with_task
from support.heads import finished, write_app
from support.onnx_models import OnnxBuilder

# Red is x and green is y, so a crop's pixels tell where they came from.
RAMPS = np.dstack([*np.meshgrid(*[np.arange(256)] * 2), np.zeros((256, 256))]).astype(np.uint8)
ARCFACE = np.array([[38.3, 51.7], [73.5, 51.5], [56.0, 71.7], [41.5, 92.4], [70.7, 92.2]])


def crop_for(task, box=(0, 0, 1, 1), points=None, rotated=None, size=(112, 112)):
    image = ImageFormat(size, (0,) * 3, (1,) * 3, "rgb", "nhwc", "stretch", 1.0, 0)
    points = None if points is None else np.c_[points, np.ones(len(points))][None]
    rotated = None if rotated is None else np.array([rotated], np.float32)
    found = Detections(np.array([box], float), np.ones(1), np.zeros(1), points, None, rotated)
    (crop,) = crops.crops_of(found, SimpleNamespace(task=task, front_end=image), (256, 256))
    return crop


def origin(crop, x, y):
    """Where in the photo the crop's pixel at these shares of its sides comes from."""
    pixels = crop.of(RAMPS)
    return pixels[int(y * (len(pixels) - 0.01)), int(x * (pixels.shape[1] - 0.01)), :2] + 0.5


@pytest.fixture(params=["OpenCV", "Pillow"])
def each_library(request, monkeypatch):
    if request.param == "Pillow":
        monkeypatch.setattr(crops, "library", lambda name: None if name == "cv2" else Image)


def test_a_turned_face_lands_on_the_template(each_library):
    turn = 1.3 * np.array([[np.cos(0.7), np.sin(0.7)], [-np.sin(0.7), np.cos(0.7)]])
    points = (ARCFACE - 56) @ turn + 128
    crop = crop_for("embed", points=points)
    assert crop.size == (146, 146)
    np.testing.assert_allclose([origin(crop, *at) for at in ARCFACE / 112], points, atol=1.5)


@pytest.mark.parametrize(
    "rotated", [(128, 128, 100, 20, 0.5), (128, 128, 20, 100, 0.5 + np.pi / 2)]
)
def test_a_line_of_text_reads_from_the_left(each_library, rotated):
    crop = crop_for("ocr", rotated=rotated)
    half = 50 * np.array([np.cos(0.5), np.sin(0.5)])
    ends = [origin(crop, 0, 0.5), origin(crop, 1, 0.5)]
    assert crop.size == (100, 20)
    np.testing.assert_allclose(ends, [128 - half, 128 + half], atol=1.5)


def test_a_plates_corners_in_any_order(each_library):
    corners = np.array([[40, 60], [200, 80], [190, 130], [45, 140]])
    crop = crop_for("ocr", (40, 60, 200, 140), corners[[2, 0, 3, 1]])
    found = [origin(crop, *at) for at in [(0, 0), (1, 0), (1, 1), (0, 1)]]
    np.testing.assert_allclose(found, corners, atol=1.5)


def test_a_hand_that_points_right_is_turned_up():
    points = [[110, 128], [0, 0], [140, 128], *[[0, 0]] * 4]
    crop = crop_for("unknown", (108, 108, 148, 148), points)
    np.testing.assert_allclose(
        crop.corners, [[200, 76], [200, 180], [96, 180], [96, 76]], atol=1e-3
    )


def test_a_body_has_a_margin_and_its_points_come_back_in_the_photo():
    crop = crop_for("pose", (100, 40, 120, 200), size=(48, 64))
    assert crop.size == (150, 200)
    inside = Detections(np.array([[0, 0, 75, 100]]), np.ones(1), np.zeros(1), np.ones((1, 1, 3)))
    moved = crop.in_photo(inside)
    np.testing.assert_allclose(moved.boxes, [[35, 20, 110, 120]], atol=1e-3)
    np.testing.assert_allclose(moved.keypoints, [[[36, 21, 1]]], atol=1e-3)


@pytest.mark.parametrize("box", [(5, 5, 5, 5), (256, 256, 256, 256), (np.nan,) * 4])
@pytest.mark.parametrize("points", [None, np.zeros((5, 2))])
def test_an_empty_box_still_has_a_pixel(box, points):
    assert crop_for("embed", box, points).of(RAMPS).shape == (1, 1, 3)


def embedder():
    m = OnnxBuilder()
    model = m.model(m.Flatten(m.MaxPool(m.input((1, 3, 8, 8)), kernel_shape=[7, 7])))
    return with_task(model, "embed", Embedder(0))


def test_predict_and_the_app_give_what_predict_gives_on_the_crop(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    (photo,) = heads.photos()
    Image.fromarray(photo).save("a.png")
    Path("second_int8.tflite").write_bytes(embedder())
    (image,) = neutronkit.predict(finished("yolov8"), "a.png", then=embedder()).images
    assert len(image["detections"]) > 3
    for found in image["detections"]:
        (left, top), _, (right, bottom), _ = np.int32(found["crop"])
        np.testing.assert_allclose([left, top, right, bottom], found["box"], atol=1)
        (alone,) = neutronkit.predict(embedder(), photo[top:bottom, left:right]).images
        assert found["then"] == {"embedding": alone["embedding"]}
    for second in ("second_int8.tflite", write_app(Path("second_app"), embedder())):
        done = run_app(finished("yolov8"), "a.png", "--then", second, "--output", "seen")
        assert done.images == [image] and ", then " in done.stdout, done.stderr
    done = cli("neutronkit", "predict", "app/model.tflite", "a.png", "--then", "second_int8.tflite")
    assert "an embedding of 12 values" in done.out


def test_the_first_model_must_find_objects():
    with pytest.raises(NeutronKitError, match="must find objects, and its task is embed"):
        neutronkit.predict(embedder(), RAMPS, then=embedder())
