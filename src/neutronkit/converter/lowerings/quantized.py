"""Quantized ONNX operators. Each becomes float arithmetic between DEQUANTIZE and QUANTIZE.

The `qdq` package then folds those into integer operators.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx

from neutronkit.converter.arrays import NPU_RANK, Value
from neutronkit.converter.lowerings.activations import clamp
from neutronkit.converter.node import Node, require
from neutronkit.converter.registry import LOWERINGS, MICROSOFT, lowers
from neutronkit.converter.tensors import numpy_type
from neutronkit.graph import Quant

_OPSET_OF_EXTENSIONS = 13  # whose attributes ONNX Runtime's QLinear operators have

WIDENED = (
    "weights of under 8 bits do not stay packed, as the NPU has no such kernels. In INT8 they take "
    "a byte each, so the model grows."
)


def _constant_quant(scale: Value, zero: Value | None) -> Quant | None:
    if not scale.is_constant or not (zero is None or zero.is_constant) or scale.rank > 1:
        return None
    scales = scale.data.astype(np.float32)
    zeros = 0 if zero is None else zero.data.astype(np.int64)
    return Quant.of(scales, zeros) if np.all((scales > 0) & np.isfinite(scales)) else None


def _tflite_quant(scale: Value, zero: Value | None, dtype: np.dtype[Any]) -> Quant | None:
    """The parameters, if they are constants that a TFLite tensor of this type can have."""
    quant = _constant_quant(scale, zero)
    if quant is None or dtype in (np.int8, np.uint8):
        return quant
    return quant if dtype == np.int16 and not any(quant.zero_points) else None


def _broadcastable(parameter: Value, x: Value, axis: int, block: int) -> Value:
    """A scale or zero point as floats that broadcast against `x`."""
    if parameter.is_constant:
        parameter = parameter.like(parameter.data.astype(np.float32), np.float32)
    parameter = parameter.astype(np.float32)
    if parameter.size == 1:
        return parameter.reshape(())
    if block:
        blocks = np.arange(x.shape[axis]) // block
        return parameter.like(parameter.known("block scale").take(blocks, axis))
    return parameter.reshape([-1, *[1] * (x.rank - 1 - axis % x.rank)])


def dequantized(x: Value, scale: Value, zero: Value | None, axis: int = 1, block: int = 0) -> Value:
    if x.is_constant and "int" in x.tensor.dtype.name and x.tensor.dtype.itemsize == 1:
        if x.tensor.dtype not in (np.int8, np.uint8):
            x.b.note(WIDENED)
        data = x.data if x.data.dtype == np.uint8 else x.data.astype(np.int8)  # 4 bits, too
        quant = None if block else _tflite_quant(scale, zero, data.dtype)
        if quant and data.size > 1:
            axis = axis % x.rank if quant.per_channel else 0
            require(len(quant.scales) in (1, x.shape[axis]), "its scales do not fit its axis")
            return Value.constant(x.b, data, x.tensor.name, replace(quant, axis=axis))
    if x.is_constant:
        x = x.like(x.data.astype(np.float32), np.float32)
    elif (quant := _tflite_quant(scale, zero, x.dtype)) and not quant.per_channel:
        if x.tensor.quant is None and _is_unread_input(x):
            x.tensor.quant = quant
        return _read_as(x, quant).apply("DEQUANTIZE")
    elif (quant := _constant_quant(scale, zero)) and (x.tensor, quant) in x.b.stand_ins:
        return x.held_in(x.b.stand_ins[x.tensor, quant])
    return _centred(x, zero, axis, block) * _broadcastable(scale, x, axis, block)


def quantized(
    x: Value, scale: Value, zero: Value | None, dtype: Any = np.uint8, axis: int = 1, block: int = 0
) -> Value:
    dtype = np.dtype(dtype) if zero is None else zero.tensor.dtype
    require(dtype.kind in "iu", f"TFLite has no {dtype} tensors")
    x = x.astype(np.float32)
    quant = _tflite_quant(scale, zero, dtype)
    if quant and not quant.per_channel and not x.is_constant:
        return x.apply("QUANTIZE", dtype=dtype, quant=quant)
    quant = _constant_quant(scale, zero)
    is_wide = dtype.itemsize == 2 and x.b.options.qdq_aware and not x.is_constant
    if is_wide and quant and not quant.per_channel:
        # Each element is computed alone, so work on the buffer, and both results share a layout.
        tensor = x.b.reshape(x.tensor, [x.size]) if x.tensor.rank > NPU_RANK else x.tensor
        buffer = Value.of(x.b, tensor)
        stored = _rounded(buffer, scale, zero, dtype, axis, block).tensor
        real = _through_int16(buffer, quant, dtype).tensor
        x.b.stand_ins[stored, quant] = x.b.stand_ins[real, quant] = real
        return x.held_in(stored)
    return _rounded(x, scale, zero, dtype, axis, block)


def _through_int16(x: Value, quant: Quant, dtype: np.dtype[Any]) -> Value:
    """TFLite's 16-bit kernels have no zero point. Cover the same range without one."""
    ends = np.iinfo(dtype).min, np.iinfo(dtype).max
    low, high = ((end - quant.zero_point) * quant.scale for end in ends)
    if (x.tensor, quant) not in x.b.stand_ins:  # or else it lies in that range already
        x = clamp(x, low, math.inf) if -low < high else clamp(x, -math.inf, high)
    symmetric = Quant.of(max(-low, high) / np.iinfo(np.int16).max)
    return x.apply("QUANTIZE", dtype=np.dtype(np.int16), quant=symmetric).apply("DEQUANTIZE")


def _rounded(
    x: Value, scale: Value, zero: Value | None, dtype: np.dtype[Any], axis: int, block: int
) -> Value:
    steps = (x / _broadcastable(scale, x, axis, block)).apply("ROUND")
    if zero is not None:
        steps += _broadcastable(zero, x, axis, block)
    return steps.clip(np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)


def _is_unread_input(x: Value) -> bool:
    graph = x.b.graph
    return x.tensor in graph.inputs and not any(x.tensor in op.inputs for op in graph.ops)


def _read_as(x: Value, quant: Quant | None) -> Value:
    """The same stored numbers, with other parameters."""
    if x.tensor.quant == quant:
        return x
    copy = x.b.op("RESHAPE", [x.tensor, x.b.ints(x.tensor.shape)])
    copy.quant = quant
    return x.held_in(copy)


@lowers("QuantizeLinear", f"{MICROSOFT}QuantizeLinear", remark="8 and 16 bits")
def quantize_linear(node: Node, x: Value, scale: Value, zero: Value | None = None) -> Value:
    dtype = numpy_type(node.attr("output_dtype", 0) or onnx.TensorProto.UINT8)
    return quantized(x, scale, zero, dtype, node.attr("axis", 1), node.attr("block_size", 0))


@lowers("DequantizeLinear", f"{MICROSOFT}DequantizeLinear", folds=False)
def dequantize_linear(node: Node, x: Value, scale: Value, zero: Value | None = None) -> Value:
    return dequantized(x, scale, zero, node.attr("axis", 1), node.attr("block_size", 0))


def _as_float(kind: str, node: Node, *inputs: Value | None) -> Value:
    """What the float operator of this kind gives, with the node's attributes."""
    proto = onnx.NodeProto(op_type=kind, name=node.name, attribute=node.proto.attribute)
    proto.output.append(node.proto.output[0])
    opset = node.attr("opset", _OPSET_OF_EXTENSIONS) if node.domain else node.opset
    result = LOWERINGS[kind].convert(replace(node, proto=proto, opsets={"": opset}), *inputs)
    return result[0] if isinstance(result, tuple) else result  # type: ignore[no-any-return]


def _triples(inputs: Sequence[Any]) -> list[Value]:
    """Values that each come with a scale and a zero point."""
    return [dequantized(*inputs[at : at + 3]) for at in range(0, len(inputs), 3)]


def _padded(inputs: Sequence[Any], count: int) -> list[Any]:
    return [*inputs, *[None] * (count - len(inputs))]


@lowers("QLinearConv", f"{MICROSOFT}QLinearConv")
def qlinear_conv(node: Node, *inputs: Any) -> Value:
    x, x_scale, x_zero, w, w_scale, w_zero, scale, zero, bias = _padded(inputs, 9)
    if bias is not None:
        bias = bias.astype(np.float32) * (x_scale * w_scale).reshape([-1])
    image = _channels_first(node, dequantized(x, x_scale, x_zero))
    y = _as_float("Conv", node, image, dequantized(w, w_scale, w_zero, axis=0), bias)
    return quantized(_channels_back(node, y), scale, zero, x.dtype)


@lowers("QLinearMatMul")
def qlinear_matmul(node: Node, *inputs: Any) -> Value:
    a, a_scale, a_zero, b, b_scale, b_zero, scale, zero = inputs
    a, b = dequantized(a, a_scale, a_zero, axis=-2), dequantized(b, b_scale, b_zero, axis=-1)
    return quantized(_as_float("MatMul", node, a, b), scale, zero)


@lowers(f"{MICROSOFT}QGemm")
def qgemm(node: Node, *inputs: Any) -> Value:
    a, a_scale, a_zero, b, b_scale, b_zero, bias, scale, zero = _padded(inputs, 9)
    if bias is not None:
        bias = bias.astype(np.float32) * (a_scale * b_scale * node.attr("alpha", 1.0))
    weights = dequantized(b, b_scale, b_zero, axis=0 if node.attr("transB", 0) else 1)
    y = _as_float("Gemm", node, dequantized(a, a_scale, a_zero), weights, bias)
    return y if scale is None else quantized(y, scale, zero, a.dtype)


def _extensions(*kinds: str) -> list[str]:
    return [f"{MICROSOFT}QLinear{kind}" for kind in kinds]


def _float_kind(node: Node) -> str:
    return node.proto.op_type.removeprefix("QLinear")


@lowers(*_extensions("Add", "Mul"))
def qlinear_binary(node: Node, *inputs: Any) -> Value:
    *operands, scale, zero = _padded(inputs, 8)
    y = _as_float(_float_kind(node), node, *_triples(operands))
    return quantized(y, scale, zero, inputs[0].tensor.dtype)


@lowers(*_extensions("AveragePool", "GlobalAveragePool", "LeakyRelu", "ReduceMean"))
@lowers(*_extensions("Sigmoid", "Softmax"))
def qlinear_unary(node: Node, *inputs: Any) -> Value:
    x, x_scale, x_zero, scale, zero = _padded(inputs, 5)
    y = _as_float(_float_kind(node), node, _channels_first(node, dequantized(x, x_scale, x_zero)))
    return quantized(_channels_back(node, y), scale, zero, x.dtype)


@lowers(*_extensions("Concat"))
def qlinear_concat(node: Node, scale: Value, zero: Value, *parts: Any) -> Value:
    return quantized(_as_float("Concat", node, *_triples(parts)), scale, zero)


@lowers(*_extensions("Where"))
def qlinear_where(node: Node, condition: Value, *inputs: Any) -> Value:
    return quantized(condition.where(*_triples(inputs[:6])), *inputs[6:])


@lowers(f"{MICROSOFT}NhwcMaxPool")
def nhwc_max_pool(node: Node, x: Value) -> Value:
    proto = onnx.NodeProto(op_type="MaxPool", name=node.name, attribute=node.proto.attribute)
    result = lower(replace(node, proto=proto), [x.move_axis(-1, 1)])
    pooled: Value = result[0] if isinstance(result, tuple) else result
    return pooled.move_axis(1, -1)


def _channels_first(node: Node, x: Value) -> Value:
    return x.move_axis(-1, 1) if node.attr("channels_last", 0) else x


def _channels_back(node: Node, y: Value) -> Value:
    return y.move_axis(1, -1) if node.attr("channels_last", 0) else y


def _centred(x: Value, zero: Value | None, axis: int, block: int = 0) -> Value:
    steps = _read_as(x, None).astype(np.float32)
    return steps if zero is None else steps - _broadcastable(zero, x, axis, block)


@lowers("ConvInteger", remark="computed in float32, which is exact up to 2**24")
def conv_integer(node: Node, x: Value, w: Value, *zeros: Value | None) -> Value:
    x_zero, w_zero = _padded(zeros, 2)
    y = _as_float("Conv", node, _centred(x, x_zero, 1), _centred(w, w_zero, 0))
    return y.apply("ROUND").astype(np.int32)


@lowers("MatMulInteger", remark="computed in float32, which is exact up to 2**24")
def matmul_integer(node: Node, a: Value, b: Value, *zeros: Value | None) -> Value:
    a_zero, b_zero = _padded(zeros, 2)
    y = _as_float("MatMul", node, _centred(a, a_zero, -2), _centred(b, b_zero, -1))
    return y.astype(np.int32)


# QOperator models apply these to quantized integers directly. The number is how many inputs hold
# data; the others are axes and the like.
_PICKING: dict[str, int | None] = {
    **dict.fromkeys(("MaxPool", "Slice", "Split", "Gather", "DepthToSpace", "SpaceToDepth"), 1),
    **dict.fromkeys(("Tile", "Expand", "ReduceMax", "ReduceMin", "ArgMax", "Pad", "Resize"), 1),
    "Clip": 1,  # Brevitas narrows a range with it
    **dict.fromkeys(("Concat", "Max", "Min"), None),
}
_VIEWS = ("Reshape", "Transpose", "Flatten", "Squeeze", "Unsqueeze", "Identity", "Shape", "Size")
_DEQUANTIZING = (f"{MICROSOFT}QAttention", f"{MICROSOFT}MatMulIntegerToFloat")


def lower(node: Node, inputs: Sequence[Any]) -> Any:
    """Call the node's lowering, which need not know that an integer input may be quantized."""
    convert = LOWERINGS[node.kind].convert
    carriers = [x for x in inputs if isinstance(x, Value) and not x.is_constant and x.tensor.quant]
    if not carriers or node.kind in (*_VIEWS, *_DEQUANTIZING) or convert.__module__ == __name__:
        return convert(node, *inputs)
    first, quant = carriers[0], carriers[0].tensor.quant
    if node.kind == "Cast" and numpy_type(node.required("to")) == first.dtype:
        return first  # PyTorch writes one after each QuantizeLinear
    count = _PICKING.get(node.kind, 0)
    data = inputs[:count]
    exact = node.kind != "Resize" or node.attr("mode", "nearest") == "nearest"
    if not (quant and exact and data and all(x.tensor.quant == quant for x in data)):
        return convert(node, *(_read_as(x, None) if x in carriers else x for x in inputs))

    scale, zero = first.like(quant.scale, np.float32), first.like(quant.zero_point)
    reals = [*(x.apply("DEQUANTIZE") for x in data), *inputs[len(data) :]]
    if node.kind == "Pad":
        reals = _padded(reals, 3)
        reals[2] = dequantized(first.like(0) if reals[2] is None else reals[2], scale, zero)
    if node.kind == "Clip":
        reals[1:] = [bound and dequantized(bound, scale, zero) for bound in reals[1:]]
    results = convert(node, *reals)
    results = results if isinstance(results, tuple) else (results,)
    return tuple(quantized(y, scale, zero) if y.is_float else y for y in results)
