"""Resizing pictures as training does: with Pillow, or to the same bit on a board without it."""

from __future__ import annotations

import functools
import importlib
from typing import Any

import numpy as np

from .base import Array

Size = tuple[int, int]
"""Width and height."""
_LARGE, _FRAME = 1 << 20, 400_000  # pixels
_WEIGHT_BITS = 22
_CACHED_VALUES = 1 << 18  # so many at once stay in the CPU's cache


@functools.cache
def library(name: str) -> Any:
    """None if it is not installed."""
    try:
        return importlib.import_module(name)
    except ImportError:
        return None


def resize(image: Array, size: Size, interpolation: str = "bilinear") -> Array:
    """[height, width, channels], in 8 bits or in float32. The filter widens, so it antialiases."""
    height, width, channels = image.shape
    if (width, height) == size:
        return image
    pillow, is_bytes = library("PIL.Image"), image.dtype == np.uint8
    if is_bytes and width * height > _LARGE and min(width / size[0], height / size[1]) >= 3:
        # Averaging 2x2 pixels is many times as fast as the filter, which then hides its effect.
        even, half = image[: height & ~1, : width & ~1], (width // 2, height // 2)
        if cv2 := library("cv2"):
            image = cv2.resize(even, half, interpolation=cv2.INTER_AREA)
        else:
            image = np.asarray(pillow.fromarray(even.squeeze()).reduce(2))
        return resize(np.atleast_3d(image), size, interpolation)
    # For a video's frame this is faster than Pillow, and holds Python's lock for less long.
    if pillow is None or (is_bytes and width * height > _FRAME and library("cv2")):
        columns = _filter_rows(_transposed(image), size[0], interpolation)
        return _filter_rows(_transposed(columns), size[1], interpolation)
    planes = [image] if is_bytes and channels == 3 else image.transpose(2, 0, 1)
    method = pillow.Resampling[interpolation.upper()]
    # Across first. In one call, the order and so the rounding would depend on Pillow's version.
    pictures = (pillow.fromarray(np.ascontiguousarray(plane)) for plane in planes)
    resized = [each.resize((size[0], height), method).resize(size, method) for each in pictures]
    return np.dstack(resized) if len(resized) > 1 else np.atleast_3d(resized[0])


def taps(old: int, new: int, interpolation: str) -> tuple[Array, Array]:
    """For each new position, the old positions that it is made of, and their weights."""
    stretch = max(old / new, 1)
    reach = stretch * (2 if interpolation == "bicubic" else 1)
    centres = (np.arange(new)[:, None] + 0.5) * (old / new)
    positions = (centres - reach + 0.5).astype(np.intp).clip(0) + np.arange(np.ceil(2 * reach))
    x = np.abs(positions - centres + 0.5) / stretch
    weights = np.maximum(1 - x, 0)
    if interpolation == "bicubic":  # Catmull-Rom
        weights = np.where(x < 1, (1.5 * x - 2.5) * x * x + 1, (x < 2) * (1 - x) * (x - 2) ** 2 / 2)
    weights *= positions < old
    return positions.astype(np.intp).clip(0, old - 1), weights / weights.sum(1, keepdims=True)


def _filter_rows(image: Array, count: int, interpolation: str) -> Array:
    is_bytes, rows = image.dtype == np.uint8, image.reshape(len(image), -1)
    positions, weights = _stored_taps(len(image), count, interpolation, is_bytes)
    filtered = np.empty((count, rows.shape[1]), image.dtype)
    step = max(1, _CACHED_VALUES // (positions.shape[1] * rows.shape[1]))
    for part in (slice(start, start + step) for start in range(0, count, step)):
        total = np.einsum("rt,rtx->rx", weights[part], rows[positions[part]].astype(weights.dtype))
        if is_bytes:
            total += 1 << _WEIGHT_BITS - 1
            total >>= _WEIGHT_BITS
            total.clip(0, 255, out=total)
        filtered[part] = total
    return filtered.reshape(count, *image.shape[1:])


@functools.lru_cache(maxsize=8)
def _stored_taps(old: int, new: int, interpolation: str, is_bytes: bool) -> tuple[Array, Array]:
    positions, weights = taps(old, new, interpolation)
    if is_bytes:
        weights = (weights * (1 << _WEIGHT_BITS) + np.copysign(0.5, weights)).astype(np.int32)
    return positions, weights


def _transposed(image: Array) -> Array:
    """OpenCV moves pixels ten times as fast as NumPy does."""
    cv2 = library("cv2")
    return np.atleast_3d(cv2.transpose(image) if cv2 else image.transpose(1, 0, 2))
