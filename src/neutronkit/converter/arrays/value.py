"""An ONNX value during conversion: a lazy array whose arithmetic emits TFLite operators."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from neutronkit.converter.arrays import elementwise
from neutronkit.converter.arrays.emitter import Emitter, convert_array, read_through
from neutronkit.converter.arrays.integer_ranges import magnitude
from neutronkit.converter.arrays.layout import Layout, Order
from neutronkit.converter.node import Unsupported, require
from neutronkit.graph import Array, Quant, Shape, Tensor, inverse


@dataclass(frozen=True, eq=False)
class Value:
    """Shapes and axes are always ONNX's. `layout` says where they lie in `tensor`.

    Transposing and reshaping only change the layout. Data moves when `stored` asks for it.
    A constant whose tensor has quantization parameters stands for its dequantized numbers.
    """

    b: Emitter
    tensor: Tensor
    layout: Layout

    @staticmethod
    def of(b: Emitter, tensor: Tensor, order: Sequence[int] | None = None) -> Value:
        """The value that `tensor` holds, whose axis i is ONNX axis order[i]."""
        layout = Layout.dense(tensor.shape)
        return Value(b, tensor, layout if order is None else layout.transpose(inverse(order)))

    @staticmethod
    def constant(b: Emitter, data: ArrayLike, name: str = "", quant: Quant | None = None) -> Value:
        array = np.asarray(data)
        return Value.of(b, Tensor(name, array.shape, array.dtype, quant, array))

    def like(self, data: Value | ArrayLike, dtype: DTypeLike | None = None) -> Value:
        """A constant of this value's type. A Value passes through."""
        if isinstance(data, Value):
            return data
        array = convert_array(np.asarray(data), np.dtype(dtype or self.dtype))
        return Value.constant(self.b, array)

    @property
    def shape(self) -> Shape:
        return self.layout.shape

    @property
    def rank(self) -> int:
        return len(self.layout.axes)

    @property
    def size(self) -> int:
        return self.tensor.size

    @property
    def order(self) -> Order:
        """The ONNX axes in their present storage order."""
        return self.layout.order

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type at run time."""
        return self.b.runtime_type(self.exact_dtype)

    @property
    def exact_dtype(self) -> np.dtype[Any]:
        """A constant keeps its own type, such as float64, until it is stored."""
        return np.dtype(np.float32) if self.is_constant and self.tensor.quant else self.tensor.dtype

    @property
    def is_float(self) -> bool:
        return self.dtype.kind == "f"

    @property
    def is_constant(self) -> bool:
        return self.tensor.is_constant

    @property
    def data(self) -> Array:
        tensor = self.tensor
        buffer = tensor.quant.dequantize(tensor.value) if tensor.quant else tensor.value
        return read_through(buffer, self.layout)

    def known(self, role: str) -> Array:
        """`data`, for an input that must be constant. `role` names it in the refusal."""
        if not self.is_constant:
            raise Unsupported(
                f"its {role} is computed at run time, but must be constant",
                f"Export the model with a fixed {role}.",
                self.tensor,
            )
        return self.data

    def ints(self, role: str) -> list[int]:
        return [int(element) for element in self.known(role).reshape(-1)]

    def transpose(self, order: Sequence[int]) -> Value:
        require(sorted(order) == list(range(self.rank)), f"{list(order)} does not order its axes")
        return Value(self.b, self.tensor, self.layout.transpose(order))

    def move_axis(self, source: int, destination: int) -> Value:
        order = list(range(self.rank))
        order.insert(destination % self.rank, order.pop(source))
        return self.transpose(order)

    def reshape(self, shape: Sequence[int]) -> Value:
        """One size may be -1."""
        rest = math.prod(size for size in shape if size != -1)
        sizes = tuple(self.size // max(rest, 1) if size == -1 else size for size in shape)
        fits = math.prod(sizes) == self.size and min(sizes, default=0) >= 0
        require(fits, f"shape {list(self.shape)} cannot become {list(shape)}")
        if sizes == self.shape:
            return self
        if self.size == 0:
            return self.like(np.zeros(sizes))
        if layout := self.layout.reshape(sizes):
            return Value(self.b, self.tensor, layout)
        if self.is_constant:
            return Value.constant(self.b, self.data.reshape(sizes), self.tensor.name)
        return Value.of(self.b, self.stored(shape=sizes))

    def with_rank(self, rank: int) -> Value:
        """With leading axes of size 1, as broadcasting adds them."""
        return self.reshape((1,) * (rank - self.rank) + self.shape)

    def unsqueeze(self, axis: int) -> Value:
        axis %= self.rank + 1
        return self.reshape((*self.shape[:axis], 1, *self.shape[axis:]))

    def squeeze(self, *axes: int) -> Value:
        gone = {axis % self.rank for axis in axes}
        return self.reshape([size for axis, size in enumerate(self.shape) if axis not in gone])

    def stored(
        self, order: Sequence[int] | None = None, shape: Sequence[int] | None = None
    ) -> Tensor:
        """A tensor with the axes in `order` (default: ONNX's), then reshaped to `shape`."""
        layout = self.layout if order is None else self.layout.transpose(order)
        return self.b.arrange(self.tensor, layout, layout.shape if shape is None else tuple(shape))

    def must_move(self, order: Sequence[int]) -> bool:
        return self.b.must_move(self.tensor, self.layout.transpose(order))

    def settled(self, order: Sequence[int] | None = None) -> Value:
        """The same value, in a tensor that has one dimension for each axis."""
        order = self.order if order is None else order
        return Value.of(self.b, self.stored(order), order)

    def held_in(self, tensor: Tensor) -> Value:
        """The result of an operator that left every element in its place."""
        return Value(self.b, tensor, self.layout)

    def astype(self, dtype: DTypeLike) -> Value:
        wanted = self.b.runtime_type(np.dtype(dtype))
        if wanted == self.dtype:
            return self
        if self.is_constant:
            return self.like(self.data, wanted)
        return self.held_in(self.b.cast(self.tensor, wanted))

    @property
    def largest(self) -> int:
        """The greatest magnitude that these integers can have."""
        return magnitude(self.b.ranges.of(self.tensor))

    def widened(self) -> Value:
        """As int32 or int64, unless it is a float. Few kernels take other plain types."""
        return self if self.is_float else self.astype(np.promote_types(self.dtype, np.int32))

    def apply(self, kind: str, *others: Operand, **options: Any) -> Value:
        """An element-wise TFLite operator on this value and others, which broadcast."""
        return elementwise.apply(kind, [self, *map(self.like, others)], **options)

    def where(self, if_true: Operand, if_false: Operand) -> Value:
        """Select by this condition. Plain numbers take the other choice's type, or float32."""
        choices = (if_true, if_false)
        dtype = next((c.dtype for c in choices if isinstance(c, Value)), np.dtype(np.float32))
        return self.apply("SELECT_V2", *(self.like(choice, dtype) for choice in choices))

    def clip(self, low: Operand, high: Operand) -> Value:
        return self.apply("MAXIMUM", low).apply("MINIMUM", high)

    def __add__(self, other: Operand) -> Value:
        return self.apply("ADD", other)

    def __sub__(self, other: Operand) -> Value:
        return self.apply("SUB", other)

    def __rsub__(self, other: float) -> Value:
        return self.like(other) - self

    def __mul__(self, other: Operand) -> Value:
        return self.apply("MUL", other)

    def __truediv__(self, other: Operand) -> Value:
        return self.apply("DIV", other)

    def __rtruediv__(self, other: float) -> Value:
        return self.like(other) / self

    def __neg__(self) -> Value:
        return self * -1

    def __lt__(self, other: Value | float) -> Value:
        return self.apply("LESS", other)

    def __le__(self, other: Value | float) -> Value:
        return self.apply("LESS_EQUAL", other)

    def __gt__(self, other: Value | float) -> Value:
        return self.apply("GREATER", other)

    def __ge__(self, other: Value | float) -> Value:
        return self.apply("GREATER_EQUAL", other)

    def __and__(self, other: Operand) -> Value:
        return self.apply("LOGICAL_AND", other)

    def __or__(self, other: Operand) -> Value:
        return self.apply("LOGICAL_OR", other)

    def __invert__(self) -> Value:
        return self.apply("LOGICAL_NOT")


Operand = Value | float | Array
