"""Frames of a WAV or FLAC file, as a mono waveform from -1 to 1."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from neutronkit.datasets.media.images import Unreadable
from neutronkit.files import note_input
from neutronkit.graph import Array
from neutronkit.limits import MAX_AUDIO_VALUES

_MARGIN = 512
"""Resampling by FFT rings at the ends, so this many more values are read on each side."""


class Sound:
    def __init__(self, path: Path, rate: int | None) -> None:
        """`rate` is the one to resample to. By default it is the file's own."""
        note_input(path)
        self.path = path
        with self._opened() as file:
            self.stored_rate, stored_length = int(file.samplerate), int(file.frames)
            if not 0 < stored_length * file.channels <= MAX_AUDIO_VALUES:
                raise Unreadable(path, f"it must have from 1 to {MAX_AUDIO_VALUES:,} audio values")
            file.seek(stored_length - 1)  # fails in a truncated FLAC file
        self.rate = rate or self.stored_rate
        self.length = stored_length * self.rate // self.stored_rate

    def read(self, start: int, length: int) -> Array:
        """Silence follows the end of the sound."""
        if self.rate == self.stored_rate:
            return self._stored(start, length)
        # In one period, a whole number of values passes at both rates.
        period = math.gcd(self.rate, self.stored_rate)
        new, old = self.rate // period, self.stored_rate // period
        first, last = (start - _MARGIN) // new, -((start + length + _MARGIN) // -new)
        spectrum = np.fft.rfft(self._stored(first * old, (last - first) * old))
        resampled = np.fft.irfft(spectrum, (last - first) * new) * (new / old)
        return resampled[start - first * new :][:length].astype(np.float32)

    def _stored(self, start: int, length: int) -> Array:
        values, lead = np.zeros(length, np.float32), max(0, -start)
        with self._opened() as file:
            file.seek(min(start + lead, file.frames - 1))
            mono = file.read(length - lead, "float32", always_2d=True).mean(axis=1)
        values[lead : lead + len(mono)] = mono
        return values

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        import soundfile

        try:
            with self.path.open("rb") as stream, soundfile.SoundFile(stream) as file:
                yield file
        except (OSError, RuntimeError) as error:
            reason = getattr(error, "error_string", None) or str(error)
            raise Unreadable(self.path, f"cannot read the audio: {reason.rstrip('.')}") from error
