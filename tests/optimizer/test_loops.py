"""Joining, unrolling and rolling recurrent layers."""

import numpy as np
import pytest

import neutronkit
from neutronkit.graph import Builder, Graph, Model, Op, Tensor
from neutronkit.optimizer.loops.rolling import roll_loops
from neutronkit.optimizer.loops.scales import with_shared_step_scales
from neutronkit.tflite import read_model, write_model
from support.float_models import FloatBuilder, fidelity, outputs_of, samples_for
from support.onnx_models import OnnxBuilder

STEPS = 12


def recurrent(m, x, kind, direction="forward", size=8):
    count, gates = 1 + (direction == "bidirectional"), {"GRU": 3, "LSTM": 4}[kind] * size
    weights = [m.random(count, gates, 4) / 2, m.random(count, gates, size) / 4]
    options = {"hidden_size": size, "direction": direction}
    return getattr(m, kind)(x, *weights, m.random(count, 2 * gates) / 4, outputs=2, **options)


def test_independent_narrow_nets_run_as_one():
    m = OnnxBuilder()
    x = m.input((STEPS, 2, 4))
    first = recurrent(m, x, "GRU", "bidirectional", 3)
    second = recurrent(m, m.Neg(x), "GRU", "bidirectional", 5)
    result = neutronkit.convert(m.model(*first, *second).SerializeToString())
    assert (result.verified_against, result.warnings) == ("ONNX Runtime", ())
    assert result.operators["TANH"] == STEPS


def test_reversed_steps_stay_on_the_npu():
    m = OnnxBuilder()
    sequence, _ = recurrent(m, m.input((STEPS, 1, 4)), "LSTM", "bidirectional")
    int8 = quantized(neutronkit.convert(m.model(sequence).SerializeToString()).model)
    result = neutronkit.optimize(int8, target="imx95", sdk_version="3.2.1")
    assert (result.verified, result.cpu_operators) == (True, ())


def quantized(model):
    return neutronkit.quantize(model, neutronkit.profile(model, samples_for(model)).profile).model


@pytest.mark.parametrize(
    ("kind", "direction", "output"),
    [("GRU", "forward", 1), ("LSTM", "reverse", 0), ("GRU", "bidirectional", 0)],
)
def test_on_an_mcu_the_steps_are_a_loop(kind, direction, output):
    m = OnnxBuilder()
    y = recurrent(m, m.input((STEPS, 1, 4)), kind, direction)[output]
    model = neutronkit.convert(m.model(y).SerializeToString()).model
    shared = write_model(with_shared_step_scales(read_model(quantized(model))))
    result = neutronkit.optimize(shared, target="mcxn94x")
    assert result.operators["WHILE"] == 1
    assert len(result.model) < len(shared) * 0.7
    samples = samples_for(model)
    rolled = read_model(shared)
    assert roll_loops(rolled) == 1
    expected = outputs_of(shared, samples)
    np.testing.assert_array_equal(outputs_of(write_model(rolled), samples), expected)
    assert fidelity(model, result.model, samples) > 25


def keras_loop(limit):
    """Writes each step's state into a list, as TensorFlow's converter spells that."""
    shapes = [((), np.int32), ((), np.int32), ((4, 1, 3), "f4"), ((1, 3), "f4"), ((4, 1, 3), "f4")]
    body, condition, main = FloatBuilder(), Builder(), FloatBuilder()
    counter, end, *_ = (condition.input("c", *shape) for shape in shapes)
    condition.finish(condition.op("LESS", [counter, end]))
    at, end, results, state, x = (body.input("b", *shape) for shape in shapes)
    state = body.op("TANH", [body.op("ADD", [body.op("GATHER", [x, at]), body.dense(state, 3)])])
    start = body.op("PACK", [at, body.ints(0), body.ints(0)], axis=0, values_count=3)
    update = [results, body.reshape(state, (1, 1, 3)), start]
    results = body.op("DYNAMIC_UPDATE_SLICE", update, shape=results.shape)
    body.finish(body.op("ADD", [at, body.ints(1)]), end, results, state, x)
    x, end = main.input("x", (4, 1, 3)), main.ints(limit) if limit else main.input("n", (), "i4")
    first = [main.ints(0), end, main.floats(np.zeros(x.shape)), main.floats(np.zeros((1, 3))), x]
    last = [Tensor("y", shape, np.dtype(dtype)) for shape, dtype in shapes]
    main.append(Op("WHILE", first, last, {"cond_subgraph_index": 1, "body_subgraph_index": 2}))
    graphs: list[Graph] = [main.finish(last[2]), condition.graph, body.graph]
    return write_model(Model(graphs))


def test_a_loop_of_a_fixed_length_is_unrolled():
    source = keras_loop(4)
    result = neutronkit.optimize(source)
    assert (result.operators["TANH"], result.operators["CONCATENATION"]) == (4, 1)
    assert len(read_model(result.model).graphs) == 1
    assert fidelity(source, quantized(result.model), samples_for(source)) > 30


def test_a_loop_whose_length_is_an_input_stays():
    assert "WHILE" in neutronkit.optimize(keras_loop(None)).operators


def test_one_network_for_several_inputs_is_no_loop():
    b = FloatBuilder()
    x, weights, bias = b.input("x", (STEPS, 4)), b.random(8, 4), b.random(8)
    rows = (b.slice(x, 0, at, at + 1) for at in range(STEPS))
    results = [b.op("TANH", [b.layer("FULLY_CONNECTED", row, weights, bias)]) for row in rows]
    model = read_model(quantized(b.model(b.concatenation(results, 0))))
    assert with_shared_step_scales(model) is model
    assert roll_loops(model) == 0
