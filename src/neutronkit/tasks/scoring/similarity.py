"""How alike each detection is to each true object: by box, by mask or by key points."""

import numpy as np

from neutronkit.graph import Array

# How far people's labels of each of COCO's 17 key points scatter, relative to the person's size.
_COCO_SIGMAS = (
    np.array([26, 25, 25, 35, 35, 79, 79, 72, 72, 62, 62, 107, 107, 87, 87, 89, 89]) / 1e3
)


def box_areas(boxes: Array) -> Array:
    return np.asarray((boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1]))


def box_iou(found: Array, true: Array, crowd: Array) -> Array:
    corner = np.maximum(found[:, None, :2], true[:, :2])
    opposite = np.minimum(found[:, None, 2:], true[:, 2:])
    shared = np.maximum(opposite - corner, 0).prod(axis=2)
    return _iou(shared, box_areas(found), box_areas(true), crowd)


def centres_inside(found: Array, true: Array) -> Array:
    centres = (found[:, None, :2] + found[:, None, 2:]) / 2
    return np.asarray(((true[:, :2] <= centres) & (centres <= true[:, 2:])).all(axis=2), float)


def mask_iou(found: Array, true: Array, crowd: Array, wanted: Array) -> Array:
    """The masks are rows of packed bits. Only the `wanted` pairs are worked out."""
    shared = np.zeros(wanted.shape)
    for at in np.flatnonzero(wanted.any(axis=0)):
        rows, filled = np.flatnonzero(wanted[:, at]), np.flatnonzero(true[at])
        shared[rows, at] = _pixels(found[np.ix_(rows, filled)] & true[at, filled])
    return _iou(shared, _pixels(found), _pixels(true), crowd)


def keypoint_similarity(
    found: Array, true: Array, boxes: Array, areas: Array, sigmas: Array | None
) -> Array:
    """COCO's OKS. By default, other skeletons get a sigma of 1 / points, as in Ultralytics."""
    points = true.shape[1]
    if sigmas is None:
        sigmas = _COCO_SIGMAS if points == len(_COCO_SIGMAS) else np.full(points, 1 / points)
    places, visible = found[:, None, :, :2], true[:, :, 2] > 0
    labelled = np.asarray(visible.any(axis=1, keepdims=True))
    # For an object without labelled points, what counts is the distance from around its box.
    extent = (boxes[:, 2:] - boxes[:, :2])[:, None]
    nearest = np.clip(places, boxes[:, None, :2] - extent, boxes[:, None, 2:] + extent)
    targets = np.where(labelled[:, :, None], true[:, :, :2], nearest)
    squares = np.square(places - targets).sum(axis=3)
    closeness = np.exp(-squares / (2 * sigmas) ** 2 / (areas[:, None] + np.spacing(1)) / 2)
    counted = visible | ~labelled
    return np.asarray((closeness * counted).sum(axis=2) / counted.sum(axis=1))


def _iou(shared: Array, found: Array, true: Array, crowd: Array) -> Array:
    """A detection inside a crowd overlaps it fully."""
    union = np.where(crowd, found[:, None], found[:, None] + true - shared)
    return np.asarray(np.divide(shared, union, out=np.zeros(shared.shape), where=union > 0))


def _pixels(packed: Array) -> Array:
    return np.asarray(np.bitwise_count(packed).sum(axis=1, dtype=np.int64))
