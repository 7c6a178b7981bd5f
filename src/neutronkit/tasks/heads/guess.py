"""Reading the outputs of a head that no family explains, by their shapes and their values."""

from collections.abc import Iterator

import numpy as np

from neutronkit.graph import Array, Graph
from neutronkit.tasks.heads.decoded import decoded_level, in_one_output, in_own_outputs
from neutronkit.tasks.heads.tail import session_of, tail_of
from neutronkit.tasks.portable.boxes import BoxCoding
from neutronkit.tasks.portable.detector import Detector, Scoring
from neutronkit.tasks.portable.fields import Field
from neutronkit.tasks.portable.results import Size

_MIN_ROWS = 8
_SELECTED = {"box": 4, "scores": 1, "label": 1}


def guess_reader(graph: Graph, size: Size, class_count: int) -> Detector | None:
    """A decoder for outputs that look like finished boxes with scores. Nothing proves it."""
    if (tail := tail_of(graph)) is None:
        return None
    outputs = session_of(tail.graph).run(tail.random_inputs(seed=1))
    for rows, fields in _likely_fields(outputs, class_count):
        values = {name: field.view(outputs, rows) for name, field in fields.items()}
        box = values["box"]
        # Later DETRs give boxes in 0..1, and a logit for each class in an output of its own.
        are_separate = len(fields) == 2 and fields["box"].output != fields["scores"].output
        has_logits = are_separate and _are_fractions(box) and values["scores"].min() < 0
        if rows >= _MIN_ROWS and (has_logits or _is_plausible(values)):
            are_corners = (box[:, 2:] >= box[:, :2]).mean() > 0.98
            unit = size if np.median(box[:, :2]) < 2 else (1, 1)
            return Detector(
                (decoded_level(rows, unit, fields),),
                BoxCoding("corners" if are_corners else "centre"),
                Scoring("sigmoid" if has_logits else "none"),
                needs_nms=not has_logits,
            )
    return None


def _likely_fields(
    outputs: list[Array], class_count: int
) -> Iterator[tuple[int, dict[str, Field]]]:
    shapes = [[size for size in array.shape if size > 1] for array in outputs]
    tables = [shape for shape in shapes if len(shape) == 2]
    yield from in_own_outputs(outputs, _SELECTED)
    for width in dict.fromkeys([*(size for shape in tables for size in shape), 1]):
        yield from in_own_outputs(outputs, {"box": 4, "scores": width})
    yield from in_one_output(outputs, _SELECTED)
    for shape in tables:
        width = min(shape)
        # YOLOs up to v7 have an objectness column, and a row for each box. Later models do not.
        if shape[1] == width and width > 5 and width - 4 not in (class_count, 80):
            yield from in_one_output(outputs, {"box": 4, "objectness": 1, "scores": width - 5})
        elif width > 4:
            yield from in_one_output(outputs, {"box": 4, "scores": width - 4})


def _is_plausible(values: dict[str, Array]) -> bool:
    return (
        all(_are_fractions(values[name]) for name in ("scores", "objectness") if name in values)
        and ("label" not in values or _are_integers(values["label"]))
        and (values["box"] > 0).mean() > 0.75  # offsets that are not yet decoded have either sign
    )


def _are_fractions(values: Array) -> bool:
    return bool(((values >= 0) & (values <= 1)).all()) and not _are_integers(values)


def _are_integers(values: Array) -> bool:
    return bool((values == np.rint(values)).all())
