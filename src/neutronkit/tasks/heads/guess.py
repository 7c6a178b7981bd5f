"""Reading the outputs of a head that no family explains, by their shapes and their values."""

from collections.abc import Iterator

import numpy as np

from neutronkit.graph import Array, Graph
from neutronkit.tasks.heads.decoded import arrangements, decoded_level
from neutronkit.tasks.heads.tail import session_of, tail_of
from neutronkit.tasks.portable.boxes import BoxCoding
from neutronkit.tasks.portable.detector import Detector, Scoring
from neutronkit.tasks.portable.results import Size

_FEWEST_ROWS = 8


def guess_reader(graph: Graph, size: Size, class_count: int) -> Detector | None:
    """A decoder for outputs that look like finished boxes with scores. Nothing proves it."""
    if (tail := tail_of(graph)) is None:
        return None
    outputs = session_of(tail.graph).run(tail.random_inputs(seed=1))
    for widths in _likely_columns(outputs, class_count):
        for rows, fields in arrangements(outputs, widths):
            values = {name: field.view(outputs, rows) for name, field in fields.items()}
            if rows >= _FEWEST_ROWS and _is_plausible(values):
                box = values["box"]
                are_corners = (box[:, 2:] >= box[:, :2]).mean() > 0.98
                unit = size if np.median(box[:, :2]) < 2 else (1, 1)
                coding = BoxCoding("corners" if are_corners else "centre")
                return Detector((decoded_level(rows, unit, fields),), coding, Scoring())
    return None


def _likely_columns(outputs: list[Array], class_count: int) -> Iterator[dict[str, int]]:
    yield {"box": 4, "scores": 1, "label": 1}
    shapes = [[size for size in array.shape if size > 1] for array in outputs]
    for shape in (shape for shape in shapes if len(shape) == 2):
        width = min(shape)
        # YOLOs up to v7 have an objectness column, and a row for each box. Later models do not.
        is_old_yolo = shape[1] == width and width > 5 and width - 4 not in (class_count, 80)
        if is_old_yolo:
            yield {"box": 4, "objectness": 1, "scores": width - 5}
        elif width > 4:
            yield {"box": 4, "scores": width - 4}
    for width in sorted({size for shape in shapes for size in shape} | {1}, reverse=True):
        yield {"box": 4, "scores": width}


def _is_plausible(values: dict[str, Array]) -> bool:
    def are_whole(x: Array) -> bool:
        return bool((x == np.rint(x)).all())

    scores = [values[name] for name in ("scores", "objectness") if name in values]
    return (
        all(((x >= 0) & (x <= 1)).all() and not are_whole(x) for x in scores)
        and ("label" not in values or are_whole(values["label"]))
        and (values["box"] > 0).mean() > 0.75  # offsets that are not yet decoded have either sign
    )
