"""The own formats of two labelling tools: CVAT's XML for images, and Label Studio's JSON."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote
from xml.etree.ElementTree import Element

import numpy as np

from neutronkit.datasets.file_types import IMAGES, files_in, suffix, walk, with_suffix
from neutronkit.datasets.formats.folders import folder_part
from neutronkit.datasets.formats.photo_places import find_photo, photo_folder
from neutronkit.datasets.formats.ultralytics import class_names_beside
from neutronkit.datasets.listing import Entry, Listing, MarkedObject, Marks
from neutronkit.datasets.text_files import errors_in, read_ends, read_json, read_xml
from neutronkit.graph import Array
from neutronkit.limits import MAX_TEXT_BYTES
from neutronkit.wording import counted, some

_SIGNS = {".xml": r"<annotations\b", ".json": r'(?s)\A\s*\[.*"annotations".*"result"'}


@dataclass
class _Photo:
    name: str
    size: tuple[int, int] | None
    subset: str = ""
    shapes: list[tuple[str, Array]] = field(default_factory=list)
    """Each one's class and points. An upright box has two."""
    tags: list[str] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)
    """The kinds of its other shapes."""


def is_export(path: Path) -> bool:
    return suffix(path) in _SIGNS and bool(re.search(_SIGNS[suffix(path)], read_ends(path)))


def export_in(folder: Path) -> Path | None:
    files = files_in(folder, tuple(_SIGNS))
    return next(filter(is_export, files), None) if len(files) < 10 else None


def read_export(file: Path, listing: Listing) -> list[Entry]:
    names = list(class_names_beside(file.parent))
    with errors_in(file):
        try:
            photos = list(_cvat(file, names) if suffix(file) == ".xml" else _label_studio(file))
        except (KeyError, TypeError, AttributeError, IndexError) as error:
            raise ValueError(f"an annotation is incomplete: {error}") from error
    listing.class_names, listing.has_class_order = names, bool(names)
    names += sorted({name for photo in photos for name, _ in photo.shapes} - {*names})
    if unread := [kind for photo in photos for kind in photo.unread]:
        listing.warnings.append(
            f"{file}: skipped {counted(len(unread), 'shape')} of the kinds "
            f"{some(sorted({*unread}))}. Export as COCO JSON to use masks and key points."
        )
    folder = photo_folder(file, [photo.name for photo in photos])
    has_shapes = any(photo.shapes for photo in photos)
    entries = {}
    for photo in photos:
        found = find_photo(photo.name, folder / photo.subset) or find_photo(photo.name, folder)
        objects = [_object(names.index(name), points) for name, points in photo.shapes]
        marks = Marks(objects, size=photo.size) if has_shapes else None
        label = photo.tags[0] if len(photo.tags) == 1 and not has_shapes else None
        if found:
            entries[found] = Entry([[found]], label, marks=marks, part=folder_part(photo.subset))
    others = [photo for photo in with_suffix(walk(folder), IMAGES) if photo not in entries]
    if others := others if folder.is_relative_to(file.parent) and len(entries) < 2 else []:
        listing.warnings.append(f"{file}: it has no labels for {counted(len(others), 'photo')}.")
    if len(entries) < len(photos):
        missing = counted(len(photos) - len(entries), "photo")
        listing.warnings.append(f"{file}: skipped {missing} that it lists and {folder} lacks.")
    return listing.thinned([*entries.values(), *(Entry([[photo]]) for photo in others)])


def _object(class_index: int, points: Array) -> MarkedObject:
    box = [*points.min(axis=0), *points.max(axis=0)]
    return MarkedObject(class_index, box, outline=[points] if len(points) > 2 else None)


def _box(corner: Array, size: Array, degrees: float, pivot: Array) -> Array:
    """Both tools turn a box clockwise: CVAT about its centre, Label Studio about its corner."""
    if not degrees % 360:
        return np.array([corner, corner + size])
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    corners = corner + size * np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
    return np.asarray((corners - pivot) @ [[cos, sin], [-sin, cos]] + pivot)


def _cvat(file: Path, names: list[str]) -> Iterator[_Photo]:
    """The project's classes are put in `names`."""
    root = read_xml(file, MAX_TEXT_BYTES)
    if root.find("image") is None:
        raise ValueError("it lists no images. In CVAT, export as `CVAT for images`")
    if not names:
        labels = root.iterfind("meta//labels/label")
        names += [x.findtext("name", "") for x in labels if x.findtext("type") != "tag"]
    for image in root.iterfind("image"):
        size = int(image.attrib["width"]), int(image.attrib["height"])
        photo = _Photo(image.attrib["name"], size, image.get("subset", ""))
        for shape in image:
            if shape.tag == "tag":
                photo.tags.append(shape.attrib["label"])
            elif shape.tag in ("box", "polygon"):
                photo.shapes.append((shape.attrib["label"], _cvat_points(shape)))
            else:
                photo.unread.append(shape.tag)
        yield photo


def _cvat_points(shape: Element) -> Array:
    if shape.tag == "polygon":
        return np.array(re.split("[,;]", shape.attrib["points"]), float).reshape(-1, 2)
    first, last = np.array([[shape.attrib[x + end] for x in "xy"] for end in ("tl", "br")], float)
    return _box(first, last - first, float(shape.get("rotation", 0)), (first + last) / 2)


def _label_studio(file: Path) -> Iterator[_Photo]:
    """The photos with an annotation that was not cancelled. The last one counts."""
    for task in read_json(file):
        done = [each for each in task["annotations"] if not each.get("was_cancelled")]
        urls = [unquote(url) for url in task["data"].values() if isinstance(url, str)]
        files = [re.sub(r".*\?d=|\?.*", "", url) for url in urls]
        if done and (name := next((x for x in files if suffix(Path(x)) in IMAGES), None)):
            photo = _Photo(re.sub("^(.*://|/)", "", name), None)
            for result in done[-1]["result"]:
                _add_result(photo, result)
            yield photo


def _add_result(photo: _Photo, result: dict[str, Any]) -> None:
    kind, value = result["type"], result.get("value", {})
    if kind == "choices":
        photo.tags += value[kind]
    elif kind in ("rectanglelabels", "polygonlabels") and value.get(kind):
        photo.size = result["original_width"], result["original_height"]
        percent = np.array(photo.size) / 100
        if kind == "polygonlabels":
            points = np.array(value["points"], float) * percent
        else:
            corner, size = percent * [[value["x"], value["y"]], [value["width"], value["height"]]]
            points = _box(corner, size, value.get("rotation", 0), corner)
        photo.shapes.append((value[kind][0], points))
    elif kind.endswith("labels"):
        photo.unread.append(kind)
