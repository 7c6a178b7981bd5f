"""Modules and .pt2 files, against PyTorch."""

import hashlib
from dataclasses import replace

import numpy as np
import pytest

import neutronkit
from neutronkit.api.pytorch import exported_if_pytorch
from neutronkit.tflite import Session

torch = pytest.importorskip("torch")
pytest.importorskip("onnxscript")
nn = torch.nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.stem = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Dropout())
        self.head = nn.Linear(4, 2)

    def forward(self, image, doubled=False):
        maps = self.stem(image)
        return {"logits": self.head(maps.mean((2, 3))) * (1 + doubled), "maps": maps}


IMAGES = np.random.default_rng(0).normal(size=(20, 3, 8, 8)).astype(np.float32)


@pytest.fixture(scope="module")
def exported():
    """Exporting takes seconds, so several tests share one."""
    net = Net()
    return net, exported_if_pytorch(net, {"image": torch.tensor(IMAGES[:1]), "doubled": True})


def test_a_module_converts_as_in_eval_mode_and_keeps_its_own(exported):
    net, source = exported
    result = neutronkit.convert(source)
    assert net.stem.training
    assert result.verified_against.startswith("PyTorch")
    assert [port.name for port in (*result.inputs, *result.outputs)] == ["image", "logits", "maps"]
    expected = Net().eval()(torch.tensor(IMAGES[1:2]), True)["logits"].detach().numpy()
    np.testing.assert_allclose(Session(result.model).run([IMAGES[1:2]])[0], expected, atol=1e-5)
    assert neutronkit.convert(source, outputs=["stem.0/Conv"]).outputs[0].shape == (1, 4, 6, 6)


def test_a_wrong_export_is_caught(exported):
    _, source = exported
    other = replace(source, run=lambda feed: {k: -v for k, v in source.run(feed).items()})
    with pytest.raises(neutronkit.CheckFailed, match="does not match PyTorch: output 'logits'"):
        neutronkit.convert(other)


def test_a_pt2_file_with_an_open_batch_builds(tmp_path, monkeypatch):
    shapes = ({0: torch.export.Dim("batch")},)
    program = torch.export.export(Net().eval(), (torch.tensor(IMAGES[:2]),), dynamic_shapes=shapes)
    torch.export.save(program, tmp_path / "net.pt2")
    monkeypatch.setattr(torch, "load", lambda *_, **__: pytest.fail("a pickle was loaded"))
    result = neutronkit.build(tmp_path / "net.pt2", IMAGES, refine=False)
    assert (result.source_kind, result.compilation.offload_percent) == ("PyTorch", 100)
    assert [port.name for port in result.inputs] == ["image"]
    assert result.source_sha256 == hashlib.sha256((tmp_path / "net.pt2").read_bytes()).hexdigest()
    assert [warning for warning in result.warnings if "PyTorch" in warning] == []


def test_a_program_in_training_mode_is_refused():
    program = torch.export.export(Net(), (torch.tensor(IMAGES[:2]),))
    with pytest.raises(neutronkit.NeutronKitError, match=r"module 'stem\.1' is in training mode"):
        neutronkit.convert(program)


def test_a_refusal_names_the_module():
    class Positives(nn.Module):
        def forward(self, x):
            return x.nonzero()

    with pytest.raises(neutronkit.NeutronKitError, match="NonZero '1/NonZero'"):
        neutronkit.convert(
            nn.Sequential(nn.ReLU(), Positives()).eval(), example_inputs=torch.ones(3)
        )


def test_an_operator_without_an_onnx_form_names_the_module():
    class Factor(nn.Module):
        def forward(self, x):
            return torch.linalg.cholesky(x)

    with pytest.raises(neutronkit.NeutronKitError, match=r"cholesky.default in the module '1'"):
        neutronkit.convert(nn.Sequential(nn.ReLU(), Factor()).eval(), example_inputs=torch.eye(3))
