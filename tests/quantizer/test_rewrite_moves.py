"""Which of the rewrites for transformers the search takes."""

import math
from dataclasses import replace

import numpy as np
import pytest

import neutronkit
from neutronkit import tasks
from neutronkit.datasets import open_dataset
from neutronkit.quantizer.algorithms.gradients import backward, checkpoints
from neutronkit.quantizer.float_model import load_float_model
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


@pytest.mark.parametrize(("vocabulary", "is_pooled"), [(50, True), (0, False)])
def test_the_mean_of_hidden_states_stands_for_a_text_but_not_for_frames(vocabulary, is_pooled):
    source = Transformer(vocabulary=vocabulary).model().SerializeToString()
    model = read_model(neutronkit.convert(source).model)
    model.main.outputs[0].name = "last_hidden_state"
    task = tasks.recognise(model)
    assert (task.name == "embed" and task.is_sure) == is_pooled


def test_a_backward_pass_by_segments_gives_the_same_gradients(monkeypatch):
    config = Transformer()
    model = neutronkit.convert(config.model().SerializeToString()).model
    source = load_float_model(model).model
    samples = open_dataset(config.samples(3), source.main.inputs)

    def gradients(at, _sample, values):
        seeds = {tensor: np.ones(tensor.shape, "f4") for tensor in source.main.outputs}
        found = backward(source.main, values, seeds, np.random.default_rng(at))
        return type(values), np.concatenate([gradient.ravel() for _, gradient in found])

    whole = list(checkpoints.scan_backwards(source, samples, gradients))
    monkeypatch.setattr(checkpoints, "_MOST_BYTES", 50_000)
    parts = list(checkpoints.scan_backwards(source, samples, gradients))
    for (kept, expected), (recomputed, found) in zip(whole, parts, strict=True):
        assert kept is dict and recomputed is not dict
        np.testing.assert_allclose(found, expected, atol=1e-4 * np.abs(expected).max())
