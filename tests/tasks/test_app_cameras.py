"""The app with real GStreamer sources, in Debian's Python, whose OpenCV has GStreamer and Qt."""

import json
import subprocess
import sys
from pathlib import Path

import ai_edge_litert
import numpy as np
import pytest

from neutronkit.preprocessing import Preprocessing
from neutronkit.tasks.portable.regress import Regressor
from support.apps import command, run_app, with_task
from support.heads import write_app
from support.onnx_models import OnnxBuilder

PYTHON = "/usr/bin/python3"
ORANGE = "videotestsrc pattern=solid-color foreground-color=0xffe08020"
SMALL = "video/x-raw,width=64,height=48"
# No machine here has a camera that libcamera drives, so a test source takes its element's place.
STAND_IN_CAMERA = f"""
import cv2, os, sys
def capture(source, *rest, real=cv2.VideoCapture):
    print(os.environ["LIBCAMERA_PIPELINES_MATCH_LIST"], source)
    return real(source.replace("libcamerasrc", "{ORANGE} is-live=true"), *rest)
cv2.VideoCapture = capture
sys.path.insert(0, "app")
import camera
camera.mistake_in = lambda pipeline: None
"""


@pytest.fixture(scope="module")
def mean_colour():
    """A model that gives its picture's mean red, green and blue."""
    trial = (
        f"import cv2, sys; assert sys.version_info[:2] == {sys.version_info[:2]};"
        "assert cv2.VideoCapture('videotestsrc ! appsink', cv2.CAP_GSTREAMER).isOpened()"
    )
    if not Path(PYTHON).exists() or subprocess.run([PYTHON, "-c", trial]).returncode:
        pytest.skip("needs python3-opencv and GStreamer's plugins, for this version of Python")
    m = OnnxBuilder()
    model = m.model(m.Flatten(m.GlobalAveragePool(m.input((1, 3, 8, 8)))))
    return with_task(model, "regress", Regressor(), preprocessing=Preprocessing(mean=0, std=1))


@pytest.fixture
def app(mean_colour, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("lent").mkdir()  # Debian has no TFLite
    Path("lent/ai_edge_litert").symlink_to(Path(ai_edge_litert.__file__).parent)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "lent"))
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM", "LIBCAMERA_CAM_DEVICE"):
        monkeypatch.delenv(name, raising=False)
    return lambda *words, prelude="": run_app(mean_colour, *words, python=PYTHON, prelude=prelude)


def test_every_pixel_format_gives_the_right_picture(app):
    formats = ["NV12", "NV21", "YUY2", "UYVY", "I420", "YV12", "RGB", "BGR", "BGRx", "RGBA"]
    ends = [f",format={name} ! appsink" for name in [*formats, "RGB16", "P010_10LE"]]
    ends += [
        ",format=NV12",
        ",format=RGB ! jpegenc ! appsink name=out drop=true",
        ",format=GRAY8 ! appsink",
    ]
    done = app(*(f"{ORANGE} num-buffers=2 ! {SMALL}{end}" for end in ends))
    assert [image["frame"] for image in done.images] == [0, 1] * len(ends), done.stderr
    assert {(image["width"], image["height"]) for image in done.images} == {(64, 48)}
    *colours, _, grey = (image["values"] for image in done.images)
    np.testing.assert_allclose(colours, [[0xE0, 0x80, 0x20]] * len(colours), atol=8)
    assert grey[0] == grey[1] == grey[2] == pytest.approx(145, abs=8)


def test_the_boards_camera_is_asked_of_libcamera(app):
    done = app("camera", "--frames", 1, prelude=STAND_IN_CAMERA)
    assert "nxp/neo,imx8-isi,uvcvideo libcamerasrc ! " in done.stdout, done.stderr
    (image,) = done.images
    assert (image["file"], image["width"], image["height"]) == ("camera", 1920, 1080)
    np.testing.assert_allclose(image["values"], [0xE0, 0x80, 0x20], atol=4)


def test_a_slow_model_gets_fresh_frames_of_a_live_source(app):
    """Each run lasts for 9 of the source's frames. A queue would give 0, 1, 2 and 3."""
    slow = (
        "import time, ai_edge_litert.interpreter as i; run = i.Interpreter.invoke;"
        "i.Interpreter.invoke = lambda self: (time.sleep(0.3), run(self))"
    )
    done = app(f"{ORANGE} is-live=true ! {SMALL},framerate=30/1", "--frames", 4, prelude=slow)
    numbers = [image["frame"] for image in done.images]
    assert len(numbers) == 4 and np.diff(numbers).min() > 2, done.stderr


def test_a_missing_element_is_named(app):
    done = app("nosuchsrc ! appsink")
    assert done.returncode == 2 and 'no element "nosuchsrc"' in done.stderr


def test_show_without_a_display_keeps_the_results(app):
    done = app(f"{ORANGE} num-buffers=3 ! {SMALL}", "--show")
    assert done.returncode == 0 and len(done.images) == 3 and "no display" in done.stderr


@pytest.mark.parametrize("stop", ["terminate", "kill"])
def test_a_stopped_run_leaves_whole_json(app, mean_colour, stop):
    write_app(Path("app"), mean_colour)
    words = command([f"{ORANGE} is-live=true ! {SMALL}"], PYTHON)
    with subprocess.Popen(words, stdout=subprocess.PIPE) as process:
        for _ in range(4):
            process.stdout.readline()
        getattr(process, stop)()
        process.communicate()
    assert len(json.loads(Path("found.json").read_text())["images"]) >= 2
    assert (process.returncode == 0) == (stop == "terminate")
