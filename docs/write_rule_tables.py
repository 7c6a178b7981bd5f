"""Write the tables in operators.md from the rules: python docs/write_rule_tables.py"""

import itertools
import re
import textwrap
from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path

from neutronkit.graph.kinds import WEIGHTED
from neutronkit.targets import load_target
from neutronkit.targets.rules import Rule, loading, rule_book, vendor
from neutronkit.targets.rules.islands import TABLE_KINDS
from neutronkit.targets.rules.npu import MOVERS
from neutronkit.targets.sdk import NEWEST_SDK, Sdk, spell_release

PAGE = Path(__file__).parent / "reference/operators.md"
_BLOCK = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
_SDK_VERSIONS = {
    "imxrt700": ((1, 2, 0), (3, 0, 0), (3, 1, 3), (3, 2, 0), (3, 2, 1)),
    "mcxn94x": ((3, 2, 1),),
    "imx95": ((3, 0, 1), (3, 2, 1), (3, 2, 2)),
}
_HEADS = {"imxrt700": "C", "mcxn94x": "N", "imx95": "S"}
_GROUPS = {"weighted": WEIGHTED, "copying": MOVERS}


def refreshed(page: str) -> str:
    ours = rule_book()
    blocks = {
        "types": _names(ours.kinds),
        "interpolator": _names(TABLE_KINDS),
        "groups": "\n".join(f"- *{name}*: {_names(kinds)}" for name, kinds in _GROUPS.items()),
        "rules": _rule_table(ours.rules, ours.kinds),
        "nxp_types": _vendor_types(),
        "nxp_rules": _vendor_table(),
        "loading": _rule_table(loading.RULES, ours.kinds),
    }
    return _BLOCK.sub(lambda match: f"{match[1]}{blocks[match[2]]}\n{match[3]}", page)


def _rule_table(rules: Iterable[Rule], kinds: Collection[str]) -> str:
    """A row for each set of operators, with all its rules."""
    texts = defaultdict(list)
    for rule in rules:
        texts[_scope(rule, kinds)].append(rule.text)
    return _table(("Operators", "Rules"), ((scope, "; ".join(x)) for scope, x in texts.items()))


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
        return f"all but {_grouped(others)}"
    return _grouped(rule.kinds)


def _grouped(kinds: Collection[str]) -> str:
    whole = {name: group for name, group in _GROUPS.items() if group <= set(kinds)}
    return ", ".join(
        [*(f"*{name}*" for name in whole), *sorted(set(kinds).difference(*whole.values()))]
    )


def _table(heads: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    lines = [heads, ("---",) * len(heads), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


if __name__ == "__main__":
    PAGE.write_text(refreshed(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
