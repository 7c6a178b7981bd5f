"""Plain files and folders of samples, perhaps with a subfolder for each class or input."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from neutronkit.datasets import file_types
from neutronkit.datasets.dataset import Part
from neutronkit.datasets.file_types import contents, suffix, with_suffix
from neutronkit.datasets.formats.named_arrays import array_entries, folder_name, names_labels
from neutronkit.datasets.formats.tables import table_entry
from neutronkit.datasets.listing import Entry, Listing, part_named
from neutronkit.datasets.media.array_files import open_npy, open_npz
from neutronkit.errors import NeutronKitError
from neutronkit.graph import Tensor
from neutronkit.wording import some

# A folder's samples are of one family: a table beside photos describes them.
_FAMILIES = (
    (*file_types.IMAGES, *file_types.RAW, *file_types.ARRAYS),
    file_types.AUDIO,
    file_types.VIDEOS,
    file_types.TABLES,
)
_PART_FOLDER = re.compile(r"(train(ing)?|val(id(ation)?)?|test(ing)?)[0-9]*", re.IGNORECASE)


def read_file(path: Path, inputs: Sequence[Tensor]) -> Listing:
    listing = Listing()
    listing.entries = _file_entries(path, path, inputs, listing)
    return listing


def read_folder(folder: Path, inputs: Sequence[Tensor]) -> Listing:
    listing = Listing(has_class_folders=True)
    files = _sample_files(folder, listing)
    if all(suffix(f) == ".npy" and f.parent == folder for f in files) and names_labels(
        [file.stem for file in files]
    ):
        arrays = {file.stem: open_npy(file) for file in files}
        return Listing(array_entries(arrays, inputs, str(folder)), warnings=listing.warnings)
    for file in files:
        below = file.parent.relative_to(folder).parts
        part = folder_part(below[0]) if below else None
        classes = "/".join(below[1:] if part else below)
        for entry in _file_entries(file, folder, inputs, listing):
            if entry.labels is not None:
                listing.has_class_folders = False
            listing.entries.append(replace(entry, label=classes or None, part=entry.part or part))
    return listing


def read_input_folders(folder: Path, inputs: Sequence[Tensor]) -> Listing:
    listing = Listing()
    found = input_folders(folder, [tensor.name for tensor in inputs])
    listing.entries = [Entry([_sample_files(path, listing) for path in found if path])]
    return listing


def input_folders(folder: Path, input_names: Sequence[str]) -> list[Path | None]:
    """The subfolder named after each input, where there is one."""

    def find(name: str) -> Path | None:
        spellings = (name.lstrip("/"), folder_name(name))
        found = (folder / spelling for spelling in spellings if ".." not in Path(spelling).parts)
        return next((path for path in found if path != folder and os.path.isdir(path)), None)

    return [find(name) for name in input_names]


def folder_part(name: str) -> Part | None:
    return part_named([name]) if _PART_FOLDER.fullmatch(name) else None


def part_folders(folder: Path) -> list[Path]:
    """The folder itself, and its subfolders with names such as train and val."""
    return [folder, *(path for path in contents(folder)[1] if folder_part(path.name))]


def _file_entries(
    file: Path, root: Path, inputs: Sequence[Tensor], listing: Listing
) -> list[Entry]:
    if suffix(file) == ".npz":
        return array_entries(open_npz(file), inputs, str(file))
    if len(inputs) > 1:
        names = [tensor.name for tensor in inputs]
        found = input_folders(root, names)
        missing = [folder_name(name) for name, at in zip(names, found, strict=True) if not at]
        raise NeutronKitError(
            f"{root}: the model has {len(inputs)} inputs, so the data set needs a "
            f"subfolder for each. Missing: {', '.join(missing)}."
        )
    if suffix(file) in (*file_types.TABLES, ".txt"):
        return [table_entry(file, inputs[0], listing.notes)]
    return [Entry([[file]])]


def _sample_files(folder: Path, listing: Listing) -> list[Path]:
    """The samples in natural order. The other files are named in a warning."""
    files = file_types.walk(folder)
    of_one_family = max((with_suffix(files, family) for family in _FAMILIES), key=len)
    samples = _without_strays(of_one_family, len(folder.parts))
    chosen = set(samples)
    others = [file.relative_to(folder).as_posix() for file in files if file not in chosen]
    if not samples:
        found = f", such as {others[0]}, whose format is not supported" if others else ""
        raise NeutronKitError(
            f"{folder}: no samples among its {len(others)} files{found}. {file_types.SUPPORTED}"
        )
    if others:
        listing.warnings.append(f"ignored what is not a sample: {some(others, 3)}.")
    return samples


def _without_strays(files: list[Path], depth: int) -> list[Path]:
    """Of a folder's own files and those in its subfolders, keep whichever are more.

    So a preview beside class folders is left out, and so are thumbnails below the photos.
    """
    own = [file for file in files if len(file.parts) == depth + 1]
    by_subfolder: dict[str, list[Path]] = {}
    for file in files:
        if len(file.parts) > depth + 1:
            by_subfolder.setdefault(file.parts[depth], []).append(file)
    below = [file for group in by_subfolder.values() for file in _without_strays(group, depth + 1)]
    is_stray = len(own) < len(below) and (len(own) == 1 or 4 * len(own) <= len(below))
    return below if is_stray else own
