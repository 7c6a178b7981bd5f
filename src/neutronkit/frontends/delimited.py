"""The one reader of tables, however a spreadsheet or a script wrote them. It raises ValueError."""

import csv
import math
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import compress, islice

import numpy as np

from .base import Array

LABEL_HEADINGS = (
    *("label", "labels", "class", "classid", "classname", "classindex"),
    *("category", "target", "y"),
)
_DELIMITERS = "\t;|,"  # the comma is last, since it may be a decimal mark beside any other
_ROWS_SNIFFED = 200
_CELLS_AT_ONCE = 100_000
_COMMENT = re.compile(r"\s*#(?![A-Z0-9/]+\b[^ a-z]|[A-Z]+$)")
"""But not a spreadsheet's error, such as #N/A, whose row would be lost without a word."""
_NUMBER = re.compile(r"'?[-+\u2212]?([0-9.,]*[0-9][0-9.,]*(e[-+]?[0-9]+)?|inf(inity)?)", re.I)
_TOTAL = re.compile(r"\W*(total|sum|average)\b", re.I)
"""A spreadsheet's last row."""
_GROUPED = r"[-+]?[1-9][0-9]{0,2}([%s][0-9]{3})+"


class Rows:
    """Iterates over line numbers and cells, without blank rows and comments."""

    def __init__(self, text: str, *, is_prose: bool = False) -> None:
        """In prose a quoted cell may span lines, and neither `#` nor a space means anything."""
        self._text, self._is_prose = text, is_prose
        top = [re.sub(r'"[^"]*"', "q", line).strip() for _, line in islice(self.lines(), 50)]
        found = Counter(mark for line in top for mark in _DELIMITERS if mark in line)
        usual = [mark for mark in _DELIMITERS if 2 * found[mark] >= max(1, len(top))]
        self.delimiter = usual[0] if usual else "\t" if is_prose else " "

    def __iter__(self) -> Iterator[tuple[int, list[str]]]:
        lines = self.lines()
        for number, line in lines:
            if self._is_prose and self.delimiter != "\t":
                while line.count('"') % 2 and (more := next(lines, None)):
                    line += f"\n{more[1]}"
            yield number, self.cells(line)

    def lines(self) -> Iterator[tuple[int, str]]:
        is_first = True
        for number, match in enumerate(re.finditer("(?m)^.*", self._text), start=1):
            line = match[0]
            if line[:1].isdigit() and not is_first:  # nearly every line of a long table
                yield number, line
                continue
            if not line.strip(' \t,;|"') or (is_first and re.match(r'(?i)"?sep=.', line)):
                continue
            if is_first and line[:2] == "# " and label_column(line[2:].split(",")) is not None:
                line = line[2:]  # NumPy writes headings so
            is_first = False
            if not self._is_prose and line[0] == '"' and re.fullmatch('"[^"]*"', line.strip()):
                line = line.replace('"', "")  # the whole row went into one cell
            if self._is_prose or "#" not in line or not _COMMENT.match(line):
                yield number, line

    def cells(self, line: str) -> list[str]:
        cells = line.split(None if self.delimiter == " " else self.delimiter)
        if '"' in line:
            line = re.sub(f'" +(?={re.escape(self.delimiter)})', '"', line.strip(" "))
            rows = csv.reader([line], delimiter=self.delimiter, skipinitialspace=True, strict=True)
            with suppress(csv.Error):  # then the quotes are part of the text
                cells = next(rows)
        cells = [cell.strip() for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        return cells


class NumberTable:
    """Rows of numbers, perhaps with a title, headings and columns of words."""

    def __init__(self, text: str) -> None:
        last = text.rfind("\n", 0, len(text.rstrip(" \t\n,;")))
        self._rows = Rows(text[:last] if last > 0 and _TOTAL.match(text, last + 1) else text)
        top = [cells for _, cells in islice(self._rows, _ROWS_SNIFFED)]
        self._start, self.headings = _first_row(top)
        body = [cells for cells in top[self._start :] if cells != self.headings]
        self.width = max(len(self.headings), _most_common(map(len, body)))
        self._top = [cells + [""] * (self.width - len(cells)) for cells in body]

    def top(self, column: int) -> list[str]:
        """A column's first cells."""
        return [cells[column] for cells in self._top]

    def read_cells(self, columns: Sequence[int]) -> tuple[int, list[str]]:
        """How many rows there are, and the cells of some columns, row after row."""
        if not columns:
            return sum(1 for _ in self._body()), []
        kept, last = list[str](), max(columns)
        for number, line in self._body():
            if self._is_regular(line):
                cells = line.split(self._rows.delimiter, last + 1)
            else:
                with _in_line(number):
                    cells = self._checked_cells(line, last)
            kept += [sys.intern(cells[at].strip()) for at in columns]
        return len(kept) // len(columns), kept

    def read(self, columns: Sequence[int], is_wanted: Iterable[object] | None = None) -> Array:
        """The numbers of some columns, by row. `is_wanted` may say which rows to read."""
        mark = decimal_mark(cell for at in columns for cell in self.top(at))
        lines = self._body() if is_wanted is None else compress(self._body(), is_wanted)
        parts = [np.zeros((0, len(columns)))]
        while batch := list(islice(lines, max(1, _CELLS_AT_ONCE // self.width))):
            texts = [line for _, line in batch]
            values = self._plain_numbers(texts, columns) if mark == "." else None
            if values is None:
                values = np.array([self._checked_numbers(*row, columns, mark) for row in batch])
            parts.append(values)
        return np.concatenate(parts)

    def _body(self) -> Iterator[tuple[int, str]]:
        """Without the repeated headings of tables that were joined end to end."""
        lines = islice(self._rows.lines(), self._start, None)
        if not self.headings:
            return lines
        word, cells = self.headings[-1].partition('"')[0], self._rows.cells
        return (x for x in lines if word not in x[1] or cells(x[1]) != self.headings)

    def _is_regular(self, line: str) -> bool:
        mark = self._rows.delimiter
        return line.count(mark) == self.width - 1 and line[-1] != mark != " " and '"' not in line

    def _plain_numbers(self, lines: list[str], columns: Sequence[int]) -> Array | None:
        """NumPy reads regular lines much faster."""
        if all(map(self._is_regular, lines)):
            mark = self._rows.delimiter
            with suppress(ValueError):
                values = np.loadtxt(lines, delimiter=mark, comments=None, usecols=columns, ndmin=2)
                return values if np.isfinite(values).all() else None
        return None

    def _checked_cells(self, line: str, last: int) -> list[str]:
        if not last < len(cells := self._rows.cells(line)) <= self.width:
            raise ValueError(f"it has {len(cells)} cells, and the table {self.width} columns")
        return cells

    def _checked_numbers(
        self, number: int, line: str, columns: Sequence[int], mark: str
    ) -> list[float]:
        with _in_line(number):
            cells = self._checked_cells(line, max(columns))
            values = numbers([cells[at] for at in columns], mark)
            if not all(map(math.isfinite, values)):
                raise ValueError("it has an infinite value")
            return values


@contextmanager
def _in_line(number: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"line {number}: {error}. Correct or remove it") from None


def _first_row(rows: list[list[str]]) -> tuple[int, list[str]]:
    """The index of the first row of numbers, and the headings above it if there are any."""
    counts = [sum(map(is_number, cells)) for cells in rows]
    shapes = [(len(cells), count) for cells, count in zip(rows, counts, strict=True) if count]
    if not shapes:
        raise ValueError("it holds neither numbers nor the names of sample files")
    width = _most_common(length for length, _ in shapes)
    usual = _most_common(count for length, count in shapes if length == width)
    start = next(at for at, count in enumerate(counts) if 2 * count > usual)
    first, numbered = rows[start], list(filter(is_number, rows[start]))
    if len(numbered) > 2 and numbered == list(map(str, range(len(numbered)))) and rows[1:]:
        is_named = not first[0] or label_column(first) is not None
        if is_named or numbered == first:
            return start + 1, first  # pandas names columns 0, 1, 2 and so on
    above = [cells for cells in rows[:start] if len(cells) >= width]
    labelled = [cells for cells in above if label_column(cells) is not None]
    # A row of units may follow the headings, and repeats itself.
    return start, max(labelled or above, key=lambda cells: len(set(cells)), default=[])


def _most_common(values: Iterable[int]) -> int:
    return next((value for value, _ in Counter(values).most_common(1)), 0)


def heading_key(heading: str) -> str:
    return re.sub(r"[\s_-]", "", heading.casefold())


def label_column(headings: Sequence[str], words: Sequence[str] = LABEL_HEADINGS) -> int | None:
    keys = list(map(heading_key, headings))
    return next((keys.index(word) for word in words if word in keys), None)


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def decimal_mark(cells: Iterable[str]) -> str:
    """The last mark of most numbers in which it cannot be one of thousands."""
    marked = [cell for cell in cells if is_number(cell) and re.search("[.,]", cell)]
    thousands = f"{_GROUPED % ','}|{_GROUPED % '.'}"
    marks = [re.findall("[.,]", cell)[-1] for cell in marked if not re.fullmatch(thousands, cell)]
    if not marks and (unclear := [cell for cell in marked if "," in cell]):
        raise ValueError(
            f"the comma in {unclear[0]!r} could mark decimals or thousands. Save the numbers "
            "with a decimal point, and without thousands separators"
        )
    return max(".,", key=marks.count)


def numbers(cells: Sequence[str], mark: str) -> list[float]:
    if mark == ".":
        with suppress(ValueError):
            values = list(map(float, cells))
            if (total := sum(values)) == total:  # no NaN among them
                return values
    return [_number(cell, mark) for cell in cells]


def _number(cell: str, mark: str) -> float:
    other_mark = ".,".replace(mark, "")
    digits, separators = cell.lstrip("'").replace("\N{MINUS SIGN}", "-"), f"' {other_mark}"
    if re.fullmatch(f"{_GROUPED % separators}([{mark}][0-9]*)?", digits):
        digits = re.sub(f"[{separators}]", "", digits)
    if is_number(digits) and other_mark not in digits and digits.count(mark) < 2:
        return float(digits.replace(",", "."))
    raise ValueError(f"{cell[:40]!r} is not a plain number" if cell else "a cell is empty")
