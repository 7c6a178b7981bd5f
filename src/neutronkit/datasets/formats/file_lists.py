"""Text files that list sample files, one a line, each perhaps with its label."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

from neutronkit.datasets import file_types
from neutronkit.datasets.listing import Entry, Listing, labels_from_cells
from neutronkit.datasets.text_files import errors_in, read_ends, read_lines, read_text, written_path
from neutronkit.errors import NeutronKitError
from neutronkit.frontends.delimited import LABEL_HEADINGS, Rows, heading_key, label_column
from neutronkit.wording import counted, some

_SUFFIX = "|".join(map(re.escape, file_types.SAMPLES))
_FILE_THEN_LABEL = re.compile(rf"""["']?(.+?(?:{_SUFFIX}))["']?(?:[\s,;]+(.*))?""", re.IGNORECASE)
_FILE_NAME = re.compile(rf"\w?({_SUFFIX})\b", re.IGNORECASE)
_LISTS = (*file_types.TABLES, ".txt", ".lst", ".list")
_HEADINGS = (*LABEL_HEADINGS, "text", "transcript", "transcription", "words", "gt")


def is_file_list(path: Path) -> bool:
    if file_types.suffix(path) not in _LISTS:
        return False
    lines = [line for line in read_ends(path)[:100_000].splitlines()[:50] if line.strip(" \t,;")]
    return any(map(_FILE_NAME.search, lines[-5:]))


def list_in(folder: Path) -> Path | None:
    """A folder's only list of files, if it also has their labels."""
    texts = file_types.files_in(folder, _LISTS)
    lists = list(filter(is_file_list, texts)) if len(texts) < 10 else []
    if len(lists) != 1:
        return None
    rows = [cells for _, cells in islice(_rows(lists[0], has_transcripts=False), 10)]
    is_boxes = any("xmin" in map(heading_key, cells) for cells in rows)
    is_named = any(label_column(cells, _HEADINGS) is not None for cells in rows[:-1])
    is_by_name = lists[0].stem.lower() in ("labels", "label", "gt")
    return lists[0] if (is_named or is_by_name) and len(rows[-1]) > 1 and not is_boxes else None


def read_file_list(path: Path, listing: Listing) -> list[Entry]:
    inputs, entries, labelled = listing.inputs, list[Entry](), dict[int, str]()
    folders = [path.parent, Path(), *file_types.subfolders(path.parent), path.parent / ".."]
    headings: list[str] = []
    missing: list[str] = []
    for number, cells in _rows(path, listing.target == "text"):
        names = [cell for cell in cells if _is_file_name(cell)]
        if not names and not entries and not missing:
            headings = cells if label_column(headings, _HEADINGS) is None else headings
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
        if label := _label(cells, headings, f"{path}, line {number}"):
            labelled[len(entries)] = label
        entries.append(Entry([[file] for file in files if file]))
    if missing:
        raise NeutronKitError(
            f"{path}: no such file: {some(missing)}. A path is taken from the list's folder."
        )
    with errors_in(path):
        labels = labels_from_cells(list(labelled.values()), listing.target)
    for at, found in zip(labelled, () if labels is None else labels, strict=False):
        entries[at] = replace(entries[at], label=found)
    return listing.thinned(entries)


def listed_files(path: Path, *folders: Path) -> list[Path]:
    """The files of a list that has nothing but their paths."""
    lines = [(number, line.strip('"')) for number, line in read_lines(path) if line[0] != "#"]
    files = [
        # CVAT starts each line with a folder `data` that its archive does not have.
        written_path(line, path.parent, *folders)
        or written_path(line.removeprefix("data/"), path.parent)
        for _, line in lines
    ]
    missing = [f"{text} (line {n})" for (n, text), f in zip(lines, files, strict=True) if not f]
    if missing:
        raise NeutronKitError(f"{path}: no such file: {some(missing)}. Correct the list.")
    return [file for file in files if file]


def _rows(path: Path, has_transcripts: bool) -> Iterator[tuple[int, list[str]]]:
    rows = Rows(read_text(path))
    has_headings = False
    for number, line in rows.lines():
        line, cells = line.strip(), rows.cells(line)
        match = _FILE_THEN_LABEL.fullmatch(line)
        has_headings |= not match and len(cells) > 1 and label_column(cells, _HEADINGS) is not None
        if _is_file_name(line) and written_path(line, path.parent, Path()):
            cells = [line]  # a name may have spaces and commas in it
        elif match and has_transcripts and not has_headings:
            rest = line[match.end(1) :].lstrip("\"'")[1:].strip()  # commas and all
            is_quoted = rows.delimiter != "\t" and re.fullmatch('"([^"]|"")*"', rest)
            cells = [match[1], rest[1:-1].replace('""', '"') if is_quoted else rest]
        elif match and not _is_split_well(cells, rows.delimiter, path.parent):
            cells = [match[1], *([match[2].strip("\"'")] if match[2] else [])]
        yield number, cells


def _is_split_well(cells: list[str], delimiter: str, folder: Path) -> bool:
    """Spaces part the cells only if they are not within a name."""
    names = sum(map(_is_file_name, cells))
    if delimiter != " " or names > 1:
        return names > 0
    return len(cells) == 2 and cells[0].isdecimal() and written_path(cells[1], folder) is not None


def _is_file_name(text: str) -> bool:
    return os.path.splitext(text)[1].lower() in file_types.SAMPLES


def _label(cells: list[str], headings: list[str], where: str) -> str | None:
    keys = list(map(heading_key, headings))
    if "xmin" in keys:
        raise NeutronKitError(
            f"{where}: boxes in a table are not supported. Export them as COCO JSON, Pascal VOC "
            "or Ultralytics text files."
        )
    if (at := label_column(headings, _HEADINGS)) is not None:
        others = cells[at : at + 1]
    else:
        others = [cell for cell in cells if not _is_file_name(cell)]
        if keys and keys[0] in ("", "id", "index") and not _is_file_name(cells[0]):
            del others[0]
    others = [cell for cell in others if cell]
    if len(others) > 1 and headings:
        raise NeutronKitError(
            f"{where}: there are several columns of labels, and a sample can have only one class. "
            "Call that column `label`. For a model that gives several tags at once, leave the "
            "table out: INT8 is then compared with float."
        )
    if len(others) > 1:
        raise NeutronKitError(
            f"{where}: the label could be {others[0]!r} or {others[1]!r}. Add a line of headings "
            "that calls its column `label`."
        )
    return others[0] if others else None
