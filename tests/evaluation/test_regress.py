"""A regression is judged in its targets' units, and each target by its own deviation."""

import numpy as np
import pytest

import neutronkit
from support.float_models import FloatBuilder, outputs_of

RNG = np.random.default_rng(0)
UNITS = np.array([500, 0.01])
X = RNG.normal(size=(300, 1, 3)).astype(np.float32)
Y = (X[:, 0, :2] + RNG.normal(0, 0.1, (300, 2))) * UNITS


def model(leaks=(0, 0)):
    b = FloatBuilder()
    weights = np.c_[np.eye(2), leaks] * UNITS[:, None]
    return b.model(b.layer("FULLY_CONNECTED", b.input("x", (1, 3)), weights, np.zeros(2)))


def judge(leaks, data, **options):
    return neutronkit.evaluate(model(), model(leaks), data, layers=False, **options)


def test_targets_make_it_a_regression_with_the_error_in_their_units():
    task = judge((0.2, 0), {"x": X, "y": Y}).task
    errors = [outputs_of(model(leaks), {"x": X})[0][:, 0] - Y for leaks in [(0, 0), (0.2, 0)]]
    assert (task.name, task.metric, task.higher_is_better) == ("regress", "RMSE", False)
    assert [task.float, task.int8] == pytest.approx([np.sqrt(np.mean(e**2)) for e in errors])
    each = [np.sqrt(np.mean(e[:, 1] ** 2)) for e in errors]
    assert task.other_metrics["RMSE of target 1"] == pytest.approx(each)


@pytest.mark.parametrize("targets", [{"y": Y}, {}])
@pytest.mark.parametrize("channel", [0, 1])
@pytest.mark.parametrize(("leak", "verdict"), [(0.02, "good"), (0.3, "degraded"), (2, "broken")])
def test_the_small_target_counts_as_much_as_the_large(targets, channel, leak, verdict):
    assert judge(leak * np.eye(2)[channel], {"x": X} | targets, task="regress").verdict == verdict


def test_targets_that_float_misses_are_no_evidence():
    result = judge((0.001, 0.001), {"x": X, "y": -Y})
    assert (result.verdict, result.remedy.kind) == ("unknown", "check_targets")


def test_targets_of_another_size_are_refused():
    with pytest.raises(neutronkit.NeutronKitError, match="gives 2 numbers"):
        judge((0, 0), {"x": X, "y": Y[:, 0]}, task="regress")


def test_a_saturated_score_is_not_judged_by_its_own_tiny_deviation():
    b = FloatBuilder()
    logits = b.layer("FULLY_CONNECTED", b.input("x", (1, 3)), 0.5 * np.eye(2, 3), [0, 7])
    scores = b.model(b.op("LOGISTIC", [logits]))
    int8 = neutronkit.quantize(scores, neutronkit.profile(scores, X)).model
    assert outputs_of(int8, {"x": X})[0][:, 0, 1].max() == 255 / 256
    assert neutronkit.evaluate(scores, int8, X, task="regress", layers=False).verdict == "good"
