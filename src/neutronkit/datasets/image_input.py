"""The image front end for one input of a model, from the options that describe it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from neutronkit.errors import NeutronKitError
from neutronkit.frontends.image import ImageFormat, formula
from neutronkit.graph import Array, Shape
from neutronkit.preprocessing import Preprocessing
from neutronkit.wording import counted

_SHARED = ("resize", "crop", "pad_value", "interpolation")


@dataclass(frozen=True)
class Geometry:
    layout: Literal["nhwc", "nchw"]
    size: tuple[int, int]
    channels: int

    @staticmethod
    def of(shape: Shape, layout: str | None = None) -> "Geometry | None":
        """How a tensor of this shape holds a picture, if it can hold one."""
        if len(shape) in (3, 4):
            if layout != "nchw" and shape[-1] in (1, 3):
                return Geometry("nhwc", (shape[-2], shape[-3]), shape[-1])
            if layout != "nhwc" and shape[-3] in (1, 3):
                return Geometry("nchw", (shape[-1], shape[-2]), shape[-3])
        return None


class Normalization:
    """(p - mean) / std, for values from 0 to 255 with this many channels."""

    def __init__(self, how: Preprocessing, channels: int, input_name: str = "") -> None:
        if {np.size(how.mean), np.size(how.std)} - {1, channels}:
            raise NeutronKitError(
                f"{f'input {input_name!r}' if input_name else 'the input'} has "
                f"{counted(channels, 'channel')}. Give mean and std one value, or one for each."
            )
        self.mean, self.std = (
            tuple((np.ones(channels) * values * (255 if how.is_unit_scale else 1)).tolist())
            for values in (how.mean, how.std)
        )

    def __str__(self) -> str:
        return formula(self.mean, self.std)

    def apply(self, pixels: Array) -> Array:
        mean, std = np.array([self.mean, self.std], np.float32)
        return np.asarray((pixels - mean) / std, np.float32)


def image_format(shape: Shape, how: Preprocessing, input_name: str = "") -> ImageFormat:
    if (geometry := Geometry.of(shape, how.layout)) is None:
        as_layout = f" in {how.layout.upper()} layout" if how.layout else ""
        raise NeutronKitError(
            f"input {input_name!r} of shape {list(shape)} is not an image{as_layout} "
            "with 1 or 3 channels. Give its samples as .bin or .npy files."
        )
    color = how.color or ("grey" if geometry.channels == 1 else "rgb")
    if geometry.channels == 1 and color != "grey":
        raise NeutronKitError("the model's input has one channel. Use --color grey.")
    scaling = Normalization(how, geometry.channels, input_name)
    options = {name: getattr(how, name) for name in _SHARED}
    return ImageFormat(geometry.size, scaling.mean, scaling.std, color, geometry.layout, **options)


def as_preprocessing(image: ImageFormat) -> Preprocessing:
    options = {name: getattr(image, name) for name in ("color", *_SHARED)}
    mean, std = (v[0] if len(set(v)) == 1 else v for v in (image.mean, image.std))
    return Preprocessing(mean=mean, std=std, **options)
