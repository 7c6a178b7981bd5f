"""Frames of a WAV or FLAC file, as a mono waveform from -1 to 1."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from neutronkit.datasets.media.images import Unreadable
from neutronkit.files import note_input
from neutronkit.graph import Array
from neutronkit.limits import MAX_AUDIO_VALUES

_BLOCK_SECONDS = 4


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
        size, end = _BLOCK_SECONDS * self.rate, min(start + length, self.length)
        parts = [
            _block(self, block)[max(0, start - block * size) : end - block * size]
            for block in range(start // size, -(end // -size))
        ]
        return np.concatenate([*parts, np.zeros(length - sum(map(len, parts)), np.float32)])

    def decode(self, start: int, end: int) -> Array:
        """Between two whole seconds. One more on each side lets the resampler's filter settle."""
        import soxr

        margin = int(self.rate != self.stored_rate)
        first = max(0, start - margin)
        with self._opened() as file:
            file.seek(first * self.stored_rate)
            count = (end + margin - first) * self.stored_rate
            mono: Array = file.read(count, "float32", always_2d=True).mean(axis=1)
        mono = soxr.resample(mono, self.stored_rate, self.rate) if margin else mono
        return mono[(start - first) * self.rate : (end - first) * self.rate]

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        import soundfile

        try:
            with self.path.open("rb") as stream, soundfile.SoundFile(stream) as file:
                yield file
        except (OSError, RuntimeError) as error:
            reason = getattr(error, "error_string", None) or str(error)
            raise Unreadable(self.path, f"cannot read the audio: {reason.rstrip('.')}") from error


@lru_cache(maxsize=8)
def _block(sound: Sound, index: int) -> Array:
    """A stream's frames are read in order, and share the work of decoding."""
    return sound.decode(index * _BLOCK_SECONDS, (index + 1) * _BLOCK_SECONDS)
