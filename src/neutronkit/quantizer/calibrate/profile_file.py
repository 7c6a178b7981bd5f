"""The profile's CSV form: the vendor's rows, under one line that names the model.

Reading is tolerant of what spreadsheets do to such a file. See docs/reference/file-formats.md.
"""

import re
from dataclasses import dataclass
from itertools import dropwhile
from operator import not_

import numpy as np

from neutronkit.errors import NeutronKitError
from neutronkit.files import Loaded
from neutronkit.frontends.delimited import Rows, decimal_mark, numbers
from neutronkit.frontends.plain_text import decode_text
from neutronkit.quantizer.calibrate.histogram import Histogram

VERSION = 1
_HEADER = re.compile(r"neutronkit\s+profile\s+v(\d{1,9})([^\n]*)", re.IGNORECASE)
_FIELD = re.compile(r"(\w+)=(\w{1,18})")
_INDEX = re.compile(r"'?[0-9]{1,9}([.,]0+)?")
_AGAIN = "Use the file as tflite-profiler wrote it, or profile the model again."


@dataclass(frozen=True)
class Profile:
    rows: dict[int, Histogram]
    """By the tensor's index in the model file."""
    fingerprint: str | None = None
    """Of the model that it was taken on. The vendor's files have none, and no sample count."""
    samples: int | None = None
    random: bool = False
    name: str = "the profile"


def storable(histogram: Histogram) -> Histogram:
    """With six digits: a spreadsheet may drop any more when it saves the file again."""
    return Histogram(
        float(f"{histogram.low:.6g}"), float(f"{histogram.high:.6g}"), histogram.counts
    )


def write_profile(profile: Profile) -> bytes:
    # One cell without separators, so that a spreadsheet keeps it as it is.
    lines = [
        f"# neutronkit profile v{VERSION} model={profile.fingerprint} samples={profile.samples} "
        f"data={'random' if profile.random else 'real'}"
    ]
    for index, row in sorted(profile.rows.items()):
        counts = map(str, row.counts.astype(np.int64).tolist())
        lines.append(",".join([str(index), f"{row.low:.6g}", f"{row.high:.6g}", *counts, ""]))
    return "".join(f"{line}\n" for line in lines).encode()


def read_profile(file: Loaded) -> Profile:
    try:
        text = _decode(file.data)
        fields = _header(text)
        rows = _rows(text)
    except ValueError as error:
        raise NeutronKitError(f"{file.name}: {error}. {_AGAIN}") from None
    samples = fields.get("samples", "")
    count = int(samples) if samples.isdecimal() else None
    return Profile(rows, fields.get("model"), count, fields.get("data") == "random", file.name)


def _decode(data: bytes) -> str:
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise ValueError("this is a workbook or an archive, and a profile must be saved as CSV")
    if data[4:8] == b"TFL3":
        raise ValueError("this is a TFLite model, not its profile")
    return decode_text(data)


def _header(text: str) -> dict[str, str]:
    found = _HEADER.search(text)
    if found is None:
        return {}
    if int(found[1]) > VERSION:
        raise ValueError(f"this profile has version {found[1]}, which needs a newer neutronkit")
    return dict(_FIELD.findall(found[2].lower()))


def _rows(text: str) -> dict[int, Histogram]:
    table = {number: list(dropwhile(not_, cells)) for number, cells in Rows(text)}
    # The other lines are blank, titles or footers.
    table = {n: cells for n, cells in table.items() if cells[1:] and _INDEX.fullmatch(cells[0])}
    if not table:
        raise ValueError("no line has the form `index,min,max,counts...` of a profile")
    mark = decimal_mark(cell for cells in table.values() for cell in cells[1:3])
    rows: dict[int, Histogram] = {}
    for number, cells in table.items():
        try:
            index, *values = numbers(cells, mark)
            if index in rows:
                raise ValueError(f"tensor {index:.0f} has two rows; to merge, repeat --profile")
            rows[int(index)] = _histogram(values)
            _check_bins(rows[int(index)], next(iter(rows.values())))
        except ValueError as error:
            raise ValueError(f"line {number}: {error}") from None
    return rows


def _histogram(values: list[float]) -> Histogram:
    if len(values) < 2:
        raise ValueError("the row has no maximum: the file may be cut short")
    low, high, counts = values[0], values[1], np.array(values[2:])
    if low > high:
        raise ValueError(f"the minimum {low:g} is above the maximum {high:g}")
    if not np.all((counts >= 0) & (counts < 1e30)):
        raise ValueError("a histogram count is negative or not finite")
    # Other tools write the infinite padding of a model as it is.
    largest = float(np.finfo(np.float32).max)
    return Histogram(min(max(low, -largest), largest), max(min(high, largest), -largest), counts)


def _check_bins(row: Histogram, first: Histogram) -> None:
    if len(row.counts) != len(first.counts):
        raise ValueError(
            f"the row has {len(row.counts)} counts where the first has {len(first.counts)}: the "
            "file is cut short, or its decimal commas are separators too"
        )
