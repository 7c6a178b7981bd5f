"""No command replaces a file that it reads, whether or not an argument names that file."""

import os

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import neutronkit
from neutronkit import NeutronKitError


@pytest.fixture
def work(tmp_path, monkeypatch):
    """A model with external weights, its conversion, and a folder of samples."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, 4]) for name in "xy")
    weights = numpy_helper.from_array(rng.random((4, 4), np.float32), "w")
    graph = helper.make_graph([helper.make_node("MatMul", "xw", "y")], "g", [x], [y], [weights])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.save(model, "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)
    neutronkit.convert("m.onnx", output="m.tflite")
    os.mkdir("ds")
    for index in range(3):
        np.save(f"ds/{index}.npy", rng.random((1, 4), np.float32))
    (tmp_path / "list.txt").write_text("ds/0.npy\nds/1.npy\n")
    os.link("ds/1.npy", "alias")
    return tmp_path


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        lambda: neutronkit.convert("m.onnx", output="m.data"),
        lambda: neutronkit.profile("m.tflite", "ds", output="ds/0.npy"),
        lambda: neutronkit.profile("m.tflite", "list.txt", output="alias"),
        lambda: neutronkit.quantize("m.tflite", dataset="ds", output="ds/0.npy"),
        lambda: neutronkit.run("m.tflite", "ds", output="ds/0.npy"),
    ],
)
def test_an_input_is_refused_as_an_output(work, command):
    before = snapshot(work)
    with pytest.raises(NeutronKitError, match="would replace an input"):
        command()
    assert snapshot(work) == before


def test_so_is_the_json_of_any_command(work, cli):
    before = snapshot(work)
    done = cli("neutronkit", "evaluate", "m.onnx", "m.tflite", "--dataset=ds", "--json=m.data")
    assert (done.code, snapshot(work)) == (2, before)
    assert "would replace an input" in done.err


def test_an_earlier_output_among_the_samples_may_be_replaced(work):
    for _ in range(2):
        assert neutronkit.profile("m.tflite", "ds", output="ds/profile.csv").samples == 3


@pytest.mark.skipif(not os.path.isdir("/proc"), reason="needs a folder that nobody can write to")
def test_an_unwritable_folder_is_found_before_the_model_is_read():
    with pytest.raises(NeutronKitError, match="cannot write"):
        neutronkit.convert(b"not a model", output="/proc/m.tflite")
    with pytest.raises(NeutronKitError, match="cannot write"):
        neutronkit.build(b"not a model", output="/proc")
