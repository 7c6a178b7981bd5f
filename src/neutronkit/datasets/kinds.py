"""Telling what kind of data set the user has given, and calling its reader."""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from neutronkit.datasets.file_types import IMAGES, files_in, suffix
from neutronkit.datasets.formats import (
    coco,
    file_lists,
    folders,
    iterables,
    labelling_tools,
    pairs,
    sentences,
    ultralytics,
    voc,
)
from neutronkit.datasets.listing import Entry, Listing
from neutronkit.errors import NeutronKitError
from neutronkit.wording import some

_Reader = Callable[[Path, Listing], list[Entry]]


def read_entries(data: object, listing: Listing) -> list[Entry]:
    if isinstance(data, str | os.PathLike):
        return _read_path(Path(data), listing)
    if isinstance(data, Mapping) or hasattr(data, "__array__"):
        return iterables.read_arrays(data, listing)
    is_indexable = hasattr(data, "__getitem__") and hasattr(data, "__len__")
    if (isinstance(data, Iterable) or is_indexable or callable(data)) and type(data) is not bytes:
        return iterables.read_iterable(data, listing)
    raise NeutronKitError(
        f"a data set must be a path, an array or an iterable, not {type(data).__name__}."
    )


def _read_path(path: Path, listing: Listing) -> list[Entry]:
    if not path.exists():
        raise NeutronKitError(f"{path}: no such file or folder. Check the data set's path.")
    if sentences.takes_tokens(listing.inputs) and sentences.text_files(path):
        return sentences.read_sentences(path, listing)
    read = _folder_reader(path, listing) if path.is_dir() else _file_reader(path)
    entries = read(path, listing)
    if any(len(entry.items) != len(listing.inputs) for entry in entries):
        raise NeutronKitError(
            f"{path}: it has only photos, and the model has {len(listing.inputs)} inputs: "
            f"{some([tensor.name for tensor in listing.inputs])}. Make the others constant with "
            "--set-input-value, or give a subfolder for each input."
        )
    return entries


def _file_reader(path: Path) -> _Reader:
    if suffix(path) in (".yaml", ".yml"):
        return ultralytics.read_ultralytics
    if labelling_tools.is_export(path):
        return labelling_tools.read_export
    if suffix(path) == ".json":
        return coco.read_coco
    if voc.is_image_set(path):
        return voc.read_voc
    return file_lists.read_file_list if file_lists.is_file_list(path) else folders.read_file


def _folder_reader(folder: Path, listing: Listing) -> _Reader:
    # Labels come first, since many a detector's input is called "images", as is their folder.
    if len(listing.inputs) == 1:
        with suppress(PermissionError):  # the folder's own reader names what it cannot read
            if reader := _labelled_reader(folder, listing):
                return reader
    names = [tensor.name for tensor in listing.inputs]
    has_each = all(folders.input_folders(folder, names))
    return folders.read_input_folders if has_each else folders.read_folder


def _labelled_reader(folder: Path, listing: Listing) -> _Reader | None:
    """By the labels that lie beside the photos, in the folder or in its train and val."""
    if ultralytics.description_in(folder):
        return ultralytics.read_ultralytics
    if coco.descriptions_in(folder):
        return coco.read_coco
    if export := labelling_tools.export_in(folder):
        return lambda *_: labelling_tools.read_export(export, listing)
    places = [(p, files_in(p, IMAGES)) for p in folders.part_folders(folder)]
    if any(voc.is_in(*place) for place in places):
        return voc.read_voc
    if entries := pairs.paired_entries(folder, listing):
        return lambda *_: entries
    if any(ultralytics.is_in(*place) for place in places):
        return ultralytics.read_ultralytics
    if listed := file_lists.list_in(folder):
        listing.notes.append(f"the samples and their labels are those in {listed.name}.")
        return lambda *_: file_lists.read_file_list(listed, listing)
    return None
