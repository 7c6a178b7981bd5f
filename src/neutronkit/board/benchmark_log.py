"""Reading what TFLite's benchmark_model prints."""

import re
from dataclasses import dataclass

from neutronkit.runtime.timings import NodeTime, NodeTypeTime, Timings

_NUMBER = r"\d+(?:\.\d+)?(?:e[-+]?\d+)?"
# A node's type may hold spaces, as in "Slice (ND, X8)", so its end is found from the right.
_TYPE_ROW = re.compile(
    rf"\s*(\S.*?)\s+(\d+)\s+({_NUMBER})\s+({_NUMBER}|-?nan)%\s+\S+%\s+{_NUMBER}\s+\d+\s*"
)
_NODE_ROW = re.compile(
    rf"\s*(\S.*?)(?:\s+{_NUMBER}){{1,2}}\s+({_NUMBER})\s+\S+%\s+\S+%\s+{_NUMBER}\s+\d+\s+(.*)"
)
_STATISTICS = re.compile(r"^(?:INFO: )?(Timings \(microseconds\): )?(count=\d+ .*)", re.MULTILINE)
# The main graph's tables may be followed by those of other subgraphs and of delegates.
_INNER_PROFILE = re.compile(r"Subgraph \(index: \d+\) profile:|Delegate internal:")
_COMPLAINT = re.compile(r"^.*(?:Microcode version mismatch|internal fault).*$", re.MULTILINE | re.I)


@dataclass(frozen=True)
class BenchmarkLog:
    timings: Timings | None
    node_types: tuple[NodeTypeTime, ...]
    nodes: tuple[NodeTime, ...]
    complaints: tuple[str, ...]


def parse_log(text: str) -> BenchmarkLog:
    main = _INNER_PROFILE.split(text.rpartition("Operator-wise Profiling Info")[2])[0]
    node_types = tuple(
        NodeTypeTime(row[1], int(row[2]), float(row[3]), float(row[4]))
        for row in _last_table(main, "Summary by node type", _TYPE_ROW)
    )
    nodes = [
        NodeTime(row[1], row[3].strip(), float(row[2]))
        for row in _last_table(main, "Run Order", _NODE_ROW)
    ]
    return BenchmarkLog(
        _timings(text),
        node_types,
        tuple(nodes or (NodeTime(row.type, "", row.avg_ms) for row in node_types)),
        complaints_in(text),
    )


def complaints_in(text: str) -> tuple[str, ...]:
    """The lines in which NXP's driver reports trouble, and then carries on."""
    return tuple(dict.fromkeys(line.strip() for line in _COMPLAINT.findall(text)))


def _last_table(text: str, title: str, row: re.Pattern[str]) -> list[re.Match[str]]:
    """Any earlier table of that title is about the initialization."""
    _, found, rest = text.rpartition(f"= {title} =")
    body = rest.partition("\n")[2].partition("=====")[0] if found else ""
    return [match for line in body.splitlines() if (match := row.fullmatch(line))]


def _timings(text: str) -> Timings | None:
    """The last line about whole inferences, or else that of the profile, which only sums nodes."""
    lines = _STATISTICS.findall(text)
    candidates = [line for profiled, line in lines if not profiled] or [line for _, line in lines]
    if not candidates:
        return None
    values = {key: float(n) for key, n in re.findall(rf"(\w+)=({_NUMBER})", candidates[-1])}
    if "curr" not in values:
        return None
    # Equal times are printed as "count=1 curr=7".
    times = (values.get(key, values["curr"]) for key in ("first", "curr", "min", "max", "avg"))
    return Timings(int(values["count"]), *[*times, values.get("std", 0.0)])
