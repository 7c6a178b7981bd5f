"""Ranking the layers of a deep model in a fixed number of runs."""

import pytest

import neutronkit
from neutronkit.tflite import Session
from support.float_models import FloatBuilder, samples_for


def chain(depth):
    """One layer in its middle spends nearly all its integers on a channel that hardly counts."""
    b = FloatBuilder()
    x = b.input("x", (1, 16))
    for at in range(depth):
        x = b.apply("MUL", x, -1.0)
        if at == depth // 2:
            x = b.apply("MUL", x, [60, *[1] * 15], name="bad")
            x = b.apply("MUL", x, [1 / 60, *[1] * 15], name="after")
    return b.model(x)


def test_a_deep_model_takes_no_more_runs_and_its_bad_layer_is_found(monkeypatch):
    invoke, runs = Session.invoke, []

    def counting(session):
        runs[-1] += 1
        invoke(session)

    for depth in (100, 200):
        model = chain(depth)
        data = samples_for(model, 3)
        quantized = neutronkit.quantize(model, dataset=data).model
        runs.append(0)
        with monkeypatch.context() as patch:
            patch.setattr(Session, "invoke", counting)
            layers = neutronkit.evaluate(model, quantized, data).layers
        assert layers[0].name in ("bad", "after") and not layers[0].share_is_estimate
        assert len(layers) == depth + 3
        assert sum(layer.share for layer in layers) == pytest.approx(1)
    assert runs[1] <= runs[0]
