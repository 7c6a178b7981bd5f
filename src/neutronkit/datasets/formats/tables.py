"""CSV tables of numbers: a row for each sample, and perhaps a column of labels."""

import re
import unicodedata
from collections import Counter
from itertools import islice
from pathlib import Path

import numpy as np

from neutronkit.datasets.formats.delimited import DelimitedText, heading_key, label_column
from neutronkit.datasets.listing import Entry, Label
from neutronkit.datasets.media.array_files import in_memory
from neutronkit.errors import NeutronKitError
from neutronkit.graph import Array, Tensor
from neutronkit.wording import counted, some

_INDEX_HEADINGS = ("", "unnamed:0", "id", "index", "idx", "row", "time", "timestamp", "date")
_NUMBER = re.compile(r"[-+\u2212]?([0-9.,]*[0-9][0-9.,]*(e[-+]?[0-9]+)?|inf(inity)?)", re.I)
_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}([.,][0-9]{3})+")
_ROWS_SNIFFED = 1000


def table_entry(path: Path, tensor: Tensor, notes: list[str]) -> Entry:
    text = DelimitedText(path)
    top = list(islice(text, _ROWS_SNIFFED))
    start, headings = _start(path, [cells for _, cells in top], tensor)
    body = [cells for _, cells in top[start:]]
    width = max(len(headings), Counter(map(len, body)).most_common(1)[0][0])
    body = [cells + [""] * (width - len(cells)) for cells in body]
    columns, label_at = _columns(path, headings, body, width, tensor)
    decimal_mark = _decimal_mark(path, [row[at] for row in body[:100] for at in columns])
    rows, labels = [], []
    for number, cells in islice(text, start, None):
        if cells == headings:  # tables that were joined end to end
            continue
        if len(cells) > width or len(cells) <= max(*columns, label_at or 0):
            raise NeutronKitError(
                f"{path}, line {number}: it has {counted(len(cells), 'cell')}, and the table has "
                f"{width} columns. Complete or remove the line."
            )
        rows.append(_numbers([cells[at] for at in columns], decimal_mark, f"{path}, line {number}"))
        if label_at is not None:
            labels.append(cells[label_at])
    names = [headings[at] if at < len(headings) else str(at + 1) for at in range(width)]
    label_note = "" if label_at is None else f", and the labels are column {names[label_at]}"
    notes.append(f"a row's values are columns {some([names[at] for at in columns])}{label_note}.")
    return Entry([[in_memory(str(path), np.stack(rows))]], labels=_classes(labels))


def _start(path: Path, rows: list[list[str]], tensor: Tensor) -> tuple[int, list[str]]:
    """The index of the first row of numbers, and the headings above it if there are any."""
    widths = Counter(len(cells) for cells in rows if _count_numbers(cells))
    if not widths:
        raise NeutronKitError(
            f"{path}: it holds neither numbers nor the names of sample files. Input "
            f"{tensor.name!r} takes a row of {tensor.size:,} numbers for each sample."
        )
    width = widths.most_common(1)[0][0]
    usual = Counter(_count_numbers(c) for c in rows if len(c) == width and _count_numbers(c))
    least = usual.most_common(1)[0][0]
    start = next(i for i, cells in enumerate(rows) if 2 * _count_numbers(cells) > least)
    first = rows[start]
    counts_up = [cell for cell in first if _NUMBER.fullmatch(cell)]
    if len(counts_up) > 2 and counts_up == list(map(str, range(len(counts_up)))) and rows[1:]:
        is_named = len(counts_up) < len(first) and (not first[0] or label_column(first) is not None)
        if is_named or len(counts_up) == len(first):
            return start + 1, first  # pandas names columns 0, 1, 2 and so on
    above = [cells for cells in rows[:start] if len(cells) >= width]
    return start, next(
        (c for c in above if label_column(c) is not None), above[-1] if above else []
    )


def _count_numbers(cells: list[str]) -> int:
    return sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)


def _columns(
    path: Path, headings: list[str], body: list[list[str]], width: int, tensor: Tensor
) -> tuple[list[int], int | None]:
    """The columns that hold values, and the one that holds labels."""
    columns = list(range(width))
    # A table may also be one sample, with a row for each time step.
    fitting = {tensor.size, *([size for size in tensor.shape if size > 1][1:][-1:])}
    label_at = label_column(headings)
    keys = list(map(heading_key, headings))
    if label_at is not None and keys[label_at] == "y" and (width in fitting or "z" in keys):
        label_at = None  # an axis
    if label_at is not None:
        columns.remove(label_at)
    if len(columns) not in fitting or "" in keys:
        columns = [at for at in columns if at >= len(keys) or keys[at] not in _INDEX_HEADINGS]
    if len(columns) not in fitting and (label_at is not None or len(columns) > tensor.size + 1):
        columns = [at for at in columns if _count_numbers([cells[at] for cells in body])]  # remarks
    if label_at is None and len(columns) == tensor.size + 1:
        label_at = _unnamed_label_column(path, body, columns, tensor)
        columns.remove(label_at)
    if len(columns) not in fitting:
        raise NeutronKitError(
            f"{path}: it has {counted(len(columns), 'column')} of values, but input "
            f"{tensor.name!r} of shape {list(tensor.shape)} takes {tensor.size:,}. "
            "Give each sample one row, and remove the other columns."
        )
    return columns, label_at


def _unnamed_label_column(
    path: Path, body: list[list[str]], columns: list[int], tensor: Tensor
) -> int:
    """The first or the last column, if just one of them looks like classes."""
    ends = {at: [cells[at] for cells in body] for at in (columns[0], columns[-1])}
    worded = [at for at, cells in ends.items() if not _count_numbers(cells)]
    whole = [at for at, cells in ends.items() if len(set(cells)) > 1 and _classes(cells)]
    if len(whole) == 2:  # beside whole-numbered pixels, classes still count up without gaps
        whole = [at for at in whole if _has_no_gaps(ends[at])]
    if len(candidates := worded or whole) != 1:
        raise NeutronKitError(
            f"{path}: it has one column more than the {tensor.size:,} values of input "
            f"{tensor.name!r}, and the labels could be the first or the last. Add a line of "
            "headings that calls their column `label`."
        )
    return candidates[0]


def _has_no_gaps(cells: list[str]) -> bool:
    classes = set(_classes(cells) or ())
    return len(classes) > 2 and any(classes == set(range(i, i + len(classes))) for i in (0, 1))


def _classes(cells: list[str]) -> list[Label] | None:
    """None for a column of other targets, such as a regression's."""
    if not cells or not all(map(_NUMBER.fullmatch, cells)):
        return [unicodedata.normalize("NFC", cell) for cell in cells] or None
    whole = [re.fullmatch(r"([-+]?[0-9]{1,9})([.,]0*)?", cell) for cell in cells]
    if all(whole):
        return [int(match[1]) for match in whole if match]
    try:
        numbers = np.array(cells, np.float64)  # np.savetxt writes 3.000e+00
    except ValueError:
        return None
    is_whole = np.isfinite(numbers).all() and not (numbers % 1).any()
    return [int(number) for number in numbers] if is_whole else None


def _decimal_mark(path: Path, cells: list[str]) -> str:
    with_comma = [cell for cell in cells if "," in cell and _NUMBER.fullmatch(cell)]
    if not with_comma:
        return "."
    if any("." in cell for cell in cells) or all(map(_THOUSANDS.fullmatch, with_comma)):
        raise NeutronKitError(
            f"{path}: the comma in {with_comma[0]!r} could mark decimals or thousands. "
            "Save the numbers with a decimal point, and without thousands separators."
        )
    return ","


def _numbers(cells: list[str], decimal_mark: str, where: str) -> Array:
    try:
        if decimal_mark == "." and not np.isnan(values := np.array(cells, np.float64)).any():
            return values
    except ValueError:
        pass
    return np.array([_number(cell, decimal_mark, where) for cell in cells])


def _number(cell: str, decimal_mark: str, where: str) -> float:
    other_mark = "," if decimal_mark == "." else "."
    if _NUMBER.fullmatch(cell) and other_mark not in cell and cell.count(decimal_mark) < 2:
        return float(cell.replace(",", ".").replace("\u2212", "-"))
    found = f"{cell!r} is not a plain number" if cell else "a cell is empty"
    raise NeutronKitError(f"{where}: {found}. Correct or remove the line.")
