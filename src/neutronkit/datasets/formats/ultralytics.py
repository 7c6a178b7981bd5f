"""Ultralytics' layout: a YAML file, photos, and a text file of boxes or polygons for each."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from neutronkit.datasets.class_names import names_from, read_class_names
from neutronkit.datasets.dataset import Part
from neutronkit.datasets.file_types import IMAGES, contents, subfolder, suffix, walk, with_suffix
from neutronkit.datasets.formats.file_lists import listed_files
from neutronkit.datasets.formats.folders import part_folders, part_of
from neutronkit.datasets.listing import Entry, Listing, MarkedObject, Marks
from neutronkit.datasets.text_files import read_lines, read_text, read_yaml, written_path
from neutronkit.errors import NeutronKitError
from neutronkit.files import note_input
from neutronkit.graph import Array
from neutronkit.limits import MAX_CLASSES, MAX_YAML_BYTES

_Parts = dict[Path, Part | None]
_OVERHANG = 0.5
"""How far outside the photo, as a share of it, a coordinate may lie before it must be pixels."""


def description_in(folder: Path) -> Path | None:
    """The YAML file in a folder that describes a data set."""
    candidates = with_suffix(contents(folder)[0], (".yaml", ".yml"))
    for path in sorted(candidates, key=lambda path: path.stem != "data"):
        with suppress(NeutronKitError):
            keys = set(re.findall(r"(?m)^\s*(\w+)\s*:", read_text(path, MAX_YAML_BYTES)))
            if keys & {"train", "val"} and keys & {"names", "nc"}:
                return path
    return None


def is_in(folder: Path, photos: Sequence[Path]) -> bool:
    """Whether labels/ lies beside images/, or files of boxes beside the photos."""
    if subfolder(folder, "images") and (labels := subfolder(folder, "labels")):
        return bool(with_suffix(walk(labels), (".txt",)))
    beside = [text for photo in photos[:20] if (text := photo.with_suffix(".txt")).is_file()]
    return any(re.match(r"\s*[0-9]+( +[01]?\.?[0-9]+){4}", read_text(text)) for text in beside)


def read_ultralytics(path: Path, listing: Listing) -> list[Entry]:
    entries = []
    keypoint_shape = None
    if description := description_in(path) if path.is_dir() else path:
        settings = _settings(description)
        listing.class_names = _class_names(settings, description)
        keypoint_shape = _keypoint_shape(settings, description)
        parts = _described_photos(settings, description, listing)
    else:
        listing.class_names = class_names_beside(path)
        parts = _found_photos(path)
    reader = _LabelReader(len(listing.class_names), keypoint_shape)
    for part in dict.fromkeys(parts.values()):
        photos = [photo for photo in parts if parts[photo] == part]
        for photo in photos:
            note_input(photo)
        labels = {photo: _label_file(photo) for photo in listing.thinned_part(photos, part)}
        is_labelled = any(labels.values())
        if not is_labelled:
            listing.warnings.append(
                f"found no labels for the photos in {photos[0].parent}. They belong in a folder "
                "`labels` beside `images`, in a .txt file for each photo."
            )
        for photo, file in labels.items():
            # Among labelled photos, one without a file shows only background.
            marks = Marks(reader.read(file) if file else [], is_relative=True)
            entries.append(Entry([[photo]], marks=marks if is_labelled else None, part=part))
    return entries


def class_names_beside(folder: Path) -> tuple[str, ...]:
    """The list of classes that labelling tools write beside their labels."""
    names = ("classes.txt", "labels/classes.txt", "obj.names", "classes.names", "labels.txt")
    found = next((folder / name for name in names if (folder / name).is_file()), None)
    return read_class_names(found) if found else ()


def _settings(description: Path) -> dict[str, Any]:
    found = read_yaml(description)
    items = found.items() if isinstance(found, dict) else ()
    settings = {key.lower(): value for key, value in items if value not in ("", "null", "~")}
    if not settings.keys() & {"train", "val", "valid", "test"}:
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


def _keypoint_shape(settings: dict[str, Any], description: Path) -> tuple[int, int] | None:
    if "kpt_shape" not in settings:
        return None
    match = re.fullmatch(r"\['([0-9]{1,5})', '([23])'\]", str(settings["kpt_shape"]))
    if not match:
        raise NeutronKitError(f"{description}: `kpt_shape` must be [points, 2] or [points, 3].")
    return int(match[1]), int(match[2])


def _described_photos(settings: dict[str, Any], description: Path, listing: Listing) -> _Parts:
    """Each photo's part. One that is in both train and val belongs to neither."""
    home, stated = description.parent, str(settings.get("path", ".")).replace("\\", "/")
    # `path` is often where the data lay on another machine, or below Ultralytics' own folder.
    name = Path(stated).name
    guesses = (written_path(stated, home, Path(), home / "datasets"), home, home / name)
    roots = [root for root in (*guesses, home / "datasets" / name) if root]
    val_key = next((key for key in ("val", "valid", "test") if key in settings), "val")
    keys: dict[str, Part] = {"train": "train", val_key: "val"}
    parts: _Parts = {}
    by_real_path: dict[str, Path] = {}
    missing = []
    for key, part in keys.items():
        places = settings.get(key, [])
        for place in map(str, places if isinstance(places, list) else [places]):
            photos = _photos_at(place, roots)
            if not photos:
                missing.append(f"`{key}: {place}`")
            for photo in photos:
                photo = by_real_path.setdefault(os.path.realpath(photo), photo)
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
    for place in part_folders(folder):
        images = subfolder(place, "images")
        for photo in with_suffix(walk(images) if images else contents(place)[0], IMAGES):
            parts[photo] = part_of(photo, folder)
    return parts


def _label_file(photo: Path) -> Path | None:
    """The last `images` in a photo's path becomes `labels`. Or the file is beside the photo."""
    folders = list(Path(os.path.abspath(photo)).parent.parts)
    places = [photo.parent]
    if found := [at for at, name in enumerate(folders) if name.lower() == "images"]:
        above, below = folders[: found[-1]], folders[found[-1] + 1 :]
        places[:0] = [Path(*above, name, *below) for name in ("labels", "Labels")]
    files = (place / f"{photo.stem}{ending}" for place in places for ending in (".txt", ".TXT"))
    return next((file for file in files if file.is_file()), None)


class _LabelReader:
    def __init__(self, class_count: int, keypoint_shape: tuple[int, int] | None) -> None:
        self._class_count, self._keypoint_shape = class_count, keypoint_shape

    def read(self, path: Path) -> list[MarkedObject]:
        objects = {}
        for number, line in read_lines(path):
            if not (line := line.partition("#")[0].strip(" \t,;")):
                continue
            try:
                values = _numbers(line)
                objects[values.tobytes()] = self._object(values)  # as Ultralytics, drop repeats
            except ValueError as error:
                raise NeutronKitError(f"{path}, line {number}: {error}. Correct it.") from None
        return list(objects.values())

    def _object(self, values: Array) -> MarkedObject:
        index, rest = int(values[0]), values[1:]
        if index != values[0] or not 0 <= index < (self._class_count or MAX_CLASSES):
            known = f" from 0 to {self._class_count - 1}" if self._class_count else ""
            raise ValueError(f"its class is {values[0]:g}, and must be an index{known}")
        if shape := self._keypoint_shape or _keypoints_seen(rest):
            if rest.size != 4 + shape[0] * shape[1]:
                raise ValueError(
                    f"it has {values.size} numbers, and a class, a box and {shape[0]} key points "
                    f"make {5 + shape[0] * shape[1]}"
                )
            return MarkedObject(index, _box(rest[:4]), keypoints=_keypoints(rest[4:], shape))
        if rest.size == 4 or (rest.size == 5 and 0 <= rest[4] <= 1):  # the fifth is a score
            return MarkedObject(index, _box(rest[:4]))
        if rest.size < 6 or rest.size % 2:
            raise ValueError(
                f"it has {values.size} numbers. A line is a class and then x, y, width and "
                "height, or the points of a polygon"
            )
        polygon = _relative(rest).reshape(-1, 2)
        return MarkedObject(index, [*polygon.min(axis=0), *polygon.max(axis=0)], outline=[polygon])


def _numbers(line: str) -> Array:
    words = re.split(r"[,;]?\s+|;", line)
    # Between spaces a comma is a decimal mark, and without them it parts the numbers.
    words = [word.replace(",", ".") for word in words] if len(words) > 1 else line.split(",")
    try:
        values = np.array(words, np.float64)
    except ValueError:
        raise ValueError(f"{line[:60]!r} is not a class's index followed by numbers") from None
    if not np.isfinite(values).all():
        raise ValueError("it has a number that is not finite")
    return values


def _relative(coordinates: Array) -> Array:
    if (outside := coordinates[abs(coordinates - 0.5) > 0.5 + _OVERHANG]).size:
        raise ValueError(
            f"it has the coordinate {outside[0]:g}, and they must be shares of the photo's size, "
            "from 0 to 1"
        )
    return coordinates


def _box(values: Array) -> list[float]:
    x, y, width, height = _relative(values).tolist()
    if min(width, height) < 0:
        raise ValueError("its box has a negative size")
    return [x - width / 2, y - height / 2, x + width / 2, y + height / 2]


def _keypoints_seen(values: Array) -> tuple[int, int] | None:
    """Without a YAML file, key points are told from a polygon by their visibility flags."""
    flags = values[6::3]
    if values.size > 6 and values.size % 3 == 1 and np.isin(flags, (0, 1, 2)).all():
        return (flags.size, 3) if values.size % 2 or (flags == 2).any() else None
    return None


def _keypoints(values: Array, shape: tuple[int, int]) -> Array:
    points = values.reshape(shape)
    if shape[1] == 2:
        is_marked = (points >= 0).all(axis=1) & points.any(axis=1)
        points = np.column_stack([points, 2 * is_marked])
    _relative(points[points[:, 2] > 0, :2])
    return points
