import hashlib
import json
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import neutronkit
from neutronkit.quantizer.calibrate.profile_file import read_profile
from neutronkit.quantizer.calibrate.profiler import profile_model
from neutronkit.runtime.libraries import DELEGATE, library_path
from neutronkit.tflite import Session, read_indexed, read_model
from support.boards import board, sshd, write_script
from support.flow_b import small_cnn, sqnr
from support.nxp_compiler import write_program
from support.onnx_models import run_onnx

__all__ = ["board", "sshd"]

DIGITS = Path(__file__).parents[1] / "examples" / "digits"
NCHW = np.random.default_rng(0).random((20, 3, 12, 12), np.float32)


@pytest.fixture
def cnn(tmp_path):
    path = tmp_path / "my nét.onnx"
    path.write_bytes(small_cnn().SerializeToString())
    return path


@pytest.fixture
def photos(tmp_path):
    folder = tmp_path / "phötos 1"
    folder.mkdir()
    for index, sample in enumerate(NCHW):
        pixels = (255 * sample).astype(np.uint8).transpose(1, 2, 0)
        Image.fromarray(pixels).save(folder / f"{index}.png")
    return folder


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def real_output(result, nchw):
    session = Session(result.int8_model)
    (x,), (y,) = session.inputs, session.outputs
    (stored,) = session.run([x.quant.quantize(nchw.transpose(0, 2, 3, 1), x.dtype)])
    return y.quant.dequantize(stored)


def test_the_demo(cli, tmp_path):
    done = cli(
        *("neutronkit", "build", DIGITS / "digits.onnx", "--dataset", DIGITS / "samples.npz"),
        *("--output", tmp_path, "--min-offload", "100", "--min-sqnr", "25"),
    )
    assert done.code == 0, done.err
    record = json.loads((tmp_path / "build.json").read_text())
    assert (record["samples"]["calibration"], record["samples"]["evaluation"]) == (200, 397)
    assert record["task"]["int8"] > record["task"]["float"] - 1 > 95
    assert not {"task", "verdict", "notes"} & set(record["evaluation"])
    assert record["verification"]["bit_exact"]
    assert f"INT8 {record['task']['int8']:.1f}" in done.out
    assert len(done.out.splitlines()) < 25
    assert set(record["files"].values()) == {path.name for path in tmp_path.iterdir()}
    for name, digest in record["sha256"].items():
        assert hashlib.sha256((tmp_path / name).read_bytes()).hexdigest() == digest

    assert done.out.splitlines()[1].split()[:2] == ["Verdict", "good:"]
    next_step = done.out.partition("Next: ")[2]
    assert "digits_int8.tflite" in next_step
    assert "NXP's compiler" in next_step


def test_images_give_an_nhwc_integer_input(cli, cnn, photos, monkeypatch):
    monkeypatch.chdir(cnn.parent)
    done = cli("neutronkit", "build", cnn, "--dataset", photos)
    assert done.code == 0, done.err
    assert "RGB, p / 255" in done.out
    standard = read_model("my nét_build/my nét_int8.tflite").main
    assert repr(standard.inputs) == "[x: int8[1, 12, 12, 3]]"
    assert "CUSTOM" not in {op.kind for op in standard.ops}


@pytest.mark.parametrize("layout", [None, "nhwc"])
def test_raw_samples_have_the_source_models_layout_unless_told(cnn, tmp_path, layout):
    # The channels differ in range, so samples read in the wrong layout calibrate wrongly.
    samples = NCHW * np.float32([8, 1, 0.1])[:, None, None]
    (tmp_path / "in").mkdir()
    for index, sample in enumerate(samples):
        (sample.transpose(1, 2, 0) if layout else sample).tofile(tmp_path / "in" / f"{index}.bin")
    preprocessing = neutronkit.Preprocessing(layout=layout)
    from_files = neutronkit.build(cnn, tmp_path / "in", preprocessing=preprocessing, refine=False)
    assert from_files.int8_model == neutronkit.build(cnn, samples, refine=False).int8_model
    (expected,) = run_onnx(small_cnn(), {"x": samples[:1]})
    assert sqnr(expected, real_output(from_files, samples[:1])) > 25


def test_it_starts_at_whichever_step_the_file_needs(cli, cnn, tmp_path):
    (tmp_path / "npy").mkdir()
    for index, sample in enumerate(NCHW):
        np.save(tmp_path / "npy" / f"{index}.npy", sample[None])
    qdq = tmp_path / "qdq.onnx"
    assert cli("onnx2quant", cnn, "-o", qdq, "-c", f"x;{tmp_path / 'npy'}").code == 0
    float_model = neutronkit.convert(cnn, keep_io_format=False).model
    int8_model = neutronkit.quantize(float_model, dataset=NCHW).model
    (expected,) = run_onnx(small_cnn(), {"x": NCHW[:1]})

    for kind, model, dataset in [
        ("quantized ONNX", qdq, None),
        ("float TFLite", float_model, NCHW),
        ("quantized TFLite", int8_model, None),
    ]:
        result = neutronkit.build(model, dataset)
        assert (result.source_kind, result.compilation.operators.cpu) == (kind, 0)
        assert [(port.name, port.type) for port in result.inputs] == [("x", "int8")]
        assert (result.evaluation is None) == (dataset is None)
        assert sqnr(expected, real_output(result, NCHW[:1])) > 25


@pytest.mark.parametrize(
    "gate",
    [["--min-sqnr", "150", "--no-mixed-precision"], ["--min-offload", "100%", "--keep-float", "y"]],
)
def test_a_missed_gate_exits_with_1_and_keeps_the_last_build(cli, cnn, photos, tmp_path, gate):
    out = tmp_path / "out"
    line = ("neutronkit", "build", cnn, "--dataset", photos, "--no-refine", "--output", out)
    assert cli(*line).code == 0
    good = contents(out)

    done = cli(*line, *gate)

    assert done.code == 1
    assert f"{gate[0]} asks for" in done.err
    after = contents(out)
    assert json.loads(after.pop("build.failed.json"))["failed_checks"]
    assert after.pop("report.failed.html")
    assert {name: x for name, x in after.items() if "failed_pictures" not in name} == good
    assert cli(*line).code == 0
    assert contents(out) == good


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "needs samples"),
        (["--dataset", "nowhere"], "nowhere: no such file or folder"),
        (["--target", "imx8"], "unknown target"),
        (["--vendor-compiler", "nowhere"], "no such program"),
    ],
)
def test_bad_input_leaves_no_folder(cli, cnn, tmp_path, flags, message):
    done = cli("neutronkit", "build", cnn, "--output", tmp_path / "a" / "b", *flags)
    assert (done.code, done.err.count("\n")) == (2, 1)
    assert message in done.err
    assert not (tmp_path / "a").exists()


def test_a_failing_vendor_compiler_costs_no_work(cnn, tmp_path):
    compiler = write_script(tmp_path / "nc", "echo Internal error; exit 1")
    with pytest.raises(neutronkit.NeutronKitError, match="Internal error"):
        neutronkit.build(cnn, NCHW, output=tmp_path / "out", refine=False, vendor_compiler=compiler)
    assert "my nét_int8.tflite" in contents(tmp_path / "out")


def test_it_goes_on_to_the_board(cli, cnn, photos, tmp_path, board):
    compiler = write_program(tmp_path / "nc", version="3.0.1+0Xd5d7918e")
    board.play_benchmark("count=50 first=1300 curr=1200 min=1190 max=1300 avg=1234 std=9\n")
    done = cli(
        *("neutronkit", "build", cnn, "--dataset", photos, "--no-refine", "-o", tmp_path / "out"),
        *(
            "--task",
            "classify",
            "--vendor-compiler",
            compiler,
            "--runtime",
            library_path(DELEGATE).parent,
            *board.flags,
        ),
    )
    assert done.code == 0, done.err
    assert "Measured 1.234 ms on testboard" in done.out
    vendor_model = (tmp_path / "out" / "my nét_vendor.tflite").read_bytes()
    assert (board.root / "model").read_bytes() == vendor_model
    app = board.root / "opt/neutronkit/apps/my nét_app"
    assert (app / "model_vendor.tflite").read_bytes() == vendor_model


def test_stages_hand_over_graphs_and_not_files():
    calls = Counter()

    def profiler(frame, event, _):
        if event == "call":
            calls[frame.f_code] += 1

    sys.setprofile(profiler)
    try:
        neutronkit.build(DIGITS / "digits.onnx", DIGITS / "samples.npz", refine=False)
    finally:
        sys.setprofile(None)
    assert calls[read_indexed.__code__] == 1, "only the compiled file is read back, to verify it"
    assert calls[profile_model.__code__] == 1
    assert calls[read_profile.__code__] == 0


def test_two_samples_build_a_model_and_prove_nothing(cnn):
    result = neutronkit.build(cnn, NCHW[:2])
    assert (result.samples.calibration, result.samples.evaluation) == (1, 1)
    assert result.verdict == "unknown"
