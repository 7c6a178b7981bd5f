"""Making scikit-learn's outputs plain tensors. TFLite has neither maps nor strings."""

import json
from dataclasses import replace

import numpy as np
import onnx

from neutronkit.converter.node import Node
from neutronkit.converter.onnx_file import OnnxModel
from neutronkit.converter.registry import CLASSICAL


def with_plain_labels(model: OnnxModel) -> tuple[OnnxModel, list[str]]:
    """A map of classes becomes their scores, and a class's name its number. Also gives notes."""
    if CLASSICAL.rstrip(".") not in model.opsets:
        return model, []
    nodes, constants, names, notes = [], dict(model.constants), list[str](), []
    for proto in model.nodes:
        node = Node(proto, model.opsets)
        names = node.listed("classlabels_strings") or names
        if node.kind == CLASSICAL + "ZipMap":
            notes.append(f"{proto.output[0]!r} holds the classes' scores in order, not a map.")
            proto = onnx.helper.make_node("Identity", proto.input, proto.output, proto.name)
        elif node.kind == CLASSICAL + "LinearClassifier" and node.listed("classlabels_strings"):
            options = {k: v for k, v in node.attributes.items() if k != "classlabels_strings"}
            options |= {"classlabels_ints": range(len(names)), "domain": proto.domain}
            ports = proto.input, proto.output
            proto = onnx.helper.make_node(proto.op_type, *ports, proto.name, **options)
        elif node.kind == CLASSICAL + "ArrayFeatureExtractor":
            classes = constants.get(proto.input[0])
            if classes is not None and classes.dtype.kind in "OSU":
                names = [str(name) for name in classes.flat]
                constants[proto.input[0]] = np.arange(len(names), dtype=np.int64)
        nodes.append(proto)
    metadata = model.metadata
    if names:
        notes.append("a label is its class's number. The names are in the model's metadata.")
        metadata = metadata | {"names": json.dumps(names)}
    return replace(model, nodes=nodes, constants=constants, metadata=metadata), notes
