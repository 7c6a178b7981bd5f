"""Turning a picture into the real values that a model expects."""

from __future__ import annotations

import math
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from neutronkit.datasets.preprocessing import Preprocessing
from neutronkit.errors import NeutronKitError
from neutronkit.files import cause_of
from neutronkit.graph import Array, Tensor
from neutronkit.wording import counted

if TYPE_CHECKING:
    from PIL.Image import Image

SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".ppm", ".pgm", ".tif", ".tiff")


class ImageInput:
    """Prepares images for one input of a model."""

    def __init__(self, tensor: Tensor, preprocessing: Preprocessing) -> None:
        self._shape, self._how = tensor.shape, preprocessing
        self._layout, self._size, channels = _geometry(tensor, preprocessing.layout)
        self._color = preprocessing.color or ("grey" if channels == 1 else "rgb")
        if channels == 1 and self._color != "grey":
            raise NeutronKitError(f"input {tensor.name!r} has one channel. Use --color grey.")
        self._mean = np.ravel(preprocessing.mean).astype(np.float32)
        self._std = np.ravel(preprocessing.std).astype(np.float32)
        if {self._mean.size, self._std.size} - {1, channels}:
            raise NeutronKitError(
                f"input {tensor.name!r} has {counted(channels, 'channel')}. "
                "Give mean and std one value, or one for each channel."
            )
        self._unit_scale = bool(self._std.max() < 1)

    def describe(self) -> str:
        def spell(values: Array) -> str:
            listed = ", ".join(f"{value:g}" for value in values)
            return listed if values.size == 1 else f"[{listed}]"

        formula = "p / 255" if self._unit_scale else "p"
        if self._mean.any():
            formula = f"({formula} - {spell(self._mean)})"
        if (self._std != 1).any():
            formula += f" / {spell(self._std)}"
        verb = {"stretch": "resized", "crop": "cropped", "letterbox": "letterboxed"}
        centre = f"central {self._how.crop:.1%} " if self._how.crop < 1 else ""
        color = "grey" if self._color == "grey" else self._color.upper()
        width, height = self._size
        return f"{color}, {formula}, {centre}{verb[self._how.resize]} to {width}x{height}"

    def from_file(self, path: Path) -> Array:
        from PIL import Image, ImageOps, UnidentifiedImageError

        try:
            with warnings.catch_warnings(action="ignore"), Image.open(path) as image:
                return self._values(ImageOps.exif_transpose(image))
        except UnidentifiedImageError:
            raise NeutronKitError(f"{path}: this is not an image. Remove or replace it.") from None
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            raise NeutronKitError(
                f"{path}: cannot read the image: {cause_of(error)}. Remove or replace it."
            ) from error

    def from_pixels(self, pixels: Array) -> Array:
        """`pixels` is uint8: rows, columns, and 1 or 3 channels."""
        from PIL import Image

        return self._values(Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels))

    def _values(self, image: Image) -> Array:
        image = self._resized(_eight_bit(image).convert("L" if self._color == "grey" else "RGB"))
        pixels = np.atleast_3d(np.asarray(image, np.float32))
        if self._color == "bgr":
            pixels = pixels[..., ::-1]
        values = ((pixels / 255 if self._unit_scale else pixels) - self._mean) / self._std
        if self._layout == "nchw":
            values = values.transpose(2, 0, 1)
        if values.size == math.prod(self._shape):
            return np.ascontiguousarray(values).reshape(self._shape)
        # Grey fills three channels, and one image fills a batch.
        return np.ascontiguousarray(np.broadcast_to(values, self._shape))

    def _resized(self, image: Image) -> Image:
        from PIL import Image, ImageOps

        across, down = (int(side * (1 - self._how.crop) / 2 + 1e-6) for side in image.size)
        image = image.crop((across, down, image.width - across, image.height - down))
        if self._how.resize == "stretch":
            return image.resize(self._size, Image.Resampling.BILINEAR)
        if self._how.resize == "crop":
            return ImageOps.fit(image, self._size, Image.Resampling.BILINEAR)
        bars = (self._how.pad_value,) * len(image.getbands())
        return ImageOps.pad(image, self._size, Image.Resampling.BILINEAR, bars)


def _eight_bit(image: Image) -> Image:
    """Pillow would clip a 16-bit image at 255, and so make it white."""
    from PIL import Image

    if not image.mode.startswith("I"):
        return image
    return Image.fromarray(np.clip(np.asarray(image) >> 8, 0, 255).astype(np.uint8))


def _geometry(tensor: Tensor, layout: str | None) -> tuple[str, tuple[int, int], int]:
    """The input's layout, its width and height, and its channels."""
    shape = tensor.shape
    if tensor.rank in (3, 4):
        if layout != "nchw" and shape[-1] in (1, 3):
            return "nhwc", (shape[-2], shape[-3]), shape[-1]
        if layout != "nhwc" and shape[-3] in (1, 3):
            return "nchw", (shape[-1], shape[-2]), shape[-3]
    as_layout = f" in {layout.upper()} layout" if layout else ""
    raise NeutronKitError(
        f"input {tensor.name!r} of shape {list(shape)} is not an image{as_layout} with 1 or 3 "
        "channels. Give its samples as .bin or .npy files."
    )
