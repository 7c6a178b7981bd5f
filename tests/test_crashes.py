"""No model may end the process without a word."""

import os
import signal
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest
from ai_edge_litert import interpreter as litert

import neutronkit
from neutronkit.graph import ABSENT, Builder, Quant
from neutronkit.isolation import CAN_FORK, Crash, contained, native_call
from neutronkit.tflite import InterpreterError, Session, write_model
from support.onnx_models import OnnxBuilder

pytestmark = pytest.mark.skipif(not CAN_FORK, reason="crashes are contained on Linux")


def one_operator(kind, scales):
    b = Builder()
    inputs = [b.input(f"x{at}", (1, 4), np.int8) for at in range(len(scales) - 1)]
    b.graph.outputs = [b.op(kind, inputs)]
    b.graph.outputs[0].name = "y"
    for tensor, scale in zip([*inputs, *b.graph.outputs], scales, strict=True):
        if tensor.dtype == np.int8:
            tensor.quant = Quant.of(scale, -128)
    return write_model(b.graph)


@pytest.mark.parametrize(
    ("kind", "scales", "words"),
    [
        ("ADD", (0.1, 1e36, 0.1), "an input's scale, 1e+36, is too large"),
        ("SUB", (0, 0.1, 0.1), "it has a scale of 0"),
        ("SQUARED_DIFFERENCE", (1, 1, 1e-5), "an input's scale, 1, is too large"),
        ("LESS", (1, 1, None), "it compares at a scale of 1"),
        ("SOFTMAX", (1e-9, 1 / 256), "its input's scale, 1e-09, is too small"),
    ],
)
def test_scales_that_would_abort_litert(kind, scales, words):
    with pytest.raises(InterpreterError) as raised:
        Session(one_operator(kind, scales))
    assert f"{kind} 'y': {words}" in str(raised.value)


def test_a_missing_operand_and_a_stride_of_zero():
    b = Builder()
    x, weights = b.input("x", (1, 2, 2, 1)), b.constant(np.ones((1, 1, 1, 1), np.float32))
    graph = b.finish(
        b.op(
            "TRANSPOSE_CONV", [b.ints([1, 2, 2, 1]), weights, x, b.constant(np.ones(1, np.float32))]
        )
    )
    graph.ops[0].options["stride_h"] = 0
    with pytest.raises(InterpreterError, match="it has no stride"):
        Session(write_model(graph), "xnnpack")
    b = Builder()
    graph = b.finish(b.transpose(b.input("x", (2, 3)), (1, 0)))
    graph.ops[0].inputs[1] = ABSENT
    with pytest.raises(InterpreterError, match="its input 1 is left out"):
        Session(write_model(graph), "xnnpack")


def test_an_odd_scale_that_does_no_harm_still_runs():
    x = np.int8([[1, 2, 3, 4]])
    assert Session(one_operator("MAXIMUM", (0, 0, 0))).run([x, -x])[0].tolist() == x.tolist()


def test_a_command_names_the_operator(cli, tmp_path):
    (tmp_path / "m.tflite").write_bytes(one_operator("ADD", (1e30, 1, 1)))
    done = cli("benchmark_model", "--graph", tmp_path / "m.tflite", "--use_xnnpack=false")
    assert (done.code, "ADD 'y'" in done.err) == (2, True)


def test_results_errors_and_crashes_come_back():
    def crash():
        with native_call("Library", "adding"):
            os.abort()

    assert contained(lambda: np.arange(100_000)).sum() == 4_999_950_000
    with pytest.raises(KeyError):
        contained(lambda: {}["key"])
    with pytest.raises(Crash, match=r"Library crashed while adding \(SIGABRT"):
        contained(crash)


def crashing_on(word, real):
    def load(model, *arguments, **options):
        if word in model:
            os.kill(os.getpid(), signal.SIGSEGV)
        return real(model, *arguments, **options)

    return load


def test_when_onnx_runtime_crashes_the_other_reference_verifies(monkeypatch):
    crashing = crashing_on(b"Tanh", onnxruntime.InferenceSession)
    monkeypatch.setattr(onnxruntime, "InferenceSession", crashing)
    m = OnnxBuilder()
    y = m.Abs(m.Tanh(m.Neg(m.input((4,))), name="squash"))
    result = neutronkit.convert(m.model(y).SerializeToString())
    assert result.verified_against == "ONNX's reference evaluator"
    assert "ONNX Runtime crashed" in result.warnings[0]
    assert "at Tanh 'squash'" in result.warnings[0]


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="other processors do not trap")
def test_a_crash_in_litert_names_the_node():
    m = OnnxBuilder()
    x = m.input((4,), np.int32)
    lowest, minus_one = (m.Add(m.Sub(x, x), np.int32(number)) for number in (-(2**31), -1))
    y = m.Abs(m.Mod(lowest, minus_one, name="overflowing"))
    with pytest.raises(neutronkit.CheckFailed, match=r"LiteRT crashed.*SIGFPE.*'overflowing'"):
        neutronkit.convert(m.model(y).SerializeToString())


def test_a_command_that_crashes_says_what_was_running(tmp_path):
    (tmp_path / "m.tflite").write_bytes(one_operator("ADD", (0.1, 0.1, 0.1)))
    script = (
        "import os, sys, ai_edge_litert.interpreter as litert, neutronkit.cli.main as cli\n"
        "litert.Interpreter.invoke = lambda self: os.abort()\n"
        "sys.argv = ['benchmark_model', '--graph=m.tflite']\n"
        "sys.exit(cli.main())"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 2
    assert "error: LiteRT crashed while trying to run m.tflite (SIGABRT" in done.stderr


@pytest.mark.parametrize(
    "reaction",
    [
        "os.abort()",  # as C++ does that meets a Python exception
        "raise ImportError('initialization failed')",  # as an extension module does
        "raise",
    ],
)
def test_an_interrupt_is_no_crash(tmp_path, reaction):
    (tmp_path / "m.tflite").write_bytes(one_operator("ADD", (0.1, 0.1, 0.1)))
    script = (
        "import os, signal, sys, time, neutronkit.cli.main as cli, neutronkit.cli.inspect as it\n"
        "def run(args):\n"
        "    try: os.killpg(0, signal.SIGINT); time.sleep(30)\n"
        f"    except KeyboardInterrupt: {reaction}\n"
        "it.run, sys.argv = run, ['neutronkit', 'inspect', 'm.tflite']\n"
        "sys.exit(cli.main())"
    )
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        start_new_session=True,
    )
    assert (done.returncode, "error" in done.stderr) == (130, False)


def test_work_in_a_thread_mutes_no_other_thread(monkeypatch, capfd):
    loading, warned, real = threading.Event(), threading.Event(), litert.Interpreter

    def load_slowly(**options):
        loading.set()
        warned.wait(30)
        return real(**options)

    monkeypatch.setattr(litert, "Interpreter", load_slowly)
    with (
        warnings.catch_warnings(record=True, action="always") as seen,
        ThreadPoolExecutor() as pool,
    ):
        session = pool.submit(Session, one_operator("ADD", (0.1, 0.1, 0.1)))
        loading.wait(30)
        warnings.warn("the program's own", stacklevel=1)
        os.write(2, b"its log")
        warned.set()
        session.result()
    assert [str(warning.message) for warning in seen] == ["the program's own"]
    assert "its log" in capfd.readouterr().err
