"""What a lowering works with: its operator, the graph around it, and a list of layers to extend."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from neutronkit.compiler.layers import Copy, Kernel, Layer, View
from neutronkit.compiler.lower.fixed_point import round_half_away
from neutronkit.graph import Links, Op, Quant, Shape, Tensor, kinds
from neutronkit.graph.ops import require_known
from neutronkit.targets.rules import Reason, Unmappable
from neutronkit.targets.rules.exactness import REQUANTIZE

# Finite, so that a bound can be divided by a scale and rounded.
CLAMPS = {kind: (low, min(high, 1e20)) for kind, (low, high) in kinds.CLAMPS.items()}


@dataclass(frozen=True)
class Context:
    op: Op
    links: Links
    reference: str
    """The runtime whose rounding to match, where runtimes differ."""
    layers: list[Layer] = field(default_factory=list)
    save_memory: bool = False
    """Whether memory counts for more than time, as on an MCU."""

    @property
    def for_board(self) -> bool:
        """Whether to round as TFLite 2.19 does, and not as LiteRT."""
        return self.reference == "tflite-2.19"

    def fallback(self, lower: Callable[["Context", int], None]) -> Callable[[int], list[Layer]]:
        """A kernel's `smaller`, from a function that lowers it again for a budget of bytes."""

        def smaller(budget: int) -> list[Layer]:
            fresh = replace(self, layers=[])
            lower(fresh, budget)
            return fresh.layers

        return smaller

    def kernel(self, **fields: Any) -> None:
        self.layers.append(Kernel(name=self.op.name, kind=self.op.kind, origin=self.op, **fields))

    def copy(self, source: View, destination: View) -> None:
        if 0 not in source.shape:
            names: dict[str, Any] = {"name": self.op.name, "kind": self.op.kind, "origin": self.op}
            self.layers.append(Copy(source=source, destination=destination, **names))

    def gather(self, source: View, role: str = "gathered") -> Tensor:
        """A new tensor that holds a view's elements in order."""
        like = source.tensor
        tensor = self.tensor(role, source.shape, like.dtype, like.quant)
        self.copy(source, View.of(tensor))
        return tensor

    def fill(self, destination: View, value: int) -> None:
        element = self.constant("fill", [value], destination.tensor.dtype)
        self.copy(View(element, destination.shape, (0,) * len(destination.shape)), destination)

    def tensor(
        self, role: str, shape: Shape, dtype: DTypeLike, quant: Quant | None = None
    ) -> Tensor:
        return Tensor(f"{self.op.name}/{role}", tuple(shape), np.dtype(dtype), quant)

    def constant(self, role: str, value: ArrayLike, dtype: DTypeLike | None = None) -> Tensor:
        data = np.ascontiguousarray(value, dtype)
        return Tensor(f"{self.op.name}/{role}", data.shape, data.dtype, data=data)

    def refusal(self, rule: str, found: object, fix: str = REQUANTIZE) -> Unmappable:
        return Unmappable(self.op, Reason(rule, str(found), fix))

    def quant(self, tensor: Tensor) -> Quant:
        """The one scale and zero point of a tensor."""
        quant = tensor.quant
        if quant is None or quant.per_channel or not 0 < quant.scale < np.inf:
            raise self.refusal("each activation must have one positive scale", repr(tensor.name))
        return quant

    def scale(self, tensor: Tensor) -> np.float32:
        """As float32, so that arithmetic on it rounds as TFLite's does."""
        return np.float32(self.quant(tensor).scale)

    def factor(self, tensor: Tensor) -> np.floating:
        """The scale for a multiplier that TFLite 2.19 forms in float32, and LiteRT in float64."""
        return self.scale(tensor) if self.for_board else np.float64(self.scale(tensor))

    def zero_point(self, tensor: Tensor) -> int:
        return self.quant(tensor).zero_point

    def output_limits(self, activation: str | None = None) -> dict[str, Any]:
        """A job's `output_min` and `output_max`, by default with the fused activation."""
        y, activation = self.op.output, activation or self.op.activation
        low, high = limits(y)
        if activation != "NONE":
            steps = round_half_away(np.array(CLAMPS[activation], np.float32) / self.scale(y))
            low, high = map(int, np.clip(steps + self.zero_point(y), low, high))
        return {"output_min": low, "output_max": high}


def limits(tensor: Tensor) -> tuple[int, int]:
    bounds = np.iinfo(np.uint8 if tensor.dtype == np.bool_ else tensor.dtype)
    return bounds.min, bounds.max


Lowering = Callable[[Context], None]
LOWERINGS: dict[str, Lowering] = {}


def lowers(*kinds: str) -> Callable[[Lowering], Lowering]:
    def register(lowering: Lowering) -> Lowering:
        require_known(kinds, f"the lowering {lowering.__name__}")
        LOWERINGS.update(dict.fromkeys(kinds, lowering))
        return lowering

    return register
