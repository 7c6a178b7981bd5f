"""What a data set's reader finds, before it is fitted to a model."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np

from neutronkit.datasets import file_types
from neutronkit.datasets.annotations import Signal
from neutronkit.datasets.dataset import Part, Target
from neutronkit.datasets.media.array_files import NamedArray
from neutronkit.datasets.selection import RARE, pick
from neutronkit.files import note_input
from neutronkit.frontends.base import FrontEnd
from neutronkit.frontends.delimited import decimal_mark, is_number, numbers
from neutronkit.graph import Array, Tensor
from neutronkit.preprocessing import Preprocessing

Item = Path | NamedArray
"""A file or an array that holds one sample of one input, or several."""
Label = int | str | Array | Signal | Path
"""A class's index or name, a transcript, numbers, or a signal or the file that holds it."""
Labels = Sequence[Label | None] | Array
Outline = Sequence[Array] | Mapping[str, Any]
"""Polygons, each of shape [points, 2], or COCO's run-length encoding."""

_MOST_TRAINING_FILES = 5000
_Item = TypeVar("_Item")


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
    """The label of all its samples."""
    labels: Labels | None = None
    """Or the label of each."""
    marks: Marks | None = None
    mask: Path | None = None
    part: Part | None = None
    is_single: bool = False
    """Whether it was given as exactly one sample."""
    is_recording: bool = False
    """Whether its samples follow each other in time."""

    @property
    def file(self) -> Path:
        """Of an entry that is one file."""
        return cast(Path, self.items[0][0])

    def label_at(self, index: int) -> Label | None:
        return self.label if self.labels is None else self.labels[index]


@dataclass
class Listing:
    """What a reader is asked for, and what it learns beside its entries."""

    inputs: Sequence[Tensor]
    how: Preprocessing
    target: Target = "class"
    class_count: int | None = None
    most: int | None = None
    """How many samples of each part the caller will use."""
    is_stream: bool = False
    model_names: Sequence[str] = ()
    front_end: FrontEnd | None = None
    """The one that the user named, or that is stored with the model."""

    front_ends: dict[str, FrontEnd] = field(default_factory=dict)
    """Those that were used, by the name of the input."""
    target_headings: list[str] = field(default_factory=list)
    class_names: Sequence[str] = ()
    """The classes of the marked objects, in the data set's order."""
    has_class_order: bool = True
    """Whether that order means anything. Pascal VOC gives only names."""
    has_class_folders: bool = False
    """Whether the labels are the paths of folders, which need not be classes at all."""
    keypoint_sigmas: Array | None = None
    mask_values: Mapping[int, int] | None = None
    """If the masks' values are indices of `class_names`: those that stand for another index."""
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    unopened: int = 0
    """How many files `thinned` has left out."""

    def thinned_part(
        self, items: Sequence[_Item], part: Part | None, classes: Sequence[object] = ()
    ) -> list[_Item]:
        """As many as will be used. A training part only calibrates, so it is never opened whole."""
        most = self.most or (_MOST_TRAINING_FILES if part == "train" else len(items))
        self.unopened += max(0, len(items) - most)
        return [items[at] for at in pick(classes or [None] * len(items), most, least=2 * RARE)]

    def thinned(self, entries: list[Entry]) -> list[Entry]:
        files = [item for entry in entries for item in entry.items[0] if isinstance(item, Path)]
        for file in files:  # those that stay unopened must not be overwritten either
            note_input(file)
        if self.is_stream and len(file_types.with_suffix(files, file_types.TIMED)) < len(entries):
            return entries  # they may be consecutive frames
        by_part = defaultdict(list)
        for at, entry in enumerate(entries):
            by_part[entry.part].append(at)
        kept = []
        for part, indices in by_part.items():
            kept += self.thinned_part(
                indices, part, [self.class_of(entries[i].label) for i in indices]
            )
        return [entries[at] for at in sorted(kept)]

    def class_of(self, label: Label | None) -> int | str | None:
        is_class = self.target in ("class", "anomaly")
        return label if is_class and isinstance(label, int | str) else None


def labels_from_cells(cells: list[str], target: Target, width: int = 1) -> Labels | None:
    """From a table's or a list's cells, of which each sample has `width`."""
    if cells and target != "text" and (target == "numbers" or all(map(is_number, cells))):
        values = np.reshape(numbers(cells, decimal_mark(cells)), (-1, width))
        return _numeric_labels(values, target)
    names = (unicodedata.normalize("NFC", cell) for cell in cells)
    return list(names) if cells and width == 1 else None


def labels_from_array(stored: NamedArray, target: Target) -> Labels | None:
    if target == "signal" and stored.shape:
        rows = range(stored.shape[0])
        return [Signal(f"{stored.name}[{row}]", partial(stored.item, row, 1)) for row in rows]
    if target != "numbers" and sum(size > 1 for size in stored.shape) > 2:
        return None  # such as boxes or pictures
    values = np.atleast_1d(stored.read())
    if values.dtype.kind in "SUO" or (target == "text" and values.size == len(values)):
        words = values.reshape(-1).tolist()
        return [w.decode(errors="replace") if isinstance(w, bytes) else str(w) for w in words]
    if values.dtype.kind not in "biuf" or not values.size:
        return None
    values = values.reshape(len(values), -1).astype(np.float64)
    are_shares = (values >= 0).all() and np.allclose(values.sum(axis=1), 1, atol=1e-3)
    if values.shape[1] > 1 and target != "numbers" and are_shares:  # one-hot or smoothed
        values = values.argmax(axis=1)[:, None]
    return _numeric_labels(values, target)


def _numeric_labels(values: Array, target: Target) -> Labels | None:
    """Classes as a list, or numbers as an array with a row for each sample."""
    if target == "numbers" or not (np.isfinite(values).all() and (values == values.round()).all()):
        return values
    return [int(value) for value in values[:, 0]] if values.shape[1] == 1 else None


def part_named(names: Iterable[str]) -> Part | None:
    """The part that a name such as `train2017`, `x_test` or `instances_val` speaks of."""
    words = {word for name in names for word in re.findall("[a-z]+", name.lower())}
    if words & {"train", "training"}:
        return "train"
    return "val" if words & {"val", "valid", "validation", "test", "testing"} else None
