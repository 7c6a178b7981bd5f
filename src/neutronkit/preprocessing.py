"""The options that say how a file becomes a model's input. `--help` imports this module."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, Literal

from neutronkit.errors import NeutronKitError
from neutronkit.options import check, number, numbers, one_of, option, options_of, whole_number

_IMAGES = "images, which become (p - mean) / std"
_SIGNALS = "sound, sensors and text"


def _color(value: object) -> str:
    return one_of("rgb", "bgr", "grey")("grey" if str(value).lower() == "gray" else value)


@dataclass(frozen=True, kw_only=True)
class Preprocessing:
    """How a file becomes a model's input. An image is fitted to the size, then (p - mean) / std."""

    mean: float | Sequence[float] = option(
        0.0,
        "one value, or one per channel in the model's order",
        numbers,
        metavar="N",
        many=True,
        group=_IMAGES,
    )
    std: float | Sequence[float] = option(
        255.0,
        "likewise; if below 1, both apply to p / 255, as PyTorch gives them",
        numbers,
        metavar="N",
        many=True,
        group=_IMAGES,
    )
    color: Literal["rgb", "bgr", "grey"] | None = option(
        None,
        "the model's channel order (default: rgb, or grey for one channel)",
        _color,
        metavar="rgb|bgr|grey",
        group=_IMAGES,
    )
    layout: Literal["nhwc", "nchw"] | None = option(
        None, "default: read from the input's shape", one_of("nhwc", "nchw"), group=_IMAGES
    )
    resize: Literal["stretch", "crop", "letterbox", "line"] = option(
        "stretch",
        "how to fit another aspect ratio; a line of text is padded on the right",
        one_of("stretch", "crop", "letterbox", "line"),
        group=_IMAGES,
    )
    interpolation: Literal["bilinear", "bicubic"] = option(
        "bilinear", "Pillow's filter for resizing", one_of("bilinear", "bicubic"), group=_IMAGES
    )
    crop: float = option(
        1.0,
        "keep this central share of each side first, such as 0.875",
        number(0, 1),
        metavar="SHARE",
        group=_IMAGES,
    )
    pad_value: int = option(
        0, "the pixel value of a letterbox's bars", whole_number(0, 255), metavar="N", group=_IMAGES
    )
    sample_rate: int | None = option(
        None,
        "resample audio to this (default: as it is)",
        whole_number(1, 1_000_000),
        metavar="HZ",
        group=_SIGNALS,
    )
    features: str | None = option(
        None,
        "the audio front end: logmel, mfcc, stft, microfrontend, waveform, or a preset such as "
        "mlperf-kws",
        str,
        metavar="NAME[:KEY=VALUE,...]",
        group=_SIGNALS,
    )
    tokenizer: str | os.PathLike[str] | None = option(
        None,
        "a tokenizer.json, which makes lines of text samples (default: the one beside the model)",
        metavar="FILE",
        path=True,
        group=_SIGNALS,
    )

    if not TYPE_CHECKING:  # so that type checkers go by the signature of __init__

        def __new__(cls, **options):
            # Only here can `std=255` be told from the default.
            self = super().__new__(cls)
            given = frozenset(name for name, value in options.items() if value is not None)
            vars(self).update(_given=given, _is_filled=False)
            return self

    def __post_init__(self) -> None:
        check(self)
        if not self.crop:
            raise NeutronKitError("crop must be above 0.")
        if min(_each(self.std)) <= 0:
            raise NeutronKitError(f"std must be above 0, not {self.std}.")

    @property
    def given(self) -> frozenset[str]:
        """The names of the options that the user set, even if to their defaults."""
        return frozenset(vars(self)["_given"])

    @property
    def image_options(self) -> frozenset[str]:
        """The names of the given options that change a picture's values."""
        names = {item.name for item in options_of(self) if item.group == _IMAGES}
        return self.given & names - {"layout"}

    @property
    def image_flags(self) -> str:
        """The same, spelled as flags. Empty if there are none."""
        return ", ".join(f"--{name.replace('_', '-')}" for name in sorted(self.image_options))

    @property
    def is_stated(self) -> bool:
        """Whether the user or the model's family set any option."""
        return bool(self.given or vars(self)["_is_filled"])

    @property
    def is_unit_scale(self) -> bool:
        """Whether mean and std are for p / 255."""
        return max(_each(self.std)) < 1

    def filled_from(self, usual: Preprocessing, *, is_stated: bool = True) -> Preprocessing:
        """Keep the options that were given, and take the others from `usual`.

        Without `is_stated` those apply to picture files only, and arrays of bytes stay as they are.
        """
        options: dict[str, Any] = {
            field.name: getattr(self if field.name in self.given else usual, field.name)
            for field in fields(self)
        }
        only_std = self.given & {"mean", "std"} == {"std"}
        if only_std and self.is_unit_scale != usual.is_unit_scale:
            factor = 255 if usual.is_unit_scale else 1 / 255
            means = tuple(mean * factor for mean in _each(usual.mean))
            options["mean"] = means if isinstance(usual.mean, Sequence) else means[0]
        filled = Preprocessing(**options)
        vars(filled).update(_given=self.given, _is_filled=is_stated)
        return filled


def _each(values: float | Sequence[float]) -> Sequence[float]:
    return values if isinstance(values, Sequence) else (values,)
