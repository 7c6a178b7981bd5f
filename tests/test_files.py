import os

import pytest

from neutronkit import NeutronKitError
from neutronkit.files import Outputs, check_outputs, write_file, write_files


def test_an_interrupt_leaves_the_old_files(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(KeyboardInterrupt), Outputs() as outputs:
        outputs.write(tmp_path / "a", "new")
        outputs.write(tmp_path / "b", "new")
        raise KeyboardInterrupt
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "old"}


@pytest.mark.parametrize(("call", "expected"), [("mkdir", []), ("replace", ["a", "b"])])
def test_an_interrupt_just_after_a_system_call(tmp_path, monkeypatch, call, expected):
    def interrupted_once(*args, **kwargs):
        monkeypatch.undo()
        getattr(os, call)(*args, **kwargs)
        raise KeyboardInterrupt

    monkeypatch.setattr(os, call, interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        write_files({tmp_path / "a": "new", tmp_path / "b": "new"})
    assert sorted(os.listdir(tmp_path)) == expected


def test_one_failure_writes_none(tmp_path):
    with pytest.raises(NeutronKitError, match="cannot write"):
        write_files({tmp_path / "a": "new", tmp_path / "missing" / "b": "new"})
    assert not list(tmp_path.iterdir())


def test_a_full_disk_leaves_the_old_file(tmp_path):
    resource = pytest.importorskip("resource")
    (tmp_path / "a").write_text("old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(NeutronKitError, match="cannot write"):
            write_file(tmp_path / "a", bytes(5000))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "old"}


def test_a_link_is_written_through(tmp_path):
    (tmp_path / "real").write_text("old")
    (tmp_path / "link").symlink_to("real")
    if not (tmp_path / "link").is_symlink():
        pytest.skip("Wine makes no links")
    write_file(tmp_path / "link", "new")
    assert (tmp_path / "real").read_text() == "new"


def test_an_input_is_recognised_under_another_name(tmp_path):
    (tmp_path / "model").write_text("x")
    os.link(tmp_path / "model", tmp_path / "alias")
    with pytest.raises(NeutronKitError, match="would replace an input"):
        check_outputs([tmp_path / "alias"], [tmp_path / "model"])


def test_checking_many_outputs_looks_at_each_file_a_few_times(tmp_path, monkeypatch):
    inputs = [tmp_path / f"{at}.jpg" for at in range(100)]
    for path in inputs:
        path.touch()
    calls, real_stat = [], os.stat
    monkeypatch.setattr(os, "stat", lambda *a, **k: calls.append(a) or real_stat(*a, **k))
    check_outputs([path.with_suffix(".png") for path in inputs], inputs)
    assert len(calls) < 20 * len(inputs)
