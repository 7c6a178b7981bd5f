"""The sliding windows of ONNX's convolutions and pools."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from neutronkit.converter.arrays import Value, channels_last
from neutronkit.converter.node import Node, require
from neutronkit.graph import Array, Tensor, Window


@dataclass(frozen=True)
class Sweep:
    """Along one axis, output i reads inputs i * stride - before + k * dilation."""

    size: int = 1
    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0
    """The padding that the node declares. With ceil_mode, the last window may pass it."""
    outputs: int = 1

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def padding(self) -> tuple[int, int]:
        """The padding, before and after, that the windows actually read."""
        end = (self.outputs - 1) * self.stride + self.span - self.before
        return self.before, max(0, end - self.size)

    @property
    def is_pointwise(self) -> bool:
        """Whether each output reads only the input at its own place."""
        return self == Sweep(self.size, outputs=self.size)

    def tap(self, k: int) -> range:
        """Where element k of each window lies in the padded input."""
        first = k * self.dilation
        return range(first, first + (self.outputs - 1) * self.stride + 1, self.stride)

    def fits(self, padding: str) -> bool:
        """Whether TFLite's "SAME" or "VALID" gives these windows."""
        window = Window(self.size, self.kernel, self.stride, self.dilation, padding)
        return (window.before, window.outputs) == (self.before, self.outputs)

    def counts(self, *, with_padding: bool) -> Array:
        """How many elements each window holds."""
        low, high = (-self.before, self.size + self.after) if with_padding else (0, self.size)
        starts = np.arange(self.outputs) * self.stride - self.before
        first = np.maximum(0, -((starts - low) // self.dilation))
        stop = np.minimum(self.kernel, -((starts - high) // self.dilation))
        return np.asarray(np.maximum(stop - first, 0))


def declared_sweeps(node: Node, sizes: Sequence[int], kernel: Sequence[int]) -> list[Sweep]:
    """As the attributes spell them, before `auto_pad`, and without `outputs`."""
    rank = len(sizes)
    strides, dilations = (node.listed(name) or [1] * rank for name in ("strides", "dilations"))
    pads = node.listed("pads") or [0] * (2 * rank)
    require(
        0 < rank == len(kernel) == len(strides) == len(dilations) == len(pads) / 2,
        f"its kernel, strides, dilations and pads do not fit {rank} spatial axes",
    )
    require(min(*kernel, *strides, *dilations) >= 1, "its kernel and steps must be at least 1")
    require(min(pads) >= 0, "its pads are negative")
    columns = zip(sizes, kernel, strides, dilations, pads[:rank], pads[rank:], strict=True)
    return [Sweep(*column) for column in columns]


def sweeps(node: Node, sizes: Sequence[int], kernel: Sequence[int]) -> list[Sweep]:
    return [_resolved(node, sweep) for sweep in declared_sweeps(node, sizes, kernel)]


def _resolved(node: Node, sweep: Sweep) -> Sweep:
    mode, size, stride = node.attr("auto_pad", "NOTSET"), sweep.size, sweep.stride
    if mode.startswith("SAME"):
        outputs = -(-size // stride)
        total = max(0, (outputs - 1) * stride + sweep.span - size)
        before = total // 2 if mode == "SAME_UPPER" else total - total // 2
        return replace(sweep, before=before, after=total - before, outputs=outputs)
    if mode == "VALID":
        sweep = replace(sweep, before=0, after=0)
    room = size + sweep.before + sweep.after - sweep.span
    outputs = room // stride + 1
    if node.attr("ceil_mode", 0):
        outputs = -(-room // stride) + 1
        outputs -= (outputs - 1) * stride >= size + sweep.before  # it would hold only padding
    require(outputs > 0, f"its window of {sweep.span} is larger than its input of {size}")
    return replace(sweep, outputs=outputs)


def native_padding(axes: Sequence[Sweep]) -> str | None:
    return next((name for name in ("VALID", "SAME") if all(a.fits(name) for a in axes)), None)


def explicit_padding(axes: Sequence[Sweep]) -> dict[int, tuple[int, int]]:
    return {2 + at: sweep.padding for at, sweep in enumerate(axes)}


def stride_options(axes: Sequence[Sweep]) -> dict[str, Any]:
    return {f"stride_{n}": a.stride for n, a in zip("hw", axes, strict=True)}


def image(x: Value) -> Tensor:
    """`x` with its channels last, as TFLite's spatial operators take it."""
    return x.stored(channels_last(x.rank))


def from_image(like: Value, tensor: Tensor) -> Value:
    return Value.of(like.b, tensor, channels_last(tensor.rank))
