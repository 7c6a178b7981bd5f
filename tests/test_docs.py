"""The manual's commands work, and its links lead somewhere."""

import os
import re
import runpy
import subprocess
import sysconfig
from pathlib import Path

import pytest

from neutronkit.targets.rules import rule_book

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    found = re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M)
    assert found
    return found


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)


@pytest.mark.parametrize(
    ("page", "expected"),
    [("README.md", "yes: our own compiler"), ("docs/guides/from-nxp.md", "Summary by node type")],
)
def test_shell_examples(checkout, page, expected):
    done = subprocess.run(
        ["sh", "-ec", "".join(blocks(page, "sh"))], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert expected in done.stdout


def test_the_python_example(checkout, capsys):
    exec("".join(blocks("docs/reference/python-api.md", "python")), {})
    assert float(capsys.readouterr().out) > 0.95


def test_the_command_reference_is_current():
    writer = runpy.run_path(str(ROOT / "docs" / "write_commands.py"))
    assert writer["PAGE"].read_text() == writer["page"](), "run python docs/write_commands.py"


def test_the_rules_are_stated_as_they_are():
    writer = runpy.run_path(str(ROOT / "docs" / "write_rule_tables.py"))
    page = writer["PAGE"].read_text(encoding="utf-8")
    assert page == writer["refreshed"](page), "run python docs/write_rule_tables.py"
    assert all(rule.text in page for rule in rule_book().rules)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            slugs = [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
            assert anchor in slugs, file
