"""COCO's JSON: boxes, crowds, polygons, run-length masks and key points."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from neutronkit.datasets.dataset import Part
from neutronkit.datasets.file_types import SUPPORTED, contents, subfolder, with_suffix
from neutronkit.datasets.formats.folders import folder_part, part_folders
from neutronkit.datasets.known_classes import COCO_CLASSES, COCO_IDS
from neutronkit.datasets.listing import Entry, Listing, MarkedObject, Marks, Outline, part_named
from neutronkit.datasets.objects import draw_runs, run_lengths
from neutronkit.datasets.selection import spread
from neutronkit.datasets.text_files import read_json, written_path
from neutronkit.errors import NeutronKitError
from neutronkit.graph import Array
from neutronkit.wording import counted, some

_BYTES_SNIFFED = 1 << 20
_LARGEST_TRAINING_FILE = 100 << 20
_MALFORMED = (KeyError, TypeError, ValueError, AttributeError, IndexError, OverflowError)


def descriptions_in(folder: Path) -> list[Path]:
    """The COCO files of a folder, of its annotations/, or of its train/ and val/."""
    places = [*part_folders(folder), *filter(None, [subfolder(folder, "annotations")])]
    files = [file for place in places for file in with_suffix(contents(place)[0], (".json",))]
    instances = [file for file in files if file.name.startswith("instances")]
    return [file for file in (instances or files)[:20] if _looks_like_coco(file)]


def _looks_like_coco(path: Path) -> bool:
    with path.open("rb") as file:
        ends = file.read(_BYTES_SNIFFED)
        file.seek(max(0, path.stat().st_size - _BYTES_SNIFFED))
        ends = (ends + file.read()).replace(b"\0", b"")
    return b'"categories"' in ends and (b'"image_id"' in ends or b'"file_name"' in ends)


def read_coco(path: Path, listing: Listing) -> list[Entry]:
    entries = []
    files = _files_by_part(path, listing) if path.is_dir() else {path: None}
    names: list[str] = []
    for file, part in files.items():
        description = read_json(file)
        if not isinstance(description, dict) or not isinstance(description.get("images"), list):
            raise NeutronKitError(
                f'{file}: this JSON is not supported: it lacks COCO\'s list "images". {SUPPORTED}'
            )
        try:
            indices = _class_indices(description, names, listing.class_count)
            entries += _entries(file, description, indices, part, listing)
        except _MALFORMED as error:
            raise NeutronKitError(f"{file}: invalid COCO file: {_reason(error)}.") from error
    listing.class_names = names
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
    if "val" in parts.values():  # parsing COCO's own train file takes gigabytes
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
    description: dict[str, Any], names: list[str], class_count: int | None
) -> dict[str, int]:
    """The index in `names` of each category id. New names are added, in the order of their ids."""
    categories = sorted(description.get("categories") or [], key=lambda c: int(_id(c["id"])))
    used = {_id(each.get("category_id")) for each in description.get("annotations") or []}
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


def _entries(
    file: Path,
    description: dict[str, Any],
    class_indices: Mapping[str, int],
    part: Part | None,
    listing: Listing,
) -> list[Entry]:
    annotations: dict[str, list[Any]] = {_id(image["id"]): [] for image in description["images"]}
    if len(annotations) != len(description["images"]):
        raise ValueError("two images have the same id")
    orphans = 0
    for annotation in description.get("annotations") or []:
        annotations.get(key := _id(annotation["image_id"]), []).append(annotation)
        orphans += key not in annotations
    if orphans:
        listing.warnings.append(f"{file}: ignored {counted(orphans, 'annotation')} of no image.")
    is_labelled = bool(class_indices) and "annotations" in description
    if not is_labelled:
        listing.warnings.append(f'{file}: no labels: it lacks "annotations" or "categories".')
    images = listing.thinned_part(description["images"], part)
    if unnamed := [each["id"] for each in images if not isinstance(each["file_name"], str)]:
        raise ValueError(f'image {unnamed[0]} has no "file_name"')
    folder = _photo_folder(file, [image["file_name"] for image in images])
    entries, missing = [], []
    for image in images:
        if (photo := _photo(image["file_name"], folder)) is None:
            missing.append(image["file_name"])
            continue
        size = int(float(image.get("width") or 0)), int(float(image.get("height") or 0))
        marked = annotations[_id(image["id"])] if is_labelled else []
        objects = [_object(annotation, class_indices) for annotation in marked]
        marks = Marks(objects, size=size if all(size) else None) if is_labelled else None
        entries.append(Entry([[photo]], marks=marks, part=part))
    if missing:
        listing.warnings.append(
            f"{file}: skipped photos that are not in {folder}: {some(missing)}."
        )
    return entries


def _photo(name: str, folder: Path) -> Path | None:
    return written_path(name, folder) or written_path(PureWindowsPath(name).name, folder)


def _photo_folder(file: Path, names: Sequence[str]) -> Path:
    """COCO does not say where its photos are. Take the nearby folder that has the most of them."""
    home, part = file.parent, file.stem.rpartition("_")[2]
    above = Path(os.path.normpath(home / ".."))
    places = [root / below for root in (home, above) for below in (part, f"images/{part}")]
    places += [home, home / "images", *contents(home)[1], above / "images", above]
    if home.absolute().name.lower() == "annotations":
        places += contents(above)[1]
    probes = [names[index] for index in spread(len(names), 2000)]
    best, most = home, 0
    for place in filter(os.path.isdir, places):
        if (found := sum(_photo(name, place) is not None for name in probes)) > most:
            best, most = place, found
        if most == len(probes):
            break
    if names and not most:
        raise NeutronKitError(
            f"{file}: cannot find its photos, such as {names[0]}. Put them beside it, or in a "
            f"folder `images` or `{part}` beside it or beside its folder."
        )
    return best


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
