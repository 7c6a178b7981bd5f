"""Splitting text into rows of cells, however a spreadsheet or a script delimited them."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from neutronkit.datasets.text_files import read_text
from neutronkit.errors import NeutronKitError

LABEL_HEADINGS = (
    *("label", "labels", "class", "classid", "classname", "classindex"),
    *("category", "target", "y"),
)
_LINES_SNIFFED = 50
_COMMENT = re.compile(r"\s*#(?![A-Z0-9/]+\b[^ a-z]|[A-Z]+$)")
"""But not a spreadsheet's error, such as #N/A, whose row would be lost without a word."""


class DelimitedText:
    """Iterates over line numbers and cells, without blank rows and comments."""

    def __init__(self, path: Path) -> None:
        self.path = path
        lines = enumerate(read_text(path).split("\n"), start=1)
        self._lines = [(number, line) for number, line in lines if line.strip(' \t,;|"')]
        if self._lines and re.fullmatch(r'"?sep=."?[,;]*', self._lines[0][1], re.IGNORECASE):
            del self._lines[0]
        if self._lines and self._lines[0][1].startswith("# "):  # NumPy writes headings so
            number, line = self._lines[0]
            if "," in line and label_column(line[2:].split(",")) is not None:
                self._lines[0] = number, line[2:]
        self._lines = [(n, line) for n, line in self._lines if not _COMMENT.match(line)]
        self.delimiter = _delimiter([line for _, line in self._lines[:_LINES_SNIFFED]])

    def __iter__(self) -> Iterator[tuple[int, list[str]]]:
        for number, line in self._lines:
            try:
                cells = _cells(line, self.delimiter)
            except csv.Error as error:
                raise NeutronKitError(f"{self.path}, line {number}: {error}.") from error
            while cells and not cells[-1]:
                cells.pop()
            yield number, cells


def heading_key(heading: str) -> str:
    return re.sub(r"[\s_-]", "", heading.casefold())


def label_column(headings: Sequence[str]) -> int | None:
    keys = list(map(heading_key, headings))
    return next((keys.index(word) for word in LABEL_HEADINGS if word in keys), None)


def _cells(line: str, delimiter: str) -> list[str]:
    if '"' not in line:
        cells = line.split(None if delimiter == " " else delimiter)
    else:
        cells = next(csv.reader([line.strip(" ")], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def _delimiter(lines: list[str]) -> str:
    """The first that most lines have. A comma comes late, since it may be a decimal mark."""
    unquoted = [re.sub(r'"[^"]*"', "q", line).strip() for line in lines]
    found = Counter(mark for line in unquoted for mark in "\t;|," if mark in line)
    return next((mark for mark in "\t;|," if 2 * found[mark] >= max(1, len(lines))), " ")
