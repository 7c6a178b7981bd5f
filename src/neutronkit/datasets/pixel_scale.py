"""What the numbers in a picture mean, when they are not 8-bit.

A data set is judged as a whole, since a single dark picture says nothing of its scale.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from neutronkit.errors import NeutronKitError
from neutronkit.graph import Array
from neutronkit.preprocessing import Preprocessing

_FULL_16_BITS = range(1 << 14, 1 << 16)
"""A peak in this range is too high for a sensor of 10, 12 or 14 bits."""
_OVERSHOOT = 1.25
"""Bicubic resizing leaves values this far beyond their scale."""


@dataclass(frozen=True)
class Extent:
    """The finite values that were seen."""

    low: float
    high: float
    is_whole: bool

    @classmethod
    def of(cls, arrays: Iterable[Array]) -> "Extent":
        low, high, is_whole = math.inf, -math.inf, True
        for array in arrays:
            if (finite := array[np.isfinite(array)]).size:
                low, high = min(low, float(finite.min())), max(high, float(finite.max()))
                is_whole &= finite.dtype.kind != "f" or bool((finite == np.rint(finite)).all())
        return cls(low, high, is_whole) if low <= high else cls(0, 0, True)

    def __str__(self) -> str:
        return f"{self.low:.6g} to {self.high:.6g}"

    @property
    def is_signed(self) -> bool:
        return self.low < (1 - _OVERSHOOT) * self.high or (self.low < 0 and self.high < 32)


@dataclass(frozen=True)
class PixelScale:
    """How a stored value becomes the p of (p - mean) / std."""

    factor: float = 1
    most: float = math.inf
    """A stored value above this shows that the pictures are not all on one scale."""
    meaning: str = "p is the stored value"

    def pixels(self, stored: Array, name: str) -> Array:
        """uint8 where that loses nothing, so that the result is that of an 8-bit file."""
        if stored.dtype == np.uint8:
            return stored
        if (peak := stored.max()) > self.most:
            raise NeutronKitError(
                f"{name}: its values reach {peak:g}, far beyond those of the other pictures. "
                "Give --std the value of white, or save all pictures on one scale."
            )
        values = stored.astype(np.float32) * np.float32(self.factor)
        with np.errstate(invalid="ignore"):
            eight_bit = (values if self.factor < 1 else np.rint(values)).astype(np.uint8)
        is_exact = self.factor < 1 or bool((abs(eight_bit - values) < 1e-3).all())
        return eight_bit if is_exact else values


def pixel_scale(seen: Extent, is_float: bool, how: Preprocessing, name: str) -> PixelScale:
    """Raises an error where the scale would be a guess."""
    states_scale = "std" in how.given and not how.is_unit_scale
    largest_flag = max(np.max(how.std), np.max(how.mean))
    if is_float and seen.low >= 1 - _OVERSHOOT and 0 < seen.high <= _OVERSHOOT:
        if not states_scale:
            return PixelScale(255, 2, "p is 255 times the stored value")
        if largest_flag > 2:
            raise NeutronKitError(
                f"{name}: its values range from {seen}, so they are scaled already, and --std "
                f"{np.max(how.std):g} would scale them again. Leave the image flags out, or give "
                "mean and std for values of 0 to 1."
            )
    is_16_bit = not is_float and seen.low >= 0 and int(seen.high) in _FULL_16_BITS
    if is_16_bit and largest_flag <= 255:
        return PixelScale(1 / 256, 65535, "p is the top 8 of their 16 bits")
    if states_scale:
        return PixelScale()
    if seen.high <= (255 * _OVERSHOOT if is_float else 255) and not seen.is_signed:
        return PixelScale(most=255 * _OVERSHOOT)
    white = 2 ** (2 * math.ceil(math.log2(max(seen.high, 1) + 1) / 2)) - 1
    example = "1 to take them as they are" if seen.is_signed else f"{white} to scale them to 0..1"
    raise NeutronKitError(
        f"{name}: its values range from {seen}, so they are not 8-bit pixels. Say what they mean "
        f"with --std and --mean, such as --std {example}."
    )
