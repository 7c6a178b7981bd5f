"""A fault of ours is an error that names the operator, with advice that gets the user past it."""

import re
from dataclasses import replace

import pytest

import neutronkit
from neutronkit.api.compile import compile_in_memory
from neutronkit.compiler import pipeline, programs
from neutronkit.compiler.schedule import generate
from neutronkit.errors import InternalError
from neutronkit.microcode import decode, encode
from neutronkit.optimizer import padding
from neutronkit.targets import load_target
from neutronkit.targets.rules import npu
from neutronkit.tflite import read_model
from support.quantized import QuantizedBuilder


def small_model():
    b = QuantizedBuilder()
    x = b.pad(b.activation((1, 8, 8, 4)), [[0, 0], [1, 1], [1, 1], [0, 0]])
    y = b.pool("MAX_POOL_2D", b.conv(x, 4, padding="VALID"))
    y.name = "pooled"
    return b.model(y)


MODEL = small_model()


def break_when(monkeypatch, module, name, condition):
    real = getattr(module, name)

    def faulty(subject, *args, **options):
        if condition(subject):
            raise AttributeError("injected")
        return real(subject, *args, **options)

    monkeypatch.setattr(module, name, faulty)


def has_a_pool(steps):
    return any(step.kind == "MAX_POOL_2D" for step in steps)


@pytest.mark.parametrize(
    ("module", "name", "condition"),
    [
        (programs, "lower", lambda graph: has_a_pool(graph.ops)),
        (programs, "lower", lambda graph: len(graph.ops) > 1),
        (generate, "build_dataflow", has_a_pool),
        (npu, "parameters", lambda op: op.kind == "MAX_POOL_2D"),
    ],
    ids=["lowering", "only together", "scheduler", "mapping rule"],
)
def test_a_fault_names_its_operator_and_the_advice_works(
    monkeypatch, cli, tmp_path, module, name, condition
):
    break_when(monkeypatch, module, name, condition)
    source, output = tmp_path / "m.tflite", tmp_path / "out.tflite"
    source.write_bytes(MODEL)
    command = "neutron-compiler", "--input", source, "--output", output, "--target", "imx95"

    failed = cli(*command)
    error = failed.err
    assert failed.code == 2 and not output.exists()
    assert re.search(r"internal error .* MAX_POOL_2D 'pooled': AttributeError: injected", error)

    advice = re.search(r"(--exclude-operator-types) ([\w,]+)", error).groups()
    assert cli(*command, *advice).code == 0
    assert [op.kind for op in read_model(output).main.ops] == ["CUSTOM", "MAX_POOL_2D"]


def test_a_fault_at_every_operator_lists_every_type(monkeypatch):
    break_when(monkeypatch, programs, "schedule", lambda network: True)
    with pytest.raises(InternalError, match=r"and 1 more.*types CONV_2D,MAX_POOL_2D"):
        neutronkit.compile(MODEL)


def test_a_fault_in_the_search_advises_the_other_level(monkeypatch):
    from neutronkit.compiler.schedule.optimal import search

    break_when(monkeypatch, search, "improve", lambda flow: True)
    with pytest.raises(InternalError, match=r"CONV_2D.*--optimization-level OFast"):
        neutronkit.compile(MODEL, target="imx95", optimization_level="OOpt")


def test_a_fault_at_no_operator_is_still_ours(monkeypatch):
    break_when(monkeypatch, pipeline, "assemble", lambda model: True)
    with pytest.raises(InternalError, match=r"while compiling .*injected"):
        neutronkit.compile(MODEL)


def test_a_fault_in_a_rewrite_names_it_and_the_advice_works(monkeypatch):
    break_when(monkeypatch, padding, "rebuild", lambda editor: True)
    with pytest.raises(InternalError, match=r"at CONV_2D .*exclude-operator-types CONV_2D"):
        neutronkit.compile(MODEL)
    assert neutronkit.compile(MODEL, exclude_operator_types=["CONV_2D"]).operators.cpu == 1

    with pytest.raises(InternalError, match="at CONV_2D") as failure:
        neutronkit.optimize(MODEL)
    monkeypatch.setenv(*re.search(r"set (\w+)=(\w+)", str(failure.value)).groups())
    assert "PAD" in neutronkit.optimize(MODEL).operators


@pytest.fixture
def scheduler_that_forgets_a_load(monkeypatch):
    real = programs.schedule

    def faulty(*args, **options):
        plan = real(*args, **options)
        program = decode(plan.program)
        return replace(plan, program=encode(replace(program, ticks=program.ticks[1:])))

    monkeypatch.setattr(programs, "schedule", faulty)


@pytest.mark.usefixtures("scheduler_that_forgets_a_load")
def test_an_unsafe_program_stops_a_build(tmp_path):
    with pytest.raises(InternalError, match=r"hazard check, at CONV_2D .*unwritten read"):
        compile_in_memory(read_model(MODEL), "m", target=load_target("imx95"))
    source = tmp_path / "m.tflite"
    source.write_bytes(MODEL)
    with pytest.raises(InternalError, match="hazard check"):
        neutronkit.build(source, target="imx95", output=tmp_path / "out")


def test_compiling_in_memory_gives_the_same_bytes_and_leaves_the_model_alone():
    model = read_model(MODEL)
    for op in model.main.ops:
        op.source = "a node of the source model"
    result = compile_in_memory(model, "m", target=load_target("imx95"))
    assert result.model == neutronkit.compile(MODEL, target="imx95").model
    assert {op.source for op in model.main.ops} == {"a node of the source model"}


def without_axes(b):
    b.op("REVERSE_V2", [b.activation((1, 4, 4, 2))], shape=(1, 4, 4, 2))


def more_blocks_than_axes(b):
    x, blocks, crops = b.activation((4, 2, 2)), b.ints([2, 2]), b.ints([[0, 0], [0, 0]])
    b.op("BATCH_TO_SPACE_ND", [x, blocks, crops], shape=(1, 4, 4))


def dequantized_to_integers(b):
    wrong = b.op("DEQUANTIZE", [b.activation((1, 4))], dtype="int32")
    b.requantize(b.op("ABS", [wrong]), "int8", b.quant())


@pytest.mark.parametrize("damage", [without_axes, more_blocks_than_axes, dequantized_to_integers])
def test_a_damaged_operator_gets_a_reason_and_is_no_internal_error(damage):
    b = QuantizedBuilder()
    damage(b)
    result = neutronkit.compile(b.model(b.graph.ops[-1].output))
    assert result.cpu_operators[0].type == b.graph.ops[0].kind
    assert result.cpu_operators[0].reasons
