"""Build the zoo's recipes, score each on samples that it never saw, and write docs/zoo.md's table.

    python benchmarks/zoo/run.py FOLDER --tf219 PYTHON [--only NAME ...] [--again]

FOLDER/downloads holds the files of sources.toml. A recipe that lacks one is skipped, with the
address. Each row is kept in FOLDER/results, so a run that was stopped goes on where it was.
TensorFlow's models and scores are kept in FOLDER/tensorflow, by a hash of all that they depend on.
"""

import argparse
import json
import shutil
import subprocess
import tomllib
from pathlib import Path

from measure import build, score
from page import write_page
from samples import MAKERS
from sources import HERE, RECIPES, problem_with


def commit() -> str:
    command = ["git", "-C", HERE, "rev-parse", "--short", "HEAD"]
    return subprocess.check_output(command, text=True).strip()


def measure(name: str, folder: Path, tf219: str) -> None:
    file = Path(shutil.copy(RECIPES[name], folder / "recipes"))
    recipe = tomllib.loads(file.read_text("utf-8"))
    model, data = ((file.parent / recipe[key]).resolve() for key in ("model", "dataset"))
    make, needs = MAKERS[data.parent.name]
    downloads = [folder / "downloads" / need for need in needs]
    if problems := [*filter(None, map(problem_with, [model, *downloads]))]:
        print(f"{name} is skipped:", *problems, sep="\n  ")
        return
    if not data.parent.exists():
        unfinished = data.parent.with_suffix(".part")
        make(unfinished, *downloads)
        unfinished.rename(data.parent)
    output = folder / "builds" / name
    row = {"commit": commit(), "model": model.name, "target": recipe.get("target", "imx95")}
    row |= build(file, output)
    if row["status"] == 0:
        row |= score(row, recipe, data, output, tf219)
    (folder / "results" / f"{name}.json").write_text(json.dumps(row))
    print(name, row.get("build", {}).get("verdict", "refused"), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tf219", metavar="PYTHON", required=True)
    parser.add_argument("--only", nargs="+", choices=RECIPES, default=list(RECIPES), metavar="NAME")
    parser.add_argument("--again", action="store_true", help="also redo rows that have a result")
    args = parser.parse_args()
    for part in ("recipes", "builds", "results", "tensorflow"):
        (args.folder / part).mkdir(parents=True, exist_ok=True)
    for name in args.only:
        if args.again or not (args.folder / "results" / f"{name}.json").exists():
            measure(name, args.folder, args.tf219)
    files = sorted(args.folder.glob("results/*.json"))
    write_page({file.stem: json.loads(file.read_text()) for file in files})


if __name__ == "__main__":
    main()
