"""NanoDet and PicoDet (Generalized Focal Loss): each side of a box is a distribution of distances.

Their heads look alike. NanoDet-Plus measures from a cell's corner, and the others from its centre.
"""

from functools import partial

from neutronkit.datasets import Preprocessing
from neutronkit.tasks.heads.family import Context, Family, Layout, cell_anchors
from neutronkit.tasks.heads.tables import FeatureMap
from neutronkit.tasks.image_input import IMAGENET
from neutronkit.tasks.portable.boxes import BoxCoding

_BIN_COUNTS = (8, 11, 17)  # 16 is YOLOv8's
_RAW_BOX = "^(" + "|".join(f"r{{{4 * count}}}" for count in _BIN_COUNTS) + ")$"
_NANODET = Preprocessing(mean=(103.53, 116.28, 123.675), std=(57.375, 57.12, 58.395), color="bgr")


def _read(name: str, inset: float, level: FeatureMap, context: Context) -> Layout | None:
    # NanoDet-Plus gives scores and boxes from one layer, in one table.
    level.columns = [part for whole in level.columns for part in whole.runs()]
    is_decoded = [round(distance) for distance in context.bins] == list(range(8))
    box = level.take("^d{4}$" if is_decoded else _RAW_BOX)
    # PicoDet's second version takes the geometric mean with a score of the box's quality.
    scores = level.take("^ss+$") or level.take("^s$")
    quality = level.take("^s$")
    if not (box and scores) or level.columns or level.anchors > 1:
        return None
    return Layout(
        BoxCoding("distances", bins=tuple(map(float, range(box.width // 4)))),
        box,
        scores,
        quality,
        anchors=None if is_decoded else cell_anchors(level, context.size, inset),
        powers=(0.5, 0.5) if quality else (1.0, 1.0),
        is_alternative=name != _likeliest(context),
    )


def _likeliest(context: Context) -> str:
    """PicoDet and NanoDet-Plus have four levels. One uses hard swish, the other leaky ReLU."""
    kinds = context.graph.type_counts()
    if "HARD_SWISH" in kinds:
        return "PicoDet"
    if context.levels != 4:
        return "NanoDet"
    is_plus = "LEAKY_RELU" in kinds or "PRELU" in kinds or len(context.graph.outputs) == 1
    return "NanoDet-Plus" if is_plus else "PicoDet"


GFL_FAMILIES = tuple(
    Family(name, partial(_read, name, inset), preprocessing)
    for name, inset, preprocessing in (
        ("NanoDet", 0.5, Preprocessing(resize="letterbox").filled_from(_NANODET)),
        ("NanoDet-Plus", 0.0, _NANODET),
        ("PicoDet", 0.5, IMAGENET),
    )
)
