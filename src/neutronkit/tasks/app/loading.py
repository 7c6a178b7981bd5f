"""Loading a model with its task: from an app's folder, or from a .tflite file of a build."""

from __future__ import annotations

import json
from dataclasses import replace
from pathlib import Path

from neutronkit.tasks.app.errors import Unusable
from neutronkit.tasks.app.inference import (
    DECODER,
    HEAD,
    MODEL,
    VENDOR_MODEL,
    open_network,
    open_on_cpu,
)
from neutronkit.tasks.app.model_file import read_metadata
from neutronkit.tasks.portable.custom import Custom
from neutronkit.tasks.portable.description import Description
from neutronkit.tasks.portable.detector import Thresholds
from neutronkit.tasks.portable.pipeline import Pipeline


def load(
    path: Path, delegate: str | None, thresholds: Thresholds, then: Pipeline | None = None
) -> tuple[Pipeline, str]:
    """The pipeline, and a line that says where its model runs."""
    model, compiled = path / MODEL, path / VENDOR_MODEL
    if not path.is_dir():  # a build has NAME_int8.tflite and NAME_vendor.tflite
        model, compiled = path, path.with_name(f"{path.stem.removesuffix('_int8')}_vendor.tflite")
    if not model.is_file():
        raise Unusable(f"{path}: this is neither an app's folder nor a model's file.")
    try:
        metadata = read_metadata(model.read_bytes())
        stated, tail = metadata.get("neutronkit_task"), metadata.get("neutronkit_head", b"")
        if path.is_dir():  # the user may edit these
            stated = (path / "task.json").read_bytes()
            tail = (path / HEAD).read_bytes() if (path / HEAD).exists() else tail
        if stated is None:
            raise ValueError("it states none. Name the INT8 model of a build, or its app's folder")
        task = Description.from_json(stated)
    except ValueError as error:
        raise Unusable(f"{path}: cannot read the model's task: {error}.") from error

    if isinstance(task.decoder, Custom):
        if not (path / DECODER).exists():
            raise Unusable(f"{path}: the model needs its own {DECODER}, in its app's folder.")
        task = replace(task, decoder=task.decoder.loaded((path / DECODER).read_bytes()))

    network, runs_on = open_network(model, compiled, delegate)
    inputs, outputs = ([port.name for port in ports] for ports in (network.inputs, network.outputs))
    states = [
        (inputs.index(state["input"]), outputs.index(state["output"]))
        for state in json.loads(metadata.get("neutronkit_states", b"{}")).get("states", ())
        if state["input"] in inputs and state["output"] in outputs
    ]
    head = open_on_cpu(tail, HEAD) if task.has_tail else None
    try:
        return Pipeline(task, network, head, states, thresholds, then), runs_on
    except ValueError as error:
        raise Unusable(f"--then: {error}.") from error
