"""Which of the rewrites for transformers the search takes."""

from dataclasses import replace

import neutronkit
from neutronkit.quantizer.search import rewrites
from neutronkit.quantizer.transformers.recipe import rewritten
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
