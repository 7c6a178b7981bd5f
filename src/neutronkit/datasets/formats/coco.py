"""COCO's JSON: boxes, crowds, polygons, run-length masks and key points."""

import json
import os
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from neutronkit.datasets.dataset import Part
from neutronkit.datasets.file_types import SUPPORTED, files_in, subfolder
from neutronkit.datasets.formats.folders import folder_part, part_folders
from neutronkit.datasets.formats.photo_places import find_photo, photo_folder
from neutronkit.datasets.known_classes import COCO_CLASSES, COCO_IDS
from neutronkit.datasets.listing import Entry, Listing, MarkedObject, Marks, Outline, part_named
from neutronkit.datasets.objects import draw_runs, run_lengths
from neutronkit.datasets.text_files import MOST_PARSED_WHOLE, json_lists, read_ends
from neutronkit.errors import NeutronKitError
from neutronkit.files import note_input
from neutronkit.graph import Array
from neutronkit.wording import counted, some

_LARGEST_TRAINING_FILE = 100 << 20
_MALFORMED = (KeyError, TypeError, ValueError, AttributeError, IndexError, OverflowError)


def descriptions_in(folder: Path) -> list[Path]:
    """The COCO files of a folder, of its annotations/, or of its train/ and val/."""
    places = [*part_folders(folder), *filter(None, [subfolder(folder, "annotations")])]
    files = [file for place in places for file in files_in(place, (".json",))]
    instances = [file for file in files if file.name.startswith("instances")]
    return [file for file in (instances or files)[:20] if _looks_like_coco(file)]


def _looks_like_coco(path: Path) -> bool:
    ends = read_ends(path)
    return '"categories"' in ends and ('"image_id"' in ends or '"file_name"' in ends)


def read_coco(path: Path, listing: Listing) -> list[Entry]:
    entries = []
    files = _files_by_part(path, listing) if path.is_dir() else {path: None}
    listing.class_names = names = list[str]()
    for file, part in files.items():
        try:
            entries += _entries(file, part, names, listing)
        except _MALFORMED as error:
            raise NeutronKitError(f"{file}: invalid COCO file: {_reason(error)}.") from error
    return entries


def _files_by_part(folder: Path, listing: Listing) -> dict[Path, Part | None]:
    parts = {
        file: part_named([file.stem])
        or (file.parent != folder and folder_part(file.parent.name))
        or None
        for file in descriptions_in(folder)
    }
    unnamed = [file.name for file, part in parts.items() if part is None]
    if unnamed and len(parts) > 1:
        raise NeutronKitError(
            f"{folder}: it has several COCO files: {some([file.name for file in parts])}. "
            "Give the one to use as the data set."
        )
    if "val" in parts.values():  # COCO's own train file takes long to scan
        huge = [file for file in parts if file.stat().st_size > _LARGEST_TRAINING_FILE]
        parts = {file: part for file, part in parts.items() if part == "val" or file not in huge}
    listing.notes.append(f"labels from {some([str(file.relative_to(folder)) for file in parts])}.")
    return parts


def _reason(error: Exception) -> str:
    return f"the key {error} is missing" if isinstance(error, KeyError) else str(error)


def _id(value: object) -> str:
    """Exporters write the same id as 7, 7.0 and "7"."""
    return str(value).strip().removesuffix(".0")


def _class_indices(
    listed: Iterable[Any], used: Collection[str], names: list[str], class_count: int | None
) -> dict[str, int]:
    """The index in `names` of each category id. New names are added, in the order of their ids."""
    categories = sorted(listed, key=lambda c: int(_id(c["id"])))
    parents = {category.get("supercategory") for category in categories[1:]}
    if categories and parents == {categories[0].get("name")} and len(categories) != class_count:
        # Roboflow lists the project itself as a first category, without objects.
        categories = categories if _id(categories[0]["id"]) in used else categories[1:]
    by_id = {_id(category["id"]): str(category["name"]).strip() for category in categories}
    standard = dict(zip(map(str, COCO_IDS), COCO_CLASSES, strict=True))
    if not names and by_id and by_id.items() <= standard.items() and class_count != len(by_id):
        names += COCO_CLASSES  # an excerpt of COCO lists only the classes that it shows
    if not names:
        names += by_id.values()
        return {key: index for index, key in enumerate(by_id)}
    names += [name for name in dict.fromkeys(by_id.values()) if name not in names]
    return {key: names.index(name) for key, name in by_id.items()}


def _entries(file: Path, part: Part | None, names: list[str], listing: Listing) -> list[Entry]:
    """Only the annotations of the photos that will be used are kept."""
    lists = json_lists(file, longest="annotations")
    images = {}
    for image in lists("images"):
        if not isinstance(image["file_name"], str):
            raise ValueError(f'image {image["id"]} has no "file_name"')
        if (key := _id(image["id"])) in images:
            raise ValueError("two images have the same id")
        images[key] = image["file_name"], image.get("width"), image.get("height")
    if not images:
        raise NeutronKitError(
            f'{file}: this JSON is not supported: it lacks COCO\'s list "images". {SUPPORTED}'
        )
    annotations: dict[str, list[Any]] = {key: [] for key in listing.thinned_part([*images], part)}
    used, orphans = set(), 0
    for annotation in lists("annotations"):
        annotations.get(key := _id(annotation["image_id"]), []).append(annotation)
        used.add(annotation.get("category_id"))
        orphans += key not in images
    if orphans:
        listing.warnings.append(f"{file}: ignored {counted(orphans, 'annotation')} of no image.")
    categories = _categories_at_the_end(file) or lists("categories")
    indices = _class_indices(categories, {*map(_id, used)}, names, listing.class_count)
    if not (is_labelled := bool(indices and used)):
        listing.warnings.append(f'{file}: no labels: it lacks "annotations" or "categories".')
    folder = photo_folder(file, [images[key][0] for key in annotations])
    entries, missing = [], []
    for key, marked in annotations.items():
        name, *sides = images[key]
        width, height = (int(float(side or 0)) for side in sides)
        if (photo := find_photo(name, folder)) is None:
            missing.append(name)
            continue
        objects = [_object(annotation, indices) for annotation in marked if is_labelled]
        marks = Marks(objects, size=(width, height) if width and height else None)
        entries.append(Entry([[photo]], marks=marks if is_labelled else None, part=part))
    for key in images.keys() - annotations.keys():
        note_input(os.path.join(folder, images[key][0]))
    if missing:
        listing.warnings.append(
            f"{file}: skipped photos that are not in {folder}: {some(missing)}."
        )
    return entries


def _categories_at_the_end(file: Path) -> Any:
    """They are usually last, and a second scan of a large file takes long."""
    if file.stat().st_size > MOST_PARSED_WHOLE:
        _, key, rest = read_ends(file).rpartition('"categories"')
        with suppress(ValueError):
            return json.loads("{" + key + rest)["categories"] if key else None
    return None


def _object(annotation: dict[str, Any], class_indices: Mapping[str, int]) -> MarkedObject:
    try:
        category = _id(annotation["category_id"])
        if category not in class_indices:
            raise ValueError(f'its category {category} is not in "categories"')
        outline = _outline(annotation.get("segmentation"))
        points = annotation.get("keypoints")
        return MarkedObject(
            class_indices[category],
            _box(annotation.get("bbox"), outline),
            is_crowd=_id(annotation.get("iscrowd")).lower() in ("1", "true"),
            area=float(_finite(annotation.get("area") or 0)) or None,
            keypoints=_finite(points).reshape(-1, 3) if points else None,
            outline=outline,
        )
    except _MALFORMED as error:
        raise ValueError(f"annotation {annotation.get('id', '')}: {_reason(error)}") from error


def _finite(numbers: object) -> Array:
    values = np.array(numbers, np.float64)
    if not (abs(values) < 1e12).all():
        raise ValueError("it has a number that is missing or not finite")
    return values


def _outline(segmentation: Any) -> Outline | None:
    if not segmentation:
        return None
    if isinstance(segmentation, dict):
        run_lengths(segmentation)  # to refuse a damaged one now
        return segmentation
    polygons = segmentation if isinstance(segmentation[0], list) else [segmentation]
    points = [_finite(polygon).reshape(-1, 2) for polygon in polygons]
    return [polygon for polygon in points if len(polygon) > 2] or None


def _box(bbox: Any, outline: Outline | None) -> list[float]:
    if bbox:
        values = _finite(bbox)
        if values.shape != (4,) or values[2:].min() < 0:
            raise ValueError(f'its "bbox" is {bbox}, and must be [x, y, width, height]')
        return [*values[:2].tolist(), *(values[:2] + values[2:]).tolist()]
    if outline is None:
        raise KeyError("bbox")
    if not isinstance(outline, Mapping):
        points = np.concatenate(outline)
        return [*points.min(axis=0), *points.max(axis=0)]
    rows, columns = np.nonzero(draw_runs(outline))
    return [*map(float, (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1))]
