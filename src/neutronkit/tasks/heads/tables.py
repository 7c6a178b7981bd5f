"""The ends of a traced tail as tables: a row for each candidate, and a letter for each column.

The letter says what the tail did to the column, so that a family is a pattern of letters:

    r  nothing (raw)          s  a sigmoid alone          p  a softmax (probabilities)
    a  arithmetic alone       y  a sigmoid and arithmetic
    e  an exponential         d  the mean of a distribution of distances
"""

import math
import re
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import groupby

import numpy as np

from neutronkit.graph import Array, Tensor
from neutronkit.tasks.heads.tail import Tail
from neutronkit.tasks.heads.trace import Step, Trace
from neutronkit.tasks.portable.fields import Field
from neutronkit.tasks.portable.results import Size


@dataclass(frozen=True)
class Columns:
    """Neighbouring columns that come from one layer. Rows go by cell, and then by anchor."""

    letters: str
    end: Tensor
    places: Array
    """Where each element lies in `end`."""
    layer: int
    """The tail's input that they come from."""
    sources: Array
    """Where in that input the first value that each depends on lies."""

    def __getitem__(self, part: slice) -> "Columns":
        places, sources = self.places[:, part], self.sources[:, part]
        return replace(self, letters=self.letters[part], places=places, sources=sources)

    def runs(self) -> list["Columns"]:
        """Split where the letter changes."""
        return [self[slice(*run.span())] for run in re.finditer(r"(.)\1*", self.letters)]

    @property
    def width(self) -> int:
        return len(self.letters)

    @property
    def activation(self) -> str:
        """What the tail applied to the last column."""
        return {"s": "sigmoid", "p": "softmax"}.get(self.letters[-1], "none")


@dataclass
class FeatureMap:
    """The columns whose rows are the cells of one grid."""

    grid: Size
    anchors: int
    columns: list[Columns] = field(default_factory=list)

    def take(self, pattern: str) -> Columns | None:
        """Remove the first columns that match. ^ and $ are the ends of what one layer gives."""
        for at, columns in enumerate(self.columns):
            if match := re.search(pattern, columns.letters):
                rest = [columns[: match.start()], columns[match.end() :]]
                self.columns[at : at + 1] = [part for part in rest if part.width]
                return columns[match.start() : match.end()]
        return None

    def with_anchors(self, count: int) -> "FeatureMap":
        """A raw map lists its anchors side by side in a row. This gives each a row of its own."""
        if self.anchors != 1 or any(
            c.letters != c.letters[: c.width // count] * count for c in self.columns
        ):
            return self
        columns = [
            replace(
                c,
                letters=c.letters[: c.width // count],
                places=c.places.reshape(-1, c.width // count),
                sources=c.sources.reshape(-1, c.width // count),
            )
            for c in self.columns
        ]
        return FeatureMap(self.grid, count, columns)

    def copy(self) -> "FeatureMap":
        return replace(self, columns=list(self.columns))


def feature_maps(tail: Tail, traced: Trace) -> list[FeatureMap]:
    """The finest first. Columns that several ends hold are listed once."""
    inputs = tail.graph.inputs
    starts = np.cumsum([0, *(tensor.size for tensor in inputs)])
    maps: dict[tuple[Size, int, int], FeatureMap] = {}
    seen: set[tuple[int, str]] = set()
    for end, values in traced.ends.items():
        places = _as_table(values.sources, inputs, starts)
        if places is None:
            continue
        sources, steps = values.sources.ravel()[places], values.steps.ravel()[places[0]]
        layers = np.searchsorted(starts, sources[:, 0], "right") - 1
        repeats: Counter[Size] = Counter()
        for layer in dict.fromkeys(layers.tolist()):
            rows = np.flatnonzero(layers == layer)
            rows = rows[np.argsort(sources[rows, 0], kind="stable")]
            grid = _grid(inputs[layer])
            anchors, rest = divmod(len(rows), math.prod(grid))
            repeats[grid] += 1
            marks = list(zip(sources[rows[0]].tolist(), map(_letter, steps), strict=True))
            if rest or not tail.from_layers[layer] or seen.issuperset(marks):
                continue
            seen.update(marks)
            whole = Columns("".join(m[1] for m in marks), end, places[rows], 0, sources[rows])
            level = maps.setdefault((grid, anchors, repeats[grid]), FeatureMap(grid, anchors))
            level.columns += _by_layer(whole, starts)
    for level in maps.values():  # some exports give the raw maps beside the decoded table
        level.columns = [part for part in level.columns if not _is_raw_copy(part, level)]
    return sorted(maps.values(), key=lambda level: -math.prod(level.grid))


def _is_raw_copy(columns: Columns, level: FeatureMap) -> bool:
    return not columns.letters.strip("r") and any(
        other.layer == columns.layer
        and other.letters.strip("r")
        and np.isin(other.sources[0], columns.sources[0]).any()
        for other in level.columns
    )


def field_at(output: int, places: Array) -> Field | None:
    """The field whose elements lie at these places, if they are evenly spaced."""
    rows, width = places.shape
    if not width:
        return Field(output, 0, 0, 0)
    offset = int(places[0, 0])
    column_step = int(places[0, 1]) - offset if width > 1 else 1
    row_step = int(places[1, 0]) - offset if rows > 1 else width
    expected = offset + np.arange(rows)[:, None] * row_step + np.arange(width) * column_step
    is_even = min(row_step, column_step) > 0 and np.array_equal(places, expected)
    return Field(output, offset, width, row_step, column_step) if is_even else None


def _as_table(sources: Array, inputs: list[Tensor], starts: Array) -> Array | None:
    """Each element's place, arranged so that a row's elements come from one cell."""
    if not sources.size or sources.max() >= starts[-1]:
        return None
    layers = np.searchsorted(starts, sources.ravel(), "right") - 1
    channels = np.array([tensor.shape[-1] if tensor.shape else 1 for tensor in inputs])
    cells = (sources.ravel() - starts[layers]) // channels[layers]
    places = np.arange(sources.size, dtype=np.int32)
    sizes = [size for size in sources.shape if size > 1]
    # Columns last, such as [cells, 85] or [cells, 17, 3]; or first, such as [84, cells].
    splits = range(1, len(sizes))
    options = [places.reshape(math.prod(sizes[:at]), -1) for at in splits]
    options += [places.reshape(math.prod(sizes[:at]), -1).T for at in reversed(splits)]
    for table in [*options, places[:, None]]:
        ends = cells[table[[0, len(table) // 2, -1]]]
        if (ends == ends[:, :1]).all():
            return table
    return None


def _by_layer(whole: Columns, starts: Array) -> list[Columns]:
    layers = (np.searchsorted(starts, whole.sources[0], "right") - 1).tolist()
    parts, at = [], 0
    for layer, run in groupby(layers):
        part = whole[at : (at := at + len(list(run)))]
        parts.append(replace(part, layer=layer, sources=part.sources - int(starts[layer])))
    return parts


def _grid(tensor: Tensor) -> Size:
    """A transformer's queries count as one row of cells."""
    if tensor.rank == 4:
        return tensor.shape[2], tensor.shape[1] * tensor.shape[0]
    return math.prod(tensor.shape[:-1]), 1


def _letter(steps: int) -> str:
    for step, letter in ((Step.MEAN_BIN, "d"), (Step.EXPONENTIAL, "e"), (Step.SOFTMAX, "p")):
        if steps & step:
            return letter
    if steps & Step.SIGMOID:
        return "y" if steps & Step.ARITHMETIC else "s"
    return "a" if steps else "r"
