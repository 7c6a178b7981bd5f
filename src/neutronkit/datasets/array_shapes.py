"""Finding the samples in an array, and arranging each for an input."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from neutronkit.datasets.image_input import Geometry
from neutronkit.graph import Array, Shape

_CHANNEL_MOVES = {(0, 2, 3, 1): "NCHW to NHWC", (0, 3, 1, 2): "NHWC to NCHW"}


@dataclass(frozen=True)
class Stacking:
    depth: int
    """How many leading axes count samples: none for one sample, two for several recordings."""
    shape: Shape
    """Of one sample, once it is arranged."""
    arrange: Callable[[Array], Array]
    transposed: str | None = None


def stacking_of_values(shape: Shape, wanted: Shape) -> Stacking | None:
    """For samples that have the input's size already."""
    for depth in range(min(2, len(shape)) + 1):
        one = shape[depth:]
        is_flattened = depth and len(_squeezed(one)) == 2 and _squeezed(wanted) == (math.prod(one),)
        if is_flattened or _squeezed(one) in (_squeezed(wanted), (math.prod(wanted),)):
            return Stacking(depth, wanted, lambda values: values.reshape(wanted))
        for order, words in _CHANNEL_MOVES.items() if len(wanted) == 4 else ():
            source = tuple(wanted[order.index(axis)] for axis in range(4))
            if one in (source, source[1:]) and math.prod(one) == math.prod(source):
                return Stacking(depth, wanted, _moving(source, order), words)
    return None


def stacking_of_pictures(shape: Shape, geometry: Geometry, is_lone: bool) -> Stacking | None:
    """For pictures of any size. Each is arranged as [height, width, channels].

    A lone matrix is more likely a table of the wrong width than a grey picture to be resized.
    """
    (width, height), channels = geometry.size, geometry.channels
    last, first = (height, width, channels), (channels, height, width)
    for depth in range(min(2, len(shape)) + 1):
        one = _squeezed(shape[depth:])
        is_flat = one == (math.prod(last),)
        if one == _squeezed(last) or (is_flat and geometry.layout == "nhwc"):
            return _channels_last(depth, last)
        if one == _squeezed(first) or is_flat:
            return _channels_first(depth, first)
    if len(shape) not in (2, 3, 4, 5) or (len(shape) == 2 and is_lone) or not all(shape):
        return None
    if len(shape) > 2 and shape[-1] in (1, 3, 4) and shape[-2:] != (height, width):
        return _channels_last(len(shape) - 3, shape[-3:])
    if len(shape) > 2 and shape[-3] in (1, 3) and (len(shape) > 3 or shape[0] == channels):
        return _channels_first(len(shape) - 3, shape[-3:])
    return _channels_last(len(shape) - 2, (*shape[-2:], 1)) if len(shape) < 4 else None


def _channels_last(depth: int, shape: Shape) -> Stacking:
    return Stacking(depth, shape, lambda values: values.reshape(shape)[..., :3])


def _channels_first(depth: int, shape: Shape) -> Stacking:
    return Stacking(depth, (*shape[1:], shape[0]), _moving(shape, (1, 2, 0)))


def _moving(shape: Shape, order: tuple[int, ...]) -> Callable[[Array], Array]:
    return lambda values: np.transpose(values.reshape(shape), order)


def _squeezed(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)
