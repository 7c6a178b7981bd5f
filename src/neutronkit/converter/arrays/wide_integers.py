"""The operators that TFLite has for int32, but not for int64."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from neutronkit.converter.node import require
from neutronkit.converter.options import spell_flag
from neutronkit.graph import Array

if TYPE_CHECKING:
    from neutronkit.converter.arrays.value import Value

KINDS = frozenset({"BITWISE_XOR", "DIV", "FLOOR_DIV", "POW"})
_INT32_LIMIT = 2**31
_PRIMES = (2**32 - 5, 2**32 - 17)  # a residue times half of one still fits int64


def fit(kind: str, a: Value, b: Value) -> bool:
    """Whether int32 gives the same result, whatever the model's inputs are."""
    if kind == "BITWISE_XOR" and a.dtype == np.uint32:
        return True
    if kind == "POW":
        return bool(a.largest ** min(b.largest, 31) < _INT32_LIMIT and b.largest < _INT32_LIMIT)
    return max(a.largest, b.largest) < _INT32_LIMIT


def exactly(kind: str, a: Value, b: Value) -> Value:
    """From the operators that int64 does have."""
    if kind == "POW":
        return _power(a, b)
    divides = kind in ("DIV", "FLOOR_DIV") and b.is_constant
    require(
        divides and all((b.data.astype(np.int64) % prime).all() for prime in _PRIMES),
        f"TFLite has no {kind} for {a.dtype}, and its values may not fit int32. If they always "
        f"do, cast them in the model, or use {spell_flag('--cast-int64-to-int32')}",
    )
    x, divisor = a.astype(np.int64), b.data.astype(np.int64)
    remainder = x.apply("FLOOR_MOD", divisor)
    quotient = _quotient(x, remainder, divisor)
    if kind == "DIV":  # which rounds towards zero
        quotient = quotient + ((quotient < 0) & remainder.apply("NOT_EQUAL", 0)).astype(np.int64)
    return quotient.astype(a.dtype)


def _power(base: Value, exponent: Value) -> Value:
    """By squaring. Of a larger exponent only the parity counts: all bases but 0 and ±1 overflow."""
    parity = exponent.apply("FLOOR_MOD", 2)
    left = (exponent < 0).where(parity, exponent.apply("MINIMUM", parity + 62))
    result = base.like(1)
    for bit in (32, 16, 8, 4, 2, 1):
        is_set = left >= bit
        result, left = result * result * is_set.where(base, 1), is_set.where(left - bit, left)
    return ((exponent < 0) & ((base > 1) | (base < -1))).where(base.like(0), result)


def _quotient(x: Value, remainder: Value, divisor: Array) -> Value:
    """(x - remainder) / divisor, by the Chinese remainder theorem.

    Modulo a prime, a division that leaves nothing over is a multiplication by the inverse.
    """

    def divided(a: Value, b: Value, by: object, prime: int) -> Value:
        half = prime // 2
        invert = np.vectorize(lambda n: (pow(int(n), -1, prime) + half) % prime - half, [np.int64])
        difference = a.apply("FLOOR_MOD", prime) - b.apply("FLOOR_MOD", prime)
        inverse: Array = invert(by)
        return (difference * inverse).apply("FLOOR_MOD", prime)

    first, second = _PRIMES
    low, other = (divided(x, remainder, divisor, prime) for prime in _PRIMES)
    high = divided(other, low, first, second)
    return low + (high - (high > second // 2).astype(np.int64) * second) * first
