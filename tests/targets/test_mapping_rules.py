from dataclasses import replace

import numpy as np
import pytest

from neutronkit import NeutronKitError
from neutronkit.graph import Quant
from neutronkit.targets import load_target
from neutronkit.targets.rules import rule_book, table_islands
from support.quantized import QuantizedBuilder

IMAGE = (1, 6, 6, 16)


def reasons(build, version=None, chip="imx95", dtype=np.int8):
    b = QuantizedBuilder(dtype=dtype)
    graph = b.finish(build(b))
    refused = rule_book(load_target(chip), version).check(graph)
    return [reason for found in refused.values() for reason in found]


def computed_weights(b):
    return b.op("CONV_2D", [b.activation(IMAGE), b.activation((4, 1, 1, 16))])


def open_height(b):
    x = b.activation(IMAGE)
    x.open_axes = (1, 2)
    return b.conv(x, 4)


def after_where(b):
    found = b.op("WHERE", [b.input("mask", (8,), bool)], shape=(1, 1), dtype=np.int64)
    return b.op("CAST", [found], dtype=np.int32)


@pytest.mark.parametrize(
    ("build", "rule", "found"),
    [
        (lambda b: b.op("RELU", [b.input("x", IMAGE)]), "not float", "float32 tensor 'x'"),
        (lambda b: b.op("CUMSUM", [b.activation(IMAGE), b.ints(1)]), "kernel", "CUMSUM"),
        (computed_weights, "must be constant", "computed at run time"),
        (open_height, "shapes must be known", "'input' sized at run time"),
        (after_where, "shapes must be known", "sized at run time"),
        (lambda b: b.op("ADD", [b.input("n", (2,), np.int32)] * 2), "int8, uint8", "int32"),
        (lambda b: b.op("RELU", [b.activation(IMAGE, Quant.of(0))]), "positive scale", "scale 0"),
        (lambda b: b.op("RELU", [b.activation((0, 4))]), "empty", "(0, 4)"),
        (lambda b: b.conv(b.activation(IMAGE), 4, fused_activation_function="TANH"), "fus", "TANH"),
    ],
)
def test_a_broken_rule_gives_the_rule_the_value_and_a_fix(build, rule, found):
    reason = reasons(build)[-1]
    assert rule in reason.rule
    assert found in reason.found
    assert reason.fix.endswith(".")


def test_every_broken_rule_is_reported():
    def build(b):
        x = b.activation(IMAGE, Quant.of(0.1))
        y = b.conv(x, 4, fused_activation_function="TANH")
        x.quant = None
        return y

    assert len(reasons(build)) == 2


def softmax(shape):
    return lambda b: b.unary("SOFTMAX", b.activation(shape))


def nearest(size):
    return lambda b: b.resize("RESIZE_NEAREST_NEIGHBOR", b.activation(IMAGE), size)


def lstm(b):
    return b.lstm(b.activation((1, 3, 8)), 8)


@pytest.mark.parametrize(
    ("build", "refused_by", "found", "taken_by"),
    [
        (softmax((1, 10)), "3.0.0", "10", "3.2.0"),
        (softmax((1, 2048)), "3.2.0", "2048", None),
        (softmax((4097, 16)), "3.2.1", "4097", None),
        (nearest((48, 48)), "3.0.0", "8 and 8", "3.2.0"),
        (nearest((18, 12)), "3.2.0", "3 and 2", None),
        (lambda b: b.conv(b.activation(IMAGE), 4, groups=2), "3.2.0", "2", "3.2.1"),
        (lambda b: b.conv(b.activation((2, 6, 6, 4)), 4), "3.2.1", "2", None),
        (lambda b: b.conv(b.activation((1, 64, 64, 1)), 1, kernel=64), "3.2.0", "65536", None),
        (lambda b: b.transpose_conv(b.activation(IMAGE), 4, 3, 3), "3.2.0", "stride 3x3", None),
        (lambda b: b.transpose(b.activation(IMAGE), (0, 2, 1, 3)), "3.2.1", "[0, 2, 1", None),
        (lambda b: b.batch_matmul(*[b.activation((4, 4), Quant.of(1, 3))] * 2), "3.2.0", "3", None),
        (lstm, "3.1.0", "LSTM", "3.1.1"),
    ],
)
def test_nxp_limits_depend_on_the_sdk(build, refused_by, found, taken_by):
    (reason,) = reasons(build, refused_by)
    assert f"NXP SDK {refused_by}" in reason.rule
    assert found in reason.found
    assert reasons(build, taken_by) == []


def test_limits_follow_the_width_of_the_chip():
    assert reasons(softmax((1, 8)), "3.0.0", "imxrt700") == []
    assert "multiple of 16" in reasons(softmax((1, 8)), "3.0.0", "imx95")[0].rule


@pytest.mark.parametrize(
    ("version", "chip", "inferred"),
    [("3.0.0", "imxrt700", False), ("3.0.0", "imx95", True), ("2.2.3", "imxrt700", True)],
)
def test_a_limit_is_inferred_outside_the_release_and_chip_that_state_it(version, chip, inferred):
    (reason,) = reasons(softmax((1, 10)), version, chip)
    assert reason.inferred == ("(inferred)" in reason.rule) == inferred


def test_nxp_demands_symmetry_of_int8_weights_only():
    def build(b):
        return b.conv(b.activation(IMAGE), 4)

    def shifted(b):
        y = b.fully_connected(b.activation((1, 16)), 4)
        b.graph.ops[-1].inputs[1].quant = Quant.of(0.01, 3)
        return y

    assert reasons(build, dtype=np.uint8) == reasons(build, "3.2.1", dtype=np.uint8) == []
    assert any("int8 weights must be symmetric" in r.rule for r in reasons(shifted, "3.2.1"))


def test_only_neutron_s_is_taken_to_check_the_bias_scale():
    def build(b):
        y = b.conv(b.activation(IMAGE), 4)
        bias = b.graph.ops[-1].inputs[2]
        bias.quant = Quant.of(np.multiply(bias.quant.scales, 1.07))
        return y

    assert reasons(build, "3.2.1", "imxrt700") == []
    assert "bias scale" in reasons(build, "3.2.1", "imx95")[0].rule


@pytest.mark.parametrize("text", ["3", "latest", "9.9.9", "0.1", "3.2.x"])
def test_an_unknown_sdk_version_is_refused(text):
    with pytest.raises(NeutronKitError, match="unknown SDK version"):
        rule_book(load_target("imx95"), text)


def test_a_version_may_be_pasted_with_its_hash():
    assert reasons(softmax((1, 10)), "3.0.0+0X6d41ac8b") == reasons(softmax((1, 10)), "3.0")


def island(b, other=None):
    x = b.op("DEQUANTIZE", [b.activation(IMAGE)])
    y = b.op("MUL", [x, b.op("SIN", [x])])
    y = b.op("ADD", [y, other or b.constant(0.5)])
    return y, b.op("QUANTIZE", [y], dtype=np.int8, quant=b.quant())


def test_float_functions_of_one_tensor_are_a_table():
    b = QuantizedBuilder()
    graph = b.finish(island(b)[1])
    assert table_islands(graph) == [graph.ops]
    assert rule_book().check(graph) == {}
    assert table_islands(replace(graph, outputs=[graph.ops[-2].output])) == []


def test_a_second_operand_with_many_values_is_no_table():
    b = QuantizedBuilder()
    graph = b.finish(island(b, b.constant(np.ones(16, np.float32)))[1])
    assert list(rule_book().check(graph)) == graph.ops
