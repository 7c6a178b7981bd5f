"""What the tool that exported a model wrote into it: the task, and the names of the classes."""

import ast
import io
import json
import zipfile
import zlib
from dataclasses import dataclass
from typing import Any

from neutronkit.graph import Model

ONNX_METADATA = "onnx_metadata"
_MOST_BYTES = 4 << 20
_MOST_CLASSES = 100_000


@dataclass(frozen=True)
class Stated:
    task: str
    names: tuple[str, ...]
    is_ultralytics: bool


def stated_by_exporter(model: Model) -> Stated:
    """From ONNX's properties, or the files that Ultralytics and TFLite's own tools attach."""
    properties = _mapping(model.metadata.get(ONNX_METADATA, b"").decode(errors="replace"))
    lists = []
    for text in _attached_texts(model.attachment):
        if text.lstrip().startswith("{"):
            properties |= _mapping(text)
        else:
            lists.append(tuple(line.strip() for line in text.strip().splitlines()))
    names = _names(properties.get("names") or properties.get("id2label"))
    names = names or next(iter(lists), ())
    is_ultralytics = "ultralytics" in str(properties.get("author", "")).lower()
    task = str(properties.get("task", ""))
    return Stated(task, tuple("" if name == "???" else name for name in names), is_ultralytics)


def _attached_texts(attachment: bytes) -> list[str]:
    try:
        with zipfile.ZipFile(io.BytesIO(attachment)) as archive:
            return [
                archive.read(entry).decode("utf-8-sig", "replace")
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


def _names(value: Any) -> tuple[str, ...]:
    value = _literal(value) if isinstance(value, str) else value
    if isinstance(value, dict):
        by_index = {str(key): name for key, name in value.items()}
        last = max((int(key) for key in by_index if key.isdecimal() and len(key) < 9), default=-1)
        value = [by_index.get(str(index), "") for index in range(min(last + 1, _MOST_CLASSES))]
    return tuple(map(str, value)) if isinstance(value, list | tuple) else ()
