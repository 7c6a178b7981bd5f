"""The constants of a front end: its taper, its mel filters and its cosine transform."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..base import Array

if TYPE_CHECKING:
    from .features import AudioFeatures


def taper(how: AudioFeatures) -> Array:
    """What a frame is multiplied by, with any zeros around the window."""
    period = how.window - 1 if how.symmetric else how.window
    hann = 0.5 - 0.5 * np.cos(2 * np.pi * np.arange(how.window) / period)
    shapes = {"hann": hann, "hamming": 0.08 + 0.92 * hann, "povey": hann**0.85}
    shapes |= {"sqrt-hann": np.sqrt(hann), "none": np.ones(how.window)}
    before = (how.span - how.window) // 2
    return np.pad(shapes[how.taper], (before, how.span - how.window - before))


def synthesis_taper(how: AudioFeatures) -> Array:
    """With this, overlapping frames add up to the sound that they were cut from."""
    window, phase = taper(how), np.arange(how.span) % how.hop
    return np.asarray(window / np.maximum(np.bincount(phase, window**2), 1e-12)[phase])


def mel_filters(how: AudioFeatures) -> Array:
    """A triangle over the FFT's bins for each band."""
    hertz = np.arange(how.fft // 2 + 1) * how.rate / how.fft
    to_mel, to_hertz = (_slaney, _from_slaney) if how.mel == "slaney" else (_htk, _from_htk)
    edges = np.linspace(to_mel(how.fmin), to_mel(how.fmax), how.bands + 2)
    corners = to_hertz(edges)
    is_straight_in_hertz = how.mel in ("slaney", "htk-hertz")
    x, at = (hertz, corners) if is_straight_in_hertz else (to_mel(hertz), edges)
    filters = np.array([np.interp(x, at[i : i + 3], (0, 1, 0)) for i in range(how.bands)])
    if how.mel == "speech-commands":
        filters[:, : first_bin(how)] = 0
    return filters * (2 / (corners[2:] - corners[:-2]))[:, None] if how.equal_area else filters


def first_bin(how: AudioFeatures) -> int:
    """TensorFlow's C++ front ends skip the bin nearest to the lowest frequency."""
    return int(1.5 + how.fmin * how.fft / how.rate)


def cosines(how: AudioFeatures) -> Array:
    """A row for each coefficient, over the bands and then the frame's energy if that is used."""
    orders = np.arange(how.coefficients)[:, None]
    angles = np.pi * orders * (np.arange(how.bands) + 0.5) / how.bands
    matrix: Array = np.sqrt(2 / how.bands) * np.cos(angles)
    if how.orthonormal:
        matrix[0] /= np.sqrt(2)
    if how.lifter:
        matrix *= 1 + how.lifter / 2 * np.sin(np.pi * orders / how.lifter)
    if how.energy:
        matrix = np.hstack([matrix * (orders > 0), orders == 0])
    return matrix


def _htk(hertz: Array | float) -> Array:
    return np.asarray(1127 * np.log1p(hertz / 700))


def _from_htk(mel: Array) -> Array:
    return np.asarray(700 * np.expm1(mel / 1127))


def _slaney(hertz: Array | float) -> Array:
    """Linear up to 1 kHz, and logarithmic above."""
    above = np.log(np.maximum(hertz, 1000) / 1000) * 27 / np.log(6.4)
    return np.asarray(np.minimum(hertz, 1000) * 0.015 + above)


def _from_slaney(mel: Array) -> Array:
    return np.asarray(np.minimum(mel, 15) / 0.015 * 6.4 ** (np.maximum(mel - 15, 0) / 27))
