"""The one table of operators, and what is derived from it."""

import pytest

from neutronkit.compiler.lower import pointwise
from neutronkit.compiler.lower.context import LOWERINGS, lowers
from neutronkit.graph import Op, Skip, rewrites
from neutronkit.graph.ops import OPERATORS, Operator, Role, Trait, kinds_with, operands
from neutronkit.graph.ops.definition import declare
from neutronkit.targets.rules import Rule
from neutronkit.tflite import read_model
from neutronkit.tflite.quant_rules import QUANT_RULES
from neutronkit.tflite.schema import KIND_CODES, fb, pack_options
from support.operator_cases import CASES

MAPPABLE = sorted(kinds_with(Trait.NPU))
# TFLite runs these quantized only in some versions or kernels, so the quantizer leaves them in
# float, where they become tables. QUANTIZE is what the quantizer itself inserts.
WITHOUT_QUANTIZATION = {"NEG", "SQRT", "QUANTIZE"}


def test_the_table_declares_exactly_the_builtin_operators():
    assert set(OPERATORS) == set(KIND_CODES)


@pytest.fixture(scope="module")
def kinds_with_a_case():
    one_of_each = {case.name: case for case in CASES}.values()
    return {op.kind for case in one_of_each for op in read_model(case.make()[0]).main.ops}


@pytest.mark.parametrize("kind", MAPPABLE)
def test_a_mappable_kind_has_all_its_parts(kind, kinds_with_a_case):
    operator = OPERATORS[kind]
    assert Role.DATA in operator.operands
    assert operator.shape is not None
    needs_scales = Trait.UNSCALED not in operator.traits and kind not in WITHOUT_QUANTIZATION
    assert operator.quantization is not None or not needs_scales
    is_a_table = kind in pointwise._KINDS and operator.operands == (Role.DATA,)
    assert kind in LOWERINGS or is_a_table
    assert kind in kinds_with_a_case


def test_nothing_is_lowered_that_cannot_map():
    assert set(LOWERINGS) <= set(MAPPABLE)


def test_default_options_are_fields_of_the_schema():
    for kind, operator in OPERATORS.items():
        pack_options(kind, dict(operator.options), fb.OperatorT())  # raises on an unknown name
        assert set(operator.versions.options) <= set(operator.options), kind


def test_every_view_agrees_on_the_operands_of_a_transposed_convolution():
    op = Op("TRANSPOSE_CONV", ["shape", "weights", "x", "bias"], [])
    rule = QUANT_RULES[op.kind]
    assert (rule.data, rule.weights, rule.bias) == (2, 1, 3)
    assert OPERATORS[op.kind].data_position == 2
    assert operands.data_inputs(op) == ["x"]
    assert (operands.weights(op), operands.bias(op)) == ("weights", "bias")


@pytest.mark.parametrize(
    "register",
    [
        lambda kind: rewrites(kind)(lambda editor, op: Skip("never")),
        lambda kind: lowers(kind)(lambda context: None),
        lambda kind: Rule((kind,), "a rule", lambda op: None, "a fix"),
    ],
    ids=["rewrite", "lowering", "mapping rule"],
)
def test_a_misspelt_kind_is_refused_when_it_is_registered(register):
    with pytest.raises(ValueError, match=r"unknown operator 'CONV2D'. Did you mean CONV_2D"):
        register("CONV2D")
    assert "CONV2D" not in LOWERINGS


def test_an_operator_cannot_be_declared_twice():
    with pytest.raises(ValueError, match="ADD is declared twice"):
        declare("ADD", Operator())
