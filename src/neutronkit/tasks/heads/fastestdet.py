"""FastestDet: one feature map, whose cells give sizes as shares of the whole picture."""

from neutronkit.datasets import Preprocessing
from neutronkit.tasks.heads.family import Context, Family, Layout, cell_anchors
from neutronkit.tasks.heads.tables import FeatureMap
from neutronkit.tasks.portable.boxes import BoxCoding


def _read(level: FeatureMap, context: Context) -> Layout | None:
    objectness, box, scores = level.take("^s$"), level.take("^r{4}$"), level.take("^p+$")
    if not (box and objectness and scores) or level.columns:
        return None
    if context.levels > 1 or level.anchors > 1:
        return None
    anchors = cell_anchors(level, context.size, inset=0, priors=context.size)
    return Layout(BoxCoding("tanh"), box, scores, objectness, anchors=anchors, powers=(0.6, 0.4))


FASTESTDET = Family("FastestDet", _read, Preprocessing(color="bgr"))
