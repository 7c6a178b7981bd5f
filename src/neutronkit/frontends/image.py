"""From a photo to a model's input, and from that input's coordinates back to the photo's."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from .base import Array, FrontEnd, Input
from .resampling import Size, library, resize

Rectangle = tuple[int, int, int, int]
"""Left, top, width and height."""
_LUMA = np.array([19595, 38470, 7471], np.int32)  # ITU-R 601, in 16 bits as Pillow has it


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

    @cached_property
    def scale(self) -> tuple[float, float]:
        """input = photo * scale + offset."""
        return self.target[2] / self.source[2], self.target[3] / self.source[3]

    @cached_property
    def offset(self) -> tuple[float, float]:
        x, y = (self.target[axis] - self.source[axis] * self.scale[axis] for axis in (0, 1))
        return x, y

    def to_photo(self, points: Array) -> Array:
        """x and y are the last axis."""
        return np.asarray((points - self.offset) / self.scale, np.float32)

    def pixel_centres(self, grid: Size) -> tuple[Array, Array]:
        """Where the photo's columns and rows fall on a grid that covers the input, in cells."""

        def along(axis: int) -> Array:
            placed = (np.arange(self.photo[axis]) + 0.5) * self.scale[axis] + self.offset[axis]
            return np.asarray(placed * grid[axis] / self.input[axis])

        return along(0), along(1)


@dataclass(frozen=True)
class ImageFormat(FrontEnd):
    """The picture that a model takes. A pixel value p becomes (p - mean) / std."""

    kind = "image"
    suffixes = (
        *(".jpg", ".jpeg", ".jfif", ".jpe", ".png", ".bmp", ".webp", ".avif"),
        *(".ppm", ".pgm", ".pnm", ".tif", ".tiff"),
    )

    size: Size
    mean: tuple[float, ...]
    """One for each of the model's channels, as `std`."""
    std: tuple[float, ...]
    color: str
    """rgb, bgr or grey."""
    layout: str
    """nhwc or nchw."""
    resize: str
    """stretch, crop, letterbox or line."""
    crop: float
    """The central share of each side that is kept before resizing."""
    pad_value: int
    interpolation: str = "bilinear"

    def __str__(self) -> str:
        color = "grey" if self.color == "grey" else self.color.upper()
        verbs = {"stretch": "resized", "crop": "cropped", "line": "padded on the right"}
        centre = f"central {self.crop:.1%} " if self.crop < 1 else ""
        fitted = f"{verbs.get(self.resize, 'letterboxed')} to {self.size[0]}x{self.size[1]}"
        if self.pad_value and self.resize in ("letterbox", "line"):
            fitted += f" with {self.pad_value}"
        fitted += "" if self.interpolation == "bilinear" else f", {self.interpolation}"
        return f"{color}, {formula(self.mean, self.std)}, {centre}{fitted}"

    def read(self, path: Path) -> Iterator[Array]:
        """With OpenCV, which a board has. `datasets` reads deeper and rarer formats too."""
        cv2 = library("cv2")
        data = np.frombuffer(path.read_bytes(), np.uint8)  # imread crashes at a Latin-1 name
        if not data.size or (pixels := cv2.imdecode(data, cv2.IMREAD_COLOR)) is None:
            raise ValueError("it is not a picture that OpenCV reads")
        yield cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)

    def prepare(self, content: Array, inputs: Sequence[Input]) -> list[Array]:
        """`content` is [height, width, channels], RGB or grey."""
        (port,) = inputs
        return [self.values(self.fit(content), port)]

    def place(self, photo: Size) -> Placement:
        return _place((photo[0], photo[1]), self.size, self.resize, self.crop)

    def fit(self, photo: Array) -> Array:
        """The pixels at the input's size and in its channels, which are still last."""
        placement = self.place((photo.shape[1], photo.shape[0]))
        image = resize(photo[slices(placement.source)], placement.target[2:], self.interpolation)
        if self.color == "grey" and image.shape[2] == 3:
            luma = (image @ _LUMA)[..., None]
            image = (luma + 0x8000) >> 16 if image.dtype == np.uint8 else luma / 0x10000
        fitted = np.full((*self.size[::-1], len(self.mean)), self.pad_value, photo.dtype)
        fitted[slices(placement.target)] = image[..., ::-1] if self.color == "bgr" else image
        return fitted

    def values(self, fitted: Array, port: Input) -> Array:
        """What `fit` gave, as the input stores it."""
        if fitted.dtype != np.uint8 or port.dtype.kind == "f":
            values = port.stored(self._normalized(fitted))
        elif (table := _table(self, port)) is None:
            values = fitted
        elif table.dtype.itemsize == 1 and (cv2 := library("cv2")):
            values = cv2.LUT(fitted, table[None]).reshape(fitted.shape)
        else:
            values = np.dstack([column.take(fitted[..., c]) for c, column in enumerate(table.T)])
        values = values.transpose(2, 0, 1) if self.layout == "nchw" else values
        if values.size == math.prod(port.shape):
            return np.ascontiguousarray(values).reshape(port.shape)
        return np.array(np.broadcast_to(values, port.shape), order="C")  # it fills a batch

    def _normalized(self, pixels: Array) -> Array:
        """Row by row, as NumPy is far faster on a row than on a pixel's three channels."""
        mean, std = np.tile(np.array([self.mean, self.std], np.float32), pixels.shape[1])
        rows = pixels.reshape(len(pixels), -1) - mean
        rows /= std
        return np.asarray(rows, np.float32).reshape(pixels.shape)


def formula(mean: Sequence[float], std: Sequence[float]) -> str:
    less, over = (
        f"{v[0]:g}" if len(set(v)) == 1 else f"[{', '.join(f'{x:g}' for x in v)}]"
        for v in (mean, std)
    )
    return (f"(p - {less})" if any(mean) else "p") + ("" if over == "1" else f" / {over}")


def slices(part: Rectangle) -> tuple[slice, slice]:
    left, top, width, height = part
    return slice(top, top + height), slice(left, left + width)


@lru_cache(maxsize=8)
def _table(image: ImageFormat, port: Input) -> Array | None:
    """What each of the 256 levels becomes in each channel. None if they stay as they are."""
    levels = np.arange(256, dtype=np.float32)[:, None].repeat(len(image.mean), 1)
    table = port.stored(image._normalized(levels[None])[0])
    return None if table.dtype == np.uint8 and (table == levels).all() else table


@lru_cache(maxsize=8)  # every frame of a video is placed alike
def _place(photo: Size, size: Size, resize: str, crop: float) -> Placement:
    left, top = (int(side * (1 - crop) / 2 + 1e-6) for side in photo)
    source, target = (left, top, photo[0] - 2 * left, photo[1] - 2 * top), (0, 0, *size)
    if resize == "letterbox":
        target = _largest_inside(target, source[2:])
    elif resize == "crop":
        source = _largest_inside(source, size)
    elif resize == "line":
        target = (0, 0, min(size[0], math.ceil(size[1] * source[2] / source[3])), size[1])
    return Placement(photo, size, source, target)


def _largest_inside(frame: Rectangle, shape: Size) -> Rectangle:
    """The largest centred rectangle that has the proportions of `shape`."""
    left, top, width, height = frame
    scale = min(width / shape[0], height / shape[1])
    across, down = (max(1, round(side * scale)) for side in shape)
    return left + round((width - across) / 2), top + round((height - down) / 2), across, down
