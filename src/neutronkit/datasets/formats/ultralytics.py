"""Ultralytics' layout: a YAML file, photos, and a text file of boxes or polygons for each."""

import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from neutronkit.datasets.annotations import IGNORED, Signal
from neutronkit.datasets.class_names import names_from, read_class_names
from neutronkit.datasets.dataset import Part
from neutronkit.datasets.file_types import (
    IMAGES,
    files_in,
    subfolder,
    subfolders,
    suffix,
    walk,
    with_suffix,
)
from neutronkit.datasets.formats.file_lists import listed_files
from neutronkit.datasets.formats.folders import part_folders, part_of
from neutronkit.datasets.formats.yolo_labels import LabelReader
from neutronkit.datasets.items import read_map
from neutronkit.datasets.listing import Entry, Listing, Marks, part_named
from neutronkit.datasets.text_files import errors_in, read_text, read_yaml, written_path
from neutronkit.errors import NeutronKitError
from neutronkit.files import note_input
from neutronkit.graph import Array
from neutronkit.limits import MAX_YAML_BYTES

_Parts = dict[Path, Part | None]
_VAL_KEYS = ("val", "validation", "valid", "test")
_CLASS_FILES = (
    *("classes.txt", "labels/classes.txt", "obj.names", "classes.names", "labels.txt"),
    "_darknet.labels",
)


def description_in(folder: Path) -> Path | None:
    """The YAML file in a folder that describes a data set."""
    candidates = files_in(folder, (".yaml", ".yml"))
    for path in sorted(candidates, key=lambda path: path.stem != "data"):
        with suppress(NeutronKitError):
            keys = set(re.findall(r"(?m)^\s*(\w+)\s*:", read_text(path, MAX_YAML_BYTES).lower()))
            if keys & {"train", *_VAL_KEYS} and keys & {"names", "nc"}:
                return path
    return None


def _cvat_folders(folder: Path) -> list[Path]:
    """CVAT's YOLO export has a folder such as obj_train_data for each subset."""
    return [path for path in subfolders(folder) if re.fullmatch("obj_.+_data", path.name)]


def is_in(folder: Path, photos: Sequence[Path]) -> bool:
    """Whether labels/ lies beside images/, or files of boxes beside the photos."""
    if subfolder(folder, "images") and (labels := subfolder(folder, "labels")):
        return bool(with_suffix(walk(labels), (".txt",)))
    if _cvat_folders(folder):
        return True
    beside = [text for photo in photos[:20] if (text := photo.with_suffix(".txt")).is_file()]
    return any(re.match(r"\s*[0-9]+( +[01]?\.?[0-9]+){4}", read_text(text)) for text in beside)


def read_ultralytics(path: Path, listing: Listing) -> list[Entry]:
    settings: dict[str, Any] = {}
    if description := description_in(path) if path.is_dir() else path:
        settings = _settings(description)
        listing.class_names = _class_names(settings, description)
        parts = _described_photos(settings, description, listing)
    else:
        listing.class_names = class_names_beside(path)
        parts = _found_photos(path)
    entries = listing.thinned([Entry([[photo]], part=part) for photo, part in parts.items()])
    with errors_in(description or path):
        labelled = _labelling(settings, listing)
    found = []
    for part in dict.fromkeys(entry.part for entry in entries):
        plain = [entry for entry in entries if entry.part == part]
        given = list(map(labelled, plain))
        if all(new is None for new in given):
            listing.warnings.append(
                f"found no labels for the photos in {plain[0].file.parent}. They belong in a "
                "folder `labels`, `masks` or `depth` beside `images`, in a file for each photo."
            )
        # Among photos with boxes, one without a file shows only background.
        empty = Marks([], is_relative=True) if any(new and new.marks for new in given) else None
        found += [new or replace(old, marks=empty) for new, old in zip(given, plain, strict=True)]
    return found


def _labelling(settings: dict[str, Any], listing: Listing) -> Callable[[Entry], Entry | None]:
    """The function that adds a photo's labels, of each kind that the data set has."""
    shape = _keypoint_shape(settings)
    reader = LabelReader(len(listing.class_names), shape)
    if "kpt_oks_sigmas" in settings:
        listing.keypoint_sigmas = sigmas = np.array(settings["kpt_oks_sigmas"], float).ravel()
        if not shape or len(sigmas) != shape[0] or not (sigmas > 0).all():
            raise ValueError("`kpt_oks_sigmas` must have a positive number for each key point")
    listing.mask_values = _label_mapping(settings.get("label_mapping", {}))
    scale = float(settings.get("depth_scale", 1000))
    farthest = float(settings.get("max_depth", 100))

    def labelled(entry: Entry) -> Entry | None:
        photo = entry.file
        boxes = _counterpart(photo, "labels", (".txt", ".TXT"))
        mask = _counterpart(photo, settings.get("masks_dir", "masks"), (".png", photo.suffix))
        depth = _counterpart(photo, "depth", (".png", ".npy"))
        if depth:
            note_input(depth)
            entry = replace(
                entry, label=Signal(str(depth), partial(_metres, depth, scale, farthest))
            )
        marks = Marks(reader.read(boxes), is_relative=True) if boxes else None
        return replace(entry, marks=marks, mask=mask) if boxes or mask or depth else None

    return labelled


def _metres(path: Path, png_scale: float, farthest: float) -> Array:
    """A depth map, with 0 where it has no valid depth."""
    stored = read_map(path).astype(np.float32) / (1 if suffix(path) == ".npy" else png_scale)
    return np.where(stored < farthest, stored, 0)


def _label_mapping(mapping: Any) -> dict[int, int]:
    try:
        targets = (
            IGNORED if to in ("ignore_label", "null", "~", "") else to for to in mapping.values()
        )
        return dict(zip(map(int, mapping), map(int, targets), strict=True))
    except (ValueError, TypeError, AttributeError):
        raise ValueError("`label_mapping` must map numbers to numbers or `ignore_label`") from None


def class_names_beside(folder: Path) -> tuple[str, ...]:
    """The list of classes that labelling tools write beside their labels."""
    files = (place / name for place in part_folders(folder) for name in _CLASS_FILES)
    found = next(filter(Path.is_file, files), None)
    return read_class_names(found) if found else ()


def _settings(description: Path) -> dict[str, Any]:
    found = read_yaml(description)
    items = found.items() if isinstance(found, dict) else ()
    settings = {key.lower(): value for key, value in items if value not in ("", "null", "~")}
    if not settings.keys() & {"train", *_VAL_KEYS}:
        raise NeutronKitError(
            f"{description}: this does not describe a data set: it has neither `train` nor `val`."
        )
    return settings


def _class_names(settings: dict[str, Any], description: Path) -> tuple[str, ...]:
    names = names_from(settings["names"], str(description)) if "names" in settings else ()
    count = str(settings.get("nc", len(names)))
    if names and count != str(len(names)):
        raise NeutronKitError(
            f"{description}: `nc` is {count}, but `names` has {len(names)}. Make them agree."
        )
    return names


def _keypoint_shape(settings: dict[str, Any]) -> tuple[int, int] | None:
    if "kpt_shape" not in settings:
        return None
    match = re.fullmatch(r"\['([0-9]{1,5})', '([23])'\]", str(settings["kpt_shape"]))
    if not match:
        raise ValueError("`kpt_shape` must be [points, 2] or [points, 3]")
    return int(match[1]), int(match[2])


def _described_photos(settings: dict[str, Any], description: Path, listing: Listing) -> _Parts:
    """Each photo's part. One that is in both train and val belongs to neither."""
    home, stated = description.parent, str(settings.get("path", ".")).replace("\\", "/")
    # `path` is often where the data lay on another machine, or below Ultralytics' own folder.
    name = Path(stated).name
    guesses = (written_path(stated, home, Path(), home / "datasets"), home, home / name)
    roots = [root for root in (*guesses, home / "datasets" / name) if root]
    val_key = next((key for key in _VAL_KEYS if key in settings), "val")
    keys: dict[str, Part] = {"train": "train", val_key: "val"}
    parts: _Parts = {}
    by_real_path: dict[tuple[Path, str], Path] = {}
    real = cache(Path.resolve)
    missing = []
    for key, part in keys.items():
        places = settings.get(key, [])
        for place in map(str, places if isinstance(places, list) else [places]):
            photos = _photos_at(place, roots)
            if not photos:
                missing.append(f"`{key}: {place}`")
            for photo in photos:
                photo = by_real_path.setdefault((real(photo.parent), photo.name), photo)
                parts[photo] = part if parts.get(photo, part) == part else None
    problem = f"{description}: found no photos for {' or '.join(missing)}, looking in {roots[0]}."
    if not parts:
        raise NeutronKitError(f"{problem} Correct its `path`; nothing is downloaded.")
    if missing:
        listing.warnings.append(problem)
    return parts


def _photos_at(place: str, roots: list[Path]) -> list[Path]:
    # Roboflow writes ../train/images for a folder that is beside the YAML file.
    found = written_path(place, *roots) or written_path(place.removeprefix("../"), *roots)
    if found is None:
        return []
    if found.is_dir():
        return with_suffix(walk(found), IMAGES)
    return [found] if suffix(found) in IMAGES else listed_files(found, *roots, Path())


def _found_photos(folder: Path) -> _Parts:
    parts: _Parts = {}
    for place in [*part_folders(folder), *_cvat_folders(folder)]:
        images = subfolder(place, "images")
        part = None if place == folder else part_named([place.name])
        for photo in with_suffix(walk(images) if images else files_in(place), IMAGES):
            parts[photo] = part_of(photo, folder) or part
    return parts


def _counterpart(photo: Path, folder: str, endings: Sequence[str]) -> Path | None:
    """The photo's path with `folder` for its last `images`. A text file may also be beside it."""
    folders = os.path.dirname(os.path.abspath(photo)).split(os.sep)
    places = [str(photo.parent)] if ".txt" in endings else []
    if found := [at for at, name in enumerate(folders) if name.lower() == "images"]:
        above, below = folders[: found[-1]], folders[found[-1] + 1 :]
        places[:0] = [os.sep.join([*above, name, *below]) for name in (folder, folder.title())]
    files = (os.path.join(place, photo.stem + ending) for place in places for ending in endings)
    return next((Path(file) for file in files if os.path.isfile(file)), None)
