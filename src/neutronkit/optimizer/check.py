"""Running a model before and after its rewrites."""

import numpy as np

from neutronkit.datasets import random_dataset
from neutronkit.errors import CheckFailed
from neutronkit.files import Loaded
from neutronkit.graph import OTHER, Array
from neutronkit.tflite import InterpreterError, Kernels, Session

_TOLERANCE = 1e-3  # of the output's largest magnitude
_REPORT = "Nothing was written. Please report this as a fault in neutronkit."


def check_same_outputs(original: Loaded, rewritten: bytes, *, exact: bool) -> None:
    """Raise CheckFailed if they differ, or InterpreterError if the original cannot run."""
    kernels: Kernels = "reference" if exact else "builtin"
    # Keeping every tensor spares the original the fault that aliasing.py describes.
    before = Session(original.data, kernels, keep_tensors=True, name=original.name)
    if any(t.dtype == OTHER or t.dtype.kind in "SU" for t in (*before.inputs, *before.outputs)):
        raise InterpreterError(f"{original.name} takes or gives values that are not numbers.")
    sample = random_dataset(before.inputs, 1)[0].arrays
    expected, outputs = before.run(sample), before.outputs
    del before
    try:
        after = Session(rewritten, kernels, name="the optimized model")
        # For an MCU, int64 indices have become int32.
        actual = after.run([a.astype(t.dtype) for a, t in zip(sample, after.inputs, strict=True)])
    except InterpreterError as error:
        raise CheckFailed(f"{original.name}: {error} {_REPORT}") from error
    for tensor, got, wanted in zip(outputs, actual, expected, strict=True):
        if not agree(got, wanted, exact):
            raise CheckFailed(
                f"{original.name}: the rewrites changed output {tensor.name!r} on a random "
                f"sample. {_REPORT}"
            )


def agree(actual: Array, expected: Array, exact: bool) -> bool:
    if actual.shape != expected.shape:
        return False
    if exact:
        return np.array_equal(actual, expected, equal_nan=expected.dtype.kind == "f")
    if expected.dtype.kind != "f":
        # Rounding may decide a near tie, as in an ARG_MAX, the other way.
        return bool(np.count_nonzero(actual != expected) <= expected.size * _TOLERANCE)
    finite = np.isfinite(expected)
    allowed = _TOLERANCE * np.abs(expected[finite]).max(initial=1e-3)
    return bool((np.abs(actual[finite] - expected[finite]) <= allowed).all())
