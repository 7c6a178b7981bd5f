"""The flags of TFLite's own benchmark_model, on this machine."""

from pathlib import Path

import numpy as np
import pytest

from support.programs import increment_model, plain_model


@pytest.fixture
def bench(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("plain.tflite").write_bytes(plain_model())
    Path("npu.tflite").write_bytes(increment_model(["ADD"]))
    return lambda line: cli("benchmark_model", "--num_runs=2", "--min_secs=0", *line.split())


def test_inputs_are_resized_and_kept_in_their_range(bench):
    done = bench(
        "--graph=plain.tflite --input_layer=x:0 --input_layer_shape=5,32 --output_filepath=y "
        "--input_layer_value_range=x:0,10,11 --run_delay=-1 --warmup_min_secs=0"
    )
    assert done.code == 0, done.err
    y = np.fromfile("y", np.int8)
    assert (y.size, set(y.tolist())) == (160, {17, 19})  # x + x, around a zero point of 3


def test_an_input_comes_from_a_file(bench):
    np.arange(32, dtype=np.int8).tofile("x.bin")
    assert (
        bench("--graph=plain.tflite --input_layer_value_files=x:x.bin --output_filepath=y").code
        == 0
    )
    assert np.fromfile("y", np.int8).tolist() == [2 * x - 3 for x in range(32)]


def test_the_profile_has_tflites_columns(bench):
    done = bench("--graph=npu.tflite --profiling_output_csv_file=p.csv --allow_fp16=true")
    assert "--allow_fp16 has no effect" in done.out + done.err
    lines = Path("p.csv").read_text().splitlines()
    assert lines[2] == "node type, first, avg_ms, %, cdf%, mem KB, times called, name"
    assert [line.split(",")[0] for line in lines[3:5]] == ["NeutronDelegate", "ADD"]


@pytest.mark.parametrize(
    ("flags", "code", "message"),
    [
        ("--require_full_delegation=true", 1, "Disallowed CPU fallback"),
        ("--external_delegate_options=colour:red", 2, "no option colour"),
        ("--external_delegate_options=red", 2, "KEY:VALUE"),
        ("--input_layer=a,b", 2, "lists 2"),
        ("--input_layer_shape=2,32", 2, "cannot be resized"),
        ("--input_layer_shape=-1,32", 2, "needs sizes"),
        ("--input_layer_value_range=x,0,255", 2, "cannot range"),
        ("--input_layer_value_range=x,0.5,1", 2, "whole numbers"),
        ("--input_layer_value_files=z:plain.tflite", 2, "names 'z'"),
        ("--input_layer_value_files=x:plain.tflite", 2, "takes 32"),
        ("--input_layer_value_files=x:plain.tflite --output_filepath=plain.tflite", 2, "replace"),
    ],
)
def test_a_flag_that_cannot_hold_is_explained(bench, flags, code, message):
    done = bench(f"--graph=npu.tflite {flags}")
    assert done.code == code
    assert message in done.err
