"""YOLOX: an offset from each cell's corner, and the logarithm of the size."""

from neutronkit.datasets import Preprocessing
from neutronkit.tasks.heads.family import Context, Family, Layout, cell_anchors
from neutronkit.tasks.heads.tables import FeatureMap
from neutronkit.tasks.portable.boxes import BoxCoding


def _read(level: FeatureMap, context: Context) -> Layout | None:
    box, objectness, scores = level.take("^(aaee|e{4}|r{4})$"), level.take("^s$"), level.take("s+")
    if not (box and objectness and scores) or level.columns or level.anchors > 1:
        return None
    if box.letters != "rrrr":
        return Layout(BoxCoding("exponential"), box, scores, objectness)
    if context.levels < 2:
        return None
    # YOLOX's own exporter leaves the decoding out by default.
    anchors = cell_anchors(level, context.size, inset=0)
    return Layout(BoxCoding("exponential"), box, scores, objectness, anchors=anchors)


YOLOX = Family("YOLOX", _read, Preprocessing(std=1, color="bgr", resize="letterbox", pad_value=114))
