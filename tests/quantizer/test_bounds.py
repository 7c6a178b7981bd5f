"""Mixed precision: meeting --max-drop and --min-sqnr at the least forecast latency."""

import json
from dataclasses import replace

import numpy as np
import pytest

import neutronkit
from neutronkit import NeutronKitError
from neutronkit.quantizer.pipeline import Goals
from neutronkit.targets.forecast import forecast
from support.float_models import FloatBuilder, fidelity, operators, samples_for


def bad_layer(b, x, name, gain=300):
    x = b.conv(x, 8, kernel=1, gains=[gain, *[1] * 7], name=name)
    return b.apply("MUL", x, [1 / gain, *[1] * 7], name=f"after {name}")


def classifier():
    b = FloatBuilder()
    x = bad_layer(b, b.conv(b.input("x", (1, 2, 2, 8)), 8), "bad")
    return b.model(b.apply("SOFTMAX", b.dense(b.reshape(b.conv(x, 8), (1, 32)), 6), beta=1.0))


MODEL = classifier()
SAMPLES = samples_for(MODEL, 200)


def test_max_drop_widens_the_layers_at_fault_to_float():
    plain = neutronkit.quantize(MODEL, dataset=SAMPLES, task="classify")
    assert plain.evaluation.task.drop > 15 and not plain.exceptions
    result = neutronkit.quantize(MODEL, dataset=SAMPLES, max_drop=6)
    assert [(op.name, op.precision) for op in result.exceptions] == [
        ("bad", "FLOAT32"),
        ("after bad", "FLOAT32"),
    ]
    (chosen,) = [candidate for candidate in result.tried if candidate.chosen]
    assert chosen.drop == pytest.approx(result.evaluation.task.drop) and chosen.drop <= 6
    assert result.tried[0].drop == pytest.approx(plain.evaluation.task.drop)
    unseen = samples_for(MODEL, 200, seed=1)
    assert neutronkit.evaluate(MODEL, result.model, unseen, task="classify").task.drop < 8


def test_a_metric_of_the_users_drives_the_search():
    def closeness(outputs, sample, reference):
        return -float(np.abs(outputs[0] - reference[0]).max())

    result = neutronkit.quantize(MODEL, dataset=SAMPLES, metric=closeness, max_drop=0.02)
    assert result.evaluation.task.metric == "closeness"
    assert result.tried[0].drop > 0.05 and 0 < result.evaluation.task.drop <= 0.02


@pytest.mark.parametrize(("slow", "widened"), [("first", "second"), ("second", "first")])
def test_of_two_equal_remedies_the_cheaper_is_taken(slow, widened, monkeypatch):
    b = FloatBuilder()
    x = b.input("x", (1, 6, 6, 8))
    model = b.model(b.apply("ADD", *(bad_layer(b, x, name, 40) for name in ("first", "second"))))
    samples = samples_for(model)
    plain = fidelity(model, neutronkit.quantize(model, dataset=samples).model, samples)

    def cost(goals, graph):
        floats = [op.output.name for op in graph.ops if op.output.is_float]
        ms = 1.0 + sum(100 if slow in name else 1 for name in floats)
        return replace(forecast(graph, goals.target), total_ms=ms)

    monkeypatch.setattr(Goals, "cost", cost)
    result = neutronkit.quantize(model, dataset=samples, min_sqnr=plain + 0.5, max_latency=1000)
    assert {op.name for op in result.exceptions} == {widened, f"after {widened}"}


def test_build_meets_the_bound_and_shows_what_it_tried(tmp_path):
    b, gains = FloatBuilder(), np.array([300, *[1] * 7])
    x = b.conv(b.conv(b.input("x", (1, 6, 6, 3)), 8, act="RELU"), 8, gains=gains, act="RELU")
    model = b.model(b.conv(b.depthwise(x, gains=1 / gains, act="RELU"), 4))
    bound = {"min_sqnr": 28, "refine": False}
    result = neutronkit.build(model, samples_for(model, 40), output=tmp_path, **bound)
    assert result.evaluation.sqnr_db >= 28
    assert {op.output.dtype.name for op in operators(result.int8_model)} == {"int8", "float32"}
    tried = json.loads((tmp_path / "build.json").read_text())["quantization"]["tried"]
    assert tried[0]["sqnr_db"] < 20
    (chosen,) = [candidate for candidate in tried if candidate["chosen"]]
    assert chosen["ms"] == pytest.approx(result.forecast.total_ms, rel=0.05)
    assert "Accuracy against latency" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("asked", [{"max_drop": 1}, {"task": "classify"}])
def test_a_verdict_needs_samples(asked):
    with pytest.raises(NeutronKitError, match="Add --dataset"):
        neutronkit.quantize(MODEL, neutronkit.profile(MODEL, samples_for(MODEL)), **asked)
