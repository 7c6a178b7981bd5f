"""DETR and YOLOS: each query gives one box, and a softmax whose last class is "no object"."""

import numpy as np

from neutronkit.tasks.heads.family import Context, Family, Layout
from neutronkit.tasks.heads.tables import FeatureMap
from neutronkit.tasks.image_input import IMAGENET
from neutronkit.tasks.portable.boxes import BoxCoding


def _read(level: FeatureMap, context: Context) -> Layout | None:
    box, scores = level.take("^s{4}$"), level.take("^(rr+|pp+)$")
    queries, rows = level.grid
    if not (box and scores) or level.columns or rows > 1 or queries < 2 or level.anchors > 1:
        return None
    anchors = np.tile([0, 0, *context.size, *context.size], (queries, 1))
    return Layout(
        BoxCoding("sigmoid"), box, scores, anchors=anchors, activation="softmax", background=-1
    )


DETR = Family("DETR", _read, IMAGENET, needs_nms=False)
