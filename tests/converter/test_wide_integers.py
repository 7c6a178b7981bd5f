"""Integers beyond int32, and beyond what float32 holds exactly."""

import numpy as np
import pytest

import neutronkit
from neutronkit import NeutronKitError
from neutronkit.tflite import Session, read_model
from support.onnx_models import OnnxBuilder, run_onnx

LARGE = np.int64([0, 1, -1, 7, -7, 2**31, -(2**31) - 1, 10**12 + 3, -(10**15), 2**63 - 1, -(2**63)])


def exact(m, output, *values, **options):
    """The kinds of operator in a converted model that gives just what ONNX Runtime gives."""
    model = m.model(output)
    result = neutronkit.convert(model.SerializeToString(), **options)
    (expected,) = run_onnx(model, {x.name: v for x, v in zip(m.inputs, values, strict=True)})
    for kernels in ("xnnpack", "builtin"):
        (found,) = Session(result.model, kernels).run(values)
        np.testing.assert_array_equal(found, expected, strict=True)
    assert not result.notes
    return read_model(result.model).main.type_counts()


@pytest.mark.parametrize("divisor", [2, 3, -2, 1000, 2**40 + 1, [*range(-12, -1)]])
def test_division_by_a_constant(divisor):
    m = OnnxBuilder()
    exact(m, m.Div(m.input(LARGE.shape, np.int64), divisor), LARGE)


def test_shift_of_uint32():
    m, x = OnnxBuilder(), np.uint32([5, 2**31 + 9, 2**32 - 1])
    exact(m, m.BitShift(m.input((3,), np.uint32), np.uint32(3), direction="RIGHT"), x)


def test_indices_need_only_one_division():
    m = OnnxBuilder()
    _, indices = m.TopK(m.input((50,)), [5], outputs=2)
    kinds = exact(m, m.Div(m.Add(indices, 3), 7), m.random(50))
    assert kinds["DIV"] == 1 and "FLOOR_MOD" not in kinds


def test_a_product_of_int32_values_is_not_taken_to_fit():
    m = OnnxBuilder()
    wide = m.Cast(m.input((2,), np.int32), to=7)
    exact(m, m.Div(m.Mul(wide, wide), 3), np.int32([100_000, -7]))


@pytest.mark.parametrize("exponent", [2, 2.0, 5, 6])
def test_power(exponent):
    m = OnnxBuilder()
    x = np.int64([-3, 0, 401]) if exponent > 2 else np.int64([-3, 0, 100_001])
    exact(m, m.Pow(m.input((3,), np.int64), exponent), x)


def test_power_with_an_exponent_that_is_fed():
    m = OnnxBuilder()
    bases, exponents = np.int64([[2, -3, 7, -1, 0, 5, -1], [62, 31, 0, 1001, 70, -2, -3]])
    exact(m, m.Pow(m.input((7,), np.int64), m.input((7,), np.int64)), bases, exponents)


@pytest.mark.parametrize("kind", ["ArgMax", "ArgMin"])
def test_extremes(kind):
    m, x = OnnxBuilder(), np.int64([[5, 2**32, -(2**32), 2**32, -9]])
    exact(m, getattr(m, kind)(m.input(x.shape, np.int64), axis=1), x)


def test_matrix_product():
    m, x = OnnxBuilder(), np.int32([[[10_001, -3, 7]], [[2, 9_999, 1]]])
    exact(m, m.MatMul(m.input(x.shape, np.int32), np.int32([[10_001, 1], [3, 20_003], [1, 5]])), x)


@pytest.mark.parametrize("kind", ["Div", "BitwiseXor"])
def test_what_could_be_wrong_is_refused_until_the_user_vouches_for_it(kind):
    m = OnnxBuilder(opset=18)
    model = m.model(getattr(m, kind)(m.input((2,), np.int64), m.input((2,), np.int64)))
    with pytest.raises(NeutronKitError, match="may not fit int32"):
        neutronkit.convert(model.SerializeToString())
    result = neutronkit.convert(model.SerializeToString(), int64_to_int32=True)
    (found,) = Session(result.model, "builtin").run([np.int32([9, 4]), np.int32([2, 3])])
    assert found.tolist() == {"Div": [4, 1], "BitwiseXor": [11, 7]}[kind]


def test_an_mcu_refuses_what_needs_int64_and_its_advice_works(tmp_path):
    m = OnnxBuilder()
    halved = m.Div(m.input((1,), np.int64, "n"), 2)
    path = m.save(tmp_path / "m.onnx", halved, m.MatMul(m.input((1, 8), name="x"), m.random(8, 4)))
    np.savez(tmp_path / "data.npz", n=np.arange(20), x=m.random(20, 8))
    options = {"dataset": tmp_path / "data.npz", "target": "mcxn94x", "output": tmp_path / "out"}
    with pytest.raises(NeutronKitError, match="--cast-int64-to-int32"):
        neutronkit.build(path, **options)
    built = neutronkit.build(neutronkit.convert(path, int64_to_int32=True).model, **options)
    halves, _ = Session(built.int8_model, "builtin").run([np.int32([7]), np.zeros((1, 8), np.int8)])
    assert halves.tolist() == [3]
