import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from neutronkit.cli.main import run
from support.advice import unknown_flags

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

os.environ["NEUTRONKIT_CACHE"] = os.devnull  # fixtures that outlive a test get no cache
CORPUS = Path(os.environ.get("NEUTRONKIT_CORPUS", Path(__file__).parents[2] / "shared" / "corpus"))


@pytest.fixture(scope="session")
def corpus():
    """Real models and data, which are not part of the project."""
    if not CORPUS.is_dir():
        pytest.skip("no corpus: set NEUTRONKIT_CORPUS")
    return CORPUS


@pytest.fixture(scope="session")
def tf219():
    """A Python that has TensorFlow 2.19, whose TFLite is the one on the boards."""
    python = os.environ.get("NEUTRONKIT_TEST_TF219")
    if not python:
        pytest.skip("no TensorFlow 2.19: set NEUTRONKIT_TEST_TF219 to a Python that has it")
    return python


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.getbasetemp() / "cache"
    monkeypatch.setenv("NEUTRONKIT_CACHE", str(folder))
    yield folder
    shutil.rmtree(folder, ignore_errors=True)


@dataclass
class Finished:
    code: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Run a command line in this process: cli("neutron-compiler", "--input", path)."""

    def run_line(program, *words):
        capsys.readouterr()
        code = run(program, [str(word) for word in words])
        done = Finished(code, *capsys.readouterr())
        unknown = unknown_flags([program, *map(str, words)], done.out + done.err)
        assert "--help" in words or not unknown, (
            f"the advice names flags that the command lacks: {done}"
        )
        return done

    return run_line
