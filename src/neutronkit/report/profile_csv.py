"""A benchmark's nodes as CSV, in the tables and columns of TFLite's --profiling_output_csv_file."""

from collections.abc import Iterator, Sequence
from itertools import accumulate

from neutronkit.runtime.timings import BenchmarkResult, NodeTime

_RULE = "=" * 30
_TOP = 10


def profile_csv(result: BenchmarkResult) -> str:
    """Only means are kept, so `first` repeats the mean, and `mem KB` is 0."""
    nodes, types = result.nodes, result.node_types
    total = sum(node.avg_ms for node in nodes) or 1.0
    costliest = sorted(nodes, key=lambda node: -node.avg_ms)[:_TOP]
    lines = [
        "Operator-wise Profiling Info for Regular Benchmark Runs:",
        *_node_table("Run Order", nodes, total),
        *_node_table("Top by Computation Time", costliest, total),
        f"Number of nodes executed: {len(nodes)}",
        f"{_RULE} Summary by node type {_RULE}",
        "node type, count, avg_ms, avg %, cdf %, mem KB, times called",
        *(
            f"{_cell(t.type)}, {t.count}, {t.avg_ms:g}, {t.percent:g}%, {cdf:g}%, 0, {t.count}"
            for t, cdf in zip(types, accumulate(row.percent for row in types), strict=True)
        ),
    ]
    return "\n".join(lines) + "\n"


def _node_table(title: str, nodes: Sequence[NodeTime], total: float) -> Iterator[str]:
    yield f"{_RULE} {title} {_RULE}"
    yield "node type, first, avg_ms, %, cdf%, mem KB, times called, name"
    for node, so_far in zip(nodes, accumulate(node.avg_ms for node in nodes), strict=True):
        shares = f"{100 * node.avg_ms / total:g}%, {100 * so_far / total:g}%"
        times = f"{node.avg_ms:g}, {node.avg_ms:g}"
        yield f"{_cell(node.type)}, {times}, {shares}, 0, 1, {_cell(node.name)}"
    yield ""


def _cell(text: str) -> str:
    """TFLite quotes nothing, and writes a tab for a comma."""
    return " ".join(text.split()).replace(",", "\t")
