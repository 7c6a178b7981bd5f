import pickle
import zipfile

import pytest

from neutronkit.model_kind import model_kind


class Bomb:
    def __reduce__(self):
        return pytest.fail, ("the file was unpickled",)


@pytest.mark.parametrize(
    ("member", "kind"),
    [
        ("m/data.pkl", "torch_pickle"),
        ("m/archive_format", "torch_export"),
        ("serialized_exported_program.json", "torch_export"),
        ("config.json", "keras"),
    ],
)
def test_an_archive_is_told_by_its_members(tmp_path, member, kind):
    with zipfile.ZipFile(path := tmp_path / "model.onnx", "w") as archive:
        archive.writestr(member, pickle.dumps(Bomb()))
    assert model_kind(path) == model_kind(path.read_bytes()) == kind


def test_other_kinds(tmp_path):
    assert model_kind(pickle.dumps(Bomb(), 2)) == "torch_pickle"
    assert model_kind(tmp_path) == model_kind(tmp_path / "missing") == "unknown"
    (tmp_path / "saved_model.pb").touch()
    assert model_kind(tmp_path) == "saved_model"
