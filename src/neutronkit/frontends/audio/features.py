"""One pipeline from sound to a model's input. The libraries' conventions are its settings.

frame, taper, FFT, mel filters  |  level, logarithm, cosine transform, mean and std
once for each frame             |  once for each input, as some steps see all its frames
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..base import Array, FrontEnd, Input
from . import tables
from .files import sound_blocks
from .microfrontend import Microfrontend

_TITLES = {"logmel": "log-mel", "mfcc": "MFCC", "stft": "STFT"}
_WIDTH_KEYS = {"mfcc": "coefficients", "stft": "fft", "waveform": "window"}
_USUAL_STRIDE_SECONDS = 0.1
_FRAMES_AT_ONCE = 256
_LIMITS = {"rate": 384_000, "window": 1 << 21, "fft": 1 << 14, "bands": 1024, "frames": 1 << 16}


@dataclass(frozen=True)
class AudioFeatures(FrontEnd):
    """The fields are the keys of --features, which docs/reference/audio-features.md explains."""

    kind = "audio"
    suffixes = (".flac", ".wav")

    features: Literal["logmel", "mfcc", "stft", "microfrontend", "waveform"]
    rate: int
    window: int
    hop: int
    fft: int
    origin: str = ""
    """The preset or convention that the settings started from."""

    pad: int = 0
    centered_window: bool = False
    gain: float = 1.0
    remove_dc: bool = False
    preemphasis: float = 0.0
    taper: Literal["hann", "hamming", "povey", "sqrt-hann", "none"] = "hann"
    symmetric: bool = False
    complex: bool = False
    power: int = 1

    bands: int = 40
    fmin: float = 0.0
    fmax: float = 0.0
    mel: Literal["htk", "htk-hertz", "slaney", "speech-commands"] = "htk"
    equal_area: bool = False
    pcan: bool = True

    normalize: Literal["none", "peak", "loudest"] = "none"
    log: Literal["none", "ln", "log10", "db"] = "none"
    offset: float = 0.0
    floor: float = 1e-30
    top_db: float = 0.0
    coefficients: int = 13
    orthonormal: bool = False
    lifter: float = 0.0
    energy: bool = False
    mean: float = 0.0
    std: float = 1.0
    min: float | None = None
    max: float | None = None

    frames: int = 1
    axes: Literal["tfc", "ftc", "tcf", "fct", "ctf", "cft"] = "tfc"
    """The order of time, frequency, and a complex number's parts."""
    stride: int = 0
    """Frames from one input to the next. 0 until it is fitted to a model."""

    smooth: float = 0.3
    threshold: float = 0.8
    refractory: float = 1.0

    def __post_init__(self) -> None:
        if demand := next((text for holds, text in self._demands() if not holds), None):
            raise ValueError(demand)

    def _demands(self) -> Iterator[tuple[bool, str]]:
        for key, value in vars(self).items():
            yield not isinstance(value, float) or math.isfinite(value), f"{key} must be finite"
        for key, most in _LIMITS.items():
            yield 0 <= getattr(self, key) <= most, f"{key} must be from 1 to {most:,}"
        yield min(self.rate, self.bands, self.frames) > 0, "rate, bands and frames must not be 0"
        yield 0 <= self.stride <= self.frames, f"stride must be from 1 to {self.frames} frames"
        yield min(self.std, self.gain, self.floor) > 0, "std, gain and floor must be above 0"
        yield min(self.offset, self.top_db) >= 0, "offset and top_db must not be negative"
        yield 0 <= self.smooth <= 60 and self.refractory >= 0, "smooth and refractory are seconds"
        yield self.min is None or self.max is None or self.min < self.max, "min must be below max"
        yield 0 <= self.threshold < 1, "threshold must be from 0 to below 1"
        if self.features == "waveform" and not self.window:  # the model will tell
            return
        yield self.window > 0, "window must not be 0"
        yield 0 < self.hop <= self.span, f"hop must be from 1 to the window's {self.span} samples"
        yield 0 <= self.pad < self.span, f"pad must be below the window's {self.span} samples"
        if self.features == "waveform":
            return
        yield 1 < self.window <= self.fft, f"window must be from 2 to fft, which is {self.fft}"
        yield self.power in (1, 2), "power must be 1 for magnitudes, or 2"
        yield not self.complex or self.log == "none", "a complex STFT has no log"
        if self.features != "stft":
            top = self.rate / 2
            yield 0 <= self.fmin < self.fmax <= top, f"fmin and fmax must rise, from 0 to {top:g}"
        if self.features == "mfcc":
            yield 0 < self.coefficients <= self.bands, "coefficients must be from 1 to bands"
        if self.features == "microfrontend":
            yield self.fft.bit_count() == 1 and self.fft >= 64, "window must be over 32 samples"

    def __str__(self) -> str:
        sound = f"{self.rate / 1000:g} kHz sound"
        if self.features == "waveform":
            return f"{sound}, {self.window} samples every {self.hop}"
        window, hop = (
            f"{1000 * samples / self.rate:.4g} ms" for samples in (self.window, self.hop)
        )
        return (
            f"{_TITLES.get(self.features, self.features)} of {sound} ({self.origin}): "
            f"{self.frames} x {self.width}, window {window}, hop {hop}"
        )

    @property
    def span(self) -> int:
        """The samples in a frame."""
        return self.fft if self.centered_window else self.window

    @property
    def width(self) -> int:
        """The values that a frame gives."""
        bins = (self.fft // 2 + 1) * (1 + self.complex)
        widths = {"waveform": self.window, "stft": bins, "mfcc": self.coefficients}
        return widths.get(self.features, self.bands)

    @property
    def samples(self) -> int:
        """The samples behind one input."""
        return (self.frames - 1) * self.hop + self.span

    @property
    def seconds(self) -> float:
        """The time from one input to the next."""
        return self.stride * self.hop / self.rate

    @property
    def log_scale(self) -> float:
        """What turns a natural logarithm into `log`. 0 for none."""
        scales = {"ln": 1, "log10": 1 / math.log(10), "db": 20 / self.power / math.log(10)}
        return scales.get(self.log, 0)

    @property
    def steps(self) -> dict[str, int]:
        """For each axis, how far apart neighbours lie in the flat input."""
        sizes = [self._sizes(self.frames)[axis] for axis in self.axes]
        return {axis: math.prod(sizes[at + 1 :]) for at, axis in enumerate(self.axes)}

    @cached_property
    def positions(self) -> Array:
        """Where each frame's values lie in the flat input."""
        t, f, c = np.indices(list(self._sizes(self.frames).values()))
        flat = t * self.steps["t"] + f * self.steps["f"] + c * self.steps["c"]
        return np.reshape(flat, (self.frames, -1))

    def _sizes(self, frames: int) -> dict[str, int]:
        return {"t": frames, "f": self.width // (1 + self.complex), "c": 1 + self.complex}

    def fitted(self, shape: Sequence[int], *, is_stateful: bool = False) -> AudioFeatures:
        """With the frames and the order of an input of this shape, and a stride."""
        size, sides = math.prod(shape), [side for side in shape if side != 1]
        if self.features == "waveform" and not self.window and len(sides) == 1:
            whole = replace(self, window=size, hop=self.hop or size)
            return whole.fitted(shape, is_stateful=is_stateful)
        frames, rest = divmod(size, self.width or size + 1)
        sizes = self._sizes(frames)
        for axes in () if rest else (self.axes, *map("".join, itertools.permutations("tfc"))):
            if len(sides) < 2 or sides == [sizes[axis] for axis in axes if sizes[axis] != 1]:
                usual = max(1, round(_USUAL_STRIDE_SECONDS * self.rate / self.hop))
                if is_stateful and self.stride not in (0, frames):
                    raise ValueError(f"a model with states sees each frame once: stride={frames}")
                stride = self.stride or (frames if is_stateful else min(frames, usual))
                return replace(self, frames=frames, axes=axes, stride=stride)  # type: ignore[arg-type]
        raise ValueError(
            f"a frame of {self.features} has {self.width or 'one axis of'} values, which does not "
            f"fit the model's input of {list(shape)}. Set {_WIDTH_KEYS.get(self.features, 'bands')}"
            "= and the other keys as they were in training"
        )

    def read(self, path: Path) -> Iterator[Array]:
        return self.inputs(sound_blocks(path, self.rate))

    def prepare(self, content: Array, inputs: Sequence[Input]) -> list[Array]:
        return [inputs[0].stored(content.reshape(inputs[0].shape))]

    def inputs(self, blocks: Iterable[Array], stride: int | None = None) -> Iterator[Array]:
        """The flat inputs for a sound, `stride` frames apart. Silence fills a short sound up."""
        analyse, stride = self._analyser(), stride or self.stride or self.frames
        rows: list[Array] = []
        for frames in self._framed(blocks):
            for row in analyse(frames):
                rows.append(row)
                if len(rows) == self.frames:
                    flat = np.empty(self.positions.size, np.float32)
                    flat[self.positions] = self._finish(np.array(rows))
                    yield flat
                    del rows[:stride]

    def restore(self, waveform: Array, outputs: Iterable[Array]) -> Array:
        """The sound of what a model made of the inputs for `waveform`, whose stride is `frames`.

        An output has the form of the input, but for an STFT that is not complex it is a mask.
        """
        rows = (row for output in outputs for row in np.ravel(output)[self.positions])
        frames = rows if self.features == "waveform" else self._inverse(waveform, rows)
        sound = np.zeros(len(waveform) + self.samples + 2 * self.pad)
        for index, frame in enumerate(frames):
            part = sound[index * self.hop :][: self.span]
            part += frame[: len(part)] / self.gain
        return sound[self.pad :][: len(waveform)].astype(np.float32)

    def _inverse(self, waveform: Array, rows: Iterable[Array]) -> Iterator[Array]:
        plain, taper = replace(self, complex=True, log="none"), tables.synthesis_taper(self)
        batches = (plain._spectra(frames * self.gain) for frames in self._framed([waveform]))
        for old, row in zip(itertools.chain.from_iterable(batches), rows, strict=False):
            new = (row if self.complex else old * np.repeat(row, 2)).astype(np.float64)
            yield np.fft.irfft(new.view(np.complex128), self.fft)[: self.span] * taper

    def _framed(self, blocks: Iterable[Array]) -> Iterator[Array]:
        """Batches of frames, each with the sample before it in front."""

        def padded() -> Iterator[Array]:
            length = 0
            for block in blocks:
                length += len(block)
                yield block
            yield np.zeros(max(self.pad, self.samples - self.pad - length))

        pending = np.zeros(1 + self.pad)
        for block in padded():
            pending = np.concatenate([pending, block])
            while len(pending) > self.span:
                frames = sliding_window_view(pending, 1 + self.span)[:: self.hop]
                frames = frames[: max(1, _FRAMES_AT_ONCE * 512 // self.span)]
                yield frames
                pending = pending[len(frames) * self.hop :]

    def _analyser(self) -> Callable[[Array], Array]:
        """From frames to a row for each: its spectrum or bands, any energy, and its peak."""
        fixed_point = Microfrontend(self) if self.features == "microfrontend" else None

        def analyse(frames: Array) -> Array:
            frames = frames * self.gain
            if fixed_point:
                values = fixed_point(frames[:, 1:])
            else:
                values = frames[:, 1:] if self.features == "waveform" else self._spectra(frames)
            return np.column_stack([values, frames[:, 1:].max(axis=1)])

        return analyse

    def _spectra(self, frames: Array) -> Array:
        if self.remove_dc:  # Kaldi's way, in which a frame knows nothing of the one before
            frames = frames - frames[:, 1:].mean(axis=1, keepdims=True)
            frames[:, 0] = frames[:, 1]
        taper, filters, _ = self._tables
        spectra = np.fft.rfft((frames[:, 1:] - self.preemphasis * frames[:, :-1]) * taper, self.fft)
        if self.complex:
            return np.ascontiguousarray(spectra).view(np.float64)
        values: Array = np.abs(spectra) ** self.power
        if filters is not None:
            values = values @ filters.T
        return (
            np.column_stack([values, (frames[:, 1:] ** 2).sum(axis=1)]) if self.energy else values
        )

    def _finish(self, rows: Array) -> Array:
        values, peak = rows[:, :-1], rows[:, -1].max()
        if self.normalize == "peak" and peak > 0:
            values = values / peak**self.power
        if self.log_scale:
            values = self.log_scale * np.log(np.maximum(values + self.offset, self.floor))
        if self.normalize == "loudest":
            values = values - values.max()
        if self.top_db:
            values = np.maximum(values, values.max() - self.top_db)
        if self.features == "mfcc":
            values = values @ self._tables[2].T
        low, high = (-np.inf if self.min is None else self.min), self.max
        return np.asarray(np.clip((values - self.mean) / self.std, low, high))

    @cached_property
    def _tables(self) -> tuple[Array, Array | None, Array]:
        filters = None if self.features == "stft" else tables.mel_filters(self)
        return tables.taper(self), filters, tables.cosines(self)
