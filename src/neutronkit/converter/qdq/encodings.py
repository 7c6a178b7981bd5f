"""Quantization parameters, and getting a tensor from one set to another."""

import numpy as np

from neutronkit.graph import Array, Editor, Graph, Links, Quant, Tensor
from neutronkit.optimizer.matching import LAYERS, MOVES
from neutronkit.tflite.quant_rules import INT8, UINT8, DType


def quant_of(tensor: Tensor) -> Quant:
    assert tensor.quant is not None, f"{tensor} was made by or for a (DE)QUANTIZE"
    return tensor.quant


def real_range(tensor: Tensor) -> tuple[float, float]:
    return quant_of(tensor).span(tensor.dtype)


def covering(low: float, high: float, dtype: DType) -> Quant:
    """The finest parameters that hold this range, and zero."""
    low, high, bounds = min(low, 0.0), max(high, 0.0), np.iinfo(dtype)
    if dtype.itemsize > 1:
        return Quant.of(max(-low, high) / bounds.max or 1.0)
    scale = (high - low) / 255 or 1.0
    return Quant.of(scale, bounds.min + round(-low / scale))


def shifted(tensor: Tensor, dtype: DType) -> Quant:
    """The parameters that give the same real values in the other 8-bit type."""
    quant, offset = quant_of(tensor), np.iinfo(dtype).min - np.iinfo(tensor.dtype).min
    return Quant.of(quant.scales, np.add(quant.zero_points, offset), quant.axis)


def encoded(editor: Editor, x: Tensor, dtype: DType, quant: Quant) -> Tensor:
    """A float or quantized tensor in these parameters."""
    if (x.dtype, x.quant) == (dtype, quant):
        return x
    if x.data is None:
        return editor.op("QUANTIZE", [x], dtype=dtype, quant=quant)
    real = x.data if x.is_float else quant_of(x).dequantize(x.data)
    return editor.constant(quant.quantize(real, dtype), quant=quant, name=x.name)


def in_type(editor: Editor, x: Tensor, dtype: DType) -> Tensor:
    """A quantized tensor in this type, with the same range."""
    if x.dtype == dtype:
        return x
    both_bytes = x.dtype.itemsize == dtype.itemsize
    quant = shifted(x, dtype) if both_bytes else covering(*real_range(x), dtype)
    return encoded(editor, x, dtype, quant)


def dequantized_from(links: Links, x: Tensor) -> Tensor | None:
    op = links.made_by(x, "DEQUANTIZE")
    return op.inputs[0] if op and op.inputs[0].quant else None


def real_constant(links: Links, x: Tensor) -> Array | None:
    """The value of a float constant, whether or not the model stores it quantized."""
    stored = dequantized_from(links, x)
    if stored is None or stored.data is None:
        return x.data
    return quant_of(stored).dequantize(stored.data)


def is_symmetric(weights: Tensor) -> bool:
    return not any(shifted(weights, INT8).zero_points)


def working_type(graph: Graph) -> DType:
    """INT8, unless only TFLite's older UINT8 kernels can take the weights as they are."""
    links = Links(graph)
    layers = (op for op in graph.ops if op.kind in LAYERS)
    stored = (dequantized_from(links, op.inputs[1]) for op in layers)
    weights = [w for w in stored if w is not None and w.is_constant]
    if any(quant_of(w).per_channel for w in weights) or all(map(is_symmetric, weights)):
        return INT8
    return UINT8


def use_one_type(graph: Graph, dtype: DType) -> None:
    """Shift to `dtype`, in place, each 8-bit tensor whose stored numbers nothing can see."""
    links = Links(graph)
    made = [op.output for op in graph.ops if op.kind == "QUANTIZE"]
    constants = [t for t in graph.tensors() if t.is_constant and t.quant]
    for first in (*made, *constants):
        if first.dtype.itemsize > 1 or first.dtype == dtype:
            continue
        group = [first]
        for tensor in group:  # grows as we go
            group += [op.output for op in links.users(tensor) if op.kind in MOVES]
        kinds = {op.kind for tensor in group for op in links.users(tensor)}
        is_visible = any(map(links.is_output, group)) or not kinds <= {*MOVES, "DEQUANTIZE"}
        if is_visible or any(tensor.quant != first.quant for tensor in group):
            continue
        for tensor in group:
            tensor.quant, tensor.dtype = shifted(tensor, dtype), dtype
            if tensor.data is not None:
                tensor.data = np.asarray(tensor.data.view(np.uint8) ^ np.uint8(0x80)).view(dtype)
