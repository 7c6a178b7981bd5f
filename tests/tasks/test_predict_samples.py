"""`predict` and the app on text, sound and readings."""

import json
from pathlib import Path

import numpy as np
import pytest
import soundfile
from PIL import Image

import neutronkit
from neutronkit import NeutronKitError, Predictor, tasks
from neutronkit.frontends.audio import parse_features
from neutronkit.frontends.text import Tokens
from neutronkit.frontends.windows import Windows
from neutronkit.graph import OTHER, Builder, Model, Op, Tensor
from neutronkit.tasks.portable.anomaly import AnomalyScorer
from neutronkit.tasks.portable.decoders import Classifier, Undecoded
from neutronkit.tasks.portable.regress import Regressor
from neutronkit.tflite import read_model, write_model
from neutronkit.tflite.schema import fb
from support import heads
from support.apps import run_app, with_task
from support.onnx_models import OnnxBuilder

XY = Windows(2, 2, ("x", "y"), (0, 1))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def both(model, *files):
    """The samples, on which `predict` and the app must agree."""
    result, done = neutronkit.predict(model, files), run_app(model, *files)
    assert done.samples == list(result.samples) and not result.images, done.stderr
    return done.samples


def running_sum():
    m = OnnxBuilder()
    window, total = m.input((1, 2, 2)), m.input((1, 2), name="total")
    total = m.Add(total, m.ReduceSum(window, [1], keepdims=0))
    model = m.model(m.Mul(total, 2.0), total)
    return with_task(model, "regress", Regressor(), {"total": total}, front_end=XY)


def test_states_are_fed_back_and_start_anew_in_each_file():
    Path("a.csv").write_text("y,t,x\n10,0,1\n20,1,2\n30,2,3\n40,3,4\n")
    Path("b.csv").write_text("x;y\n1;1\n1;1\n")
    found = [(s["file"], s["row"], s["values"][:2]) for s in both(running_sum(), "a.csv", "b.csv")]
    assert found == [("a.csv", 0, [6, 60]), ("a.csv", 2, [20, 200]), ("b.csv", 0, [4, 4])]


def test_variables_inside_the_model_start_anew_in_each_file():
    def handle(builder):
        tensor = Tensor("handle", (), OTHER, opaque=fb.TensorT(type=fb.TensorType.RESOURCE))
        builder.append(Op("VAR_HANDLE", [], [tensor], {"container": "", "shared_name": "sum"}))
        return tensor

    b, start, like = Builder(), Builder(), {"shape": (1, 2, 2), "dtype": np.float32}
    start.append(Op("ASSIGN_VARIABLE", [handle(start), start.constant(np.zeros(**like))], []))
    b.append(Op("CALL_ONCE", [], [], {"init_subgraph_index": 1}))
    variable = handle(b)
    total = b.op("ADD", [b.input("x", **like), b.op("READ_VARIABLE", [variable], **like)], **like)
    b.append(Op("ASSIGN_VARIABLE", [variable, total], []))
    task = tasks.Task(name="regress", decoder=Regressor(), front_end=XY)
    model = write_model(tasks.attach(Model([b.finish(total), start.finish()]), task))
    Path("a.csv").write_text("x,y\n" + "1,1\n" * 4)
    assert [sample["values"][0] for sample in both(model, "a.csv", "a.csv")] == [1, 2, 1, 2]


def test_a_predictor_keeps_its_states_until_reset():
    predictor = Predictor(running_sum())
    assert [predictor(np.ones((2, 2))).values[0] for _ in range(3)] == [4, 8, 12]
    predictor.reset()
    assert predictor([[1, 0], [0, 0]]).values[0] == 2
    with pytest.raises(NeutronKitError, match=r"shaped \[2, 2\]"):
        predictor(np.ones(4))


def test_a_table_that_does_not_fit_is_named():
    Path("a.csv").write_text("x,z\n1,2\n3,4\n")
    with pytest.raises(NeutronKitError, match=r"a\.csv: it has no column 'y'"):
        neutronkit.predict(running_sum(), "a.csv")
    Image.new("L", (2, 2)).save("a.png")
    with pytest.raises(NeutronKitError, match=r"a\.png: this is not a text file"):
        neutronkit.predict(running_sum(), "a.png")
    done = run_app(running_sum(), "a.csv")
    assert done.returncode == 2 and "no column 'y'" in done.stderr


def test_an_int8_autoencoder_is_compared_with_its_real_input(cli):
    m = OnnxBuilder()
    model = m.model(m.Mul(m.input((1, 4)), 0.5))
    data = np.random.default_rng(0).uniform(-4, 4, (32, 4)).astype(np.float32)
    stated = read_model(with_task(model, "anomaly", AnomalyScorer(0, True, 1.0)))
    Path("m.tflite").write_bytes(write_model(heads.quantized(stated, data)))
    np.save("x.npy", data[:5])
    done = cli("neutronkit", "predict", "m.tflite", "x.npy", "--json", "a.json")
    scores = [sample["score"] for sample in json.loads(Path("a.json").read_text())["samples"]]
    np.testing.assert_allclose(scores, np.square(data[:5] / 2).mean(axis=1), rtol=0.05)
    assert "x.npy sample 4: " in done.out


def test_text():
    words = {"[PAD]": 0, "[UNK]": 1, "good": 2, "très": 3}
    settings = {
        "version": "1.0",
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {"type": "WordLevel", "vocab": words, "unk_token": "[UNK]"},
    }
    m = OnnxBuilder()
    ids = m.Gather(np.float32([0, 10, 20, 30]), m.input((1, 3), np.int32, "input_ids"))
    model = with_task(m.model(ids), "regress", Regressor(), front_end=Tokens(json.dumps(settings)))
    Path("a.txt").write_bytes("très good\r\nbad\r\n".encode("utf-16"))
    found = [(sample["sentence"], sample["values"]) for sample in both(model, "a.txt")]
    assert found == [("très good", [30, 20, 0]), ("bad", [10, 0, 0])]
    assert Predictor(model)("good").values.tolist() == [20, 0, 0]


def test_a_keyword_is_reported_once_and_when_it_is_said():
    m = OnnxBuilder()
    loudness = m.ReduceMean(m.Abs(m.input((1, 800))), axes=[1])
    features = parse_features("waveform:rate=8000").fitted((1, 800))
    scores = m.Sub(m.Mul(loudness, 100.0), 10.0)
    how = {"front_end": features, "names": ("silence", "beep")}
    model = with_task(m.model(scores), "classify", Classifier(0, "sigmoid"), **how)
    times = np.arange(3 * 8000) / 8000
    wave = 0.5 * np.sin(2000 * times) * (np.abs(times - 1.4) < 0.4)
    soundfile.write("a.wav", wave, 8000)
    samples = both(model, "a.wav")
    assert [(s["seconds"], s["keyword"]) for s in samples if "keyword" in s] == [(1.2, "beep")]
    heard = [result.best(1)[0] for result in Predictor(model).listen(np.array_split(wave, 7))]
    assert heard == [s["classes"][0]["class"] for s in samples] == [0] * 10 + [1] * 8 + [0] * 12


def test_a_model_that_states_no_front_end_takes_the_flags():
    m = OnnxBuilder()
    model = heads.converted(m.model(m.ReduceMean(m.input((1, 49, 10, 1)), axes=[1, 3], keepdims=0)))
    Path("m.tflite").write_bytes(write_model(model))
    wave = np.sin(np.arange(16000) / 5) / 2
    soundfile.write("a.wav", wave, 16000, "FLOAT")
    how = neutronkit.Preprocessing(features="mlperf-kws")
    (features,) = parse_features("mlperf-kws").fitted((1, 49, 10, 1)).inputs([wave])
    np.save("x.npy", features.reshape(1, 49, 10, 1))
    from_sound = neutronkit.predict("m.tflite", "a.wav", preprocessing=how)
    from_features = neutronkit.predict("m.tflite", "x.npy")
    assert from_sound.results[0].describe(()) == from_features.results[0].describe(())
    assert not from_features.notes


def test_a_denoiser_writes_sound():
    """A mask of one half at every frequency halves the waveform."""
    m = OnnxBuilder()
    mask = m.Sigmoid(m.Mul(m.input((1, 1, 33)), 1e-9))
    features = parse_features("stft:rate=8000,window=64,hop=16,fft=64,pad=48").fitted((1, 1, 33))
    model = with_task(m.model(mask), "denoise", Undecoded(), front_end=features)
    noisy = np.random.default_rng(0).uniform(-0.9, 0.9, 1001)
    soundfile.write("a.flac", noisy, 8000)
    neutronkit.predict(model, "a.flac", output="ours")
    run_app(model, "a.flac", "--output", "apps")
    for folder in ("ours", "apps"):
        np.testing.assert_allclose(soundfile.read(f"{folder}/a.wav")[0], noisy / 2, atol=1e-3)
