"""Evaluating nodes whose inputs are all constant, with ONNX's reference implementation."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import onnx

from neutronkit.converter.arrays import Value
from neutronkit.converter.node import SMALLER, Node, require_size
from neutronkit.converter.tensors import numpy_type, static_shape, tensor_type
from neutronkit.errors import NeutronKitError
from neutronkit.graph import Array, Tensor
from neutronkit.isolation import ignore_warnings_from
from neutronkit.limits import MAX_TENSOR_BYTES

_SHAPE_LIKE = 64  # an input with more elements than this does not spell a shape


def can_fold(node: Node) -> bool:
    is_random = node.kind.startswith("Random") or node.kind in ("Bernoulli", "Multinomial")
    return not node.domain and not is_random and onnx.defs.has(node.kind)


class Folder:
    """Evaluates nodes, but does not let a small file fill the memory."""

    def __init__(self) -> None:
        self._grown = 0

    def fold(self, node: Node, inputs: Sequence[Value | None]) -> list[Array] | None:
        """None if the reference implementation cannot do it."""
        results = infer_outputs(node, inputs).values()
        for result in results:
            require_size(result.shape, result.dtype)
        # Widening stored weights is no growth, even from 8 bits to 32.
        read = sum(x.tensor.nbytes for x in inputs if x)
        self._grown += max(0, sum(result.nbytes for result in results) - 4 * read)
        if self._grown > MAX_TENSOR_BYTES:
            raise NeutronKitError(
                f"at {node}, the constants that it generates pass the limit of 1 GiB. {SMALLER}"
            )
        return _evaluate(node, inputs)


def _evaluate(node: Node, inputs: Sequence[Value | None]) -> list[Array] | None:
    from onnx.reference import ReferenceEvaluator

    feed = {name: x.data for name, x in zip(node.proto.input, inputs, strict=True) if x}
    outputs = [name or f"unused {at}" for at, name in enumerate(node.proto.output)]
    graph = onnx.GraphProto(
        node=[node.proto],
        input=[onnx.ValueInfoProto(name=name) for name in feed],
        output=[onnx.ValueInfoProto(name=name) for name in outputs],
    )
    graph.node[0].output[:] = outputs
    try:
        ignore_warnings_from("onnx.reference")
        with np.errstate(all="ignore"):
            results: Any = ReferenceEvaluator(graph, opsets=dict(node.opsets)).run(None, feed)
    except MemoryError:
        raise
    except Exception:  # it raises whatever NumPy does
        return None
    return list(results) if all(isinstance(r, np.ndarray | np.generic) for r in results) else None


def infer_outputs(node: Node, inputs: Sequence[Value | None]) -> dict[str, Tensor]:
    """The outputs whose static shapes ONNX can work out."""
    given = {name: x for name, x in zip(node.proto.input, inputs, strict=True) if x}
    with suppress(
        onnx.defs.SchemaError,
        onnx.shape_inference.InferenceError,
        onnx.checker.ValidationError,
        ValueError,
        KeyError,
    ):
        types = onnx.shape_inference.infer_node_outputs(
            onnx.defs.get_schema(node.proto.op_type, node.opset, node.domain),
            node.proto,
            {name: tensor_type(x.shape, x.exact_dtype) for name, x in given.items()},
            {
                name: onnx.numpy_helper.from_array(x.data)
                for name, x in given.items()
                if x.is_constant and x.size <= _SHAPE_LIKE
            },
            opset_imports=[onnx.helper.make_opsetid(*entry) for entry in node.opsets.items()],
        )
        return {name: t for name, declared in types.items() if (t := described(name, declared))}
    return {}


def described(name: str, declared: onnx.TypeProto) -> Tensor | None:
    shape, element_type = static_shape(declared), declared.tensor_type.elem_type
    if shape is None or element_type not in onnx.helper.get_all_tensor_dtypes():
        return None
    return Tensor(name, shape, numpy_type(element_type))
