"""What of a source model's text may go into the files that we write.

Exporters note training paths, user names and whole command lines, and a model file gets shipped.
"""

import ast
import json
import re
import zlib
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

_DESCRIBES_THE_TASK = {"task", "head", "names", "labels", "id2label", "kpt_names", "character"}
_DESCRIBES_THE_TASK |= {"characters", "resize", "color", "interpolation", "crop_mode", "pooling"}
_DESCRIBES_THE_TASK |= {"character_dict", "label_names", "label_list"}
_LICENCE = re.compile("licen[cs]e|copyright", re.IGNORECASE)
_FAMILY = re.compile(r"Ultralytics (YOLO(v?\d+)?|RT-?DETR)", re.IGNORECASE)
_LONGEST_LITERAL = 1 << 16

# PyTorch names its nodes like "/stem/conv/Conv", so a slash alone does not make a path.
_ROOTS = "home|Users|root|tmp|mnt|media|data|content|kaggle|workspace|scratch|opt|srv|usr|var"
_PATH = re.compile(
    rf"(?:(?<![\w.-])(?:[A-Za-z]:[\\/]|\\\\\w|~/|\w+://|/(?:{_ROOTS})/)|/(?:home|Users)/)[^;\n]*"
    r"|(?<![^\s;])[^\s;/\\]*[/\\][^\s;]*\.(?:py|ipynb|pth?|ckpt|onnx|h5|keras|pb|tflite|ya?ml)\b"
)


@lru_cache(maxsize=1 << 12)  # a tensor and its operator share a name, and the search is slow
def without_path(name: str) -> str:
    """A name with each path in it cut to its last part. A checksum keeps names distinct."""

    def shortened(path: re.Match[str]) -> str:
        last = path[0].replace("\\", "/").rpartition("/")[2]
        return f"{last}_{zlib.crc32(path[0].encode(errors='replace')):08x}"

    return _PATH.sub(shortened, name)


def is_licence(key: str) -> bool:
    return bool(_LICENCE.search(key))


def public_properties(properties: Mapping[str, Any]) -> dict[str, Any]:
    """The licence, what tells how to use the model, and plain numbers."""
    kept = {
        key: value
        for key, value in properties.items()
        if is_licence(key)
        or (str(key).isidentifier() and _is_numbers(value))
        or (key in _DESCRIBES_THE_TASK and (key.startswith("char") or not _PATH.search(str(value))))
    }
    if "ultralytics" in str(properties.get("author", "")).lower():
        kept["author"] = "Ultralytics"  # its models have preprocessing of their own
    if family := _FAMILY.match(str(properties.get("description", ""))):
        kept["description"] = family[0]  # the rest names the training data
    return kept


def literal(text: str) -> Any:
    """Exporters write JSON, or what Python prints. None if it is neither."""
    for parse in (json.loads, ast.literal_eval):
        try:
            return parse(text.strip())
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return None


def _is_numbers(value: Any) -> bool:
    if isinstance(value, str) and len(value) <= _LONGEST_LITERAL:
        value = literal(value)
    items = value if isinstance(value, list | tuple) else [value]
    return all(isinstance(item, int | float) for item in items)
