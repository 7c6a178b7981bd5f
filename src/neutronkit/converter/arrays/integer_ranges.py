"""The values that an integer tensor can take, which say whether a narrower type can hold it."""

from collections.abc import Callable, Iterable, Iterator
from itertools import product

import numpy as np

from neutronkit.graph import Op, Tensor, kinds

Range = tuple[int, int]
"""Both ends count."""

_ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    "ADD": int.__add__,
    "SUB": int.__sub__,
    "MUL": int.__mul__,
    "MAXIMUM": max,
    "MINIMUM": min,
}
_PICK_FROM_FIRST = kinds.RESHAPES | {
    *("BROADCAST_TO", "CAST", "GATHER", "GATHER_ND", "REDUCE_MAX", "REDUCE_MIN", "REVERSE_V2"),
    *("SLICE", "STRIDED_SLICE", "TILE", "TRANSPOSE"),
}


class IntegerRanges:
    """Follows a graph as it is built. What it cannot bound has the whole range of its type."""

    def __init__(self) -> None:
        self._known: dict[Tensor, Range] = {}

    def of(self, tensor: Tensor) -> Range:
        if tensor.dtype.kind not in "iu":
            return (0, 1) if tensor.dtype == bool else (-(2**64), 2**64)
        if tensor.is_constant and tensor.size:
            return int(tensor.value.min()), int(tensor.value.max())
        limits = np.iinfo(tensor.dtype)
        return self._known.get(tensor, (int(limits.min), int(limits.max)))

    def follow(self, op: Op) -> None:
        result = op.outputs[-1]
        if result.dtype.kind in "iu" and (ends := list(self._extremes(op))):
            low, high = self.of(result)
            if low <= min(ends) and max(ends) <= high:  # else it may wrap around
                self._known[result] = min(ends), max(ends)

    def _extremes(self, op: Op) -> Iterator[int]:
        """Of the operator's last output."""
        first = op.inputs[0]
        if op.kind in ("ARG_MAX", "ARG_MIN", "TOPK_V2"):
            yield from (0, first.size)
        elif op.kind in _PICK_FROM_FIRST:
            yield from self.of(first)
        elif op.kind in _ARITHMETIC:
            yield from (_ARITHMETIC[op.kind](*ends) for ends in product(*map(self.of, op.inputs)))
        elif op.kind in ("CONCATENATION", "SELECT_V2"):
            yield from (end for tensor in op.inputs for end in self.of(tensor))
        elif op.kind in ("CUMSUM", "SUM"):
            yield from (0, *(end * first.size for end in self.of(first)))
        elif op.kind in ("DIV", "FLOOR_DIV"):
            yield from (sign * magnitude(self.of(first)) for sign in (-1, 1))
        elif op.kind == "FLOOR_MOD":
            yield from (0, *self.of(op.inputs[1]))


def magnitude(ends: Iterable[int]) -> int:
    return max(map(abs, ends))
