"""The ways in which outputs may hold boxes that the graph has decoded, or even selected."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import permutations, product

import numpy as np

from neutronkit.graph import Array, Tensor
from neutronkit.tasks.portable.boxes import BoxCoding
from neutronkit.tasks.portable.detector import Level
from neutronkit.tasks.portable.fields import Field
from neutronkit.tasks.portable.results import Size

_MAX_OUTPUTS = 6  # their orders are all tried


def decoded_level(count: int, unit: Size, fields: Mapping[str, Field]) -> Level:
    """Rows that need no anchors. `unit` is the size in pixels of a box whose sides are 1."""
    return Level((count, 1), (), (), ((0.0, 0.0, *unit, *unit),), **fields)


def box_formats(size: Size) -> Iterator[tuple[BoxCoding, Size]]:
    for y_first, kind, unit in product((False, True), ("corners", "centre"), ((1, 1), size)):
        yield BoxCoding(kind, y_first=y_first), unit


def in_one_output(
    outputs: Sequence[Array | Tensor], widths: Mapping[str, int]
) -> Iterator[tuple[int, dict[str, Field]]]:
    """Rows and fields for each way in which one output can hold these columns, in this order."""
    starts = np.cumsum([0, *widths.values()]).tolist()
    for at, array in enumerate(outputs):
        for steps in _orientations(array, starts[-1]):
            columns = zip(widths.items(), starts, strict=False)
            fields = {name: Field(at, s * steps[1], width, *steps) for (name, width), s in columns}
            yield array.size // starts[-1], fields


def in_own_outputs(
    outputs: Sequence[Array], widths: Mapping[str, int]
) -> Iterator[tuple[int, dict[str, Field]]]:
    """Rows and fields for each way in which these columns can have an output each."""
    for chosen in permutations(range(min(len(outputs), _MAX_OUTPUTS)), len(widths)):
        pairs = list(zip(chosen, widths.values(), strict=True))
        if len(rows := {outputs[at].size / width for at, width in pairs}) == 1:
            options = [
                [Field(at, 0, width, *steps) for steps in _orientations(outputs[at], width)]
                for at, width in pairs
            ]
            for each in product(*options):
                yield int(min(rows)), dict(zip(widths, each, strict=True))


def _orientations(array: Array | Tensor, width: int) -> list[tuple[int, int]]:
    """The steps between rows and between columns, for a table of this width."""
    sizes = [size for size in array.shape if size != 1] or [1]
    if width == 1:
        return [(1, 1)] if len(sizes) == 1 else []
    last = [(width, 1)] if len(sizes) <= 2 and sizes[-1] == width else []
    return last + ([(1, sizes[1])] if len(sizes) == 2 and sizes[0] == width else [])
