"""Element-wise arithmetic, comparisons and logic."""

import functools
import math
from collections.abc import Callable

import numpy as np

from neutronkit.converter.arrays import Value
from neutronkit.converter.node import Node, require
from neutronkit.converter.registry import lowers
from neutronkit.converter.tensors import numpy_type

_DIRECT = {
    "Add": "ADD",
    "And": "LOGICAL_AND",
    "Div": "DIV",
    "Greater": "GREATER",
    "GreaterOrEqual": "GREATER_EQUAL",
    "Less": "LESS",
    "LessOrEqual": "LESS_EQUAL",
    "Mul": "MUL",
    "Not": "LOGICAL_NOT",
    "Or": "LOGICAL_OR",
    "Sub": "SUB",
    "Equal": "EQUAL",
    "Xor": "NOT_EQUAL",
}
_VARIADIC = {"Max": "MAXIMUM", "Mean": "ADD", "Min": "MINIMUM", "Sum": "ADD"}
# erf(x) = tanh(x * P(x * x)). We fitted P, highest power first, for the least worst-case error.
_ERF_POLYNOMIAL = (
    1.53345314e-7,
    -5.87820963e-6,
    8.89755325e-5,
    -6.23457634e-4,
    -1.87550056e-4,
    0.102767302,
    1.1283794,
)
_ERF_SATURATES = 5.0


def require_float(x: Value) -> None:
    require(x.is_float, f"it is converted for floats, not for {x.dtype}")


@lowers(*_DIRECT)
def direct(node: Node, a: Value, *others: Value) -> Value:
    require(len(others) == (node.kind != "Not"), "it has the wrong number of inputs")
    if node.kind in ("Add", "Mul") and a.is_constant:
        a, others = others[0], (a,)
    return a.apply(_DIRECT[node.kind], *others)


@lowers(*_VARIADIC)
def variadic(node: Node, *inputs: Value) -> Value:
    result = functools.reduce(lambda a, b: a.apply(_VARIADIC[node.kind], b), inputs)
    return result / len(inputs) if node.kind == "Mean" else result


def absolute(x: Value) -> Value:
    if x.is_float:
        return x.apply("ABS")
    return x if x.dtype.kind == "u" else x.apply("MAXIMUM", -x)


def sign(x: Value) -> Value:
    return x.apply("SIGN") if x.is_float else x.clip(-(x.dtype.kind == "i"), 1)


def erf(x: Value) -> Value:
    x = x.clip(-_ERF_SATURATES, _ERF_SATURATES)
    square, (first, second, *rest) = x * x, _ERF_POLYNOMIAL
    factor = square * first + second
    for coefficient in rest:
        factor = factor * square + coefficient
    return (factor * x).apply("TANH")


def log1p(x: Value) -> Value:
    return (x + 1).apply("LOG")


def _sqrt(x: Value) -> Value:
    return x.apply("SQRT")


def _exp(x: Value) -> Value:
    return x.apply("EXP")


def _asinh(x: Value) -> Value:
    return (absolute(x) + _sqrt(x * x + 1)).apply("LOG") * sign(x)


def _is_infinite(x: Value, detect_negative: int = 1, detect_positive: int = 1) -> Value:
    most = float(np.finfo(np.float32).max)
    above = x > (most if detect_positive else math.inf)
    return above | (x < (-most if detect_negative else -math.inf))


_OF_FLOATS: dict[str, Callable[..., Value]] = {
    **{
        name: functools.partial(lambda kind, x: x.apply(kind), name.upper())
        for name in ("Ceil", "Cos", "Exp", "Floor", "Log", "Round", "Sin", "Sqrt")
    },
    "Acos": lambda x: _sqrt(1 - x * x).apply("ATAN2", x),
    "Acosh": lambda x: (x + _sqrt(x * x - 1)).apply("LOG"),
    "Asin": lambda x: x.apply("ATAN2", _sqrt(1 - x * x)),
    "Asinh": _asinh,
    "Atan": lambda x: x.apply("ATAN2", x.clip(1, 1)),  # ATAN2 does not broadcast
    "Atanh": lambda x: ((x + 1) / (1 - x)).apply("LOG") * 0.5,
    "Cosh": lambda x: (_exp(x) + _exp(-x)) * 0.5,
    "Expm1": lambda x: (x * 0.5).apply("TANH") * (_exp(x) + 1),
    "IsInf": _is_infinite,
    "IsNaN": lambda x: x.apply("NOT_EQUAL", x),
    "Log1p": log1p,
    "Reciprocal": lambda x: 1 / x,
    "Sinh": lambda x: (_exp(x) - _exp(-x)) * 0.5,
    "Tan": lambda x: x.apply("SIN") / x.apply("COS"),
}
_OF_NUMBERS: dict[str, Callable[..., Value]] = {"Abs": absolute, "Neg": Value.__neg__, "Sign": sign}


@lowers(*_OF_FLOATS)
def function_of_floats(node: Node, x: Value) -> Value:
    require_float(x)
    return _OF_FLOATS[node.kind](x, **node.attributes)


@lowers(*_OF_NUMBERS)
def function_of_numbers(node: Node, x: Value) -> Value:
    return _OF_NUMBERS[node.kind](x)


def power(x: Value, exponent: float) -> Value:
    """Common exponents become operators that have quantized kernels."""
    if exponent in (1, 2, 3, 4):
        return functools.reduce(Value.__mul__, [x] * int(exponent))
    if not x.is_float and exponent > 4:  # by squaring, as POW has no kernel for int64
        root = power(x, exponent // 2)
        return root * root * x if exponent % 2 else root * root
    if x.is_float and exponent in (0.5, -0.5):
        return x.apply("SQRT" if exponent > 0 else "RSQRT")
    return 1 / x if exponent == -1 else x.apply("POW", exponent)


@lowers("Pow")
def pow_(node: Node, x: Value, y: Value) -> Value:
    is_fixed = y.is_constant and y.size == 1
    is_whole = not y.is_float or (is_fixed and y.data.item() in range(1, 64))
    working = x.dtype if is_whole else np.float32
    base = x.astype(working)
    if is_fixed:
        return power(base, y.data.item()).with_rank(y.rank).astype(x.dtype)
    return base.apply("POW", y.astype(working)).astype(x.dtype)


@lowers("Mod")
def mod(node: Node, a: Value, b: Value) -> Value:
    if node.attr("fmod", 0) == 1:
        return absolute(a).apply("FLOOR_MOD", absolute(b)) * sign(a)
    return a.apply("FLOOR_MOD", b)


@lowers("Where")
def where(node: Node, condition: Value, a: Value, b: Value) -> Value:
    if condition.is_constant and (condition.data.all() or not condition.data.any()):
        chosen = a if condition.data.all() else b
        if chosen.shape == np.broadcast_shapes(condition.shape, a.shape, b.shape):
            return chosen
    return condition.where(a, b)


@lowers("Cast", remark="every float type is computed as float32")
def cast(node: Node, x: Value) -> Value:
    dtype = numpy_type(node.required("to"))
    require("float" not in dtype.name or dtype.itemsize > 1, f"TFLite has no {dtype}")
    if x.is_float and dtype.kind in "iu" and dtype.itemsize < 4:
        x = x.astype(np.int32)  # out of range, ONNX Runtime wraps and some TFLite kernels saturate
    return x.astype(dtype)


@lowers("CastLike")
def cast_like(node: Node, x: Value, like: Value) -> Value:
    return x.astype(like.dtype)


@lowers("BitShift", remark="by a constant")
def bit_shift(node: Node, x: Value, bits: Value) -> Value:
    counts = bits.known("shift").astype(np.int64)
    require(((counts >= 0) & (counts < min(31, 8 * x.dtype.itemsize))).all(), "it shifts too far")
    factor = 2**counts
    kind = "MUL" if node.required("direction") == "LEFT" else "FLOOR_DIV"
    return x.widened().apply(kind, factor).astype(x.dtype)


@lowers("BitwiseAnd", "BitwiseOr", "BitwiseXor", "BitwiseNot")
def bitwise(node: Node, a: Value, b: Value | None = None) -> Value:
    if b is None:
        return a.like(np.invert(np.zeros((), a.dtype))) - a
    differing = a.apply("BITWISE_XOR", b)
    if node.kind == "BitwiseXor":
        return differing
    # a + b = (a ^ b) + 2 * (a & b), and halving first keeps the sum from overflowing.
    halves = [x.apply("FLOOR_DIV", 2) for x in (a, b, differing)]
    both = halves[0] - halves[2] + halves[1] + a.apply("FLOOR_MOD", 2) * b.apply("FLOOR_MOD", 2)
    return both if node.kind == "BitwiseAnd" else both + differing
