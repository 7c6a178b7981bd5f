"""tflite-optimizer, and neutronkit.optimize."""

import json

import pytest

import neutronkit
from neutronkit.graph import Model, Op, Tensor
from neutronkit.optimizer import pipeline
from neutronkit.tflite import read_model, write_model
from support.quantized import QuantizedBuilder
from support.rewriting import FloatBuilder, kinds


@pytest.fixture
def model(tmp_path):
    b = FloatBuilder()
    y = b.op("RELU", [b.apply("MUL", b.conv(b.input("x", (1, 5, 5, 3)), 4), 2)])
    path = tmp_path / "m.tflite"
    path.write_bytes(write_model(Model([b.finish(y)], metadata={"license": b"MIT"})))
    return path


def test_the_command_writes_a_simpler_model(cli, model, tmp_path):
    done = cli("tflite-optimizer", "--input", model, "--json", tmp_path / "r.json")
    assert done.code == 0
    assert "1 operator (from 3)" in done.out
    result = read_model(tmp_path / "m_optimized.tflite")
    assert (kinds(result.main), result.metadata["license"]) == (["CONV_2D"], b"MIT")
    assert json.loads((tmp_path / "r.json").read_text())["verified"]


@pytest.mark.parametrize("flags", [["--target", "imx1"], ["--sdk-version", "three"], []])
def test_bad_input_leaves_the_output(cli, model, tmp_path, flags):
    if not flags:
        model.write_bytes(model.read_bytes()[:200])
    output = tmp_path / "out.tflite"
    output.write_bytes(b"old")
    done = cli("tflite-optimizer", "--input", model, "--output", output, *flags)
    assert (done.code, output.read_bytes()) == (2, b"old")
    assert "Traceback" not in done.err


def test_a_wrong_rewrite_is_caught(cli, model, tmp_path, monkeypatch):
    def spoil(graph):
        graph.ops[0].options["fused_activation_function"] = "NONE"
        return 1

    monkeypatch.setattr(pipeline, "copy_before_overwriting", spoil)
    assert cli("tflite-optimizer", "--input", model).code == 1
    assert not (tmp_path / "m_optimized.tflite").exists()


def test_a_model_that_cannot_run_here_is_rewritten_unverified():
    b = FloatBuilder()
    x = b.apply("MUL", b.op("ABS", [b.input("x", (2, 3))]), 1)
    y = Tensor("y", x.shape, x.dtype)
    b.append(Op("CUSTOM", [x], [y], custom_code="Mine", custom_options=b"\x01"))
    result = neutronkit.optimize(write_model(b.finish(y)))
    assert (result.operators, result.verified) == ({"ABS": 1, "Mine": 1}, False)
    assert "unverified" in result.warnings[0]


def test_a_target_lists_what_does_not_map(cli, tmp_path):
    b = QuantizedBuilder()
    y = b.op("DEQUANTIZE", [b.conv(b.activation((1, 4, 4, 3)), 16)])
    (tmp_path / "q.tflite").write_bytes(b.model(b.op("CUMSUM", [y, b.ints(1)])))
    done = cli("tflite-optimizer", "--input", tmp_path / "q.tflite", "--target", "imx95")
    assert "CUMSUM 'cumsum' stays on the CPU" in done.out
    assert "bit for bit" in done.out


@pytest.mark.parametrize(
    "name",
    [
        "selfie_seg_float",
        "yolo_face_int8",
        "mnist_lstm_int8",
        "kws_hybrid",
        "ssd_mobilenet_v1_uint8",
    ],
)
def test_real_models_keep_their_outputs_and_interface(corpus, name):
    path = corpus / "tflite" / f"{name}.tflite"
    result = neutronkit.optimize(path)
    assert result.verified
    assert sum(result.operators.values()) <= sum(result.operators_before.values())
    old, new = read_model(path), read_model(result.model)
    assert [t.name for t in new.main.outputs] == [t.name for t in old.main.outputs]
    assert new.signatures == old.signatures
