"""Running a model on a file of text, sound or a sensor's readings."""

from __future__ import annotations

import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from neutronkit.frontends.audio import AudioFeatures, keywords
from neutronkit.frontends.audio.files import sound_blocks
from neutronkit.frontends.base import FrontEnd
from neutronkit.frontends.windows import Windows

from .pipeline import Pipeline, Sample
from .results import Array, Classes, Result, class_name


@dataclass(frozen=True, eq=False)
class Sound(Result):
    """A whole recording, cleaned."""

    waveform: Array
    rate: int

    def to_json(self, names: Sequence[str]) -> dict[str, Any]:
        return {"rate": self.rate, "length": len(self.waveform)}

    def describe(self, names: Sequence[str]) -> str:
        return f"{len(self.waveform) / self.rate:.2f} s of cleaned sound"

    def as_wav(self) -> bytes:
        import soundfile

        file = io.BytesIO()
        soundfile.write(file, np.clip(self.waveform, -1, 1), self.rate, format="WAV")
        return file.getvalue()


@dataclass(frozen=True, eq=False)
class Keyword(Classes):
    """The scores at the moment at which the firmware would report a word."""

    word: int

    def to_json(self, names: Sequence[str]) -> dict[str, Any]:
        return {**super().to_json(names), "keyword": class_name(self.word, names)}

    def describe(self, names: Sequence[str]) -> str:
        return f"{super().describe(names)}; heard {class_name(self.word, names)}"


def run_file(pipeline: Pipeline, path: Path) -> Iterator[Sample]:
    """Raises ValueError or OSError, with the cause, for a file that the front end cannot read."""
    front_end = pipeline.task.front_end
    assert front_end is not None
    if isinstance(front_end, AudioFeatures):
        return run_sound(pipeline, sound_blocks(path, front_end.rate), str(path))
    return run_contents(pipeline, front_end.read(path), str(path))


def run_contents(pipeline: Pipeline, contents: Iterable[Any], file: str) -> Iterator[Sample]:
    """The consecutive samples of one recording."""
    recording = object()
    for index, content in enumerate(contents):
        position = _position(pipeline.task.front_end, index, content)
        yield pipeline.run(Sample(content, file, position, recording))


def run_sound(pipeline: Pipeline, blocks: Iterable[Array], file: str) -> Iterator[Sample]:
    features = pipeline.task.front_end
    assert isinstance(features, AudioFeatures)
    if pipeline.task.task == "denoise":
        yield _cleaned(pipeline, features, np.concatenate(list(blocks)), file)
        return
    samples = run_contents(pipeline, features.inputs(blocks), file)
    if pipeline.task.decoder.gives is Classes:
        samples = _with_keywords(samples, features, pipeline.task.names)
    yield from samples


def _position(front_end: FrontEnd | None, index: int, content: Any) -> dict[str, Any]:
    if isinstance(front_end, AudioFeatures):
        return {"index": index, "seconds": round(index * front_end.seconds, 6)}
    if isinstance(front_end, Windows):
        return {"index": index, "row": index * front_end.hop}
    return {"index": index, "sentence": content} if isinstance(content, str) else {"index": index}


def _with_keywords(
    samples: Iterable[Sample], features: AudioFeatures, names: Sequence[str]
) -> Iterator[Sample]:
    heard = [sample.emptied() for sample in samples]
    scores = [sample.result.scores for sample in heard if isinstance(sample.result, Classes)]
    for at, word in keywords.detect(features, np.array(scores), names):
        heard[at].result = Keyword(scores[at], word)
    return iter(heard)


def _cleaned(pipeline: Pipeline, features: AudioFeatures, noisy: Array, file: str) -> Sample:
    # Silence follows, so that the last samples are in as many frames as any others.
    padded = np.pad(noisy, (0, features.samples))
    samples = run_contents(pipeline, features.inputs([padded], features.frames), file)
    (output,) = pipeline.task.decoder.outputs or (0,)
    waveform = features.restore(padded, (sample.outputs.real(output) for sample in samples))
    cleaned = Sample(noisy, file)
    cleaned.result = Sound(waveform[: len(noisy)], features.rate)
    return cleaned
