"""One row of the zoo: a build, its score on held-out samples, and TensorFlow's score."""

import json
import math
import os
import shutil
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

import neutronkit
from neutronkit.api.preparation import prepare
from neutronkit.api.step_options import EvaluateOptions
from neutronkit.datasets import split_dataset
from neutronkit.tflite import read_model

sys.path.append(str(Path(__file__).parents[1]))
from quantize_fidelity import tensorflows

Row = dict[str, Any]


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
    peer = folder / "tensorflow.tflite"
    try:
        peer.write_bytes(tensorflows(tf219, original.read_bytes(), calibration))
        theirs = judged(original, peer).task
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
    return scores | {"peer": asdict(theirs), "peer_is_ahead": bool(is_ahead)}
