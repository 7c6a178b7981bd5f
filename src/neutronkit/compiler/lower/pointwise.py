"""Tensors whose every element depends only on the same element of one 8- or 16-bit tensor.

However many operators compute such a tensor, float ones included, it is one table lookup. The
table comes from running LiteRT's reference kernels on every possible value, so it is exact.
"""

from dataclasses import replace

import numpy as np

from neutronkit.compiler.lower import board
from neutronkit.compiler.lower.context import Context
from neutronkit.graph import Array, Graph, Op, Tensor, kinds
from neutronkit.tflite import InterpreterError, Session, write_model

_CONVERSIONS = frozenset({"CAST", "DEQUANTIZE", "QUANTIZE"})
_KINDS = kinds.UNARY | kinds.BINARY | _CONVERSIONS | {"SELECT", "SELECT_V2"}


def is_narrow(tensor: Tensor) -> bool:
    """Whether its type has at most 16 bits, so that a table can be indexed by it and store it."""
    return tensor.dtype in (np.int8, np.uint8, np.int16, np.bool_)


class Pointwise:
    """The pointwise tensors of a graph."""

    def __init__(self, graph: Graph) -> None:
        self.source: dict[Tensor, Tensor] = {}
        """The tensor that each is a function of."""
        self._values: dict[Tensor, Array] = {}
        for op in graph.ops:
            if source := self._only_source(op):
                self.source[op.output] = source

    def __contains__(self, op: Op) -> bool:
        return bool(op.outputs) and op.output in self.source

    def evaluate(self, c: Context) -> None:
        """Work out a pointwise operator's table. Those that it depends on must come first."""
        op = c.op
        arrays = _within_domain(op, [self.table(tensor) for tensor in op.inputs])
        differs = (
            c.for_board and op.kind in board.KINDS and op.output.quant and is_narrow(op.output)
        )
        self._values[op.output] = board.evaluate(c, arrays) if differs else _run(c, arrays)

    def table(self, tensor: Tensor) -> Array:
        """The tensor's element for each value of its source, from the lowest to the highest."""
        if tensor.is_constant:
            return tensor.value.reshape(1)
        return self._values[tensor] if tensor in self.source else all_values(tensor)

    def _only_source(self, op: Op) -> Tensor | None:
        if op.kind not in _KINDS or len(op.outputs) != 1:
            return None
        if not (is_narrow(op.output) or op.output.is_float):
            return None
        sources = {self.source.get(t, t) for t in op.inputs if not (t.is_constant and t.size == 1)}
        if len(sources) != 1:
            return None
        (source,) = sources
        return source if is_narrow(source) and not source.is_constant else None


def all_values(tensor: Tensor) -> Array:
    if tensor.dtype == np.bool_:
        return np.arange(256).astype(bool)
    bounds = np.iinfo(tensor.dtype)
    return np.arange(bounds.min, bounds.max + 1).astype(tensor.dtype)


def _within_domain(op: Op, arrays: list[Array]) -> list[Array]:
    """Replace the values on which an integer kernel fails. No valid input holds them."""
    last = op.inputs[-1]
    zero = last.quant.zero_point if last.quant else 0
    if last.is_float:
        return arrays
    if op.kind in ("RSQRT", "SQRT"):
        return [np.maximum(arrays[0], zero)]
    if op.kind in ("DIV", "FLOOR_DIV", "FLOOR_MOD"):
        nearest = zero + 1 if zero < np.iinfo(last.dtype).max else zero - 1
        return [arrays[0], np.where(arrays[1] == zero, nearest, arrays[1]).astype(last.dtype)]
    return arrays


def _run(c: Context, arrays: list[Array]) -> Array:
    op = c.op
    arrays = [np.ascontiguousarray(array) for array in np.broadcast_arrays(*arrays)]
    *inputs, output = (
        Tensor(str(index), arrays[0].shape, tensor.dtype, tensor.quant)
        for index, tensor in enumerate([*op.inputs, op.output])
    )
    alone = Graph(inputs, [output], [replace(op, inputs=inputs, outputs=[output])])
    try:
        return Session(write_model(alone), kernels="reference").run(arrays)[0]
    except InterpreterError as error:
        rule = "LiteRT's reference kernel must be able to fill its table"
        fix = "Check that the model runs in LiteRT."
        raise c.refusal(rule, f"this error: {error}", fix) from error
