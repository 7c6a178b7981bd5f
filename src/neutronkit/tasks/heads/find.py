"""Finding which family a graph's head is of, and proving it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from neutronkit.graph import Graph, Tensor
from neutronkit.tasks.heads.anchors import Measured, as_level, measure
from neutronkit.tasks.heads.detr import DETR
from neutronkit.tasks.heads.family import Context, Family, Layout, Match
from neutronkit.tasks.heads.fastestdet import FASTESTDET
from neutronkit.tasks.heads.fomo import FOMO
from neutronkit.tasks.heads.gfl import GFL_FAMILIES
from neutronkit.tasks.heads.mediapipe import BLAZEFACE, PALM
from neutronkit.tasks.heads.proof import Reading, agree
from neutronkit.tasks.heads.raw_yolo import RAW_YOLOS
from neutronkit.tasks.heads.readers import dense_reader, selection_readers
from neutronkit.tasks.heads.retinaface import RETINAFACE
from neutronkit.tasks.heads.scrfd import SCRFD
from neutronkit.tasks.heads.ssd import POSTPROCESS, SOFTMAX_SSD, SSD
from neutronkit.tasks.heads.tables import Columns, FeatureMap, feature_maps, field_at
from neutronkit.tasks.heads.tail import Tail, session_of, tail_of
from neutronkit.tasks.heads.trace import Trace, trace
from neutronkit.tasks.heads.yolov5 import YOLOV5
from neutronkit.tasks.heads.yolov8 import ROTATED_YOLO, YOLOV8
from neutronkit.tasks.heads.yolox import YOLOX
from neutronkit.tasks.heads.yunet import YUNET
from neutronkit.tasks.portable.detector import (
    Detector,
    Prototypes,
    Scoring,
)
from neutronkit.tasks.portable.fields import Field, Tensors
from neutronkit.tasks.portable.results import Size
from neutronkit.tflite import InterpreterError

FAMILIES = (
    *(ROTATED_YOLO, *GFL_FAMILIES, YOLOV8, YOLOV5, YOLOX, SSD, SOFTMAX_SSD, YUNET, FASTESTDET),
    *(DETR, SCRFD, RETINAFACE, BLAZEFACE, PALM, *RAW_YOLOS, FOMO),
)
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
    """Whether a cut would change the graph."""

    @property
    def name(self) -> str:
        return (
            "NMS-free YOLO" if self.cut.multi_label and self.family is YOLOV8 else self.family.name
        )


def find_head(graph: Graph, size: Size, anchors: Sequence[float] = ()) -> Head | None:
    """The likeliest of `find_heads`."""
    return next(find_heads(graph, size, anchors), None)


def find_heads(graph: Graph, size: Size, anchors: Sequence[float] = ()) -> Iterator[Head]:
    """Each family whose decoder, on the last layers' outputs, gives what the tail gives.

    The likeliest comes first. `anchors` are the widths and heights that raw YOLO maps need.
    """
    if (tail := tail_of(graph)) is None:
        return
    traced = trace(tail.graph)
    maps = feature_maps(tail, traced)
    grids = tuple(level.grid for level in maps)
    context = Context(size, grids, graph, tail.graph, traced.bins, tuple(anchors))
    matches = [(f, match) for f in FAMILIES if (match := _match(f, tail, maps, context))]
    # InterpreterError: such as a custom operator that only its maker can run.
    with suppress(InterpreterError):
        for family, match in sorted(matches, key=lambda pair: pair[1].layouts[0].is_alternative):
            if head := _prove(family, match, traced, graph):
                yield head


def _match(family: Family, tail: Tail, maps: list[FeatureMap], context: Context) -> Match | None:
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
    matched = [level for level, layout in read if layout]
    return Match(tail, context.size, matched, layouts, prototypes)


def _prototypes(level: FeatureMap, weights: Columns, outputs: list[Tensor]) -> Prototypes | None:
    images = level.columns[0]
    if images.width != weights.width or images.end not in outputs:
        return None
    field = field_at(outputs.index(images.end), images.places)
    return Prototypes(field, level.grid) if field else None


def _prove(family: Family, match: Match, traced: Trace, graph: Graph) -> Head | None:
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
    dense = dense_reader(match, cut, measured)
    for whole in chain([dense] if dense else [], selection_readers(match, cut, outputs)):
        if agree(Reading(whole, Tensors(outputs, None)), ours, match.size):
            tensors = [*tail.cut, *graph.outputs]
            decodes = measured is not None or whole is not dense
            return Head(family, whole, tensors, cut, decodes, tail.computes or _shares_layers(cut))
    return None


def _shares_layers(cut: Detector) -> bool:
    """Whether one layer gives both scores and boxes or points, which are better quantized apart."""
    fields = [field for field in cut.levels[0].fields.values() if field.width]
    return len({field.output for field in fields}) < len(fields)


def _layer_fields(layout: Layout, bins: int) -> dict[str, Field]:
    """The columns as fields of the last layers' outputs. Empty if they have no constant stride."""
    fields = {}
    for name, columns in layout.columns.items():
        sources = columns.sources
        # Decoding has mixed a box's values, which start at the first that it read.
        if name == "box" and columns.width:
            width = columns.width * (bins if "d" in columns.letters else 1)
            sources = sources.min(axis=1)[:, None] + np.arange(width)
        if (field := field_at(columns.layer, sources)) is None:
            return {}
        fields[name] = field
    return fields


def _boxes_fit_in_cells(fields: list[dict[str, Field]], match: Match) -> bool:
    """Whether each box has all its values in its own cell."""
    boxes = [level["box"] for level in fields]
    return all(box.offset + box.width <= match.tail.cut[box.output].shape[-1] for box in boxes)


def _cut_detector(
    family: Family, match: Match, fields: list[dict[str, Field]], measured: Measured | None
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
        "sigmoid" if first.objectness else "none",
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
        angle=measured.angle if measured else None,
    )
