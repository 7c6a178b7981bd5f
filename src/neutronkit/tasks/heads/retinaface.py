"""RetinaFace, as its PyTorch versions have it: SSD's offsets from square priors, and landmarks."""

import numpy as np

from neutronkit.datasets import Preprocessing
from neutronkit.tasks.heads.family import Context, Family, Layout, cell_anchors, stride_of
from neutronkit.tasks.heads.tables import FeatureMap
from neutronkit.tasks.portable.boxes import BoxCoding
from neutronkit.tasks.portable.detector import PointCoding

_PRIORS = {8: (16, 32), 16: (64, 128), 32: (256, 512)}  # sides in pixels, by stride
_CENTRE_VARIANCE, _SIZE_VARIANCE = 0.1, 0.2


def _read(level: FeatureMap, context: Context) -> Layout | None:
    box, scores, points = level.take("^r{4}$"), level.take("^(pp|rr)$"), level.take("^r{10}$")
    sides = _PRIORS.get(stride_of(level.grid, context.size)[0])
    if not (box and scores and points and sides) or level.anchors != 2 or context.levels != 3:
        return None
    priors = np.array(sides)[:, None]
    return Layout(
        BoxCoding("exponential", (_SIZE_VARIANCE, _SIZE_VARIANCE)),
        box,
        scores,
        points=points,
        anchors=cell_anchors(level, context.size, 0.5, priors, _CENTRE_VARIANCE * priors),
        point_coding=PointCoding(values=2),
        activation="softmax",
        background=0,
    )


_USUAL = Preprocessing(mean=(104, 117, 123), std=1, color="bgr", resize="letterbox")
RETINAFACE = Family("RetinaFace", _read, _USUAL, ("face",))
