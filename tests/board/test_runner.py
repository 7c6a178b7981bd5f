import ast
import json
from pathlib import Path

import numpy as np
import pytest

import neutronkit
from neutronkit.board.deploy import deploy
from neutronkit.board.ssh import script_text
from neutronkit.graph import Quant
from neutronkit.runtime.libraries import DELEGATE, library_path
from neutronkit.runtime.rounding import Rounding
from neutronkit.tflite import Session, read_model
from support import nxp_compiler
from support.boards import NEW_SDK, NXP_PLACES, write_nxp_runtime, write_script
from support.programs import plain_model
from support.quantized import QuantizedBuilder, random_inputs

SDK = "3.0.1+0Xd5d7918e"


def residual_net():
    b = QuantizedBuilder(1)
    x = b.conv(b.activation((1, 12, 12, 8)), 16)
    x = b.binary("ADD", x, b.conv(b.depthwise(x), 16, 1))
    x = b.conv(b.pool("MAX_POOL_2D", x, 2, 2), 8)
    return b.model(b.depthwise(b.conv(x, 8, 1)))


INT8 = residual_net()
NAMES = [op.output.name for op in read_model(INT8).main.ops]


@pytest.fixture
def vendor_model(tmp_path, monkeypatch):
    """Two NPU graphs with a pool between them, beside the INT8 model, as in a build's folder."""
    monkeypatch.chdir(tmp_path)
    Path("net_int8.tflite").write_bytes(INT8)
    compiled = nxp_compiler.convert(INT8, "imx95", cpu=["MAX_POOL_2D"], version=SDK, runnable=True)
    (path := Path("net_vendor.tflite")).write_bytes(compiled)
    return path


@pytest.fixture
def compiler(tmp_path):
    return nxp_compiler.write_program(tmp_path / "nc", version=SDK, runnable=True)


def check(cli, board, model, *flags):
    words = "--input", model, "--use-random-data", "--compare", "--json", "run.json"
    done = cli("neutron-runner", *words, *board.flags, *flags)
    return done, json.loads(Path("run.json").read_text())["comparison"]


def test_the_chips_rounding_is_allowed_for(cli, board, vendor_model):
    board.install_tflite()
    done, found = check(cli, board, vendor_model, "--random-data-samples", "6")
    assert done.code == 0, done.err
    assert "2 NPU graphs in NXP's delegate" in done.out
    assert (found["bit_exact"], found["within_rounding"]) == (False, True)
    assert found["max_steps"] > 1, "the rounding was meant to add up"
    assert Path("net_vendor_results_5.bin").stat().st_size == 6 * 6 * 8

    done, found = check(cli, board, vendor_model, "--random-data-samples=6", "--tolerance=0")
    assert (done.code, found["within_rounding"]) == (1, False)


def test_halving_names_the_operator_that_the_chip_miscomputes(cli, board, vendor_model, compiler):
    board.install_tflite(miscomputes=NAMES[3])
    done, found = check(cli, board, vendor_model, "--vendor-compiler", compiler)
    assert done.code == 1
    assert f"The first wrong layer is ADD {NAMES[3]!r}" in done.err
    assert found["suspects"] == [{"name": NAMES[3], "type": "ADD"}]
    assert 23 <= found["first_layer"]["max_difference"] <= 25


def test_without_the_compiler_it_names_the_npu_graph(cli, board, vendor_model):
    board.install_tflite(miscomputes=NAMES[6])
    done, found = check(cli, board, vendor_model)
    assert done.code == 1
    assert [layer["name"] for layer in found["suspects"]] == NAMES[5:]
    assert "--vendor-compiler" in done.out + done.err


def test_a_fault_of_two_fused_operators_names_both(board, compiler):
    b = QuantizedBuilder(2)
    model = b.model(b.conv(b.depthwise(b.conv(b.activation((1, 8, 8, 8)), 8)), 8))
    pair = [op.output.name for op in read_model(model).main.ops[:2]]
    board.install_tflite(miscomputes="+".join(pair))
    result = neutronkit.run(
        model, random_samples=1, board=board.board, compare=True, vendor_compiler=compiler
    )
    assert result.on_npu
    assert [layer.name for layer in result.comparison.suspects] == pair


def test_each_layer_alone_shows_a_fault_that_the_outputs_hide(board, compiler):
    b = QuantizedBuilder(2)
    inner = b.conv(b.activation((1, 4, 4, 8)), 8)
    model = b.model(b.requantize(inner, np.int8, Quant.of(100 * inner.quant.scale)))
    board.install_tflite(miscomputes=inner.name)
    found = neutronkit.run(
        model,
        random_samples=1,
        board=board.board,
        compare=True,
        vendor_compiler=compiler,
        each_layer=True,
    ).comparison
    assert (found.differing_samples, found.within_rounding) == (0, False)
    assert found.first_layer.name == inner.name


def test_our_model_runs_in_our_delegate_with_its_state(board):
    b = QuantizedBuilder(3)
    int8 = b.model(b.lstm(b.activation((1, 3, 4)), 5))
    compiled = neutronkit.compile(int8).model
    board.install_tflite()
    deploy(board.board, runtime=library_path(DELEGATE).parent)
    there = neutronkit.run(compiled, random_samples=3, board=board.board, compare=int8)
    here = neutronkit.run(int8, random_samples=3)
    assert (there.comparison.bit_exact, there.npu_graphs, there.on_npu) == (True, 1, False)
    np.testing.assert_array_equal(there.outputs, here.outputs, strict=True)


def test_a_version_mismatch_is_found_before_anything_runs(board, vendor_model):
    write_nxp_runtime(board.root, NEW_SDK, NXP_PLACES)
    with pytest.raises(neutronkit.NeutronKitError, match="Microcode version mismatch"):
        neutronkit.run(vendor_model, random_samples=1, board=board.board)


@pytest.mark.parametrize(
    ("python", "message"),
    [("kill -SEGV $$", "crashed.*signal 11"), ("kill -ALRM $$", "hangs"), ("echo", "incomplete")],
)
def test_a_board_that_fails_costs_no_file(board, tmp_path, python, message):
    write_script(board.root / "usr/bin/python3", python)
    (output := tmp_path / "results.bin").write_text("precious")
    with pytest.raises(neutronkit.NeutronKitError, match=message):
        neutronkit.run(plain_model(), random_samples=1, board=board.board, output=output)
    assert output.read_text() == "precious"


def test_the_boards_program_needs_only_numpy_and_tflite():
    nodes = list(ast.walk(ast.parse(script_text("run_model.py"))))
    modules = {name.name for node in nodes if isinstance(node, ast.Import) for name in node.names}
    modules |= {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    assert modules == {"importlib", "json", "os", "signal", "sys", "typing", "numpy"}


@pytest.mark.parametrize("flag", ["--board-root=/", "--prefix=x", "--tolerance=1"])
def test_a_flag_about_a_board_needs_one(cli, vendor_model, flag):
    done = cli("neutron-runner", "--input=net_int8.tflite", "--use-random-data", flag)
    assert done.code == 2
    assert "needs --board HOST" in done.err


@pytest.mark.parametrize("kernels", ["builtin", "xnnpack"])
def test_other_kernels_are_within_rounding_and_other_answers_are_not(kernels):
    reference, other = Session(INT8), Session(INT8, kernels)
    rounding = Rounding(read_model(INT8))
    for seed in range(10):
        inputs = random_inputs(reference.inputs, seed)
        wanted = reference.run(inputs)
        assert rounding.wrong_outputs(inputs, other.run(inputs), wanted) == []
    stale = reference.run(random_inputs(reference.inputs, 99))
    assert rounding.wrong_outputs(inputs, stale, wanted) == [0]


def test_a_float_output_is_judged_in_the_steps_behind_it():
    b = QuantizedBuilder(0)
    model = b.model(b.op("DEQUANTIZE", [b.activation((9,), Quant.of(0.5))]))
    inputs = [np.zeros(9, np.int8)]
    wanted, rounding = Session(model).run(inputs), Rounding(read_model(model))
    assert rounding.wrong_outputs(inputs, [wanted[0] + 0.5], wanted) == []
    for wrong in (1.5, np.nan):
        assert rounding.wrong_outputs(inputs, [wanted[0] + wrong], wanted) == [0]
