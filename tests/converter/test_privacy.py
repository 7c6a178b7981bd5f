"""No file that we write holds an exporter's free text or paths."""

import io
import json
import zipfile

import numpy as np
import onnx
import pytest

import neutronkit
from neutronkit import tasks
from neutronkit.api.onnx2quant import onnx2quant
from neutronkit.graph.privacy import without_path
from neutronkit.tflite import read_model, write_model
from neutronkit.tflite.metadata import normalization
from support.onnx_models import OnnxBuilder

PROPERTIES = {
    "description": "Ultralytics YOLO11n model trained on /data/secret/data.yaml",
    "author": "secret person",
    "args": "{'data': 'secret.yaml'}",
    "license": "AGPL-3.0 (https://example.org/license)",
    "names": "{0: 'cat', 1: 'dog', 2: 'owl'}",
    "imgsz": "[8, 8]",
}


def talkative_onnx():
    m = OnnxBuilder()
    x = m.conv(m.input((1, 3, 8, 8), name="/home/secret/x"), 3, name="C:\\Users\\secret\\conv")
    model = m.model(m.Softmax(m.Flatten(m.GlobalAveragePool(x)), name="runs/secret/best.pt"))
    onnx.helper.set_model_props(model, PROPERTIES)
    model.doc_string = model.graph.doc_string = model.graph.input[0].doc_string = "secret"
    for node in model.graph.node:
        node.doc_string = "secret/train.py(12): forward"
        node.metadata_props.add(key="stack_trace", value="secret")
    return model.SerializeToString()


def talkative_tflite(data):
    model = read_model(data)
    model.description, model.metadata["notes"] = "secret", b"secret"
    model.main.ops[0].output.name = "net;/mnt/secret/layer"
    files = io.BytesIO()
    with zipfile.ZipFile(files, "w") as archive:
        archive.writestr("metadata.json", json.dumps(PROPERTIES))
        archive.writestr("README.md", "secret")
        archive.writestr("labels.txt", "cat\ndog\nowl")
    model.attachment = files.getvalue()
    return write_model(model)


def test_no_command_ships_the_exporters_text():
    source, samples = talkative_onnx(), np.random.default_rng(0).random((4, 3, 8, 8), np.float32)
    converted = neutronkit.convert(source).model
    built = neutronkit.build(source, samples, refine=False)
    products = {
        "convert": converted,
        "onnx2quant": onnx2quant(source, None).model,
        "optimize": neutronkit.optimize(talkative_tflite(converted)).model,
        "compile": neutronkit.compile(talkative_tflite(built.int8_model)).model,
        "build": built.int8_model + built.model,
    }
    assert [command for command, data in products.items() if b"secret" in data] == []
    assert all(b"AGPL-3.0" in products[command] for command in ("convert", "optimize", "build"))
    assert b"cat\ndog\nowl" in products["optimize"]
    assert tasks.recognise(read_model(converted)).names == ("cat", "dog", "owl")
    assert json.loads(read_model(converted).metadata["onnx_metadata"])["imgsz"] == "[8, 8]"


@pytest.mark.parametrize(
    "name", ["/model.0/conv/Conv_output_0", "/level2/root/Add", "model/dense/MatMul;bias:0"]
)
def test_names_of_layers_are_no_paths(name):
    assert without_path(name) == name


def test_shortened_names_stay_distinct():
    assert without_path("/home/a/x") != without_path("/home/b/x")


def test_tflites_own_metadata_keeps_all_but_its_prose(corpus):
    path = corpus / "tasks/deeplabv3_257_float.tflite"
    before, after = read_model(path), read_model(neutronkit.optimize(path).model)
    assert normalization(after) == normalization(before) is not None
    assert b"Input image" in before.metadata["TFLITE_METADATA"]
    assert b"Input image" not in after.metadata["TFLITE_METADATA"]
    assert after.attachment == before.attachment != b""
