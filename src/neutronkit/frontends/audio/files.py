"""Reading a sound file as it would come from one microphone."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ..base import Array

_BLOCK = 1 << 16


def sound_blocks(path: Path, rate: int) -> Iterator[Array]:
    """The mean of its channels, from -1 to 1, resampled to `rate`."""
    import soundfile
    import soxr

    try:
        with path.open("rb") as stream, soundfile.SoundFile(stream) as file:
            if not file.frames:
                raise ValueError("it holds no sound")
            resampler = soxr.ResampleStream(file.samplerate, rate, 1)
            for block in file.blocks(_BLOCK, dtype="float32", always_2d=True):
                if not np.isfinite(mono := block.mean(axis=1)).all():
                    raise ValueError("some of its samples are not finite")
                yield mono if file.samplerate == rate else resampler.resample_chunk(mono)
            yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)
    except soundfile.LibsndfileError as error:
        raise ValueError(f"cannot read the sound: {error.error_string.rstrip('.')}") from error
