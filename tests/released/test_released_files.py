"""Files of each release open whole. Each folder holds what that release wrote or accepted.

Never write these samples again: a new format gets a new folder.
"""

import csv
import tomllib
from pathlib import Path

import numpy as np
import pytest

import neutronkit
from neutronkit.files import read_source
from neutronkit.microcode import graph_op
from neutronkit.quantizer.calibrate.profile_file import read_profile
from neutronkit.targets import load_target
from neutronkit.tflite import Session, read_model
from support.exactness import assert_equal_outputs, checked_session
from support.quantized import random_inputs

RELEASE = Path(__file__).with_name("789f519")
LAYERS = ["conv", "depthwise", "add", "tanh", "pool", "dense", "scores"]


def test_a_profile_keeps_every_row_and_bin():
    profile = read_profile(read_source(RELEASE / "profile.csv"))
    header, *lines = (RELEASE / "profile.csv").read_text().splitlines()
    assert f"model={profile.fingerprint} samples=32" in header
    assert (profile.samples, profile.random) == (32, False)
    assert len(profile.rows) == len(lines) > len(LAYERS)
    for index, low, high, *counts, _ in csv.reader(lines):
        row = profile.rows[int(index)]
        assert (row.low, row.high) == (float(low), float(high))
        assert row.counts.tolist() == list(map(int, counts))


def test_a_profile_still_fits_its_model():
    result = neutronkit.quantize(
        RELEASE / "float.tflite", RELEASE / "profile.csv", input_type="INT8", output_type="INT8"
    )
    (now,), (then,) = (read_model(m).main.inputs for m in (result.model, RELEASE / "int8.tflite"))
    assert now.quant == then.quant


@pytest.mark.parametrize("name", ["neutron_s.tflite", "neutron_c.tflite"])
def test_a_compiled_model_runs_bit_exactly_and_keeps_its_layer_map(name):
    compiled = (RELEASE / name).read_bytes()
    ours, reference = checked_session(compiled), Session((RELEASE / "int8.tflite").read_bytes())
    for seed in range(3):
        inputs = random_inputs(reference.inputs, seed)
        expected = reference.run(inputs)
        assert np.unique(expected).size > 3
        assert_equal_outputs(ours.run(inputs), expected)

    model = read_model(compiled)
    assert [op.type_name for op in model.main.ops] == [graph_op.CUSTOM_CODE]
    (layer_map,) = graph_op.decode_layer_maps(model.metadata[graph_op.METADATA_KEY]).values()
    assert list(dict.fromkeys(layer.name for layer in layer_map.layers)) == LAYERS
    assert layer_map.probes and layer_map.profiling == "kernels"


@pytest.mark.parametrize("name", ["target.toml", "imx95.toml", "mcxn94x.toml"])
def test_a_target_file_keeps_every_key(name):
    keys = tomllib.loads((RELEASE / name).read_text())
    del keys["format"]
    keys.pop("tcm_banks", None)  # it never had an effect
    keys["sources"] = tuple(keys["sources"])
    target = load_target(RELEASE / name)
    assert {key: getattr(target, key) for key in keys} == keys
    assert neutronkit.compile(RELEASE / "int8.tflite", target=RELEASE / name).operators.cpu == 0


def test_tcm_banks_has_no_effect(tmp_path):
    other = tmp_path / "target.toml"
    text = (RELEASE / "target.toml").read_text()
    other.write_text(text.replace("tcm_banks = 4", "tcm_banks = 64"))
    first, second = (
        neutronkit.compile(RELEASE / "int8.tflite", target=target)
        for target in (RELEASE / "target.toml", other)
    )
    assert (first.model, first.cycles) == (second.model, second.cycles)
