"""The options that say how a picture becomes a model's input."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from neutronkit.errors import NeutronKitError
from neutronkit.wording import choice

_CHOICES = {
    "color": ("rgb", "bgr", "grey"),
    "layout": ("nhwc", "nchw"),
    "resize": ("stretch", "crop", "letterbox"),
}


@dataclass(frozen=True, kw_only=True)
class Preprocessing:
    """How an image becomes a model's input: fit it to the size, then (p - mean) / std."""

    mean: float | Sequence[float] = 0.0
    """One value, or one for each channel in the model's order."""
    std: float | Sequence[float] = 255.0
    """If all are below 1, mean and std are taken to be for p / 255, as PyTorch gives them."""
    color: Literal["rgb", "bgr", "grey"] | None = None
    """By default RGB, or grey for a model with one channel."""
    layout: Literal["nhwc", "nchw"] | None = None
    """By default, wherever the model's input has 1 or 3 channels."""
    resize: Literal["stretch", "crop", "letterbox"] = "stretch"
    """What to do about another aspect ratio: distort, cut off the sides, or add bars."""
    crop: float = 1.0
    """The central share of each side that is kept before resizing, such as 0.875."""
    pad_value: int = 0
    """The pixel value of a letterbox's bars. YOLO models are trained with 114."""
    sample_rate: int | None = None
    """For audio: the rate in Hz that the model takes. By default, that of the files."""

    if not TYPE_CHECKING:  # so that type checkers go by the signature of __init__

        def __new__(cls, **options):
            # Only here can `std=255` be told from the default.
            self = super().__new__(cls)
            given = frozenset(name for name, value in options.items() if value is not None)
            vars(self).update(_given=given, _is_filled=False)
            return self

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) is not None or name == "resize":
                object.__setattr__(self, name, choice(value, name, choices))
        for name in ("mean", "std"):
            if np.ndim(value := getattr(self, name)):  # an array would not compare
                object.__setattr__(self, name, tuple(np.ravel(value).tolist()))
        if not 0 < self.crop <= 1:
            raise NeutronKitError(f"crop must be above 0 and at most 1, not {self.crop}.")
        if not np.isfinite([*np.ravel(self.mean), *np.ravel(self.std)]).all():
            raise NeutronKitError("mean and std must be finite numbers.")
        if not np.all(np.asarray(self.std) > 0):
            raise NeutronKitError(f"std must be above 0, not {self.std}.")
        if self.pad_value not in range(256):
            raise NeutronKitError(
                f"the pad value must be a whole number from 0 to 255, not {self.pad_value}."
            )
        if self.sample_rate is not None and self.sample_rate not in range(1, 1_000_001):
            raise NeutronKitError(f"the sample rate cannot be {self.sample_rate} Hz.")
        object.__setattr__(self, "pad_value", int(self.pad_value))

    @property
    def given(self) -> frozenset[str]:
        """The names of the options that the user set, even if to their defaults."""
        return frozenset(vars(self)["_given"])

    @property
    def image_flags(self) -> str:
        """The given options that change a picture's values, spelled as flags. Empty if none."""
        names = sorted(self.given - {"layout", "sample_rate"})
        return ", ".join(f"--{name.replace('_', '-')}" for name in names)

    @property
    def is_stated(self) -> bool:
        """Whether the user or the model's family said anything, or all is mere default."""
        return bool(self.given or vars(self)["_is_filled"])

    @property
    def is_unit_scale(self) -> bool:
        """Whether mean and std are for p / 255."""
        return bool(np.max(self.std) < 1)

    def filled_from(self, usual: Preprocessing) -> Preprocessing:
        """Keep the options that were given, and take the others from `usual`."""
        options: dict[str, Any] = {
            field.name: getattr(self if field.name in self.given else usual, field.name)
            for field in fields(self)
        }
        only_std = self.given & {"mean", "std"} == {"std"}
        if only_std and self.is_unit_scale != usual.is_unit_scale:
            factor = 255 if usual.is_unit_scale else 1 / 255
            options["mean"] = (np.asarray(usual.mean) * factor).tolist()
        filled = Preprocessing(**options)
        vars(filled).update(_given=self.given, _is_filled=True)
        return filled
