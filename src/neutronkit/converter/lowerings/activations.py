"""Activation functions."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from neutronkit.converter.arrays import Value, innermost, reduce
from neutronkit.converter.lowerings.arithmetic import erf, log1p, require_float
from neutronkit.converter.node import Node, require
from neutronkit.converter.registry import lowers

_CLAMPS: dict[tuple[float, float], str] = {
    (0, math.inf): "RELU",
    (0, 6): "RELU6",
    (0, 1): "RELU_0_TO_1",
    (-1, 1): "RELU_N1_TO_1",
}


def clamp(x: Value, low: float, high: float) -> Value:
    if x.is_float and (low, high) in _CLAMPS:
        return x.apply(_CLAMPS[low, high])
    bounds: Any = np.finfo(x.dtype) if x.is_float else np.iinfo(x.dtype)
    x = x.apply("MAXIMUM", low) if low > float(bounds.min) else x
    return x.apply("MINIMUM", high) if high < float(bounds.max) else x


def relu(x: Value) -> Value:
    return clamp(x, 0, math.inf)


def sigmoid(x: Value) -> Value:
    return x.apply("LOGISTIC")


def tanh(x: Value) -> Value:
    return x.apply("TANH")


def leaky_relu(x: Value, alpha: float = 0.01) -> Value:
    return x.apply("LEAKY_RELU", alpha=alpha) if alpha else relu(x)


def thresholded_relu(x: Value, alpha: float = 1.0) -> Value:
    return (x > alpha).where(x, 0)


def hard_sigmoid(x: Value, alpha: float = 0.2, beta: float = 0.5) -> Value:
    # RELU6 fuses into the layer before it on every runtime, which RELU_0_TO_1 does not.
    return clamp(x * (6 * alpha) + 6 * beta, 0, 6) * (1 / 6)


def elu(x: Value, alpha: float = 1.0) -> Value:
    unit = x.apply("ELU")
    return unit if alpha == 1 else relu(x) + unit.apply("MINIMUM", 0) * alpha


def selu(x: Value, alpha: float = 1.67326319217681884, gamma: float = 1.05070102214813232) -> Value:
    return elu(x, alpha) * gamma


def celu(x: Value, alpha: float = 1.0) -> Value:
    if alpha > 0:
        return elu(x / alpha) * alpha
    return relu(x) + (((x / alpha).apply("EXP") - 1) * alpha).apply("MINIMUM", 0)


def swish(x: Value, alpha: float = 1.0) -> Value:
    return x * sigmoid(x * alpha)


def softplus(x: Value) -> Value:
    return relu(x) + log1p((-x.apply("ABS")).apply("EXP"))  # no overflow for large x


ACTIVATIONS: dict[str, Callable[..., Value]] = {
    "Celu": celu,
    "Elu": elu,
    "HardSigmoid": hard_sigmoid,
    "HardSwish": lambda x: x.apply("HARD_SWISH"),
    "LeakyRelu": leaky_relu,
    "Mish": lambda x: x * tanh(softplus(x)),
    "Relu": relu,
    "Selu": selu,
    "Sigmoid": sigmoid,
    "Softplus": softplus,
    "Softsign": lambda x: x / (x.apply("ABS") + 1),
    "Swish": swish,
    "Tanh": tanh,
    "ThresholdedRelu": thresholded_relu,
}
"""Each function's keyword arguments are its operator's attributes."""


@lowers(*ACTIVATIONS)
def activation(node: Node, x: Value) -> Value:
    if node.kind != "Relu":
        require_float(x)
    numbers = {name: value for name, value in node.attributes.items() if isinstance(value, float)}
    return ACTIVATIONS[node.kind](x, **numbers)


@lowers("Gelu", "com.microsoft.Gelu")
def gelu(node: Node, x: Value) -> Value:
    return x.apply("GELU", approximate=node.attr("approximate", "none") == "tanh")


@lowers("Erf", remark="within 4e-7")
def error_function(node: Node, x: Value) -> Value:
    return erf(x.astype(np.float32)).astype(x.dtype)


@lowers("Clip")
def clip(node: Node, x: Value, low: Value | None = None, high: Value | None = None) -> Value:
    if (low and not low.is_constant) or (high and not high.is_constant):
        x = x.apply("MAXIMUM", low) if low else x
        return x.apply("MINIMUM", high) if high else x
    return clamp(
        x,
        low.data.item() if low else node.attr("min", -math.inf),
        high.data.item() if high else node.attr("max", math.inf),
    )


@lowers("PRelu")
def prelu(node: Node, x: Value, slope: Value) -> Value:
    if x.is_float and slope.is_constant:
        return x.apply("PRELU", slope)
    return relu(x) + x.apply("MINIMUM", 0) * slope


def softmax(x: Value, axis: int, kind: str = "SOFTMAX") -> Value:
    size = x.shape[axis]
    if len(x.layout.axes[axis]) > 1 and x.layout.stored_runs([axis]) == ((size, 1),):
        rows = x.held_in(x.b.reshape(x.tensor, (x.size // size, size)))  # their order is no matter
    else:
        rows = innermost(x, axis)
    return rows.held_in(x.b.op(kind, [rows.tensor]))


@lowers("Softmax", "LogSoftmax", folds=False)
def normalized_exponential(node: Node, x: Value) -> Value:
    require_float(x)
    kind = "SOFTMAX" if node.kind == "Softmax" else "LOG_SOFTMAX"
    if node.opset >= 13:
        return softmax(x, node.axis(x.rank, -1), kind)
    axis = node.axis(x.rank, 1)  # older opsets normalize over all the axes from here on
    return softmax(x.reshape((*x.shape[:axis], -1)), axis, kind).reshape(x.shape)


@lowers("Hardmax", folds=False)
def hardmax(node: Node, x: Value) -> Value:
    axis = node.axis(x.rank, -1 if node.opset >= 13 else 1)
    rows = x if node.opset >= 13 else x.reshape((*x.shape[:axis], -1))
    size = rows.shape[axis]
    require(size < 2**24, "its axis is too long to count in float32")
    places = np.arange(size).reshape(-1, *[1] * (rows.rank - axis - 1))
    tops = (rows >= reduce("REDUCE_MAX", rows, [axis])).where(places, size)
    first = reduce("REDUCE_MIN", tops, [axis])
    return first.apply("EQUAL", places).astype(x.dtype).reshape(x.shape)
