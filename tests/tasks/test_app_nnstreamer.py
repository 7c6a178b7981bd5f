"""The app's NNStreamer pipeline. NEUTRONKIT_TEST_NNSTREAMER names a Python that has that."""

import json
import os
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import neutronkit
from neutronkit import tasks
from neutronkit.preprocessing import Preprocessing
from neutronkit.tasks.portable.regress import Regressor
from neutronkit.tflite import read_model, write_model
from support import heads
from support.onnx_models import OnnxBuilder

PYTHON = os.environ.get("NEUTRONKIT_TEST_NNSTREAMER")
pytestmark = pytest.mark.skipif(not PYTHON, reason="NEUTRONKIT_TEST_NNSTREAMER is not set")
IMAGENET = {"mean": (123.7, 116.3, 103.5), "std": (58.4, 57.1, 57.4)}


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run_pipeline(model, photo, *words, vendor_model=None):
        Image.fromarray(photo).save("a.png")
        heads.write_app(Path("my app"), model, vendor_model)
        command = [PYTHON, "my app/nnstreamer.py", "a.png", "--json", "found.json", *words]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stdout + done.stderr
        (image,) = json.loads(Path("found.json").read_text())["images"]
        return image, done.stdout

    return run_pipeline


@pytest.mark.parametrize(
    ("how", "form"),
    [
        ({"resize": "letterbox", "pad_value": 0}, "int8"),
        ({"resize": "letterbox", "pad_value": 255, "color": "bgr", **IMAGENET}, "int8"),
        ({"resize": "crop", "crop": 0.8, **IMAGENET}, "float, channels first"),
        ({"resize": "stretch", "mean": 127.5, "std": 127.5}, "uint8"),
    ],
)
def test_the_model_gets_what_our_front_end_gives(run, how, form):
    m = OnnxBuilder()
    source = m.model(m.Flatten(m.Mul(m.input((1, 3, 18, 22)), 2.0)))
    model = heads.converted(source, keep_io_format="first" in form)
    task = replace(tasks.recognise(model, "none"), name="regress", decoder=Regressor())
    task = replace(task, preprocessing=Preprocessing(**{"mean": 0, "std": 255, **how}))
    model = tasks.attach(model, task)
    if "int8" in form:
        extremes = np.resize([0, 255], (2, 1, 1, 1)) * np.ones((18, 22, 3))
        real = np.float32((extremes - task.image.mean) / task.image.std)
        model = heads.quantized(model, real, input_type=form)
    ramps = np.meshgrid(np.linspace(0, 255, 131), np.linspace(0, 255, 70))
    photo = np.dstack([*ramps, np.full((70, 131), 40)]).astype(np.uint8)
    image, _ = run(write_model(model), photo)
    (expected,) = neutronkit.predict(write_model(model), photo).results
    levels = np.abs(image["values"] - expected.values) * max(task.image.std) / 2
    assert levels.max() < 5 and levels.mean() < 1.5


def test_the_compiled_model_runs_through_the_delegate(run):
    """Our compiler and delegate stand in for NXP's, which may reorder the outputs."""
    model, (photo,) = heads.finished("yolov8"), heads.photos()
    compiled = neutronkit.compile(model).model
    changed = read_model(compiled)
    changed.main.outputs.reverse()
    changed.signatures = []
    words = ["--delegate", neutronkit.delegate_path()]
    image, printed = run(model, photo, *words, vendor_model=write_model(changed))
    assert "Delegate:External" in printed and len(image["detections"]) > 3
    assert image["detections"] == neutronkit.predict(compiled, photo).images[0]["detections"]
