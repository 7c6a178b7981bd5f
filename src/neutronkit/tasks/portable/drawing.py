"""Drawing results on a photo."""

from __future__ import annotations

import colorsys
from collections.abc import Callable, Sequence

import numpy as np

from .results import Array, Classes, ClassMap, Detections, Result, class_name

Lettering = Callable[[str, int], Array]
"""Renders text about so many pixels high, as an 8-bit image that is 255 where the ink is."""

# The pairs of COCO's 17 key points that limbs join.
_LIMBS = (
    *((0, 1), (0, 2), (1, 3), (2, 4), (5, 6), (5, 7), (7, 9), (6, 8), (8, 10)),
    *((5, 11), (6, 12), (11, 12), (11, 13), (13, 15), (12, 14), (14, 16)),
)
_VISIBLE = 0.3


def draw(photo: Array, result: Result, names: Sequence[str], lettering: Lettering) -> Array:
    """A copy of an RGB photo, with a result that is in its pixels."""
    canvas = _Canvas(photo, lettering)
    if isinstance(result, Detections):
        for index in reversed(range(len(result))):
            _draw_object(canvas, result, index, names)
    elif isinstance(result, ClassMap):
        shown = [found for found in result.shares() if found != 0]
        for found in shown:
            canvas.tint(result.classes == found, color_of(found))
        canvas.legend([(class_name(found, names), color_of(found)) for found in shown[:8]])
    elif isinstance(result, Classes):
        lines = [(f"{class_name(i, names)} {result.scores[i]:.2f}", i) for i in result.best(3)]
        canvas.legend([(text, color_of(index)) for text, index in lines])
    return canvas.pixels


def color_of(index: int) -> Array:
    """Steps of the golden ratio keep the hues of neighbouring classes far apart."""
    return np.array(colorsys.hsv_to_rgb((0.33 + index * 0.618034) % 1, 0.65, 255))


def _draw_object(canvas: _Canvas, found: Detections, index: int, names: Sequence[str]) -> None:
    kind = int(found.classes[index])
    color = color_of(kind)
    if found.masks is not None:
        canvas.tint(found.masks[index], color)
    left, top, right, bottom = np.nan_to_num(found.boxes[index]).tolist()
    for y in (top, bottom):
        canvas.fill(left, y, right, y, color)
    for x in (left, right):
        canvas.fill(x, top, x, bottom, color)
    if found.keypoints is not None:
        points = np.nan_to_num(found.keypoints[index])
        for first, second in _LIMBS if len(points) == 17 else ():
            if min(points[first, 2], points[second, 2]) >= _VISIBLE:
                canvas.line(points[first, :2], points[second, :2], color)
        for x, y in points[points[:, 2] >= _VISIBLE, :2].tolist():
            canvas.fill(x - 1, y - 1, x + 1, y + 1, np.array([255, 255, 255]))
    canvas.label(f"{class_name(kind, names)} {found.scores[index]:.2f}", left, top, color)


class _Canvas:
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
        self.pixels[mask] = (self.pixels[mask] + color) / 2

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
