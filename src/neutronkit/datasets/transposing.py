"""Samples that were read for a source model, for the inputs that conversion has transposed."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from neutronkit.datasets.dataset import Dataset, Sample
from neutronkit.frontends.audio import AudioFeatures
from neutronkit.frontends.base import FrontEnd
from neutronkit.frontends.windows import Windows
from neutronkit.graph import Shape


def transposed(dataset: Dataset, sources: Sequence[Shape], orders: Sequence[Shape]) -> Dataset:
    """Axis i of each new array is axis order[i] of the old one. The front end follows."""

    def change(sample: Sample) -> Sample:
        pairs = zip(sample.arrays, orders, strict=True)
        return replace(sample, arrays=tuple(np.array(x.transpose(o), order="C") for x, o in pairs))

    front_end = _reordered(dataset.front_end, sources[0], orders[0])
    return replace(dataset.mapped(change), front_end=front_end)


def _reordered(front_end: FrontEnd | None, source: Shape, order: Shape) -> FrontEnd | None:
    long_axes = [axis for axis, size in enumerate(source) if size > 1]
    moved = [long_axes.index(axis) for axis in order if axis in long_axes]
    if moved == sorted(moved):
        return front_end
    if isinstance(front_end, Windows) and front_end.length > 1 and len(moved) == 2:
        return replace(front_end, channels_first=not front_end.channels_first)
    if isinstance(front_end, AudioFeatures):
        is_long = {"t": front_end.frames > 1, "f": True, "c": front_end.complex}
        letters = [letter for letter in front_end.axes if is_long[letter]]
        axes = [letters[at] for at in moved] + [x for x in is_long if not is_long[x]]
        return replace(front_end, axes="".join(axes))  # type: ignore[arg-type]
    return None
