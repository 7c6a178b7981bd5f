"""Plain files and folders of samples, perhaps with a subfolder for each class or input."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from neutronkit.datasets import file_types
from neutronkit.datasets.dataset import Part
from neutronkit.datasets.file_types import subfolders, suffix, with_suffix
from neutronkit.datasets.formats.named_arrays import array_entries, folder_name, names_labels
from neutronkit.datasets.formats.tables import table_entries
from neutronkit.datasets.listing import Entry, Item, Listing, part_named
from neutronkit.datasets.media.array_files import open_npy, open_npz
from neutronkit.datasets.text_files import read_text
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


def read_file(file: Path, listing: Listing, root: Path | None = None) -> list[Entry]:
    if suffix(file) == ".npz":
        return array_entries(open_npz(file), listing, str(file))
    if len(names := [tensor.name for tensor in listing.inputs]) > 1:
        found = input_folders(root or file, names)
        missing = [folder_name(name) for name, at in zip(names, found, strict=True) if not at]
        raise NeutronKitError(
            f"{root or file}: the model has {len(names)} inputs, so the data set needs a "
            f"subfolder for each. Missing: {', '.join(missing)}."
        )
    if suffix(file) in (*file_types.TABLES, ".txt"):
        return table_entries(file, listing.inputs[0], listing)
    return [Entry([[file]])]


def read_folder(folder: Path, listing: Listing) -> list[Entry]:
    files = _sample_files(folder, listing)
    if all(suffix(f) == ".npy" and f.parent == folder for f in files) and names_labels(
        [file.stem for file in files]
    ):
        return array_entries({file.stem: open_npy(file) for file in files}, listing, str(folder))
    entries = [
        replace(entry, label=listed.label, part=entry.part or listed.part)
        for listed in class_entries(files, folder, listing)
        for entry in read_file(listed.file, listing, folder)
    ]
    listing.has_class_folders = all(entry.labels is None for entry in entries)
    if listing.target == "text":
        entries = [replace(e, label=_transcript(e.items[0][0])) for e in entries]
    return entries


def class_entries(files: list[Path], folder: Path, listing: Listing) -> list[Entry]:
    """The files that will be used, each with the part and the class that its folders name."""
    places = [file.parts[len(folder.parts) : -1] for file in files]
    parts, entries = _parts(set(places)), []
    for file, below in zip(files, places, strict=True):
        part = parts.get(below[0]) if below else None
        entries.append(Entry([[file]], "/".join(below[1:] if part else below) or None, part=part))
    return listing.thinned(entries)


def _transcript(item: Item) -> str | None:
    """From a text file of the same name. Tesseract's end in .gt.txt."""
    files = [item.with_suffix(end) for end in (".gt.txt", ".txt")] if isinstance(item, Path) else []
    return next((read_text(file).strip() for file in files if file.is_file()), None)


def _parts(places: set[tuple[str, ...]]) -> dict[str, Part | None]:
    """The part that each subfolder is. Beside `bus` and `car`, `train` is a class."""
    parts = {below[0]: folder_part(below[0]) for below in places if below}
    has_classes = any(len(below) > 1 and parts[below[0]] for below in places)
    return (
        parts if has_classes or all(parts.values()) or {"train", "val"} <= {*parts.values()} else {}
    )


def read_input_folders(folder: Path, listing: Listing) -> list[Entry]:
    found = input_folders(folder, [tensor.name for tensor in listing.inputs])
    files = [_sample_files(path, listing) for path in found if path]
    return [Entry([_items(*pair, listing) for pair in zip(files, listing.inputs, strict=True)])]


def _items(files: list[Path], tensor: Tensor, listing: Listing) -> Sequence[Item]:
    if suffix(files[0]) not in file_types.TABLES:
        return files
    return [entry.items[0][0] for file in files for entry in table_entries(file, tensor, listing)]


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
    return [folder, *(path for path in subfolders(folder) if folder_part(path.name))]


def part_of(file: Path, root: Path) -> Part | None:
    """The part that a folder above a file names."""
    return next(filter(None, map(folder_part, file.parts[len(root.parts) : -1])), None)


def _sample_files(folder: Path, listing: Listing) -> list[Path]:
    """The samples in natural order. The other files are named in a warning."""
    files = file_types.walk(folder)
    counts = Counter(map(suffix, files))
    family = max(_FAMILIES, key=lambda family: sum(counts[each] for each in family))
    samples = _without_strays(with_suffix(files, family), len(folder.parts))
    chosen = set(samples)
    rest = [file for file in files if file not in chosen]
    stems = {file.stem for file in samples} if rest else ()
    others = [  # a sample's own text file has its transcript or its time marks
        file.relative_to(folder).as_posix()
        for file in rest
        if suffix(file) != ".txt" or file.stem.removesuffix(".gt") not in stems
    ]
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
