"""Opening one file of samples, by its type."""

from pathlib import Path

import numpy as np

from neutronkit.datasets import file_types
from neutronkit.datasets.listing import Item, Listing
from neutronkit.datasets.media.array_files import NamedArray, open_npy, open_npz, open_raw
from neutronkit.datasets.media.audio import Sound
from neutronkit.datasets.media.images import Picture, Unreadable, open_image
from neutronkit.datasets.media.video import open_video
from neutronkit.errors import NeutronKitError
from neutronkit.frontends.audio import AudioFeatures
from neutronkit.graph import Array, Tensor

Opened = NamedArray | list[Picture] | Sound | Unreadable


def open_item(item: Item, tensor: Tensor, listing: Listing) -> Opened:
    if isinstance(item, NamedArray):
        return item
    suffix = file_types.suffix(item)
    try:
        if suffix in file_types.IMAGES:
            return open_image(item)
        if suffix in file_types.VIDEOS:
            return open_video(item)
        if suffix in file_types.AUDIO:
            known = listing.front_end if isinstance(listing.front_end, AudioFeatures) else None
            return Sound(item, known.rate if known else listing.how.sample_rate)
    except Unreadable as problem:
        return problem
    if suffix in file_types.ARRAYS:
        return only_array(item)
    return _raw(item, tensor, bool(listing.how.image_flags))


def only_array(path: Path) -> NamedArray:
    arrays = [open_npy(path)] if file_types.suffix(path) == ".npy" else [*open_npz(path).values()]
    if len(arrays) != 1:
        raise NeutronKitError(f"{path}: it must hold one array, and has {len(arrays)}.")
    return arrays[0]


def read_map(path: Path) -> Array:
    """A picture's stored values, or an array in its place, as [height, width, channels]."""
    if file_types.suffix(path) in file_types.IMAGES:
        return open_image(path)[0].read()
    return np.atleast_3d(only_array(path).read().squeeze())


def _raw(path: Path, tensor: Tensor, may_be_pixels: bool) -> NamedArray:
    """float32, or the input's own type where the size shows that.

    Raw samples go by many names, so any file of just the right size is taken as one.
    """
    found = path.stat().st_size
    types = {4 * tensor.size: np.dtype(np.float32), tensor.nbytes: tensor.dtype}
    if may_be_pixels:
        types.setdefault(tensor.size, np.dtype(np.uint8))
    if found in types:
        return open_raw(path, tensor.shape, types[found])
    if file_types.suffix(path) not in file_types.RAW:
        format_name = f"the format {path.suffix}" if path.suffix else "its format"
        raise NeutronKitError(f"{path}: {format_name} is not supported. {file_types.SUPPORTED}")
    wanted = " or ".join(f"{size:,} bytes of {dtype}" for size, dtype in types.items())
    raise NeutronKitError(
        f"{path}: the sample has {found:,} bytes, but input {tensor.name!r} of shape "
        f"{list(tensor.shape)} takes {wanted}. Write it again at that size; "
        "`neutronkit serialize` does so for images."
    )
