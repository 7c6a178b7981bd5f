"""Processes, shells and installations, which differ between systems. These run on Windows too."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from neutronkit.vendor.process import run_process
from neutronkit.wording import shell_words
from support.flatbuffers import small_model

DIGITS = Path(__file__).parents[1] / "examples" / "digits"


def python(*words, **options):
    return subprocess.run([sys.executable, *words], capture_output=True, text=True, **options)


def test_a_hung_compiler_is_ended_with_the_process_that_it_started(tmp_path):
    beat = "import time\nwhile True: open('beats', 'a').write('.'); time.sleep(0.02)"
    wrapper = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {beat!r}])"
    for seconds in (1, 4, 16):  # until the inner one has had the time to start
        assert run_process([sys.executable, "-c", wrapper], str(tmp_path), seconds).status is None
        if (tmp_path / "beats").exists():
            break
    time.sleep(0.2)
    beats = (tmp_path / "beats").read_text()
    time.sleep(0.5)
    assert (tmp_path / "beats").read_text() == beats


def test_a_crash_gets_a_message_where_there_is_no_fork(tmp_path):
    (tmp_path / "m.tflite").write_bytes(small_model())
    (tmp_path / "sitecustomize.py").write_text(
        "import faulthandler, ai_edge_litert.interpreter as litert, neutronkit.isolation as it\n"
        "it.CAN_FORK = False\n"
        "litert.Interpreter.invoke = lambda self: faulthandler._read_null()\n"
    )
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path)}}
    done = python("-m", "neutronkit", "benchmark", "--graph=m.tflite", **options)
    assert done.returncode == 2
    assert "error: LiteRT crashed while trying to run m.tflite" in done.stderr
    assert "a bad memory access" in done.stderr
    assert python("-m", "neutronkit", "inspect", "m.tflite", **options).returncode == 0


def test_printed_words_can_be_pasted_into_the_shell():
    words = ["my models/a&b (1).tflite", "x:(1,3,8,8)", "a;b", "plain", "it's"]
    show = "import json, sys; print(json.dumps(sys.argv[1:]))"
    line = shell_words(sys.executable, "-c", show, *words)
    assert json.loads(subprocess.check_output(line, shell=True)) == words


@pytest.mark.skipif(sys.platform == "win32", reason="it is the same there, and slow under Wine")
def test_without_the_executor_a_build_still_makes_the_int8_model(tmp_path):
    options = {"cwd": tmp_path, "env": os.environ | {"NEUTRONKIT_NATIVE_DIR": str(tmp_path)}}
    line = ("build", DIGITS / "digits.onnx", "--dataset", DIGITS / "samples.npz", "--no-refine")
    done = python("-m", "neutronkit", *line, **options)
    assert done.returncode == 0, done.stderr
    assert "has no executor" in done.stdout
    models = {path.name for path in tmp_path.glob("digits_build/*.tflite")}
    assert models == {"digits_float.tflite", "digits_int8.tflite"}
    done = python("-m", "neutronkit", "delegate-path", **options)
    assert (done.returncode, "C++ compiler" in done.stderr) == (2, True)
    done = python("-m", "neutronkit", "doctor", "digits_build/digits_int8.tflite", **options)
    assert (done.returncode, "C++ compiler" in done.stdout) == (0, True)
