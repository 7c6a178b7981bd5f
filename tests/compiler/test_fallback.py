"""Operators that stay on the CPU: their reasons, their cost, and the model around them."""

from dataclasses import replace

import numpy as np
import pytest

import neutronkit
from neutronkit.graph import OTHER, Builder, Model, Op, Signature, Tensor
from neutronkit.targets import load_target
from neutronkit.tflite import Session, read_model, write_model
from neutronkit.tflite.schema import fb
from support.exactness import assert_equal_outputs, checked_session
from support.quantized import QuantizedBuilder, random_inputs
from support.random_graphs import random_model

IMAGE = (1, 8, 8, 4)


def compile_and_compare(model, **options):
    result = neutronkit.compile(model, **{"target": "imx95"} | options)
    ours, reference = checked_session(result.model), Session(model)
    assert [t.name for t in ours.inputs] == [t.name for t in reference.inputs]
    assert [t.name for t in ours.outputs] == [t.name for t in reference.outputs]
    for seed in range(3):
        inputs = random_inputs(reference.inputs, seed)
        assert_equal_outputs(ours.run(inputs), reference.run(inputs))
    counts = result.operators
    assert counts.npu + counts.cpu == len(read_model(model).main.ops)
    assert sum(graph.operators for graph in result.graphs) == counts.npu
    assert all(r.rule and r.found and r.fix for op in result.cpu_operators for r in op.reasons)
    return result


def cpu_types(result):
    return [operator.type for operator in result.cpu_operators]


def cpu_step(b, x):
    """An operator that LiteRT runs on int8 and the NPU does not."""
    return b.op("BITWISE_XOR", [x, b.constant([1], x.dtype, x.quant)])


def alternating(steps):
    b = QuantizedBuilder()
    x = b.conv(b.activation(IMAGE), 4)
    for _ in range(steps):
        x = b.conv(cpu_step(b, x), 4)
    return b.model(x)


def test_the_estimate_covers_the_cpu_and_the_hand_overs():
    result = compile_and_compare(alternating(3))
    assert (len(result.graphs), cpu_types(result)) == (4, ["BITWISE_XOR"] * 3)
    assert result.cpu_ms == pytest.approx(sum(op.ms for op in result.cpu_operators))
    assert result.handover_ms == pytest.approx(4 * 0.155)
    assert result.total_ms == pytest.approx(result.npu_ms + result.cpu_ms + result.handover_ms)
    assert "slower than the CPU alone" in result.warnings[0]


def test_a_small_graph_after_a_large_one_is_pointed_out():
    b = QuantizedBuilder()
    x = b.reduce("MEAN", b.conv(b.activation((1, 48, 48, 32)), 32), [1, 2])
    result = neutronkit.compile(b.model(b.fully_connected(cpu_step(b, x), 4)), target="imx95")
    (warning,) = result.warnings
    assert "quicker on the CPU" in warning
    assert "subgraph_1" in warning


def test_parallel_branches_share_their_graphs():
    b = QuantizedBuilder()
    x = b.conv(b.activation(IMAGE), 4)
    branches = [b.conv(cpu_step(b, b.conv(x, 4)), 4) for _ in range(3)]
    result = compile_and_compare(b.model(*branches, b.binary("ADD", x, branches[0]), x))
    assert len(result.graphs) == 2


def test_outputs_may_repeat_or_be_inputs():
    b = QuantizedBuilder()
    x, _unused = b.activation(IMAGE), b.activation((3,))
    y = b.conv(x, 4)
    assert cpu_types(compile_and_compare(b.model(y, x, y))) == []


def test_shapes_that_an_exporter_left_out_are_worked_out():
    b = QuantizedBuilder()
    y = b.pool("MAX_POOL_2D", b.conv(b.activation(IMAGE), 4))
    b.graph.ops[0].output.shape = ()
    assert cpu_types(compile_and_compare(b.model(y))) == []


@pytest.mark.parametrize("sdk_version", [None, "3.2.1"])
def test_an_open_batch_is_fixed(sdk_version):
    b = QuantizedBuilder()
    y = b.conv(b.activation(IMAGE), 4)
    y.open_axes = b.graph.inputs[0].open_axes = (0,)
    result = compile_and_compare(b.model(y), sdk_version=sdk_version)
    assert (cpu_types(result), read_model(result.model).main.inputs[0].open_axes) == ([], ())
    assert "open batch" in result.notes[0]


def test_sizes_that_follow_from_an_open_batch_are_worked_out():
    """As Keras exports them: computed from SHAPE, and declared as 1 until the model runs."""
    b = QuantizedBuilder()
    x = b.activation((1, 6, 4))
    rows = b.op("REDUCE_PROD", [b.slice(b.op("SHAPE", [x]), 0, 0, 2), b.ints([0])], keep_dims=True)
    flat = b.op("RESHAPE", [x, b.concatenation([rows, b.ints([4])], 0)], shape=(1, 4))
    y = b.fully_connected(flat, 5)
    x.open_axes = flat.open_axes = y.open_axes = (0,)
    result = neutronkit.compile(model := b.model(y), target="imx95")
    assert cpu_types(result) == []
    inputs = random_inputs([x])
    assert_equal_outputs(checked_session(result.model).run(inputs), Session(model).run(inputs))


def test_a_model_without_operators_passes_through():
    b = QuantizedBuilder()
    result = compile_and_compare(b.model(b.activation(IMAGE)))
    assert (result.graphs, result.total_ms) == ((), 0)


def padded_conv():
    b = QuantizedBuilder()
    x = b.pad(b.activation(IMAGE), [[0, 0], [1, 1], [1, 1], [0, 0]])
    return b.model(b.pool("MAX_POOL_2D", b.conv(x, 4, padding="VALID")))


@pytest.mark.parametrize(
    ("options", "on_cpu"),
    [
        ({}, []),
        ({"exclude_operator_types": ["pad"]}, ["PAD"]),  # which would be folded away
        ({"exclude_operator_types": "CONV_2D,MAX_POOL_2D"}, ["CONV_2D", "MAX_POOL_2D"]),
        ({"include_operator_types": ["CONV_2D"]}, ["PAD", "MAX_POOL_2D"]),
        ({"min_num_ops_per_graph": 3}, []),
        ({"min_num_ops_per_graph": 4}, ["PAD", "CONV_2D", "MAX_POOL_2D"]),
    ],
)
def test_choices_and_counts_are_about_the_users_operators(options, on_cpu):
    assert cpu_types(compile_and_compare(padded_conv(), **options)) == on_cpu


@pytest.mark.parametrize("seed", range(8))
def test_a_random_graph_may_be_cut_anywhere(seed):
    model = random_model(seed)
    types = [op.kind for op in read_model(model).main.ops]
    excluded = types[1::4]
    result = compile_and_compare(model, exclude_operator_types=excluded)
    running = [op.type for op in result.cpu_operators if op.reasons[0].found != "no effect"]
    # A reshape may follow its neighbour to the CPU.
    assert [kind for kind in running if kind in excluded or kind != "RESHAPE"] == [
        kind for kind in types if kind in excluded
    ]


def test_operators_with_one_name_are_told_apart():
    b = QuantizedBuilder()
    y = cpu_step(b, b.conv(b.activation(IMAGE), 4))
    for op in b.graph.ops:
        op.output.name = "same"
    assert cpu_types(compile_and_compare(b.model(y))) == ["BITWISE_XOR"]


def test_a_lone_reshape_is_not_worth_a_graph():
    b = QuantizedBuilder()
    x = cpu_step(b, b.conv(b.activation(IMAGE), 4))
    result = compile_and_compare(b.model(b.reshape(x, (1, 256))))
    assert (len(result.graphs), cpu_types(result)) == (1, ["BITWISE_XOR", "RESHAPE"])


def test_preparing_indices_for_the_cpu_costs_no_graph():
    b = QuantizedBuilder()
    tokens = b.op("CAST", [b.input("tokens", (1, 5), np.int64)], dtype=np.int32)
    rows = b.op("GATHER", [b.random_constant((9, 8)), tokens])
    result = neutronkit.compile(b.model(b.fully_connected(rows, 4)), target="imx95")
    assert (len(result.graphs), cpu_types(result)) == (1, ["CAST", "GATHER"])


def test_excluding_part_of_a_table_keeps_all_of_it_on_the_cpu():
    b = QuantizedBuilder()
    real = b.op("SIN", [b.op("DEQUANTIZE", [b.conv(b.activation(IMAGE), 4)])])
    model = b.model(b.requantize(real, np.int8, b.quant(1.0)))
    assert cpu_types(compile_and_compare(model)) == []
    result = compile_and_compare(model, exclude_operator_types=["SIN"])
    assert cpu_types(result) == ["DEQUANTIZE", "SIN", "QUANTIZE"]


def test_unknown_operators_pass_through():
    b = QuantizedBuilder()
    x = b.op("CUSTOM", [b.conv(b.activation(IMAGE), 4)], shape=IMAGE)
    b.graph.ops[-1].custom_code, b.graph.ops[-1].custom_options = "Mine", b"\x01\x02"
    x = b.op("BUILTIN_999", [b.conv(x, 4)], shape=IMAGE)
    result = neutronkit.compile(b.model(x))
    assert cpu_types(result) == ["Mine", "BUILTIN_999"]
    _, custom, _, unknown = read_model(result.model).main.ops
    assert (custom.custom_options, unknown.kind) == (b"\x01\x02", "BUILTIN_999")


def test_control_flow_and_signatures_pass_through():
    b = QuantizedBuilder()
    condition, x = b.input("condition", (1,), bool), b.conv(b.activation(IMAGE), 4)
    chosen = b.op("IF", [condition, x], shape=IMAGE, dtype=np.int8, quant=x.quant)
    b.graph.ops[-1].options = {"then_subgraph_index": 1, "else_subgraph_index": 2}
    graphs = [b.finish(b.conv(chosen, 4))]
    for kind in ("RELU", "RELU6"):
        branch = Builder()
        graphs.append(branch.finish(branch.op(kind, [branch.input("x", IMAGE, np.int8, x.quant)])))
    signature = Signature("serve", 0, {"go": 0, "image": 1}, {"result": 0})
    result = compile_and_compare(write_model(Model(graphs, signatures=[signature])))
    assert (len(result.graphs), cpu_types(result)) == (2, ["IF"])
    assert read_model(result.model).signatures == [signature]


def test_a_variable_is_read_before_the_npu_and_written_after_it():
    def with_handle(b):
        resource = fb.TensorT(type=fb.TensorType.RESOURCE)
        handle = Tensor("handle", (), OTHER, opaque=resource)
        b.append(Op("VAR_HANDLE", [], [handle], {"container": "", "shared_name": "state"}))
        return handle

    b, start = QuantizedBuilder(), QuantizedBuilder()
    x = b.activation(IMAGE)
    start.append(Op("ASSIGN_VARIABLE", [with_handle(start), b.random_constant(IMAGE, x.quant)], []))
    b.append(Op("CALL_ONCE", [], [], {"init_subgraph_index": 1}))
    handle = with_handle(b)
    state = b.op("READ_VARIABLE", [handle], shape=IMAGE, dtype=np.int8, quant=x.quant)
    b.append(Op("ASSIGN_VARIABLE", [handle, b.binary("ADD", x, state, quant=x.quant)], []))
    again = b.op("READ_VARIABLE", [handle], shape=IMAGE, dtype=np.int8, quant=x.quant)
    result = compile_and_compare(write_model(Model([b.finish(b.conv(again, 4)), start.finish()])))
    assert (len(result.graphs), result.operators.npu) == (2, 2)


def test_a_float_model_is_told_to_quantize():
    b = Builder()
    result = compile_and_compare(write_model(b.finish(b.op("TANH", [b.input("x", IMAGE)]))))
    assert cpu_types(result) == ["TANH"]
    assert "float model" in result.warnings[0]


@pytest.mark.parametrize("memory", ["sram", "flash"])
def test_a_model_too_large_for_an_mcu_gets_a_warning(memory):
    model, chip = padded_conv(), load_target("mcxn94x")
    fitting = neutronkit.compile(model, target=chip)
    assert fitting.warnings == ()
    needed = fitting.memory.arena_bytes if memory == "sram" else len(fitting.model)
    (warning,) = neutronkit.compile(
        model, target=replace(chip, **{f"{memory}_bytes": needed - 1})
    ).warnings
    assert f"does not fit mcxn94x's {memory}" in warning.lower()
