import json
import os
from dataclasses import replace

import pytest

from neutronkit.board.findings import check_board, troubles
from neutronkit.board.survey import survey
from neutronkit.graph import Quant
from support.boards import NEW_SDK, NXP_PLACES, write_nxp_runtime, write_script
from support.programs import SDK_3, increment_model, nxp_model, plain_model
from support.quantized import QuantizedBuilder


@pytest.fixture
def doctor(cli, tmp_path):
    def run(model, *flags):
        (path := tmp_path / "model.tflite").write_bytes(model)
        return cli("neutronkit", "doctor", path, *flags)

    return run


def test_the_boards_files_count_and_the_bsp_is_a_hint(board, doctor, tmp_path):
    done = doctor(nxp_model(), *board.flags, "--json", tmp_path / "out.json")
    assert done.code == 0
    assert "both of SDK 3.0.1+0Xd5d7918e" in done.out
    assert "hint     BSP LF_6.12.49_2.2.0 usually comes with SDK 2.2.2" in done.out
    assert "2.19.0" in done.out
    assert json.loads((tmp_path / "out.json").read_text())["board"]["soc"] == "i.MX95"


@pytest.mark.parametrize("version", [NEW_SDK, "3.0.1-0X11111111"])
def test_another_release_or_build_is_a_mismatch(board, doctor, version):
    write_nxp_runtime(board.root, version, NXP_PLACES)
    done = doctor(nxp_model(), *board.flags)
    assert done.code == 1
    for text in ("Microcode version mismatch", "d5d7918e", version[-8:], "--nxp-runtime"):
        assert text in done.out


def test_files_that_disagree_are_a_problem(board, cli):
    (board.root / "lib/libNeutronDriver.so").write_bytes(b"\0" + NEW_SDK.encode())
    done = cli("neutronkit", "doctor", *board.flags)
    assert done.code == 1
    assert "own files disagree" in done.out


def test_missing_files_and_another_chip_are_problems(board, doctor):
    (board.root / "lib/firmware/NeutronFirmware.elf").unlink()
    done = doctor(nxp_model(SDK_3.replace("imx95", "imx943")), *board.flags)
    assert done.code == 1
    assert "lacks NXP's /lib/firmware/NeutronFirmware.elf" in done.out
    assert "for the target imx95" in done.out


def test_our_model_needs_a_runtime_that_reads_its_format(board, cli, doctor):
    assert "lacks neutronkit's runtime" in doctor(increment_model(), *board.flags).err
    cli("neutronkit", "deploy", "--runtime", *board.flags)
    assert doctor(increment_model(), *board.flags).code == 0
    library = board.root / "opt/neutronkit/lib/libneutronkit_delegate.so"
    library.write_bytes(b"\0neutronkit runtime 0.0.1 format 0\0")
    assert "Microcode version mismatch!" in doctor(increment_model(), *board.flags).err


def test_an_uncompiled_model_and_cpu_operators_are_named(doctor):
    assert "no NPU graph" in doctor(plain_model()).out
    assert (
        "fall back to the CPU: 2 ADD, 1 MUL" in doctor(increment_model(["ADD", "MUL", "ADD"])).out
    )


@pytest.mark.parametrize(("score_scale", "warned"), [(1 / 256, True), (1.0, False)])
def test_scores_that_share_a_scale_with_boxes(doctor, score_scale, warned):
    b = QuantizedBuilder()
    boxes, scores = b.activation((1, 4), Quant.of(2.6)), b.activation((1, 4), Quant.of(score_scale))
    joined = b.op("CONCATENATION", [boxes, b.requantize(scores, quant=boxes.quant)], axis=1)
    assert ("very different ranges" in doctor(b.model(joined)).out) == warned


def test_missing_and_shadowed_commands_are_found(cli, tmp_path, monkeypatch):
    write_script(tmp_path / "ours/neutronkit", "")
    write_script(tmp_path / "ours/onnx2quant", "")
    theirs = write_script(tmp_path / "sdk/onnx2tflite", "")
    monkeypatch.setenv("PATH", os.pathsep.join(str(tmp_path / name) for name in ("sdk", "ours")))
    out = cli("neutronkit", "doctor").out
    assert "not found on the PATH: tflite-profiler" in out
    assert f"first on the PATH: {theirs}." in out


def test_the_advice_leads_to_nxps_compiler(cli, tmp_path):
    for model, message in (
        (plain_model(), "no NPU graph"),
        (increment_model(), "never on the NPU"),
    ):
        (path := tmp_path / "m.tflite").write_bytes(model)
        checks = cli("neutronkit", "doctor", path).out.partition("Troubleshooting")[0]
        assert message in checks
        assert "--vendor-compiler" in checks


def test_a_board_root_alone_is_a_mounted_image(cli, tmp_path):
    image = write_nxp_runtime(tmp_path / "image", NEW_SDK, NXP_PLACES)
    (image / "lib").symlink_to("usr/lib")
    (image / "usr/lib/modules/6.12.49-lts").mkdir(parents=True)
    (model := tmp_path / "m.tflite").write_bytes(nxp_model())
    done = cli("neutronkit", "doctor", model, "--board-root", image)
    assert done.code == 1
    assert "Microcode version mismatch" in done.err
    assert "LF_6.12.49_2.2.0" in done.out
    assert "/dev/neutron0" not in done.out
    assert cli("neutronkit", "doctor", "--board-root", tmp_path).code == 2


@pytest.mark.parametrize(
    ("firmware", "kernel", "is_warned"),
    [("3.2.3", "6.18.20-lts-next", True), ("3.2.1", "6.18.37", False), ("3.1.2", "6.18.20", False)],
)
def test_new_firmware_needs_a_new_kernel(board, firmware, kernel, is_warned):
    write_nxp_runtime(board.root, f"{firmware}-0X11111111", NXP_PLACES)
    findings = check_board(replace(survey(board.board), kernel=kernel), None)
    assert any("mailbox" in text for text in troubles(findings)) == is_warned
