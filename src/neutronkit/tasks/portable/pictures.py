"""Reading the models that give a picture: a depth map, or a better photo."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from neutronkit.frontends.image import Placement, Rectangle, slices
from neutronkit.frontends.resampling import resize

from .decoder import OneOutput
from .decoders import channels_last
from .detector import Thresholds
from .drawing import Canvas
from .fields import Tensors
from .results import Array, Result

_LOW_TO_HIGH = np.array([[15, 10, 60], [130, 40, 130], [240, 110, 60], [250, 245, 170]])


@dataclass(frozen=True, eq=False)
class DepthMap(Result):
    values: Array
    """[height, width], at the model's resolution and in its units. Many give inverse depth."""
    region: Rectangle
    """The part of the photo that they cover."""

    def to_json(self, names: Sequence[str]) -> dict[str, Any]:
        values = self.values.astype(np.float64)
        with np.errstate(all="ignore"):  # five significant digits, or else whole numbers
            scale = 10 ** np.nan_to_num(4 - np.floor(np.log10(abs(values)))).clip(0, 22)
        rounded = np.rint(values * scale) / scale
        return {"depth": {"region": list(self.region), "values": rounded.tolist()}}

    def describe(self, names: Sequence[str]) -> str:
        return f"depth from {self.values.min():.3g} to {self.values.max():.3g}"

    def draw(self, canvas: Canvas, names: Sequence[str]) -> None:
        values = np.nan_to_num(self.values, posinf=0, neginf=0)
        low, high = np.percentile(values, (1, 99))
        levels = np.linspace(low, high, len(_LOW_TO_HIGH))
        colors = np.dstack([np.interp(values, levels, ramp) for ramp in _LOW_TO_HIGH.T])
        canvas.pixels[slices(self.region)] = resize(colors.astype(np.uint8), self.region[2:])


@dataclass(frozen=True, eq=False)
class Restored(Result):
    pixels: Array
    """[height, width, channels] at the model's resolution, in 8 bits: RGB or grey."""

    def to_json(self, names: Sequence[str]) -> dict[str, Any]:
        return {"picture": {"width": self.pixels.shape[1], "height": self.pixels.shape[0]}}

    def describe(self, names: Sequence[str]) -> str:
        return f"a picture of {self.pixels.shape[1]}x{self.pixels.shape[0]}"

    def draw(self, canvas: Canvas, names: Sequence[str]) -> None:
        canvas.pixels = self.pixels.repeat(3 // self.pixels.shape[2], axis=2)


@dataclass(frozen=True)
class PictureDecoder(OneOutput):
    channels_first: bool

    def picture(self, tensors: Tensors, placement: Placement) -> Array:
        """The output with its channels last, and without the bars of a letterbox."""
        picture = channels_last(tensors.real(self.output), self.channels_first)
        ratios = np.tile(np.divide(picture.shape[1::-1], placement.input), 2)
        left, top, width, height = np.rint(placement.target * ratios).astype(int).tolist()
        return picture[slices((left, top, max(width, 1), max(height, 1)))]


@dataclass(frozen=True)
class DepthDecoder(PictureDecoder):
    kind = "depth"
    gives = DepthMap

    def decode(self, tensors: Tensors, placement: Placement, thresholds: Thresholds) -> DepthMap:
        return DepthMap(self.picture(tensors, placement)[..., 0], placement.source)


@dataclass(frozen=True)
class Restorer(PictureDecoder):
    """A value v is the pixel v * std + mean."""

    kind = "picture"
    gives = Restored

    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (255.0,)
    is_bgr: bool = False

    def decode(self, tensors: Tensors, placement: Placement, thresholds: Thresholds) -> Restored:
        mean, std = (np.array(values, np.float32) for values in (self.mean, self.std))
        pixels = np.nan_to_num(self.picture(tensors, placement) * std + mean).clip(0, 255)
        return Restored(np.rint(pixels[..., ::-1] if self.is_bgr else pixels).astype(np.uint8))
