import json

import numpy as np
import pytest

import neutronkit
from support.float_models import fidelity, samples_for, small_cnn

MODEL = small_cnn()
SAMPLES = samples_for(MODEL)
PROFILE = ("tflite-profiler", "--input", "f.tflite", "--output", "p.csv")
QUANTIZE = ("tflite-quantizer", "--input", "f.tflite", "--output", "q.tflite")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "f.tflite").write_bytes(MODEL)
    (tmp_path / "in").mkdir()
    for index, sample in enumerate(SAMPLES["image"]):
        sample.tofile(tmp_path / "in" / f"{index}.bin")
    return tmp_path


def test_the_vendors_two_steps_and_then_evaluate(cli, folder):
    profiled = cli(*PROFILE, "--dataset", "in", "--dataset-source", "dir")
    assert f"{SAMPLES['image'].min():g} to {SAMPLES['image'].max():g}" in profiled.out
    flags = ["--quantize-operator-types-except", "ADD,layernorm", "--run-after-quantize"]
    done = cli(*QUANTIZE, "--profile", "p.csv", *flags)
    assert (done.code, done.err) == (0, "")
    assert "7 of 8 operators in INT8" in done.out and "1 ADD in FLOAT32" in done.out
    assert fidelity(MODEL, (folder / "q.tflite").read_bytes(), SAMPLES) > 20
    judged = cli("neutronkit", "evaluate", "f.tflite", "q.tflite", "--dataset", "in", "--json", "e")
    assert "SQNR" in judged.out and "stem" in judged.out
    assert json.loads((folder / "e").read_text())["outputs"][0]["sqnr_db"] > 20


def test_random_data_is_warned_about_at_both_steps(cli, folder):
    flags = ["--use_random_data", "--random-data-samples", 3, "--random-data-min=-5"]
    profiled = cli(*PROFILE, *flags, "--random-data-max", -4)
    assert "random data" in profiled.err and "3 samples" in profiled.out
    done = cli(*QUANTIZE, "--profile", "p.csv")
    assert "random data" in done.err and "image: -4.99" in done.out


def test_refine_and_min_sqnr_say_what_they_did(cli, folder):
    done = cli(*QUANTIZE, "--refine", "--dataset", "in", "--min-sqnr", 52)
    assert "equalization" in done.out and "made float" in done.out


@pytest.mark.parametrize(
    ("flags", "code", "cause"),
    [
        ([], 2, "--profile"),
        (["--profile", "missing.csv"], 2, "missing.csv"),
        (["--profile", "q.tflite"], 2, "would replace an input"),
        (["--dataset", "in", "--quantization-constant-schema", "asymmetric"], 2, "zero point"),
        (["--dataset", "in", "--min-sqnr", 99, "--output-type", "int8"], 1, "below the 99 dB"),
    ],
)
def test_a_failure_leaves_the_output_alone(cli, folder, flags, code, cause):
    (folder / "q.tflite").write_text("old")
    done = cli(*QUANTIZE, *flags)
    assert done.code == code and cause in done.err
    assert (folder / "q.tflite").read_text() == "old"


def test_a_corpus_model_against_tensorflows_figure(corpus):
    """TensorFlow's converter gives 27.8 dB with these samples."""
    model, speech = corpus / "tflite/kws_float.tflite", np.load(corpus / "data/kws_1000.npz")["x"]
    results = (neutronkit.quantize(model, dataset=speech[:400:2], refine=r) for r in (False, True))
    plain, refined = (
        neutronkit.evaluate(model, r.model, speech[1::2], layers=False) for r in results
    )
    assert plain.sqnr_db > 27.3
    assert refined.sqnr_db > plain.sqnr_db + 3
