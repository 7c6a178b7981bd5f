"""YuNet: faces with five landmarks. Its graph leaves all the decoding to the program."""

from neutronkit.datasets import Preprocessing
from neutronkit.tasks.heads.family import Context, Family, Layout, cell_anchors
from neutronkit.tasks.heads.tables import FeatureMap
from neutronkit.tasks.portable.boxes import BoxCoding
from neutronkit.tasks.portable.detector import PointCoding


def _read(level: FeatureMap, context: Context) -> Layout | None:
    scores, objectness = level.take("^s$"), level.take("^s$")
    box, points = level.take("^r{4}$"), level.take("^r{10}$")
    if not (box and points and scores and objectness) or level.columns or level.anchors > 1:
        return None
    return Layout(
        BoxCoding("exponential"),
        box,
        scores,
        objectness,
        points,
        anchors=cell_anchors(level, context.size, inset=0),
        point_coding=PointCoding(values=2),
        powers=(0.5, 0.5),
    )


YUNET = Family("YuNet", _read, Preprocessing(std=1, color="bgr", resize="letterbox"), ("face",))
