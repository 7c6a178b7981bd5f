"""ONNX Runtime's operators for weights of a few bits, and for scales computed at run time."""

import numpy as np

from neutronkit.converter.arrays import Value, dense, matmul, reduce
from neutronkit.converter.lowerings.quantized import WIDENED, dequantized
from neutronkit.converter.node import Node, require
from neutronkit.converter.registry import MICROSOFT, lowers
from neutronkit.graph import Array


@lowers(f"{MICROSOFT}MatMulNBits", remark="the weights become floats")
def matmul_few_bits(
    node: Node,
    x: Value,
    packed: Value,
    scales: Value,
    zeros: Value | None = None,
    block_numbers: Value | None = None,
    bias: Value | None = None,
) -> Value:
    depth, units, bits = node.required("K"), node.required("N"), node.attr("bits", 4)
    require(bits in (2, 4, 8), f"it is converted for 2, 4 and 8 bits, not for {bits}")
    require(not node.attr("weight_prepacked", 0), "its weights are packed for one processor")
    if bits < 8:
        x.b.note(WIDENED)
    steps = _unpacked(packed.known("weights").reshape(units, -1), bits)[:, :depth]
    blocks = np.arange(depth) // node.required("block_size")
    if block_numbers:
        blocks = block_numbers.known("g_idx")[:depth]
    middle: Array | int = 1 << (bits - 1)
    if zeros:
        stored = zeros.known("zero point").reshape(units, -1)
        middle = (stored if zeros.is_float else _unpacked(stored, bits))[:, blocks]
    weights = (steps - middle) * scales.known("scale").reshape(units, -1)[:, blocks]
    return dense(x, x.like(weights), bias)


def _unpacked(rows: Array, bits: int) -> Array:
    """The numbers in each row of bytes, lowest bits first."""
    fields = rows[:, :, None] >> np.arange(0, 8, bits, dtype=np.uint8)
    return np.asarray(fields & ((1 << bits) - 1), np.float32).reshape(len(rows), -1)


@lowers(f"{MICROSOFT}MatMulIntegerToFloat")
def matmul_to_float(
    node: Node,
    a: Value,
    b: Value,
    a_scale: Value,
    b_scale: Value,
    a_zero: Value | None = None,
    b_zero: Value | None = None,
    bias: Value | None = None,
) -> Value:
    a, b = dequantized(a, a_scale, a_zero, axis=-2), dequantized(b, b_scale, b_zero, axis=-1)
    return matmul(a, b) + (bias or 0)


@lowers(f"{MICROSOFT}DynamicQuantizeMatMul")
def dynamic_matmul(
    node: Node,
    a: Value,
    b: Value,
    scale: Value,
    zero: Value | None = None,
    bias: Value | None = None,
) -> Value:
    return matmul(_rounded_to_bytes(a), dequantized(b, scale, zero, axis=-1)) + (bias or 0)


def _rounded_to_bytes(x: Value) -> Value:
    """What DynamicQuantizeLinear leaves of `x`: 256 levels that cover its range, and zero."""
    low = reduce("REDUCE_MIN", x, range(x.rank)).apply("MINIMUM", 0)
    high = reduce("REDUCE_MAX", x, range(x.rank)).apply("MAXIMUM", 0)
    step = ((high - low) / 255).apply("MAXIMUM", 1e-30)
    lowest = (low / step).apply("ROUND")
    return (x / step).apply("ROUND").clip(lowest, lowest + 255) * step
