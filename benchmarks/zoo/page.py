"""The generated part of docs/zoo.md: the table, and what it adds up to."""

from statistics import median

from measure import Row
from sources import HERE, RECIPES, SOURCES

PAGE = HERE.parents[1] / "docs/zoo.md"
START, END = "<!-- benchmarks/zoo/run.py writes from here -->", "<!-- to here -->"
GOALS = {"top-1": 0.35, "mAP": 0.6}
HEADINGS = (
    *("Model", "Chip", "Metric (samples)", "Float", "INT8", "Drop (95% interval)", "TensorFlow"),
    *("Verdict", "Graphs", "Estimated ms", "Memory in KiB", "Build CPU s"),
)


def figure(task: Row, value: float) -> str:
    digits = 1 if task["unit"] and task["name"] != "embed" else 3
    return f"{round(value, digits) + 0:.{digits}f}"


def accuracy_cells(row: Row) -> list[str]:
    if not (task := row.get("ours")):
        return [""] * 5
    low, high = (figure(task, end) for end in task["drop_interval"])
    peer = "fails" if "peer_failure" in row else "not run"
    if "peer" in row:
        peer = figure(task, row["peer"]["int8"])
        peer = f"**{peer}**" if row["peer_is_ahead"] else peer
    metric, int8 = (
        f"{task['name']}: {task['metric']} ({task['samples']})",
        figure(task, task["int8"]),
    )
    if not task["labelled"]:
        return [metric, "", int8, "", peer]
    drop = f"{figure(task, task['drop'])} ({low} to {high})"
    return [metric, figure(task, task["float"]), int8, drop, peer]


def build_cells(row: Row) -> list[object]:
    if not (build := row.get("build")):
        return ["**refused**", "", "", ""]
    verdict = f"**{build['verdict']}, failed a gate**" if row["status"] else build["verdict"]
    memory = ""
    if micro := build["micro"]:
        memory = f"{micro['ram_bytes'] / 1024:,.0f} + {micro['flash_bytes'] / 1024:,.0f}"
    elif compiled := build["compilation"]:
        sizes = compiled["memory"]
        memory = f"{sizes['arena_bytes'] / 1024:,.0f} + {sizes['model_bytes'] / 1024:,.0f}"
    forecast = build["forecast"]
    return [verdict, forecast["graphs"], f"{forecast['total_ms']:.1f}", memory]


def table(rows: dict[str, Row]) -> list[str]:
    lines = [HEADINGS, ["---"] * len(HEADINGS)]
    for name, row in sorted(rows.items(), key=lambda item: accuracy_cells(item[1])[0] or "z"):
        title = f"[{name}](../benchmarks/zoo/recipes/{name}.toml)" + "†" * SOURCES[row["model"]].new
        cost = f"{row['cpu_seconds']:.0f}"
        lines.append([title, row["target"], *accuracy_cells(row), *build_cells(row), cost])
    return ["| " + " | ".join(map(str, cells)) + " |" for cells in lines]


def is_contradicted(row: Row) -> bool:
    verdicts = {row["build"]["verdict"], row["heldout_verdict"]}
    return "good" in verdicts and bool(verdicts & {"degraded", "broken"})


def totals(rows: dict[str, Row]) -> list[str]:
    scored = {name: row for name, row in rows.items() if row.get("ours")}
    results = [row["ours"] for row in scored.values()]
    new = sum(SOURCES[row["model"]].new for row in rows.values())
    lines = [
        f"{len(rows)} of {len(RECIPES)} recipes are measured, {new} of them marked †. "
        f"{len(scored)} have a score, in {len({task['name'] for task in results})} tasks."
    ]
    if others := [name for name in RECIPES if name not in rows]:
        lines.append(f"**Not measured:** {', '.join(others)}.")
    for metric, goal in GOALS.items():
        alike = [task for task in results if task["labelled"] and task["metric"].startswith(metric)]
        drop = f"{median(task['drop'] for task in alike):.2f}" if alike else "not measured"
        lines.append(
            f"The median drop in {metric} is {drop}: {len(alike)} models have labels. "
            f"The goal is at most {goal}."
        )
    false = ", ".join(name for name, row in scored.items() if is_contradicted(row))
    ahead = ", ".join(name for name, row in scored.items() if row.get("peer_is_ahead"))
    compared = sum("peer" in row for row in scored.values())
    return [
        *lines,
        f"Of those with a score, the held-out samples contradict the verdict of {false or 'none'}.",
        f"Of {compared} compared, TensorFlow is ahead beyond noise on {ahead or 'none'}.",
        f"Measured at commit {', '.join(sorted({row['commit'] for row in rows.values()}))}.",
    ]


def write_page(rows: dict[str, Row]) -> None:
    before, rest = PAGE.read_text("utf-8").split(START)
    lines = [START, "", *(f"- {line}" for line in totals(rows)), "", *table(rows), "", END]
    PAGE.write_text(before + "\n".join(lines) + rest.split(END)[1], "utf-8")
