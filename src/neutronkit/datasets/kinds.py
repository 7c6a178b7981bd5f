"""Telling what kind of data set the user has given."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from neutronkit.datasets import file_types
from neutronkit.datasets.dataset import Dataset
from neutronkit.datasets.file_types import contents, suffix, with_suffix
from neutronkit.datasets.formats import coco, folders, masks, ultralytics, voc
from neutronkit.datasets.text_files import read_text
from neutronkit.errors import NeutronKitError

DatasetKind = Literal[
    "opened",
    "arrays",
    "iterable",
    "file",
    "file_list",
    "folder",
    "input_folders",
    "ultralytics",
    "coco",
    "voc",
    "masks",
]

_TEXT = (*file_types.TABLES, ".txt", ".lst", ".list")
_FILE_NAME = re.compile(rf"\w?({'|'.join(map(re.escape, file_types.SAMPLES))})\b", re.IGNORECASE)


def dataset_kind(data: object, input_names: Sequence[str]) -> DatasetKind:
    if isinstance(data, Dataset):
        return "opened"
    if isinstance(data, str | os.PathLike):
        path = Path(data)
        if not path.exists():
            raise NeutronKitError(f"{path}: no such file or folder. Check the data set's path.")
        return _folder_kind(path, input_names) if path.is_dir() else _file_kind(path)
    if isinstance(data, Mapping) or hasattr(data, "__array__"):
        return "arrays"
    is_indexable = hasattr(data, "__getitem__") and hasattr(data, "__len__")
    if (isinstance(data, Iterable) or is_indexable or callable(data)) and type(data) is not bytes:
        return "iterable"
    raise NeutronKitError(
        f"a data set must be a path, an array or an iterable, not {type(data).__name__}."
    )


def _file_kind(path: Path) -> DatasetKind:
    if suffix(path) in (".yaml", ".yml"):
        return "ultralytics"
    if suffix(path) == ".json":
        return "coco"
    if voc.is_image_set(path):
        return "voc"
    if suffix(path) in _TEXT and _FILE_NAME.search("\n".join(_first_lines(path)[-5:])):
        return "file_list"
    return "file"


def _first_lines(path: Path) -> list[str]:
    return [line for line in read_text(path).split("\n", 50)[:50] if line.strip(" \t,;")]


def _folder_kind(folder: Path, input_names: Sequence[str]) -> DatasetKind:
    # Labels come first, since many a detector's input is called "images", as is their folder.
    if len(input_names) == 1:
        if ultralytics.description_in(folder):
            return "ultralytics"
        if coco.descriptions_in(folder):
            return "coco"
        with suppress(PermissionError):  # the folder's own reader names what it cannot read
            if kind := _labelled_layout(folder):
                return kind
    return "input_folders" if all(folders.input_folders(folder, input_names)) else "folder"


def _labelled_layout(folder: Path) -> DatasetKind | None:
    """The kind of labels that lie beside the photos, in the folder or in its train and val."""
    for place in folders.part_folders(folder):
        photos = with_suffix(contents(place)[0], file_types.IMAGES)
        if voc.is_in(place, photos):
            return "voc"
        if masks.is_in(place, photos):
            return "masks"
        if ultralytics.is_in(place, photos):
            return "ultralytics"
    return None
