"""Finding which family a graph's head is of, and proving it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from neutronkit.graph import Array, Graph, Tensor
from neutronkit.tasks.heads.anchors import Measured, as_level, measure
from neutronkit.tasks.heads.decoded import box_formats, decoded_level, in_one_output, in_own_outputs
from neutronkit.tasks.heads.detr import DETR
from neutronkit.tasks.heads.family import Context, Family, Layout
from neutronkit.tasks.heads.fastestdet import FASTESTDET
from neutronkit.tasks.heads.proof import Reading, agree
from neutronkit.tasks.heads.ssd import POSTPROCESS, SOFTMAX_SSD, SSD
from neutronkit.tasks.heads.tables import Columns, FeatureMap, feature_maps, field_at
from neutronkit.tasks.heads.tail import Tail, session_of, tail_of
from neutronkit.tasks.heads.trace import Trace, trace
from neutronkit.tasks.heads.yolov5 import YOLOV5
from neutronkit.tasks.heads.yolov8 import YOLOV8
from neutronkit.tasks.heads.yolox import YOLOX
from neutronkit.tasks.heads.yunet import YUNET
from neutronkit.tasks.portable.boxes import BoxCoding
from neutronkit.tasks.portable.detector import Detector, PointCoding, Prototypes, Scoring
from neutronkit.tasks.portable.fields import Field, Tensors
from neutronkit.tasks.portable.results import Size
from neutronkit.tflite import InterpreterError

FAMILIES = (YOLOV8, YOLOV5, YOLOX, SSD, SOFTMAX_SSD, YUNET, FASTESTDET, DETR)
_NMS_OPS = (POSTPROCESS, "NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5")


@dataclass(frozen=True)
class Head:
    family: Family
    whole: Detector
    """Reads the graph's outputs."""
    tensors: list[Tensor]
    cut: Detector
    """Reads `tensors`: the last layers' outputs, and then the graph's."""
    decodes_boxes: bool
    """Whether the graph decodes the boxes. If not, the family's convention is assumed."""
    has_tail: bool

    @property
    def name(self) -> str:
        return (
            "NMS-free YOLO" if self.cut.multi_label and self.family is YOLOV8 else self.family.name
        )


@dataclass(frozen=True)
class _Match:
    """A family's reading of each feature map, yet to be proved."""

    tail: Tail
    size: Size
    maps: list[FeatureMap]
    layouts: list[Layout]
    prototypes: Prototypes | None
    """Among the graph's outputs."""


def find_head(graph: Graph, size: Size) -> Head | None:
    """None unless a family's decoder, on the last layers' outputs, gives what the tail gives."""
    if (tail := tail_of(graph)) is None:
        return None
    traced = trace(tail.graph)
    maps = feature_maps(tail, traced)
    for family in FAMILIES:
        if match := _match(family, tail, maps, size):
            try:
                if head := _prove(family, match, traced, graph):
                    return head
            except InterpreterError:  # such as a custom operator that only its maker can run
                return None
    return None


def _match(family: Family, tail: Tail, maps: list[FeatureMap], size: Size) -> _Match | None:
    context = Context(size, len(maps), tail.graph)
    read = [(level, family.read(level.copy(), context)) for level in maps]
    layouts = [layout for _, layout in read if layout]
    shapes = {tuple((n, c.letters) for n, c in layout.columns.items()) for layout in layouts}
    if len(shapes) != 1:
        return None
    others = [level for level, layout in read if not layout]
    prototypes = None
    if (coefficients := layouts[0].coefficients) and len(others) == 1:
        prototypes = _prototypes(others[0], coefficients, tail.graph.outputs)
    if prototypes is None and (others or coefficients):
        return None
    return _Match(tail, size, [level for level, layout in read if layout], layouts, prototypes)


def _prototypes(level: FeatureMap, weights: Columns, outputs: list[Tensor]) -> Prototypes | None:
    images = level.columns[0]
    if images.width != weights.width or images.end not in outputs:
        return None
    field = field_at(outputs.index(images.end), images.places)
    return Prototypes(field, level.grid) if field else None


def _prove(family: Family, match: _Match, traced: Trace, graph: Graph) -> Head | None:
    tail, first = match.tail, match.layouts[0]
    fields = [_layer_fields(layout, len(traced.bins)) for layout in match.layouts]
    if not all(fields) or not _boxes_fit_in_cells(fields, match):
        return None
    measured = None
    if first.anchors is None:
        measured = measure(tail, traced, match.layouts, fields, match.maps[0], match.size)
        if measured is None:
            return None
    cut = _cut_detector(family, match, fields, measured)
    inputs = tail.random_inputs(seed=1)
    outputs = session_of(tail.graph).run(inputs)
    ours = Reading(cut, Tensors([*inputs, *outputs], None))
    direct = _dense_reader(match, cut, measured)
    for whole in [direct] if direct else _selection_readers(match, cut, outputs):
        if agree(Reading(whole, Tensors(outputs, None)), ours, match.size):
            tensors = [*tail.cut, *graph.outputs]
            decodes = measured is not None or direct is None
            return Head(family, whole, tensors, cut, decodes, tail.computes)
    return None


def _layer_fields(layout: Layout, bins: int) -> dict[str, Field]:
    """The columns as fields of the last layers' outputs. Empty if they have no constant stride."""
    fields = {}
    for name, columns in layout.columns.items():
        sources = columns.sources
        if name == "box":  # decoding has mixed its values, which start at the first that it read
            width = columns.width * (bins if "d" in columns.letters else 1)
            sources = sources.min(axis=1)[:, None] + np.arange(width)
        if (field := field_at(columns.layer, sources)) is None:
            return {}
        fields[name] = field
    return fields


def _boxes_fit_in_cells(fields: list[dict[str, Field]], match: _Match) -> bool:
    """Whether each box has all its values in its own cell."""
    boxes = [level["box"] for level in fields]
    return all(box.offset + box.width <= match.tail.cut[box.output].shape[-1] for box in boxes)


def _cut_detector(
    family: Family, match: _Match, fields: list[dict[str, Field]], measured: Measured | None
) -> Detector:
    first, levels = match.layouts[0], []
    for at, (layout, level) in enumerate(zip(match.layouts, match.maps, strict=True)):
        anchors = measured.anchors[at] if measured else np.asarray(layout.anchors)
        levels.append(as_level(anchors, level, fields[at]))
    prototypes = match.prototypes
    if prototypes is not None:
        output = len(match.tail.cut) + prototypes.field.output
        prototypes = replace(prototypes, field=replace(prototypes.field, output=output))
    kinds = {op.type_name for op in match.tail.graph.ops}
    has_top_k = "TOPK_V2" in kinds and kinds.isdisjoint(_NMS_OPS)
    scoring = Scoring(
        first.activation or first.scores.activation,
        first.objectness.activation if first.objectness else "none",
        first.powers,
        first.background,
    )
    return Detector(
        tuple(levels),
        measured.coding if measured else first.coding,
        scoring,
        measured.points if measured else first.point_coding,
        prototypes,
        needs_nms=family.needs_nms and not has_top_k,
        multi_label=has_top_k,
    )


def _dense_reader(match: _Match, cut: Detector, measured: Measured | None) -> Detector | None:
    """The decoder of outputs that hold all the columns. None if the tail selects among them."""
    outputs, first, levels = match.tail.graph.outputs, match.layouts[0], []
    for layout, level in zip(match.layouts, cut.levels, strict=True):
        order = np.argsort(layout.box.places[:, 0]) if measured else slice(None)
        fields: dict[str, Any] = {
            name: columns.end in outputs
            and field_at(outputs.index(columns.end), columns.places[order])
            for name, columns in layout.columns.items()
        }
        if not all(fields.values()):
            return None
        if measured is None:
            levels.append(replace(level, **fields))
        else:
            levels.append(decoded_level(level.count, measured.unit, fields))
    activation = cut.scoring.activation if first.scores.activation == "none" else "none"
    whole = replace(
        cut,
        levels=tuple(levels),
        scoring=replace(cut.scoring, activation=activation, objectness_activation="none"),
        prototypes=match.prototypes,
    )
    if measured is None:
        return replace(whole, coding=BoxCoding("centre")) if "s" in first.box.letters else whole
    points = _decoded_points(cut, measured.point_unit, measured.unit)
    return replace(whole, coding=measured.decoded, points=points)


def _selection_readers(match: _Match, cut: Detector, outputs: list[Array]) -> Iterator[Detector]:
    """Every way in which the outputs' shapes let them hold the objects. The proof picks one."""
    widths = {name: field.width for name, field in cut.levels[0].fields.items()}
    extras = {name: widths[name] for name in ("points", "coefficients") if name in widths}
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
                    )


def _decoded_points(cut: Detector, point_unit: Size, box_unit: Size) -> PointCoding | None:
    scale = (point_unit[0] / box_unit[0], point_unit[1] / box_unit[1])
    return PointCoding(cut.points.values, scale) if cut.points else None
