"""Comparing outputs that are indices or unordered sets."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from neutronkit.evaluation.output_kinds import OutputGroup
from neutronkit.graph import Array

GOOD_AGREEMENT = {"indices": 0.95, "set": 0.85}
"""Near ties change a few indices in every quantized model, and the last rows of a set."""
_INDEX_TOLERANCE = 0.02  # of a column's largest value, for columns that are not whole numbers
_ROW_TOLERANCE = 0.05
_MOST_ROWS = 2000  # matching compares every pair


class Agreement(NamedTuple):
    same: float
    total: float

    @property
    def share(self) -> float:
        return self.same / self.total if self.total else 1.0


def agreement(group: OutputGroup, expected: Sequence[Array], found: Sequence[Array]) -> Agreement:
    """How much of a group of outputs is the same in two models, for one sample."""
    if group.kind == "set":
        return _matched_rows(_rows(group, expected), _rows(group, found))
    (at,) = group.positions
    return _equal_indices(expected[at], found[at])


def _equal_indices(expected: Array, found: Array) -> Agreement:
    if expected.size != found.size or not expected.size:
        return Agreement(0, max(expected.size, found.size))
    found = found.reshape(expected.shape)
    if expected.dtype.kind != "f":
        return Agreement(int((expected == found).sum()), expected.size)
    # Indices that were cast to float often have a score beside them, as in rows of x, y and score.
    columns = expected.shape[-1] if expected.ndim > 1 and expected.shape[-1] <= 4 else 1
    wanted, got = expected.reshape(-1, columns), found.reshape(-1, columns)
    close = np.abs(got - wanted) <= _tolerances(wanted, _INDEX_TOLERANCE)
    return Agreement(int(close.all(axis=1).sum()), len(close))


def _rows(group: OutputGroup, outputs: Sequence[Array]) -> Array:
    """The set as one table, without the rows of zeros that pad it."""
    parts = []
    for at, axis in zip(group.positions, group.row_axes, strict=True):
        part = np.atleast_1d(outputs[at])
        part = np.moveaxis(part, min(axis, part.ndim - 1), 0)
        parts.append(part.reshape(len(part), -1) if part.size else np.zeros((0, 1)))
    count = min(*map(len, parts), _MOST_ROWS)
    table = np.nan_to_num(np.hstack([part[:count] for part in parts]).astype(np.float64))
    return np.asarray(table[table.any(axis=1)])


def _matched_rows(expected: Array, found: Array) -> Agreement:
    total = (len(expected) + len(found)) / 2
    if not len(expected) or not len(found) or expected.shape[1] != found.shape[1]:
        return Agreement(0, total)
    tolerances, free = _tolerances(expected, _ROW_TOLERANCE), np.ones(len(found), bool)
    for row in expected:
        distances = np.where(free, (np.abs(found - row) / tolerances).max(axis=1), np.inf)
        if distances.min() <= 1:
            free[distances.argmin()] = False
    return Agreement(int((~free).sum()), total)


def _tolerances(table: Array, share: float) -> Array:
    """For each column. Whole numbers, such as classes, must round to the same one."""
    whole = (table == np.round(table)).all(axis=0)
    return np.where(whole, 0.499, share * np.abs(table).max(axis=0))
