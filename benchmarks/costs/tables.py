"""The measured rows as Markdown, with the worst gaps first."""

from collections import defaultdict
from dataclasses import dataclass
from statistics import median

LONG_WAIT = 3.0  # seconds


@dataclass(frozen=True)
class Row:
    job: str
    case: str
    samples: int
    """0 for a job on the model alone."""
    seconds: float
    floor_seconds: float
    peak_mb: float
    floor_mb: float
    function_seconds: float | None = None
    silent: float = 0.0
    still: float = 0.0
    during: str = ""

    @property
    def ratio(self) -> float:
        return self.seconds / self.floor_seconds

    @property
    def memory_ratio(self) -> float:
        return self.peak_mb / self.floor_mb

    @property
    def input(self) -> str:
        return f"{self.case}, {self.samples:,} samples" if self.samples else self.case


def table(headings: str, rows: list[list[str]]) -> str:
    columns = headings.split(" | ")
    return "\n".join(f"| {' | '.join(row)} |" for row in [columns, ["---"] * len(columns), *rows])


def by_job(rows: list[Row]) -> str:
    groups = defaultdict(list)
    for row in sorted(rows, key=lambda row: -row.ratio):
        groups[row.job].append(row)
    cells = []
    for job, group in groups.items():
        inside = [x.function_seconds / x.floor_seconds for x in group if x.function_seconds]
        largest = max(group, key=lambda row: row.memory_ratio)
        cells.append([
            f"`{job}`",
            f"{median(row.ratio for row in group):.1f}",
            f"{group[0].ratio:.1f} ({group[0].input})",
            f"{median(inside):.1f}" if inside else "",
            f"{median(row.memory_ratio for row in group):.1f}",
            f"{largest.memory_ratio:.1f} ({largest.input})",
            f"{max(row.silent for row in group):.1f}" if inside else "",
        ])  # fmt: skip
    return table(
        "Job | CPU, median | CPU, worst | Its function, median | Memory, median | Memory, worst"
        " | Longest silence, s",
        cells,
    )


def each_run(rows: list[Row]) -> str:
    cells = [
        [
            f"`{row.job}`",
            row.input,
            f"{row.ratio:.1f}",
            f"{row.seconds:.2f}",
            "" if row.function_seconds is None else f"{row.function_seconds:.2f}",
            f"{row.floor_seconds:.2f}",
            f"{row.memory_ratio:.1f}",
            f"{row.peak_mb:.0f}",
        ]
        for row in sorted(rows, key=lambda row: -row.ratio)
    ]
    return table("Job | Input | CPU | Seconds | In the function | Floor | Memory | MB", cells)


def long_waits(rows: list[Row]) -> str:
    cells = [
        [f"`{row.job}`", row.input, f"{row.silent:.1f}", f"{row.still:.1f}", row.during]
        for row in sorted(rows, key=lambda row: -row.still)
        if row.still >= LONG_WAIT
    ]
    return table("Job | Input | No event, s | No news, s | During", cells)
