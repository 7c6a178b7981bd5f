"""The chart of accuracy against latency, for the mixes of precision that a search tried."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

_TICKS = 6


class Point(NamedTuple):
    label: str
    ms: float
    value: float
    kept: bool


class Dot(NamedTuple):
    x: float
    y: float
    title: str
    kept: bool


@dataclass(frozen=True)
class Chart:
    """In the SVG's own units."""

    y_title: str
    dots: list[Dot]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    bound: float | None

    width, height = 820, 320
    left, right, top, bottom = 64, 800, 14, 278


def chart(points: Sequence[Point], y_title: str, bound: float | None, *, rising: bool) -> Chart:
    """Better is always up: `rising` says whether that is a higher value, or a lower one."""
    values = [point.value for point in points] + ([] if bound is None else [bound])
    across = _Axis([point.ms for point in points], Chart.left, Chart.right)
    up = _Axis(values, *((Chart.bottom, Chart.top) if rising else (Chart.top, Chart.bottom)))
    dots = [
        Dot(
            across.place(p.ms),
            up.place(p.value),
            f"{p.label}: {p.value:.3g} at {p.ms:.3g} ms",
            p.kept,
        )
        for p in sorted(points, key=lambda point: point.kept)  # the kept one is drawn on top
    ]
    return Chart(y_title, dots, across.ticks, up.ticks, None if bound is None else up.place(bound))


class _Axis:
    """Runs between two round numbers that enclose the values."""

    def __init__(self, values: Sequence[float], start: float, stop: float) -> None:
        rough = ((max(values) - min(values)) or abs(values[0]) or 1) / _TICKS
        power = math.pow(10, math.floor(math.log10(rough)))
        step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= rough)
        first = math.floor(min(values) / step)
        last = max(math.ceil(max(values) / step), first + 1)
        self._low, self._start = first * step, start
        self._gain = (stop - start) / ((last - first) * step)
        self.ticks = [(self.place(at * step), f"{at * step:g}") for at in range(first, last + 1)]

    def place(self, value: float) -> float:
        return round(self._start + (value - self._low) * self._gain, 1)
