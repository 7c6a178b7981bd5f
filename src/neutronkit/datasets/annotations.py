"""What is known about a picture: where it came from, and what is in it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from neutronkit.graph import Array

IGNORED = -1
"""The class of a pixel that has no label."""


@dataclass(frozen=True)
class Photo:
    """A sample's source picture, and how it was fitted: input = photo * scale + offset."""

    path: Path | None
    width: int
    height: int
    input_size: tuple[int, int]
    """The width and height of the model's input."""
    scale: tuple[float, float]
    offset: tuple[float, float]
    read: Callable[[], Array] = field(compare=False, repr=False)
    """Decodes the whole picture, as uint8 RGB of shape [height, width, 3]."""

    def to_photo(self, coordinates: Array) -> Array:
        """Map points [..., 2] or boxes [..., 4] from the input's pixels to the photo's."""
        scale, offset = self._for_each(coordinates)
        return np.asarray((coordinates - offset) / scale)

    def to_input(self, coordinates: Array) -> Array:
        """Map points [..., 2] or boxes [..., 4] from the photo's pixels to the input's."""
        scale, offset = self._for_each(coordinates)
        return np.asarray(coordinates * scale + offset)

    def _for_each(self, coordinates: Array) -> tuple[Array, Array]:
        points = np.shape(coordinates)[-1] // 2
        return np.tile(self.scale, points), np.tile(self.offset, points)


@dataclass(frozen=True, eq=False)
class Objects:
    """The labelled objects of one photo, in its pixels."""

    boxes: Array
    """[n, 4]: x1, y1, x2, y2."""
    classes: Array
    """[n]: indices of the model's classes."""
    crowd: Array
    """[n]: whether it is a crowd or marked difficult, and so counts as neither hit nor miss."""
    areas: Array
    keypoints: Array | None = None
    """[n, k, 3]: x, y and visibility, which is 0 for a point without a label."""
    masks: tuple[Callable[[], Array], ...] | None = None
    """For each object, a function that draws its mask."""
    keypoint_sigmas: Array | None = None
    """[k]: each key point's tolerance in the OKS, if the data set states it."""
    corners: Array | None = None
    """[n, 4, 2], if the boxes are rotated. `boxes` then has the upright ones around them."""

    def __len__(self) -> int:
        return len(self.boxes)

    @property
    def has_masks(self) -> bool:
        return self.masks is not None

    def mask(self, index: int) -> Array:
        """One object's pixels, as booleans of shape [height, width]."""
        if self.masks is None:
            raise ValueError("these objects have no masks")
        return self.masks[index]()


@dataclass(frozen=True)
class ClassMask:
    """The class of each pixel of a photo."""

    path: Path
    read: Callable[[], Array] = field(compare=False, repr=False)
    """Decodes it, as int32 of shape [height, width]. Pixels without a label are IGNORED."""


@dataclass(frozen=True)
class Signal:
    """What a model should give for a sample: a picture, a depth map or a clean waveform."""

    name: str
    read: Callable[[], Array] = field(compare=False, repr=False)
    """The stored values. A picture's have its own size, and the shape [height, width, channels]."""
