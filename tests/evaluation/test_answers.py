"""A search runs the float model once on each sample that evaluates."""

import numpy as np

from neutronkit.api.judging import evaluate_graphs
from neutronkit.datasets import open_dataset
from neutronkit.evaluation.answers import Answers
from neutronkit.graph import Builder, Model
from neutronkit.tflite import Session

RNG = np.random.default_rng(0)


def model(weights):
    b = Builder()
    x = b.input("x", (1, 24, 24, 32))
    bias = b.constant(np.zeros(len(weights), np.float32))
    y = b.op("CONV_2D", [x, b.constant(weights), bias], padding="SAME", stride_h=1, stride_w=1)
    return Model([b.finish(y)])


def test_a_second_evaluation_runs_only_the_new_model_and_gives_the_same_figures(monkeypatch):
    weights = RNG.normal(size=(64, 7, 7, 32)).astype(np.float32)
    exact, rounded = model(weights), model(weights.round(1))
    values = RNG.normal(size=(9, 24, 24, 32)).astype(np.float32)
    samples, answers = open_dataset(values, exact.main.inputs), Answers()
    runs, invoke = [], Session.invoke
    monkeypatch.setattr(Session, "invoke", lambda self: runs.append(1) or invoke(self))

    def evaluate():
        return evaluate_graphs(exact, rounded, samples, name="x", layers=False, answers=answers)

    first = evaluate()
    assert len(runs) == 18
    assert evaluate().outputs == first.outputs
    assert len(runs) == 27
