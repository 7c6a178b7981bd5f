"""Running models in TFLite Micro itself, which PyPI has built for the host."""

import ctypes
from contextlib import contextmanager

import numpy as np
import pytest

from neutronkit.tflite import read_model

runtime = pytest.importorskip("tflite_micro.python.tflite_micro.runtime")

_M_PERTURB = -6  # glibc's option that fills new allocations with a byte's complement
_DIRT = 0x58  # far from zero both as an integer and as a float


@contextmanager
def dirty_memory():
    """An MCU's arena is not cleared, so a kernel that reads what it never wrote must show it."""
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_PERTURB, _DIRT ^ 0xFF)
    try:
        yield
    finally:
        mallopt(_M_PERTURB, 0)


def run_in_micro(model, inputs, arena_bytes=4 << 20):
    """Raises RuntimeError if it cannot."""
    with dirty_memory():
        interpreter = runtime.Interpreter.from_bytes(model, arena_size=arena_bytes)
    for index, value in enumerate(inputs):
        interpreter.set_input(np.asarray(value), index)
    interpreter.invoke()
    outputs = read_model(model).main.outputs
    return [np.reshape(interpreter.get_output(at), t.shape) for at, t in enumerate(outputs)]


def assert_close(actual, expected):
    """Its FULLY_CONNECTED rounds as TFLite 2.19 does, which may be one step from LiteRT."""
    for got, wanted in zip(actual, expected, strict=True):
        slack = 1e-4 * np.abs(wanted).max(initial=1) if wanted.dtype.kind == "f" else 1
        np.testing.assert_allclose(got.astype(float), wanted.astype(float), atol=slack, rtol=0)
