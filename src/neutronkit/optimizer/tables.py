"""A function of one int8 value is a table of 256 results."""

from collections.abc import Sequence

import numpy as np

from neutronkit.graph import Array, Builder, Graph, Op, Tensor
from neutronkit.tflite import InterpreterError, Session, write_model

CODES = np.arange(-128, 128, dtype=np.int8)


def table_of(ops: Sequence[Op], x: Tensor, y: Tensor, lowest: int = -128) -> Array | None:
    """What elementwise operators make of each code of `x`. Codes below `lowest` count as it."""
    if x.dtype != np.int8 or not all(t.quant and not t.quant.per_channel for t in (x, y)):
        return None
    small = Graph([x], [y], list(ops)).copy()
    for tensor in small.tensors():
        scalar = None if tensor.data is None else tensor.data.reshape(())
        tensor.shape, tensor.data = (CODES.shape, None) if scalar is None else ((), scalar)
        tensor.open_axes = ()
    try:
        session = Session(write_model(small))
        return session.run([np.maximum(CODES, np.int8(lowest))])[0]
    except InterpreterError:
        return None


def look_up(builder: Builder, x: Tensor, table: Array, like: Tensor) -> Tensor:
    """The table as operators that every TFLite has, on the CPU."""
    index = builder.op("ADD", [builder.op("CAST", [x], dtype=np.int32), builder.ints(128)])
    return builder.op("GATHER", [builder.constant(table, quant=like.quant), index])
