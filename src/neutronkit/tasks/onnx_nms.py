"""Where to end an ONNX graph that runs non-maximum suppression.

What follows it has shapes that are known only when it runs, so it cannot be converted.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from neutronkit.files import Source, read_source
from neutronkit.model_kind import model_kind

if TYPE_CHECKING:
    from onnx import GraphProto, NodeProto

_LAYERS = ("Conv", "ConvTranspose", "Gemm", "QLinearConv", "ConvInteger")
_SELECTING = (
    *("ArgMax", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "NonZero", "ReduceMax"),
    *("TopK", "If", "Loop"),
)
_MOVING = (
    *("Cast", "Flatten", "Gather", "Identity", "Reshape", "Slice", "Split", "Squeeze"),
    *("Transpose", "Unsqueeze"),
)


def outputs_before_nms(source: Source) -> tuple[str, ...]:
    """The tensors that hold every candidate's box and scores. Empty if the graph has no NMS."""
    if model_kind(source) != "onnx":
        return ()
    file = read_source(source)
    if b"NonMaxSuppression" not in file.data and b"NMS" not in file.data:
        return ()
    from neutronkit.converter.onnx_file import read_onnx
    from neutronkit.converter.problems import naming

    with naming(file.name):
        model = read_onnx(file)
    writers = {name: node for node in model.nodes for name in node.output}
    layers = [name for node in model.nodes if node.op_type in _LAYERS for name in node.output]
    body = _ancestors(layers, writers)
    suppressing = [node for node in model.nodes if _suppresses(node)]
    if not suppressing or any(node.output[0] in body for node in suppressing):
        return ()  # with layers after it, as in a two-stage detector, it cannot be left out

    dense, selected = {info.name for info in model.inputs}, set[str]()
    ends = []
    for node in model.nodes:
        read = list(_inputs(node))
        selects = node.op_type in _SELECTING and node.output[0] not in body
        sees_data = not dense.isdisjoint(read) and node.op_type not in ("Shape", "Size")
        if _suppresses(node) or (selects and sees_data) or not selected.isdisjoint(read):
            selected.update(node.output)
            ends += [name for name in read if name in dense and name in writers]
        elif sees_data:
            dense.update(node.output)
    ends = [_before_moves(name, writers, dense) for name in ends]
    return tuple(dict.fromkeys([*ends, *(name for name in model.outputs if name in dense)]))


def _subgraphs(node: NodeProto) -> list[GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def _suppresses(node: NodeProto) -> bool:
    """Also TensorRT's plug-ins, such as EfficientNMS_TRT."""
    if node.op_type == "NonMaxSuppression" or "NMS" in node.op_type:
        return True
    return any(_suppresses(inner) for graph in _subgraphs(node) for inner in graph.node)


def _inputs(node: NodeProto) -> Iterator[str]:
    yield from node.input
    for graph in _subgraphs(node):
        for inner in graph.node:
            yield from _inputs(inner)


def _ancestors(names: Iterable[str], writers: dict[str, NodeProto]) -> set[str]:
    found, waiting = set[str](), list(names)
    while waiting:
        if (node := writers.get(waiting.pop())) is not None and node.output[0] not in found:
            found.update(node.output)
            waiting += _inputs(node)
    return found


def _before_moves(name: str, writers: dict[str, NodeProto], dense: set[str]) -> str:
    """The tensor before slices and reshapes: a graph may slice one tensor for each class."""
    while (node := writers[name]).op_type in _MOVING and node.input[0] in dense & writers.keys():
        name = node.input[0]
    return name
