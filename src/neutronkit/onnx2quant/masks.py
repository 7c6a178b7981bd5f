"""Keeping an attention mask from setting the scale of the scores that it masks."""

import numpy as np
import onnx
from onnx.numpy_helper import from_array, to_array

from neutronkit.converter.qdq.encodings import covering
from neutronkit.optimizer.masks import HUGE, MASKED
from neutronkit.tflite.quant_rules import INT8

_MARGIN = 16  # a score this far below all others has no weight after a softmax


def make_masks_finite(graph: onnx.GraphProto) -> None:
    """Before calibrating."""
    if not any(node.op_type == "Softmax" for node in graph.node):
        return
    masking = (node for node in graph.node if node.op_type in ("Add", "Mul", "Where"))
    operands = {name for node in masking for name in node.input}
    for tensor in graph.initializer:
        if tensor.name in operands and tensor.data_type == onnx.TensorProto.FLOAT:
            values = to_array(tensor)
            if (values <= HUGE).any():
                finite = np.where(values <= HUGE, np.float32(MASKED), values)
                tensor.CopyFrom(from_array(finite, tensor.name))


def narrow_masked_scores(graph: onnx.GraphProto) -> None:
    """After quantizing: give masked scores the range of the unmasked ones, so a mask saturates."""
    writers = {name: node for node in graph.node for name in node.output}
    constants = {tensor.name: tensor for tensor in graph.initializer}

    def range_of(name: str) -> tuple[float, float] | None:
        node = writers.get(name)
        if node is None or node.op_type != "DequantizeLinear":
            return None
        scale, zero = (float(to_array(constants[part]).flat[0]) for part in node.input[1:])
        return (-128 - zero) * scale, (127 - zero) * scale

    for softmax in (node for node in graph.node if node.op_type == "Softmax"):
        if (range_of(softmax.input[0]) or (0, 0))[0] > MASKED / 2:
            continue
        quantize = writers.get(writers[softmax.input[0]].input[0])
        masking = writers.get(quantize.input[0]) if quantize else None
        if quantize is None or masking is None or masking.op_type not in ("Add", "Where"):
            continue
        for low, high in filter(None, map(range_of, masking.input)):
            if low > MASKED / 2:
                quant = covering(low - _MARGIN, high, INT8)
                _, scale, zero = quantize.input
                constants[scale].CopyFrom(from_array(np.array(quant.scale, np.float32), scale))
                constants[zero].CopyFrom(from_array(np.array(quant.zero_point, INT8), zero))
