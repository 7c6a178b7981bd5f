"""--set-input-value, and the messages that lead to a conversion."""

import json

import numpy as np
import onnx
import pytest

import neutronkit
from neutronkit.tflite import Session, read_model
from support.flow_b import model_of
from support.onnx_models import OnnxBuilder

BRANCHES = """
    wide = Equal(rate, high)
    y = If <then_branch = a () => (float[4] r) { r = Relu(x) },
            else_branch = b () => (float[4] n) { n = Neg(x) }> (wide)
"""
X = np.float32([-2, -1, 1, 2])


@pytest.fixture
def branching(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(
        model_of(BRANCHES, {"x": X, "rate": np.int64(0)}, {"high": np.int64(16000)}), "m.onnx"
    )
    return tmp_path


@pytest.mark.parametrize(("rate", "expected"), [(16000, [0, 0, 1, 2]), (8000, [2, 1, -1, -2])])
def test_the_advised_flag_picks_a_branch(cli, branching, rate, expected):
    assert "--set-input-value rate:VALUE" in cli("onnx2tflite", "m.onnx").err
    assert cli("onnx2tflite", "--set-input-value", f"rate:{rate}", "m.onnx").code == 0
    assert Session((branching / "m.tflite").read_bytes()).run([X])[0].tolist() == expected


def test_build_takes_it_too(cli, branching):
    np.savez("samples.npz", x=np.random.default_rng(0).normal(size=(20, 4)).astype(np.float32))
    flags = ("--dataset", "samples.npz", "--set-input-value", "rate:16000", "--no-refine")
    assert cli("neutronkit", "build", "m.onnx", *flags).code == 0
    assert [x.name for x in read_model("m_build/m_int8.tflite").main.inputs] == ["x"]


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ("speed:1", "no such input. It has: 'rate', 'x'"),
        ("rate:0.5", "int64, cannot hold 0.5"),
        ("rate:1,2", "it has the shape [], and the value has [2]"),
        ("rate:fast", "needs a name and numbers"),
    ],
)
def test_a_value_that_does_not_fit(cli, branching, value, words):
    done = cli("onnx2tflite", "m.onnx", "--set-input-value", value)
    assert done.code == 2
    assert words in done.err


def test_a_list_fixes_an_open_axis_and_a_number_fills_the_input():
    m = OnnxBuilder()
    y = m.Add(
        m.Reshape(m.input((6,)), m.input(("n",), np.int64, "size")), m.input((2, 3), name="b")
    )
    result = neutronkit.convert(
        m.model(y).SerializeToString(), input_values={"size": [2, 3], "b": 7}
    )
    assert Session(result.model).run([np.zeros(6, np.float32)])[0].tolist() == [[7] * 3] * 2


def test_a_refusal_inside_a_standard_function_names_the_users_node():
    m = OnnxBuilder(18)
    y = m.CenterCropPad(m.input((9, 9)), m.input((2,), np.int64, "size"), name="crop")
    with pytest.raises(neutronkit.NeutronKitError) as raised:
        neutronkit.convert(m.model(y).SerializeToString())
    assert str(raised.value).splitlines()[1].startswith("  CenterCropPad 'crop': ")
    assert "1 node cannot" in str(raised.value)
    assert "crop/" not in str(raised.value)


def test_the_suggested_cut_lists_each_tensor_once():
    m = OnnxBuilder()
    boxes, scores = m.Abs(m.input((1, 5, 4)), name="boxes"), m.Abs(m.input((1, 5)), name="scores")
    kept = m.Gather(
        m.NonMaxSuppression(boxes, m.Unsqueeze(scores, [1], name="all"), [3]), 2, axis=1
    )
    outputs = [m.Gather(m.Squeeze(x, [0]), kept) for x in (boxes, scores)]
    with pytest.raises(neutronkit.NeutronKitError, match=r"--outputs boxes all$"):
        neutronkit.convert(m.model(*outputs).SerializeToString())


def test_metadata_is_carried_over():
    m = OnnxBuilder()
    model = m.model(m.Relu(m.input((4,))))
    onnx.helper.set_model_props(model, {"names": "{0: 'café'}"})
    stored = read_model(neutronkit.convert(model.SerializeToString()).model).metadata
    assert json.loads(stored["onnx_metadata"]) == {"names": "{0: 'café'}"}


def test_the_flags_in_nxps_manual(cli, tmp_path):
    m = OnnxBuilder()
    path = m.save(tmp_path / "m.onnx", m.Relu(m.input(("h", "w"))))
    switches = [
        "allow-inputs-stripping",
        "skip-shape-inference",
        "dont-skip-nodes-with-known-outputs",
        "allow-select-ops",
        "generate-artifacts-after-failed-shape-inference",
        "duplicate-dequantize-linear",
        "guarantee-non-negative-indices",
        "cast-int64-to-int32",
        "accept-resize-rounding-error",
        "skip-opset-version-check",
        "keep-io-tensors-format",
        "qdq-aware-conversion",
    ]
    for prefix in ("--", "--no-"):
        flags = [prefix + name for name in switches]
        done = cli(
            "onnx2tflite", *flags, "-v", "-o", tmp_path / "m.tflite", "-s", "h:2", "w:3", path
        )
        assert (done.code, "float32[2, 3]" in done.out) == (0, True)
    flags = [
        "--no-allow-opset-10-and-lower",
        "--no-generate-artifacts-after-failed-shape-inference",
    ]
    done = cli("onnx2quant", *flags, "-u", "-o", tmp_path / "q.onnx", "-s", "h:2", "w:3", path)
    assert done.code == 0
