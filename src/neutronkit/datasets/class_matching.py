"""Matching a data set's classes to the model's. What would be a guess is left unmatched."""

import re
from collections.abc import Collection, Sequence

from neutronkit.datasets.annotations import IGNORED
from neutronkit.datasets.class_names import ClassIndex
from neutronkit.datasets.known_classes import COCO_CLASSES, VOC_CLASSES, usual_orders
from neutronkit.datasets.listing import Listing
from neutronkit.errors import NeutronKitError
from neutronkit.wording import counted, some

Label = int | str
"""A class's index, or its name."""

_GIVE_NAMES = "Give --labels a file with the names in the model's order."
_NUMBERED = re.compile(r"([-+]?[0-9]{1,9})(?:\.0*|[ _-]\D.*)?")
_NORMAL = re.compile(r"(^|/)(normal|good|ok|healthy|nominal|false)(/|$)|^0$")


class Unmatched(NeutronKitError):
    """The labels cannot be told in the model's classes. The samples are of use all the same."""


class ModelClasses:
    """What is known of the model's classes. Matching may add their names."""

    def __init__(self, names: tuple[str, ...], count: int | None, source: str) -> None:
        if names and count and len(names) != count and (count, len(names)) != (1, 2):
            hint = "Give one line for each class, in the model's order."
            if count == len(names) + 1:
                hint = "If the model has a background class, add a line for it in its place."
            raise NeutronKitError(
                f"{source}: it has {counted(len(names), 'name')}, but the model has "
                f"{count:,} classes. {hint}"
            )
        self.names, self.count = names, len(names) or count

    def of_samples(self, labels: Collection[Label], listing: Listing) -> dict[Label, int]:
        """The model's class for each label of a whole sample."""
        words = [label for label in labels if isinstance(label, str)]
        index = ClassIndex(self.names)
        named: dict[Label, int] = {w: at for w in words if (at := _find(index, w)) is not None}
        numbered = {label: found for label in labels if (found := _number(label)) is not None}
        # Names decide, unless they are mere numbers of which only some are in the list.
        is_by_name = len(named) >= len(numbered) or any(word not in numbered for word in named)
        matched = named if named and is_by_name else numbered
        if matched is numbered and numbered:
            self._check_indices(set(numbered.values()), listing.has_class_folders)
        what = "folders" if listing.has_class_folders else "labels"
        unknown = some([repr(word) for word in words if word not in matched])
        if unknown and self.names:
            listing.warnings.append(
                f"the {what} {unknown} are not among the model's classes, so their samples have "
                "no label. Spell them as the list of labels does."
            )
        elif unknown and not listing.has_class_folders:
            listing.warnings.append(f"the labels {unknown} are names, and unused. {_GIVE_NAMES}")
        elif unknown and self.count and len(words) > 1:
            listing.notes.append(f"the folders {unknown} are not used as classes. {_GIVE_NAMES}")
        return matched

    def _check_indices(self, indices: set[int], are_folders: bool) -> None:
        low, high = min(indices), max(indices)
        what = "folders" if are_folders else "labels"
        subject = f"the {what} are numbered from {low} to {high}"
        if self.count and (low < 0 or high >= max(self.count, 2)):
            raise Unmatched(
                f"{subject}, and the model's classes from 0 to {self.count - 1}. If they are "
                f"classes, number them from 0, or list them in the model's order with --labels."
            )
        if are_folders and not self.count and low != 0:
            raise Unmatched(f"{subject}, and classes start at 0. {_GIVE_NAMES}")

    def of_objects(self, used: Collection[int], listing: Listing) -> dict[int, int]:
        """The model's class for each class of the listing that has objects."""
        own = tuple(listing.class_names)
        if not own:
            if self.count and max(used, default=0) >= self.count:
                raise Unmatched(f"they have a class {max(used)}, and the model has {self.count}.")
            return {index: index for index in used}
        if not self.names and listing.has_class_order and self.count in (None, len(own)):
            # Exporters sort classes by name, and a model of all COCO's has COCO's own order.
            self.names = COCO_CLASSES if sorted(own) == sorted(COCO_CLASSES) else own
        if not self.names:
            self.names = self._usual_names(own, used, listing)
        return self._by_name(own, used, listing)

    def of_mask_values(self, listing: Listing) -> dict[int, int]:
        """The model's class for each stored value that is not its own class."""
        stored, indices = listing.mask_values or {}, range(len(listing.class_names))
        if listing.mask_values is None or len(indices) < 2:
            return dict(stored)
        matched = self.of_objects(indices, listing)
        table = {index: matched.get(index, IGNORED) for index in indices}
        return table | {value: table.get(index, IGNORED) for value, index in stored.items()}

    def _usual_names(
        self, own: Sequence[str], used: Collection[int], listing: Listing
    ) -> tuple[str, ...]:
        if self.count in (None, 1) and len(own) == 1:
            return tuple(own)
        for names in usual_orders(self.count) if self.count else (VOC_CLASSES, COCO_CLASSES):
            find = ClassIndex(names).find
            if all(find(own[index]) is not None for index in used):
                source = "Pascal VOC" if "tvmonitor" in names else "COCO"
                listing.notes.append(f"the model's classes are taken to be those of {source}.")
                return names
        model = f", and the model has {self.count}" if self.count else ", in no order"
        raise Unmatched(
            f"the data set has {len(own)} classes ({some(own, 3)}){model}. {_GIVE_NAMES}"
        )

    def _by_name(
        self, own: Sequence[str], used: Collection[int], listing: Listing
    ) -> dict[int, int]:
        if tuple(own) == self.names:  # a name may stand twice
            return {index: index for index in used}
        find = ClassIndex(self.names).find
        matched = {index: found for index in used if (found := find(own[index])) is not None}
        unknown = some([own[index] for index in sorted(used) if index not in matched])
        is_renamed = all(find(name) in (None, index) for index, name in enumerate(own))
        if unknown and is_renamed and listing.has_class_order and len(own) == len(self.names):
            listing.warnings.append(
                f"the model has no classes called {unknown}. They are matched by their position."
            )
            return {index: index for index in used}
        if unknown and not matched:
            raise Unmatched(f"the model has none of the classes {unknown}. {_GIVE_NAMES}")
        if unknown:
            listing.warnings.append(f"ignored objects of classes that the model lacks: {unknown}.")
        return matched


def anomaly_classes(labels: Collection[Label], listing: Listing) -> dict[Label, int]:
    """0 for the labels of normal samples, and 1 for all others."""
    normal = {label for label in labels if _NORMAL.search(str(label).lower())}
    if set(labels) == {-1, 1}:  # scikit-learn's convention
        normal = {1}
    if not normal:
        raise Unmatched(
            f"none of {some([repr(label) for label in labels])} marks normal samples. Call their "
            "label or folder `normal`, `good` or 0."
        )
    return {label: int(label not in normal) for label in labels}


def _find(index: ClassIndex, label: str) -> int | None:
    """A label may be a path of folders, and a folder may be called `3_cat`."""
    names = [label, *reversed(label.split("/"))]
    names += [re.sub(r"^[0-9]+[ _.-]+", "", name) for name in names]
    return next((found for name in names if (found := index.find(name)) is not None), None)


def _number(label: Label) -> int | None:
    """The index in `3`, `3_cat` or `animals/3`, but not in a date such as `2024/03`."""
    if isinstance(label, int):
        return label
    *above, name = label.strip().split("/")
    match = _NUMBERED.fullmatch(name)
    return int(match[1]) if match and not any(map(str.isdecimal, above)) else None
