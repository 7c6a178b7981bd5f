"""Taking the exporter's free text and paths out of a model that we will write."""

import io
import json
import re
import zipfile

from neutronkit.graph import Model, Signature, states
from neutronkit.graph.privacy import is_licence, literal, public_properties, without_path
from neutronkit.tflite.metadata import ONNX_METADATA, TFLITE_METADATA, without_descriptions
from neutronkit.version import __version__

_PUBLIC_ENTRIES = {"min_runtime_version", "reduced_precision_support", "keep_stablehlo_constant"}
_PUBLIC_ENTRIES |= {"labels", "names"}
_FOR_THE_TASK = re.compile("label|class|name|vocab|token|merges|calibration|dict", re.IGNORECASE)


def remove_private_text(model: Model) -> None:
    """Keep the licence, and what tells how to run the model and read its outputs."""
    model.description = f"neutronkit {__version__}"
    entries = {key: _public_entry(key, value) for key, value in model.metadata.items()}
    model.metadata = {key: value for key, value in entries.items() if value}
    if model.attachment:
        model.attachment = _public_files(model.attachment, model.metadata.get(TFLITE_METADATA, b""))
    _shorten_names(model)


def _public_entry(key: str, value: bytes) -> bytes:
    if key == ONNX_METADATA:
        return _public_json(value)
    if key == TFLITE_METADATA:
        return without_descriptions(value)
    is_public = key.startswith("neutronkit") or key in _PUBLIC_ENTRIES or is_licence(key)
    return value if is_public else b""


def _public_json(data: bytes) -> bytes:
    properties = literal(data.decode("utf-8-sig", "replace"))
    kept = public_properties(properties) if isinstance(properties, dict) else {}
    return json.dumps(kept, default=str).encode() if kept else b""


def _public_files(archive: bytes, metadata: bytes) -> bytes:
    """Label files, vocabularies and licences stay, and an exporter's settings are filtered."""
    kept = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(archive)) as old, zipfile.ZipFile(kept, "w") as new:
        for name in old.namelist():
            data = old.read(name)
            if not (is_licence(name) or _FOR_THE_TASK.search(name)):
                is_listed = name.encode() in metadata and "readme" not in name.lower()
                is_settings = data.lstrip().startswith(b"{")
                data = _public_json(data) if is_settings else data * is_listed
            if data:
                new.writestr(zipfile.ZipInfo(without_path(name)), data)
        is_empty = not new.namelist()
    return b"" if is_empty else kept.getvalue()


def _shorten_names(model: Model) -> None:
    for graph in model.graphs:
        graph.name = without_path(graph.name)
        for tensor in graph.tensors():
            tensor.name = without_path(tensor.name)
        for op in graph.ops:
            op.source = without_path(op.source)

    def renamed(positions: dict[str, int]) -> dict[str, int]:
        return {without_path(name): at for name, at in positions.items()}

    model.signatures = [
        Signature(without_path(s.key), s.graph, renamed(s.inputs), renamed(s.outputs))
        for s in model.signatures
    ]
    states.rename_states(model, without_path)
