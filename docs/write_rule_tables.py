"""Write the tables in operators.md from the rules: python docs/write_rule_tables.py"""

import itertools
import re
import textwrap
from collections.abc import Collection, Iterable
from pathlib import Path

from neutronkit.targets import load_target
from neutronkit.targets.rules import Rule, loading, rule_book, vendor
from neutronkit.targets.rules.islands import TABLE_KINDS
from neutronkit.targets.sdk import NEWEST_SDK, Sdk, spell_release

PAGE = Path(__file__).parent / "reference/operators.md"
_BLOCK = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
_SDK_VERSIONS = {
    "imxrt700": ((1, 2, 0), (3, 0, 0), (3, 1, 3), (3, 2, 0), (3, 2, 1)),
    "mcxn94x": ((3, 2, 1),),
    "imx95": ((3, 0, 1), (3, 2, 1), (3, 2, 2)),
}
_HEADS = {"imxrt700": "C", "mcxn94x": "N", "imx95": "S"}


def refreshed(page: str) -> str:
    ours = rule_book()
    blocks = {
        "types": _names(ours.kinds),
        "interpolator": _names(TABLE_KINDS),
        "rules": _table(
            ("Operators", "Rule", "Fix"),
            ((_scope(rule, ours.kinds), rule.text, rule.fix) for rule in ours.rules),
        ),
        "nxp_types": _vendor_types(),
        "nxp_rules": _vendor_table(),
        "loading": _table(
            ("Operators", "Rule"), ((_scope(rule, ours.kinds), rule.text) for rule in loading.RULES)
        ),
    }
    return _BLOCK.sub(lambda match: f"{match[1]}{blocks[match[2]]}\n{match[3]}", page)


def _vendor_table() -> str:
    columns = [(chip, release) for chip, releases in _SDK_VERSIONS.items() for release in releases]
    limits = [*vendor.operator_limits(load_target("imxrt700")), *vendor.group_limits()]
    cells: dict[tuple[str, str], dict[object, str]] = {}
    for limit, (chip, release) in itertools.product(limits, columns):
        if limit.applies(release, target := load_target(chip)):
            row = cells.setdefault((_scope(limit.rule, vendor.KINDS), limit.rule.text), {})
            row[chip, release] = limit.evidence(release, target)[0].upper()
    heads = (f"{_HEADS[chip]} {spell_release(at)}" for chip, at in columns)
    return _table(
        ("Operators", "Rule", *heads),
        ((*rule, *(row.get(column, "") for column in columns)) for rule, row in cells.items()),
    )


def _vendor_types() -> str:
    rows = []
    for chip, evidence in itertools.product(_SDK_VERSIONS, ("seen", "documented", "inferred")):
        target, release = load_target(chip), Sdk.parse(NEWEST_SDK).release
        mapped = vendor.mapped_kinds(release, target)
        if kinds := [k for k in mapped if vendor.kind_evidence(k, release, target) == evidence]:
            rows.append((chip, evidence, ", ".join(sorted(kinds))))
    return _table(("Chip", "Evidence", "Types"), rows)


def _names(kinds: Collection[str]) -> str:
    return textwrap.fill(", ".join(sorted(kinds)), 100)


def _scope(rule: Rule, kinds: Collection[str]) -> str:
    others = sorted(kind for kind in kinds if not rule.covers(kind))
    if not others:
        return "all"
    if len(others) < len(rule.kinds):
        return f"all but {', '.join(others)}"
    return ", ".join(sorted(rule.kinds))


def _table(heads: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    lines = [heads, ("---",) * len(heads), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


if __name__ == "__main__":
    PAGE.write_text(refreshed(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
