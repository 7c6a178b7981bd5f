"""Float operators that the Interpolator runs as a table."""

import numpy as np

from neutronkit.graph import Graph, Links, Op, Tensor
from neutronkit.graph.ops import Trait, kinds_with

TABLE_KINDS = kinds_with(Trait.TABLE)
_TABLE_TYPES = (np.int8, np.uint8, np.int16)


def table_islands(graph: Graph) -> list[list[Op]]:
    """Each DEQUANTIZE with the float operators after it, up to the QUANTIZEs that end them.

    Only where every float value is a function of one dequantized element, and nothing outside
    the island reads it.
    """
    starts = [op for op in graph.ops if op.kind == "DEQUANTIZE" and _can_index(op.inputs[0])]
    if not starts:
        return []
    links = Links(graph)
    position = {op: index for index, op in enumerate(graph.ops)}
    islands = (_island(start, links) for start in starts if not start.inputs[0].is_constant)
    return [sorted(island, key=position.__getitem__) for island in islands if island]


def _can_index(tensor: Tensor) -> bool:
    quant = tensor.quant
    if tensor.dtype not in _TABLE_TYPES or quant is None or quant.per_channel:
        return False
    return quant.scale > 0


def _island(start: Op, links: Links) -> set[Op]:
    ops, values, pending = {start}, {start.output}, [start.output]
    while pending:
        value = pending.pop()
        if not value.is_float or links.is_output(value) or not links.is_used(value):
            return set()
        for op in set(links.users(value)) - ops:
            ops.add(op)
            if op.kind in TABLE_KINDS and op.output.shape == value.shape:
                values.add(op.output)
                pending.append(op.output)
            elif op.kind != "QUANTIZE" or not _can_index(op.output):
                return set()
    others = (tensor for op in ops - {start} for tensor in op.inputs if tensor not in values)
    return ops if all(tensor.is_constant and tensor.size == 1 for tensor in others) else set()
