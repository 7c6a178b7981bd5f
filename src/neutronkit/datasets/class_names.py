"""The names of a model's classes, and finding a class by its name."""

import math
import os
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from neutronkit.datasets.known_classes import UNUSED
from neutronkit.datasets.text_files import read_json, read_text, read_yaml
from neutronkit.errors import NeutronKitError
from neutronkit.files import PathLike
from neutronkit.graph import Tensor
from neutronkit.limits import MAX_CLASSES

Labels = PathLike | Sequence[str]
"""Class names in the model's order, or a file with one on each line."""

_NUMBERED_LINE = re.compile(r"([0-9]{1,9})(?:\s*[:,;]\s*|\.?\s+)(\S.*)")
_VOC_TO_COCO = {
    "aeroplane": "airplane",
    "motorbike": "motorcycle",
    "sofa": "couch",
    "tvmonitor": "tv",
}


def read_class_names(labels: Labels) -> tuple[str, ...]:
    if not isinstance(labels, str | os.PathLike):
        return names_from(labels if isinstance(labels, Mapping) else list(labels), "the labels")
    path = Path(labels)
    if path.suffix.lower() in (".json", ".yaml", ".yml"):
        found = read_json(path) if path.suffix.lower() == ".json" else read_yaml(path)
        if isinstance(found, dict):
            found = found.get("names", found.get("id2label", found))
        return names_from(found, str(path))
    return names_in_text(read_text(path), str(path))


def names_in_text(text: str, where: str) -> tuple[str, ...]:
    """One on each line."""
    lines = [
        line for line in map(str.strip, text.split("\n")) if line and not line.startswith("# ")
    ]
    return names_from(_by_index(lines) or [_unquoted(line) for line in lines], where)


def _by_index(lines: list[str]) -> dict[int, str] | None:
    """Lines such as `0 cat` and `1: dog`, if all are so and the first is 0."""
    matches = [match for line in lines if (match := _NUMBERED_LINE.fullmatch(line))]
    names = {int(match[1]): _unquoted(match[2]) for match in matches}
    return names if len(names) == len(lines) and 0 in names else None


def _unquoted(name: str) -> str:
    name = name.rstrip(",; \t") or name
    return name[1:-1].strip() if len(name) > 2 and name[0] == name[-1] in "\"'" else name


def names_from(found: object, where: str) -> tuple[str, ...]:
    """Names from a list, or from a mapping of indices to names."""
    if isinstance(found, Mapping) and all(re.fullmatch("[0-9]{1,9}", str(key)) for key in found):
        by_index = {int(key): name for key, name in found.items()}
        count = min(max(by_index, default=-1), MAX_CLASSES) + 1
        found = [by_index.get(index, UNUSED) for index in range(count)]
    if not isinstance(found, list) or not found or any(isinstance(n, list | dict) for n in found):
        raise NeutronKitError(f"{where}: no class names found. List them in the model's order.")
    if len(found) > MAX_CLASSES:
        raise NeutronKitError(f"{where}: it has more classes than the limit of {MAX_CLASSES:,}.")
    return tuple(unicodedata.normalize("NFC", str(name).strip()) for name in found)


def class_count_of(outputs: Sequence[Tensor]) -> int | None:
    """The number of classes, if the model's only output is one score for each."""
    if len(outputs) != 1:
        return None
    shape = outputs[0].shape
    return math.prod(shape) if sum(size > 1 for size in shape) == 1 else None


class ClassIndex:
    """Finds a class by its name, whatever the letter case and the separators."""

    def __init__(self, names: Sequence[str]) -> None:
        self._exact = {name: index for index, name in reversed(list(enumerate(names)))}
        self._loose: dict[str, int] = {}
        for spellings in (lambda name: [name], _synonyms):
            for index, name in enumerate(names):
                for spelling in spellings(name):
                    self._loose.setdefault(_key(spelling), index)

    def find(self, name: str) -> int | None:
        return self._exact.get(name, self._loose.get(_key(name)))


def _synonyms(name: str) -> Iterable[str]:
    """ImageNet's lines read `n01440764 tench, Tinca tinca`, and numbered ones `1 cat`."""
    numbered = _NUMBERED_LINE.fullmatch(name)
    return re.sub(r"^(n[0-9]{8})\s", r"\1,", numbered[2] if numbered else name).split(",")


def _key(name: str) -> str:
    key = re.sub(r"[\s_-]", "", unicodedata.normalize("NFKC", name).casefold()).rstrip(".")
    return _VOC_TO_COCO.get(key, key)
