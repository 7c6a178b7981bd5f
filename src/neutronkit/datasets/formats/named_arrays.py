"""Arrays by name, as in an .npz file: one for each input, and perhaps labels."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from neutronkit.datasets.listing import Entry, Label, part_named
from neutronkit.datasets.media.array_files import NamedArray
from neutronkit.errors import NeutronKitError
from neutronkit.graph import Tensor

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


def array_entries(
    arrays: Mapping[str, NamedArray], inputs: Sequence[Tensor], where: str
) -> list[Entry]:
    """One entry, or one for each part with names such as x_train and x_test."""
    names = [tensor.name for tensor in inputs]
    label_key = next((key for key in _matching(arrays, _LABEL_WORDS, "") if key not in names), None)
    if keys := _input_keys([key for key in arrays if key != label_key], names):
        if keys == ["arr_0"] and not label_key and _is_column(arrays, "arr_1", "arr_0"):
            label_key = "arr_1"  # np.savez(file, x, y)
        labels = _labels(arrays[label_key]) if label_key else None
        return [Entry([[arrays[key]] for key in keys], labels=labels)]
    entries = []
    for part in dict.fromkeys(_split_key(key)[0] for key in arrays) if len(names) == 1 else ():
        samples = _matching(arrays, (names[0].lower(), *_SAMPLE_WORDS), part)
        label_keys = _matching(arrays, _LABEL_WORDS, part)
        if samples:
            labels = _labels(arrays[label_keys[0]]) if label_keys else None
            entries.append(Entry([[arrays[samples[0]]]], labels=labels, part=part_named([part])))
    if not entries:
        raise NeutronKitError(
            f"{where}: it needs an array for each input ({', '.join(names)}), "
            f"but has {', '.join(arrays) or 'none'}."
        )
    return entries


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


def _labels(stored: NamedArray) -> list[Label] | None:
    """From indices, names or one-hot rows. Other targets, such as boxes, give none."""
    if sum(size > 1 for size in stored.shape) > 2:
        return None
    labels = stored.read()
    if labels.dtype.kind in "SUO":
        words = labels.reshape(-1).tolist()
        return [w.decode(errors="replace") if isinstance(w, bytes) else str(w) for w in words]
    if labels.ndim == 2 and labels.shape[1] > 1 and np.isin(labels, (0, 1)).all():
        if not (labels.sum(axis=1) == 1).all():
            return None  # several classes at once
        labels = labels.argmax(axis=1)
    with np.errstate(invalid="ignore"):
        if labels.squeeze().ndim > 1 or labels.dtype.kind not in "biuf" or (labels % 1).any():
            return None
    return [int(label) for label in labels.reshape(-1)]
