"""MediaPipe's face and palm detectors: a box and key points in pixels from each cell's centre."""

from functools import partial

from neutronkit.datasets import Preprocessing
from neutronkit.tasks.heads.family import Context, Family, Layout, cell_anchors
from neutronkit.tasks.heads.tables import FeatureMap
from neutronkit.tasks.portable.boxes import BoxCoding
from neutronkit.tasks.portable.detector import PointCoding


def _read(point_count: int, level: FeatureMap, context: Context) -> Layout | None:
    values, scores = level.take(f"^r{{{4 + 2 * point_count}}}$"), level.take("^[rs]$")
    if not (values and scores) or level.columns:
        return None
    return Layout(
        BoxCoding("centre"),
        values[:4],
        scores,
        points=values[4:],
        anchors=cell_anchors(level, context.size, inset=0.5, priors=1, gains=1),
        point_coding=PointCoding(values=2),
        activation="sigmoid",
    )


_SIGNED = Preprocessing(mean=127.5, std=127.5, resize="letterbox")
BLAZEFACE = Family("BlazeFace", partial(_read, 6), _SIGNED, ("face",))
PALM = Family("MediaPipe palm", partial(_read, 7), Preprocessing(resize="letterbox"), ("palm",))
