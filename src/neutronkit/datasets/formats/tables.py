"""Tables of numbers: a sample on each row, or a sensor's reading, and perhaps their targets."""

import re
from dataclasses import replace
from itertools import accumulate, groupby, pairwise
from pathlib import Path

import numpy as np

from neutronkit.datasets.listing import Entry, Labels, Listing, labels_from_cells
from neutronkit.datasets.media.array_files import in_memory
from neutronkit.datasets.text_files import errors_in, read_text
from neutronkit.frontends.delimited import NumberTable, heading_key, is_number, label_column
from neutronkit.frontends.windows import Windows
from neutronkit.graph import Array, Tensor
from neutronkit.wording import counted, some

_INDEX = re.compile(r"|unnamed:0|id|index|idx|row")
_TIME = re.compile(r"(time(stamp)?|date(time)?|ts?|millis|seconds(elapsed)?)([mun]?s|[(\[].*)?")
_TARGET = re.compile(r"(target|label|output).*|y[0-9]+")
_SHORTEST_FLAT_WINDOW = 8


def table_entries(path: Path, tensor: Tensor, listing: Listing) -> list[Entry]:
    """The first table for an input settles its columns, and later ones are read by heading."""
    with errors_in(path):
        table = NumberTable(read_text(path))
        columns, targets = _columns(table, tensor, listing.target == "numbers")
        first = _windows(table, columns, tensor)
        if isinstance(stored := listing.front_end, Windows) and stored.length == first.length:
            first = replace(first, columns=stored.columns)  # the model's own order
        windows = listing.front_ends.setdefault(tensor.name, first)
        assert isinstance(windows, Windows)
        if windows.columns and table.headings:
            columns = list(windows.columns_in(table))
            targets = _in_first_order(table, targets, listing)
        count, cells = table.read_cells(targets)
        labels = labels_from_cells(cells, listing.target, len(targets))
        starts = _used_starts(count, labels, windows, listing)
        rows = np.add.outer(starts, np.arange(windows.length))
        is_used = np.zeros(count, bool)
        is_used[rows] = True
        readings = table.read(columns, is_used.tobytes())
    names = [table.headings[at] if at < len(table.headings) else str(at + 1) for at in targets]
    listing.notes += [f"the labels are column {some(names)}."] if names else []
    # A window with a number to predict takes that of its last row.
    labels = None if labels is None else [labels[last] for last in rows[:, -1]]
    if windows.length == 1:
        array = in_memory(str(path), readings)
        array.positions = starts.tolist()
        return [Entry([[array]], labels=labels)]
    if not starts.size:
        listing.warnings.append(f"skipped {path}, which has no window of {windows.length} rows.")
        return []
    values = readings[np.searchsorted(np.flatnonzero(is_used), rows)]
    values = windows.arranged(values).reshape(len(starts), *tensor.shape)
    return [Entry([[in_memory(str(path), values)]], labels=labels, is_recording=True)]


def _in_first_order(table: NumberTable, targets: list[int], listing: Listing) -> list[int]:
    keys = {heading_key(table.headings[at]): at for at in targets if at < len(table.headings)}
    listing.target_headings = listing.target_headings or list(keys)
    is_same = targets and keys.keys() == set(listing.target_headings)
    return [keys[key] for key in listing.target_headings] if is_same else targets


def _used_starts(count: int, labels: Labels | None, windows: Windows, listing: Listing) -> Array:
    """The first row of each sample that will be used. No window spans two classes."""
    classes = labels if isinstance(labels, list) else []
    ends = [*accumulate(len([*run]) for _, run in groupby(classes))] or [count]
    runs = (range(a, b - windows.length + 1, windows.hop) for a, b in pairwise([0, *ends]))
    starts = [start for run in runs for start in run]
    # A stream needs every frame, and several inputs' tables must stay in step.
    if not listing.is_stream and len(listing.inputs) == 1:
        of_each = [listing.class_of(classes[at]) for at in starts] if classes else []
        starts = listing.thinned_part(starts, None, of_each)
    return np.array(starts, int)


def _windows(table: NumberTable, columns: list[int], tensor: Tensor) -> Windows:
    sizes, length = [size for size in tensor.shape if size > 1], tensor.size // len(columns)
    names = tuple(table.headings[at] for at in columns) if table.headings[max(columns) :] else ()
    channels_first = len(sizes) > 1 and sizes[0] == len(columns) != sizes[-1]
    return Windows(length, length, names, tuple(columns), channels_first)


def _columns(
    table: NumberTable, tensor: Tensor, wants_numbers: bool
) -> tuple[list[int], list[int]]:
    """The columns of the input's values, and those of the target."""
    keys = list(map(heading_key, table.headings))
    times = {at for at, key in enumerate(keys) if _TIME.fullmatch(key)}
    indices = {at for at, key in enumerate(keys) if _INDEX.fullmatch(key)}
    words = {at for at in range(table.width) if not any(map(is_number, table.top(at)))}
    label_at = label_column(table.headings)
    is_y = label_at is not None and keys[label_at] == "y"
    labels = set() if label_at is None or (is_y and "z" in keys) else {label_at}
    unlabelled = set(range(table.width)) - labels
    values = unlabelled - times - indices - words
    named = {at for at in values if at < len(keys) and _TARGET.fullmatch(keys[at])}
    counts = _column_counts(tensor, bool(times))
    # The ways to read a table, the likeliest first.
    if len(unlabelled) == tensor.size and "" not in keys and not words & unlabelled:
        values = unlabelled  # a row would lack a value without its `time`
    elif len(values) in counts:
        if not labels:  # a class lasts for many rows of a log, and a remark does not
            worded = sorted(words - times - indices)
            lasting = [at for at in worded if len(values) == tensor.size or _lasts(table.top(at))]
            labels = set(lasting) if len(lasting) == 1 and any(table.top(lasting[0])) else set()
    elif is_y and len(values | labels) in counts:
        values, labels = values | labels, set()  # `y` is an axis
    elif len(values - named) in counts:
        values, labels = values - named, labels | named
    elif len(values) - 1 in counts and _counts_up(table.top(min(values))):
        values.remove(min(values))
    elif not labels and wants_numbers and len(values) > tensor.size:
        labels = set(sorted(values)[tensor.size :])
    elif not labels and len(values) - 1 in (counts - {1}) | {tensor.size}:
        labels = {_unnamed_label_column(table, sorted(values), tensor)}
    else:
        raise ValueError(
            f"it has {counted(len(values), 'column')} of values, but input {tensor.name!r} of "
            f"shape {list(tensor.shape)} takes {tensor.size:,}. Give each sample one row, or "
            "each channel one column, and remove the other columns"
        )
    return sorted(values - labels), sorted(labels)


def _column_counts(tensor: Tensor, has_times: bool) -> set[int]:
    """A row is a whole sample, or one reading of each channel."""
    sizes = [size for size in tensor.shape if size > 1]
    if len(sizes) > 1:
        return {tensor.size, sizes[0], sizes[-1]}
    # A flat input does not show its channels, so only a logger's table is cut into windows.
    most = tensor.size // _SHORTEST_FLAT_WINDOW
    channels = range(1, (most if has_times else min(most, 1)) + 1)
    return {tensor.size, *(count for count in channels if tensor.size % count == 0)}


def _lasts(cells: list[str]) -> bool:
    return 4 * sum(a != b for a, b in pairwise(cells)) < len(cells)


def _counts_up(cells: list[str]) -> bool:
    """Whether a column without a telling heading is an index or a time."""
    try:
        return len(cells) > 7 and bool((np.diff(np.array(cells, float)) > 0).all())
    except ValueError:
        return False


def _unnamed_label_column(table: NumberTable, columns: list[int], tensor: Tensor) -> int:
    """The first or the last column, if just one of them looks like classes."""
    ends = {at: labels_from_cells(table.top(at), "class") for at in (columns[0], columns[-1])}
    classes = {at: set(found) for at, found in ends.items() if isinstance(found, list)}
    whole = [at for at in classes if len(classes[at]) > 1]
    if len(whole) == 2:  # beside whole-numbered pixels, classes still count up without gaps
        counts = {at: len(classes[at]) for at in whole if len(classes[at]) > 2}
        whole = [at for at, n in counts.items() if classes[at] in ({*range(n)}, {*range(1, n + 1)})]
    if len(whole) != 1:
        raise ValueError(
            f"it has one column more than input {tensor.name!r} takes, and the labels could be "
            "the first or the last. Add a line of headings that calls their column `label`"
        )
    return whole[0]
