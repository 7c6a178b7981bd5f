"""The generated folder, run in a Python that can import nothing but NumPy, OpenCV and TFLite."""

import os
import sys
from pathlib import Path

import pytest
from PIL import Image

import neutronkit
from neutronkit import tasks
from neutronkit.tasks.app.model_file import read_metadata
from neutronkit.tasks.own_decoder import with_own_decoder
from neutronkit.tflite import read_model, write_model
from support import heads
from support.apps import run_app
from support.heads import finished

cv2 = pytest.importorskip("cv2")


@pytest.fixture
def app(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(heads.photos(size=(131, 70))[0]).save("a.jpg")
    return run_app


def write_clip(count=4):
    video = cv2.VideoWriter("clip.avi", cv2.VideoWriter_fourcc(*"MJPG"), 5, (96, 64))
    for frame in heads.photos(count):
        video.write(frame)
    video.release()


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
    write_clip()
    done = app(finished("yolov8"), "clip.avi", "--frames", 3, "--output", "seen")
    assert [image["frame"] for image in done.images] == [0, 1, 2]
    first = cv2.VideoCapture("clip.avi").read()[1][..., ::-1]
    (expected,) = neutronkit.predict(finished("yolov8"), first).images
    assert done.images[0]["detections"] == expected["detections"]
    assert cv2.VideoCapture("seen/clip.avi").get(cv2.CAP_PROP_FRAME_COUNT) == 3


def test_predict_takes_a_video_as_the_app_does(app):
    write_clip()
    result = neutronkit.predict(finished("yolov8"), "clip.avi", output="drawn")
    assert list(result.images) == app(finished("yolov8"), "clip.avi").images
    assert [image["frame"] for image in result.images] == [0, 1, 2, 3]
    drawn = cv2.VideoCapture("drawn/clip.avi")
    assert (drawn.get(cv2.CAP_PROP_FRAME_COUNT), drawn.get(cv2.CAP_PROP_FPS)) == (4, 5)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux allows such names")
def test_names_that_opencv_cannot_take(app):
    write_clip()
    names = [os.fsdecode(b"caf\xe9.jpg"), os.fsdecode(b"\xe9t\xe9 100%d!.avi")]
    for old, new in zip(("a.jpg", "clip.avi"), names, strict=True):
        os.rename(old, new)
    done = app(finished("yolov8"), *names, "--output", "seen")
    assert done.images == list(neutronkit.predict(finished("yolov8"), names).images), done.stderr
    assert len(done.images) == 5 and sorted(os.listdir("seen")) == names


def test_the_users_own_decoder(app, monkeypatch, cli):
    Path("own.py").write_text("def decode(outputs):\n    return {'values': outputs[0] * 10}\n")
    m = heads.OnnxBuilder()
    model = heads.converted(m.model(m.Flatten(m.GlobalMaxPool(m.input((1, 3, 70, 131))))))
    task = with_own_decoder(tasks.recognise(model, "none"), model.main, "own.py")
    done = app(write_model(tasks.attach(model, task)), "a.jpg")
    assert done.images[0]["values"] == [10, 10, 10], done.stderr

    monkeypatch.setenv("NEUTRONKIT_CACHE", "of_another_machine")
    words = ("neutronkit", "predict", "app/model.tflite", "a.jpg")
    assert "holds no code" in cli(*words).err
    assert "a.jpg: 10, 10, 10" in cli(*words, "--decoder", "own.py").out
    Path("own.py").write_text("def decode(outputs):\n    return outputs[9]\n")
    assert "IndexError in line 2" in cli(*words, "--decoder", "own.py").err


def test_the_metadata_is_read_as_our_own_reader_does():
    model = finished("unknown")
    assert read_metadata(model) == read_model(model).metadata
    for damaged in (model[:40], b"no model"):
        with pytest.raises(ValueError, match="it is"):
            read_metadata(damaged)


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
        (["a.jpg", "--then", "a.jpg"], "not a TFLite model"),
        (["a.jpg", "--then", "gone"], "neither an app's folder nor a model"),
    ],
)
def test_bad_input(app, words, message):
    done = app(finished("yolov8"), *words)
    assert done.returncode == 2 and message in done.stderr and done.images is None
