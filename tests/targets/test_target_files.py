import dataclasses
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import neutronkit.targets
from neutronkit import NeutronKitError
from neutronkit.targets import UNPUBLISHED, Target, load_target, target_names

CHIPS = Path(neutronkit.targets.__file__).with_name("chips")

# Format 1, as first released. It must open for ever.
FORMAT_1 = """\
format = 1
name = "mine"
architecture = "S"
cores = 2
pipes = 16
macs_per_pipe = 8
clock_mhz = 800
tcm_bytes = 65_536
dram_bytes_per_cycle = 6.5
cpu_macs_per_us = 5000
cpu_elements_per_us = 100
"""


def read(text):
    data = text if isinstance(text, bytes) else text.encode()
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "chip.toml")).write_bytes(data)
        return load_target(path)


def test_every_chip_ships_with_its_sources():
    assert target_names() == ["imx95", "imxrt700", "mcxn54x", "mcxn94x"]
    assert all(load_target(name.upper()).sources for name in target_names())
    assert load_target("imx95").macs_per_cycle == 1024


def test_format_1_opens():
    target = read(FORMAT_1)
    assert (target.name, target.macs_per_cycle, target.tcm_bytes) == ("mine", 256, 65536)
    assert target.milliseconds(800_000) == 1


def test_a_file_may_change_a_chip(tmp_path):
    path = tmp_path / "små TCM.toml"
    path.write_text('format = 1\nbase = "imx95"\ntcm_bytes = 65536\n')
    target = load_target(path)
    assert (target.name, target.tcm_bytes, target.cores) == ("små TCM", 65536, 4)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_files_from_other_editors_read_the_same(encoding, newline):
    assert read(FORMAT_1.replace("\n", newline).encode(encoding)) == read(FORMAT_1)


@pytest.mark.parametrize("name", UNPUBLISHED)
def test_nothing_is_invented_for_an_unpublished_chip(name):
    with pytest.raises(NeutronKitError, match="not published"):
        load_target(name)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("format = 1", "", "no format version"),
        ("format = 1", "format = 2", "Upgrade neutronkit"),
        ("cores = 2", "cores = 0", "cores must be a whole number from 1"),
        ("cores = 2", "cores = true", "cores must be a whole number"),
        ("cores = 2", "corse = 2", "unknown key 'corse'. Use cores"),
        ("cores = 2", "cores = ", "not valid TOML.*line 4"),
        ("cores = 2", 'base = "imx8"', "base must be one of"),
        ("clock_mhz = 800", "clock_mhz = nan", "clock_mhz must be a number"),
        ("pipes = 16", "", "missing pipes"),
        ("tcm_bytes = 65_536", "", "needs tcm_bytes"),
        ('"S"', '"C"', "has no TCM"),
    ],
)
def test_a_mistake_is_named(old, new, message):
    with pytest.raises(NeutronKitError, match=f"chip.toml: .*{message}"):
        read(FORMAT_1.replace(old, new))


@pytest.mark.parametrize("name", ["missing.toml", "imx59", "", "a\0b.toml"])
def test_an_unknown_target_is_refused(name):
    with pytest.raises(NeutronKitError, match=r"target|\.toml: "):
        load_target(name)


def read_or_refuse(data):
    try:
        target = read(data)
    except NeutronKitError as error:
        assert "chip.toml: " in str(error)
    else:
        assert target.macs_per_cycle >= 1
        assert 0 < target.milliseconds(1) < 1


@given(st.sampled_from(sorted(CHIPS.glob("*.toml"))), st.data())
def test_damaged_bytes_are_read_or_refused(path, data):
    sample = path.read_bytes()
    at = data.draw(st.integers(0, len(sample)))
    read_or_refuse(
        sample[:at] + data.draw(st.binary()) + sample[at + data.draw(st.integers(0, 9)) :]
    )


ODD_VALUES = [
    *("0", "-1", "1.5", "1e999", "-inf", "nan", "9" * 5000, "0x" + "f" * 5000, "true", '""', '"x"'),
    *("[]", "[1]", "{a = 1}", "1979-05-27", "07:32:00", '"\\u0000"', "[" * 2000 + "]" * 2000),
]


@pytest.mark.parametrize("key", ["format", "base", *(f.name for f in dataclasses.fields(Target))])
def test_any_value_of_any_key_is_read_or_refused(key):
    others = [line for line in FORMAT_1.splitlines() if not line.startswith(f"{key} ")]
    for value in ODD_VALUES:
        read_or_refuse("\n".join([*others, f"{key} = {value}"]))


def test_the_docs_explain_every_key():
    page = (Path(__file__).parents[2] / "docs/reference/compiler.md").read_text(encoding="utf-8")
    assert [f.name for f in dataclasses.fields(Target) if f"`{f.name}`" not in page] == []
