"""--decoder: the user's code decodes for the metric and `predict`, and never enters the model."""

from pathlib import Path

import numpy as np
import pytest

import neutronkit
from neutronkit import NeutronKitError, Preprocessing, tasks
from neutronkit.api.preparation import prepare
from neutronkit.api.recipe import Recipe
from neutronkit.tasks.own_decoder import restored, with_own_decoder
from neutronkit.tflite import Session, read_model, write_model
from support import heads
from support.onnx_models import OnnxBuilder

EXAMPLE = Path(__file__).parents[2] / "examples/centernet_decoder.py"


def centernet():
    """Each red cell is an object of 8x12 pixels."""
    m = OnnxBuilder()
    cells = m.AveragePool(m.input((1, 3, 32, 48)), kernel_shape=[4, 4], strides=[4, 4])

    def head(weights, bias):
        return m.Conv(cells, np.float32(weights)[..., None, None], np.float32(bias))

    dim = [[0.01, 0, 0], [0, 0.01, 0]]
    return m.model(head([[12, -6, -6]], [-6]), head(dim, [2, 3]), head(dim, [0.5, 0.5]))


def photo(column, row):
    pixels = np.zeros((32, 48, 3), np.uint8)
    pixels[4 * row : 4 * row + 4, 4 * column : 4 * column + 4, 0] = 255
    return pixels


PHOTOS = np.stack([photo(1 + at % 10, 2 + at % 4) for at in range(40)])


def test_the_example_is_built_judged_and_stored_without_its_code(tmp_path, monkeypatch):
    source = centernet().SerializeToString()
    built = neutronkit.build(
        source, dataset=PHOTOS, decoder=EXAMPLE, preprocessing=Preprocessing(std=255)
    )
    assert built.task.name == "detect" and b"STRIDE" not in built.int8_model
    stored = tasks.read_task(read_model(built.int8_model))
    session = Session(built.int8_model)
    outputs = session.run(
        [session.inputs[0].quant.quantize(photo(5, 3)[None] / 255, np.dtype(np.int8))]
    )
    quant = [(t.quant.scale, t.quant.zero_point) for t in session.outputs]
    found = restored(stored, None).decode(outputs, (96, 64), quant)
    np.testing.assert_allclose(found.boxes, [[36, 16, 52, 40]], atol=0.5)

    monkeypatch.setenv("NEUTRONKIT_CACHE", str(tmp_path))  # as on somebody else's machine
    with pytest.raises(NeutronKitError, match=r"holds no code.*--decoder"):
        restored(stored, None)
    assert len(restored(stored, EXAMPLE).decode(outputs, quant=quant)) == 1


@pytest.mark.parametrize(
    ("answer", "name", "described"),
    [
        ('{"scores": [0.25, 0.75]}', "classify", "class 1 0.75, class 0 0.25"),
        ('{"text": "AB 12"}', "ocr", "'AB 12' 1.00"),
        ('{"class_map": [[0, 1], [1, 1]]}', "segment", "class 1 75%, class 0 25%"),
        ('{"depth": [[1, 2], [3, 4]]}', "depth", "depth from 1 to 4"),
        ('{"values": [1.5, 2]}', "regress", "1.5, 2"),
        ('{"embedding": [1, 2, 3]}', "embed", "an embedding of 3 values"),
        ('{"boxes": [[0, 0, 9, 9]], "scores": [1], "keypoints": [[[1, 2]]]}', "pose", "1 class 0"),
    ],
)
def test_the_keys_give_the_task_and_its_metric(tmp_path, answer, name, described):
    (file := tmp_path / "d.py").write_text(f"def decode(outputs):\n    return {answer}\n")
    model = heads.converted(centernet())
    job = prepare(
        model, PHOTOS[:2], Recipe(b"", decoder=file, preprocessing=Preprocessing(std=255))
    )
    outputs, sample = Session(write_model(model)).run(job.samples[0].arrays), job.samples[0]
    assert (job.task.name, job.task.decode(outputs).describe(())) == (name, described)
    said = job.metric.answer(outputs, sample)
    assert (
        job.metric.task == name and job.metric.record(said, job.metric.as_truth(said)) is not None
    )


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def decode(outputs:", "SyntaxError"),
        ("x = 1", "no function `decode"),
        ("def decode(outputs):\n    return outputs[7]", "IndexError in line 2"),
        ("def decode(outputs):\n    return outputs", "must return a dict"),
        ("def decode(outputs):\n    return {'boxes': []}", "lacks a key.*'scores'"),
    ],
)
def test_bad_code_is_explained(tmp_path, code, message):
    (tmp_path / "d.py").write_text(code)
    model = heads.converted(centernet())
    with pytest.raises(NeutronKitError, match=message):
        with_own_decoder(tasks.recognise(model), model.main, tmp_path / "d.py")
