"""For an MCU, a file runs in TFLite Micro or is refused."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest

import neutronkit
from neutronkit.graph import Builder, Quant
from neutronkit.optimizer.micro import as_on_an_mcu, fit_micro
from neutronkit.targets.micro import lacks, planned_bytes, reserved_bytes, tensor_arena_bytes
from neutronkit.tflite import Session, read_model, write_model
from support import float_cases
from support.micro import assert_close, run_in_micro
from support.nxp_compiler import write_program
from support.operator_cases import CASES
from support.quantized import QuantizedBuilder, random_inputs

# One of each kind of operator is enough: the long and deep variants only take time.
SMALL = [c for c in CASES if not re.search("deep|long|huge|global|_all|wide", c.name)]
REFUSED = {"lstm_coupled", "lstm_normalized", "lstm_projected", "lstm_time_major", "cast_to_uint8"}
REFUSED |= {f"{k}_rank_6" for k in ("transpose", "sub", "mean", "sum", "reduce_max", "reduce_min")}
REFUSED_IN_FLOAT = {"GELU", "LSTM", "RANK", "REDUCE_PROD", "REVERSE_SEQUENCE", "TOPK_V2"}
REFUSED_IN_FLOAT |= {"DYNAMIC_UPDATE_SLICE"}


def fitted(model):
    parsed = read_model(model)
    fit_micro(parsed.main)
    return None if lacks(parsed.main) else write_model(parsed)


def arena_on_the_host(model):
    """Its pointers are twice as wide as an MCU's, and the interpreter itself lies in the arena."""
    graphs = read_model(model).graphs
    return 2 * reserved_bytes(graphs) - planned_bytes(graphs)


def assert_runs_unchanged(original, model, inputs):
    expected = Session(write_model(as_on_an_mcu(read_model(original)))).run(inputs)
    assert_close(expected, Session(original).run(inputs))
    for got, wanted in zip(Session(model).run(inputs), expected, strict=True):
        np.testing.assert_array_equal(got, wanted)
    assert_close(run_in_micro(model, inputs, arena_on_the_host(model)), expected)


@pytest.mark.parametrize("case", SMALL, ids=str)
def test_every_operator_runs_there_in_its_arena_or_is_refused(case):
    original, (inputs, _) = case.make()
    if model := fitted(original):
        assert_runs_unchanged(original, model, inputs)
    else:
        assert case.dtype != "int8" or case.name in REFUSED


@pytest.mark.parametrize("kind", float_cases.CASES)
def test_float_operators_run_there_or_are_refused(kind):
    original = float_cases.float_case(kind)
    model = fitted(original)
    assert (model is None) == (kind in REFUSED_IN_FLOAT)
    if model:
        rng = np.random.default_rng(0)
        inputs = [rng.normal(size=t.shape).astype(t.dtype) for t in Session(model).inputs]
        assert_runs_unchanged(original, model, inputs)


def cube(b, x):
    real = b.op("POW", [b.op("DEQUANTIZE", [x]), b.constant(3.0)])
    return b.requantize(real, np.int8, b.quant())


@pytest.mark.parametrize(
    "build",
    [
        cube,
        lambda b, x: b.reduce("MEAN", b.reshape(x, (2, 2, 3, 2)), [1, 2, 3]),
        lambda b, x: b.op("REVERSE_V2", [x, b.ints([-1, 0])]),
        lambda b, x: b.concatenation([x] * 120, 1),
        lambda b, x: b.op("TRANSPOSE", [x, b.ints([-1, 0])], shape=(6, 4)),
        lambda b, x: b.op(
            "STRIDED_SLICE",
            [x, *map(b.ints, ([0, 5], [0, 0], [1, -2]))],
            ellipsis_mask=1,
            end_mask=2,
        ),
    ],
)
def test_forms_that_it_lacks_are_rewritten(build):
    b = QuantizedBuilder(0)
    original = b.model(build(b, b.activation((4, 6))))
    assert lacks(read_model(original).main)
    assert_runs_unchanged(original, fitted(original), random_inputs(b.graph.inputs))


def test_integer_arithmetic_keeps_its_rounding_below_zero():
    b = Builder()
    x = b.input("x", (15,), np.int32)
    quotient, rest = (b.op(kind, [x, b.ints(3)]) for kind in ("FLOOR_DIV", "FLOOR_MOD"))
    picked = b.op("SELECT_V2", [b.op("LESS", [x, b.ints(2)]), quotient, x])
    model, values = fitted(write_model(b.finish(picked, rest))), np.arange(-7, 8, dtype=np.int32)
    wanted = [np.where(values < 2, values // 3, values), values % 3]
    np.testing.assert_array_equal(run_in_micro(model, [values]), wanted)


def test_the_optimizer_refuses_by_name_and_only_for_an_mcu(cli, tmp_path):
    b = Builder()
    x = b.input("x", (1, 9), np.int8, Quant.of(0.1))
    (path := tmp_path / "m.tflite").write_bytes(
        write_model(b.finish(*b.multi_op("TOPK_V2", [x, b.ints(3)], name="best")))
    )
    words = "tflite-optimizer", "--input", path, "--output", tmp_path / "out.tflite", "--target"
    done = cli(*words, "imxrt700")
    assert done.code == 2
    assert "TFLite Micro, which cannot run TOPK_V2 'best'" in done.err
    assert not (tmp_path / "out.tflite").exists()
    assert cli(*words, "imx95").code == 0


def test_build_narrows_indices_and_says_so():
    source = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        net (int64[1, 5] ids) => (int64[1, 5] best) {
            table = Constant<value = float[3, 2] {0, 1, 2, -1, -3, 4}>()
            rows = Gather(table, ids)
            soft = Softplus(rows)
            best = ArgMax<axis = 2, keepdims = 0>(soft)
        }""").SerializeToString()
    ids = np.random.default_rng(0).integers(0, 3, (20, 5))
    result = neutronkit.build(source, ids, target="mcxn94x", refine=False)
    assert [port.type for port in (*result.inputs, *result.outputs)] == ["int32", "int32"]
    assert sum("not int64" in note for note in result.notes) == 2
    assert result.verification.bit_exact
    sample = np.array([[0, 1, 2, 1, 0]], np.int32)
    (best,) = run_in_micro(result.int8_model, [sample])
    assert best.tolist() == [[1, 0, 1, 0, 1]]


def widening_net():
    """Our compiler never holds the wide layer whole, and TFLite Micro must."""
    b = QuantizedBuilder(0)
    return b.model(b.conv(b.depthwise(b.conv(b.activation((1, 48, 48, 4)), 64, 1)), 4, 1))


def test_the_arena_is_that_of_the_file_that_runs_there(tmp_path):
    result = neutronkit.build(widening_net(), target="mcxn94x")
    assert result.compilation.memory.arena_bytes < 200_000 < result.micro.arena_bytes
    assert next(iter(result.micro.fullest_layers.values())) == 2 * 48 * 48 * 64
    inputs = random_inputs(read_model(result.int8_model).main.inputs)
    run_in_micro(result.int8_model, inputs, int(1.02 * result.micro.arena_bytes))
    with pytest.raises(RuntimeError):
        run_in_micro(result.int8_model, inputs, int(0.98 * result.micro.arena_bytes))

    compiler = write_program(tmp_path / "nc")
    result = neutronkit.build(widening_net(), target="mcxn94x", vendor_compiler=compiler)
    assert result.micro.file == "vendor_model"
    assert result.micro.model_bytes == len(result.vendor.model)


@pytest.mark.parametrize(
    ("path", "measured"),
    [
        ("tflite/kws_int8", 22816),
        ("tflite/ad01_int8", 2864),
        ("tflite/mnist_lstm_int8", 4128),
        ("tflite/yolo_face_int8", 199152),
        ("vendor-pairs/ds_cnn_s", 22928),
    ],
)
def test_the_arena_is_what_nxps_build_took_on_a_cortex_m33(corpus, path, measured):
    graphs = read_model((corpus / f"{path}.tflite").read_bytes()).graphs
    assert tensor_arena_bytes(graphs) == pytest.approx(measured, rel=0.05)
    assert reserved_bytes(graphs) > measured


def test_a_dense_layer_with_a_scale_for_each_unit_becomes_a_convolution():
    """NXP's build takes the first unit's scale for all."""
    b = QuantizedBuilder(0)
    original = b.model(b.fully_connected(b.fully_connected(b.activation((3, 20)), 12), 5))
    assert len(lacks(read_model(original).main)) == 2
    kinds = [op.kind for op in read_model(fitted(original)).main.ops]
    assert kinds == ["RESHAPE", "CONV_2D", "CONV_2D", "RESHAPE"]


def test_the_header_registers_only_what_exists(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    b = QuantizedBuilder(0)
    y = b.op("CUMSUM", [b.unary("GELU", b.conv(b.activation((1, 4, 4, 8)), 8)), b.ints(1)])
    Path("m.tflite").write_bytes(b.model(y))
    done = cli(
        "neutron-compiler", "--input=m.tflite", "--target=mcxn94x", "--dump-header-file-input"
    )
    assert "TFLite Micro cannot run GELU" in done.err
    header = Path("m.h").read_text()
    assert re.findall(r"resolver\.(\w+)", header) == ["AddConv2D", "AddCumSum"]
    assert "MicroMutableOpResolver<2>" in header
    assert "TFLite Micro cannot run GELU" in header
