"""What is refused without being loaded. None of this needs PyTorch."""

import io
import json
import pickle
import sys
import zipfile

import pytest

import neutronkit
from neutronkit.converter.pytorch.archive import plain_archive


def archive_of(entries):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, content in entries.items():
            archive.writestr(
                f"m/{name}", content if isinstance(content, bytes) else json.dumps(content)
            )
    return data.getvalue()


@pytest.mark.parametrize(
    ("entries", "advice"),
    [
        ({"data.pkl": b"cultralytics.nn.tasks\n"}, "yolo export model=m.pt format=onnx"),
        ({"data.pkl": b"cmodels.yolo\n"}, "python export.py --weights m.pt --include onnx"),
        (
            {"data.pkl": b"ctorch.nn.modules.conv\n"},
            "m = torch.load('m.pt', 'cpu', weights_only=False)",
        ),
        ({"data.pkl": b"ccollections\n"}, "m.load_state_dict(torch.load('m.pt'"),
        ({"data.pkl": b"c__torch__\n", "constants.pkl": b""}, "torch.jit.load('m.pt')"),
    ],
)
@pytest.mark.parametrize("command", ["convert", "build"])
def test_a_checkpoint_gets_its_export_command(cli, tmp_path, monkeypatch, command, entries, advice):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.pt").write_bytes(archive_of(entries))
    done = cli("neutronkit", command, "m.pt")
    assert (done.code, advice in done.err) == (2, True)


def test_a_pickle_is_not_loaded(tmp_path):
    class Marker:
        def __reduce__(self):
            return open, (str(tmp_path / "loaded"), "w")

    with pytest.raises(neutronkit.NeutronKitError, match="pickled PyTorch file"):
        neutronkit.convert(pickle.dumps(Marker()))
    assert not (tmp_path / "loaded").exists()


def exported(node=None, weight=None):
    signature = {"in_spec": "", "out_spec": json.dumps([1, {"context": '["scores"]'}])}
    module = {
        "graph": {"nodes": [node or {"target": "torch.ops.aten.relu.default"}]},
        "signature": {"input_specs": [], "output_specs": []},
        "module_call_graph": [{"fqn": "", "signature": signature}],
    }
    weight = {"path_name": "weight_0", "use_pickle": False} | (weight or {})
    return archive_of({
        "archive_format": b"pt2",
        "models/model.json": {"graph_module": module, "guards_code": ["print(1)"]},
        "data/weights/model_weights_config.json": {"config": {"stem.weight": weight}},
        "data/weights/weight_0": b"\0\0\0\0",
        "data/constants/model_constants_config.json": {"config": {}},
        "data/sample_inputs/model.pt": b"a pickle",
        "data/aotinductor/model/model.so": b"a library",
    })  # fmt: skip


def test_only_the_graph_and_raw_weights_reach_pytorch():
    plain = plain_archive(exported())
    with zipfile.ZipFile(io.BytesIO(plain.data)) as archive:
        contents = b" ".join(map(archive.read, archive.namelist()))
        assert archive.read("model/data/weights/weight_0") == b"\0\0\0\0"
    assert plain.output_keys == ["scores"]
    assert not any(word in contents for word in (b"a pickle", b"a library", b"print"))


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (exported(weight={"use_pickle": True}), "stores 'stem.weight' as a pickle"),
        (exported(weight={"path_name": "custom_obj_0"}), "stores 'stem.weight' as a pickle"),
        (exported({"target": "torch.load"}), "the operator 'torch.load'"),
        (exported({"expr_str": "Add(print(1), Integer(2))"}), "could run as code"),
        (exported({"expr_str": "Add('print(1)', Integer(2))"}), "could run as code"),
        (exported({"name": "x=print(1)"}), "could run as code"),
        (archive_of({"archive_format": b"pt2", "data/weights/model.pt": b""}), "older format"),
        (archive_of({"archive_format": b"pt2", "data/aotinductor/m.so": b""}), "compiled code"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_pt2_file_that_holds_code_is_refused(data, words):
    with pytest.raises(neutronkit.NeutronKitError, match=words):
        neutronkit.convert(data)


def test_without_pytorch_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    with pytest.raises(neutronkit.NeutronKitError, match=r"pip install 'neutronkit\[torch\]'"):
        neutronkit.convert(exported())
