"""Outputs that decibels cannot judge."""

import math

import numpy as np
import pytest

import neutronkit
from neutronkit import CheckFailed
from neutronkit.datasets import open_dataset
from neutronkit.evaluation.judge import Judge
from neutronkit.evaluation.output_kinds import output_groups
from neutronkit.report.evaluate_view import show_evaluation
from neutronkit.tflite import read_model
from support.float_models import FloatBuilder

ROWS = {"x": np.random.default_rng(0).uniform(1, 2, (30, 12, 3)).astype(np.float32)}


def best_rows(sign=1.0, count=12):
    """The rows with the highest first column, or for a sign of -1 the lowest."""
    b = FloatBuilder()
    x = b.input("x", (12, 3))
    scores = b.apply("MUL", b.reshape(b.slice(x, 1, 0, 1), (12,)), sign)
    _, order = b.multi_op("TOPK_V2", [scores, b.ints(count)])
    return b.model(b.op("GATHER", [x, order], name="rows"))


def largest(shift=0.0, as_float=False):
    b = FloatBuilder()
    x = b.apply("ADD", b.input("x", (12, 3)), [shift, 0, 0])
    index = b.op("ARG_MAX", [x, b.ints(1)], dtype=np.dtype(np.int32))
    return b.model(b.op("CAST", [index], dtype=np.dtype(np.float32)) if as_float else index)


def test_the_same_rows_in_another_order_are_the_same_set(capsys):
    result = neutronkit.evaluate(best_rows(), best_rows(-1), ROWS, min_sqnr=40, task="none")
    (output,) = result.outputs
    assert (output.kind, output.agreement, result.verdict) == ("set", 1, "good")
    assert math.isnan(output.sqnr_db) and math.isnan(result.sqnr_db)
    show_evaluation(result)
    assert "100.0% of the rows match" in capsys.readouterr().out


def test_other_rows_are_broken():
    with pytest.raises(CheckFailed, match="cannot be measured in decibels") as failure:
        neutronkit.evaluate(best_rows(1, 4), best_rows(-1, 4), ROWS, min_sqnr=1, task="none")
    assert failure.value.result.outputs[0].agreement < 0.05
    assert failure.value.result.verdict == "broken"


@pytest.mark.parametrize("as_float", [False, True])
def test_indices_are_equal_or_not(as_float):
    models = largest(0, as_float), largest(0.3, as_float)
    (output,) = neutronkit.evaluate(*models, ROWS, task="none").outputs
    same = ROWS["x"].argmax(2) == (ROWS["x"] + [0.3, 0, 0]).argmax(2)
    assert (output.kind, output.agreement) == ("indices", pytest.approx(same.mean()))
    assert math.isnan(output.sqnr_db)


def test_values_that_an_index_picks_stay_values():
    b = FloatBuilder()
    x = b.input("x", (12, 3))
    index = b.op("ARG_MAX", [b.slice(x, 1, 0, 1), b.ints(0)], dtype=np.dtype(np.int32))
    graph = b.finish(b.op("GATHER", [x, index]))
    assert [group.kind for group in output_groups(graph)] == ["values"]


def test_the_searches_judge_sets_in_the_same_way():
    model = read_model(best_rows())
    judge = Judge(model, open_dataset(ROWS, model.main.inputs))
    reordered = read_model(best_rows(-1)).main
    assert not judge.score(reordered).noise.any()
