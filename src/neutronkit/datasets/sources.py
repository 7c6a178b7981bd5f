"""Opening a data set, in whichever form the user has it."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from neutronkit.datasets import folders, images
from neutronkit.datasets.array_files import StoredArray, open_npy, open_npz
from neutronkit.datasets.class_names import Labels, read_class_names
from neutronkit.datasets.dataset import Dataset, Sample
from neutronkit.datasets.feed import Feed, Value
from neutronkit.datasets.preprocessing import Preprocessing
from neutronkit.errors import NeutronKitError
from neutronkit.files import PathLike, cause_of
from neutronkit.graph import Array, Tensor
from neutronkit.wording import some

Data = PathLike | Array | Mapping[str, Any] | Iterable[Any] | Callable[[], Iterable[Any]]
"""A folder or file; an array or arrays by input name; or an iterable of single samples."""

_Loader = Callable[[], Sample]
_LABEL_KEYS = ("y", "labels", "label")


def open_dataset(
    data: Data,
    inputs: Sequence[Tensor],
    preprocessing: Preprocessing | None = None,
    *,
    labels: Labels | None = None,
    class_count: int | None = None,
) -> Dataset:
    """Samples for a model with these inputs. Sizes are checked now; contents are read later."""
    if not inputs:
        raise NeutronKitError("the model has no inputs, so it takes no data set.")
    opener = _Opener(inputs, preprocessing or Preprocessing())
    if isinstance(data, Dataset):
        return data.mapped(lambda sample: opener.one_sample(sample, sample.name))
    if isinstance(data, str | os.PathLike):
        try:
            loaders = opener.path(Path(data))
        except OSError as error:
            name = error.filename or os.fspath(data)
            raise NeutronKitError(
                f"{name}: cannot read the data set: {cause_of(error)}."
            ) from error
    elif isinstance(data, Mapping):
        loaders = opener.named({key: np.asarray(data[key]) for key in data}, "the data")
    elif hasattr(data, "__array__"):
        loaders = opener.named({"data": np.asarray(data)}, "the data")
    else:
        loaders = opener.iterable(data() if callable(data) else data)
    if not loaders:
        raise NeutronKitError("the data set is empty. Give it at least one sample.")
    notes = dict.fromkeys(note for feed in opener.feeds for note in feed.notes)
    names = () if labels is None else read_class_names(labels)
    return Dataset(loaders, tuple(notes), opener.warnings(), class_names=names)


class _Opener:
    def __init__(self, inputs: Sequence[Tensor], preprocessing: Preprocessing) -> None:
        self.feeds = [Feed(tensor, preprocessing) for tensor in inputs]
        self.names = [tensor.name for tensor in inputs]
        self.ignored: list[Path] = []

    def warnings(self) -> tuple[str, ...]:
        if not self.ignored:
            return ()
        listed = some([path.name for path in self.ignored], 3)
        return (f"ignored what is not a sample: {listed}.",)

    def path(self, path: Path) -> list[_Loader]:
        if not path.exists():
            raise NeutronKitError(f"{path}: no such file or folder. Check the data set's path.")
        by_input = folders.input_folders(path, [feed.tensor for feed in self.feeds])
        if all(by_input):
            columns = [
                [value for file in self._files(folder) for value in _values(file, feed)]
                for feed, folder in zip(self.feeds, filter(None, by_input), strict=True)
            ]
            return self._rows(columns, str(path))
        files = self._files(path) if path.is_dir() else [path]
        if len(self.feeds) > 1 and any(file.suffix.lower() != ".npz" for file in files):
            missing = [name for name, at in zip(self.names, by_input, strict=True) if not at]
            raise NeutronKitError(
                f"{path}: the model has {len(self.feeds)} inputs, so the data set needs a "
                f"subfolder for each. Missing: {', '.join(map(folders.folder_name, missing))}."
            )
        return [row for file in files for row in self._file(file, folders.class_index(file, path))]

    def _files(self, folder: Path) -> list[Path]:
        files, others = folders.sample_files(folder)
        if not files:
            raise folders.no_samples(folder, others)
        self.ignored += others
        return files

    def _file(self, path: Path, label: int | None) -> list[_Loader]:
        if path.suffix.lower() == ".npz":
            return self.named(open_npz(path), str(path))
        return self._rows([_values(path, self.feeds[0])], str(path), lambda _: label)

    def named(self, arrays: Mapping[str, Array | StoredArray], where: str) -> list[_Loader]:
        """Arrays by input name, perhaps with labels. A single input's may have any name."""
        label_key = next((k for k in _LABEL_KEYS if k in arrays and k not in self.names), None)
        keys = self._keys([key for key in arrays if key != label_key], where)
        columns = [
            feed.array(arrays[key], getattr(arrays[key], "name", key))
            for feed, key in zip(self.feeds, keys, strict=True)
        ]
        labels = _labels(arrays[label_key], len(columns[0]), where) if label_key else None
        return self._rows(columns, where, lambda index: labels[index] if labels else None)

    def _keys(self, offered: list[str], where: str) -> list[str]:
        spellings = [self.names, list(map(folders.folder_name, self.names))]
        spellings.append([f"arr_{index}" for index in range(len(self.names))])
        if len(self.names) == 1:
            spellings += [["x"], offered] if len(offered) == 1 else [["x"]]
        for keys in spellings:
            if set(keys) <= set(offered):
                return keys
        raise NeutronKitError(
            f"{where}: it needs an array for each input ({', '.join(self.names)}), "
            f"but has {', '.join(offered) or 'none'}."
        )

    def _rows(
        self,
        columns: list[list[Value]],
        where: str,
        label_of: Callable[[int], int | None] = lambda _: None,
    ) -> list[_Loader]:
        if len({len(column) for column in columns}) > 1:
            counts = ", ".join(f"{n}: {len(c)}" for n, c in zip(self.names, columns, strict=True))
            raise NeutronKitError(f"{where}: the inputs have unequal sample counts ({counts}).")

        def load(index: int) -> Sample:
            arrays = tuple(column[index].read() for column in columns)
            return Sample(columns[0][index].name, arrays, label_of(index))

        return [partial(load, index) for index in range(len(columns[0]))]

    def iterable(self, items: object) -> list[_Loader]:
        if isinstance(items, Sequence) and not isinstance(items, bytes):
            return [partial(self._item, items, index) for index in range(len(items))]
        if not isinstance(items, Iterable) or isinstance(items, bytes):
            raise NeutronKitError(
                f"a data set must be a path, an array or an iterable, not {type(items).__name__}."
            )
        return _spooled(self.one_sample(item, f"sample {i}") for i, item in enumerate(items))

    def _item(self, items: Sequence[Any], index: int) -> Sample:
        return self.one_sample(items[index], f"sample {index}")

    def one_sample(self, item: Any, name: str) -> Sample:
        """An array, a file, arrays by input name, or arrays in order and perhaps a label."""
        count, label = len(self.feeds), None
        if isinstance(item, Sample):
            item, label = item.arrays, item.label
        elif isinstance(item, tuple) and len(item) == count + 1 and np.ndim(item[-1]) == 0:
            item, label = item[:-1], int(item[-1])
        if isinstance(item, str | os.PathLike):
            loaders = self.path(Path(item))
        elif isinstance(item, Mapping):
            loaders = self.named({key: np.asarray(item[key]) for key in item}, name)
        else:
            parts = item if isinstance(item, list | tuple) and len(item) == count else [item]
            if len(parts) != count:
                raise NeutronKitError(f"{name}: give one array for each of the {count} inputs.")
            pairs = zip(self.feeds, parts, strict=True)
            loaders = self._rows([feed.array(np.asarray(part), name) for feed, part in pairs], name)
        if len(loaders) != 1:
            raise NeutronKitError(f"{name}: it holds {len(loaders)} samples. Give one at a time.")
        sample = loaders[0]()
        return sample if label is None else replace(sample, label=label)


def _values(path: Path, feed: Feed) -> list[Value]:
    suffix = path.suffix.lower()
    if suffix in images.SUFFIXES:
        return [feed.image_file(path)]
    if suffix == ".npy":
        return feed.array(open_npy(path), str(path))
    if suffix == ".npz":
        arrays = list(open_npz(path).values())
        if len(arrays) != 1:
            raise NeutronKitError(f"{path}: in an input's folder, it must hold one array.")
        return feed.array(arrays[0], str(path))
    return [feed.raw_file(path)]


def _labels(stored: Array | StoredArray, count: int, where: str) -> list[int] | None:
    """Class indices, from indices or one-hot rows. Other targets, such as boxes, give none."""
    labels = np.asarray(stored[...])
    if labels.ndim == 2 and labels.shape[1] > 1 and np.isin(labels, (0, 1)).all():
        labels = labels.argmax(axis=1)
    if labels.squeeze().ndim > 1 or labels.dtype.kind not in "biuf" or (labels % 1).any():
        return None
    if labels.size != count:
        raise NeutronKitError(f"{where}: it has {count} samples but {labels.size} labels.")
    return [int(label) for label in labels.reshape(-1)]


def _spooled(samples: Iterator[Sample]) -> list[_Loader]:
    """An iterator can be read only once, so its samples wait in temporary files."""
    folder = Path(tempfile.mkdtemp(prefix="neutronkit-"))

    def load(index: int, name: str, label: int | None) -> Sample:
        with np.load(folder / f"{index}.npz") as arrays:
            return Sample(name, tuple(arrays.values()), label)

    weakref.finalize(load, shutil.rmtree, folder, ignore_errors=True)
    loaders: list[_Loader] = []
    for index, sample in enumerate(samples):
        np.savez(folder / f"{index}.npz", *sample.arrays)
        loaders.append(partial(load, index, sample.name, sample.label))
    return loaders
