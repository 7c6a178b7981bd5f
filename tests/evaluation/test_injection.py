"""Adding errors to layers of a model that is cut into parts."""

import numpy as np
import pytest

from neutronkit.evaluation import injection
from neutronkit.tflite import read_model
from support.float_models import FloatBuilder


@pytest.mark.parametrize(("least_effort", "parts"), [(1, 4), (1e9, 1)])
def test_errors_reach_the_output_by_every_path(monkeypatch, least_effort, parts):
    monkeypatch.setattr(injection, "_LEAST_EFFORT", least_effort)
    b = FloatBuilder()
    first = b.apply("MUL", b.input("x", (1, 4)), 2.0, name="first")
    third = b.apply("MUL", b.apply("MUL", first, 3.0, name="second"), -1.0)
    model = read_model(b.model(b.apply("ADD", third, first)))
    layers = {tensor.name: tensor for tensor in model.main.tensors() if not tensor.is_constant}
    samples = [[np.float32([[1, 2, 3, 4]])], [np.float32([[0, -1, 5, 2]])]]
    injector = injection.Injector(model, set(layers.values()), samples)
    assert len(injector._parts) == parts
    error, gains = np.float32([[1, 0, -2, 0.5]]), {"x": -4, "first": -2, "second": -1}
    for names in (["first"], ["second"], [], ["x", "second"], ["first", "second"]):
        for at, (x,) in enumerate(samples):
            (output,) = injector.outputs(at, {layers[name]: error for name in names})
            np.testing.assert_array_equal(output, -4 * x + sum(map(gains.get, names)) * error)
