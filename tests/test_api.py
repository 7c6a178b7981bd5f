"""What holds across the Python functions."""

from pathlib import Path

import numpy as np
import pytest

import neutronkit
from neutronkit import NeutronKitError

DIGITS = Path(__file__).parents[1] / "examples" / "digits"


def test_a_result_does_not_print_its_model():
    converted = neutronkit.convert(DIGITS / "digits.onnx")
    for result in (converted, neutronkit.optimize(converted.model)):
        assert "TFL3" not in repr(result)


def test_a_note_does_not_quote_a_model_that_is_given_as_bytes():
    model = bytearray((DIGITS / "digits.onnx").read_bytes())
    converted = neutronkit.convert(model)
    samples = np.ones(converted.inputs[0].shape, np.float32)
    notes = neutronkit.evaluate(model, converted.model, samples, layers=False).notes
    assert notes[0].startswith("<model bytes> runs as its conversion")


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ({"min_sqnr": float("nan")}, "--min-sqnr needs a number"),
        ({"min_offload": -5}, "from 0 to 100"),
        ({"optimization_level": "O3"}, "one of OFast, OOpt"),
    ],
)
def test_a_build_checks_its_options_before_any_work(option, message):
    with pytest.raises(NeutronKitError, match=message):
        neutronkit.build("never read.onnx", **option)
