"""An autoencoder is judged by the score that its user reads."""

import numpy as np
import pytest

import neutronkit
from neutronkit import tasks
from neutronkit.tasks.anomaly import with_threshold
from neutronkit.tasks.scoring.auc import AUC, Scored
from neutronkit.tflite import read_model, write_model
from support.float_models import FloatBuilder, outputs_of

RNG = np.random.default_rng(0)
BASIS = np.linalg.qr(RNG.normal(size=(16, 2)))[0]
Y = (np.arange(300) % 3 == 0).astype(int)
X = RNG.normal(size=(300, 2)) @ BASIS.T + RNG.normal(size=(300, 16)) * 1e-3 * (1 + 0.6 * Y[:, None])
X = X.astype(np.float32)


def autoencoder(gain=1.0):
    b = FloatBuilder()
    code = b.layer("FULLY_CONNECTED", b.input("x", (1, 16)), BASIS.T, np.zeros(2))
    return b.model(b.layer("FULLY_CONNECTED", code, gain * BASIS, np.zeros(16)))


def scores(model):
    return np.square(outputs_of(model, {"x": X[:, None]})[0][:, 0] - X).mean(1)


def auc(scores, y):
    return 100 * np.mean(np.sign(scores[y == 1, None] - scores[y == 0]) + 1) / 2


@pytest.mark.parametrize("labels", [{"y": Y}, {}])
def test_clean_outputs_do_not_hide_a_lost_residual(labels):
    result = neutronkit.evaluate(autoencoder(), autoencoder(1.02), {"x": X} | labels, layers=False)
    assert result.sqnr_db > 33 and result.task.name == "anomaly"
    assert result.verdict == ("broken" if labels else "degraded")  # a guess fails no build
    if labels:
        figures = [auc(scores(autoencoder(gain)), Y) for gain in (1, 1.02)]
        assert [result.task.float, result.task.int8] == pytest.approx(figures, abs=0.01)
    close = neutronkit.evaluate(autoencoder(), autoencoder(1.0001), {"x": X} | labels, layers=False)
    assert close.verdict == "good"


def test_a_bootstrap_draw_equals_repeating_the_samples_and_ties_count_half():
    values, counts = RNG.integers(0, 5, 300) + Y, RNG.integers(0, 3, 300)
    records = [Scored(value, y, is_label=True) for value, y in zip(values, Y, strict=True)]
    drawn = AUC(None, has_labels=True).summary(records)(counts)
    assert drawn == pytest.approx(auc(values.repeat(counts), Y.repeat(counts)))


def test_the_threshold_is_the_best_for_the_judged_model_and_is_stored():
    rounded = autoencoder(1.002)
    threshold = neutronkit.evaluate(autoencoder(), rounded, {"x": X, "y": Y}).task.threshold
    found = scores(rounded)

    def recalls(level):
        return np.mean(found[Y == 1] > level) + np.mean(found[Y == 0] <= level)

    assert recalls(threshold) == max(map(recalls, found))
    model = read_model(rounded)
    stored = write_model(tasks.attach(model, with_threshold(tasks.recognise(model), threshold)))
    outputs = outputs_of(rounded, {"x": X[:, None]})[0]
    task = tasks.read_task(read_model(stored))
    said = [task.decode([y], inputs=[x]).is_anomaly for x, y in zip(X, outputs, strict=True)]
    assert said == (found > threshold).tolist()


def test_a_model_without_a_bottleneck_is_no_autoencoder():
    b = FloatBuilder()
    x = b.input("x", (1, 16))
    skipping = b.finish(b.op("ADD", [x, b.dense(b.dense(x, 2), 16)]))
    assert tasks.recognise(read_model(write_model(skipping))).name == "unknown"
