"""Opening the files of a listing, and making a sample of each value that will be used."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from neutronkit.datasets.annotations import Signal
from neutronkit.datasets.class_matching import ModelClasses
from neutronkit.datasets.dataset import Dataset, Frame, Origin, Part, Sample
from neutronkit.datasets.feed import Feed
from neutronkit.datasets.items import open_item
from neutronkit.datasets.labelling import Labeller
from neutronkit.datasets.listing import Entry, Listing
from neutronkit.datasets.media.images import Unreadable
from neutronkit.datasets.selection import RARE, pick
from neutronkit.datasets.values import Value, Values
from neutronkit.errors import NeutronKitError
from neutronkit.frontends.audio import AudioFeatures
from neutronkit.limits import MAX_SAMPLES
from neutronkit.wording import counted, some

_FRAMES_PER_SAMPLE = 25
"""Of a stream, this many frames are opened for each sample that was asked for."""
_STRETCH = 1000
"""A recording that is not used whole gives stretches of this many frames."""


def assemble(entries: list[Entry], listing: Listing, model: ModelClasses) -> Dataset:
    feeds, columns = zip(
        *(_column(entries, listing, at) for at in range(len(listing.inputs))), strict=True
    )
    rows = list(zip(*columns, strict=True))
    entries = [_checked(entry, row, listing) for entry, row in zip(entries, rows, strict=True)]
    labeller = Labeller(entries, listing, model)
    loaders: list[Callable[[], Sample]] = []
    origins: list[Origin] = []
    skipped: list[Unreadable] = []
    for run, (at, indices, stretch) in enumerate(_used(entries, [row[0] for row in rows], listing)):
        if len(loaders) + len(indices) > MAX_SAMPLES:
            raise NeutronKitError(f"the data set has more than {MAX_SAMPLES:,} samples.")
        entry = entries[at]
        for index in indices:
            found = [values.at(index) for values in rows[at]]
            parts = [value for value in found if isinstance(value, Value)]
            if len(parts) < len(found):
                skipped += [value for value in found if isinstance(value, Unreadable)]
                continue
            first = replace(parts[0], photo=next((p.photo for p in parts if p.photo), None))
            unread = labeller.unread_sample(entry, index, first)
            if is_sound := first.stretch is not None:
                unread = replace(unread, frame=Frame(run, index, ()))
            loaders.append(partial(labeller.load, unread, entry, parts))
            clip = first.recording if first.is_frame or entry.is_recording else ""
            classes = labeller.classes(entry, index)
            files = _as_their_files(parts)
            undecoded = partial(labeller.load, unread, entry, files) if files else None
            recording = first.recording + stretch
            origins.append(
                Origin(recording, entry.part, classes, clip, unread.label, is_sound, undecoded)
            )
    warnings = [*_skip_warnings(skipped, len(loaders)), *listing.warnings]
    if not loaders:
        raise NeutronKitError(
            " ".join(["the data set is empty. Give it at least one sample.", *warnings])
        )
    is_preprocessed = any(feed.is_preprocessed for feed in feeds)
    if listing.how.image_flags and not is_preprocessed:
        raise NeutronKitError(
            f"{listing.how.image_flags} cannot apply: the data set holds no pictures for the "
            "model's inputs. Leave the image flags out."
        )
    notes = [*(note for feed in feeds for note in feed.notes), *listing.notes]
    if listing.unopened or sum(row[0].count for row in rows) > len(loaders) + len(skipped):
        notes.append(f"the data set has more than is needed: {len(loaders):,} samples are opened.")
    used = {listing.front_ends.get(tensor.name, listing.front_end) for tensor in listing.inputs}
    front_end = used.pop() if len(used) == 1 and not is_preprocessed else None
    notes[:0] = [f"{front_end}."] if front_end else [f"{x}." for x in listing.front_ends.values()]
    return Dataset(
        loaders,
        tuple(dict.fromkeys(notes)),
        (*warnings, *(warning for feed in feeds for warning in feed.warnings)),
        class_names=model.names,
        label_kinds=frozenset(labeller.kinds),
        preprocessing=listing.how if is_preprocessed else None,
        front_end=front_end,
        assumes_waveform=isinstance(front_end, AudioFeatures) and not listing.front_end,
        origins=origins,
    )


def _as_their_files(values: list[Value]) -> list[Value]:
    """Empty unless each is a picture file of its own."""
    files = [
        replace(value, read=partial(np.fromfile, value.photo.path, np.uint8))
        for value in values
        if value.photo and value.photo.path and not value.is_frame
    ]
    return files if len(files) == len(values) else []


def _column(entries: list[Entry], listing: Listing, at: int) -> tuple[Feed, list[Values]]:
    """One input's feed, and its values in each entry."""
    tensor = listing.inputs[at]
    opened = [[open_item(item, tensor, listing) for item in entry.items[at]] for entry in entries]
    feed = Feed(tensor, listing, [item for items in opened for item in items])
    has_labels = [not isinstance(e.label, Path | Signal | None) for e in entries]
    pairs = zip(opened, has_labels, strict=True)
    return feed, [Values.joined([feed.values(x, has) for x in items]) for items, has in pairs]


def _checked(entry: Entry, row: Sequence[Values], listing: Listing) -> Entry:
    """The entry, with a label for each frame if it has one for each of a stream's recordings."""
    first, count, labels = entry.items[0][0], row[0].count, entry.labels
    name = str(first) if isinstance(first, Path) else first.name
    if any(values.count != count for values in row):
        counts = ", ".join(f"{t.name}: {v.count}" for t, v in zip(listing.inputs, row, strict=True))
        raise NeutronKitError(f"{name}: the inputs have unequal sample counts ({counts}).")
    if entry.is_single and count != 1 and not listing.is_stream and not isinstance(first, Path):
        raise NeutronKitError(f"{name}: it holds {count} samples. Give one at a time.")
    if row[0].labels is not None:
        return replace(entry, labels=row[0].labels)
    if labels is None or len(labels) == count:
        return entry
    length = row[0].recording_length or count
    if listing.is_stream and len(labels) * length == count:
        return replace(entry, labels=[label for label in labels for _ in range(length)])
    raise NeutronKitError(f"{name}: it has {count} samples but {len(labels)} labels.")


def _used(
    entries: list[Entry], values: list[Values], listing: Listing
) -> Iterator[tuple[int, Sequence[int], str]]:
    """An entry's position, the indices of samples in it, and a name if they are a stretch."""
    totals = Counter[Part | None]()
    for entry, each in zip(entries, values, strict=True):
        totals[entry.part] += each.count
    firsts = (each.at(0) for each in values if each.count)
    is_stream = listing.is_stream or all(isinstance(x, Value) and x.stretch for x in firsts)
    most = (listing.most or math.inf) * (_FRAMES_PER_SAMPLE if is_stream else 1)
    due = 1.0  # how many more stretches the share of frames so far is worth
    for at, (entry, each) in enumerate(zip(entries, values, strict=True)):
        share = most / max(1, totals[entry.part])
        if share >= 1 or each.count < 2:
            yield at, range(each.count), ""
        elif not is_stream:
            labels = [None] * each.count if entry.labels is None else entry.labels
            count, classes = math.ceil(share * each.count), list(map(listing.class_of, labels))
            yield at, pick(classes, count, least=2 * RARE), ""
        else:
            length = each.recording_length or each.count
            for start in range(0, each.count, length):
                for first in range(start, start + length, _STRETCH):
                    if (due := due + share) >= 1:
                        due -= 1
                        yield at, range(first, min(first + _STRETCH, start + length)), f"@{first}"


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
