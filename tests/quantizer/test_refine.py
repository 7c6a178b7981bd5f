from dataclasses import replace

import numpy as np
import pytest

import neutronkit
from neutronkit import CheckFailed, NeutronKitError
from neutronkit.datasets import open_dataset
from neutronkit.evaluation.judge import Judge
from neutronkit.graph import Op, Tensor
from neutronkit.quantizer.algorithms.channels import number_channels
from neutronkit.quantizer.algorithms.equalize import equalize
from neutronkit.quantizer.algorithms.fit import round_weights_to_data
from neutronkit.quantizer.algorithms.matrices import patches, positions, weight_matrices
from neutronkit.quantizer.algorithms.rounding import round_with_feedback
from neutronkit.quantizer.algorithms.statistics import measure
from neutronkit.quantizer.calibrate.calibration import calibration_from
from neutronkit.quantizer.calibrate.profiler import profile_model
from neutronkit.quantizer.emit.graph import emit
from neutronkit.quantizer.emit.weights import bias_of
from neutronkit.quantizer.float_model import load_float_model
from neutronkit.quantizer.options import Options
from neutronkit.quantizer.planning import make_plan
from neutronkit.quantizer.search import refinements
from neutronkit.tflite import write_model
from neutronkit.tflite.quant_rules import QUANT_RULES
from support.float_cases import CASES, float_case
from support.float_models import (
    FloatBuilder,
    fidelity,
    one_bad_layer,
    operators,
    outputs_of,
    samples_for,
    small_cnn,
    sqnr,
)

MODEL = small_cnn()
SAMPLES, UNSEEN = samples_for(MODEL, 64), samples_for(MODEL, 32, seed=1)
UNEVEN = np.geomspace(0.05, 1, 8)


@pytest.mark.parametrize(
    "settings", [{}, {"constant_granularity": "PTQ"}, {"variable_type": "UINT8"}]
)
def test_refine_gains_on_unseen_samples_in_the_same_format(settings):
    plain = neutronkit.quantize(MODEL, dataset=SAMPLES, **settings)
    refined = neutronkit.quantize(MODEL, dataset=SAMPLES, refine=True, **settings)
    assert fidelity(MODEL, refined.model, UNSEEN) > fidelity(MODEL, plain.model, UNSEEN) + 3
    assert {op.output.dtype.name.upper() for op in operators(refined.model)} == {
        plain.variable_type
    }
    assert len(operators(refined.model)) == len(operators(plain.model))
    assert [p.name for p in refined.outputs] == ["logits"]


def test_refine_is_repeatable():
    first, second = (neutronkit.quantize(MODEL, dataset=SAMPLES, refine=True) for _ in range(2))
    assert first.model == second.model


def clipped(plan, statistics=None):
    spans = {t: span._replace(high=span.high / 10) for t, span in plan.observed.items()}
    return replace(plan, observed=spans)


def test_a_step_that_harms_is_dropped(monkeypatch):
    monkeypatch.setitem(refinements.REFINEMENTS, "a scale for each pool", clipped)
    monkeypatch.setitem(refinements.REFINEMENTS, "equalization", clipped)
    result = neutronkit.quantize(MODEL, dataset=SAMPLES, refine=True)
    assert {"a scale for each pool", "equalization"} <= {
        step.name for step in result.steps if not step.kept
    }
    assert fidelity(MODEL, result.model, UNSEEN) > 30


def test_a_step_that_lost_is_tried_again_after_the_others(monkeypatch):
    """Rounded to the nearest, equalized weights may hide what they gain."""
    mended = {}

    def spoiled(plan, statistics):
        mended[harmful := clipped(plan)] = equalize(plan, statistics)
        return harmful

    def rounded(plan, statistics):
        return round_weights_to_data(mended.get(plan, plan), statistics)

    for name in refinements.REFINEMENTS:
        monkeypatch.setitem(refinements.REFINEMENTS, name, lambda plan, _: plan)
    monkeypatch.setitem(refinements.REFINEMENTS, "equalization", spoiled)
    monkeypatch.setitem(refinements.REFINEMENTS, "weight rounding", rounded)
    result = neutronkit.quantize(MODEL, dataset=SAMPLES, refine=True)
    assert {step.name for step in result.steps if step.kept} == {"equalization", "weight rounding"}


@pytest.mark.parametrize("kind", sorted(set(CASES) & set(QUANT_RULES))[::3])
def test_refine_takes_any_operator(kind):
    model = float_case(kind)
    samples = samples_for(model, 8)
    plain, refined = (neutronkit.quantize(model, dataset=samples, refine=r) for r in (False, True))
    assert (
        fidelity(model, refined.model, samples) > min(fidelity(model, plain.model, samples), 35) - 6
    )


def test_refine_with_sizes_that_depend_on_the_data():
    b = FloatBuilder()
    x = b.dense(b.input("x", (16, 4)), 1)
    found = b.op("WHERE", [b.apply("GREATER", x, 0.0)], shape=(1, 2), dtype=np.int64)
    model = b.model(b.op("SUM", [b.op("GATHER_ND", [x, found]), b.ints([0])]))
    samples = {"x": b.random(16, 16, 4).value}
    result = neutronkit.quantize(model, dataset=samples, refine=True)
    assert "cannot run layer by layer" in result.notes[0]
    assert neutronkit.evaluate(model, result.model, samples).sqnr_db > 25


def test_rare_detections_survive():
    b = FloatBuilder()
    x = b.conv(b.input("x", (1, 24, 24, 3)), 4, act="RELU")
    score = b.layer("CONV_2D", x, np.ones((1, 1, 1, 4)), [-20])
    model = b.model(b.op("LOGISTIC", [b.reshape(score, (1, 576))]))
    empty, seen = samples_for(model), samples_for(model, 2)
    seen["x"][0, 0, 5, 5] = 30
    profiles = [neutronkit.profile(model, part) for part in (empty, seen)]
    result = neutronkit.quantize(model, profiles, dataset=empty, refine=True)
    assert outputs_of(result.model, seen)[0].max() > 0.9


BETWEEN = {
    "prelu": lambda b, x: b.op("PRELU", [x, b.random(1, 1, 8, spread=0.3)]),
    "pool and relu": lambda b, x: b.op("RELU", [b.pool("MAX_POOL_2D", x)]),
    "relu6": lambda b, x: b.op("RELU6", [b.apply("MUL", x, 5.0)]),
    "shift": lambda b, x: b.apply("SUB", 0.01, x),
    "residual": lambda b, x: b.apply("ADD", x, b.conv(x, 8, gains=UNEVEN)),
    "channel padding": lambda b, x: b.op("PAD", [x, b.ints([[0, 0], [1, 0], [0, 0], [1, 2]])]),
    "slice": lambda b, x: b.slice(x, 3, 2, 7),
    "stride": lambda b, x: b.op(
        "STRIDED_SLICE", [x, *map(b.ints, ([0, 0, 0, 1], x.shape, [1, 1, 1, 2]))]
    ),
    "gather": lambda b, x: b.op("GATHER", [x, b.ints([6, 0, 0, 3])], axis=3),
    "split": lambda b, x: b.apply("ADD", *b.multi_op("SPLIT", [b.ints(3), x], num_splits=2)),
    "concatenation": lambda b, x: b.concatenation([b.conv(x, 3, gains=0.1), x], 3),
    "gate": lambda b, x: b.apply("MUL", b.apply("LOGISTIC", b.conv(b.mean(x, 1, 2), 8)), x),
    "flatten": lambda b, x: b.reshape(x, (1, 6, 1, 48)),
    "groups": lambda b, x: b.conv(x, 6, groups=2, act="RELU"),
    "multiplier": lambda b, x: b.depthwise(x, multiplier=2),
    "transposed": lambda b, x: b.transpose_conv(x, 4),
}
BLOCKING = {
    "hard swish": lambda b, x: b.op("HARD_SWISH", [x]),
    "square": lambda b, x: b.apply("MUL", x, x),
    "swap axes": lambda b, x: b.transpose(x, (0, 3, 1, 2)),
    "mean of channels": lambda b, x: b.mean(x, 3),
}


@pytest.mark.parametrize("between", [*BETWEEN, *BLOCKING])
def test_equalization_keeps_the_float_function(between):
    b = FloatBuilder()
    uneven = b.conv(b.input("x", (1, 6, 6, 3)), 8, gains=UNEVEN, name="uneven")
    model = b.model(b.conv((BETWEEN | BLOCKING)[between](b, uneven), 4, kernel=1))
    samples, source = samples_for(model), load_float_model(model)
    dataset = open_dataset(samples, source.graph.inputs)
    seen = calibration_from(source, [profile_model(source, dataset).profile])
    plan = make_plan(source.graph, seen.histograms, Options())
    plan = equalize(plan, measure(source.model, plan, dataset))
    assert ("uneven" in [tensor.name for tensor in plan.gains]) == (between in BETWEEN)
    found = outputs_of(write_model(plan.graph), samples)[0]
    assert sqnr(outputs_of(model, samples)[0], found) > (60 if between == "relu6" else 100)


@pytest.mark.parametrize(
    "layer",
    [
        lambda b, x: b.conv(x, 4, stride=2),
        lambda b, x: b.conv(x, 6, groups=2, padding="VALID", dilation_h_factor=2),
        lambda b, x: b.depthwise(x, multiplier=2),
        lambda b, x: b.transpose_conv(x, 3),
        lambda b, x: b.dense(x, 3),
    ],
)
def test_patches_times_matrices_are_the_layer(layer):
    b = FloatBuilder()
    model = b.model(layer(b, b.input("x", (2, 7, 6, 4))))
    (op,), samples = b.graph.ops, samples_for(model, 2)
    places = np.tile(np.arange(positions(op)), (2, 1))
    product = patches(op, list(samples["x"]), places, 0) @ weight_matrices(op).transpose(0, 2, 1)
    found = product.transpose(1, 0, 2).reshape(places.size, -1) + bias_of(op)
    assert sqnr(outputs_of(model, samples)[0], found) > 100


def test_feedback_cancels_rounding_errors_of_correlated_inputs():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(2000, 10)) @ rng.normal(size=(10, 100))
    inputs += rng.normal(size=inputs.shape)
    weights = rng.uniform(-100, 100, (1, 16, 100))
    rounded = round_with_feedback(weights, (inputs.T @ inputs)[None], (-127, 127))
    errors = [np.square((w - weights)[0] @ inputs.T).mean() for w in (rounded, np.rint(weights))]
    assert errors[0] < errors[1] / 4


def test_min_sqnr_raises_only_the_layers_at_fault():
    model = one_bad_layer()
    samples = samples_for(model)
    assert fidelity(model, neutronkit.quantize(model, dataset=samples).model, samples) < 20
    result = neutronkit.quantize(model, dataset=samples, min_sqnr=28)
    assert [(op.name, op.precision) for op in result.exceptions] == [
        ("bad", "FLOAT32"),
        ("after", "FLOAT32"),
    ]
    assert fidelity(model, result.model, samples) > 27.8


def test_min_sqnr_changes_nothing_that_is_good_enough():
    result = neutronkit.quantize(MODEL, dataset=SAMPLES, min_sqnr=5)
    assert result.model == neutronkit.quantize(MODEL, dataset=SAMPLES).model


@pytest.mark.parametrize("refine", [False, True])
def test_a_high_target_takes_float_ports_unless_their_type_is_given(refine):
    result = neutronkit.quantize(MODEL, dataset=UNSEEN, min_sqnr=90, refine=refine)
    assert fidelity(MODEL, result.model, UNSEEN) > 90
    assert "output 'logits' is FLOAT32" in " ".join(result.notes)
    with pytest.raises(CheckFailed, match="below the 90 dB"):
        neutronkit.quantize(MODEL, dataset=UNSEEN, min_sqnr=90, refine=refine, output_type="INT8")


@pytest.mark.parametrize("goal", [{"refine": True}, {"min_sqnr": 20}])
def test_goals_need_samples(goal):
    with pytest.raises(NeutronKitError, match="Add --dataset"):
        neutronkit.quantize(MODEL, neutronkit.profile(MODEL, UNSEEN), **goal)


def test_a_hopeless_trial_stops_after_a_quarter_of_the_samples():
    source, loaded = load_float_model(MODEL), []
    samples = open_dataset(SAMPLES, source.graph.inputs).mapped(lambda x: loaded.append(x) or x)
    judge = Judge(source.model, samples)
    seen = calibration_from(source, [profile_model(source, samples).profile])
    plan = make_plan(source.graph, seen.histograms, Options())
    sound, ruined = emit(plan), emit(clipped(plan))
    good, bad = judge.score(sound), judge.score(ruined)
    loaded.clear()
    assert judge.score(ruined, good, 3).typical == pytest.approx(bad.typical, abs=1)
    assert len(loaded) == 16
    assert judge.score(sound, bad, 3).typical == good.typical


def test_an_operator_whose_first_result_is_a_count_stops_the_gains():
    """As a WHILE is, whose counter comes before its states."""
    b = FloatBuilder()
    x = b.dense(b.input("x", (1, 8)), 8)
    count, state = Tensor("count", (), np.dtype("int32")), replace(x, name="state")
    b.graph.ops.append(Op("WHILE", [b.ints(0), x], [count, state]))
    numbers = number_channels(b.finish(b.dense(state, 4)), {x, state})
    assert not numbers[x].any() and not numbers[state].any()


def test_a_hard_gates_small_channels_get_gains_of_their_own():
    b = FloatBuilder()
    x = b.conv(b.input("x", (1, 6, 6, 3)), 8, act="RELU")
    opening = b.rng.normal(size=(8, 1, 1, 8)) * UNEVEN[:, None, None, None] ** 2
    hard = b.op("RELU6", [b.layer("CONV_2D", b.mean(x, 1, 2), opening, 3 * UNEVEN**2)])
    product = b.apply("MUL", x, b.apply("MUL", hard, 1 / 6, name="gate"))
    model = b.model(b.layer("CONV_2D", product, b.rng.normal(size=(4, 1, 1, 8)) / UNEVEN**2))
    samples, source = samples_for(model, 32), load_float_model(model)
    dataset = open_dataset(samples, source.graph.inputs)
    seen = calibration_from(source, [profile_model(source, dataset).profile])
    plan = make_plan(source.graph, seen.histograms, Options())
    plan = equalize(plan, measure(source.model, plan, dataset))
    assert {tensor.name: gain.max() for tensor, gain in plan.gains.items()}["gate"] > 8
    found = outputs_of(write_model(plan.graph), samples)[0]
    assert sqnr(outputs_of(model, samples)[0], found) > 60
