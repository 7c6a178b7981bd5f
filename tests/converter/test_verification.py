"""Verification must catch a wrong conversion, so these tests break the converter on purpose."""

from dataclasses import replace

import numpy as np
import pytest

import neutronkit
from neutronkit.converter import rewriting
from neutronkit.converter.comparison import compare
from neutronkit.converter.lowerings import LOWERINGS
from neutronkit.converter.registry import Lowering
from support.onnx_models import OnnxBuilder


@pytest.fixture
def m():
    return OnnxBuilder()


def break_lowering(monkeypatch, kind, spoil):
    right = LOWERINGS[kind]
    wrong = replace(right, convert=lambda node, *inputs: spoil(right.convert(node, *inputs)))
    monkeypatch.setitem(LOWERINGS, kind, wrong)


def convert(m, *outputs):
    return neutronkit.convert(m.model(*outputs).SerializeToString())


@pytest.mark.parametrize(
    "spoil", [lambda y: y * 1.02, lambda y: y.transpose((0, 1, 3, 2))], ids=["scale", "axes"]
)
def test_a_mismatch_names_the_first_node_and_writes_nothing(m, cli, tmp_path, monkeypatch, spoil):
    break_lowering(monkeypatch, "Tanh", spoil)
    y = m.Relu(m.conv(m.Tanh(m.Relu(m.features((1, 4, 4, 4))), name="guilty"), 4))
    path, output = m.save(tmp_path / "net.onnx", y), tmp_path / "net.tflite"
    output.write_text("old")
    done = cli("onnx2tflite", path, "-o", output)
    assert (done.code, output.read_text()) == (1, "old")
    assert "The first node that differs is Tanh 'guilty'" in done.err
    unchecked = cli("onnx2tflite", path, "-o", output, "--no-verify")
    assert (unchecked.code, "unverified" in unchecked.out) == (0, True)


def test_a_wrong_rewrite_is_caught(m, monkeypatch):
    def spoil(graph, **_):
        next(op for op in graph.ops if op.kind == "TANH").kind = "LOGISTIC"

    monkeypatch.setattr(rewriting, "optimize", spoil)
    with pytest.raises(neutronkit.CheckFailed, match="once optimized is Tanh 'guilty'"):
        convert(m, m.Neg(m.Tanh(m.input((3, 4)), name="guilty")))


def test_a_model_that_litert_refuses_names_the_node(m, monkeypatch):
    break_lowering(monkeypatch, "Neg", lambda y: y.apply("SIN"))
    with pytest.raises(neutronkit.CheckFailed, match="comes from the node 'guilty'"):
        convert(m, m.Neg(m.input((3, 4), np.int32), name="guilty"))


def test_a_saturated_output_hides_no_fault(m, monkeypatch):
    break_lowering(monkeypatch, "Tanh", lambda y: -y)
    y = m.Sigmoid(m.Sub(m.Tanh(m.input((3, 4)), name="guilty"), 40.0))
    with pytest.raises(neutronkit.CheckFailed, match="Tanh 'guilty'"):
        convert(m, y)


def test_small_scores_beside_large_boxes_are_checked(m, monkeypatch):
    break_lowering(monkeypatch, "Sigmoid", lambda y: y * 0.95)
    boxes, scores = m.Mul(m.input((1, 4, 16)), 640.0), m.Sigmoid(m.input((1, 2, 16)), name="guilty")
    with pytest.raises(neutronkit.CheckFailed, match="Sigmoid 'guilty'"):
        convert(m, m.Concat(boxes, scores, axis=1))


def masked_attention(m):
    hidden = m.Mul(m.Sub(1.0, m.Cast(m.input((1, 12), np.int64), to=1)), -1e9)
    weights = m.Softmax(m.Add(m.input((3, 12)), hidden), name="weights")
    return m.MatMul(weights, m.random(12, 4))


def test_a_mask_does_not_loosen_the_check(m, monkeypatch):
    break_lowering(monkeypatch, "Softmax", lambda y: y * 0.9)
    with pytest.raises(neutronkit.CheckFailed, match="Softmax 'weights'"):
        convert(m, masked_attention(m))


def test_a_mask_that_a_rewrite_makes_smaller_is_no_mismatch(m):
    y = m.Floor(m.Mul(masked_attention(m), 1e8))
    assert convert(m, m.Sin(y)).verified_against == "ONNX Runtime"


def test_a_norm_of_constant_channels_is_no_mismatch(m):
    levels = m.random(1, 16, 1) * 5
    x = m.Add(m.Mul(m.input((1, 16, 24)), 1e-9), levels)
    y = m.InstanceNormalization(x, np.ones(16, np.float32), np.zeros(16, np.float32))
    assert convert(m, y).verified_against


def test_magnified_rounding_is_no_mismatch(m):
    y = m.Floor(m.Mul(m.Sin(m.Mul(m.conv(m.features((1, 16, 8, 8)), 16, 3), 1e4)), 1e3))
    (warning,) = convert(m, y).warnings
    assert "magnifies rounding errors" in warning


def test_an_input_is_found_on_which_the_model_gives_numbers(m, monkeypatch):
    break_lowering(monkeypatch, "Log", lambda y: y + 1)
    with pytest.raises(neutronkit.CheckFailed):
        convert(m, m.ReduceSum(m.Log(m.input((4, 8)))))


def test_the_reference_evaluator_stands_in_for_onnx_runtime(m):
    result = convert(m, m.Conv(m.input((1, 2, 3, 3), np.float64), np.ones((1, 2, 2, 2))))
    assert result.verified_against == "ONNX's reference evaluator"


def test_without_any_reference_the_result_is_said_to_be_unverified(m, monkeypatch):
    monkeypatch.setitem(LOWERINGS, "acme.Twice", Lowering(lambda node, x: x * 2, "", False))
    result = convert(m, m.Twice(m.input((2,)), domain="acme"))
    assert result.verified_against is None
    assert "unverified" in result.warnings[0]


def test_disagreeing_references_are_reported():
    m = OnnxBuilder(19)
    window = {"kernel_shape": [2], "dilations": [2], "strides": [2], "ceil_mode": 1}
    y = m.AveragePool(m.input((1, 1, 6)), count_include_pad=1, name="pool", **window)
    assert "disagree on AveragePool 'pool'" in convert(m, m.Relu(y)).warnings[0]


@pytest.mark.parametrize(
    ("actual", "expected", "agree"),
    [
        ([1e-9, 2e-9], [1e-9, 3e-9], False),
        ([0], [1e-39], True),
        ([np.nan, 1], [0, 1], False),
        ([5, 1], [np.nan, 1], True),
        ([-np.inf, 1], [-np.inf, 1], True),
        ([-3e38, 1], [-3e38, 2], False),
        ([np.inf], [-np.inf], False),
        ([[1, 2]], [[1], [2]], False),
    ],
)
def test_comparison(actual, expected, agree):
    assert (not compare(np.float32(actual), np.float32(expected)).problem) == agree
