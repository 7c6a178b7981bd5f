"""Streaming models, judged by a program that copies the state's bytes, against ONNX Runtime."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest

import neutronkit
from neutronkit.errors import NeutronKitError
from neutronkit.evaluation.sqnr import real_values, stored_values
from neutronkit.graph import Builder, Model
from neutronkit.graph.states import METADATA_KEY, Named, pair_states, states_of
from neutronkit.tflite import Session
from support.float_models import sqnr
from support.onnx_models import OnnxBuilder


def recurrent(source="h", result="h_next", *, keeps=None):
    """With `keeps`, the state is a slow sum. Its update is offset, so that zero points differ."""
    m = OnnxBuilder()
    x, state = m.input((1, 8), name="x"), m.input((1, 16), name=source)
    update = m.MatMul(x, m.random(8, 16) / 3)
    if keeps:
        after = m.Add(m.Mul(state, keeps), m.Sigmoid(update), name=result)
        y = m.Sub(after, m.ReduceMean(after, axes=[1]))
    else:
        mixed = m.Tanh(m.Add(update, m.MatMul(state, m.random(16, 16) / 5)))
        y = after = m.Add(m.Mul(state, 0.6), m.Mul(m.Add(mixed, 0.3), 0.4), name=result)
    return m.model(m.MatMul(y, m.random(16, 4), name="y"), after).SerializeToString()


def recordings(count=10, frames=30, seed=0, width=8):
    return np.float32(np.random.default_rng(seed).normal(size=(count, frames, 1, width)))


def closed_loop_sqnr(model, int8, data):
    original, session, expected, found = onnxruntime.InferenceSession(model), Session(int8), [], []
    source = original.get_inputs()[1]
    for recording in data:
        state = np.zeros(source.shape, np.float32)
        (stored,) = stored_values(session.inputs[1:], [np.zeros(session.inputs[1].shape, "f4")])
        for x in recording:
            y, state = original.run(None, {"x": x, source.name: state})
            quantized, stored = session.run([*stored_values(session.inputs[:1], [x]), stored])
            expected.append(y)
            found.append(real_values(session.outputs[0], quantized))
    return sqnr(np.stack(expected), np.stack(found))


def test_a_build_generates_the_states_and_their_bytes_can_be_copied():
    model = recurrent()
    result = neutronkit.build(model, recordings(), refine=False)
    state, after = result.inputs[1], result.outputs[1]
    assert (state.type, state.scale, state.zero_point) == ("int8", after.scale, after.zero_point)
    assert any("h:h_next" in note for note in result.notes)
    assert result.compilation.offload_percent == 100
    unseen = recordings(3, seed=1)
    true = closed_loop_sqnr(model, result.int8_model, unseen)
    measured = neutronkit.evaluate(model, result.int8_model, unseen, layers=False).outputs[0]
    assert true > 28 and measured.sqnr_db == pytest.approx(true, abs=1)


def test_a_slow_sum_stays_float():
    model = recurrent(keeps=0.999)
    result = neutronkit.build(model, recordings(5, 150), refine=False)
    assert result.inputs[1].type == result.outputs[1].type == "float32"
    assert "FULLY_CONNECTED" not in {op.type for op in result.quantization.exceptions}
    assert result.evaluation.outputs[1].sqnr_db > 40


def test_evaluation_shows_errors_that_build_up_and_unequal_scales():
    model = neutronkit.convert(recurrent(keeps=0.999), states="none").model
    x = recordings(1, 200)[0]
    session, states = Session(model), [np.zeros((1, 16), np.float32)]
    for frame in x[:-1]:
        states.append(session.run([frame, states[-1]])[1])
    samples = {"x": x, "h": np.stack(states)}
    int8 = neutronkit.quantize(model, dataset=samples).model
    alone = neutronkit.evaluate(model, int8, samples, layers=False)
    looped = neutronkit.evaluate(model, int8, x, layers=False, states={"h": "h_next"})
    assert looped.outputs[1].sqnr_db < alone.outputs[1].sqnr_db - 10
    assert any("copying the state's bytes back is wrong" in text for text in looped.warnings)


def test_a_state_has_one_layout():
    m = OnnxBuilder()
    x, before = m.input((1, 8), name="x"), m.input((1, 4, 4, 4), name="prev")
    after = m.Tanh(m.Reshape(m.MatMul(x, m.random(8, 64) / 3), [1, 4, 4, 4]), name="prev_next")
    model = m.model(m.Flatten(m.conv(before, 2, 3)), after).SerializeToString()
    result = neutronkit.build(model, recordings(), refine=False)
    assert closed_loop_sqnr(model, result.int8_model, recordings(2, seed=1)) > 28


def test_the_commands_hand_the_states_on(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    model = recurrent("in:1", "Identity:1")
    onnx.save(onnx.load_from_string(model), "m.onnx")
    (tmp_path / "data").mkdir()
    for at, recording in enumerate(recordings(4)):
        np.save(f"data/{at}.npy", recording)
    assert (
        "add --state in:1:Identity:1"
        in cli("neutronkit", "build", "m.onnx", "--dataset", "data").err
    )
    for line in (
        "neutronkit convert m.onnx -o f.tflite --state in:1:Identity:1",
        "tflite-profiler --input f.tflite --dataset data --output p.csv",
        "tflite-quantizer --input f.tflite --profile p.csv -o q.tflite",
        "neutronkit evaluate m.onnx q.tflite --dataset data --min-sqnr 25",
    ):
        ran = cli(*line.split())
        assert ran.code == 0
    assert "closed loop over 4 recordings" in ran.out + ran.err
    assert closed_loop_sqnr(model, (tmp_path / "q.tflite").read_bytes(), recordings(2)) > 28


@pytest.mark.parametrize("as_list", [False, True])
def test_recordings_with_one_label_each(as_list):
    model, data, seen = neutronkit.convert(recurrent()).model, recordings(3, 5), []
    data = (
        [(x[: 3 + at], at) for at, x in enumerate(data)] if as_list else {"x": data, "y": [0, 1, 2]}
    )

    def metric(outputs, sample):
        seen.append((sample.label, sample.arrays[1].any()))
        return 0.0

    result = neutronkit.evaluate(model, model, data, metric=metric, layers=False)
    assert result.samples == (12 if as_list else 15)
    assert list(dict.fromkeys(seen)) == [(at, moved) for at in range(3) for moved in (False, True)]


def test_a_state_keeps_one_type_when_only_the_inputs_are_float():
    model = neutronkit.convert(recurrent()).model
    result = neutronkit.quantize(model, dataset=recordings(), input_type="FLOAT32")
    assert [port.type for port in (*result.inputs, *result.outputs)] == ["float32", *["int8"] * 3]


@pytest.mark.parametrize(
    ("inputs", "outputs", "pairs"),
    [
        ("x h0 c0", "y cn hn", [(1, 2), (2, 1)]),
        ("input state", "output stateN", [(1, 1)]),
        ("audio_in cache_in_0 cache_in_1", "audio_out cache_out_0 cache_out_1", [(1, 1), (2, 2)]),
        ("src r1i r2i", "alpha r1o r2o", [(1, 1), (2, 2)]),
        ("ids past_key_values.0.key", "logits present.0.key", [(1, 1)]),
        ("x tail_in", "y tail_out", [(1, 1)]),
        ("left_in right_in", "left_out right_out", []),
        ("input_1 input_2", "output_1 output_2", []),
        ("hidden_states", "hidden_states_out", []),
    ],
)
def test_pairing_by_name(inputs, outputs, pairs):
    sides = ([Named((name,), (1, 8)) for name in names.split()] for names in (inputs, outputs))
    assert list(pair_states(*sides, None).states) == pairs


@pytest.mark.parametrize(
    ("states", "cause"),
    [("h:typo", r"The outputs are y \[1, 4\], h_next"), ("h", "INPUT:OUTPUT"), ("h:y", "fed back")],
)
def test_a_wrong_state_is_explained(states, cause):
    with pytest.raises(NeutronKitError, match=cause):
        neutronkit.convert(recurrent(), states=states)


def test_version_1_of_the_record_opens():
    b = Builder()
    total = b.op("ADD", [b.input("x", (2,)), b.input("a", (2,))], name="b")
    record = {"version": 1, "states": [{"input": "a", "output": "b"}]}
    model = Model([b.finish(total)], metadata={METADATA_KEY: json.dumps(record).encode()})
    assert states_of(model) == ((1, 0),)
