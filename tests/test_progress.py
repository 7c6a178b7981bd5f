"""No public function works in silence."""

from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import neutronkit
from neutronkit import progress

DIGITS = Path(__file__).parents[1] / "examples/digits"


@pytest.fixture(scope="module")
def calls():
    model = neutronkit.convert(DIGITS / "digits.onnx").model
    samples = np.load(DIGITS / "samples.npz")["x"][:4]
    return {
        "profile": (model, samples),
        "evaluate": (model, model, samples),
        "optimize": (model,),
        "run": (model, samples),
        "Predictor": (model,),
    }


@pytest.mark.parametrize("name", ["profile", "evaluate", "optimize", "run", "Predictor"])
def test_one_task_spans_a_whole_call(calls, name):
    running, outermost = [], []

    @contextmanager
    def listener(label, _total):
        outermost.extend([] if running else [label])
        running.append(label)
        yield lambda _amount: None
        running.pop()

    with progress.listening(listener):
        getattr(neutronkit, name)(*calls[name])
    assert len(outermost) == 1
