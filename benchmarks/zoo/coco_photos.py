"""Photos from small published parts of COCO 2017, with their boxes, outlines and key points."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

Annotation = dict[str, Any]


@dataclass(frozen=True)
class Photo:
    file: Path
    entry: dict[str, Any]
    """Its entry in the JSON file's `images`."""
    annotations: list[Annotation]


def read(sources: tuple[Path, ...], kind: str) -> tuple[list[Photo], list[dict[str, Any]]]:
    """The photos, each once, and the categories. `kind` is `instances` or `person_keypoints`."""
    photos = {}
    for source in sources:
        for split in ("train2017", "val2017"):
            content = json.loads((source / f"annotations/{kind}_{split}.json").read_bytes())
            for entry in content["images"]:
                own = [x for x in content["annotations"] if x["image_id"] == entry["id"]]
                photos[entry["id"]] = Photo(source / split / entry["file_name"], entry, own)
    return list(photos.values()), content["categories"]


def write(file: Path, photos: list[Photo], categories: list[dict[str, Any]]) -> None:
    annotations = [x for photo in photos for x in photo.annotations]
    images = [photo.entry for photo in photos]
    file.write_text(
        json.dumps({"images": images, "annotations": annotations, "categories": categories})
    )


def framed_people(photo: Photo, aspect: float) -> Iterator[tuple[Annotation, list[int]]]:
    """Those 64 pixels tall or more with five key points, each with a frame of this aspect ratio."""
    for person in photo.annotations:
        corner, size = np.reshape(person["bbox"], (2, 2))
        if size[1] >= 64 and person["num_keypoints"] >= 5:
            half = 0.6 * np.maximum(size, (aspect * size[1], size[0] / aspect))
            centre = corner + size / 2
            yield person, [round(edge) for edge in (*(centre - half), *(centre + half))]


def in_frame(person: Annotation, frame: list[int]) -> Annotation:
    """The annotation in a crop of its own, which takes its number."""
    points = np.reshape(person["keypoints"], (-1, 3))
    points[points[:, 2] > 0, :2] -= frame[:2]
    return {
        **{key: person[key] for key in ("id", "category_id", "area", "iscrowd", "num_keypoints")},
        "image_id": person["id"],
        "bbox": np.subtract(person["bbox"], [*frame[:2], 0, 0]).tolist(),
        "keypoints": points.ravel().tolist(),
    }


def silhouettes(photo: Photo) -> Image.Image:
    """White where a person's outline is. Crowds have none."""
    mask = Image.new("L", (photo.entry["width"], photo.entry["height"]))
    for person in photo.annotations:
        for outline in () if person["iscrowd"] else person["segmentation"]:
            ImageDraw.Draw(mask).polygon(outline, 255)
    return mask
