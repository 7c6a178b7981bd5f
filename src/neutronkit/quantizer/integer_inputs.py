"""Models that take integers, such as a camera's bytes, and cast them to float."""

import numpy as np

from neutronkit.graph import Graph, Links, Op, Quant, Tensor, kinds

_NARROW = (np.int8, np.uint8, np.int16)
_MOVES = kinds.RESHAPES | {"REVERSE_V2", "SLICE", "SPLIT", "SPLIT_V", "STRIDED_SLICE", "TRANSPOSE"}


def dequantize_integer_inputs(graph: Graph) -> None:
    """A CAST to float is a DEQUANTIZE with a scale of 1, which needs no float on the NPU."""
    links = Links(graph)
    for port in graph.inputs:
        if port.quant is None and port.dtype in _NARROW:
            tensors, readers = _reach(port, links)
            is_cast = [op.kind == "CAST" and op.output.dtype == np.float32 for op in readers]
            if readers and all(is_cast) and not any(map(links.is_output, tensors)):
                for tensor in tensors:
                    tensor.quant = Quant.of(1.0)
                for op in readers:
                    op.kind, op.options = "DEQUANTIZE", {}


def _reach(port: Tensor, links: Links) -> tuple[list[Tensor], list[Op]]:
    """The port and what is only moved from it, and the other operators that read those."""
    tensors, readers = [port], []
    for tensor in tensors:  # grows as we go
        for op in links.users(tensor):
            picks = op.kind == "GATHER" and op.inputs[1].is_constant
            if picks or (
                op.kind in _MOVES and all(x.is_constant for x in op.inputs if x is not tensor)
            ):
                tensors += op.outputs
            else:
                readers.append(op)
    return tensors, readers
