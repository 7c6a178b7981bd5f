"""From a photo to a model's input, and from that input's coordinates back to the photo's."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from . import pixels
from .fields import Quantization
from .results import Array, Size

Rectangle = tuple[int, int, int, int]
"""Left, top, width and height."""


@dataclass(frozen=True)
class Placement:
    """The part `source` of a photo is stretched over the part `target` of the model's input."""

    photo: Size
    input: Size
    source: Rectangle
    target: Rectangle

    @staticmethod
    def whole(size: Size) -> Placement:
        """For results in the input's own pixels."""
        return Placement(size, size, (0, 0, *size), (0, 0, *size))

    def to_photo(self, points: Array) -> Array:
        """x and y are the last axis."""
        scale, offset = self._transform
        return np.asarray(points * scale + offset, np.float32)

    @cached_property
    def _transform(self) -> tuple[Array, Array]:
        scale = np.divide(self.source[2:], self.target[2:])
        return scale, self.source[:2] - scale * self.target[:2]

    def pixel_centres(self, grid: Size) -> tuple[Array, Array]:
        """Where the photo's columns and rows fall on a grid that covers the input, in cells."""

        def along(axis: int) -> Array:
            centres = np.arange(self.photo[axis]) + 0.5 - self.source[axis]
            placed = centres * self.target[2 + axis] / self.source[2 + axis] + self.target[axis]
            return np.asarray(placed * grid[axis] / self.input[axis])

        return along(0), along(1)


@dataclass(frozen=True)
class ImageFormat:
    """The picture that a model takes. A pixel value p becomes (p - mean) / std."""

    size: Size
    mean: tuple[float, ...]
    """One for each of the model's channels, as `std`."""
    std: tuple[float, ...]
    color: str
    """rgb, bgr or grey."""
    layout: str
    """nhwc or nchw."""
    resize: str
    """stretch, crop or letterbox."""
    crop: float
    """The central share of each side that is kept before resizing."""
    pad_value: int

    def __str__(self) -> str:
        mean, std = (
            f"{v[0]:g}" if len(set(v)) == 1 else f"[{', '.join(f'{x:g}' for x in v)}]"
            for v in (self.mean, self.std)
        )
        color = "grey" if self.color == "grey" else self.color.upper()
        formula = f"(p - {mean})" if any(self.mean) else "p"
        formula += "" if std == "1" else f" / {std}"
        bars = f"letterboxed with {self.pad_value}"
        fitted = {"stretch": "resized", "crop": "cropped"}.get(self.resize, bars)
        centre = f"central {self.crop:.1%} " if self.crop < 1 else ""
        return f"{color}, {formula}, {centre}{fitted} to {self.size[0]}x{self.size[1]}"

    def place(self, photo: Size) -> Placement:
        return _place((photo[0], photo[1]), self.size, self.resize, self.crop)


class Preprocessor:
    """Prepares photos for an input of a given shape, type and quantization."""

    def __init__(
        self, image: ImageFormat, shape: tuple[int, ...], dtype: Any, quant: Quantization
    ) -> None:
        self._image, self._shape = image, shape
        levels = np.arange(256, dtype=np.float32)[:, None]
        table = (levels - np.array(image.mean, np.float32)) / np.array(image.std, np.float32)
        if np.dtype(dtype).kind in "iu":
            scale, zero_point = quant or (1.0, 0)
            steps, bounds = table / np.float32(scale), np.iinfo(dtype)
            table = np.trunc(steps + np.copysign(0.5, steps)) + zero_point
            table = np.clip(table, bounds.min, bounds.max)
        self._table = table.astype(dtype)
        self._takes_bytes = self._table.dtype == np.uint8 and bool((table == levels).all())

    def __call__(self, photo: Array) -> tuple[Array, Placement]:
        """`photo` is RGB, in 8 bits."""
        how = self._image
        placement = how.place((photo.shape[1], photo.shape[0]))
        image = pixels.resize(photo[_slices(placement.source)], placement.target[2:])
        if placement.target[2:] != how.size:
            canvas = np.full((how.size[1], how.size[0], 3), how.pad_value, np.uint8)
            canvas[_slices(placement.target)] = image
            image = canvas
        if how.color == "grey":
            image = np.repeat(pixels.grey(image), len(how.mean), axis=-1)
        elif how.color == "bgr":
            image = image[..., ::-1]
        if not self._takes_bytes:
            image = pixels.look_up(np.ascontiguousarray(image), self._table)
        if how.layout == "nchw":
            image = image.transpose(2, 0, 1)
        return np.ascontiguousarray(np.broadcast_to(image, self._shape)), placement


@lru_cache(maxsize=8)  # every frame of a video is placed alike
def _place(photo: Size, size: Size, resize: str, crop: float) -> Placement:
    left, top = (int(side * (1 - crop) / 2 + 1e-6) for side in photo)
    source, target = (left, top, photo[0] - 2 * left, photo[1] - 2 * top), (0, 0, *size)
    if resize == "letterbox":
        target = _largest_inside(target, source[2:])
    elif resize == "crop":
        source = _largest_inside(source, size)
    return Placement(photo, size, source, target)


def _largest_inside(frame: Rectangle, shape: Size) -> Rectangle:
    """The largest centred rectangle that has the proportions of `shape`."""
    left, top, width, height = frame
    scale = min(width / shape[0], height / shape[1])
    across, down = (max(1, round(side * scale)) for side in shape)
    return left + round((width - across) / 2), top + round((height - down) / 2), across, down


def _slices(part: Rectangle) -> tuple[slice, slice]:
    left, top, width, height = part
    return slice(top, top + height), slice(left, left + width)
