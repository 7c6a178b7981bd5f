"""Which outputs are plain values, which are indices, and which are rows in no fixed order.

Decibels say nothing about the last two: index 7 is no nearer to 8 than to 70, and two boxes that
swap places in a list are still the same boxes.
"""

from dataclasses import dataclass
from typing import Literal

from neutronkit.graph import Graph, Op, Tensor

_LAYERS = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV")
_VARYING = ("NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5", "WHERE", "UNIQUE")
_LOOKUPS = ("GATHER", "GATHER_ND", "EMBEDDING_LOOKUP")


@dataclass(frozen=True)
class OutputGroup:
    """Outputs that are compared as one. Only a set has several, such as boxes and their scores."""

    kind: Literal["values", "indices", "set"]
    positions: tuple[int, ...]
    row_axes: tuple[int, ...] = ()
    """For each output of a set, the axis along which its rows lie."""


def output_groups(graph: Graph) -> list[OutputGroup]:
    selections, indices = _trace(graph)
    groups = []
    sets: dict[Op, dict[int, int]] = {}
    for at, output in enumerate(graph.outputs):
        selection = selections.get(output)
        if selection and (axis := _row_axis(output, selection)) is not None:
            sets.setdefault(selection, {})[at] = axis
        elif output in indices or not (output.is_float or output.is_quantized):
            groups.append(OutputGroup("indices", (at,)))
        else:
            groups.append(OutputGroup("values", (at,)))
    return groups + [OutputGroup("set", tuple(s), tuple(s.values())) for s in sets.values()]


def _trace(graph: Graph) -> tuple[dict[Tensor, Op], set[Tensor]]:
    """The operator that chose each tensor's rows, and the tensors that are made of indices."""
    selections: dict[Tensor, Op] = {}
    indices: set[Tensor] = set()
    for op in graph.ops:
        inherited = next((selections[t] for t in op.inputs if t in selections), None)
        if _selects_rows(op):
            selections |= dict.fromkeys(op.outputs, op)
        # The rows of a top-k stay a set through a decoder's layers, as in RT-DETR.
        elif inherited and (op.kind not in _LAYERS or inherited.kind == "TOPK_V2"):
            selections |= dict.fromkeys(op.outputs, inherited)
        if op.kind in ("ARG_MAX", "ARG_MIN", "TOPK_V2"):
            indices.add(op.outputs[-1])
        elif op.kind not in _LAYERS:
            data = op.inputs[:1] if op.kind in _LOOKUPS else op.inputs
            if not indices.isdisjoint(data):
                indices.update(op.outputs)
    return selections, indices


def _selects_rows(op: Op) -> bool:
    if op.kind == "TOPK_V2":
        return op.output.shape[-1:] != (1,)
    return op.kind in _VARYING or op.type_name == "TFLite_Detection_PostProcess"


def _row_axis(output: Tensor, selection: Op) -> int | None:
    """None if the selected rows do not reach this output as rows."""
    if selection.kind == "TOPK_V2":
        rows = selection.output.shape[-1:]
        axes = [axis for axis, size in enumerate(output.shape) if (size,) == rows]
        return axes[0] if axes else None
    if selection.kind == "CUSTOM":  # its fourth output is the number of boxes
        return None if output in selection.outputs[3:] else 1
    if output.rank == 0:
        return None
    return output.open_axes[-1] if output.open_axes else max(output.rank - 2, 0)
