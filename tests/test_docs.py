"""The manual's commands work, and its links lead somewhere."""

import os
import re
import runpy
import shlex
import subprocess
import sysconfig
from pathlib import Path

import pytest

from neutronkit.cli.commands import COMMANDS, find_command
from neutronkit.cli.main import make_parser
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


def test_every_command_line_parses():
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES).replace("\\\n", " ")
    text = re.sub(r"\$\(.*?\)", "PATH", text)
    parsed = 0
    for line in re.findall(r"^    (?:neutronkit )?([\w-]+ .*?)(?: \| .*)?$", text, re.M):
        if command := find_command(line.split()[0]):
            make_parser(command, line).parse(shlex.split(line)[1:])
            parsed += 1
    assert parsed > 50


def test_every_flag_in_the_prose_exists():
    known = {flag for command in COMMANDS for flag in make_parser(command, "").flags}
    known = {flag.replace("_", "-") for flag in known} | {"--flag"}
    known |= {"--extra-index-url", "--delegate", "--cpu", "--frames"}  # pip's, and the app's
    for page in PAGES:
        if page.name not in ("results.md", "zoo.md"):  # which have the benchmarks' flags
            named = re.findall(r"`(--[\w-]+)", page.read_text(encoding="utf-8"))
            assert {flag.replace("_", "-") for flag in named} <= known, page.name


def test_the_readme_leads_to_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    paths = [page.relative_to(ROOT).as_posix() for page in PAGES[1:]]
    assert [path for path in paths if f"({path})" not in readme] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            slugs = [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
            assert anchor in slugs, file
