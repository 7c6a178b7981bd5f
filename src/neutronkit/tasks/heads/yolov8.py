"""YOLOv8, 11 and their kin, the NMS-free ones too: distances from a cell to the four sides."""

from neutronkit.datasets import Preprocessing
from neutronkit.tasks.heads.family import Context, Family, Layout, cell_anchors
from neutronkit.tasks.heads.tables import FeatureMap
from neutronkit.tasks.portable.boxes import BoxCoding


def _read_rotated(level: FeatureMap, context: Context) -> Layout | None:
    if "COS" not in context.tail.type_counts():
        return None
    box, scores, angle = level.take("^(d{4}|a{4})$"), level.take("^s+$"), level.take("^[ry]$")
    if not (box and scores and angle):
        return None
    return Layout(BoxCoding("distances"), box, scores, angle=angle)


def _read(level: FeatureMap, context: Context) -> Layout | None:
    if box := level.take("^(d{4}|a{4})$"):
        points = level.take("^((aas)+|(aa)+)$")
        scores, coefficients = level.take("^s+$"), level.take("^r+$")
        if scores is None:
            return None
        return Layout(BoxCoding("distances"), box, scores, None, points, coefficients)
    # Exports for NPUs often end at the convolutions already: 16 bins for each side.
    box = level.take("^r{64}$")
    scores = level.take("^s+$") or level.take("^r+$")
    if not (box and scores) or level.columns or context.levels < 3 or level.anchors > 1:
        return None
    anchors = cell_anchors(level, context.size, inset=0.5)
    coding = BoxCoding("distances", bins=tuple(map(float, range(16))))
    return Layout(coding, box, scores, anchors=anchors, activation="sigmoid")


YOLOV8 = Family("YOLOv8", _read, Preprocessing(resize="letterbox", pad_value=114))
ROTATED_YOLO = Family("rotated YOLO", _read_rotated, YOLOV8.preprocessing)
