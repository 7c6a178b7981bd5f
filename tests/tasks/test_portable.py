"""The parts that the app shares, against OpenCV, Pillow and pycocotools."""

import ast
import sys
from importlib.resources import files

import numpy as np
import pytest

from neutronkit import tasks
from neutronkit.tasks.portable.boxes import suppress
from neutronkit.tasks.portable.fields import Field, Tensors

cv2 = pytest.importorskip("cv2")


def test_it_imports_only_numpy_and_the_standard_library():
    """When it loads. A function may import a library that only its own kind of file needs."""
    for source in files("neutronkit.tasks.portable").iterdir():
        if source.name.endswith(".py"):
            tree = ast.parse(source.read_text(), feature_version=(3, 10))
            names = [n.module for n in tree.body if isinstance(n, ast.ImportFrom) and not n.level]
            names += [a.name for n in tree.body if isinstance(n, ast.Import) for a in n.names]
            assert {
                n.split(".")[0] for n in names if not n.startswith("neutronkit.frontends.")
            } <= {"numpy", *sys.stdlib_module_names}


@pytest.mark.parametrize("count", [0, 1, 40, 900])
def test_suppression(count):
    random = np.random.default_rng(count)
    rectangles = random.uniform(5, 60, (count, 4)).astype(np.float32)
    boxes = np.concatenate([rectangles[:, :2], rectangles[:, :2] + rectangles[:, 2:]], axis=1)
    scores, classes = np.linspace(1, 0.1, count), random.integers(3, size=count)
    expected = list(cv2.dnn.NMSBoxesBatched(rectangles, scores, classes, 0, 0.4))
    assert suppress(boxes, classes, 0.4, 1000).tolist() == expected
    assert suppress(boxes, classes, 0.4, 7).tolist() == expected[:7]


@pytest.mark.parametrize("steps", [(5, 1), (1, 96), (7, 1)])
@pytest.mark.parametrize("least", [-99.0, 0.31, 9.0, 99.0])
def test_the_integer_test_picks_the_rows_that_real_values_would(steps, least):
    stored = np.random.default_rng(0).integers(-128, 128, 96 * 7).astype(np.int8)
    field, tensors = Field(0, 0, 5, *steps), Tensors([stored], [(0.07, -9)])
    expected = (tensors.read(field, 96, np.arange(96)) >= least).any(axis=1)
    np.testing.assert_array_equal(tensors.rows_above(field, 96, least), np.flatnonzero(expected))


@pytest.mark.parametrize("first", [True, False])
def test_masks_in_json_are_cocos(first):
    coco = pytest.importorskip("pycocotools.mask")
    mask = np.random.default_rng(0).random((7, 9)) < 0.5
    mask[0, 0] = first
    found = tasks.Detections(np.zeros((1, 4)), np.ones(1), np.zeros(1, int), masks=mask[None])
    stored = found.to_json(())["detections"][0]["mask"]
    assert coco.frPyObjects(stored, 7, 9) == coco.encode(np.asfortranarray(mask, np.uint8))


def test_drawing_marks_the_object_and_nothing_far_from_it():
    photo, mask = np.zeros((120, 200, 3), np.uint8), np.zeros((1, 120, 200), bool)
    mask[0, 70:80, 60:70] = True
    points = np.array([[[90.0, 90, 0.9], [100, 60, 0.1]]])
    box = np.array([[40.0, 50, 120, 100]])
    drawn = tasks.draw(photo, tasks.Detections(box, np.ones(1), np.ones(1, int), points, mask))
    marked = drawn.any(axis=2)
    assert marked[75, 40] and marked[100, 80] and marked[75, 65] and marked[90, 90]
    assert marked[40, 42], "the label"
    assert not (marked[60, 100] or marked[110:].any() or marked[:, :35].any() or photo.any())
