"""Appending operators to a graph, with their output shapes worked out."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from neutronkit.graph import kinds
from neutronkit.graph.ir import Graph, Op, Quant, Shape, Tensor
from neutronkit.graph.ops import definition
from neutronkit.graph.shapes import ShapeError, output_shapes


class Builder:
    """Builds a graph in execution order.

    An output takes the type and quantization of its operator's data input unless told otherwise.
    """

    def __init__(self, graph: Graph | None = None) -> None:
        self.graph = graph or Graph()
        self.source = ""
        """The user's node that is being built. It names new operators and tensors."""
        self._taken = dict.fromkeys((tensor.name for tensor in self.graph.tensors()), 0)

    def unique_name(self, wanted: str) -> str:
        name = wanted
        while name in self._taken:
            self._taken[wanted] += 1
            name = f"{wanted}_{self._taken[wanted]}"
        self._taken[name] = 0
        return name

    def input(
        self,
        name: str,
        shape: Sequence[int],
        dtype: DTypeLike = np.float32,
        quant: Quant | None = None,
    ) -> Tensor:
        tensor = Tensor(self.unique_name(name), tuple(map(int, shape)), np.dtype(dtype), quant)
        self.graph.inputs.append(tensor)
        return tensor

    def constant(
        self,
        value: ArrayLike,
        dtype: DTypeLike | None = None,
        quant: Quant | None = None,
        name: str = "",
    ) -> Tensor:
        """Without a dtype, Python floats become float32 and Python integers int32."""
        data = np.asarray(value, dtype)
        if dtype is None and not isinstance(value, np.ndarray | np.generic):
            data = data.astype({"f": np.float32, "i": np.int32}.get(data.dtype.kind, data.dtype))
        name = self.unique_name(name or f"{self.source}/const".lstrip("/"))
        return Tensor(name, data.shape, data.dtype, quant, data)

    def ints(self, values: ArrayLike) -> Tensor:
        """An int32 constant, for axes, shapes and the like."""
        return self.constant(values, np.int32)

    def op(
        self,
        kind: str,
        inputs: Sequence[Tensor],
        *,
        shape: Sequence[int] | None = None,
        dtype: DTypeLike | None = None,
        quant: Quant | None = None,
        name: str = "",
        **options: Any,
    ) -> Tensor:
        """Append an operator with one output. `shape` is for kinds that have no shape rule."""
        shapes = None if shape is None else [tuple(map(int, shape))]
        (output,) = self.multi_op(
            kind, inputs, shapes=shapes, dtype=dtype, quant=quant, name=name, **options
        )
        return output

    def multi_op(
        self,
        kind: str,
        inputs: Sequence[Tensor],
        *,
        shapes: Sequence[Shape] | None = None,
        dtype: DTypeLike | None = None,
        quant: Quant | None = None,
        name: str = "",
        **options: Any,
    ) -> list[Tensor]:
        """Append an operator with any number of outputs."""
        operator = definition(kind)
        op = Op(kind, list(inputs), [], {**operator.options, **options}, self.source)
        shapes = output_shapes(op) if shapes is None else shapes
        if shapes is None:
            raise ShapeError(f"the output shape of {kind} is not known before it runs")
        like = inputs[operator.data_position]
        output_type = _output_type(op, like) if dtype is None else np.dtype(dtype)
        if quant is None and output_type == like.dtype:
            quant = like.quant
        stem = name or f"{self.source}/{kind.lower()}".lstrip("/")
        op.outputs = [Tensor(self.unique_name(stem), s, output_type, quant) for s in shapes]
        if kind == "TOPK_V2":
            op.outputs[1].dtype, op.outputs[1].quant = np.dtype(np.int32), None
        self.append(op)
        return op.outputs

    def append(self, op: Op) -> None:
        """Add an operator that was made by hand."""
        self.graph.ops.append(op)

    def reshape(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        """`x` itself if it has that shape already."""
        return x if tuple(shape) == x.shape else self.op("RESHAPE", [x, self.ints(shape)])

    def transpose(self, x: Tensor, order: Sequence[int]) -> Tensor:
        """A RESHAPE if only axes of size 1 move, or `x` itself if nothing changes."""
        moving = [axis for axis in order if x.shape[axis] != 1]
        if moving == sorted(moving):
            return self.reshape(x, [x.shape[axis] for axis in order])
        return self.op("TRANSPOSE", [x, self.ints(order)])

    def slice(self, x: Tensor, axis: int, start: int, stop: int) -> Tensor:
        """`x[start:stop]` along one axis, or `x` itself if that is all of it."""
        begin, size = [0] * x.rank, list(x.shape)
        begin[axis], size[axis] = start, stop - start
        if tuple(size) == x.shape:
            return x
        return self.op("SLICE", [x, self.ints(begin), self.ints(size)])

    def concatenation(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        if len(parts) == 1:
            return parts[0]
        return self.op("CONCATENATION", parts, axis=axis % parts[0].rank)

    def finish(self, *outputs: Tensor) -> Graph:
        self.graph.outputs = list(outputs)
        return self.graph


def _output_type(op: Op, like: Tensor) -> np.dtype[Any]:
    if op.kind in kinds.COMPARISONS:
        return np.dtype(bool)
    if op.kind == "DEQUANTIZE":
        return np.dtype(np.float32)
    if named := op.options.get("output_type") or op.options.get("out_type"):
        return np.dtype(str(named).lower())
    return like.dtype
