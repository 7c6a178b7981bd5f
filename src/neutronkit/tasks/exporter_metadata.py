"""What a model's exporter wrote into it or beside it: its task, classes and preprocessing."""

import io
import zipfile
import zlib
from collections import ChainMap
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from neutronkit.datasets.class_names import names_from, names_in_text
from neutronkit.errors import NeutronKitError
from neutronkit.frontends.plain_text import decode_text
from neutronkit.graph import Model
from neutronkit.graph.privacy import literal
from neutronkit.preprocessing import Preprocessing
from neutronkit.tasks.config_files import (
    Settings,
    config_files,
    is_for_another_model,
    preprocessing_in,
    timm_names,
)
from neutronkit.tflite.metadata import ONNX_METADATA

_MOST_BYTES = 4 << 20
_NAME_KEYS = ("names", "id2label", "label_names", "label_list")
_SYNONYMS = {"obb": "detect", "semantic": "segment"}  # Ultralytics'
# By the end of the name of a class in `transformers`. A classifier is known by its names.
_ARCHITECTURES = {
    "ForDepthEstimation": "depth",
    "ForImageSuperResolution": "restore",
    "ForSemanticSegmentation": "segment",
}


@dataclass(frozen=True)
class Stated:
    task: str = ""
    names: tuple[str, ...] = ()
    is_ultralytics: bool = False
    head: str = ""
    description: str = ""
    preprocessing: Preprocessing | None = None
    source: str = ""
    """The file that states the preprocessing."""
    settings: Settings = field(default_factory=dict, compare=False)
    """All of it, for a task that reads keys of its own."""
    notes: tuple[str, ...] = ()


def stated_by_exporter(model: Model, path: Path | None = None) -> Stated:
    """From ONNX's properties, the files attached to a TFLite model, and those beside `path`."""
    own = _mapping(model.metadata.get(ONNX_METADATA, b"").decode(errors="replace"))
    files, notes = config_files(path) if path else ({}, ())
    sides = {side for tensor in model.main.outputs for side in tensor.shape}
    if is_for_another_model(files.get("config.json", {}), sides):
        files, notes = (
            {},
            ("config.json beside the model does not fit its outputs, and is not used.",),
        )
    sources = {"the model's metadata": own, **files}
    names: tuple[str, ...] = ()
    with suppress(NeutronKitError):  # names that make no sense are no reason to refuse a model
        for text in _attached_texts(model.attachment):
            if text.lstrip().startswith("{"):
                own |= _mapping(text)
            elif not names:
                names = names_in_text(text, "the model")
    settings = dict(ChainMap(*sources.values()))
    with suppress(NeutronKitError):
        if listed := next(filter(None, map(settings.get, _NAME_KEYS)), None):
            names = names_from(literal(listed) if isinstance(listed, str) else listed, "the model")
        names = names or timm_names(settings)
    words = {key: str(settings.get(key, "")) for key in ("task", "head", "description")}
    classes = str(settings.get("architectures"))
    words["task"] = words["task"] or next(
        (t for a, t in _ARCHITECTURES.items() if a in classes), ""
    )
    words["task"] = _SYNONYMS.get(words["task"], words["task"])
    found = ((how, name) for name, each in sources.items() if (how := preprocessing_in(each)))
    preprocessing, source = next(found, (None, ""))
    return Stated(
        names=names,
        is_ultralytics="ultralytics" in str(settings.get("author", "")).lower(),
        preprocessing=preprocessing,
        source=source,
        settings=settings,
        notes=notes,
        **words,
    )


def _attached_texts(attachment: bytes) -> list[str]:
    try:
        with zipfile.ZipFile(io.BytesIO(attachment)) as archive:
            return [
                decode_text(archive.read(entry))
                for entry in archive.infolist()[:16]
                if entry.filename.endswith((".txt", ".json"))
                and "vocab" not in entry.filename
                and entry.file_size <= _MOST_BYTES
            ]
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError):
        return []


def _mapping(text: str) -> dict[str, Any]:
    value = literal(text)
    return value if isinstance(value, dict) else {}
