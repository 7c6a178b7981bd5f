"""One row of the zoo: a build, its score on held-out samples, and TensorFlow's score."""

import hashlib
import json
import math
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import asdict
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from sources import checksum

import neutronkit
from neutronkit.api.preparation import prepare
from neutronkit.api.step_options import EvaluateOptions
from neutronkit.datasets import split_dataset
from neutronkit.tflite import read_model

sys.path.append(str(Path(__file__).parents[1]))
from quantize_fidelity import TENSORFLOW, tensorflows

Row = dict[str, Any]
SCORING_PACKAGES = ("api", "datasets", "evaluation", "frontends", "tasks", "tflite")


def remembered(folder: Path, inputs: list[object], compute: Callable[[], bytes]) -> bytes:
    """What `compute` gave for these inputs, now or in an earlier run."""
    digest = hashlib.sha256()
    for part in inputs:
        digest.update(part if isinstance(part, bytes) else repr(part).encode())
    file = folder / digest.hexdigest()
    if not file.exists():
        file.with_suffix(".part").write_bytes(compute())
        file.with_suffix(".part").rename(file)
    return file.read_bytes()


@cache
def tensorflow_version(python: str) -> bytes:
    script = "import tensorflow; print(tensorflow.__version__)"
    return subprocess.run([python, "-c", script], capture_output=True, check=True).stdout


def scoring_code() -> list[str]:
    """A score is kept only while the code that gave it is unchanged."""
    root = Path(neutronkit.__file__).parent
    files = (file for name in SCORING_PACKAGES for file in sorted(root.glob(f"{name}/**/*.py")))
    return [*map(checksum, files), *map(version, ("ai-edge-litert", "numpy", "pillow"))]


def build(recipe: Path, folder: Path) -> Row:
    """Run the command as a user would. What it prints goes to a log beside the folder."""
    shutil.rmtree(folder, ignore_errors=True)
    command = [sys.executable, "-m", "neutronkit", "build", recipe, "--no-cache", "-o", folder]
    before = sum(os.times()[2:4])
    with folder.with_name(f"{folder.name}.log").open("w") as log:
        status = subprocess.run(command, stdout=log, stderr=log, check=False).returncode
    row: Row = {"status": status, "cpu_seconds": sum(os.times()[2:4]) - before}
    for record in folder.glob("build*.json"):
        row["build"] = json.loads(record.read_text("utf-8"))
    return row


def score(row: Row, recipe: Row, data: Path, folder: Path, tf219: str) -> Row:
    """Both INT8 models come from the float file that the build wrote, with its head cut off."""
    (original,), (ours,) = folder.glob("*_float.tflite"), folder.glob("*_int8.tflite")
    options = {"task": (row["build"]["task"] or {}).get("name", recipe.get("task"))}
    if "labels" in recipe:
        options["labels"] = folder.parent / recipe["labels"]

    def judged(first: Path, second: Path) -> neutronkit.EvaluateResult:
        heldout = data.with_stem("heldout")
        return neutronkit.evaluate(first, second, heldout, layers=False, **options)

    result = judged(original, ours)
    scores: Row = {"ours": result.task and asdict(result.task), "heldout_verdict": result.verdict}
    model = read_model(original)
    if result.task is None or len(model.main.inputs) > 1:
        return scores
    job = prepare(model, data, EvaluateOptions(reference=original, model=ours, **options))
    samples = split_dataset(job.samples, row["build"]["options"]["calibration_samples"]).calibration
    assert len(samples) == row["build"]["samples"]["calibration"]
    calibration = np.concatenate([sample.arrays[0] for sample in samples])
    peer, kept = folder / "tensorflow.tflite", folder.parents[1] / "tensorflow"
    inputs = [checksum(original), calibration.tobytes(), TENSORFLOW, tensorflow_version(tf219)]

    def peer_score() -> bytes:
        return json.dumps(asdict(judged(original, peer).task)).encode()

    try:
        convert = partial(tensorflows, tf219, original.read_bytes(), calibration)
        peer.write_bytes(remembered(kept, inputs, convert))
        inputs += [checksum(data.parent), options, scoring_code()]
        theirs = SimpleNamespace(**json.loads(remembered(kept, inputs, peer_score)))
    except (subprocess.CalledProcessError, neutronkit.NeutronKitError) as error:
        return scores | {"peer_failure": str(getattr(error, "stderr", error))[-300:]}
    lead = result.task.drop - theirs.drop
    if lead <= 0:
        is_ahead = False
    elif theirs.labelled:
        is_ahead = judged(peer, ours).task.drop_interval[0] > 0
    else:
        ends = (
            result.task.drop - result.task.drop_interval[0],
            theirs.drop_interval[1] - theirs.drop,
        )
        is_ahead = lead > math.hypot(*ends)
    return scores | {"peer": vars(theirs), "peer_is_ahead": bool(is_ahead)}
