"""What c/sound.c needs to know of a front end: the tables that Python computes with."""

import math

import numpy as np

from neutronkit.firmware.literals import constant_array
from neutronkit.frontends.audio import AudioFeatures, microfrontend, tables
from neutronkit.graph import Array, Tensor


def sound_settings(how: AudioFeatures, tensor: Tensor, denoises: bool) -> dict[str, object]:
    """The template's variables, and the bytes of its buffers and tables."""
    values = how.bands + how.energy if how.features == "mfcc" else how.width
    sees_all_frames = how.normalize != "none" or how.top_db > 0
    masks = denoises and how.features == "stft" and not how.complex
    arrays, settings = _float_tables(how, denoises), {}
    ram = 2 * how.span + 4 * values + 12 * how.fft
    if how.features == "microfrontend":
        fixed = microfrontend.Microfrontend(how)
        arrays, ram = _fixed_point_tables(fixed, how), 2 * how.span + 8 * values + 4 * how.fft
        settings = {"correction": fixed.correction, "noise_rates": microfrontend.NOISE_RATES}
        settings["least_signal"] = microfrontend.LEAST_SIGNAL
    ram += 4 * how.frames * (values + 1) if sees_all_frames else tensor.nbytes * (how.frames > 1)
    ram += 4 * (how.frames * how.hop + how.span) * denoises + 8 * tensor.size * masks
    return settings | {
        "values": values,
        "sees_all_frames": sees_all_frames,
        "masks": masks,
        "steps": how.steps,
        "delay": how.samples,
        "largest_radix": _largest_prime_factor(how.fft),
        "tables": "\n".join(constant_array(name, array) for name, array in arrays.items()),
        "input_ram": ram,
        "input_flash": sum(array.nbytes for array in arrays.values()),
    }


def _float_tables(how: AudioFeatures, denoises: bool) -> dict[str, Array]:
    if how.features in ("waveform", "microfrontend"):
        return {}
    twiddles = np.exp(-2j * np.pi * np.arange(how.fft) / how.fft)
    arrays = {"taper": tables.taper(how), "twiddles": twiddles.view(np.float64)}
    if denoises:
        arrays["synthesis_taper"] = tables.synthesis_taper(how)
    if how.features == "mfcc":
        arrays["cosines"] = tables.cosines(how)
    # C compilers warn of a literal that is too small for a float, as a rounded 0 may be.
    arrays = {name: (a * (abs(a) > 1e-30)).astype(np.float32) for name, a in arrays.items()}
    if how.features != "stft":
        arrays |= _sparse(tables.mel_filters(how).astype(np.float32))
    return arrays


def _fixed_point_tables(fixed: microfrontend.Microfrontend, how: AudioFeatures) -> dict[str, Array]:
    arrays = {"taper": fixed.taper, "twiddles": fixed.twiddles.view(np.float64)}
    arrays |= {"log_errors": fixed.log_errors, **({"gains": fixed.gains} if how.pcan else {})}
    narrow = {name: array.astype(np.int16) for name, array in arrays.items()}
    return narrow | _sparse(fixed.filters.astype(np.int16))


def _sparse(filters: Array) -> dict[str, Array]:
    """Only the bins under each band's triangle."""
    used = [np.flatnonzero(band) for band in filters]
    first, end = np.array([(at[0], at[-1] + 1) if at.size else (0, 0) for at in used], np.uint16).T
    weights = np.concatenate([band[a:b] for band, a, b in zip(filters, first, end, strict=True)])
    return {"first_bins": first, "end_bins": end, "weights": weights}


def _largest_prime_factor(number: int) -> int:
    for factor in range(2, math.isqrt(number) + 1):
        if number % factor == 0:
            return _largest_prime_factor(number // factor)
    return number
