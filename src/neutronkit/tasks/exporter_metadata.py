"""What the tool that exported a model wrote into it: the task, and the names of the classes."""

import ast
import io
import json
import zipfile
import zlib
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from neutronkit.datasets.class_names import names_from, names_in_text
from neutronkit.datasets.text_files import decode_text
from neutronkit.errors import NeutronKitError
from neutronkit.graph import Model

ONNX_METADATA = "onnx_metadata"
_MOST_BYTES = 4 << 20


@dataclass(frozen=True)
class Stated:
    task: str = ""
    names: tuple[str, ...] = ()
    is_ultralytics: bool = False
    head: str = ""
    description: str = ""


def stated_by_exporter(model: Model) -> Stated:
    """From ONNX's properties, or the files that Ultralytics and TFLite's own tools attach."""
    properties = _mapping(model.metadata.get(ONNX_METADATA, b"").decode(errors="replace"))
    names: tuple[str, ...] = ()
    with suppress(NeutronKitError):  # names that make no sense are no reason to refuse a model
        for text in _attached_texts(model.attachment):
            if text.lstrip().startswith("{"):
                properties |= _mapping(text)
            elif not names:
                names = names_in_text(text, "the model")
        if listed := properties.get("names") or properties.get("id2label"):
            names = names_from(_literal(listed) if isinstance(listed, str) else listed, "the model")
    is_ultralytics = "ultralytics" in str(properties.get("author", "")).lower()
    words = {key: str(properties.get(key, "")) for key in ("task", "head", "description")}
    return Stated(names=names, is_ultralytics=is_ultralytics, **words)


def _attached_texts(attachment: bytes) -> list[str]:
    try:
        with zipfile.ZipFile(io.BytesIO(attachment)) as archive:
            return [
                decode_text(archive.read(entry), entry.filename)
                for entry in archive.infolist()[:16]
                if entry.filename.endswith((".txt", ".json"))
                and "vocab" not in entry.filename
                and entry.file_size <= _MOST_BYTES
            ]
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError):
        return []


def _literal(text: str) -> Any:
    """Exporters write JSON, or what Python prints."""
    for parse in (json.loads, ast.literal_eval):
        try:
            return parse(text.strip()) if len(text) <= _MOST_BYTES else None
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return None


def _mapping(text: str) -> dict[str, Any]:
    value = _literal(text)
    return value if isinstance(value, dict) else {}
