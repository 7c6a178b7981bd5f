"""The types with which a family of detector heads is declared."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from neutronkit.datasets import Preprocessing
from neutronkit.graph import Array, Graph
from neutronkit.tasks.heads.tables import Columns, FeatureMap
from neutronkit.tasks.portable.boxes import BoxCoding
from neutronkit.tasks.portable.detector import PointCoding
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

    @property
    def columns(self) -> dict[str, Columns]:
        """By the name of the field that each becomes."""
        return {name: value for name, value in vars(self).items() if isinstance(value, Columns)}


@dataclass(frozen=True)
class Context:
    size: Size
    """Of the model's input."""
    levels: int
    tail: Graph


@dataclass(frozen=True)
class Family:
    name: str
    read: Callable[[FeatureMap, Context], Layout | None]
    """Takes its columns from the map. None if the map is not of this family."""
    preprocessing: Preprocessing
    names: tuple[str, ...] = ()
    needs_nms: bool = True


def cell_anchors(level: FeatureMap, size: Size, inset: float, prior: Size | None = None) -> Array:
    """An anchor in each cell, `inset` cells from its corner. Sizes are in cells, or `prior`s."""
    stride = np.divide(size, level.grid)
    rows, columns = np.divmod(np.arange(level.grid[0] * level.grid[1]), level.grid[0])
    origins = (np.stack([columns, rows], axis=1) + inset) * stride
    scales = np.concatenate([stride, stride if prior is None else prior])
    return np.concatenate([origins, np.tile(scales, (len(origins), 1))], axis=1)
