"""The zoo's recipes are whole, and its benchmark takes no file on trust."""

import hashlib
import runpy
import tomllib
from pathlib import Path

import pytest

ZOO = Path(__file__).parents[1] / "benchmarks/zoo"


@pytest.fixture
def sources():
    return runpy.run_path(str(ZOO / "sources.py"))


def test_every_download_has_a_source_and_every_source_a_use(sources, monkeypatch):
    monkeypatch.syspath_prepend(ZOO)
    makers, needed = runpy.run_path(str(ZOO / "samples.py"))["MAKERS"], set()
    for file in ZOO.glob("recipes/*.toml"):
        recipe = tomllib.loads(file.read_text("utf-8"))
        needed |= {Path(recipe["model"]).name, *makers[Path(recipe["dataset"]).parent.name][1]}
    assert needed == set(sources["SOURCES"])


def test_a_missing_or_changed_file_is_named_with_its_address(sources, tmp_path):
    digest = hashlib.sha256(b"weights").hexdigest()
    sources["SOURCES"]["net.onnx"] = sources["Source"]("https://example.com/net", digest, "MIT")
    for folder, content in (("right", b"weights"), ("wrong", b"others")):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "net.onnx").write_bytes(content)
    right, wrong, absent = (
        sources["problem_with"](tmp_path / folder / "net.onnx")
        for folder in ("right", "wrong", "absent")
    )
    assert right is None
    assert "another checksum" in wrong
    assert "missing" in absent
    assert "https://example.com/net" in absent
