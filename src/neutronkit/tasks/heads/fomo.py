"""FOMO: a softmax over the background and the classes in each cell. It finds centres, not sizes."""

from neutronkit.datasets import Preprocessing
from neutronkit.graph import Graph
from neutronkit.tasks.heads.family import Context, Family, Layout, cell_anchors, stride_of
from neutronkit.tasks.heads.tables import FeatureMap
from neutronkit.tasks.portable.boxes import BoxCoding

_MIN_STRIDE = 4
_BOX_SIDE = 1.5  # in cells: the boxes of touching cells overlap, so NMS leaves the best of them
_TRUNK = {
    *("ADD", "CONV_2D", "DEPTHWISE_CONV_2D", "DEQUANTIZE", "MUL", "PAD", "QUANTIZE", "RELU"),
    *("RELU6", "RESHAPE", "SOFTMAX", "TRANSPOSE"),
}


def _read(level: FeatureMap, context: Context) -> Layout | None:
    scores, stride = level.take("^pp+$"), stride_of(level.grid, context.size)
    if not scores or level.columns or context.levels > 1 or level.anchors > 1:
        return None
    if min(level.grid) < 2 or stride.min() < _MIN_STRIDE or not _is_cut_classifier(context.graph):
        return None
    anchors = cell_anchors(level, context.size, inset=0.5, priors=_BOX_SIDE * stride)
    return Layout(BoxCoding("cell"), scores[:0], scores, anchors=anchors, background=0)


def _is_cut_classifier(graph: Graph) -> bool:
    """A MobileNet's first blocks, and two 1x1 layers. Segmenters dilate, pool or upsample."""
    layers = [op for op in graph.ops if op.kind in ("CONV_2D", "DEPTHWISE_CONV_2D")]
    return (
        _TRUNK.issuperset(graph.type_counts())
        and any(op.kind == "DEPTHWISE_CONV_2D" for op in layers)
        and all(op.options.get("dilation_w_factor", 1) == 1 for op in layers)
        and [op.inputs[1].shape[1:3] for op in layers[-2:]] == [(1, 1), (1, 1)]
    )


FOMO = Family("FOMO", _read, Preprocessing(resize="crop"))
