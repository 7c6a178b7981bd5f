"""A strided set of bytes, for the tools that look into a program's memory."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Box(NamedTuple):
    """Bytes at `address + index . strides`."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def fits(self, size: int, most_bytes: int) -> bool:
        """Whether it lies within `size`. `most_bytes` bounds the work if its strides overlap."""
        if len(self.shape) != len(self.strides) or min(self.shape, default=1) < 1:
            return False
        steps = [(n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True)]
        low = self.address + sum(step for step in steps if step < 0)
        high = self.address + sum(step for step in steps if step > 0)
        return low >= 0 and high < size and math.prod(self.shape) <= most_bytes

    def of(self, memory: NDArray[Any]) -> NDArray[Any]:
        """A view of `memory`, which has one item for each byte. Check `fits` first."""
        scale = memory.itemsize
        strides = [stride * scale for stride in self.strides]
        return np.ndarray(self.shape, memory.dtype, memory, self.address * scale, strides)
