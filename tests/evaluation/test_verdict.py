"""The verdict, the gates and the advice, on models whose fault is known."""

import json
import math

import numpy as np
import pytest

import neutronkit
from neutronkit import CheckFailed, EvaluateResult, NeutronKitError
from neutronkit.evaluation.advice import choose_remedy
from neutronkit.evaluation.messages import FINDINGS, REMEDIES, describe_remedy
from neutronkit.evaluation.results import Finding
from support.float_models import FloatBuilder, detector_head, outputs_of, samples_for

ROWS = np.random.default_rng(0).normal(0, 1, (400, 1, 8)).astype(np.float32)


def classifier(shift=0.0, mix=0.0):
    """Its class is the largest input. `shift` favours class 0, and `mix` adds noise."""
    b = FloatBuilder()
    weights = np.eye(8) + mix * b.rng.normal(0, 1, (8, 8))
    logits = b.layer("FULLY_CONNECTED", b.input("x", (1, 8)), weights, np.eye(8)[0] * shift)
    return b.model(b.op("SOFTMAX", [logits], name="classes"))


def labelled(count=400):
    return {"x": ROWS[:count], "y": ROWS[:count, 0].argmax(1)}


def regressor(noise=0.0, offset=0.0):
    b = FloatBuilder()
    weights = np.eye(8) + noise * b.rng.normal(0, 8**-0.5, (8, 8))
    y = b.layer("FULLY_CONNECTED", b.input("x", (1, 8)), weights, np.full(8, offset))
    return b.model(b.reshape(y, (1, 2, 4)))


def judge(reference, model, data, **options):
    return neutronkit.evaluate(reference, model, data, layers=False, **options)


def test_the_drop_and_its_interval_are_those_of_the_changed_answers():
    result = judge(classifier(), classifier(shift=0.5), labelled())
    wrong = (ROWS[:, 0] + np.eye(8)[0] * 0.5).argmax(1) != ROWS[:, 0].argmax(1)
    drop, margin = 100 * wrong.mean(), 196 * wrong.std() / math.sqrt(400)
    task = result.task
    assert (task.name, task.metric, task.float) == ("classify", "top-1", 100)
    assert task.drop == pytest.approx(drop)
    assert task.drop_interval == pytest.approx((drop - margin, drop + margin), abs=0.6)
    assert task.other_metrics == {"top-5": (100, 100)}
    assert result.verdict == "degraded"


@pytest.mark.parametrize(
    ("shift", "verdict"), [(0.001, "good"), (0.7, "degraded"), (6.0, "broken")]
)
@pytest.mark.parametrize("labels", [True, False])
def test_a_classifier_is_judged_by_its_answers(shift, verdict, labels):
    result = judge(classifier(), classifier(shift), labelled() if labels else {"x": ROWS})
    assert (result.verdict, result.task.labelled) == (verdict, labels)


@pytest.mark.parametrize("labels", [True, False])
def test_a_few_samples_that_all_agree_prove_nothing(labels):
    result = judge(classifier(), classifier(0.001), labelled(6) if labels else {"x": ROWS[:6]})
    assert (result.task.drop, result.verdict) == (0, "unknown")
    assert result.task.drop_interval[1] >= 40
    assert "too few" in result.verdict_reasons[0]
    assert "samples" in result.next_step


def test_labels_that_float_fails_do_not_let_a_bad_model_through():
    data = labelled() | {"y": ROWS[:, 0].argmin(1)}
    assert judge(classifier(), classifier(0.001), data).verdict == "unknown"
    with pytest.raises(CheckFailed, match="against float") as failure:
        judge(classifier(), classifier(mix=1), data, max_drop=1)
    assert failure.value.result.task.labels_unfit
    assert failure.value.result.reference_accuracy == 0


@pytest.mark.parametrize(
    ("noise", "verdict"), [(0.01, "good"), (0.06, "unknown"), (0.2, "degraded"), (0.9, "broken")]
)
def test_an_unknown_task_is_good_only_with_excellent_outputs(noise, verdict):
    result = judge(regressor(), regressor(noise), {"x": ROWS[:50]})
    assert (result.verdict, result.task) == (verdict, None)
    assert result.outputs[0].top1_agreement is None


def test_a_large_offset_does_not_hide_that_the_signal_is_lost():
    result = judge(regressor(offset=100), regressor(0.9, offset=100), {"x": ROWS[:50]})
    assert result.sqnr_db > 35
    assert (result.verdict, result.remedy.kind) == ("unknown", "vary_samples")


def test_a_broken_model_fails_gates_that_its_figures_would_pass():
    model = detector_head()
    data = samples_for(model)
    collapsed = neutronkit.quantize(model, dataset=data, output_type="INT8").model
    with pytest.raises(CheckFailed, match="broken") as failure:
        judge(model, collapsed, data, min_sqnr=20, task="none")
    assert failure.value.result.sqnr_db > 20
    with pytest.raises(CheckFailed, match="broken"):
        judge(classifier(), classifier(6), labelled(), max_drop=100)


def test_labels_do_not_make_an_autoencoder_a_classifier():
    def autoencoder(gain):
        b = FloatBuilder()
        return b.model(b.apply("MUL", b.input("x", (1, 8)), gain))

    result = judge(autoencoder(-1.0), autoencoder(-1.01), labelled())
    assert (result.task, result.accuracy, result.outputs[0].top1_agreement) == (None, None, None)


def test_a_generous_max_drop_passes_a_model_without_calling_it_good():
    result = judge(classifier(), classifier(0.5), labelled(), max_drop=15)
    assert result.verdict == "degraded"
    assert (result.findings[0].kind, result.findings[0].figures["bound"]) == ("beyond_bound", 3)
    with pytest.raises(CheckFailed, match="--max-drop allows 2"):
        judge(classifier(), classifier(0.5), labelled(), max_drop=2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_drop": math.nan}, "number from 0"),
        ({"max_drop": -1}, "number from 0"),
        ({"max_drop": 1}, "needs a metric"),
        ({"metric": lambda outputs: 0}, "a metric is a function"),
        ({"metric": lambda outputs, sample: outputs[0]}, "one finite number"),
    ],
)
def test_bad_requests_are_named(options, message):
    with pytest.raises(NeutronKitError, match=message):
        judge(regressor(), regressor(0.1), {"x": ROWS[:4]}, **options)


def test_embeddings_are_judged_by_their_cosine():
    def embedder(turn):
        b = FloatBuilder()
        return b.model(b.apply("ADD", b.dense(b.input("x", (1, 8)), 64), b.random(64, spread=turn)))

    data = {"x": ROWS[:40]}
    a, b = (outputs_of(embedder(turn), data)[0][:, 0] for turn in (0, 0.3))
    cosines = (a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)
    result = judge(embedder(0), embedder(0.3), data, task="embed")
    assert result.task.agreement["cosine"] == pytest.approx(cosines.mean(), abs=1e-5)
    assert result.task.drop == pytest.approx(100 - 100 * cosines.mean(), abs=1e-3)
    assert (result.verdict, result.outputs[0].top1_agreement) == ("degraded", None)


def test_the_users_own_function_is_the_metric():
    def closeness(outputs, sample):
        return 5 - np.abs(outputs[0].ravel() - sample.arrays[0].ravel()).mean()

    def distance(outputs, sample, reference_outputs):
        return -np.abs(outputs[0] - reference_outputs[0]).mean()

    models, data = (regressor(), regressor(0.1)), {"x": ROWS[:50]}
    task = judge(*models, data, metric=closeness, max_drop=0.5).task
    assert (task.name, task.metric, task.float) == ("custom", "closeness", 5)
    assert 0 < task.drop_interval[0] < task.drop < task.drop_interval[1] < 0.2
    with pytest.raises(CheckFailed, match="distance") as failure:
        judge(*models, data, metric=distance, max_drop=0.01)
    assert failure.value.result.task.drop == pytest.approx(task.drop, abs=1e-5)


def advice(**options):
    found = (Finding("noisy_output", "degraded"),)
    result = EvaluateResult(20, 12.0, (), None, None, (), findings=found)
    return describe_remedy(
        choose_remedy(result, {"max_drop": None, "min_sqnr": None} | options, [])
    )


def test_advice_names_only_options_that_the_command_has_and_did_not_use():
    assert "--" not in advice()
    assert "with --refine" in advice(refine=False)
    assert "with --min-sqnr 30" in advice(refine=True)
    assert "without --no-refine" in advice(refine=False, mixed_precision=False)
    assert "without --no-mixed-precision" in advice(refine=True, mixed_precision=False)
    assert "--keep-float" in advice(refine=True, mixed_precision=True)
    assert "--keep-float" in advice(refine=True, max_drop=1)
    assert "--output-type" in advice(refine=True, mixed_precision=True, output_type="INT8")


def test_every_finding_has_a_remedy_that_is_worded():
    assert {remedy for _, remedy in FINDINGS.values()} - {None} <= set(REMEDIES)


def test_a_metric_that_should_be_low_drops_when_it_rises():
    class Distance(neutronkit.Metric):
        higher_is_better = False

        def truth(self, sample):
            return sample.arrays[0].ravel() + 1

        def record(self, answer, truth):
            return float(np.square(answer[0].ravel() - truth).mean())

    worse = judge(regressor(), regressor(offset=-0.1), {"x": ROWS[:50]}, metric=Distance())
    better = judge(regressor(), regressor(offset=0.1), {"x": ROWS[:50]}, metric=Distance())
    assert (worse.task.drop, better.task.drop) == pytest.approx((0.21, -0.19))
    assert (worse.verdict, better.verdict) == ("degraded", "good")


def test_the_command_leads_with_the_verdict(cli, tmp_path):
    paths = [tmp_path / name for name in ("float.tflite", "other.tflite")]
    for path, shift in zip(paths, (0, 0.5), strict=True):
        path.write_bytes(classifier(shift))
    np.savez(tmp_path / "data.npz", **labelled())
    words = ["evaluate", *paths, "--dataset", tmp_path / "data.npz", "--no-layers"]
    failed = cli("neutronkit", *words, "--max-drop", 1)
    assert (failed.code, failed.out.split()[:2]) == (1, ["Verdict", "degraded:"])
    assert cli("neutronkit", *words, "--json", tmp_path / "out.json").code == 0
    record = json.loads((tmp_path / "out.json").read_text())
    assert {"name", "metric", "float", "int8", "drop_interval", "agreement"} <= set(record["task"])
    assert "top-1" not in cli("neutronkit", *words, "--task", "none").out


@pytest.mark.parametrize("factor", [255, 1 / 255])
def test_samples_on_another_scale_are_named_as_the_cause(factor):
    model = neutronkit.quantize(regressor(), dataset={"x": ROWS * factor}).model
    assert "as they were for calibration" in judge(regressor(), model, {"x": ROWS[:20]}).next_step


def test_an_output_beyond_its_calibrated_range_asks_for_more_samples():
    b = FloatBuilder()
    model = b.model(b.layer("FULLY_CONNECTED", b.input("x", (1, 2)), [[1.0, 1.0]], [0]))
    rising = np.linspace(-1, 1, 64, dtype=np.float32)[:, None]
    # The inputs have the same range in both sets, but only here do they add up.
    seen, unseen = np.hstack([rising, -0.7 * rising]), np.hstack([rising, 0.7 * rising])

    def judged(calibration):
        int8 = neutronkit.quantize(model, dataset=calibration).model
        return neutronkit.evaluate(model, int8, unseen)

    assert "beyond its calibrated range, -0.3" in judged(seen).next_step
    assert judged(np.vstack([seen, unseen])).verdict == "good"


@pytest.mark.parametrize(("shift", "verdict"), [(0.3, "good"), (2.3, "unknown")])
def test_lucky_labels_do_not_outweigh_the_answers_at_risk(shift, verdict):
    """No answer changes, but with the larger shift most are close to it."""
    classes = np.arange(150) % 8
    data = {"x": 4 * np.eye(8, dtype=np.float32)[classes, None], "y": classes}
    result = judge(classifier(), classifier(shift), data)
    assert (result.task.drop, result.verdict) == (0, verdict)


@pytest.mark.parametrize(("copies", "verdict"), [(1, "unknown"), (8, "degraded")])
def test_without_labels_a_few_changed_answers_prove_no_loss(copies, verdict):
    """One answer in eight is a near tie, and changes."""
    rows = 4 * np.eye(8, dtype=np.float32)[np.arange(24 * copies) % 8]
    rows[7::8, 0] = 3.9
    result = judge(classifier(), classifier(0.3), rows[:, None])
    assert (result.task.drop, result.verdict) == (12.5, verdict)


def test_a_few_near_ties_that_fall_the_wrong_way_prove_no_loss():
    classes = 1 + np.arange(150) % 7
    rows = 4 * np.eye(8, dtype=np.float32)[classes, None]
    rows[:5, 0, 0] = 3.99
    result = judge(classifier(), classifier(0.02), {"x": rows, "y": classes})
    assert result.task.drop_interval[0] > 0
    assert result.verdict == "unknown"
