"""Profiling and refinement share one float pass."""

import numpy as np

from neutronkit.datasets import open_dataset
from neutronkit.files import Loaded
from neutronkit.graph import Builder, Model
from neutronkit.quantizer.calibrate.profiler import profile_model
from neutronkit.quantizer.calibrate.survey import Survey
from neutronkit.quantizer.float_model import float_model
from neutronkit.tflite import Session, write_model


def test_profiling_leaves_each_channels_extremes_and_is_no_different_for_it(monkeypatch):
    b = Builder()
    x = b.input("x", (1, 6, 6, 4))
    model = Model([b.finish(b.op("MUL", [x, x]))])
    source = float_model(model, Loaded("square", write_model(model)))
    values = np.random.default_rng(0).normal(size=(5, 6, 6, 4)).astype(np.float32)
    samples, survey = open_dataset(values, source.graph.inputs), Survey(source.graph)
    rows = [profile_model(source, samples, survey=x).profile.rows for x in (survey, None)]
    assert [(h.low, h.high) for h in rows[0].values()] == [
        (h.low, h.high) for h in rows[1].values()
    ]

    monkeypatch.delattr(Session, "invoke")
    (seen,) = survey.sightings(source.model, samples.subset([3]))
    squares = np.square(values[3]).reshape(-1, 4)
    np.testing.assert_array_equal(*seen.extremes.values(), [squares.min(0), squares.max(0)])
