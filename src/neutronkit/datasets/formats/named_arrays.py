"""Arrays by name, as in an .npz file: one for each input, and perhaps labels."""

import math
import re
from collections.abc import Mapping, Sequence

from neutronkit.datasets.dataset import Part
from neutronkit.datasets.listing import Entry, Listing, labels_from_array, part_named
from neutronkit.datasets.media.array_files import NamedArray, in_memory
from neutronkit.errors import NeutronKitError

_SAMPLE_WORDS = ("x", "xs", "images", "image", "imgs", "data", "inputs", "input", "features")
_LABEL_WORDS = ("y", "labels", "label", "ys", "targets", "target")
_PART = "training|train|validation|valid|val|testing|test"
_KEY = re.compile(rf"(?:({_PART})[_-]?)?(.*?)(?:[_-]?({_PART}))?", re.DOTALL)


def folder_name(input_name: str) -> str:
    """An input's name as every file system can spell it."""
    return re.sub(r"[^\w.-]", "_", input_name)


def names_labels(keys: Sequence[str]) -> bool:
    """Whether these names are those of samples and their labels, such as x_train and y_train."""
    words = {_split_key(key)[1] for key in keys}
    return bool(words & {*_LABEL_WORDS} and words & {*_SAMPLE_WORDS})


def array_entries(arrays: Mapping[str, NamedArray], listing: Listing, where: str) -> list[Entry]:
    """One entry, or one for each part with names such as x_train and x_test."""
    names = [tensor.name for tensor in listing.inputs]
    label_key = next((key for key in _matching(arrays, _LABEL_WORDS, "") if key not in names), None)
    if keys := _input_keys([key for key in arrays if key != label_key], names):
        if keys == ["arr_0"] and not label_key and _is_column(arrays, "arr_1", "arr_0"):
            label_key = "arr_1"  # np.savez(file, x, y)
        return [_entry([arrays[key] for key in keys], arrays.get(label_key or ""), None, listing)]
    entries = []
    for part in dict.fromkeys(_split_key(key)[0] for key in arrays) if len(names) == 1 else ():
        samples = _matching(arrays, (names[0].lower(), *_SAMPLE_WORDS), part)
        targets = next((arrays[key] for key in _matching(arrays, _LABEL_WORDS, part)), None)
        if samples:
            entries.append(_entry([arrays[samples[0]]], targets, part_named([part]), listing))
    if not entries:
        raise NeutronKitError(
            f"{where}: it needs an array for each input ({', '.join(names)}), "
            f"but has {', '.join(arrays) or 'none'}."
        )
    return entries


def _entry(
    samples: list[NamedArray], targets: NamedArray | None, part: Part | None, listing: Listing
) -> Entry:
    shape = samples[0].shape
    is_nested = len(shape) > 2 and math.prod(shape[2:]) == listing.inputs[0].size
    if targets and is_nested and targets.shape[:2] == shape[:2]:  # of recordings, or of batches
        targets = in_memory(targets.name, targets.read().reshape(-1, *targets.shape[2:]))
    labels = labels_from_array(targets, listing.target) if targets else None
    return Entry([[array] for array in samples], labels=labels, part=part)


def _input_keys(offered: list[str], names: list[str]) -> list[str] | None:
    spellings = [names, list(map(folder_name, names)), [f"arr_{i}" for i in range(len(names))]]
    if len(names) == 1:
        spellings += [["x"], offered] if len(offered) == 1 else [["x"]]
    return next((keys for keys in spellings if set(keys) <= set(offered)), None)


def _split_key(key: str) -> tuple[str, str]:
    """`X_train` and `train_x` both give ("train", "x")."""
    match = _KEY.fullmatch(key.lower())
    assert match is not None
    return match[1] or match[3] or "", match[2]


def _matching(arrays: Mapping[str, NamedArray], words: Sequence[str], part: str) -> list[str]:
    return [key for word in words for key in arrays if _split_key(key) == (part, word)]


def _is_column(arrays: Mapping[str, NamedArray], key: str, beside: str) -> bool:
    """Whether the only other array has one whole number or word for each sample."""
    if len(arrays) != 2 or key not in arrays:
        return False
    return arrays[key].shape == arrays[beside].shape[:1] and arrays[key].dtype.kind in "iuSU"
