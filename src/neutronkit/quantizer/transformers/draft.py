"""A float graph that is being rewritten, with the ranges that some of its tensors must get."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from neutronkit.graph import Array, Builder, Graph, Links, Op, Tensor, remove_dead_ops
from neutronkit.quantizer.calibrate.ranges import Range
from neutronkit.quantizer.emit.weights import bias_of

Pin = Range | Callable[[Mapping[Tensor, Range]], Range]
"""A tensor's range, or how it follows from the extremes that calibration will see."""
_COPIES = ("RESHAPE", "TRANSPOSE", "SLICE", "STRIDED_SLICE", "GATHER", "CONCATENATION")


@dataclass(frozen=True)
class Dense:
    """A layer that applies one matrix to each token: `input @ weights.T + bias`."""

    op: Op
    weights: Array
    bias: Array

    @property
    def input(self) -> Tensor:
        return self.op.inputs[0]

    @staticmethod
    def of(op: Op | None) -> "Dense | None":
        """For FULLY_CONNECTED and 1x1 convolutions. The operator may have a fused activation."""
        if op is None or op.kind not in ("FULLY_CONNECTED", "CONV_2D") or not has_parameters(op):
            return None
        x, weights = op.inputs[:2]
        width = weights.shape[-1]
        if op.kind == "CONV_2D" and (weights.shape[1:3], x.shape) != (
            (1, 1),
            (*op.output.shape[:3], width),
        ):
            return None
        return Dense(op, weights.value.reshape(-1, width), bias_of(op))


def has_parameters(layer: Op) -> bool:
    """Whether a layer is float, and its weights and bias are constant."""
    x, weights = layer.inputs[:2]
    constant = weights.is_constant and layer.input(2).is_constant
    return constant and x.dtype == weights.dtype == np.float32


class Draft(Builder):
    """One pass over a graph. It copies each operator, or writes others in its place.

    A tensor of the original keeps its value, so what was measured of it stays true. Operators that
    nothing needs any more are dropped at the end.
    """

    def __init__(self, original: Graph, pins: dict[Tensor, Pin]) -> None:
        super().__init__(replace(original, ops=list(original.ops)))  # reserves its names
        self.graph.ops = []
        self.links = Links(original)
        self.pins = pins

    def append(self, op: Op) -> None:
        """A copy of a pinned tensor gets its range. With a narrower one, both would be clipped."""
        super().append(op)
        if op.kind in _COPIES:
            first, *others = [self.pins.get(t) for t in op.inputs if t.is_float] or [None]
            if first is not None and all(pin == first for pin in others):
                self.pins.setdefault(op.output, first)

    def done(self) -> Graph:
        remove_dead_ops(self.graph)
        return self.graph

    @contextmanager
    def named_after(self, op: Op) -> Iterator[None]:
        """Messages and --keep-float know new operators by the user's node that they stand for."""
        outer, self.source = self.source, op.name
        yield
        self.source = outer

    def write(self, result: Tensor, tensor: Tensor) -> None:
        """Let a tensor of the original be this result, which nothing may have read yet."""
        if result.shape != tensor.shape or self.graph.ops[-1].outputs != [result]:
            result = self.op("RESHAPE", [result, self.ints(tensor.shape)])
        self.graph.ops[-1].outputs = [tensor]
        if isinstance(self.pins.get(result), Range):
            self.pins[tensor] = self.pins[result]

    def reshape(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        if x.is_constant and x.is_float:
            return self.floats(x.value.reshape(shape))
        return super().reshape(x, shape)

    def like(self, op: Op, inputs: Sequence[Tensor]) -> Tensor:
        """The same operator on other inputs."""
        return self.op(op.kind, inputs, **op.options)

    def floats(self, value: Array | float) -> Tensor:
        return self.constant(np.array(value, np.float32, order="C"))

    def dense(self, x: Tensor, weights: Array, bias: Array, activation: str = "NONE") -> Tensor:
        if x.shape[-1] != weights.shape[1] or x.rank < 2:
            x = self.reshape(x, (x.size // weights.shape[1], weights.shape[1]))
        return self.op(
            "FULLY_CONNECTED",
            [x, self.floats(weights), self.floats(bias)],
            keep_num_dims=x.rank != 2,
            fused_activation_function=activation,
        )

    def apply(self, kind: str, x: Tensor, *others: Tensor | Array | float) -> Tensor:
        """An elementwise operator."""
        return self.op(kind, [x, *(t if isinstance(t, Tensor) else self.floats(t) for t in others)])

    def reduce(self, kind: str, x: Tensor) -> Tensor:
        """Along the last axis, which stays."""
        return self.op(kind, [x, self.ints([x.rank - 1])], keep_dims=True)

    def total(self, parts: Sequence[Tensor]) -> Tensor:
        result = parts[0]
        for part in parts[1:]:
            result = self.apply("ADD", result, part)
        return result

    def pinned(self, tensor: Tensor, pin: Pin) -> Tensor:
        self.pins[tensor] = pin
        return tensor

    def unclipped(self, tensor: Tensor, headroom: float = 1.0) -> Tensor:
        """Give a tensor the extremes that calibration sees, however rare, and some room beyond."""
        return self.pinned(tensor, lambda seen: scaled(seen[tensor], headroom))


def scaled(span: Range, factor: float) -> Range:
    return Range(min(span.low, 0.0) * factor, max(span.high, 0.0) * factor)


def resolve(pin: Pin, seen: Mapping[Tensor, Range]) -> Range:
    return pin if isinstance(pin, Range) else pin(seen)
