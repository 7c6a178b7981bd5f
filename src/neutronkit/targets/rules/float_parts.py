"""The fix for float operators in a model that is otherwise quantized.

A quantizer leaves them in float because INT8 would ruin them, so "quantize it" is the wrong advice.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from neutronkit.graph import Graph, Op, Tensor
from neutronkit.targets.rules.rule import Reason

FLOAT_RULE = "tensors must be quantized, not float"
BOUNDARY_RULE = "the NPU must read and write integers"
_TAIL = (
    "Leave it in float: a float tail is usually one that INT8 would ruin. To take it out of the "
    "model, use `neutronkit build --task detect` for a detector, or else cut before it with "
    "`onnx2tflite MODEL --outputs`."
)
_INNER = (
    "It was left in float, usually because INT8 would lose too much here. If you quantize it, "
    "check the result with `neutronkit evaluate`."
)
_BOUNDARY = "Nothing: it serves the float operators next to it, and goes if they do."


def with_fixes_for_float_parts(
    graph: Graph, refused: Mapping[Op, Sequence[Reason]]
) -> dict[Op, list[Reason]]:
    """`refused` with fixes that do no harm. A model that is all float keeps its own."""
    floats = [op for op, reasons in refused.items() if any(r.rule == FLOAT_RULE for r in reasons)]
    fixes: dict[tuple[Op, str], str] = {}
    if floats and graph.computes_quantized():
        inner = _before_quantized(graph)
        fixes = {(op, FLOAT_RULE): _INNER if op in inner else _TAIL for op in floats}
        touched = {t for op in floats for t in (*op.inputs, *op.outputs) if t.is_float}
        beside = (op for op in refused if not touched.isdisjoint((*op.inputs, *op.outputs)))
        fixes |= {(op, BOUNDARY_RULE): _BOUNDARY for op in beside}
    return {
        op: [replace(reason, fix=fixes.get((op, reason.rule), reason.fix)) for reason in reasons]
        for op, reasons in refused.items()
    }


def _before_quantized(graph: Graph) -> set[Op]:
    """The operators whose results reach a quantized tensor."""
    found: set[Op] = set()
    needed: set[Tensor] = set()
    for op in reversed(graph.ops):
        if any(tensor.is_quantized or tensor in needed for tensor in op.outputs):
            found.add(op)
            needed.update(op.inputs)
    return found
