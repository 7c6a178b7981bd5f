"""Hub models, from folders and from a cache that these tests fill."""

import json

import numpy as np
import pytest

import neutronkit
from neutronkit import tasks
from neutronkit.tflite import Session, read_model
from support.onnx_models import OnnxBuilder


def write_onnx_repository(folder, architecture="BertModel"):
    (folder / "onnx").mkdir(parents=True)
    config = {"model_type": "bert", "architectures": [architecture]}
    (folder / "config.json").write_text(json.dumps(config))
    m = OnnxBuilder()
    ids = m.input(("batch_size", "sequence_length"), np.int64, "input_ids")
    m.save(folder / "onnx/model.onnx", m.Gather(m.random(9, 4), ids))
    return folder


@pytest.fixture
def cache(tmp_path, monkeypatch):
    constants = pytest.importorskip("huggingface_hub.constants")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    return tmp_path


def test_a_model_is_found_by_its_name(cache):
    repository, commit = cache / "models--acme--tiny", "a" * 40
    write_onnx_repository(repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)
    assert neutronkit.convert("hf:acme/tiny").inputs[0].shape == (1, 128)
    shorter = neutronkit.convert("hf:acme/tiny", dimensions={"sequence_length": 7})
    assert shorter.outputs[0].shape == (1, 7, 4)
    with pytest.raises(neutronkit.NeutronKitError, match="hf:acme/other: cannot download it"):
        neutronkit.convert("hf:acme/other")


def test_a_generator_is_refused(tmp_path):
    (write_onnx_repository(tmp_path, "GPT2LMHeadModel") / "onnx/model.onnx").unlink()
    with pytest.raises(neutronkit.NeutronKitError, match="Text generation is out of scope"):
        neutronkit.convert(tmp_path)


@pytest.fixture
def classifier(tmp_path):
    transformers, torch = pytest.importorskip("transformers"), pytest.importorskip("torch")
    torch.manual_seed(0)
    sizes = {"embedding_size": 4, "hidden_sizes": [8], "depths": [1], "image_size": 16}
    config = transformers.ResNetConfig(id2label={0: "cat", 1: "dog", 2: "owl"}, **sizes)
    module = transformers.ResNetForImageClassification(config).eval()
    module.save_pretrained(tmp_path)
    return module


def test_a_folder_gives_the_librarys_own_logits_and_its_names(classifier, tmp_path):
    torch = pytest.importorskip("torch")
    model, pixels = neutronkit.convert(tmp_path).model, torch.randn(1, 3, 16, 16)
    expected = classifier(pixels).logits.detach().numpy()
    np.testing.assert_allclose(Session(model).run([pixels.numpy()])[0], expected, atol=1e-5)
    assert tasks.recognise(read_model(model)).names == ("cat", "dog", "owl")


def test_code_pickles_and_missing_weights_are_refused(classifier, tmp_path):
    def refusal(**changes):
        (tmp_path / "config.json").write_text(json.dumps(config | changes))
        with pytest.raises(neutronkit.NeutronKitError) as raised:
            neutronkit.convert(tmp_path)
        return str(raised.value)

    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    assert "never run" in refusal(model_type="own", auto_map={"AutoConfig": "own.Config"})
    assert not (tmp_path / "ran").exists()
    assert "its weights lack" in refusal(depths=[2])
    (tmp_path / "model.safetensors").rename(tmp_path / "pytorch_model.bin")
    assert "pickles" in refusal()
