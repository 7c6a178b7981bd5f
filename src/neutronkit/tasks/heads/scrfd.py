"""SCRFD: distances from a cell's corner to a face's sides and landmarks, counted in strides."""

from neutronkit.datasets import Preprocessing
from neutronkit.tasks.heads.family import Context, Family, Layout, cell_anchors
from neutronkit.tasks.heads.tables import FeatureMap
from neutronkit.tasks.portable.boxes import BoxCoding
from neutronkit.tasks.portable.detector import PointCoding


def _read(level: FeatureMap, context: Context) -> Layout | None:
    level = level.with_anchors(2)
    scores, box, points = level.take("^s$"), level.take("^r{4}$"), level.take("^r{10}$")
    if not (box and scores) or level.columns or context.levels < 2:
        return None
    if level.anchors != 2 and not points:  # FCOS and its kin look the same, and use the centre
        return None
    return Layout(
        BoxCoding("distances"),
        box,
        scores,
        points=points,
        anchors=cell_anchors(level, context.size, inset=0),
        point_coding=PointCoding(values=2) if points else None,
    )


SCRFD = Family("SCRFD", _read, Preprocessing(mean=127.5, std=128, resize="letterbox"), ("face",))
