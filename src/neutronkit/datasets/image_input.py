"""Turning a picture into the real values that a model expects."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from neutronkit.datasets.preprocessing import Preprocessing
from neutronkit.errors import NeutronKitError
from neutronkit.graph import Array, Tensor
from neutronkit.wording import counted

Size = tuple[int, int]
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


@dataclass(frozen=True)
class Geometry:
    layout: Literal["nhwc", "nchw"]
    size: Size
    channels: int


def geometry_of(tensor: Tensor, layout: str | None) -> Geometry | None:
    """How an input holds a picture, if it can hold one."""
    shape = tensor.shape
    if tensor.rank in (3, 4):
        if layout != "nchw" and shape[-1] in (1, 3):
            return Geometry("nhwc", (shape[-2], shape[-3]), shape[-1])
        if layout != "nhwc" and shape[-3] in (1, 3):
            return Geometry("nchw", (shape[-1], shape[-2]), shape[-3])
    return None


@dataclass(frozen=True)
class Placement:
    """Which part of a picture goes where in the input."""

    margin: Size
    """What --crop cuts from each side."""
    window: tuple[float, float, float, float]
    """The part of the remainder that is resized: left, top, right, bottom."""
    size: Size
    """What it is resized to."""
    corner: Size
    """Where it is put."""

    @property
    def scale(self) -> tuple[float, float]:
        left, top, right, bottom = self.window
        return self.size[0] / (right - left), self.size[1] / (bottom - top)

    @property
    def offset(self) -> tuple[float, float]:
        x, y = (self.corner[i] - (self.margin[i] + self.window[i]) * self.scale[i] for i in (0, 1))
        return x, y


class Normalization:
    """(p - mean) / std, for values with this many channels."""

    def __init__(self, how: Preprocessing, channels: int, input_name: str) -> None:
        self._mean = np.ravel(how.mean).astype(np.float32)
        self._std = np.ravel(how.std).astype(np.float32)
        self._is_unit_scale = how.is_unit_scale
        if {self._mean.size, self._std.size} - {1, channels}:
            raise NeutronKitError(
                f"input {input_name!r} has {counted(channels, 'channel')}. "
                "Give mean and std one value, or one for each channel."
            )

    def __str__(self) -> str:
        def spell(values: Array) -> str:
            listed = ", ".join(f"{value:g}" for value in values)
            return listed if values.size == 1 else f"[{listed}]"

        formula = "p / 255" if self._is_unit_scale else "p"
        if self._mean.any():
            formula = f"({formula} - {spell(self._mean)})"
        return f"{formula} / {spell(self._std)}" if (self._std != 1).any() else formula

    def apply(self, pixels: Array, channel_axis: int) -> Array:
        values = pixels.astype(np.float32, order="C")
        shape = [1] * values.ndim
        shape[channel_axis] = -1
        if self._is_unit_scale:
            values /= 255
        if self._mean.any():
            values -= self._mean.reshape(shape)
        values /= self._std.reshape(shape)
        return values


class ImageInput:
    """Prepares pictures for one input of a model."""

    def __init__(self, tensor: Tensor, how: Preprocessing) -> None:
        geometry = geometry_of(tensor, how.layout)
        if geometry is None:
            as_layout = f" in {how.layout.upper()} layout" if how.layout else ""
            raise NeutronKitError(
                f"input {tensor.name!r} of shape {list(tensor.shape)} is not an image{as_layout} "
                "with 1 or 3 channels. Give its samples as .bin or .npy files."
            )
        self.geometry, self._shape, self._how = geometry, tensor.shape, how
        self._color = how.color or ("grey" if geometry.channels == 1 else "rgb")
        if geometry.channels == 1 and self._color != "grey":
            raise NeutronKitError(f"input {tensor.name!r} has one channel. Use --color grey.")
        self._normalization = Normalization(how, geometry.channels, tensor.name)

    def __str__(self) -> str:
        how, (width, height) = self._how, self.geometry.size
        verb = {"stretch": "resized", "crop": "cropped", "letterbox": "letterboxed"}[how.resize]
        centre = f"central {how.crop:.1%} " if how.crop < 1 else ""
        color = "grey" if self._color == "grey" else self._color.upper()
        bars = f" with {how.pad_value}" if how.resize == "letterbox" and how.pad_value else ""
        return f"{color}, {self._normalization}, {centre}{verb} to {width}x{height}{bars}"

    def placement(self, picture_size: Size) -> Placement:
        across, down = (int(side * (1 - self._how.crop) / 2 + 1e-6) for side in picture_size)
        width, height = picture_size[0] - 2 * across, picture_size[1] - 2 * down
        size = full_width, full_height = self.geometry.size
        window, ratio = (0.0, 0.0, float(width), float(height)), full_width / full_height
        if self._how.resize == "crop" and width / height != ratio:
            kept_width, kept_height = min(width, ratio * height), min(height, width / ratio)
            left, top = (width - kept_width) / 2, (height - kept_height) / 2
            window = (left, top, left + kept_width, top + kept_height)
        elif self._how.resize == "letterbox" and width / height > ratio:
            size = (full_width, max(1, round(height / width * full_width)))
        elif self._how.resize == "letterbox":
            size = (max(1, round(width / height * full_height)), full_height)
        corner = (round((full_width - size[0]) / 2), round((full_height - size[1]) / 2))
        return Placement((across, down), window, size, corner)

    def fit(self, pixels: Array) -> Array:
        """Bring [height, width, channels] to the input's size, channels and layout."""
        height, width, _ = pixels.shape
        place = self.placement((width, height))
        (across, down), (left, top) = place.margin, place.corner
        pixels = pixels[down : height - down, across : width - across]
        pixels = _resized(_grey(pixels) if self._color == "grey" else pixels, place)
        if self._color == "bgr":
            pixels = pixels[..., ::-1]
        shape = (*self.geometry.size[::-1], self.geometry.channels)
        fitted = np.full(shape, self._how.pad_value, pixels.dtype)
        fitted[top : top + place.size[1], left : left + place.size[0]] = pixels
        return fitted.transpose(2, 0, 1) if self.geometry.layout == "nchw" else fitted

    def values(self, fitted: Array) -> Array:
        values = self._normalization.apply(fitted, 0 if self.geometry.layout == "nchw" else 2)
        if values.size == math.prod(self._shape):
            return values.reshape(self._shape)
        return np.ascontiguousarray(np.broadcast_to(values, self._shape))  # it fills a batch


def _grey(pixels: Array) -> Array:
    from PIL import Image

    if pixels.shape[2] == 1:
        return pixels
    grey = Image.fromarray(pixels).convert("L") if pixels.dtype == np.uint8 else pixels @ _LUMA
    return np.atleast_3d(np.asarray(grey))


def _resized(pixels: Array, place: Placement) -> Array:
    from PIL import Image

    def resize(plane: Array) -> Array:
        image = Image.fromarray(np.ascontiguousarray(plane))
        return np.asarray(image.resize(place.size, Image.Resampling.BILINEAR, place.window))

    if place.window == (0, 0, *place.size) and pixels.shape[:2] == place.size[::-1]:
        return pixels
    if pixels.dtype == np.uint8 and pixels.shape[2] == 3:
        return resize(pixels)
    return np.stack([resize(pixels[..., channel]) for channel in range(pixels.shape[2])], axis=2)
