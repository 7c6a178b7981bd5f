"""Resizing and recolouring 8-bit images: with OpenCV, or to the same bit without it."""

from __future__ import annotations

import functools
import importlib
from typing import Any

import numpy as np

from .results import Array, Size


@functools.cache
def opencv() -> Any:
    try:
        return importlib.import_module("cv2")
    except ImportError:
        return None


def resize(image: Array, size: Size) -> Array:
    """Bilinear. A much larger image is halved first, so that every pixel counts."""
    while (image.shape[1], image.shape[0]) != size:
        width, height = (
            max(wanted, (side + 1) // 2)
            for wanted, side in zip(size, image.shape[1::-1], strict=True)
        )
        if cv2 := opencv():
            image = cv2.resize(image, (width, height), interpolation=cv2.INTER_LINEAR_EXACT)
        else:
            image = _bilinear(image, width, height)
    return image


def look_up(image: Array, table: Array) -> Array:
    """Replace each value. `table` has 256 rows, and a column for each channel."""
    if (cv2 := opencv()) and table.dtype in (np.uint8, np.int8, np.float32):
        return np.asarray(cv2.LUT(image, table[None])).reshape(image.shape)
    return np.stack([column[image[..., c]] for c, column in enumerate(table.T)], axis=-1)


def grey(image: Array) -> Array:
    """The luma of ITU-R 601, rounded as Pillow does."""
    luma = image.astype(np.int32) @ np.array([19595, 38470, 7471], np.int32)
    return np.asarray((luma + 0x8000) >> 16, np.uint8)[..., None]


def neighbours(positions: Array, length: int) -> tuple[Array, Array, Array]:
    """For linear interpolation: the index before each position, the one after, and its weight."""
    positions = np.clip(positions, 0, length - 1)
    before = positions.astype(np.intp)
    return before, np.minimum(before + 1, length - 1), positions - before


def _bilinear(image: Array, width: int, height: int) -> Array:
    values = image.astype(np.int32)
    for axis, length in ((0, height), (1, width)):
        step = 1 / (length / values.shape[axis])
        before, after, share = neighbours((np.arange(length) + 0.5) * step - 0.5, image.shape[axis])
        weight = np.rint(share * 256).astype(np.int32).reshape(-1, *[1] * (2 - axis))
        values = values.take(before, axis) * (256 - weight) + values.take(after, axis) * weight
    return np.asarray((values + 0x8000) >> 16, np.uint8)
