"""Counting, drawing and rounding maps, which is written for speed."""

import numpy as np
import pytest

from neutronkit.tasks.portable.drawing import Canvas, color_of
from neutronkit.tasks.portable.pictures import DepthMap
from neutronkit.tasks.portable.results import ClassMap

RNG = np.random.default_rng(0)


def test_shares_are_those_of_the_pixels():
    classes = RNG.choice([0, 3, 200], (7, 11), p=[0.2, 0.7, 0.1])
    shares = ClassMap(classes.T).shares()
    assert shares == pytest.approx({found: np.mean(classes == found) for found in (0, 3, 200)})
    assert next(iter(shares)) == 3


@pytest.mark.parametrize("rows", [slice(0), slice(2, 5), slice(None)])
def test_a_tint_mixes_the_masked_pixels_half_and_half(rows):
    photo, mask = RNG.integers(0, 256, (7, 11, 3), np.uint8), np.zeros((7, 11), bool)
    mask[rows] = RNG.random(mask[rows].shape) < 0.5
    canvas = Canvas(photo, None)
    canvas.tint(mask, color_of(1))
    expected = np.where(mask[..., None], (photo + color_of(1)) // 2, photo)
    np.testing.assert_array_equal(canvas.pixels, expected)


def test_depths_have_five_significant_digits_in_json():
    values = np.float32([[0, 0.000123456, -1.234567, 98765.4, np.inf]])
    found = DepthMap(values, (0, 0, 5, 1)).to_json([])["depth"]["values"]
    assert found == [[0, 0.00012346, -1.2346, 98765, np.inf]]
