"""What results draw themselves with."""

from __future__ import annotations

import colorsys
from collections.abc import Callable

import numpy as np

from neutronkit.frontends.base import Array

Lettering = Callable[[str, int], Array]
"""Renders text about so many pixels high, as an 8-bit image that is 255 where the ink is."""


def color_of(index: int) -> Array:
    """Steps of the golden ratio keep the hues of neighbouring classes far apart."""
    return np.array(colorsys.hsv_to_rgb((0.33 + index * 0.618034) % 1, 0.65, 255))


class Canvas:
    def __init__(self, photo: Array, lettering: Lettering) -> None:
        self.pixels = np.array(photo, np.uint8, order="C")
        self._lettering = lettering
        self._pen = max(2, max(photo.shape[:2]) // 320)

    def fill(self, left: float, top: float, right: float, bottom: float, color: Array) -> None:
        """A rectangle, widened by half a pen on each side."""
        x1, y1 = (max(0, round(edge - self._pen / 2)) for edge in (left, top))
        x2, y2 = (max(0, round(edge - self._pen / 2) + self._pen) for edge in (right, bottom))
        self.pixels[y1:y2, x1:x2] = color

    def line(self, start: Array, end: Array, color: Array) -> None:
        dots = min(int(np.abs(end - start).max() / self._pen) + 2, 1000)
        for x, y in np.linspace(start, end, dots).tolist():
            self.fill(x, y, x, y, color)

    def tint(self, mask: Array, color: Array) -> None:
        """On whole rows and whole pixels, as NumPy is slow along an axis of three."""
        if (touched := np.flatnonzero(mask.any(axis=1))).size:
            part = slice(touched[0], touched[-1] + 1)
            rows = self.pixels.reshape(len(mask), -1)[part]
            mixed = (rows + np.tile(color.astype(np.uint16), mask.shape[1])) >> 1
            np.copyto(rows.view("V3"), mixed.astype(np.uint8).view("V3"), where=mask[part])

    def label(self, text: str, left: float, bottom: float, color: Array) -> int:
        """Black text on a coloured tag that stays inside the photo. Returns its height."""
        height, width = self.pixels.shape[:2]
        ink = self._lettering(text, 7 * self._pen)[:height, :width, None] / 255
        x = min(max(0, round(left)), width - ink.shape[1])
        y = min(max(0, round(bottom) - len(ink)), height - len(ink))
        self.pixels[y : y + len(ink), x : x + ink.shape[1]] = color * (1 - ink)
        return len(ink)

    def legend(self, entries: list[tuple[str, Array]]) -> None:
        height = 0
        for line, (text, color) in enumerate(entries, 1):
            height = self.label(text, 0, line * height, color)
