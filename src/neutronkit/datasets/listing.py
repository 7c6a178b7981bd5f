"""What a data set's reader finds, before it is fitted to a model."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from neutronkit.datasets.dataset import Part, spread
from neutronkit.datasets.media.array_files import NamedArray
from neutronkit.graph import Array

Item = Path | NamedArray
"""A file or an array that holds one sample of one input, or several."""
Label = int | str
"""A class's index, or its name."""
Outline = Sequence[Array] | Mapping[str, Any]
"""Polygons, each of shape [points, 2], or COCO's run-length encoding."""

MOST_TRAINING_PHOTOS = 5000
_Photo = TypeVar("_Photo")


@dataclass(frozen=True, slots=True)
class MarkedObject:
    """One object, as a file of labels gives it."""

    class_index: int
    """Into the listing's class names."""
    box: Sequence[float]
    """x1, y1, x2, y2."""
    is_crowd: bool = False
    area: float | None = None
    keypoints: Array | None = None
    outline: Outline | None = None


@dataclass(frozen=True, slots=True)
class Marks:
    """The objects that are marked on one photo."""

    objects: Sequence[MarkedObject]
    is_relative: bool = False
    """Whether coordinates are shares of the photo's width and height, and not pixels."""
    size: tuple[int, int] | None = None
    """The photo's width and height, as the labels state them."""


@dataclass(frozen=True, slots=True)
class Entry:
    """Samples that are stored and labelled together."""

    items: Sequence[Sequence[Item]]
    """For each input of the model, where its samples are."""
    label: Label | None = None
    """The class of all its samples."""
    labels: Sequence[Label] | None = None
    """Or the class of each."""
    marks: Marks | None = None
    mask: Path | None = None
    part: Part | None = None
    is_single: bool = False
    """Whether it was given as exactly one sample."""


@dataclass
class Listing:
    entries: list[Entry] = field(default_factory=list)
    class_names: Sequence[str] = ()
    """The classes of the marked objects, in the data set's order."""
    has_class_order: bool = True
    """Whether that order means anything. Pascal VOC gives only names."""
    has_class_folders: bool = False
    """Whether the labels are the paths of folders, which need not be classes at all."""
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def thinned(self, photos: Sequence[_Photo], part: Part | None) -> Sequence[_Photo]:
        """A training part only calibrates, so a huge one is not worth opening whole."""
        if part != "train" or len(photos) <= MOST_TRAINING_PHOTOS:
            return photos
        self.notes.append(f"opened {MOST_TRAINING_PHOTOS:,} of the {len(photos):,} train photos.")
        return [photos[index] for index in spread(len(photos), MOST_TRAINING_PHOTOS)]


def part_named(names: Iterable[str]) -> Part | None:
    """The part that a name such as `train2017`, `x_test` or `instances_val` speaks of."""
    words = {word for name in names for word in re.findall("[a-z]+", name.lower())}
    if words & {"train", "training"}:
        return "train"
    return "val" if words & {"val", "valid", "validation", "test", "testing"} else None
