"""TFLite Micro's fixed-point front end, bit for bit.

Its rounding is part of what a model learns: quiet bands hold little else. Integers are carried in
floats, which hold them exactly. Tables are rounded at the steps at which the original's are.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..base import Array
from .tables import first_bin

if TYPE_CHECKING:
    from .features import AudioFeatures

NOISE_RATES = (409, 983)
"""How fast the noise estimate of even and odd bands follows: 0.025 and 0.06, times 2^14."""
LEAST_SIGNAL = 819
"""The share of a band that noise reduction leaves: 0.05, times 2^14."""
_f32 = np.float32


class Microfrontend:
    """It keeps the estimate of each band's noise from one call to the next."""

    def __init__(self, how: AudioFeatures) -> None:
        self.taper, self.filters = _taper(how.window), _filters(how)
        self.twiddles = _twiddles(how.fft)
        self.correction = how.fft.bit_length() - 7
        """The bits that the FFT drops, less those that the filters add."""
        self.gains = _gains(10 - self.correction)
        fractions = np.arange(129) / 128
        self.log_errors = np.rint((np.log2(1 + fractions) - fractions) * 65536).astype(np.int64)
        self._has_gain_control, self._fft = how.pcan, how.fft
        self._noise = np.zeros(how.bands, np.int64)
        self._rates = np.resize(NOISE_RATES, how.bands)

    def __call__(self, frames: Array) -> Array:
        samples = np.clip(np.rint(frames * 32768), -32768, 32767).astype(np.int64)
        tapered = (samples * self.taper >> 12).astype(np.int16)
        shift = 15 - _bit_length(np.abs(tapered).max(axis=1, keepdims=True))
        scaled = np.zeros((len(frames), self._fft))
        scaled[:, : tapered.shape[1]] = (tapered << shift).astype(np.int16)
        spectrum = self._real_fft(scaled)
        sums = (spectrum.real**2 + spectrum.imag**2) @ self.filters.T
        roots = np.floor(np.sqrt(sums) + 0.5).astype(np.int64)
        bands = np.where(sums < 2**32, np.minimum(roots, 65535), roots) >> shift
        raised = bands << 10 & 0xFFFFFFFF
        noise = np.array([self._follow_noise(row) for row in raised])
        bands = np.maximum(np.maximum(raised - noise, 0) >> 10, bands * LEAST_SIGNAL >> 14)
        if self._has_gain_control:
            ratio = bands * self._gain(noise) >> (9 - self.correction) & 0xFFFFFFFF
            bands = np.where(ratio < 8192, ratio * ratio >> 20, (ratio >> 6) - 64)
        return self._log(bands << self.correction & 0xFFFFFFFF)

    def _follow_noise(self, bands: Array) -> Array:
        self._noise = bands * self._rates + self._noise * (16384 - self._rates) >> 14
        return np.asarray(self._noise)

    def _gain(self, noise: Array) -> Array:
        octave = _bit_length(noise)
        fraction = (noise << 11) >> octave & 1023
        start, slope, curve = np.moveaxis(self.gains[octave], -1, 0)
        return np.asarray(start + (((curve * fraction >> 5) + slope * 32) * fraction + 16384 >> 15))

    def _log(self, x: Array) -> Array:
        """64 ln x, and 0 for 0."""
        x = np.maximum(x, 1)
        whole = _bit_length(x) - 1
        fraction = (x << 16) >> whole & 0xFFFF
        low, high = self.log_errors[fraction >> 9], self.log_errors[(fraction >> 9) + 1]
        log2 = (whole << 16) + fraction + low + ((high - low) * (fraction & 511) >> 16)
        return np.asarray((log2 * 45426 + 32768 >> 16) * 64 + 32768 >> 16)

    def _real_fft(self, x: Array) -> Array:
        """From one complex FFT of half the length. Bin 0 is not right, and no filter reads it."""
        z, bins = self._complex_fft(x.view(np.complex128)), np.arange(self._fft // 4 + 1)
        low, high = _rounded(z[:, bins] * 16383), _rounded(z[:, -bins].conj() * 16383)
        even = _wrapped(low + high)
        odd = _rounded(_wrapped(low - high) * self.twiddles[bins + self._fft // 4])
        return np.hstack(
            [_floor((even + odd) / 2)[:, :-1], _floor((even - odd).conj() / 2)[:, ::-1]]
        )

    def _complex_fft(self, z: Array) -> Array:
        """In radix 4, with any radix 2 innermost. Each stage divides by its radix."""
        if (size := z.shape[-1]) == 1:
            return z
        radix = 2 if size % 4 else 4
        parts = self._complex_fft(z.reshape(*z.shape[:-1], -1, radix).swapaxes(-1, -2))
        parts = _rounded(parts * (32767 // radix))
        turns = np.outer(np.arange(1, radix), np.arange(size // radix)) * (self._fft // size)
        parts[..., 1:, :] = _rounded(parts[..., 1:, :] * self.twiddles[turns])
        return _wrapped(np.fft.fft(parts, axis=-2)).reshape(z.shape)


def _floor(z: Array) -> Array:
    return np.asarray(np.floor(z.real) + 1j * np.floor(z.imag))


def _wrapped(z: Array) -> Array:
    """As int16 holds it."""
    return np.asarray(z - 65536 * _floor(z / 65536 + (0.5 + 0.5j)))


def _rounded(product: Array) -> Array:
    return _wrapped(_floor(product / 32768 + (0.5 + 0.5j)))


def _bit_length(x: Array) -> Array:
    return np.asarray(np.frexp(x.astype(np.float64))[1], np.int64)


def _twiddles(size: int) -> Array:
    return _floor(32767 * np.exp(-2j * np.pi * np.arange(size) / size) + (0.5 + 0.5j))


def _twelve_bits(x: Array) -> Array:
    return np.asarray(np.floor(x * _f32(4096) + _f32(0.5)), np.int64)


def _taper(size: int) -> Array:
    angles = _f32(2 * np.pi) / _f32(size) * (np.arange(size, dtype=_f32) + _f32(0.5))
    return _twelve_bits(_f32(0.5) - _f32(0.5) * np.cos(angles, dtype=np.float64).astype(_f32))


def _filters(how: AudioFeatures) -> Array:
    def mel(hertz: Array) -> Array:
        logs = np.log1p(hertz.astype(_f32) / _f32(700), dtype=np.float64)
        return np.asarray(logs, _f32) * _f32(1127)

    low, high = mel(np.array([how.fmin, how.fmax]))
    edges = low + (high - low) / _f32(how.bands + 1) * np.arange(how.bands + 2, dtype=_f32)
    mels = mel(np.arange(how.fft // 2 + 1) * how.rate / how.fft)
    bins = np.flatnonzero(mels <= edges[-1])[first_bin(how) :]
    above = np.searchsorted(edges, mels[bins])
    falling = (edges[above] - mels[bins]) / (edges[above] - edges[above - 1])
    filters = np.zeros((how.bands + 2, len(mels)), np.int64)
    filters[above - 1, bins], filters[above, bins] = map(_twelve_bits, (falling, 1 - falling))
    return filters[1:-1]


def _gains(fraction_bits: int) -> Array:
    """2^21 (noise + 80)^-0.95, as a parabola for each octave of the noise."""
    points = np.floor(np.outer(2.0 ** np.arange(-1, 32), (1, 1.5, 2)))
    noise = (points / 2**fraction_bits).astype(_f32) + _f32(80)
    power = (noise.astype(np.float64) ** float(_f32(-0.95))).astype(_f32)
    start, middle, end = np.minimum(power * _f32(2**21) + _f32(0.5), 32767).astype(np.int64).T
    slope = 4 * (middle - start) - (end - start)
    return np.stack([start, slope, end - start - slope], axis=1)
