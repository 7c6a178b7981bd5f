"""Every row of the table of rules, against the runtimes themselves."""

from functools import cache

import numpy as np
import pytest

import neutronkit
from neutronkit.evaluation.sqnr import real_values, stored_values
from neutronkit.graph import kinds
from neutronkit.targets.rules import load_problems
from neutronkit.tflite import read_model
from neutronkit.tflite.quant_rules import QUANT_RULES
from support.board_reference import run_in_tflite_219
from support.float_cases import CASES, float_case
from support.float_models import (
    KERNELS,
    FloatBuilder,
    fidelity,
    operators,
    outputs_of,
    samples_for,
    sqnr,
)
from support.onnx_graphs import random_layout_graph

ROWS = [(kind, dtype.name) for kind, rule in sorted(QUANT_RULES.items()) for dtype in rule.types]


@cache
def quantized_case(kind, variable_type):
    model = float_case(kind)
    samples = samples_for(model, 4)
    options = {"variable_type": variable_type, "rewrite_transformers": False}
    return model, samples, neutronkit.quantize(model, dataset=samples, **options)


def assert_close(kind, expected, actual):
    if kind in (*kinds.COMPARISONS, "ARG_MAX", "ARG_MIN"):
        assert (expected == actual).mean() > 0.95  # near ties may go either way
    else:
        assert sqnr(expected, actual) > 28


@pytest.mark.parametrize(("kind", "variable_type"), ROWS)
def test_each_row_runs_quantized_in_litert(kind, variable_type):
    model, samples, result = quantized_case(kind, variable_type)
    # TFLite 2.19's reference kernel gets an int8 SUM wrong, so it is written as a MEAN.
    op = operators(result.model, "MEAN" if (kind, variable_type) == ("SUM", "int8") else kind)[0]
    assert not any(tensor.is_float for tensor in (*op.inputs, *op.outputs))
    assert not load_problems(read_model(result.model).main)
    for kernels in KERNELS:
        found = outputs_of(result.model, samples, kernels)
        for expected, actual in zip(outputs_of(model, samples), found, strict=True):
            assert_close(kind, expected, actual)


def test_each_row_runs_in_tflite_219(tf219):
    cases, jobs = [quantized_case(*row) for row in ROWS], []
    for _, samples, result in cases:
        first = [values[0] for values in samples.values()]
        jobs.append((result.model, [stored_values(read_model(result.model).main.inputs, first)]))
    found = run_in_tflite_219(tf219, jobs, "BUILTIN")
    for (kind, _), (model, samples, result), outputs in zip(ROWS, cases, found, strict=True):
        assert outputs is not None, f"{kind} in {result.variable_type}"
        actual = real_values(read_model(result.model).main.outputs[0], outputs[0][0])
        assert_close(kind, outputs_of(model, samples)[0][0], actual)


@pytest.mark.parametrize("kind", sorted(set(CASES) - set(QUANT_RULES)))
def test_other_operators_stay_float_between_conversions(kind):
    _, _, result = quantized_case(kind, "int8")
    assert [op.kind for op in operators(result.model)][-3:] == ["DEQUANTIZE", kind, "QUANTIZE"]
    assert [(op.type, op.precision) for op in result.exceptions] == [(kind, "FLOAT32")]


@pytest.mark.parametrize("layer_norm", [False, True])
@pytest.mark.parametrize("variant", [{"cifg": True}, {"peephole": True}, {"projection": 3}])
def test_lstm_variants(variant, layer_norm):
    b = FloatBuilder()
    model = b.model(b.lstm(b.input("x", (2, 9, 6)), 7, layer_norm=layer_norm, **variant))
    samples = samples_for(model, 8)
    result = neutronkit.quantize(model, dataset=samples)
    assert not result.exceptions
    assert fidelity(model, result.model, samples) > 28


@pytest.mark.parametrize("variable_type", ["INT8", "UINT8", "INT16"])
def test_weights_computed_at_run_time(variable_type):
    b = FloatBuilder()
    x, kernel = b.input("x", (1, 8, 8, 4)), b.input("kernel", (1, 3, 3, 4))
    model = b.model(b.layer("DEPTHWISE_CONV_2D", x, kernel))
    samples = {name: np.abs(values) for name, values in samples_for(model, 8).items()}
    result = neutronkit.quantize(model, dataset=samples, variable_type=variable_type)
    assert bool(result.exceptions) == (variable_type == "INT16")
    assert fidelity(model, result.model, samples) > 30


@pytest.mark.parametrize("seed", range(12))
def test_random_graphs(seed):
    model = neutronkit.convert(random_layout_graph(seed).SerializeToString(), verify=False).model
    samples = samples_for(model, 8)
    goal, least = [({}, 10), ({"refine": True}, 10), ({"min_sqnr": 40}, 33)][seed % 3]
    result = neutronkit.quantize(model, dataset=samples, **goal)
    assert fidelity(model, result.model, samples) > least


def test_equal_values_stay_equal():
    b = FloatBuilder()
    model = b.model(b.apply("EQUAL", b.input("x", (1, 8)), 3.0))
    samples = {"x": np.arange(8, dtype=np.float32).reshape(1, 1, 8)}
    result = neutronkit.quantize(model, dataset=samples)
    assert outputs_of(result.model, samples)[0].ravel().tolist() == [i == 3 for i in range(8)]
