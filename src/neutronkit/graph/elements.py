"""Running the operators that only move elements, in NumPy.

Exporters spell one rearrangement with any mix of reshapes, transposes and slices. Sending each
element's index through those operators shows what they do, whatever the spelling.
"""

from collections.abc import Sequence

import numpy as np

from neutronkit.graph.ir import Array, Op
from neutronkit.graph.kinds import RESHAPES
from neutronkit.graph.ops.shape_rules import strided_slices


def moved(op: Op, arrays: Sequence[Array]) -> list[Array]:
    """The operator's outputs for one array for each input. Empty if it does more than move.

    Shapes, axes and indices are read from the operator's constants, never from `arrays`.
    """
    x, axis = arrays[0], op.options.get("axis", 0)
    match op.kind:
        case "CONCATENATION":
            parts = [np.concatenate(arrays, axis)]
        case "PACK":
            parts = [np.stack(arrays, axis)]
        case "UNPACK":
            parts = list(np.moveaxis(x, axis, 0))
        case _ if op.kind in (*RESHAPES, "CAST"):
            parts = [x]
        case "SPLIT" if op.inputs[0].is_constant:
            parts = np.split(arrays[1], len(op.outputs), op.inputs[0].ints()[0])
        case _ if not all(tensor.is_constant for tensor in op.inputs[1:]):
            return []
        case "TRANSPOSE":
            parts = [x.transpose(op.inputs[1].ints())]
        case "SLICE":
            spans = zip(op.inputs[1].ints(), op.output.shape, strict=True)
            parts = [x[tuple(slice(begin, begin + size) for begin, size in spans)]]
        case "STRIDED_SLICE":
            parts = [x[np.ix_(*strided_slices(op))]]
        case "SPLIT_V":
            (axis,) = op.inputs[2].ints()
            parts = np.split(x, np.cumsum([t.shape[axis] for t in op.outputs[:-1]]), axis)
        case "GATHER" if not op.options.get("batch_dims"):
            parts = [x.take(op.inputs[1].value, axis)]
        case "TILE":
            parts = [np.tile(x, op.inputs[1].ints())]
        case "BROADCAST_TO":
            parts = [np.broadcast_to(x, op.inputs[1].ints())]
        case _:
            return []
    pairs = list(zip(parts, op.outputs, strict=True))
    if any(part.size != tensor.size for part, tensor in pairs):
        return []  # its shape is only known at run time
    return [part.reshape(tensor.shape) for part, tensor in pairs]


def without_repeats(value: Array) -> Array:
    """The smallest array that broadcasts to this one."""
    for axis in range(value.ndim):
        first = value.take([0], axis)
        value = first if (value == first).all() else value
    return value
