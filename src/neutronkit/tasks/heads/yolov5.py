"""YOLOv5 and v7: several anchors in each cell, and a sigmoid over everything."""

from neutronkit.datasets import Preprocessing
from neutronkit.tasks.heads.family import Context, Family, Layout
from neutronkit.tasks.heads.tables import FeatureMap
from neutronkit.tasks.portable.boxes import BoxCoding


def _read(level: FeatureMap, context: Context) -> Layout | None:
    box, objectness, scores = level.take("y{4}"), level.take("s"), level.take("s+")
    if not (box and objectness and scores):
        return None
    return Layout(BoxCoding("sigmoid-square"), box, scores, objectness, None, level.take("^r+$"))


YOLOV5 = Family("YOLOv5", _read, Preprocessing(resize="letterbox", pad_value=114))
