"""Losses that an overall figure hides, and figures that are no evidence."""

import numpy as np
import pytest

import neutronkit
from neutronkit.evaluation.channels import channel_axis, channel_moments
from neutronkit.graph import Links
from neutronkit.tflite import read_model
from support.float_models import FloatBuilder, outputs_of

RNG = np.random.default_rng(0)
ROWS = RNG.normal(0, 1, (600, 1, 4)).astype(np.float32)


def judge(reference, model, data, **options):
    return neutronkit.evaluate(reference, model, data, layers=False, **options)


def kinds(result):
    return [finding.kind for finding in result.findings]


def linear(weights, bias, *after):
    b = FloatBuilder()
    y = b.layer("FULLY_CONNECTED", b.input("x", (1, 4)), weights, bias)
    for kind in after:
        y = b.op(kind, [y])
    return b.model(y)


def sensors(leak):
    """Pascals, degrees and a strain. `leak` is the strain's error, in its own deviations."""
    weights = np.eye(3, 4) * [[500], [3], [1e-4]]
    weights[2, 3] = 1e-4 * leak
    return linear(weights, [1e5, 20, 0.002])


@pytest.mark.parametrize(
    ("leak", "verdict"), [(0.05, "good"), (0.15, "unknown"), (0.3, "degraded"), (2, "broken")]
)
def test_each_channel_is_judged_by_its_own_deviation(leak, verdict):
    result = judge(sensors(0), sensors(leak), ROWS)
    assert result.sqnr_db > 100 and result.verdict == verdict
    assert result.outputs[0].channel_db == pytest.approx(-20 * np.log10(leak), abs=0.7)


def test_the_search_gets_each_channels_mean_and_deviation():
    (values,) = outputs_of(sensors(0), {"x": ROWS})
    ((mean, deviation),) = channel_moments(read_model(sensors(0)).main, values[:, None]).values()
    assert mean == pytest.approx(values.mean(0, np.float64))
    assert deviation == pytest.approx(values.std(0, np.float64))


@pytest.mark.parametrize(
    ("filters", "order", "axis"),
    [
        (1, (0, 1, 2, 3), None),
        (1, (0, 3, 1, 2), None),
        (20, (0, 1, 2, 3), 3),
        (20, (0, 3, 1, 2), 1),
    ],
)
def test_rows_of_a_picture_are_not_channels(filters, order, axis):
    b = FloatBuilder()
    y = b.op("LOGISTIC", [b.conv(b.input("x", (1, 6, 9, 3)), filters)])
    graph = b.finish(b.op("TRANSPOSE", [y, b.ints(order)]))
    assert channel_axis(graph.outputs[0], Links(graph)) == axis


def alarm(level):
    return linear([[0, 0, 0, 0], [20, 0, 0, 0]], [0, -20 * level], "SOFTMAX")


@pytest.mark.parametrize("labelled", [True, False])
def test_a_rare_class_that_is_lost_fails_the_gate_that_top_1_passes(labelled):
    level = np.sort(ROWS[:, 0, 0])[-6:-4].mean()
    data = {"x": ROWS} | ({"y": (ROWS[:, 0, 0] > level).astype(int)} if labelled else {})
    assert judge(alarm(level), alarm(level + 1e-4), data).verdict == "good"
    with pytest.raises(neutronkit.CheckFailed, match="of the 5 samples") as failure:
        judge(alarm(level), alarm(9), data, max_drop=1)
    assert failure.value.result.task.drop < 1


@pytest.mark.parametrize(("level", "task"), [(4, None), (90, None), (90, "none")])
def test_one_answer_for_everything_is_no_evidence(level, task):
    result = judge(alarm(level), alarm(level + 0.01), ROWS, task=task)
    assert (result.verdict, kinds(result)[0]) == ("unknown", "float_is_constant")
    assert "--mean" in result.next_step


@pytest.mark.parametrize("level", [1.5, 1.5001])
def test_guessing_the_common_class_is_no_skill(level):
    data = {"x": ROWS, "y": (ROWS[:, 0, 1] > 1.5).astype(int)}
    result = judge(alarm(1.5), alarm(level), data)
    assert result.task.float > 85
    assert (result.verdict, kinds(result)[0]) == ("unknown", "float_at_chance")


def test_miou_over_one_plane_is_no_evidence():
    def depth(gain):
        b = FloatBuilder()
        x = b.input("image", (1, 32, 32, 3))
        return b.model(b.layer("CONV_2D", x, np.full((1, 1, 1, 3), gain), [5.0]))

    photos = RNG.random((20, 32, 32, 3), np.float32)
    named = judge(depth(1), depth(1.001), photos, task="segment")
    assert (named.task.int8, named.verdict) == (100, "unknown")
    guessed = judge(depth(1), depth(2), photos)
    assert guessed.verdict == "broken" and (guessed.task is None or guessed.task.name != "segment")


def test_a_part_that_all_vectors_share_does_not_hide_their_loss():
    weights = RNG.normal(size=(2, 64, 4))
    result = judge(*(linear(w, np.full(64, 100)) for w in weights), ROWS[:50], task="embed")
    assert result.task.int8 > 99.9
    assert (result.verdict, kinds(result)[0]) == ("degraded", "blurred_vectors")


@pytest.mark.parametrize(
    ("count", "labelled", "kind", "remedy"),
    [
        (600, True, "within_bound", "check_on_board"),
        (150, True, "likely_within_bound", "more_samples"),
        (150, False, "agrees_with_float", "give_labels"),
    ],
)
def test_good_claims_no_more_than_the_samples_show(tmp_path, count, labelled, kind, remedy):
    """No answer changes, which takes 300 samples to show a drop of under one point."""
    rows = ROWS[:count]
    labels = {"y": rows[:, 0].argmax(axis=1)} if labelled else {}
    np.savez(tmp_path / "rows.npz", x=rows, **labels)
    models = (linear(gain * np.eye(4), np.zeros(4), "SOFTMAX") for gain in (4, 4.05))
    result = judge(*models, tmp_path / "rows.npz")
    assert (result.verdict, kinds(result), result.remedy.kind) == ("good", [kind], remedy)
