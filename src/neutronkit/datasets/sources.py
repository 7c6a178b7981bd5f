"""Opening a data set, in whichever form the user has it."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from neutronkit.datasets.array_shapes import stacking_of_values
from neutronkit.datasets.class_matching import ModelClasses
from neutronkit.datasets.class_names import Labels, read_class_names
from neutronkit.datasets.dataset import Dataset, Origin, Sample
from neutronkit.datasets.feed import Feed, Value
from neutronkit.datasets.formats import (
    coco,
    file_lists,
    folders,
    iterables,
    masks,
    ultralytics,
    voc,
)
from neutronkit.datasets.input_types import as_input_type
from neutronkit.datasets.items import open_item
from neutronkit.datasets.kinds import DatasetKind, dataset_kind
from neutronkit.datasets.labelling import Labeller
from neutronkit.datasets.listing import Entry, Listing
from neutronkit.datasets.media.images import Unreadable
from neutronkit.errors import NeutronKitError
from neutronkit.files import PathLike, cause_of
from neutronkit.graph import Array, Tensor
from neutronkit.limits import MAX_SAMPLES
from neutronkit.preprocessing import Preprocessing
from neutronkit.wording import counted, some


@dataclass(frozen=True)
class Recordings:
    """Data for a streaming model. An item of a list, or a label, may stand for many frames."""

    data: "Data"


Data = (
    PathLike | Array | Mapping[str, Any] | Iterable[Any] | Callable[[], Iterable[Any]] | Recordings
)
"""A folder or file; an array or arrays by input name; or an iterable of single samples."""


def open_dataset(
    data: Data,
    inputs: Sequence[Tensor],
    preprocessing: Preprocessing | None = None,
    *,
    labels: Labels | None = None,
    class_count: int | None = None,
) -> Dataset:
    """Samples for a model with these inputs. Sizes and labels are checked now, and read later.

    Args:
        inputs: The inputs that the data is for. It may hold others too.
        labels: The names of the model's classes, in its order.
        class_count: How many classes the model has. Labels that do not fit are left off.
    """
    if not inputs:
        raise NeutronKitError("the model has no inputs, so it takes no data set.")
    names = () if labels is None else read_class_names(labels)
    is_stream = isinstance(data, Recordings)
    data = data.data if isinstance(data, Recordings) else data
    try:
        kind = dataset_kind(data, [tensor.name for tensor in inputs])
        if isinstance(data, Dataset):
            refitted = data.mapped(partial(_refitted, inputs))
            return replace(refitted, class_names=data.class_names or names)
        source = os.fspath(labels) if isinstance(labels, str | os.PathLike) else "the labels"
        model = ModelClasses(names, class_count, source)
        listing = _list(kind, data, inputs, model.count)
        return _assemble(listing, inputs, preprocessing or Preprocessing(), model, is_stream)
    except OSError as error:
        if not error.filename and not isinstance(data, str | os.PathLike):
            raise  # from the user's own iterator
        raise NeutronKitError(
            f"{error.filename or data}: cannot read the data set: {cause_of(error)}."
        ) from error


def _list(
    kind: DatasetKind, data: Any, inputs: Sequence[Tensor], class_count: int | None
) -> Listing:
    readers: dict[DatasetKind, Callable[[], Listing]] = {
        "arrays": lambda: iterables.read_arrays(data, inputs),
        "iterable": lambda: iterables.read_iterable(data, inputs),
        "file": lambda: folders.read_file(Path(data), inputs),
        "file_list": lambda: file_lists.read_file_list(Path(data), inputs),
        "folder": lambda: folders.read_folder(Path(data), inputs),
        "input_folders": lambda: folders.read_input_folders(Path(data), inputs),
        "ultralytics": lambda: ultralytics.read_ultralytics(Path(data)),
        "coco": lambda: coco.read_coco(Path(data), class_count),
        "voc": lambda: voc.read_voc(Path(data)),
        "masks": lambda: masks.read_masks(Path(data)),
    }
    listing = readers[kind]()
    if any(len(entry.items) != len(inputs) for entry in listing.entries):
        raise NeutronKitError(
            f"{data}: it has only photos, and the model has {len(inputs)} inputs: "
            f"{some([tensor.name for tensor in inputs])}. Make the others constant with "
            "--set-input-value, or give a subfolder for each input."
        )
    return listing


def _assemble(
    listing: Listing,
    inputs: Sequence[Tensor],
    how: Preprocessing,
    model: ModelClasses,
    is_stream: bool,
) -> Dataset:
    feeds, columns = zip(
        *(_column(listing, inputs, at, how) for at in range(len(inputs))), strict=True
    )
    labeller = Labeller(listing, model)
    loaders: list[Callable[[], Sample]] = []
    origins: list[Origin] = []
    skipped: list[Unreadable] = []
    for listed, *values in zip(listing.entries, *columns, strict=True):
        entry = _by_frame(listed, values[0]) if is_stream else listed
        for index, row in enumerate(_rows(entry, values, inputs)):
            if problems := [value for value in row if isinstance(value, Unreadable)]:
                skipped += problems
                continue
            parts = [value for value in row if isinstance(value, Value)]
            photo = next((part.photo for part in parts if part.photo), None)
            labelled, kinds = labeller.for_sample(entry, index, parts[0].name, photo)
            unread = Sample(parts[0].name, (), photo=photo)
            loaders.append(partial(_load, unread, parts, labelled))
            origins.append(Origin(parts[0].recording, entry.part, kinds))
        if len(loaders) > MAX_SAMPLES:
            raise NeutronKitError(f"the data set has more than {MAX_SAMPLES:,} samples.")
    warnings = [*_skip_warnings(skipped, len(loaders)), *listing.warnings]
    if not loaders:
        raise NeutronKitError(
            " ".join(["the data set is empty. Give it at least one sample.", *warnings])
        )
    is_preprocessed = any(feed.is_preprocessed for feed in feeds)
    if how.image_flags and not is_preprocessed:
        raise NeutronKitError(
            f"{how.image_flags} cannot apply: the data set holds no pictures for the model's "
            "inputs. Leave the image flags out."
        )
    return Dataset(
        loaders,
        tuple(dict.fromkeys([*(note for feed in feeds for note in feed.notes), *listing.notes])),
        (*warnings, *(warning for feed in feeds for warning in feed.warnings)),
        class_names=model.names,
        label_kinds=frozenset(kind for origin in origins for kind in origin.label_kinds),
        preprocessing=how if is_preprocessed else None,
        origins=origins,
    )


def _column(
    listing: Listing, inputs: Sequence[Tensor], at: int, how: Preprocessing
) -> tuple[Feed, list[list[Value | Unreadable]]]:
    """One input's feed, and its values in each entry."""
    opened = [[open_item(item, inputs[at], how) for item in e.items[at]] for e in listing.entries]
    feed = Feed(inputs[at], how, [item for items in opened for item in items], len(inputs) == 1)
    return feed, [[value for item in items for value in feed.values(item)] for items in opened]


def _by_frame(entry: Entry, values: list[Value | Unreadable]) -> Entry:
    """Let an entry hold many frames, each with its recording's label if that has only one."""
    names = [value.recording if isinstance(value, Value) else "" for value in values]
    recordings, labels = dict.fromkeys(names), entry.labels
    if labels is not None and len(labels) == len(recordings):
        by_recording = dict(zip(recordings, labels, strict=True))
        labels = [by_recording[name] for name in names]
    return replace(entry, labels=labels, is_single=False)


def _rows(
    entry: Entry, columns: list[list[Value | Unreadable]], inputs: Sequence[Tensor]
) -> Iterator[tuple[Value | Unreadable, ...]]:
    first, count = entry.items[0][0], len(columns[0])
    name = str(first) if isinstance(first, Path) else first.name
    if any(len(column) != count for column in columns):
        counts = ", ".join(f"{t.name}: {len(c)}" for t, c in zip(inputs, columns, strict=True))
        raise NeutronKitError(f"{name}: the inputs have unequal sample counts ({counts}).")
    if entry.is_single and count != 1 and not isinstance(first, Path):
        raise NeutronKitError(f"{name}: it holds {count} samples. Give one at a time.")
    if entry.labels is not None and len(entry.labels) != count:
        raise NeutronKitError(f"{name}: it has {count} samples but {len(entry.labels)} labels.")
    return zip(*columns, strict=True)


def _skip_warnings(skipped: Sequence[Unreadable], kept: int) -> list[str]:
    """A few damaged files are skipped. As many as the good ones mean that something else is off."""
    if not skipped:
        return []
    if len(skipped) == 1 and kept <= 1:
        raise skipped[0]
    named = [f"{problem.path} ({problem.reason})" for problem in skipped]
    if len(skipped) >= kept:
        raise NeutronKitError(
            f"{len(skipped):,} files cannot be read, and only {kept:,} can: {some(named)}. "
            "Remove or replace them."
        )
    return [f"skipped {counted(len(skipped), 'damaged file')}: {', '.join(named)}."]


def _load(unread: Sample, parts: list[Value], labelled: Callable[[Sample], Sample]) -> Sample:
    return labelled(replace(unread, arrays=tuple(part.read() for part in parts)))


def _refitted(inputs: Sequence[Tensor], sample: Sample) -> Sample:
    """A sample that was prepared for one form of a model, for another."""
    if len(sample.arrays) != len(inputs):
        raise NeutronKitError(
            f"{sample.name}: give one array for each of the {len(inputs)} inputs."
        )
    arrays = []
    for array, tensor in zip(sample.arrays, inputs, strict=True):
        stacking = stacking_of_values(array.shape, tensor.shape)
        if stacking is None or array.size != tensor.size:
            raise NeutronKitError(
                f"{sample.name}: its shape is {list(array.shape)}, but input {tensor.name!r} "
                f"takes {list(tensor.shape)}."
            )
        arrays.append(as_input_type(stacking.arrange(array), tensor, sample.name))
    return replace(sample, arrays=tuple(arrays))
