"""The CPU time and peak memory of every command and Python function, as ratios to a floor.

    python benchmarks/costs/measure_all.py ZOO CORPUS EXPORTS [--only CASE ...] [--jobs JOB ...]

ZOO is the folder of benchmarks/zoo/run.py, and EXPORTS that of export_models.py. Rows are kept in
--results, so a run that was stopped goes on where it was. A case without its model is skipped.

The floor is a process that loads the float model in LiteRT and runs it once, plus the float passes
that the job needs: none without samples, two for `evaluate`, and else one. A pass reads every
sample and runs it in XNNPACK on one thread. Memory is a ratio to that process's peak.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from pathlib import Path

HERE = Path(__file__).absolute().parent
sys.path += [str(HERE.parent), str(HERE.parent / "zoo")]

import tables  # noqa: E402
from cases import CASES, write_samples  # noqa: E402
from children import Cost, cost_of  # noqa: E402
from jobs import NOT_TIMED, Job, build_job, jobs_on_samples, jobs_on_the_model  # noqa: E402

PARTS = (*CASES, "peers")
PRODUCTS = ("float.tflite", "int8.tflite", "compiled.tflite", "profile.csv")


class Workplace:
    """The folder of one case at one size: its samples, its build, its cache and its rows."""

    def __init__(self, name: str, model: Path, size: int, args: argparse.Namespace) -> None:
        self.name, self.case, self.model, self.args = name, CASES[name], model, args
        self.is_smallest = size == min(self.case.sizes)
        self.folder = args.results / f"{name}-{size}"
        if args.again and not args.jobs:
            shutil.rmtree(self.folder, ignore_errors=True)
        (self.folder / "rows").mkdir(parents=True, exist_ok=True)
        with ProcessPoolExecutor(1) as apart:
            work = apart.submit(write_samples, args.zoo, self.case.data, size, self.folder)
            self.data = work.result().name

    def run(self, script: str, *words: str) -> Cost:
        environment = os.environ | {"NEUTRONKIT_CACHE": str(self.folder / "cache")}
        return cost_of([sys.executable, HERE / script, *words], cwd=self.folder, env=environment)

    def read(self, name: str) -> dict:
        return json.loads((self.folder / name).read_text("utf-8"))

    def row_file(self, job: Job) -> Path:
        return self.folder / "rows" / f"{job.name}.json"

    def is_due(self, job: Job) -> bool:
        is_asked = not self.args.jobs or job.name in self.args.jobs
        return is_asked and (self.args.again or not self.row_file(job).exists())

    def watch(self, job: Job) -> tuple[Cost, dict]:
        (figures := self.folder / "watched.json").unlink(missing_ok=True)
        # With --quiet, the progress events go to watched.py.
        cost = self.run("watched.py", *job.words, *["--quiet"] * (job.name != "Predictor"))
        return cost, self.read(figures.name) if figures.exists() else {}

    def record(self, job: Job, cost: Cost, watched: dict) -> None:
        # Measured anew beside each job, as a machine's speed wanders.
        bare, one = self.run("floor.py"), self.read("pass.json")
        floor = bare.cpu_seconds + job.passes * one["seconds"]
        samples = one["samples"] if job.passes else 0
        figures = cost.cpu_seconds, floor, cost.peak_mb, bare.peak_mb
        row = tables.Row(job.name, self.name, samples, *figures, **watched)
        self.row_file(job).write_text(json.dumps(asdict(row)))
        print(f"{row.job}, {row.input}: {row.seconds:.1f} s, {row.ratio:.1f}", file=sys.stderr)

    def build(self, job: Job) -> None:
        for name in ("built", "rebuilt", "cache"):
            shutil.rmtree(self.folder / name, ignore_errors=True)
        measured = self.watch(job)
        for product in PRODUCTS:
            shutil.copy(self.folder / f"built/{self.model.stem}_{product}", self.folder / product)
        self.run("floor.py", self.data)
        if self.model.suffix == ".onnx":
            self.run("floor.py", self.data, "npy")
        self.record(job, *measured)

    def measure(self) -> None:
        build = build_job(self.case, self.model, self.data)
        if self.is_due(build) or not self.row_file(build).exists():
            self.build(build)
        inputs = self.read("built/build.json")["inputs"]
        arrays = [f"{port['name']};arrays{at}" for at, port in enumerate(inputs)]
        jobs = [*jobs_on_samples(self.case, self.model, self.data, arrays)]
        if self.is_smallest:
            jobs += jobs_on_the_model(self.case, self.model)
        for job in filter(self.is_due, jobs):
            try:
                self.record(job, *self.watch(job))
            except SystemExit as failure:
                print(f"{job.name}, {self.name}: {failure}", file=sys.stderr)
                self.row_file(job).with_suffix(".failed").write_text(str(failure))
            else:
                self.row_file(job).with_suffix(".failed").unlink(missing_ok=True)


def report(results: Path) -> None:
    rows = [tables.Row(**json.loads(x.read_text())) for x in results.glob("*/rows/*.json")]
    failed = [f"`{x.stem}` on {x.parents[1].name}" for x in results.glob("*/rows/*.failed")]
    print(f"## By job\n\n{tables.by_job(rows)}\n\nNot timed: {NOT_TIMED}.")
    print(f"Failed: {', '.join(failed) or 'none'}.")
    if (peers := results / "peers.md").exists():
        print(f"\n## Beside the peers\n\n{peers.read_text()}", end="")
    print(f"\n## Long waits\n\n{tables.long_waits(rows)}")
    print(f"\n## Each run\n\n{tables.each_run(rows)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("zoo", "corpus", "exports"):
        parser.add_argument(name, type=os.path.abspath)
    parser.add_argument("--results", type=os.path.abspath, default="costs", metavar="FOLDER")
    parser.add_argument("--only", nargs="*", choices=PARTS, default=PARTS, metavar="CASE")
    parser.add_argument("--jobs", nargs="+", metavar="JOB", help="as the tables name them")
    parser.add_argument("--vela", metavar="PATH", help="the `vela` command, for the case `peers`")
    parser.add_argument("--again", action="store_true", help="also redo rows that have a result")
    args = parser.parse_args()
    args.zoo, args.results = Path(args.zoo), Path(args.results)
    args.results.mkdir(parents=True, exist_ok=True)
    for name in filter(CASES.__contains__, args.only):
        home, _, file = CASES[name].model.partition("/")
        model = Path(args.exports, file) if file else args.zoo / "downloads" / home
        if not model.exists():
            print(f"{name} is skipped, as {model} is missing.", file=sys.stderr)
            continue
        for size in CASES[name].sizes:
            Workplace(name, model, size, args).measure()
    if "peers" in args.only and (args.again or not (args.results / "peers.md").exists()):
        command = [sys.executable, HERE / "peers.py", args.corpus, *filter(None, [args.vela])]
        (args.results / "peers.md").write_text(subprocess.check_output(command, text=True))
    report(args.results)


if __name__ == "__main__":
    main()
