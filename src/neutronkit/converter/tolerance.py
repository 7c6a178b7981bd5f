"""How far each value of a model may lie from the reference, given the operators around it."""

import math

import numpy as np
import onnx

from neutronkit.converter.comparison import Difference, compare
from neutronkit.converter.node import Node
from neutronkit.converter.onnx_file import OnnxModel
from neutronkit.graph import Array

_SQUASHING = {"Elu", "Erf", "GRU", "LSTM", "RNN", "Sigmoid", "Softmax", "Softplus", "Tanh"}
_WEIGHTED = {"Conv", "ConvTranspose", "Einsum", "Gemm", "MatMul"}
_WEIGHTED |= {"DeformConv", "FusedConv", "FusedGemm", "FusedMatMul", "MatMulNBits"}
_SQUASH_ERROR = 1e-6  # runtimes approximate those functions this well, however small the result
_MASKED = -5e3  # to a softmax all scores below this are alike
_HALVES = (onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16)


class Tolerance:
    def __init__(self, model: OnnxModel) -> None:
        self._model = model
        casts = (a.i for node in model.nodes for a in node.attribute if a.name == "to")
        inputs = (info.type.tensor_type.elem_type for info in model.inputs)
        self._half = any(element_type in _HALVES for element_type in (*inputs, *casts))
        self._squashed, self._joined = self._after(_SQUASHING), self._after({"Concat"})
        softmaxes = (node for node in model.nodes if node.op_type == "Softmax")
        self._scores = self.back_to_weights({name for node in softmaxes for name in node.input})
        self._scores.difference_update(model.outputs)

    def _after(self, kinds: set[str]) -> set[str]:
        """The values that come from such operators, with no weights in between."""
        found: set[str] = set()
        for node in self._model.nodes:
            passes_on = node.op_type not in _WEIGHTED and not found.isdisjoint(node.input)
            if passes_on or node.op_type in kinds:
                found.update(filter(None, node.output))
        return found

    def back_to_weights(self, names: set[str]) -> set[str]:
        """The values, and those that they come from, as far back as a layer with weights."""
        found = set(names)
        for node in reversed(self._model.nodes):
            if node.op_type not in _WEIGHTED and not found.isdisjoint(node.output):
                found.update(filter(None, node.input))
        return found

    def compare(self, name: str, actual: Array, expected: Array, slack: float = 0) -> Difference:
        if expected.dtype.kind == "f" and actual.shape == expected.shape:
            slack += _SQUASH_ERROR * (name in self._squashed)
            if name in self._scores:
                masked = (actual < _MASKED) & (expected < _MASKED)
                actual, expected = np.where(masked, 0, actual), np.where(masked, 0, expected)
        return compare(actual, expected, slack=slack, half=self._half)

    def relative_error(self, name: str, difference: Difference) -> float:
        """What a sigmoid gives is measured against 1, even where all of it is tiny."""
        return difference.error / (max(difference.magnitude, name in self._squashed) or 1)

    def magnitude(self, name: str, array: Array) -> float:
        """The largest number in a value, masks aside."""
        if array.dtype.kind != "f":
            return 0
        counts = np.abs(array) < np.float32(1e30)
        if name in self._scores:
            counts &= array > _MASKED
        return float(np.abs(array).max(initial=0, where=counts))

    def reveals_faults(self, name: str, output: Array) -> bool:
        """Whether a fault would show. A saturated or dead output hides what went before it."""
        if output.dtype.kind != "f":
            return bool(output.min() != output.max())
        sizes = np.abs(output)
        if name not in self._squashed:
            return bool(sizes.any())
        # Where scores are joined to boxes, the boxes' size would set the tolerance for both.
        beside_boxes = name in self._joined and sizes.max() > 10
        return not beside_boxes and bool(((sizes > 1e-3) & (np.abs(sizes - 1) > 1e-3)).any())


def normalized_mean(node: Node, x: Array) -> float:
    """The largest mean that a norm subtracts, in units of its output. Other nodes give 0.

    Where a group is nearly constant, the division magnifies the rounding of its mean.
    """
    match node.proto.op_type:
        case "InstanceNormalization":
            groups = math.prod(x.shape[:2])
        case "GroupNormalization":
            groups = len(x) * node.required("num_groups")
        case "LayerNormalization":
            groups = math.prod(x.shape[: node.attr("axis", -1)])
        case _:
            return 0
    if not x.size or not np.isfinite(x).all():
        return 0
    rows = x.reshape(groups, -1).astype(np.float64)
    epsilon = node.attr("epsilon", 1e-5)
    return float((np.abs(rows.mean(1)) / np.sqrt(rows.var(1) + epsilon + 1e-30)).max())
