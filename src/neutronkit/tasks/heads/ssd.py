"""SSD and UltraFace: offsets from prior boxes, decoded by operators or by TFLite's custom one."""

import numpy as np

from neutronkit.datasets import Preprocessing
from neutronkit.graph import Op
from neutronkit.tasks.heads.family import Context, Family, Layout
from neutronkit.tasks.heads.tables import Columns, FeatureMap
from neutronkit.tasks.portable.boxes import BoxCoding
from neutronkit.tasks.portable.results import Size
from neutronkit.tflite.metadata import custom_options

POSTPROCESS = "TFLite_Detection_PostProcess"
_DECODED = "^(aaee|e{4})$"


def _read_with_sigmoid(level: FeatureMap, context: Context) -> Layout | None:
    """As TensorFlow's object detection API builds it."""
    for op in context.tail.ops:
        if op.custom_code == POSTPROCESS:
            box, scores = level.take("^r{4}$"), level.take("^(s+|p+)$")
            return _from_operator(op, box, scores, context.size) if box and scores else None
    box, scores = level.take(_DECODED), level.take("^s+$")
    return Layout(BoxCoding("exponential"), box, scores) if box and scores else None


def _read_with_softmax(level: FeatureMap, context: Context) -> Layout | None:
    """As the paper has it, and UltraFace and the other PyTorch versions."""
    box, scores = level.take(_DECODED), level.take("^pp+$")
    return Layout(BoxCoding("exponential"), box, scores, background=0) if box and scores else None


def _from_operator(op: Op, box: Columns, scores: Columns, size: Size) -> Layout | None:
    options = custom_options(op)
    scales = [options.get(f"{name}_scale") for name in "xywh"]
    if not (all(scales) and op.input(2).size == op.inputs[0].size and op.input(2).is_constant):
        return None
    x_scale, y_scale, w_scale, h_scale = np.array(scales, float).tolist()
    priors = op.inputs[2].value.reshape(-1, 4)[box.places[:, 0] // 4]  # y, x, height, width
    centres, sizes = priors[:, [1, 0]] * size, priors[:, [3, 2]] * size
    return Layout(
        BoxCoding("exponential", (1 / w_scale, 1 / h_scale), y_first=True),
        box,
        scores,
        anchors=np.concatenate([centres, sizes / (x_scale, y_scale), sizes], axis=1),
        background=0 if scores.width > options.get("num_classes", 0) else None,
    )


SSD = Family("SSD", _read_with_sigmoid, Preprocessing(mean=127.5, std=127.5))
SOFTMAX_SSD = Family("SSD", _read_with_softmax, Preprocessing(mean=127, std=128))
