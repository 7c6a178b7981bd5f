"""The one intermediate representation. Its operators are TFLite's."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]


@dataclass(frozen=True)
class Quant:
    """real = scale * (stored - zero_point), with one pair in all or one per index of `axis`."""

    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int = 0

    @staticmethod
    def of(scale: ArrayLike, zero_point: ArrayLike = 0, axis: int = 0) -> Quant:
        """Scales are rounded to float32, as a file stores them, so that equal means equal."""
        if isinstance(scale, float) and isinstance(zero_point, int):  # most, in every trial
            return Quant((float(np.float32(scale)),), (int(zero_point),))
        scales = np.asarray(scale, np.float32).reshape(-1)
        zero_points = np.broadcast_to(np.asarray(zero_point, np.int64).reshape(-1), scales.shape)
        return Quant(tuple(scales.tolist()), tuple(zero_points.tolist()), axis * (scales.size > 1))

    @property
    def per_channel(self) -> bool:
        return len(self.scales) > 1

    @property
    def scale(self) -> float:
        (scale,) = self.scales
        return scale

    @property
    def zero_point(self) -> int:
        (zero_point,) = self.zero_points
        return zero_point

    def quantize(self, real: Array, dtype: np.dtype[Any]) -> Array:
        """Round half away from zero and saturate, as TFLite's reference QUANTIZE does."""
        scale, zero_point = self._along_axis(real.ndim)
        bounds = np.iinfo(dtype)
        with np.errstate(over="ignore"):  # a mask's lowest float saturates like any other value
            steps = np.asarray(real / scale)
        if bounds.bits > 16:  # float32 holds only the shorter integers exactly
            steps = steps.astype(np.float64)
        # Just under a half, or the sum itself would round the largest fraction below it up.
        steps += np.copysign(np.nextafter(steps.dtype.type(0.5), 0, dtype=steps.dtype), steps)
        np.trunc(steps, out=steps)
        steps += zero_point.astype(steps.dtype)
        # The largest int64 is no float64, and would round up past the range.
        highest = min(bounds.max, 2**63 - 1024)
        return np.asarray(np.clip(steps, bounds.min, highest, out=steps).astype(dtype))

    def dequantize(self, stored: Array) -> NDArray[np.float32]:
        scale, zero_point = self._along_axis(stored.ndim)
        return np.asarray((stored.astype(np.float32) - zero_point.astype(np.float32)) * scale)

    def span(self, dtype: np.dtype[Any]) -> tuple[float, float]:
        """The lowest and the highest real value that this type can store."""
        bounds = np.iinfo(dtype)
        low, high = self.dequantize(np.array([bounds.min, bounds.max]))
        return float(low), float(high)

    def _along_axis(self, rank: int) -> tuple[Array, Array]:
        shape = [-1 if axis == self.axis else 1 for axis in range(rank)] if self.per_channel else []
        return (
            np.array(self.scales, np.float32).reshape(shape),
            np.array(self.zero_points, np.int64).reshape(shape),
        )


@dataclass(eq=False, repr=False)
class Tensor:
    """A value. Two tensors are the same only if they are one object; names may repeat."""

    name: str
    shape: Shape
    dtype: np.dtype[Any]
    quant: Quant | None = None
    data: Array | None = None
    """A constant's value. It may be shared or read-only: never change it in place."""
    is_variable: bool = False
    """State that operators update in place, and that lasts between invocations."""
    open_axes: tuple[int, ...] = ()
    """Axes that the file lets a user resize. `shape` holds their default size."""
    opaque: object = None
    """What the file holds beyond these fields, for the writer alone."""
    grid: Quant | None = None
    """For float weights that were stored as INT8, their parameters then. Files do not keep it."""

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def is_constant(self) -> bool:
        return self.data is not None

    @property
    def is_float(self) -> bool:
        return self.dtype.kind == "f"

    @property
    def is_quantized(self) -> bool:
        """Some exporters leave a scale on float tensors, where it means nothing."""
        return self.quant is not None and not self.is_float

    @property
    def value(self) -> Array:
        """`data`, for a tensor that is known to be constant."""
        if self.data is None:
            raise ValueError(f"tensor {self.name!r} is not constant")
        return self.data

    def ints(self) -> list[int]:
        """A constant's elements as Python integers, for axes, shapes and the like."""
        return [int(element) for element in self.value.reshape(-1)]

    def __repr__(self) -> str:
        return f"{self.name}: {self.dtype}{list(self.shape)}"


ABSENT = Tensor("<absent>", (0,), np.dtype(np.int8), data=np.zeros(0, np.int8))
"""Stands for an optional input that is left out. Test for it with `is`.

It is an empty constant, so code that only walks the graph needs no special case.
"""

OTHER = np.dtype(object)
"""The dtype of what NumPy cannot hold: strings, resources, 4-bit and sparse tensors.

Such tensors pass through untouched. If one is constant, its `data` is the file's raw bytes.
"""


@dataclass(eq=False, repr=False)
class Op:
    """An operator. `kind` is TFLite's builtin name, such as "CONV_2D", or "CUSTOM"."""

    kind: str
    inputs: list[Tensor]
    outputs: list[Tensor]
    options: dict[str, Any] = field(default_factory=dict)
    """The schema's fields by their snake_case names, with enumerations as strings."""
    source: str = ""
    """The node of the user's model that this came from."""
    custom_code: str = ""
    custom_options: bytes = b""
    intermediates: list[Tensor] = field(default_factory=list)
    """Tensors that only carry quantization, as in a fused LSTM."""
    opaque: object = None
    """What the file holds beyond these fields, for the writer alone."""
    unrolled: Sequence[Op] = ()
    """For a loop that we rolled, the operators of all its steps, for estimates. Files lack it."""

    @property
    def output(self) -> Tensor:
        return self.outputs[0]

    @property
    def name(self) -> str:
        """What messages call this operator."""
        return self.source or (self.outputs and self.output.name) or self.type_name

    @property
    def type_name(self) -> str:
        return self.custom_code or self.kind

    @property
    def activation(self) -> str:
        return str(self.options.get("fused_activation_function", "NONE"))

    def input(self, index: int) -> Tensor:
        """An input that may be optional: ABSENT if the list ends before it."""
        return self.inputs[index] if index < len(self.inputs) else ABSENT

    def __repr__(self) -> str:
        return f"{self.outputs} = {self.type_name}({', '.join(t.name for t in self.inputs)})"


@dataclass(eq=False)
class Graph:
    """Operators in an order in which they can run."""

    inputs: list[Tensor] = field(default_factory=list)
    outputs: list[Tensor] = field(default_factory=list)
    ops: list[Op] = field(default_factory=list)
    name: str = "main"

    def tensors(self) -> list[Tensor]:
        """Every tensor once, in order of first use."""
        return [tensor for tensor in dict.fromkeys(self._mentions()) if tensor is not ABSENT]

    def type_counts(self) -> dict[str, int]:
        """How many operators of each type it has, commonest first."""
        return dict(Counter(op.type_name for op in self.ops).most_common())

    def computes_quantized(self) -> bool:
        """Whether any operator writes a quantized tensor. Quantized weights alone do not count."""
        return any(tensor.is_quantized for op in self.ops for tensor in op.outputs)

    def _mentions(self) -> Iterator[Tensor]:
        yield from self.inputs
        for op in self.ops:
            yield from (*op.inputs, *op.intermediates, *op.outputs)
        yield from self.outputs

    def copy(self) -> Graph:
        """New ops and tensors, in the same order, that share the constants' arrays."""
        copy_of = {tensor: Tensor(**vars(tensor)) for tensor in self.tensors()} | {ABSENT: ABSENT}

        def copies(tensors: list[Tensor]) -> list[Tensor]:
            return [copy_of[tensor] for tensor in tensors]

        ops = [Op(**vars(op)) for op in self.ops]
        for op in ops:
            op.inputs, op.outputs = copies(op.inputs), copies(op.outputs)
            op.intermediates, op.options = copies(op.intermediates), dict(op.options)
        return Graph(copies(self.inputs), copies(self.outputs), ops, self.name)


@dataclass(frozen=True)
class Signature:
    """A named entry point. It maps its own names to positions in a graph's inputs and outputs."""

    key: str
    graph: int
    inputs: dict[str, int]
    outputs: dict[str, int]

    @staticmethod
    def default(main: Graph) -> Signature:
        """The usual entry point, in which inputs and outputs go by their tensors' names."""
        inputs, outputs = (
            {tensor.name: at for at, tensor in enumerate(ports)}
            for ports in (main.inputs, main.outputs)
        )
        return Signature("serving_default", 0, inputs, outputs)


@dataclass(eq=False)
class Model:
    """A whole file. Control flow refers to further graphs by their position."""

    graphs: list[Graph]
    description: str = ""
    metadata: dict[str, bytes] = field(default_factory=dict)
    signatures: list[Signature] = field(default_factory=list)
    attachment: bytes = b""
    """A ZIP archive after the flatbuffer, in which TFLite's metadata tools keep label files."""

    @property
    def main(self) -> Graph:
        return self.graphs[0]

    def with_main(self, graph: Graph) -> Model:
        """This model with another first graph, whose inputs and outputs keep their positions."""
        return Model(
            [graph, *self.graphs[1:]],
            self.description,
            dict(self.metadata),
            list(self.signatures),
            self.attachment,
        )

    def copy(self) -> Model:
        model = self.with_main(self.main)
        model.graphs = [graph.copy() for graph in self.graphs]
        return model
