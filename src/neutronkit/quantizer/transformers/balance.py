"""Changes of basis that leave a product as it is, and make its factors easier to round."""

from functools import lru_cache

import numpy as np

from neutronkit.graph import Array

_DAMPING = 0.01
_FLOAT_ERROR = 1e-6


@lru_cache(maxsize=64)  # each trial asks for the same ones
def rotation(size: int, seed: int = 0) -> Array:
    """A random orthogonal matrix. It spreads a few large channels evenly over all."""
    normal = np.random.default_rng([seed, size]).standard_normal((size, size), np.float32)
    q, r = np.linalg.qr(normal)
    return np.asarray(q * np.sign(np.diag(r)))


def rotation_keeping_mean(size: int, seed: int = 0) -> Array:
    """A rotation that leaves the mean of the channels as it is."""
    q = rotation(size, seed)
    ones = np.full(size, size**-0.5, np.float32)
    mirror = ones @ q - ones  # reflecting across this takes the image of `ones` back to it
    return np.asarray(q - 2 * np.outer(q @ mirror, mirror) / (mirror @ mirror))


def balanced(first: Array, second: Array) -> Array:
    """The matrix A for which rounding `x @ A` and `y @ inv(A).T` harms the product x.y least.

    The arguments are the second moments of x and y. Rounding noise grows with the product of the
    two energies, which is least when both have the same moments.
    """
    first, second = _damped(first), _damped(second)
    root = _power(first, 0.5)
    matrix = np.linalg.solve(root, _power(root @ second @ root, 0.25)) @ rotation(len(first))
    return np.asarray(matrix / np.sqrt(np.trace(matrix.T @ first @ matrix) / len(first)))


def balanced_pairs(first: Array, second: Array, partners: Array) -> Array:
    """Like `balanced`, but diagonal, and alike for channels that rotary positions mix."""
    ours, theirs = np.diag(_damped(first)), np.diag(_damped(second))
    return np.diag(((theirs + theirs[partners]) / (ours + ours[partners])) ** 0.25)


def covariance(mean: Array, moments: Array) -> Array:
    """Of nearly constant values, the subtraction leaves only float32's error, of either sign."""
    values, vectors = np.linalg.eigh(moments - np.outer(mean, mean))
    return np.asarray(vectors * np.maximum(values, _FLOAT_ERROR * np.mean(mean**2)) @ vectors.T)


def _damped(moments: Array) -> Array:
    """Directions that the samples never took may still occur."""
    floor = _DAMPING * np.trace(moments) / len(moments) + 1e-20
    return np.asarray(moments.astype(np.float64) + floor * np.eye(len(moments)))


def _power(symmetric: Array, exponent: float) -> Array:
    values, vectors = np.linalg.eigh(symmetric)
    return np.asarray(vectors * values**exponent @ vectors.T)
