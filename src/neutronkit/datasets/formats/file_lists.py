"""Text files that list sample files, one a line, each perhaps with its label."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from neutronkit.datasets import file_types
from neutronkit.datasets.formats.delimited import DelimitedText, heading_key, label_column
from neutronkit.datasets.listing import Entry, Label, Listing
from neutronkit.datasets.text_files import read_lines, written_path
from neutronkit.errors import NeutronKitError
from neutronkit.graph import Tensor
from neutronkit.wording import counted, some

_SUFFIX = "|".join(map(re.escape, file_types.SAMPLES))
_FILE_THEN_LABEL = re.compile(rf"""["']?(.+?(?:{_SUFFIX}))["']?(?:[\s,;]+(.*))?""", re.IGNORECASE)


def read_file_list(path: Path, inputs: Sequence[Tensor]) -> Listing:
    listing = Listing()
    folders = [path.parent, Path(), *file_types.contents(path.parent)[1], path.parent / ".."]
    headings: list[str] = []
    missing: list[str] = []
    for number, cells in _rows(path):
        names = [cell for cell in cells if _is_file_name(cell)]
        if not names and not listing.entries and not missing:
            headings = cells if label_column(headings) is None else headings
            continue
        if not names and cells == headings:  # lists that were joined end to end
            continue
        if len(names) != len(inputs):
            raise NeutronKitError(
                f"{path}, line {number}: it names {counted(len(names), 'sample file')}, and the "
                f"model has {counted(len(inputs), 'input')}. Correct or remove the line."
            )
        files = [written_path(name, *folders) for name in names]
        if None in files:
            missing.append(f"{names[files.index(None)]} (line {number})")
            continue
        label = _label(cells, headings, f"{path}, line {number}")
        listing.entries.append(Entry([[file] for file in files if file], label))
    if missing:
        raise NeutronKitError(
            f"{path}: no such file: {some(missing)}. A path is taken from the list's folder."
        )
    return listing


def listed_files(path: Path, *folders: Path) -> list[Path]:
    """The files of a list that has nothing but their paths."""
    lines = [(number, line.strip('"')) for number, line in read_lines(path) if line[0] != "#"]
    files = [written_path(line, path.parent, *folders) for _, line in lines]
    missing = [f"{text} (line {n})" for (n, text), f in zip(lines, files, strict=True) if not f]
    if missing:
        raise NeutronKitError(f"{path}: no such file: {some(missing)}. Correct the list.")
    return [file for file in files if file]


def _rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    text = DelimitedText(path)
    lines = dict(read_lines(path))
    for number, cells in text:
        line = lines[number]
        if _is_file_name(line) and written_path(line, path.parent, Path()):
            yield number, [line]  # a name may have spaces and commas in it
        elif _is_split_well(cells, text.delimiter, path.parent):
            yield number, cells
        elif match := _FILE_THEN_LABEL.fullmatch(line):
            yield number, [match[1], *([match[2].strip("\"'")] if match[2] else [])]
        else:
            yield number, cells


def _is_split_well(cells: list[str], delimiter: str, folder: Path) -> bool:
    """Spaces part the cells only if they are not within a name."""
    names = sum(map(_is_file_name, cells))
    if delimiter != " " or names > 1:
        return names > 0
    return len(cells) == 2 and cells[0].isdecimal() and written_path(cells[1], folder) is not None


def _is_file_name(text: str) -> bool:
    return os.path.splitext(text)[1].lower() in file_types.SAMPLES


def _label(cells: list[str], headings: list[str], where: str) -> Label | None:
    keys = list(map(heading_key, headings))
    if "xmin" in keys:
        raise NeutronKitError(
            f"{where}: boxes in a table are not supported. Export them as COCO JSON, Pascal VOC "
            "or Ultralytics text files."
        )
    if (at := label_column(headings)) is not None:
        others = cells[at : at + 1]
    else:
        others = [cell for cell in cells if not _is_file_name(cell)]
        if keys and keys[0] in ("", "id", "index") and not _is_file_name(cells[0]):
            del others[0]
    others = [cell for cell in others if cell]
    if len(others) > 1:
        raise NeutronKitError(
            f"{where}: the label could be {others[0]!r} or {others[1]!r}. Add a line of headings "
            "that calls its column `label`."
        )
    return others[0] if others else None
