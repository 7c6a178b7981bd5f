"""One image front end: Pillow's pixels, in calibration, `predict` and the app alike."""

import numpy as np
import pytest
from PIL import Image

from neutronkit import Preprocessing
from neutronkit.datasets import open_dataset
from neutronkit.datasets.image_input import image_format
from neutronkit.frontends import image, resampling
from neutronkit.frontends.base import Input
from neutronkit.graph import Quant, Tensor
from support.heads import photos


def uninstall(monkeypatch, missing):
    library = resampling.library
    for module in (image, resampling):
        monkeypatch.setattr(module, "library", lambda n: None if n == missing else library(n))


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
def test_resizing_is_pillows_and_the_same_without_it(interpolation, monkeypatch):
    for old, new in np.random.default_rng(0).integers(1, 99, (60, 2, 2)).tolist():
        (photo,) = photos(size=old)
        expected = Image.fromarray(photo).resize(new, Image.Resampling[interpolation.upper()])
        found = resampling.resize(photo, tuple(new), interpolation)
        assert np.abs(found - np.asarray(expected, int)).mean() < 0.5
        with monkeypatch.context() as patch:
            uninstall(patch, "PIL.Image")
            bare = resampling.resize(photo, tuple(new), interpolation)
        np.testing.assert_array_equal(bare, found)


@pytest.mark.parametrize("size", [(640, 360), (224, 224)])
def test_a_large_frame_is_antialiased(size):
    (noise,) = photos(
        size=(1920, 1080)
    )  # the hardest picture: unfiltered, it is over 50 levels off
    expected = np.asarray(Image.fromarray(noise).resize(size, Image.Resampling.BILINEAR), int)
    assert np.abs(resampling.resize(noise, size) - expected).mean() < 6


@pytest.mark.parametrize("missing", ["cv2", "PIL.Image"])
@pytest.mark.parametrize("size", [(131, 107), (1283, 961)])
@pytest.mark.parametrize(
    ("shape", "quant", "how"),
    [
        ((1, 32, 48, 3), (0.004, -128), Preprocessing(resize="letterbox", pad_value=114)),
        ((1, 3, 48, 32), (0.03, 5), Preprocessing(color="bgr", mean=(9, 99, 200), std=50)),
        ((1, 32, 48, 3), None, Preprocessing(resize="crop", crop=0.875, mean=0.5, std=0.3)),
        ((1, 32, 32, 1), None, Preprocessing(mean=127.5, std=127.5)),
        ((2, 16, 99, 3), None, Preprocessing(color="grey")),
    ],
)
def test_the_app_feeds_what_was_judged(shape, quant, how, size, missing, tmp_path, monkeypatch):
    pytest.importorskip("cv2")
    (photo,), dtype = photos(size=size), np.dtype(np.int8 if quant else np.float32)
    Image.fromarray(photo).save(tmp_path / "a.bmp")
    tensor = Tensor("x", shape, dtype, quant=quant and Quant.of(*quant))
    (judged,) = open_dataset(tmp_path, [tensor], how)[0].arrays
    uninstall(monkeypatch, missing)
    (fed,) = image_format(shape, how).prepare(photo, [Input("x", shape, dtype, quant)])
    np.testing.assert_array_equal(fed, judged, strict=True)
