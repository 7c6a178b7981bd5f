"""Normalizations."""

import functools
from collections.abc import Sequence

from neutronkit.converter.arrays import Value, pad, part, reduce
from neutronkit.converter.lowerings.arithmetic import power
from neutronkit.converter.node import Node, Unsupported, require
from neutronkit.converter.registry import lowers

_TINY = 1e-30  # keeps 0 / 0 from being NaN, where ONNX gives 0


def _per_channel(parameter: Value, rank: int) -> Value:
    return parameter.reshape((-1, *[1] * (rank - 2))) if parameter.rank == 1 else parameter


def standardized(x: Value, axes: Sequence[int], epsilon: float) -> tuple[Value, Value, Value]:
    """`x` with mean 0 and variance 1, its mean, and the reciprocal of its deviation."""
    mean = reduce("MEAN", x, axes)
    centred = x - mean
    scale = reciprocal_rms(centred, axes, epsilon)
    return centred * scale, mean, scale


def reciprocal_rms(x: Value, axes: Sequence[int], epsilon: float) -> Value:
    return (reduce("MEAN", x * x, axes) + epsilon).apply("RSQRT")


def _epsilon(node: Node) -> float:
    return node.attr("epsilon", 1e-5)


@lowers("BatchNormalization", remark="inference mode", folds=False)
def batch_norm(node: Node, x: Value, scale: Value, bias: Value, mean: Value, var: Value) -> Value:
    if node.attr("training_mode", 0) or node.wants(1):
        raise Unsupported("it is in training mode", "Call model.eval() before you export.")
    factor = scale * (var + _epsilon(node)).apply("RSQRT")
    return x * _per_channel(factor, x.rank) + _per_channel(bias - mean * factor, x.rank)


@lowers("InstanceNormalization")
def instance_norm(node: Node, x: Value, scale: Value, bias: Value) -> Value:
    result, _, _ = standardized(x, range(2, x.rank), _epsilon(node))
    return result * _per_channel(scale, x.rank) + _per_channel(bias, x.rank)


@lowers("GroupNormalization")
def group_norm(node: Node, x: Value, scale: Value, bias: Value) -> Value:
    groups = node.required("num_groups")
    result, _, _ = standardized(x.reshape((x.shape[0], groups, -1)), [2], _epsilon(node))
    if scale.size == groups:  # opset 18 has a scale for each group
        return (result * _per_channel(scale, 3) + _per_channel(bias, 3)).reshape(x.shape)
    return result.reshape(x.shape) * _per_channel(scale, x.rank) + _per_channel(bias, x.rank)


@lowers("LayerNormalization")
def layer_norm(node: Node, x: Value, scale: Value, bias: Value | None = None) -> tuple[Value, ...]:
    result, mean, factor = standardized(x, range(node.axis(x.rank, -1), x.rank), _epsilon(node))
    return result * scale + (bias or 0), mean, factor


@lowers("RMSNormalization")
def rms_norm(node: Node, x: Value, scale: Value) -> Value:
    return x * reciprocal_rms(x, range(node.axis(x.rank, -1), x.rank), _epsilon(node)) * scale


@lowers("LpNormalization")
def lp_norm(node: Node, x: Value) -> Value:
    axis, p = node.axis(x.rank, -1), node.attr("p", 2)
    require(p in (1, 2), f"p must be 1 or 2, not {p}")
    if p == 1:
        return x / (reduce("SUM", x.apply("ABS"), [axis]) + _TINY)
    return x * (reduce("SUM", x * x, [axis]) + _TINY).apply("RSQRT")


@lowers("LRN", folds=False)
def local_response_norm(node: Node, x: Value) -> Value:
    size = node.required("size")
    alpha = node.attr("alpha", 1e-4) / size
    beta, bias = node.attr("beta", 0.75), node.attr("bias", 1.0)
    if size % 2 and x.rank == 4:
        rows = x.settled((0, 2, 3, 1))
        options = {"radius": size // 2, "bias": bias, "alpha": alpha, "beta": beta}
        return rows.held_in(x.b.op("LOCAL_RESPONSE_NORMALIZATION", [rows.tensor], **options))
    squares = pad(x * x, {1: ((size - 1) // 2, size // 2)})
    shifted = (part(squares, 1, k, k + x.shape[1]) for k in range(size))
    sums = functools.reduce(Value.__add__, shifted)
    return x * power(sums * alpha + bias, -beta)
