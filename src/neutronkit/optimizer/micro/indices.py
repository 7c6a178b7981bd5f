"""TFLite Micro computes on int32 indices, where ONNX has int64."""

import numpy as np

from neutronkit.graph import Graph, Tensor
from neutronkit.targets.micro import lacks

_INT32 = np.iinfo(np.int32)


def narrow_indices(graph: Graph) -> list[Tensor]:
    """If any int64 is in the way, make them all int32, inputs and outputs too. Returns those."""
    wide = [t for t in graph.tensors() if t.dtype == np.int64 and t.quant is None]
    in_the_way = (t for lack in lacks(graph) for t in (*lack.op.inputs, *lack.op.outputs))
    constants = (t.value for t in wide if t.is_constant and t.size)
    if set(wide).isdisjoint(in_the_way) or any(
        value.min() < _INT32.min or value.max() > _INT32.max for value in constants
    ):
        return []
    for tensor in wide:
        tensor.dtype = np.dtype(np.int32)
        tensor.data = None if tensor.data is None else tensor.data.astype(np.int32)
    for op in graph.ops:
        types = ("output_type", "out_type", "in_data_type", "out_data_type")
        op.options = op.options | {
            name: "INT32" for name in types if op.options.get(name) == "INT64"
        }
    return wide
