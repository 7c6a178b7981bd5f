"""YOLO's raw maps, whose anchors are not in the graph, so the user gives them.

Darknet's YOLOv2 to v4 and YOLOv5 give the same maps, and code a box differently.
"""

import numpy as np

from neutronkit.errors import NeutronKitError
from neutronkit.graph import Array
from neutronkit.tasks.heads.family import Context, Family, Layout, cell_anchors, stride_of
from neutronkit.tasks.heads.tables import Columns, FeatureMap
from neutronkit.tasks.heads.yolov5 import YOLOV5
from neutronkit.tasks.portable.boxes import BoxCoding


def _read_darknet(level: FeatureMap, context: Context) -> Layout | None:
    if not (found := _table(level, context, "^r{6,}$")):
        return None
    level, table, priors = found
    anchors = cell_anchors(level, context.size, inset=0, priors=priors)
    # YOLOv2 has one level, and a softmax over its classes.
    activation = "softmax" if context.levels == 1 and table.width > 6 else "sigmoid"
    return _layout("sigmoid-exponential", table, anchors, activation, _is_yolov5(context))


def _read_yolov5(level: FeatureMap, context: Context) -> Layout | None:
    if not (found := _table(level, context, "^(r{6,}|s{6,})$")):
        return None
    level, table, priors = found
    stride = stride_of(level.grid, context.size)
    anchors = cell_anchors(level, context.size, inset=-0.5, priors=4 * priors, gains=2 * stride)
    is_alternative = table.activation == "none" and not _is_yolov5(context)
    return _layout("sigmoid-square", table, anchors, "sigmoid", is_alternative)


def _is_yolov5(context: Context) -> bool:
    """Its layers use SiLU, which Darknet's do not."""
    return "LOGISTIC" in context.graph.type_counts()


def _table(
    level: FeatureMap, context: Context, pattern: str
) -> tuple[FeatureMap, Columns, Array] | None:
    """The map with a row for each anchor, its columns, and its anchors' sizes."""
    count, rest = divmod(len(context.anchors), 2 * context.levels)
    if rest or not count:
        return None
    level = level.with_anchors(count)
    if level.anchors != count or not (table := level.take(pattern)) or level.columns:
        return None
    if min(context.anchors) <= 0 or max(context.anchors) < 2:
        raise NeutronKitError("--anchors must be widths and heights in the input's pixels.")
    # Programs list the levels in either order. The finest grid has the smallest anchors.
    groups = sorted(np.reshape(context.anchors, (-1, count, 2)), key=lambda g: g.prod(1).sum())
    return level, table, groups[context.grids.index(level.grid)]


def _layout(
    coding: str, table: Columns, anchors: Array, activation: str, is_alternative: bool
) -> Layout:
    # With one class, training often leaves its score alone, and only the objectness counts.
    scores, objectness = (table[5:], table[4:5]) if table.width > 6 else (table[4:5], None)
    return Layout(
        BoxCoding(coding),
        table[:4],
        scores,
        objectness,
        anchors=anchors,
        activation=activation,
        is_alternative=is_alternative,
    )


RAW_YOLOS = (
    Family("Darknet YOLO", _read_darknet, YOLOV5.preprocessing),
    Family(YOLOV5.name, _read_yolov5, YOLOV5.preprocessing),
)
