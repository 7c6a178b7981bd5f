"""What TFLite 2.16 and 2.18 get wrong is in no file of ours.

To run the last test in one of those, set NEUTRONKIT_TEST_TF219 to a Python that has it.
"""

import numpy as np
import pytest

import neutronkit
from neutronkit.tflite import Session, read_model
from support.board_reference import run_in_tflite_219
from support.float_models import FloatBuilder, samples_for
from support.quantized import QuantizedBuilder, random_inputs


def quantized(**options):
    b = FloatBuilder()
    model = b.model(b.dense(b.op("TANH", [b.dense(b.input("x", (2, 5, 8)), 6)]), 4))
    return neutronkit.quantize(model, dataset=samples_for(model, 4), **options).model


def from_elsewhere(seed=0):
    b = QuantizedBuilder(seed)
    y = b.fully_connected(b.activation((2, 7, 33)), 18, keep_num_dims=True)
    return b.model(b.requantize(y, np.int16))


def summed():
    b = FloatBuilder()
    model = b.model(b.op("SUM", [b.input("x", (2, 5, 40)), b.ints([2])], keep_dims=True))
    return neutronkit.quantize(model, dataset=samples_for(model, 4)).model


MAKERS = {
    "int8": quantized,
    "int16": lambda: quantized(variable_type="INT16", input_type="INT8"),
    "optimized": lambda: neutronkit.optimize(from_elsewhere()).model,
    "built": lambda: neutronkit.build(from_elsewhere()).int8_model,
}


@pytest.mark.parametrize("name", MAKERS)
def test_the_forms_are_gone(name):
    ops = read_model(MAKERS[name]()).main.ops
    assert {op.output.rank for op in ops if op.kind == "FULLY_CONNECTED"} == {2}
    conversions = {(op.inputs[0].dtype.name, op.output.dtype.name) for op in ops}
    assert ("int8", "int16") not in conversions


@pytest.mark.parametrize("seed", range(6))
def test_the_optimizer_keeps_every_bit_and_settles(seed):
    original = from_elsewhere(seed)
    once = neutronkit.optimize(original).model
    inputs = random_inputs(read_model(original).main.inputs)
    np.testing.assert_array_equal(Session(once).run(inputs), Session(original).run(inputs))
    assert neutronkit.optimize(once).rewrites == {}


def test_the_files_are_right_in_a_boards_tflite(tf219):
    models = [make() for make in (*MAKERS.values(), summed)]
    jobs = [(model, [random_inputs(read_model(model).main.inputs)]) for model in models]
    for (model, (inputs,)), found in zip(jobs, run_in_tflite_219(tf219, jobs), strict=True):
        (wanted,) = Session(model).run(inputs)
        assert found is not None
        # The two round a FULLY_CONNECTED differently.
        np.testing.assert_allclose(found[0][0], wanted, atol=np.iinfo(wanted.dtype).max / 40)
