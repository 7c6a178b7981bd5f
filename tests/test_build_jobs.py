"""`build` with a task, with camera bytes, and with NXP's compiler in the loop."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import neutronkit
from neutronkit import CheckFailed, NeutronKitError, Preprocessing
from neutronkit.api import build as building
from neutronkit.tflite import Session, read_model, write_model
from support import heads
from support.flow_b import small_cnn, sqnr
from support.nxp_compiler import write_program
from support.onnx_models import OnnxBuilder, run_onnx

DIGITS = Path(__file__).parents[1] / "examples" / "digits"
PIXELS = np.random.default_rng(0).integers(0, 256, (20, 12, 12, 3), np.uint8)
NCHW = PIXELS.transpose(0, 3, 1, 2) / np.float32(255)
CNN = small_cnn().SerializeToString()


@pytest.fixture
def detector(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("yolo.onnx").write_bytes(heads.yolov8().onnx.SerializeToString())
    Path("photos").mkdir()
    for index, photo in enumerate(heads.photos(6, size=(80, 64))):
        Image.fromarray(photo).save(f"photos/{index}.png")
    return ("neutronkit", "build", "yolo.onnx", "--dataset", "photos", "--no-refine")


def record_of(folder):
    return json.loads(Path(folder, "build.json").read_text())


def test_from_a_detector_to_boxes(cli, detector):
    done = cli(*detector)
    assert done.code == 0, done.err
    assert 'task = "detect"' in Path("yolo_build/recipe.toml").read_text()
    record = record_of("yolo_build")
    assert record["task"]["name"] == "detect"
    assert record["task"]["agreement"]["boxes_kept"] > 0
    assert record["forecast"]["cpu_operators"] == []
    assert "top-1" not in done.out

    model = "yolo_build/yolo_int8.tflite"
    assert cli("neutronkit", "predict", model, "photos/0.png", "--json", "ours.json").code == 0
    app = [sys.executable, "yolo_build/yolo_app/app.py", "photos/0.png", "--json", "app.json"]
    subprocess.run(app, check=True, capture_output=True)
    ours, apps = (json.loads(Path(n).read_text())["images"][0] for n in ("ours.json", "app.json"))
    assert len(ours["detections"]) == len(apps["detections"]) > 0


@pytest.mark.parametrize("flags", [["--task", "none"], ["--decode", "graph"]])
def test_the_outputs_stay_if_that_is_asked_for(cli, detector, flags):
    done = cli(*detector, *flags)
    assert done.code == 0, done.err
    assert len(read_model("yolo_build/yolo_int8.tflite").main.outputs) == 1
    assert Path("yolo_build/yolo_app").exists() == ("graph" in flags)


def test_an_app_does_not_keep_an_earlier_builds_vendor_model(cli, detector, tmp_path):
    compiler = write_program(tmp_path / "nc")
    assert cli(*detector, "--task", "detect", "--vendor-compiler", compiler).code == 0
    in_app = Path("yolo_build/yolo_app/model_vendor.tflite")
    assert in_app.read_bytes() == Path("yolo_build/yolo_vendor.tflite").read_bytes()
    assert cli(*detector, "--task", "detect").code == 0
    assert not in_app.exists()


@pytest.mark.parametrize("color", ["rgb", "bgr"])
def test_camera_bytes_go_straight_in(color):
    mean, std = np.float32([120, 110, 100]), np.float32([60, 50, 70])
    preprocessing = Preprocessing(mean=mean, std=std, color=color)
    result = neutronkit.build(
        CNN, PIXELS // 2 + 64, preprocessing=preprocessing, camera_input=True, refine=False
    )
    (port,) = result.inputs
    assert (port.type, port.scale, port.zero_point) == ("uint8", 1, 0)
    frame = PIXELS[:1] // 2 + 64
    normalized = ((frame[..., ::-1] if color == "bgr" else frame) - mean) / std
    (expected,) = run_onnx(small_cnn(), {"x": normalized.transpose(0, 3, 1, 2)})
    session = Session(result.int8_model)
    assert sqnr(expected, session.outputs[0].quant.dequantize(session.run([frame])[0])) > 25


def test_camera_input_refuses_samples_that_are_no_pixels():
    with pytest.raises(NeutronKitError, match="not pixels from 0 to 255"):
        neutronkit.build(CNN, NCHW * 4000 - 2000, camera_input=True)


def test_the_vendor_compilers_result_decides_the_offload_gate(tmp_path):
    options = {"output": tmp_path / "out", "refine": False, "min_offload": 100}
    forecast = neutronkit.build(CNN, NCHW, **options).forecast
    assert (forecast.source, forecast.sdk_source) == ("forecast", "newest known")
    good = (tmp_path / "out" / "build.json").read_text()

    compiler = write_program(tmp_path / "nc", cpu=["CONV_2D"])
    with pytest.raises(CheckFailed, match="NXP's compiler put") as failure:
        neutronkit.build(CNN, NCHW, vendor_compiler=compiler, **options)

    real = failure.value.result.forecast
    assert (real.source, real.sdk_source) == ("vendor", "vendor compiler")
    assert {operator.type for operator in real.cpu_operators} == {"CONV_2D"}
    assert (tmp_path / "out" / "build.json").read_text() == good


def test_a_model_is_judged_again_if_an_operator_changed_its_form(tmp_path, monkeypatch):
    m = OnnxBuilder()
    x = m.Relu(m.conv(m.input((1, 3, 12, 12)), 8))
    model = m.model(m.ConvTranspose(x, m.random(8, 8, 2, 2), strides=[2, 2])).SerializeToString()
    judged, real = [], building.evaluate_graphs

    def evaluate(reference, changed, *arguments, **options):
        judged.append((write_model(changed), real(reference, changed, *arguments, **options)))
        return judged[-1][1]

    monkeypatch.setattr(building, "evaluate_graphs", evaluate)
    compiler = write_program(tmp_path / "nc", crash=["TRANSPOSE_CONV"])
    result = neutronkit.build(model, NCHW, vendor_compiler=compiler, refine=False, task="none")

    ((shipped, evaluation),) = judged
    assert "TRANSPOSE_CONV" not in read_model(result.int8_model).main.type_counts()
    assert (result.int8_model, result.evaluation.outputs) == (shipped, evaluation.outputs)
    assert result.verification.bit_exact


@pytest.mark.parametrize(("target", "step"), [("imx95", "--board"), ("mcxn94x", "firmware")])
def test_the_step_after_nxps_compiler_suits_the_chip(tmp_path, target, step):
    options = {"target": target, "vendor_compiler": write_program(tmp_path / "nc"), "refine": False}
    built = neutronkit.build(DIGITS / "digits.onnx", DIGITS / "samples.npz", **options)
    assert step in built.next_step


def test_a_model_that_came_quantized_gets_its_metric_and_no_verdict():
    samples = DIGITS / "samples.npz"
    made = neutronkit.build(DIGITS / "digits.onnx", samples, refine=False)
    given = neutronkit.build(made.int8_model, samples)
    assert (made.verdict, given.verdict) == ("good", "unknown")
    assert given.task.int8 > 95
    assert np.isnan(given.task.float)
    with pytest.raises(NeutronKitError, match="quantized already, so --max-drop"):
        neutronkit.build(made.int8_model, samples, max_drop=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"camera_input": True, "input_type": "INT8"}, "Leave --input-type out"),
        ({"task": "sing"}, "task"),
        ({"max_drop": float("nan")}, "--max-drop"),
    ],
)
def test_options_that_cannot_hold_are_refused_first(options, message):
    with pytest.raises(NeutronKitError, match=message):
        neutronkit.build("nowhere.onnx", NCHW, **options)
