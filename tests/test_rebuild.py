"""A build loses nothing of the user's, leaves nothing stale, and leaks nothing."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import neutronkit
from neutronkit import CheckFailed
from neutronkit.tflite import read_model
from support import heads, nxp_compiler
from support.flow_b import small_cnn

NCHW = np.random.default_rng(0).random((20, 3, 12, 12), np.float32)
CNN = small_cnn().SerializeToString()


@pytest.fixture
def build(tmp_path):
    project = tmp_path / "private place"
    (project / "photos").mkdir(parents=True)
    (project / "yolo.onnx").write_bytes(heads.yolov8().onnx.SerializeToString())
    for index, photo in enumerate(heads.photos(8, size=(80, 64))):
        Image.fromarray(photo).save(project / "photos" / f"{index}.png")

    def run(**options):
        return neutronkit.build(
            project / "yolo.onnx",
            project / "photos",
            output=project / "out",
            refine=False,
            **options,
        )

    return run


@pytest.fixture
def compiler(tmp_path):
    if sys.platform != "win32":
        return nxp_compiler.write_program(tmp_path / "nc")
    (tmp_path / "nc.cmd").write_text(f'@"{sys.executable}" -P "{nxp_compiler.__file__}" {{}} %*')
    return tmp_path / "nc.cmd"


def test_a_rebuild_keeps_what_the_user_did(build):
    out = build().folder
    app, vendor = out / "yolo_app" / "app.py", out / "yolo_app" / "model_vendor.tflite"
    app.write_text(edited := app.read_text() + "# mine\n")
    vendor.write_bytes(b"compiled by the user")
    (recipe := out / "recipe.toml").write_text(commented := "# why\n" + recipe.read_text())

    assert not any("files of yours" in warning for warning in build().warnings)
    assert (app.read_text(), recipe.read_text()) == (edited, commented)
    assert vendor.read_bytes() == b"compiled by the user"

    changed = build(calibration_samples=2)
    assert (out / "yolo_app" / "model.tflite").read_bytes() == changed.int8_model
    assert app.read_text() == edited
    assert not vendor.exists(), "it was compiled from the earlier model"
    assert vendor.with_name("model_vendor.tflite.old").read_bytes() == b"compiled by the user"
    assert (out / "recipe.toml.old").read_text() == commented
    assert "model_vendor.tflite.old" in changed.warnings[-1]


def test_the_recipe_repeats_what_was_chosen_for_the_user(build):
    first = build()
    assert len(first.choices) == 2, "the task and the preprocessing"
    again = neutronkit.build(first.folder / "recipe.toml", cache=False)
    assert (again.choices, again.sha256) == ((), first.sha256)


def test_a_rebuild_leaves_nothing_stale(build, compiler):
    out = build(vendor_compiler=compiler).folder
    (out / "notes.txt").write_text("mine")
    result = build(task="none")
    found = {path.relative_to(out).as_posix() for path in out.rglob("*") if path.is_file()}
    assert found == {*result.sha256, "notes.txt", "build.json", "report.html"}
    assert not (out / "yolo_app").exists()


def test_another_models_files_stay(build):
    out = build().folder
    neutronkit.build(CNN, NCHW, output=out, refine=False)
    assert (out / "yolo_int8.tflite").exists() and (out / "yolo_app" / "app.py").exists()


def test_a_record_cannot_remove_files_outside_of_the_build(build):
    result = build()
    (beside := result.folder.parent / "copy.tflite").write_bytes(result.int8_model)
    record = json.loads((result.folder / "build.json").read_text())
    digest = record["sha256"]["yolo_int8.tflite"]
    record["sha256"] |= {"yolo_app/../../copy.tflite": digest, str(beside): digest}
    (result.folder / "build.json").write_text(json.dumps(record))
    build()
    assert beside.exists()


def test_no_file_holds_a_path_of_this_machine(build, compiler, tmp_path):
    out = build(vendor_compiler=compiler).folder
    for path in filter(Path.is_file, out.rglob("*")):
        for secret in (tmp_path.name, "private place"):
            assert secret.encode() not in path.read_bytes(), path


def test_a_broken_model_fails_as_a_gate_does(tmp_path):
    out = tmp_path / "out"
    good = neutronkit.build(CNN, NCHW, output=out, refine=False).int8_model
    # Samples that dwarf the others leave those no step of the input's scale.
    spoiled = {"calibration": NCHW * 1e4, "evaluation": NCHW}
    with pytest.raises(CheckFailed, match="broken") as failure:
        neutronkit.build(
            CNN, split(tmp_path, spoiled), output=out, refine=False, mixed_precision=False
        )
    assert failure.value.result.compilation is None
    assert (out / "model_int8.tflite").read_bytes() == good
    assert "broken" in (out / "report.failed.html").read_text()


def split(folder, parts):
    for name, samples in zip(("train", "val"), parts.values(), strict=True):
        (folder / "data" / name).mkdir(parents=True)
        for index, sample in enumerate(samples):
            np.save(folder / "data" / name / f"{index}.npy", sample)
    return folder / "data"


@pytest.mark.parametrize("gate", [{"max_ram": "1K"}, {"max_flash": 1000}, {"max_latency": 1e-4}])
def test_the_gates_on_the_chip(gate):
    with pytest.raises(CheckFailed, match=f"--{next(iter(gate)).replace('_', '-')} asks for"):
        neutronkit.build(CNN, NCHW, target="mcxn94x", refine=False, **gate)


def test_a_model_too_large_for_the_mcu_fails(tmp_path):
    (tmp_path / "tiny.toml").write_text('format = 1\nbase = "mcxn94x"\nsram_bytes = 2048\n')
    options = {"target": tmp_path / "tiny.toml", "refine": False}
    with pytest.raises(CheckFailed, match="does not fit"):
        neutronkit.build(CNN, NCHW, **options)
    assert neutronkit.build(CNN, NCHW, max_ram="1M", **options).micro.arena_bytes > 2048


def test_the_record_gives_an_outputs_transpose():
    first = small_cnn().graph.node[0].output
    result = neutronkit.build(CNN, NCHW, outputs=list(first), refine=False)
    assert result.outputs[0].order == (0, 2, 3, 1)
    assert read_model(result.int8_model).main.outputs[0].shape == result.outputs[0].shape
