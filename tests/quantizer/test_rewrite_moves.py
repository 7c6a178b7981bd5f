"""Which of the rewrites for transformers the search takes."""

import math
from dataclasses import replace

import neutronkit
from neutronkit.quantizer.search import rewrites, trials
from neutronkit.quantizer.transformers.recipe import Rewrite, rewritten
from neutronkit.tflite import read_model
from support.transformer_models import Transformer


def test_a_rewrite_that_changes_the_float_model_is_dropped(monkeypatch):
    def faulty(blocks, measurements, chosen):
        keys = [replace(attention, gain=attention.gain * 1.05) for attention in blocks.attention]
        return rewritten(replace(blocks, attention=keys), measurements, chosen)

    monkeypatch.setattr(rewrites, "rewritten", faulty)
    config = Transformer()
    model = neutronkit.convert(config.model().SerializeToString()).model
    result = neutronkit.quantize(model, dataset=config.samples(40))
    assert result.transformer is None
    assert any("did not give this model's outputs" in note for note in result.notes)
    assert "GELU" in {op.kind for op in read_model(model).main.ops}
    assert "GELU" not in {op.kind for op in read_model(result.model).main.ops}


def test_a_cheap_rewrite_needs_no_trial_where_the_rewrites_clearly_help(monkeypatch):
    monkeypatch.setattr(trials, "_MOST_REPEATS", 1)
    config = Transformer(massive_token=3000)
    model = neutronkit.convert(config.model().SerializeToString()).model
    result = neutronkit.quantize(model, dataset=config.samples(16))
    steps = {step.name: step for step in result.transformer.steps}
    cheap, costly = steps[Rewrite.BALANCE.value], steps[Rewrite.TOKEN_SCALES.value]
    assert cheap.kept and math.isnan(cheap.gain_db)
    assert costly.kept and costly.gain_db > 10


def test_a_forecast_takes_the_rewrites_with_no_trial(monkeypatch):
    monkeypatch.delattr(trials.Search, "trial")
    (found,) = neutronkit.forecast(Transformer().model().SerializeToString()).models
    assert found.forecast.graphs == 1
    assert "LOG" in found.forecast.unproven
