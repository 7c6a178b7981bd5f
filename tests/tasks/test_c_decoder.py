"""The C decoder finds what the Python one finds, in the same outputs."""

import ctypes
import shutil
import subprocess

import numpy as np
import pytest

from neutronkit import tasks
from neutronkit.tflite import read_model, write_model
from support import heads
from support.heads import HEIGHT, WIDTH, finished

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="no C compiler")
STRICT = ["-pedantic", "-Wall", "-Wextra", "-Werror", "-fPIC"]
DETECTION = np.dtype([("box", "4f4"), ("score", "f4"), ("class", "i4"), ("place", "2i4")])
CALLER = """
#include "model.h"
const void *model(void) { return &nk_model; }
const char *name(int index) { return nk_class_name(index); }
"""


@pytest.fixture(scope="module")
def decoder(tmp_path_factory):
    folder = heads.write_app(tmp_path_factory.mktemp("app"), finished("yolov8")) / "c"
    subprocess.run(["cc", "-std=c99", "-O1", *STRICT, "-c", "decode.c"], cwd=folder, check=True)
    return folder / "decode.o"


class InC:
    def __init__(self, model, decoder, folder):
        folder = heads.write_app(folder, model) / "c"
        (folder / "caller.c").write_text(CALLER)
        command = ["cc", "-std=c99", *STRICT, "-shared", "caller.c", decoder, "-lm", "-o", "a.so"]
        subprocess.run(command, cwd=folder, check=True)
        self.library = ctypes.CDLL(str(folder / "a.so"))
        self.library.model.restype, self.library.name.restype = ctypes.c_void_p, ctypes.c_char_p
        parsed = read_model(model)
        self.task = tasks.read_task(parsed)
        self.outputs, self.quant = heads.stored_outputs(parsed, heads.samples())
        pointers = (ctypes.c_void_p * len(self.outputs))(*(x.ctypes.data for x in self.outputs))
        self._common = ctypes.c_void_p(self.library.model()), pointers

    def call(self, function, *arguments):
        def typed(value):
            if isinstance(value, np.ndarray):
                return ctypes.c_void_p(value.ctypes.data)
            return ctypes.c_float(value) if isinstance(value, float) else value

        return getattr(self.library, function)(*self._common, *map(typed, arguments))

    def detect(self, capacity=999):
        found = np.zeros(capacity + 1, DETECTION)
        count = self.call("nk_detect", 0.25, 0.45, found, capacity)
        assert found["score"][-1] == 0, "it wrote past the end"
        return found[:count]

    def expected(self):
        return self.task.decode(self.outputs, quant=self.quant)


def assert_same_objects(found, expected):
    assert len(expected) >= 3
    np.testing.assert_array_equal(found["class"], expected.classes)
    np.testing.assert_allclose(found["score"], expected.scores, atol=1e-5)
    np.testing.assert_allclose(found["box"], expected.boxes, atol=0.01)


@pytest.mark.parametrize(
    ("name", "quantize", "cut"),
    [
        *((name, True, True) for name in ("yolov5", "yolov8", "yolov8 pose", "yolov8 segment")),
        *((name, True, True) for name in ("yolo26", "ssd with y first", "yunet", "fastestdet")),
        *(
            (name, True, True)
            for name in ("nanodet-plus", "palm", "fomo", "raw darknet", "rotated")
        ),
        *((name, False, False) for name in ("raw yolov5 after its sigmoid", "rotated without nms")),
        *((name, False, True) for name in ("detr", "ssd with irregular priors")),
        *((name, False, False) for name in ("yolov8 pose", "yolov10", "yolox")),
    ],
)
def test_detections(name, quantize, cut, decoder, tmp_path):
    c = InC(finished(name, quantize, cut), decoder, tmp_path)
    found, expected = c.detect(), c.expected()
    assert_same_objects(found, expected)
    names = c.task.names
    assert tuple(c.library.name(index).decode() for index in range(len(names))) == names
    for at in range(3):
        if expected.keypoints is not None:
            points = np.zeros_like(expected.keypoints[at])
            c.call("nk_keypoints", found[at:], points)
            np.testing.assert_allclose(points, expected.keypoints[at], atol=0.01)
        if expected.rotated is not None:
            box = np.zeros(5, np.float32)
            c.call("nk_rotated_box", found[at:], box)
            np.testing.assert_allclose(box, expected.rotated[at], atol=0.01)
        if expected.masks is not None:
            mask = [c.call("nk_in_mask", found[at:], x, y) for y, x in np.ndindex(HEIGHT, WIDTH)]
            assert (mask != expected.masks[at].ravel()).sum() <= 1 < sum(mask)


def test_simcc(decoder, tmp_path):
    c = InC(finished("simcc"), decoder, tmp_path)
    c.outputs[0][0, 0, 10:14] = 127  # a peak that INT8 has flattened
    points = np.zeros((heads.POINTS, 3), np.float32)
    c.call("nk_pose", points)
    np.testing.assert_allclose(points, c.expected().keypoints[0], atol=1e-3)
    assert points[0, 0] == 11.5 / 2


def test_a_small_array_keeps_the_best(decoder, tmp_path):
    c = InC(finished("yolov8"), decoder, tmp_path)
    every, few = c.detect(), c.detect(capacity=6)
    assert 0 < len(few) <= 6 < len(every) and few.tobytes() == every[: len(few)].tobytes()
    assert len(c.detect(capacity=0)) == 0


def test_the_best_class(decoder, tmp_path):
    m = heads.Net()
    model = heads.converted(m.model(m.Gemm(m.Flatten(m.maps[32]), m.random(48, 7) / 5)))
    model = heads.quantized(tasks.attach(model, tasks.recognise(model)))
    c, score = InC(write_model(model), decoder, tmp_path), np.zeros(1, np.float32)
    assert c.call("nk_best_class", 0, score) == c.expected().best()[0]
    assert score[0] == pytest.approx(c.expected().scores.max(), abs=1e-5)


@pytest.mark.skipif(not (shutil.which("c++") and shutil.which("nm")), reason="no C++ or no nm")
def test_it_allocates_nothing_and_suits_cpp(decoder):
    symbols = subprocess.run(["nm", decoder], capture_output=True, text=True, check=True).stdout
    by_kind = [line.split()[-2:] for line in symbols.splitlines()]
    maths = {"expf", "logf", "powf", "tanhf", "fmaxf", "fminf", "lrintf", "sqrtf"}
    maths |= {"sinf", "cosf", "sincosf"}
    needed = {name for kind, name in by_kind if kind == "U" and not name.startswith("_")}
    assert "expf" in needed and needed <= maths | {"memset", "memcpy", "memmove"}
    assert not any(kind in "bBdD" for kind, _ in by_kind), "it has state"
    command = ["c++", "-std=c++11", *STRICT, "-fsyntax-only", "-include", "model.h", "-xc++", "-"]
    subprocess.run(command, cwd=decoder.parent, input=b"", check=True)
