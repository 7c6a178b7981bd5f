"""Giving each sample its labels, in the model's classes and the photo's pixels."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from neutronkit.datasets import file_types
from neutronkit.datasets.annotations import ClassMask, Signal
from neutronkit.datasets.class_masks import MaskReader
from neutronkit.datasets.class_matching import ModelClasses, Unmatched, anomaly_classes
from neutronkit.datasets.class_names import ClassIndex
from neutronkit.datasets.dataset import LabelKind, Sample
from neutronkit.datasets.items import only_array, read_map
from neutronkit.datasets.listing import Entry, Label, Listing
from neutronkit.datasets.media.audio import Sound
from neutronkit.datasets.media.images import open_mask
from neutronkit.datasets.objects import ObjectMaker, check_size
from neutronkit.datasets.values import Value
from neutronkit.graph import Array
from neutronkit.wording import counted


class Labeller:
    """Labels that cannot be matched to the model are left off, and the listing gets a warning."""

    def __init__(self, entries: Sequence[Entry], listing: Listing, model: ModelClasses) -> None:
        self._listing = listing
        self._classes: dict[int | str, int] = {}
        self._objects: ObjectMaker | None = None
        self._masks: MaskReader | None = None
        self.kinds: set[LabelKind] = set()
        labels = [x for e in entries for x in ([e.label] if e.labels is None else e.labels)]
        classes = [x for x in dict.fromkeys(map(listing.class_of, labels)) if x is not None]
        # Whole numbers are no classes beside fractions, or if there are many for a single output.
        is_count = model.count == 1 and sum(isinstance(name, int) for name in classes) > 2
        self._are_numbers = any(isinstance(label, np.ndarray) for label in labels) or (
            is_count and listing.target == "class"
        )
        if classes and not self._are_numbers:
            with self._unless_unmatched("labels", is_minor=not model.count):
                match = anomaly_classes if listing.target == "anomaly" else model.of_samples
                self._classes = match(classes, listing)
        if marks := [entry.marks for entry in entries if entry.marks]:
            used = {each.class_index for photo in marks for each in photo.objects}
            with self._unless_unmatched("boxes"):
                matched = model.of_objects(used, listing)
                self._objects = objects = ObjectMaker(marks, matched, listing.keypoint_sigmas)
                self.kinds |= objects.kinds
                if objects.without_outline and not objects.has_masks:
                    lacking = counted(objects.without_outline, "object")
                    listing.notes.append(f"masks are not judged: {lacking} have only a box.")
        if masks := [entry.mask for entry in entries if entry.mask]:
            with self._unless_unmatched("masks"):
                self._masks = MaskReader(masks, model.count, model.of_mask_values(listing))
        self._background = ClassIndex(model.names).find("background")
        is_semantic = self._background is not None or model.count == 1
        self._draws_masks = "instance_masks" in self.kinds and is_semantic and not masks
        if self._masks or self._draws_masks:
            self.kinds.add("class_mask")

    @contextmanager
    def _unless_unmatched(self, what: str, is_minor: bool = False) -> Iterator[None]:
        try:
            yield
        except Unmatched as reason:
            messages = self._listing.notes if is_minor else self._listing.warnings
            messages.append(f"no {what} are used: {reason}")

    def classes(self, entry: Entry, index: int) -> tuple[Hashable, ...]:
        """The classes by which a sample is split, whether or not the model's are known."""
        if entry.marks:
            return tuple(dict.fromkeys(each.class_index for each in entry.marks.objects))
        name = None if self._are_numbers else self._listing.class_of(entry.label_at(index))
        return () if name is None else (name,)

    def unread_sample(self, entry: Entry, index: int, value: Value) -> Sample:
        """A sample without its arrays and objects. Its labels are checked against its photo."""
        sample = Sample(value.name, (), photo=value.photo)
        size = (value.photo.width, value.photo.height) if value.photo else (0, 0)
        if self._objects and entry.marks and entry.marks.size:
            check_size(value.name, size, entry.marks.size)
        if self._masks and entry.mask:
            check_size(value.name, size, open_mask(entry.mask).size)
            sample = replace(sample, mask=self._masks.mask(entry.mask, size))
        elif self._draws_masks and self._objects and entry.marks:
            draw = partial(self._objects.class_mask, entry.marks, size, self._background)
            sample = replace(sample, mask=ClassMask(Path(value.name), draw))
        return self._labelled(sample, entry.label_at(index), index, value)

    def _labelled(self, sample: Sample, label: Label | None, index: int, value: Value) -> Sample:
        if isinstance(label, Path):
            label = Signal(str(label), partial(_read_signal, label, index, value))
        if isinstance(label, Signal):
            self.kinds.add("signal")
            return replace(sample, signal=label)
        if isinstance(label, np.ndarray | int) and self._are_numbers:
            self.kinds.add("numbers")
            return replace(sample, numbers=np.array(label, np.float64).ravel())
        if isinstance(label, str) and self._listing.target == "text":
            self.kinds.add("text")
            return replace(sample, text=str(label))
        if isinstance(label, int | str) and label in self._classes:
            self.kinds.add("class")
            return replace(sample, label=self._classes[label])
        return sample

    def load(self, sample: Sample, entry: Entry, values: Sequence[Value]) -> Sample:
        objects = None
        if self._objects and entry.marks and (photo := sample.photo):
            objects = self._objects.make(entry.marks, (photo.width, photo.height))
        stretch, arrays = values[0].stretch, tuple(value.read() for value in values)
        sound = stretch[0].read(*stretch[1:]) if stretch else None
        return replace(sample, arrays=arrays, objects=objects, sound=sound)


@lru_cache(maxsize=4)
def _twin(source: Sound, path: Path) -> Sound:
    """Opened once for all of a recording's frames."""
    return Sound(path, source.rate)


def _read_signal(path: Path, index: int, value: Value) -> Array:
    """The part of a target's file that belongs to a sample."""
    if file_types.suffix(path) in file_types.AUDIO:
        if value.stretch is None:
            whole = Sound(path, None)
            return whole.read(0, whole.length)
        source, start, length = value.stretch
        return _twin(source, path).read(start, length)
    if file_types.suffix(path) in file_types.IMAGES or (value.photo and value.photo.path):
        return read_map(path)
    array = only_array(path)
    return array.item(index, 1) if value.name.endswith(f"[{index}]") else array.read()
