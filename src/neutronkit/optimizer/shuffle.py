"""The net effect of a chain of RESHAPE and TRANSPOSE operators."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from operator import mul

from neutronkit.graph import Shape


@dataclass(frozen=True)
class Shuffle:
    """`x.reshape(sizes).transpose(order)`, with as few axes as that can have.

    Chains that move data alike have equal shuffles. One that moves nothing has one axis at most.
    """

    sizes: Shape
    order: tuple[int, ...]

    @staticmethod
    def of(shape: Sequence[int], order: Sequence[int]) -> Shuffle:
        """Drop axes of size 1, and join neighbours that stay neighbours."""
        moving = [axis for axis in order if shape[axis] != 1]
        place = {axis: index for index, axis in enumerate(sorted(moving))}
        runs: list[list[int]] = []
        for axis in moving:
            if runs and place[axis] == place[runs[-1][-1]] + 1:
                runs[-1].append(axis)
            else:
                runs.append([axis])
        before = sorted(runs)
        sizes = tuple(math.prod(shape[axis] for axis in run) for run in before)
        return Shuffle(sizes, tuple(before.index(run) for run in runs))

    @property
    def rank(self) -> int:
        return len(self.sizes)

    @property
    def moves_data(self) -> bool:
        return self.rank > 1

    @property
    def result(self) -> Shape:
        return tuple(self.sizes[axis] for axis in self.order)

    def inverse(self) -> Shuffle:
        return Shuffle(self.result, tuple(map(self.order.index, range(self.rank))))

    def then(self, other: Shuffle) -> Shuffle | None:
        """Compose two shuffles. None if the second splits axes differently from the first."""
        finest = _common_refinement(self.result, other.sizes)
        if finest is None:
            return None
        mine, theirs = _group(finest, self.result), _group(finest, other.sizes)
        before = [part for index in self.inverse().order for part in mine[index]]
        after = [part for index in other.order for part in theirs[index]]
        return Shuffle.of([finest[part] for part in before], [before.index(p) for p in after])

    def order_for(self, shape: Shape) -> list[int] | None:
        """The TRANSPOSE that does this to a tensor of this shape, if one can."""
        if not set(accumulate(self.sizes, mul)) <= set(accumulate(shape, mul)):
            return None
        groups = _group(shape, self.sizes)
        return [axis for index in self.order for axis in groups[index]]


def _common_refinement(a: Shape, b: Shape) -> list[int] | None:
    """The shape from which both come by joining neighbouring axes."""
    cuts = sorted({1, *accumulate(a, mul), *accumulate(b, mul)})
    if any(high % low for low, high in pairwise(cuts)):
        return None
    return [high // low for low, high in pairwise(cuts)]


def _group(fine: Sequence[int], coarse: Sequence[int]) -> list[list[int]]:
    """For each coarse axis, the fine axes that make it up."""
    groups: list[list[int]] = [[] for _ in coarse]
    index, filled = 0, 1
    for axis, size in enumerate(fine):
        if filled == coarse[index] and size != 1:
            index, filled = index + 1, 1
        groups[index].append(axis)
        filled *= size
    return groups
