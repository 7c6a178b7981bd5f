"""Letting `hf:OWNER/NAME`, or a folder in the hub's layout, stand for a model."""

import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import onnx

from neutronkit.converter.hub.files import download, exporter_of, find_weights, library
from neutronkit.converter.hub.networks import timm_network, tokenizer_in, transformers_network
from neutronkit.converter.problems import naming
from neutronkit.converter.pytorch.export import Described, ExportedModel, export_object, quietly
from neutronkit.files import PathLike, note_input, read_source
from neutronkit.model_kind import HUB_PREFIX

_TOKENS, _DEFAULT_TOKENS = "sequence_length", 128


def hub_weights(model: PathLike) -> Path:
    """The file on this machine, which is downloaded if need be."""
    with naming(name := os.fspath(model)):
        if name.startswith(HUB_PREFIX):
            return download(name.removeprefix(HUB_PREFIX))
        return find_weights(Path(name))


def hub_model(
    model: PathLike, dimensions: Mapping[str, int], input_shapes: Mapping[str, Sequence[int]]
) -> Described:
    """As ONNX in memory. Its `path` lies among the settings that came with it."""
    name, weights = os.fspath(model), hub_weights(model)
    is_remote = name.startswith(HUB_PREFIX)
    with naming(name):
        folder = weights.parents[1] if weights.match("onnx/model.onnx") else weights.parent
        sizes = {_TOKENS: dimensions.get(_TOKENS, _DEFAULT_TOKENS)}
        if weights.suffix == ".onnx":
            file = Described(name, read_source(weights).data, weights)
        else:
            file = _exported(name, weights, next(iter(input_shapes.values()), None), sizes[_TOKENS])
        with quietly("read the tokenizer"):
            tokenizer = tokenizer_in(folder)
    notes = [f"it is the hub's revision {folder.name[:12]}."] * is_remote
    if tokenizer and not (input_shapes or _TOKENS in dimensions):
        notes.append(f"a text is cut or padded to {_DEFAULT_TOKENS} tokens. See -s {_TOKENS}:N.")
    return replace(file, notes=tuple(notes), dimensions=sizes, tokenizer=tokenizer)


def _exported(name: str, weights: Path, shape: Sequence[int] | None, tokens: int) -> ExportedModel:
    folder = weights.parent
    library(exporter := exporter_of(folder))
    with quietly("load it"):
        if exporter == "timm":
            network = timm_network(folder, shape)
        else:
            network = transformers_network(folder, shape, tokens)
    exported = export_object(network.module, network.example)
    stated = {"task": network.task} | (
        {"names": json.dumps(network.names)} if network.names else {}
    )
    # Protobuf merges messages that follow one another, which spares a copy of the weights.
    properties = onnx.ModelProto()
    onnx.helper.set_model_props(properties, stated)
    digest = hashlib.sha256()
    for path in sorted(folder.glob("model*.safetensors")):
        note_input(path)
        digest.update(path.read_bytes())
    data = exported.data + properties.SerializeToString()
    return replace(exported, name=name, data=data, path=weights, source_sha256=digest.hexdigest())
