"""Pascal VOC: an XML file of boxes for each photo, and perhaps a mask."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from xml.etree import ElementTree

from neutronkit.datasets.dataset import Part
from neutronkit.datasets.file_types import (
    IMAGES,
    files_in,
    subfolder,
    walk,
    with_suffix,
)
from neutronkit.datasets.formats.folders import folder_part, part_folders
from neutronkit.datasets.formats.ultralytics import class_names_beside
from neutronkit.datasets.listing import Entry, Listing, MarkedObject, Marks
from neutronkit.datasets.text_files import read_lines, read_text, read_xml
from neutronkit.errors import NeutronKitError
from neutronkit.files import note_input
from neutronkit.wording import some

_PHOTO_FOLDERS = ("jpegimages", "images", "imgs", "img")
_XML_FOLDERS = ("annotations", "annotation", "labels", "xmls", "xml")
_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def is_in(folder: Path, photos: Sequence[Path]) -> bool:
    if subfolder(folder, *_PHOTO_FOLDERS) and (labels := subfolder(folder, *_XML_FOLDERS)):
        return bool(with_suffix(walk(labels), (".xml",)))
    beside = [file for photo in photos[:20] if (file := photo.with_suffix(".xml")).is_file()]
    return any("<annotation" in text or not text for text in map(read_text, beside))


def is_image_set(path: Path) -> bool:
    """Whether this is a list of photos such as VOC2012/ImageSets/Main/val.txt."""
    return path.absolute().parent.parent.name.lower() == "imagesets"


def read_voc(path: Path, listing: Listing) -> list[Entry]:
    root = path if path.is_dir() else path.absolute().parents[2]
    names = list(class_names_beside(root))
    listing.class_names, listing.has_class_order = names, bool(names)
    entries = []
    chosen = None if path.is_dir() else _image_set(path)
    for place in part_folders(root):
        part = None if place == root else folder_part(place.name)
        entries += _entries(place, part, chosen, names, listing)
    return list(map(_from_zero, entries)) if _counts_from_one(entries) else entries


def _entries(
    folder: Path, part: Part | None, chosen: set[str] | None, names: list[str], listing: Listing
) -> list[Entry]:
    photos = _by_stem(folder, _PHOTO_FOLDERS, IMAGES)
    masks = {}
    if mask_folder := subfolder(folder, "segmentationclass"):
        masks = {mask.stem: mask for mask in with_suffix(walk(mask_folder), IMAGES)}
    marks, missing, parts = {}, [], _parts(folder)
    files = _by_stem(folder, _XML_FOLDERS, (".xml",))
    stems = [stem for stem, file in files.items() if chosen is None or file.stem in chosen]
    opened = listing.thinned_part(stems, part, [parts.get(stem) for stem in stems])
    for stem in set(stems).difference(opened):
        for file in filter(None, (files[stem], photos.pop(stem, None), masks.get(stem))):
            note_input(file)
    for stem in opened:
        found, photo_name = _read_xml(files[stem], names)
        if (key := stem if stem in photos else PureWindowsPath(photo_name).stem) in photos:
            marks[key] = found
        else:
            missing.append(files[stem].name)
    if missing:
        listing.warnings.append(f"{folder}: found no photo for {some(missing)}.")
    wanted = [stem for stem, photo in photos.items() if chosen is None or photo.stem in chosen]
    known = marks.keys() | masks.keys()
    labelled = [stem for stem in wanted if stem in known]
    if unlabelled := [photos[stem].name for stem in wanted if stem not in known]:
        listing.warnings.append(
            f"{folder}: skipped photos without an XML file: {some(unlabelled)}."
        )
    return [
        Entry(
            [[photos[stem]]],
            marks=marks.get(stem),
            mask=masks.get(stem),
            part=part or parts.get(stem) or folder_part(stem.partition("/")[0]),
        )
        for stem in labelled
    ]


def _by_stem(folder: Path, homes: Sequence[str], suffixes: Sequence[str]) -> dict[str, Path]:
    home = subfolder(folder, *homes)
    files = with_suffix(walk(home) if home else files_in(folder), suffixes)
    return {file.relative_to(home or folder).with_suffix("").as_posix(): file for file in files}


def _image_set(path: Path) -> set[str]:
    return {re.sub(r"\s+-?[01]$", "", line) for _, line in read_lines(path)}


def _parts(folder: Path) -> dict[str, Part]:
    sets = folder / "ImageSets" / "Main"
    train, val = (
        _image_set(file) if file.is_file() else set()
        for file in (sets / "train.txt", sets / "val.txt")
    )
    parts: dict[str, Part] = dict.fromkeys(train - val, "train")
    return parts | dict.fromkeys(val - train, "val")


def _read_xml(path: Path, names: list[str]) -> tuple[Marks, str]:
    """The objects, and the name of the photo. New classes are added to `names`."""
    root = read_xml(path)
    try:
        if root.tag != "annotation":
            raise ValueError(f"it holds <{root.tag}>, not <annotation>")
        sides = (_number(root, f"size/{side}", "0") for side in ("width", "height"))
        width, height = map(int, sides)
        objects = [_object(element, names) for element in root.findall("object")]
    except ValueError as error:
        raise NeutronKitError(f"{path}: invalid Pascal VOC file: {error}.") from error
    size = (width, height) if width and height else None
    return Marks(objects, size=size), root.findtext("filename", "").strip()


def _object(element: ElementTree.Element, names: list[str]) -> MarkedObject:
    if not (name := element.findtext("name", "").strip()):
        raise ValueError("an object has no <name>")
    if name not in names:
        names.append(name)
    x1, y1, x2, y2 = (_number(element, f"bndbox/{corner}") for corner in _CORNERS)
    is_difficult = element.findtext("difficult", "").strip().lower() in ("1", "true")
    box = [min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2)]
    return MarkedObject(names.index(name), box, is_difficult)


def _number(element: ElementTree.Element, tag: str, default: str = "") -> float:
    text = element.findtext(tag, "").strip() or default
    try:
        if math.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    raise ValueError(f"<{tag}> is {text!r}, and must be a number")


def _counts_from_one(entries: Sequence[Entry]) -> bool:
    """VOC numbers pixels from 1. A corner at 0 or between pixels shows a tool that does not."""
    boxes = (each.box for entry in entries if entry.marks for each in entry.marks.objects)
    return all(corner >= 1 and corner % 1 == 0 for box in boxes for corner in box)


def _from_zero(entry: Entry) -> Entry:
    if entry.marks is None:
        return entry
    objects = [
        replace(each, box=[each.box[0] - 1, each.box[1] - 1, *each.box[2:]])
        for each in entry.marks.objects
    ]
    return replace(entry, marks=replace(entry.marks, objects=objects))
