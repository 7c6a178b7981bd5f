"""--verbose says why a rewrite was skipped."""

import numpy as np

from neutronkit.graph import Builder
from neutronkit.tflite import write_model


def test_verbose_gives_reasons_only_for_operators_that_remain(cli, tmp_path):
    b = Builder()
    x = b.input("x", (1, 4))
    kept = b.op("DIV", [x, b.input("y", (1, 4))], name="by_input")
    folded = b.op("DIV", [kept, b.constant(np.float32(4))], name="by_constant")
    source = tmp_path / "m.tflite"
    source.write_bytes(write_model(b.finish(folded)))

    shown = cli("tflite-optimizer", "--input", source, "--verbose").out
    assert "the divisor is not constant (DIV 'by_input')" in shown
    assert "DIV 'by_constant'" not in shown
    assert "skipped" not in cli("tflite-optimizer", "--input", source).out
