"""The decoders that may read a graph's own outputs, given the decoder of its last layers."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from neutronkit.graph import Array, Tensor
from neutronkit.tasks.heads.anchors import Measured
from neutronkit.tasks.heads.decoded import box_formats, decoded_level, in_one_output, in_own_outputs
from neutronkit.tasks.heads.family import Layout, Match
from neutronkit.tasks.heads.tables import Columns, field_at
from neutronkit.tasks.portable.boxes import BoxCoding
from neutronkit.tasks.portable.detector import (
    AngleCoding,
    Detector,
    Level,
    PointCoding,
    Scoring,
)
from neutronkit.tasks.portable.fields import Field
from neutronkit.tasks.portable.results import Size

_AFTER_SIGMOID = {"sigmoid": BoxCoding("centre"), "sigmoid-square": BoxCoding("square")}


def dense_reader(match: Match, cut: Detector, measured: Measured | None) -> Detector | None:
    """The decoder of outputs that hold all the columns. None if the tail selects among them."""
    outputs, first = match.tail.graph.outputs, match.layouts[0]
    levels: list[Level] = []
    for layout, level in zip(match.layouts, cut.levels, strict=True):
        if not (found := _output_levels(layout, level, outputs, measured)):
            return None
        levels += found

    def left_to_do(activation: str, columns: Columns | None) -> str:
        return activation if columns and columns.activation == "none" else "none"

    scoring = replace(
        cut.scoring,
        activation=left_to_do(cut.scoring.activation, first.scores),
        objectness_activation=left_to_do(cut.scoring.objectness_activation, first.objectness),
    )
    whole = replace(cut, levels=tuple(levels), scoring=scoring, prototypes=match.prototypes)
    if measured is None:
        coding = _AFTER_SIGMOID[cut.coding.kind] if "s" in first.box.letters else cut.coding
        return replace(whole, coding=coding)
    points = _decoded_points(cut, measured.point_unit, measured.unit)
    return replace(whole, coding=measured.decoded, points=points, angle=cut.angle and AngleCoding())


def _output_levels(
    layout: Layout, level: Level, outputs: list[Tensor], measured: Measured | None
) -> list[Level]:
    """One level, with its fields in the graph's outputs. Empty if they are not all there."""

    def fields(rows: Array | slice) -> dict[str, Any]:
        found = {
            name: columns.end in outputs
            and field_at(outputs.index(columns.end), columns.places[rows])
            for name, columns in layout.columns.items()
        }
        if layout.objectness and not (found["scores"] or found["objectness"]):
            found |= {"scores": _product_of_scores(layout, outputs)}
            del found["objectness"]
        return found if all(found.values()) else {}

    if measured is not None:
        found = fields(np.argsort(layout.box.places[:, 0]))
        return [decoded_level(level.count, measured.unit, found)] if found else []
    # If the anchors are not the innermost axis, each needs a level of its own.
    for step in (1, len(level.anchors)):
        if all(parts := [fields(slice(at, None, step)) for at in range(step)]):
            bare = replace(level, objectness=None)
            return [
                replace(bare, anchors=level.anchors[at::step], **found)
                for at, found in enumerate(parts)
            ]
    return []


def _product_of_scores(layout: Layout, outputs: list[Tensor]) -> Field | None:
    """The output of the scores' shape, where the tail has multiplied them by the objectness."""
    rows, width = layout.scores.places.shape
    read = [columns.end for columns in layout.columns.values()]
    for at, tensor in enumerate(outputs):
        if tensor not in read and tensor.size == rows * width:
            return Field(at, 0, width, *((width, 1) if tensor.shape[-1] == width else (1, rows)))
    return None


def selection_readers(match: Match, cut: Detector, outputs: list[Array]) -> Iterator[Detector]:
    """Every way in which the outputs' shapes let them hold the objects. The proof picks one."""
    widths = {name: field.width for name, field in cut.levels[0].fields.items()}
    extras = {name: widths[name] for name in ("points", "coefficients", "angle") if name in widths}
    counts = [at for at, array in enumerate(outputs) if array.size == 1]
    chosen, by_class = (
        {"box": 4, "scores": 1, "label": 1},
        {"box": 4, "scores": cut.score_count},
    )
    for columns in (chosen | extras, by_class | extras):
        for rows, fields in (*in_one_output(outputs, columns), *in_own_outputs(outputs, columns)):
            used = {field.output for field in fields.values()}
            for coding, unit in box_formats(match.size):
                for point_unit in ((1, 1), match.size) if cut.points else (unit,):
                    yield Detector(
                        (decoded_level(rows, unit, fields),),
                        coding,
                        Scoring(),
                        _decoded_points(cut, point_unit, unit),
                        match.prototypes,
                        cut.needs_nms,
                        valid_rows=next((at for at in counts if at not in used), None),
                        label_count=cut.class_count,
                        angle=cut.angle and AngleCoding(),
                    )


def _decoded_points(cut: Detector, point_unit: Size, box_unit: Size) -> PointCoding | None:
    scale = (point_unit[0] / box_unit[0], point_unit[1] / box_unit[1])
    return PointCoding(cut.points.values, scale) if cut.points else None
