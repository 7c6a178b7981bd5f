"""Telling the user when keeping NCHW costs a transpose."""

from neutronkit.advice import has_flag
from neutronkit.converter.build import Built
from neutronkit.graph import Links, Op, Tensor, kinds

_KEEP_LAYOUT = {*kinds.UNARY, *kinds.BINARY, *kinds.RESHAPES, "CAST", "CONCATENATION", "SPLIT"}
_KEEP_LAYOUT |= {"DEQUANTIZE", "MIRROR_PAD", "PAD", "PADV2", "QUANTIZE", "SLICE", "STRIDED_SLICE"}


def layout_notes(built: Built) -> list[str]:
    graph, links = built.graph, Links(built.graph)
    sides = (("input", built.inputs, graph.inputs), ("output", built.outputs, graph.outputs))
    costly = [
        f"{side} {port.name!r} ({port.layout})"
        for side, ports, tensors in sides
        for port, tensor in zip(ports, tensors, strict=True)
        if port.layout.startswith("NC") and _meets_transpose(links, tensor, side == "input")
    ]
    if not (costly and has_flag("--no-keep-io-format")):
        return []
    named = " and ".join(costly) if len(costly) <= 3 else f"{costly[0]} and {len(costly) - 1} more"
    return [
        f"keeping the layout of {named} costs a transpose at every run. "
        "With --no-keep-io-format the channels come last, and it costs none."
    ]


def _meets_transpose(links: Links, tensor: Tensor, forwards: bool) -> bool:
    """Whether a TRANSPOSE lies between a port and the nearest layers."""
    pending, seen = [tensor], set[Op]()
    while pending:
        tensor = pending.pop()
        for op in filter(None, links.users(tensor) if forwards else [links.producer(tensor)]):
            if op.kind == "TRANSPOSE":
                return True
            if op not in seen and op.kind in _KEEP_LAYOUT:
                seen.add(op)
                pending += op.outputs if forwards else op.inputs
    return False
