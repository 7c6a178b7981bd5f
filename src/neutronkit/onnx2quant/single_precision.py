"""Computing in float32 what a model computes in float16 or float64, as scales are float32."""

from dataclasses import replace

import numpy as np
import onnx

from neutronkit.converter.onnx_file import OnnxModel
from neutronkit.converter.ordering import with_inner_nodes
from neutronkit.converter.tensors import to_array
from neutronkit.graph import Array

_FLOAT = onnx.TensorProto.FLOAT
_OTHERS = (onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16, onnx.TensorProto.DOUBLE)


def in_single_precision(model: OnnxModel) -> OnnxModel:
    """Inputs and outputs keep their types, behind a Cast."""
    inputs = {info.name for info in model.inputs}
    types = {
        name: model.declared[name].type.tensor_type.elem_type
        for name in (*sorted(inputs), *model.outputs)
        if name in model.declared and name not in model.constants
    }
    inside = {name: f"{name}_float32" for name, found in types.items() if found in _OTHERS}
    nodes = [onnx.NodeProto.FromString(node.SerializeToString()) for node in model.nodes]
    for node in with_inner_nodes(nodes):
        node.input[:] = [inside.get(name, name) for name in node.input]
        node.output[:] = [inside.get(name, name) for name in node.output]
        for attribute in node.attribute:
            if attribute.name in ("to", "dtype") and attribute.i in _OTHERS:
                attribute.i = _FLOAT
            elif attribute.t.data_type in _OTHERS:
                attribute.t.CopyFrom(onnx.numpy_helper.from_array(_single(to_array(attribute.t))))
    first = [_cast(name, inner, _FLOAT) for name, inner in inside.items() if name in inputs]
    last = [_cast(inner, name, types[name]) for name, inner in inside.items() if name not in inputs]
    constants = {name: _single(data) for name, data in model.constants.items()}
    return replace(model, nodes=[*first, *nodes, *last], constants=constants)


def _single(data: Array) -> Array:
    return np.asarray(data, np.float32) if "float" in data.dtype.name else data


def _cast(source: str, result: str, element_type: int) -> onnx.NodeProto:
    return onnx.helper.make_node("Cast", [source], [result], to=element_type)
