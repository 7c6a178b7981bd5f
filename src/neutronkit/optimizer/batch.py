"""Making a model that was exported with a fixed batch take one sample.

Its reshapes and constants have the batch built in. We follow where the batch lies in each tensor,
and then run both models, as a first axis that mixes its rows is no batch.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from neutronkit.datasets import random_dataset
from neutronkit.graph import Builder, Graph, Model, Op, Shape, Tensor, kinds, output_shapes
from neutronkit.graph.ops import OPERATORS, Role
from neutronkit.optimizer.check import agree
from neutronkit.optimizer.slices import select, selection
from neutronkit.tflite import InterpreterError, Session, write_model

_COMBINES = kinds.BINARY | {"BATCH_MATMUL", "CONCATENATION", "PACK", "SELECT", "SELECT_V2"}


class _Place(NamedTuple):
    """The axis that holds the batch, and how many indices in a row belong to one sample."""

    axis: int
    inner: int = 1


def with_batch_of_one(model: Model) -> tuple[Model, list[str]]:
    """The model and a note, or the model as it is if its first axis is not a batch."""
    graph = model.main
    sizes = {t.shape[0] if t.rank else 1 for t in (*graph.inputs, *graph.outputs)}
    batch = max(sizes, default=1)
    if len(sizes) > 1 or batch == 1 or all(tensor.rank == 1 for tensor in graph.inputs):
        return model, []
    try:
        single = model.with_main(_Shrinker(graph.copy(), batch).shrunk())
        if _gives_the_same(model, single, batch):
            return single, [f"the model was exported with a batch of {batch}, and is built for 1."]
    except (ValueError, InterpreterError):
        pass
    return model, []


class _Shrinker(Builder):
    """Raises ValueError at an operator that works across the batch."""

    def __init__(self, graph: Graph, batch: int) -> None:
        super().__init__(graph)
        self._batch = batch
        self._places = dict.fromkeys(graph.inputs, _Place(0))
        self._before = {tensor: tensor.shape for tensor in graph.tensors()}

    def shrunk(self) -> Graph:
        for tensor in self.graph.inputs:
            tensor.shape = (1, *tensor.shape[1:])
        ops, self.graph.ops = self.graph.ops, []
        for op in ops:
            self.source = op.name
            if x := next((tensor for tensor in op.inputs if tensor in self._places), None):
                is_slice = op.kind in ("SLICE", "STRIDED_SLICE")
                (self._shrink_slice if is_slice else self._shrink)(op, x)
            else:
                self.append(op)
        return self.graph

    def _shrink(self, op: Op, x: Tensor) -> None:
        place = self._places[x]
        if op.kind in kinds.RESHAPES or op.kind == "FULLY_CONNECTED":
            place = self._place_after_reshaping(x, op)
        if op.kind in kinds.RESHAPES:
            op.kind, op.options = "RESHAPE", {}
            op.inputs = [x, self.ints(self._divided(op.output.shape, place.axis))]
        elif op.kind in _COMBINES:
            op.inputs = [self._first_sample(other, x) for other in op.inputs]
        elif (
            op.kind in OPERATORS
            and (at := OPERATORS[op.kind].position(Role.OUTPUT_SHAPE)) is not None
        ):
            axis = place.axis + op.output.rank - x.rank
            op.inputs[at] = self.ints(self._divided(op.output.shape, axis))
        for tensor, shape in zip(op.outputs, output_shapes(op) or (), strict=True):
            self._resize(tensor, shape, place.inner)
        self.append(op)

    def _resize(self, tensor: Tensor, shape: Shape, inner: int) -> None:
        (axis,) = (a for a, (n, m) in enumerate(zip(tensor.shape, shape, strict=True)) if n != m)
        tensor.shape, self._places[tensor] = shape, _Place(axis, inner)

    def _place_after_reshaping(self, x: Tensor, op: Op) -> _Place:
        """A reshape keeps the distance between two samples' elements."""
        (axis, inner), shape = self._places[x], op.output.shape
        stride = inner * math.prod(self._before[x][axis + 1 :])
        if op.kind == "FULLY_CONNECTED":
            shape = (*shape[:-1], op.inputs[1].shape[1])
        for axis in range(len(shape)):
            inner, rest = divmod(stride, math.prod(shape[axis + 1 :]))
            if not rest and shape[axis] % (inner * self._batch) == 0:
                return _Place(axis, inner)
        raise ValueError("the batch is split")

    def _shrink_slice(self, op: Op, x: Tensor) -> None:
        place, whole = self._places[x], replace(x, shape=self._before[x])
        picks = selection(replace(op, inputs=[whole, *op.inputs[1:]]))
        pick, block = picks[place.axis] if picks else range(1), self._batch * place.inner
        if picks is None or pick.step != 1 or pick.start % block or pick.stop % block:
            raise ValueError("the batch is cut")
        # The slice may drop or add axes of size 1, which is a reshape of its own.
        sliced = replace(op.output, shape=tuple(map(len, picks)))
        self._before[sliced], self._places[sliced] = sliced.shape, place
        after = self._place_after_reshaping(sliced, op)
        picks[place.axis] = range(pick.start // self._batch, pick.stop // self._batch)
        self._resize(op.output, self._divided(op.output.shape, after.axis), after.inner)
        inputs = [select(self, x, picks), self.ints(op.output.shape)]
        self.append(Op("RESHAPE", inputs, op.outputs, source=op.source))

    def _first_sample(self, other: Tensor, x: Tensor) -> Tensor:
        """An operand that the exporter repeated for the batch, such as anchors or a class token."""
        place = self._places[x]
        axis = place.axis + other.rank - x.rank
        if other in self._places or axis < 0 or other.shape[axis] != self._before[x][place.axis]:
            return other
        rows = np.arange(other.shape[axis]).reshape(-1, self._batch, place.inner)[:, 0].ravel()
        if other.is_constant:
            return self.constant(other.value.take(rows, axis), quant=other.quant, name=other.name)
        return self.op("GATHER", [other, self.ints(rows)], axis=axis)

    def _divided(self, shape: Shape, axis: int) -> Shape:
        return tuple(size // self._batch if at == axis else size for at, size in enumerate(shape))


def _gives_the_same(whole: Model, single: Model, batch: int) -> bool:
    exact = whole.main.computes_quantized()
    before, after = (
        Session(write_model(model), "reference" if exact else "builtin")
        for model in (whole, single)
    )
    sample = random_dataset(before.inputs, 1)[0].arrays
    expected = before.run(sample)
    return all(
        agree(actual, wanted[row : row + 1], exact)
        for row in (0, batch - 1)
        for actual, wanted in zip(
            after.run([array[row : row + 1] for array in sample]), expected, strict=True
        )
    )
