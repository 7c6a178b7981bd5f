"""The generated folder, run in a Python that can import nothing but NumPy, OpenCV and TFLite."""

import json
import subprocess
import sys

import pytest
from PIL import Image

import neutronkit
from neutronkit.tflite import read_model, write_model
from support import heads
from support.heads import finished, write_app

cv2 = pytest.importorskip("cv2")
BARE_PYTHON = """
import runpy, sys
sys.modules.update(dict.fromkeys(["neutronkit", "PIL", "onnx", "onnxruntime", "rich"]))
sys.argv, sys.path[0] = sys.argv[1:], "app"
runpy.run_path(sys.argv[0], run_name="__main__")
"""


@pytest.fixture
def app(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(heads.photos(size=(131, 70))[0]).save("a.jpg")

    def run(model, *words, vendor_model=None):
        write_app(tmp_path / "app", model, vendor_model)
        command = [sys.executable, "-c", BARE_PYTHON, "app/app.py", *map(str, words)]
        done = subprocess.run([*command, "--json", "found.json"], capture_output=True, text=True)
        found = tmp_path / "found.json"
        done.images = json.loads(found.read_text())["images"] if found.exists() else None
        return done

    return run


@pytest.mark.parametrize("name", ["yolov8 segment", "unknown"])
def test_it_gives_predicts_results(app, name):
    done = app(finished(name), "a.jpg", "--output", "seen")
    assert done.images == list(neutronkit.predict(finished(name), "a.jpg").images), done.stderr
    assert len(done.images[0]["detections"]) > 3
    assert "Running on the CPU" in done.stdout and "delegate is not at" in done.stdout
    assert all(f"{stage} " in done.stdout for stage in ("preprocess", "inference", "decode"))
    assert Image.open("seen/a.jpg").size == (131, 70)


def test_names_that_the_locale_lacks_are_escaped(app, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert "l'\\xe9t\\xe9" in app(finished("yolov8"), "a.jpg").stdout


def test_a_video(app):
    video = cv2.VideoWriter("clip.avi", cv2.VideoWriter_fourcc(*"MJPG"), 5, (96, 64))
    for frame in heads.photos(4):
        video.write(frame)
    video.release()
    done = app(finished("yolov8"), "clip.avi", "--frames", 3, "--output", "seen")
    assert [image["frame"] for image in done.images] == [0, 1, 2]
    first = cv2.VideoCapture("clip.avi").read()[1][..., ::-1]
    (expected,) = neutronkit.predict(finished("yolov8"), first).images
    assert done.images[0]["detections"] == expected["detections"]
    assert cv2.VideoCapture("seen/clip.avi").get(cv2.CAP_PROP_FRAME_COUNT) == 3


def test_the_compiled_model_runs_through_the_delegate(app):
    """Our compiler and delegate stand in for NXP's, which may drop metadata and reorder outputs."""
    compiled = neutronkit.compile(finished("yolov8")).model
    changed = read_model(compiled)
    del changed.metadata["neutronkit_task"]
    changed.main.outputs.reverse()
    changed.signatures = []
    words = ["a.jpg", "--delegate", neutronkit.delegate_path()]
    done = app(finished("yolov8"), *words, vendor_model=write_model(changed))
    assert "Running on the NPU, with model_vendor.tflite" in done.stdout, done.stderr
    assert done.images == list(neutronkit.predict(compiled, "a.jpg").images)


def test_a_delegate_that_takes_nothing_is_not_called_the_npu(app):
    done = app(finished("yolov8"), "a.jpg", "--delegate", neutronkit.delegate_path())
    assert "Running on the CPU" in done.stdout and "took no operator" in done.stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["gone.mp4"], "gone.mp4: no such file or camera"),
        (["a.jpg", "--output", "."], "would replace an input"),
        (["app/task.json"], "no picture"),
    ],
)
def test_bad_input(app, words, message):
    done = app(finished("yolov8"), *words)
    assert done.returncode == 2 and message in done.stderr and done.images is None
