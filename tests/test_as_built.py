"""`run`, `serialize` and `predict` on the result of a build."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import neutronkit
from neutronkit.api.serialize import serialize
from neutronkit.tflite import Session

DIGITS = Path(__file__).parents[1] / "examples/digits"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    photos = np.random.default_rng(0).integers(0, 256, (4, 8, 8), np.uint8)
    for at, photo in enumerate(photos):
        Image.fromarray(photo).save(folder / f"{at}.png")
    result = neutronkit.build(
        DIGITS / "digits.onnx",
        folder,
        task="classify",
        preprocessing=neutronkit.Preprocessing(mean=100, std=50),
        input_type="UINT8",
        refine=False,
        mixed_precision=False,
        cache=False,
    )
    return result.int8_model, folder, photos


def test_run_feeds_photos_with_the_stored_preprocessing(built):
    model, folder, photos = built
    prepared = (photos[..., None].astype(np.float32) - 100) / 50
    expected = neutronkit.run(model, prepared).outputs
    np.testing.assert_array_equal(neutronkit.run(model, folder).outputs, expected)
    other = neutronkit.run(model, folder, preprocessing=neutronkit.Preprocessing(mean=0, std=255))
    assert not np.array_equal(other.outputs, expected)


def test_run_takes_bytes_of_the_inputs_own_type_as_they_are(built):
    model, _, photos = built
    stored = photos[:1, ..., None] // 8
    (outputs,) = neutronkit.run(model, stored).outputs
    np.testing.assert_array_equal(outputs, Session(model).run([stored]))


def test_serialize_writes_the_stored_preprocessing(built, tmp_path):
    model, folder, photos = built
    first = serialize(folder, tmp_path, model=model).files[0]
    np.testing.assert_allclose(np.fromfile(first, np.float32), (photos[0].ravel() - 100.0) / 50)


def test_predict_can_leave_the_arrays_out(built):
    model, folder, _ = built
    levels = "arrays", "json", "descriptions"
    whole, light, brief = (neutronkit.predict(model, folder, keep=x) for x in levels)
    assert (len(whole.results), light.results, light.images) == (4, (), whole.images)
    assert brief.descriptions == whole.descriptions
    assert ["classes" in image for image in brief.images] == [True, False, False, False]
