"""What holds for every command."""

import json
import signal
import subprocess
import sys
import sysconfig
import time
import tomllib
from pathlib import Path

import numpy as np
import pytest

import neutronkit
from neutronkit.cli.commands import COMMANDS
from support.flatbuffers import edited, small_model

ROOT = Path(__file__).parents[2]
SCRIPTS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"]
ONNX = (ROOT / "examples" / "digits" / "digits.onnx").read_bytes()

# Each command that reads a model. MODEL is the bad file, and OUT a file that must survive.
READERS = [
    "build MODEL --dataset in --output OUT.d",
    "convert MODEL -o OUT",
    "onnx2quant MODEL -u -o OUT",
    "serialize in --model MODEL -o OUT.d",
    "profile --input MODEL --use_random_data --output OUT",
    "quantize --input MODEL --dataset in --output OUT",
    "evaluate MODEL MODEL --dataset in --json OUT",
    "optimize --input MODEL --output OUT",
    "compile --input MODEL --output OUT",
    "run --input MODEL --use-random-data --output-results OUT",
    "benchmark --graph MODEL --json OUT",
    "inspect MODEL --json OUT",
    "disassemble MODEL --json OUT",
    "doctor MODEL --json OUT",
]


def huge(file):
    file.subgraphs[0].tensors[0].shape = [1, 99999, 99999, 1]


def cyclic(file):
    file.subgraphs[0].operators[0].inputs = [6, 1, 2]


BAD_MODELS = {
    "missing": None,
    "empty": b"",
    "text": b"<html>Not found</html>",
    "pointer": b"version https://git-lfs.github.com/spec/v1\n",
    "truncated_tflite": small_model()[:400],
    "truncated_onnx": ONNX[:5000],
    "huge": edited(small_model(), huge),
    "cyclic": edited(small_model(), cyclic),
}


@pytest.mark.parametrize("line", READERS, ids=lambda line: line.split()[0])
def test_a_bad_model_gets_one_message_and_costs_nothing(cli, tmp_path, monkeypatch, line):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    np.zeros(16, np.float32).tofile("in/0.bin")
    Path("OUT").write_text("precious")
    for name, data in BAD_MODELS.items():
        if data is not None:
            Path(name).write_bytes(data)
        before = set(tmp_path.iterdir())
        done = cli("neutronkit", *line.replace("MODEL", name).split())
        assert (done.code, done.err.count("\n")) == (2, 1), done.err
        assert f"error: {name}: " in done.err
        assert "internal error" not in done.err
        assert set(tmp_path.iterdir()) == before
        assert Path("OUT").read_text() == "precious"


def test_an_error_sends_no_escape_codes_to_the_terminal(cli):
    done = cli("neutronkit", "inspect", "\x1b[2J.tflite")
    assert done.code == 2
    assert "\x1b" not in done.err


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command.name)
def test_help_and_version(cli, command):
    done = cli("neutronkit", command.name, "--help")
    assert done.code == 0
    assert all(word in done.out for word in ("example:", "--json", "--quiet", "--verbose"))
    assert neutronkit.__version__ in cli("neutronkit", command.name, "--version").out


def test_vendor_names_are_installed_in_both_spellings():
    names = {name for command in COMMANDS for name in command.vendor_names}
    spelled = {name.replace(*swap) for name in names for swap in ("-_", "_-")}
    assert set(SCRIPTS) == spelled | {"neutronkit"}
    script = Path(sysconfig.get_path("scripts"), "tflite_profiler")
    usage = subprocess.run([script, "--help"], capture_output=True, text=True, check=True).stdout
    assert usage.startswith("usage: tflite_profiler")


def test_help_imports_nothing_heavy():
    code = (
        "import sys; from neutronkit.cli.main import COMMANDS, make_parser\n"
        "[make_parser(command, '').format_help() for command in COMMANDS]; print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "neutronkit.cli.build" in loaded
    assert not {"numpy", "rich", "onnx", "ai_edge_litert", "jinja2", "PIL"} & set(loaded)


def test_quiet_prints_nothing_and_json_holds_the_result(cli, tmp_path):
    (tmp_path / "m.tflite").write_bytes(small_model())
    done = cli("neutronkit", "inspect", tmp_path / "m.tflite", "--quiet", "--json", tmp_path / "j")
    assert (done.code, done.out, done.err) == (0, "", "")
    assert json.loads((tmp_path / "j").read_text())["inputs"][0]["name"] == "x"


def test_json_never_replaces_an_input(cli, tmp_path):
    (tmp_path / "m.tflite").write_bytes(small_model())
    done = cli("neutronkit", "inspect", tmp_path / "m.tflite", "--json", tmp_path / "m.tflite")
    assert done.code == 2
    assert (tmp_path / "m.tflite").read_bytes() == small_model()


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("interrupt", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_no_partial_output(tmp_path, interrupt):
    (tmp_path / "m.tflite").write_bytes(small_model())
    np.save(tmp_path / "in.npy", np.zeros((100_000, 16), np.float32))
    (out := tmp_path / "out").mkdir()
    line = ["run", "--input", tmp_path / "m.tflite", "--dataset", tmp_path / "in.npy"]
    with subprocess.Popen(
        [sys.executable, "-m", "neutronkit", *line], cwd=out, stderr=subprocess.PIPE, text=True
    ) as child:
        while not any(out.iterdir()) and child.poll() is None:
            time.sleep(0.01)
        child.send_signal(interrupt)
        assert child.communicate()[1].endswith("interrupted.\n")
    assert child.returncode == 130
    assert not any(out.iterdir())


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_an_interrupt_among_the_first_imports_prints_no_traceback():
    script = (
        "import os, runpy, signal, sys\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "sys.addaudithook(lambda event, args: event == 'import' and args[0] == 'argparse'"
        " and os.kill(os.getpid(), signal.SIGINT))\n"
        "runpy.run_module('neutronkit')"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, check=False)
    assert (done.returncode, done.stderr) == (-signal.SIGINT, b"")


def test_every_public_name_is_documented():
    manual = (ROOT / "docs/reference/python-api.md").read_text()
    for name in set(neutronkit.__all__) - {"__version__"}:
        assert getattr(neutronkit, name).__name__ == name
        assert f"`{name}" in manual
