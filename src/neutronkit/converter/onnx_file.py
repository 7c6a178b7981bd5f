"""Reading an ONNX file into a light model, whose weights are arrays."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from neutronkit.converter.node import opsets_of
from neutronkit.converter.options import spell_flag
from neutronkit.converter.ordering import bodies, with_inner_nodes
from neutronkit.converter.privacy import remove_notes
from neutronkit.converter.tensors import sparse_to_array, to_array
from neutronkit.errors import NeutronKitError
from neutronkit.files import Loaded
from neutronkit.graph import Array
from neutronkit.graph.privacy import public_properties, without_path
from neutronkit.limits import MAX_FILE_BYTES, MAX_OPERATORS
from neutronkit.model_kind import model_kind

OPSETS = range(7, 30)


@dataclass
class OnnxModel:
    nodes: list[onnx.NodeProto]
    constants: dict[str, Array]
    """The initializers, and the tensors of the main graph's Constant nodes."""
    inputs: list[onnx.ValueInfoProto]
    outputs: list[str]
    declared: dict[str, onnx.ValueInfoProto]
    """What the file says about the types and shapes of its values."""
    opsets: dict[str, int]
    functions: list[onnx.FunctionProto]
    metadata: dict[str, str]
    """What the exporter noted and a shipped file may hold, such as a detector's class names."""


def read_onnx(file: Loaded) -> OnnxModel:
    proto = _parse(file)
    graph = proto.graph
    if len(graph.node) > MAX_OPERATORS:
        raise NeutronKitError(f"it has {len(graph.node):,} nodes; the limit is {MAX_OPERATORS:,}.")
    constants = _take_constants(graph, file.path)
    for tensor in _inner_tensors(proto):
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            tensor.CopyFrom(onnx.numpy_helper.from_array(to_array(tensor, file.path), tensor.name))
    # A message frees its memory only as a whole, so go on with a copy that lacks the weights.
    proto = onnx.ModelProto.FromString(proto.SerializeToString())
    graph = proto.graph
    noted = {
        entry.key: entry.value
        for entry in proto.metadata_props
        if isinstance(entry.key, str) and isinstance(entry.value, str)  # or else not UTF-8
    }
    remove_notes(proto)
    constants = {without_path(name): array for name, array in constants.items()}
    _mend_spatial(graph, constants)
    return OnnxModel(
        nodes=[node for node in graph.node if not _is_tensor_constant(node)],
        constants=constants,
        inputs=[info for info in graph.input if info.name not in constants],
        outputs=[info.name for info in graph.output],
        declared={info.name: info for info in (*graph.value_info, *graph.output, *graph.input)},
        opsets=opsets_of(proto),
        functions=list(proto.functions),
        metadata=public_properties(noted),
    )


def check_opset(model: OnnxModel) -> None:
    opset = model.opsets.get("", OPSETS[0])
    is_old = opset < OPSETS[0] and any(_changed_since(node, opset) for node in model.nodes)
    if is_old or opset > OPSETS[-1]:
        raise NeutronKitError(
            f"it uses opset {opset}, and opsets {OPSETS[0]} to {OPSETS[-1]} are supported. "
            f"Export it with one of those, or try {spell_flag('--skip-opset-version-check')}."
        )


def _changed_since(node: onnx.NodeProto, opset: int) -> bool:
    known = onnx.defs.has(node.op_type)
    return not known or onnx.defs.get_schema(node.op_type).since_version > opset


def _parse(file: Loaded) -> onnx.ModelProto:
    kind = model_kind(file)
    if kind == "tflite":
        raise NeutronKitError("this is a TFLite model already. Go on with tflite-profiler.")
    try:
        proto = onnx.ModelProto.FromString(file.data)
    except DecodeError:
        proto = onnx.ModelProto()
    if not (proto.graph.output and proto.opset_import and _has_valid_names(proto.graph)):
        if kind == "onnx":
            raise NeutronKitError(
                "the ONNX model is truncated or damaged. Copy or export it again."
            )
        raise NeutronKitError(
            "this is not an ONNX model. Give an .onnx, .tflite, .pt2, .keras, .h5 or frozen .pb "
            "file, or a SavedModel or hub folder."
        )
    return proto


def _mend_spatial(graph: onnx.GraphProto, constants: dict[str, Array]) -> None:
    """MXNet declares a scale for each element and gives one for each channel. No runtime agrees."""
    for node in graph.node:
        scale = constants.get(node.input[1]) if len(node.input) > 1 else None
        if node.op_type == "BatchNormalization" and scale is not None and scale.ndim == 1:
            for attribute in node.attribute:
                if attribute.name == "spatial":
                    attribute.i = 1


def _has_valid_names(graph: onnx.GraphProto) -> bool:
    """Protobuf hands over a string that is not UTF-8 as bytes."""
    names = [info.name for info in (*graph.input, *graph.output)]
    names += (tensor.name for tensor in graph.initializer)
    for node in graph.node:
        names += (node.name, node.op_type, node.domain, *node.input, *node.output)
    return all(isinstance(name, str) for name in names)


def _is_tensor_constant(node: onnx.NodeProto) -> bool:
    is_constant = node.op_type == "Constant" and not node.domain and len(node.output) == 1
    return is_constant and [attribute.name for attribute in node.attribute] == ["value"]


def _take_constants(graph: onnx.GraphProto, path: Path | None) -> dict[str, Array]:
    """Move the weights out of the graph."""
    holders = [node for node in graph.node if _is_tensor_constant(node)]
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    tensors |= {node.output[0]: node.attribute[0].t for node in holders}
    dense = ((name, to_array(tensor, path)) for name, tensor in tensors.items())
    sparse = ((t.values.name, sparse_to_array(t, path)) for t in graph.sparse_initializer)
    constants = dict(_within_limit(chain(dense, sparse)))
    graph.ClearField("initializer")
    graph.ClearField("sparse_initializer")
    for node in holders:
        node.attribute[0].ClearField("t")
    return constants


def _within_limit(arrays: Iterable[tuple[str, Array]]) -> Iterator[tuple[str, Array]]:
    total = 0
    for name, array in arrays:
        total += array.nbytes
        if total > MAX_FILE_BYTES:
            raise NeutronKitError(
                "its weights are larger than the 2 GiB that a .tflite file holds."
            )
        yield name, array


def _inner_tensors(proto: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    """The tensors in attributes, branches and functions."""
    in_functions = (node for function in proto.functions for node in function.node)
    for node in with_inner_nodes([*proto.graph.node, *in_functions]):
        yield from (attribute.t for attribute in node.attribute if attribute.HasField("t"))
        for body in bodies(node):
            yield from body.initializer
