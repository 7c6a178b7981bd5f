"""Giving each sample its labels, in the model's classes and the photo's pixels."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from neutronkit.datasets.annotations import Photo
from neutronkit.datasets.class_masks import MaskReader
from neutronkit.datasets.class_matching import ModelClasses, Unmatched
from neutronkit.datasets.dataset import LabelKind, Sample
from neutronkit.datasets.listing import Entry, Label, Listing
from neutronkit.datasets.objects import ObjectMaker, check_size
from neutronkit.wording import counted


class Labeller:
    """Labels that cannot be matched to the model are left off, and the listing gets a warning."""

    def __init__(self, listing: Listing, model: ModelClasses) -> None:
        self._listing = listing
        self._classes: dict[Label, int] = {}
        self._objects: ObjectMaker | None = None
        self._masks: MaskReader | None = None
        entries = listing.entries
        labels = dict.fromkeys(entry.label for entry in entries)
        labels |= dict.fromkeys(label for entry in entries for label in entry.labels or ())
        if named := [label for label in labels if label is not None]:
            with self._unless_unmatched("labels", is_minor=not model.count):
                self._classes = model.of_samples(named, listing)
        if marks := [entry.marks for entry in entries if entry.marks]:
            used = {each.class_index for photo in marks for each in photo.objects}
            with self._unless_unmatched("boxes"):
                self._objects = ObjectMaker(marks, model.of_objects(used, listing))
                if self._objects.has_masks and self._objects.without_outline:
                    lacking = counted(self._objects.without_outline, "object")
                    listing.notes.append(f"the box stands in for the outline of {lacking}.")
        if masks := [entry.mask for entry in entries if entry.mask]:
            with self._unless_unmatched("masks"):
                self._masks = MaskReader(masks, model.count)

    @contextmanager
    def _unless_unmatched(self, what: str, is_minor: bool = False) -> Iterator[None]:
        try:
            yield
        except Unmatched as reason:
            messages = self._listing.notes if is_minor else self._listing.warnings
            messages.append(f"no {what} are used: {reason}")

    def for_sample(
        self, entry: Entry, index: int, name: str, photo: Photo | None
    ) -> tuple[Callable[[Sample], Sample], frozenset[LabelKind]]:
        """A function that adds the labels of an entry's sample, and which kinds it adds."""
        given = entry.labels[index] if entry.labels else entry.label
        label = None if given is None else self._classes.get(given)
        size = (photo.width, photo.height) if photo else (0, 0)
        maker, marks = self._objects, entry.marks
        if maker and marks and marks.size:
            check_size(name, size, marks.size)
        mask = self._masks.mask(entry.mask, name, size) if self._masks and entry.mask else None

        def labelled(sample: Sample) -> Sample:
            objects = maker.make(marks, size) if maker and marks else None
            return replace(sample, label=label, objects=objects, mask=mask)

        has: dict[LabelKind, object] = {
            "class": label is not None,
            "boxes": maker and marks,
            "instance_masks": maker and marks and maker.has_masks,
            "keypoints": maker and marks and maker.keypoint_count,
            "class_mask": mask,
        }
        return labelled, frozenset(kind for kind, present in has.items() if present)
