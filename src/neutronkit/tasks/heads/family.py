"""The types with which a family of detector heads is declared."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from neutronkit.datasets import Preprocessing
from neutronkit.graph import Array, Graph
from neutronkit.tasks.heads.tables import Columns, FeatureMap
from neutronkit.tasks.heads.tail import Tail
from neutronkit.tasks.portable.boxes import BoxCoding
from neutronkit.tasks.portable.detector import PointCoding, Prototypes
from neutronkit.tasks.portable.results import Size


@dataclass(frozen=True)
class Layout:
    """What the columns of one feature map mean."""

    coding: BoxCoding
    box: Columns
    scores: Columns
    objectness: Columns | None = None
    points: Columns | None = None
    coefficients: Columns | None = None
    anchors: Array | None = None
    """A row for each candidate, if the tail does not decode boxes. Else they are measured."""
    point_coding: PointCoding | None = None
    activation: str | None = None
    """What the scores need, if the tail does not apply it."""
    powers: tuple[float, float] = (1.0, 1.0)
    background: int | None = None
    angle: Columns | None = None
    is_alternative: bool = False
    """Whether another family is the likelier, so that only the data can choose this one."""

    @property
    def columns(self) -> dict[str, Columns]:
        """By the name of the field that each becomes."""
        return {name: value for name, value in vars(self).items() if isinstance(value, Columns)}


@dataclass(frozen=True)
class Context:
    size: Size
    """Of the model's input."""
    grids: tuple[Size, ...]
    """Of all the feature maps, the finest first."""
    graph: Graph
    tail: Graph
    bins: tuple[float, ...]
    """The distances that the tail takes a box's sides to be distributions over, if it does."""
    anchors: tuple[float, ...]
    """Widths and heights in pixels, if the user gave them."""

    @property
    def levels(self) -> int:
        return len(self.grids)


@dataclass(frozen=True)
class Family:
    name: str
    read: Callable[[FeatureMap, Context], Layout | None]
    """Takes its columns from the map. None if the map is not of this family."""
    preprocessing: Preprocessing
    names: tuple[str, ...] = ()
    needs_nms: bool = True


@dataclass(frozen=True)
class Match:
    """A family's reading of each feature map, yet to be proved."""

    tail: Tail
    size: Size
    maps: list[FeatureMap]
    layouts: list[Layout]
    prototypes: Prototypes | None
    """Among the graph's outputs."""


def stride_of(grid: Size, size: Size) -> Array:
    """In pixels, across and down. A grid is rounded up if its stride does not divide the size."""
    ratios = np.divide(size, grid)
    stride = 2 ** np.ceil(np.log2(ratios.max()))
    return np.full(2, stride) if (np.ceil(np.divide(size, stride)) == grid).all() else ratios


def cell_anchors(
    level: FeatureMap,
    size: Size,
    inset: float,
    priors: ArrayLike | None = None,
    gains: ArrayLike | None = None,
) -> Array:
    """The anchors of every cell, `inset` cells from its corner.

    `priors` and `gains` are in pixels, as [anchors, x and y] or less, and default to the stride.
    """
    stride = stride_of(level.grid, size)
    rows, columns = np.divmod(np.arange(level.grid[0] * level.grid[1]), level.grid[0])
    table = np.empty((len(rows), level.anchors, 6))
    table[..., 0:2] = (np.stack([columns, rows], axis=1)[:, None] + inset) * stride
    table[..., 2:4] = stride if gains is None else gains
    table[..., 4:6] = stride if priors is None else priors
    return table.reshape(-1, 6)
