"""Samples that a Python program gives one at a time."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from neutronkit.datasets.dataset import Sample
from neutronkit.datasets.formats.folders import read_file, read_folder
from neutronkit.datasets.formats.named_arrays import array_entries
from neutronkit.datasets.listing import Entry, Listing, labels_from_array
from neutronkit.datasets.media.array_files import NamedArray, in_memory
from neutronkit.datasets.media.spool import Spool
from neutronkit.errors import NeutronKitError
from neutronkit.files import cause_of
from neutronkit.limits import MAX_SAMPLES


def read_arrays(data: Any, listing: Listing) -> list[Entry]:
    named = data if isinstance(data, Mapping) else {"data": data}
    arrays = {str(key): in_memory(str(key), named[key]) for key in named}
    return array_entries(arrays, listing, "the data")


def read_iterable(data: Any, listing: Listing) -> list[Entry]:
    """An iterator can be read only once, so its arrays wait in a temporary file."""
    items = data() if callable(data) else data
    if not hasattr(items, "__iter__"):
        if not hasattr(items, "__len__"):
            raise NeutronKitError(f"the data set's function gave a {type(items).__name__}.")
        items = map(items.__getitem__, range(len(items)))  # such as PyTorch's data sets
    spool = None if isinstance(items, list | tuple) else Spool()
    entries = []
    for index, item in enumerate(items):
        if index == MAX_SAMPLES:
            raise NeutronKitError(f"the data set has more than {MAX_SAMPLES:,} samples.")
        entries.append(_entry(item, f"sample {index}", listing, spool))
    return listing.thinned(entries)


def _entry(item: Any, name: str, listing: Listing, spool: Spool | None) -> Entry:
    """An array, a file, arrays by input name, or arrays in order and perhaps a label."""

    def kept(values: Any) -> NamedArray:
        array = in_memory(name, values)
        if spool is None or array.dtype.hasobject:
            return array
        try:
            return NamedArray(name, array.shape, array.dtype, spool.keep(array.read()))
        except OSError as error:
            raise NeutronKitError(
                f"{name}: cannot keep it in a temporary file: {cause_of(error)}. Set TMPDIR."
            ) from error

    inputs, given = listing.inputs, None
    if isinstance(item, Sample):
        item, given = item.arrays, item.label
    elif isinstance(item, tuple) and len(item) == len(inputs) + 1:
        is_bare_vector = not any(isinstance(x, str | os.PathLike) or np.ndim(x) for x in item)
        item, given = (
            (item, None) if is_bare_vector and inputs[0].size > 1 else (item[:-1], item[-1])
        )
    labels = (
        None if given is None else labels_from_array(kept(np.asarray(given)[None]), listing.target)
    )
    if isinstance(item, tuple) and len(item) == 1 and isinstance(item[0], str | os.PathLike):
        item = item[0]
    if isinstance(item, str | os.PathLike):
        entries = (read_folder if os.path.isdir(item) else read_file)(Path(item), listing)
        listing.has_class_folders = False
    elif isinstance(item, Mapping):
        entries = array_entries({key: kept(item[key]) for key in item}, listing, name)
    else:
        parts = item if isinstance(item, list | tuple) and len(item) == len(inputs) else [item]
        if len(parts) != len(inputs):
            raise NeutronKitError(f"{name}: give one array for each of the {len(inputs)} inputs.")
        entries = [Entry([[kept(part)] for part in parts])]
    if len(entries) != 1:
        raise NeutronKitError(f"{name}: it holds {len(entries)} samples. Give one at a time.")
    return replace(entries[0], label=None if labels is None else labels[0], is_single=True)
